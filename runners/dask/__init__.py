"""Dask, with a translation of the Beam graph that is our own."""
