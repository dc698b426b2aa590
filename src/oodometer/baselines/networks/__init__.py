"""The torch side of the built-in extractors, imported only when a network has to run."""
