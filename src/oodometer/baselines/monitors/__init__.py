"""Built-in drift monitors."""
