"""Writing a SequenceFile."""

import os
import re
import struct
from collections.abc import Mapping
from typing import BinaryIO, NamedTuple

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.sequencefile.codecs import CODEC_CLASSES, compress
from beam_pipeline.transforms.sequencefile.header import Header
from beam_pipeline.transforms.sequencefile.varint import encode_varint

# These are Hadoop's defaults.
SYNC_INTERVAL = 102_400
BLOCK_SIZE = 1_000_000


class Compression(NamedTuple):
    codec: str | None = None
    blocks: bool = False

    @classmethod
    def parse(cls, setting: str) -> "Compression":
        """Parses `none`, a codec (in blocks), or `record:CODEC`. `block` and `record` alone mean zlib, as in Hadoop."""
        words = set(re.split("[:_-]", setting.lower().replace("default", "zlib").replace("deflate", "zlib")))
        if words == {"none"}:
            return cls()
        codecs = words - {"record" if "record" in words else "block"} or {"zlib"}
        if len(codecs) > 1 or not codecs <= CODEC_CLASSES.keys():
            raise PipelineError(
                f"The compression {setting!r} is unknown. Use none, one of {', '.join(CODEC_CLASSES)}, or record:CODEC."
            )
        return cls(codecs.pop(), "record" not in words)


class SequenceFileWriter:
    """Takes serialized keys and values. `finish` must be called, and does not close the stream."""

    def __init__(
        self,
        stream: BinaryIO,
        key_class: str,
        value_class: str,
        compression: Compression,
        metadata: Mapping[str, str] | None = None,
        run_bytes: int | None = None,
    ) -> None:
        self._stream = stream
        self._header = Header(key_class, value_class, *compression, dict(metadata or {}), os.urandom(16))
        self._run_bytes = run_bytes or (BLOCK_SIZE if compression.blocks else SYNC_INTERVAL)
        self._keys: list[bytes] = []
        self._values: list[bytes] = []
        self._size = 0
        self._needs_mark = compression.blocks
        stream.write(self._header.to_bytes())

    def append(self, key: bytes, value: bytes) -> None:
        if self._header.codec and not self._header.blocks:
            value = compress(self._header.codec, value)
        self._keys.append(key)
        self._values.append(value)
        self._size += len(key) + len(value) + 8
        if self._size >= self._run_bytes:
            self.finish()

    def finish(self) -> None:
        """Writes the pending records as one run. A mark only comes before records: Hadoop stops at two in a row."""
        if not self._keys:
            return
        pieces = [self._header.mark] if self._needs_mark else []
        if self._header.blocks:
            pieces.append(encode_varint(len(self._keys)))
            for column in (self._keys, self._values):
                for plain in (b"".join(map(encode_varint, map(len, column))), b"".join(column)):
                    packed = compress(self._header.codec or "", plain)
                    pieces += (encode_varint(len(packed)), packed)
        else:
            for key, value in zip(self._keys, self._values, strict=True):
                pieces += (struct.pack(">ii", len(key) + len(value), len(key)), key, value)
        self._stream.write(b"".join(pieces))
        self._keys = []
        self._values = []
        self._size = 0
        self._needs_mark = True
