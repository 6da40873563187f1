"""Part files, and the commit that makes them a result."""
