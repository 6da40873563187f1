"""What every subject uses: arrays, limits, metrics, the labels and own columns of a batch, and the batching DoFns."""
