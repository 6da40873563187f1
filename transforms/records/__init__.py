"""From input files to work items to Arrow batches, and rejects."""
