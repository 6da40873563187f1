"""The parts of the Avro reader: the blocks of a file, and the types of its schema."""
