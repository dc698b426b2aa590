"""The built-in plug-ins, written as an outsider would write them."""
