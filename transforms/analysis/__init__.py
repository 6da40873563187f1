"""Analyzers, which turn text into tokens."""
