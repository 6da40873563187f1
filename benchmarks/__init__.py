"""Measures speed and memory beside the real alternatives. `python -m benchmarks` runs every suite."""
