"""The jobs. Each is a chain of transforms between a plan and a commit, which `steps` has."""
