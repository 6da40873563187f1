"""Flink: submitting a job, and starting a local cluster."""
