"""The one shuffle of data in a job: partial sums go to the worker that adds up their bucket of keys."""
