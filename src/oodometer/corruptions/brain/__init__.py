"""Simulated stand-ins for the six real OOD sources of Lambert et al."""
