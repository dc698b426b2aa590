"""Plug-ins for Oodometer."""
