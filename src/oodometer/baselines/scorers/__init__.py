"""Built-in OOD scorers."""
