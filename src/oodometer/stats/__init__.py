"""Metrics, intervals, ranks and stream simulation."""
