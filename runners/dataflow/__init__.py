"""Dataflow: submitting a job, and building its templates."""
