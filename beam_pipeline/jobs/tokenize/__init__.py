"""The `tokenize` job: its settings, its graph and its final files."""
