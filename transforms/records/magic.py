"""The bytes by which a file's start shows its kind."""

import re

# A text file may start with SEQ or PAR1 too, but no control character follows then.
SEQUENCE_FILE = re.compile(rb"SEQ([\0-\x08]|\Z)")
PARQUET = re.compile(rb"PAR1[\0-\x08\x0b\x0c\x0e-\x1f]")
# The header of a compressed chunk follows, or else a row index or a footer. Hive's text has \x02 only further on.
ORC = re.compile(rb"(?s)ORC(?:(?:.{0,2}|\n.{0,8})[\x02-\x08]|.*\0)")
AVRO = re.compile(rb"Obj\x01")

ZIP_MEMBER = b"PK\x03\x04"
ZIP = re.compile(ZIP_MEMBER + rb"|PK\x05\x06")  # The second is an empty archive.
OFFICE_DOCUMENT = b"\xd0\xcf\x11\xe0"  # Excel's older .xls files start so.
TAR = re.compile(rb"(?s).{257}ustar[\0 ]")

CODECS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "xz", b"\x28\xb5\x2f\xfd": "zstd"}
BZIP2 = re.compile(rb"(?s)BZh.(?:1AY&SY|\x17rE8P\x90)")  # A first block, or the end mark, follows the block size.

# These cannot be read as text. Each has the words that name it in the error.
UNREADABLE = {
    ZIP_MEMBER: "a zip archive",
    b"Rar!\x1a": "a RAR archive",
    b"7z\xbc\xaf": "a 7z archive",
    b"\x89LZO": "an LZO archive",
    b"\xff\x06\0\0sNaPpY": "in Snappy's own framing, not Hadoop's",
    b"\x04\x22\x4d\x18": "in LZ4's own framing, not Hadoop's",
    OFFICE_DOCUMENT: "an Office document",
    b"RCF\x01": "a Hive RCFile",
}

# Text does not have these control characters. It may have \x01, which is Hive's separator.
BINARY_BYTE = re.compile(rb"[\0\x02-\x08]")
