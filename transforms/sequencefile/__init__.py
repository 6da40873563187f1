"""Hadoop's SequenceFile format, with no JVM."""
