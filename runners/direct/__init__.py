"""DirectRunner, on worker processes that this machine forks."""
