"""The `vectorize` job: its settings, its plan, its graph and its final files."""
