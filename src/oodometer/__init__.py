"""Benchmarks for out-of-distribution detection and drift monitoring in medical imaging."""
