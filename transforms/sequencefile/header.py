"""The header of a version 6 SequenceFile."""

from dataclasses import dataclass
from typing import BinaryIO

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.sequencefile.codecs import CODEC_CLASSES, CODEC_NAMES
from beam_pipeline.transforms.sequencefile.varint import DamageError, decode_varint, varint_size
from beam_pipeline.transforms.sequencefile.writables import encode_text

MAGIC = b"SEQ\x06"
SYNC_ESCAPE = b"\xff\xff\xff\xff"


def read_exactly(stream: BinaryIO, size: int, part: str) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise DamageError(f"the file is cut short inside {part}")
    return data


def read_length(stream: BinaryIO, limit: int, part: str) -> int:
    first = read_exactly(stream, 1, part)
    length = decode_varint(first + read_exactly(stream, varint_size(first[0]) - 1, part))[0]
    if not 0 <= length <= limit:
        raise DamageError(f"a length in {part} is {length:,}, and the limit is {limit:,}")
    return length


@dataclass(frozen=True)
class Header:
    key_class: str
    value_class: str
    codec: str | None
    blocks: bool
    metadata: dict[str, str]
    sync: bytes

    @classmethod
    def read(cls, stream: BinaryIO) -> "Header":
        def text() -> str:
            size = read_length(stream, limits.MIB, "the header")
            return read_exactly(stream, size, "the header").decode(errors="replace")

        magic = stream.read(4)
        if not b"SEQ".startswith(magic[:3]):
            raise DamageError("it is not a SequenceFile, which starts with SEQ")
        if magic[3:] not in (b"", MAGIC[3:]):
            raise DamageError(f"it is of version {magic[3]}, and only version 6 can be read")
        key_class, value_class = text(), text()
        if "RCFile" in key_class:
            raise DamageError("it is a Hive RCFile, not a SequenceFile. Export the table as Parquet or text")
        compressed, blocks = read_exactly(stream, 2, "the header")
        if not blocks <= compressed <= 1:
            raise DamageError("the header's compression flags are corrupt")
        codec = None
        if compressed:
            java = text()
            codec = CODEC_NAMES.get(java)
            if not codec:
                raise DamageError(f"its codec {java} is not supported. Rewrite it with {', '.join(CODEC_CLASSES)}")
        count = int.from_bytes(read_exactly(stream, 4, "the header"))
        if count > 1 << 16:
            raise DamageError(f"the header claims {count:,} metadata entries")
        metadata = {text(): text() for _ in range(count)}
        return cls(key_class, value_class, codec, bool(blocks), metadata, read_exactly(stream, 16, "the header"))

    def to_bytes(self) -> bytes:
        return b"".join(
            [
                MAGIC,
                encode_text(self.key_class),
                encode_text(self.value_class),
                bytes([bool(self.codec), self.blocks]),
                encode_text(CODEC_CLASSES[self.codec]) if self.codec else b"",
                len(self.metadata).to_bytes(4),
                *(encode_text(name) + encode_text(value) for name, value in sorted(self.metadata.items())),
                self.sync,
            ]
        )

    @property
    def mark(self) -> bytes:
        return SYNC_ESCAPE + self.sync
