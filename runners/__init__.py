"""The engines: their defaults, their checks before launch, and their deployment files."""
