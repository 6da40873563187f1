"""Keywords that the table lacks, found among the names that nothing tagged."""
