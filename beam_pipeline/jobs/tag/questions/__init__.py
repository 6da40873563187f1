"""What `diff`, `profile` and `evaluate` work out. They run in one process, with no pipeline."""
