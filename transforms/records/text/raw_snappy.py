"""A file that is one raw Snappy block, as Aliyun SLS ships logs. It has no framing, so it is unpacked whole."""

from collections.abc import Iterator
from typing import BinaryIO

import cramjam

from beam_pipeline.transforms.core import limits
from beam_pipeline.transforms.errors import PipelineError

_SIZE_BYTES = 5  # The block starts with its unpacked size, in at most so many bytes.
_MOST_GROWTH = 22  # Three bytes can stand for 64.
_HADOOP_FIRST_BYTES = range((limits.BLOCK_BYTES >> 24) + 1)


def is_raw_snappy(head: bytes) -> bool:
    """Hadoop's framing starts with a size in four bytes, high byte first. Only a tiny raw block can start alike."""
    if not head or head[0] == 0:
        return False
    return head[0] not in _HADOOP_FIRST_BYTES or len(head) <= _most_packed_bytes(head[0])


def raw_snappy_pieces(stream: BinaryIO, path: str) -> Iterator[bytes]:
    unpacked = memoryview(_unpacked(stream, path))
    for start in range(0, len(unpacked), limits.MIB):
        yield bytes(unpacked[start : start + limits.MIB])


def _unpacked(stream: BinaryIO, path: str) -> bytearray:
    damage = f"{path} is cut short or corrupt: it is neither in Hadoop's framing nor one whole raw Snappy block."
    packed = bytearray(stream.read(_SIZE_BYTES))
    try:
        size = cramjam.snappy.decompress_raw_len(packed)
        if size > limits.RAW_SNAPPY_BYTES:
            raise PipelineError(
                f"{path} starts as one raw Snappy block of {size:,} bytes, which is more than the limit of "
                f"{limits.RAW_SNAPPY_BYTES // limits.MIB} MiB. Unless it is corrupt, unpack it or ship smaller files."
            )
        while len(packed) <= _most_packed_bytes(size) and (piece := stream.read(limits.MIB)):
            packed += piece
        if size > _MOST_GROWTH * len(packed):
            raise PipelineError(damage)
        unpacked = bytearray(size)
        cramjam.snappy.decompress_raw_into(packed, unpacked)
    except cramjam.DecompressionError:
        raise PipelineError(damage) from None
    return unpacked


def _most_packed_bytes(size: int) -> int:
    """This is Snappy's own bound."""
    return 32 + size + size // 6
