"""Earlier counts: the state that a result keeps, and which of them a run may add to its own."""
