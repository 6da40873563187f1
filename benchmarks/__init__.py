"""Speed and memory beside the real alternatives. `python -m benchmarks` runs them all."""
