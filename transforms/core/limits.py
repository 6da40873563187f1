"""The limits that docs/failures.md states. They keep a worker's memory bounded whatever the input."""

MIB = 1 << 20

RECORD_BYTES = 32 * MIB
BLOCK_BYTES = 256 * MIB
RAW_SNAPPY_BYTES = 512 * MIB  # Such a file is one block, which is unpacked whole.
KEYWORD_CHARACTERS = 256
KEYWORD_FILE_BYTES = 256 * MIB
JSON_DEPTH = 500
# A zip or tar archive is refused if it unpacks past both.
ARCHIVE_BYTES = 1024 * MIB
ARCHIVE_GROWTH = 200
# A sheet is read whole, as a rectangle.
WORKBOOK_BYTES = 512 * MIB
SHEET_CELLS = 20_000_000

RECORD_TOO_LARGE = f"is larger than the limit of {RECORD_BYTES // MIB} MiB for one record"
