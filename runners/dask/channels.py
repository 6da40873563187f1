"""What passes from one stage to another: elements by key, pickled, so that only the task that uses one unpickles it."""

import pickle
import zlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import cramjam
from apache_beam.transforms.window import GlobalWindows

from beam_pipeline.runners.dask.stages import Channel, ChannelKind

# It leads from a key's bundle and encoding to its pickled values, or to its pickled accumulators.
Piece = dict[tuple[int, bytes], list[bytes]]

_KEYS = beam.coders.FastPrimitivesCoder().as_deterministic_coder("a key on Dask")
_NO_KEY = (0, b"")
_BUNDLES_FOR_HASHED_KEYS = 64
_MOST_ACCUMULATORS = 32


def packed(value: Any) -> bytes:
    """The addresses of staged pieces are much alike, and so pack well."""
    return bytes(cramjam.lz4.compress_block(pickle.dumps(value)))


def unpacked(data: bytes) -> Any:
    return pickle.loads(cramjam.lz4.decompress_block(data))


def merge(whole: Piece, piece: Piece, combine: Any, most_accumulators: int = _MOST_ACCUMULATORS) -> None:
    for key, values in piece.items():
        held = whole.setdefault(key, [])
        held += values
        if combine and len(held) > most_accumulators:
            held[:] = [pickle.dumps(combine.merge_accumulators(_Values(held)))]


def bundles_of(channel: Channel, whole: Piece) -> list[Piece]:
    if channel.kind is not ChannelKind.GROUPING:
        return [{_NO_KEY: [value]} for value in whole.get(_NO_KEY, [])]
    bundles: defaultdict[int, Piece] = defaultdict(dict)
    for key, values in sorted(whole.items()):
        bundles[key[0]][key] = values
    return list(bundles.values())


def elements_of(channel: Channel, piece: Piece) -> Iterator[Any]:
    """Gives the windowed values that a stage is to process."""
    for (_, key), pickled in piece.items():
        values = _Values(pickled)
        if channel.kind is not ChannelKind.GROUPING:
            yield from values
            continue
        combine = channel.combine
        group = combine.extract_output(combine.merge_accumulators(values)) if combine else values
        yield GlobalWindows.windowed_value((_KEYS.decode(key), group))


class _Values:
    """A key's values, each unpickled only when it is reached."""

    def __init__(self, pickled: list[bytes]) -> None:
        self._pickled = pickled

    def __iter__(self) -> Iterator[Any]:
        return map(pickle.loads, self._pickled)


class Outlet:
    """Collects what one bundle puts into a channel."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._held: dict[tuple[int, bytes], Any] = {}

    def add(self, windowed: Any) -> None:
        if self._channel.kind is not ChannelKind.GROUPING:
            self._held.setdefault(_NO_KEY, []).append(pickle.dumps(windowed))
            return
        key, value = windowed.value
        encoded = _KEYS.encode(key)
        # Work items and buckets are numbered, and each gets a bundle of its own.
        bundle = key if isinstance(key, int) else zlib.crc32(encoded) % _BUNDLES_FOR_HASHED_KEYS
        place = bundle, encoded
        combine = self._channel.combine
        if combine:
            total = self._held[place] if place in self._held else combine.create_accumulator()
            self._held[place] = combine.add_input(total, value)
        else:
            self._held.setdefault(place, []).append(pickle.dumps(value))

    def emptied(self) -> Piece:
        held = self._held
        self._held = {}
        return {key: [pickle.dumps(total)] for key, total in held.items()} if self._channel.combine else held
