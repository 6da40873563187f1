"""The keyword table: files, MongoDB, and the snapshot that a run takes."""
