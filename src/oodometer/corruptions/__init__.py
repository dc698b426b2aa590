"""Generators of out-of-distribution images."""
