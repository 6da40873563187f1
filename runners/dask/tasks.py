"""The tasks that Dask's workers run: a bundle through a stage, and the joining and cutting of pieces."""

import pickle
import threading
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import distributed
from apache_beam.internal import pickler
from apache_beam.io.filesystems import FileSystems
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.common import DoFnRunner, Receiver
from apache_beam.transforms.sideinputs import SideInputMap
from apache_beam.transforms.window import GlobalWindows

from beam_pipeline.runners.dask.stages import Channel, Stage
from beam_pipeline.runners.engine import Progress
from beam_pipeline.runners.machine import keep_freed_memory

# What one task puts into a channel: from a key's number and encoding to its pickled values, or its one accumulator.
Piece = dict[tuple[int, bytes], list[bytes]]

_KEYS = beam.coders.FastPrimitivesCoder().as_deterministic_coder("a key on Dask")
_NO_KEY = (0, b"")
_HASHED_KEY_NUMBERS = 64


class Extent(NamedTuple):
    """All that the launcher learns of a piece."""

    size: int
    keys: int
    highest_number: int


class _Job:
    """What a worker keeps for one job. It fetches each stage and side input from the scheduler once."""

    def __init__(self, name: str) -> None:
        self.name, self.has_ended = name, False
        self.idle: defaultdict[int, list[_Chain]] = defaultdict(list)
        self._fetched: dict[str, Any] = {}
        self._lock = threading.Lock()

    def fetched(self, what: str, decode: Any = lambda data: data) -> Any:
        with self._lock:
            if what not in self._fetched:
                self._fetched[what] = decode(distributed.get_client().get_metadata([self.name, what]))
                distributed.get_worker().log_event(f"{self.name}-fetched", what)
            return self._fetched[what]


_jobs: dict[str, _Job] = {}


def apply_settings(settings: dict[str, Any]) -> None:
    keep_freed_memory()
    FileSystems.set_options(PipelineOptions.from_dictionary(settings))


def end_job(job: str) -> None:
    """A bundle that is still running stops at its next element."""
    if ended := _jobs.pop(job, None):
        ended.has_ended = True
        for chain in (chain for chains in ended.idle.values() for chain in chains):
            for runner in chain.runners:
                runner.teardown()


def report_progress(job: str, step: Progress) -> None:
    distributed.get_worker().log_event(job, tuple(step))


def run_bundle(job_name: str, stage: int, *pieces: Piece) -> dict[int, Piece]:
    """Gives a piece for each of the stage's channels. DoFns that have worked well are kept for the next bundle."""
    job = _jobs.setdefault(job_name, _Job(job_name))
    job.fetched("settings", lambda data: apply_settings(pickle.loads(data)))
    try:
        chain = job.idle[stage].pop()
    except IndexError:
        chain = _Chain(pickler.loads(job.fetched(f"stage {stage}")), job)
    outputs = chain.run(pieces)
    job.idle[stage].append(chain)
    return outputs


def extents(outputs: dict[int, Piece]) -> dict[int, Extent]:
    return {
        channel: Extent(sum(len(value) for values in piece.values() for value in values), len(piece), max(piece)[0])
        for channel, piece in outputs.items()
        if piece
    }


def joined(combine: Any, *pieces: Piece) -> Piece:
    whole: Piece = {}
    for piece in pieces:
        for key, values in piece.items():
            whole.setdefault(key, []).extend(values)
    if combine:
        return {key: [pickle.dumps(combine.merge_accumulators(map(pickle.loads, some)))] for key, some in whole.items()}
    return whole


def share_of(piece: Piece, bundles: int, wanted: range) -> Piece:
    return {key: values for key, values in piece.items() if key[0] % bundles in wanted}


class _Fan(Receiver):
    """Gives each element of a collection to all that consume it."""

    def __init__(self, job: _Job) -> None:
        self.consumers: list[Any] = []
        self._job = job

    def receive(self, windowed: Any) -> None:
        if self._job.has_ended:
            raise RuntimeError("The job was cancelled.")
        for consume in self.consumers:
            consume(windowed)


class _Outlet:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._held: dict[tuple[int, bytes], Any] = {}

    def add(self, windowed: Any) -> None:
        if self._channel.kind != "grouping":
            self._held.setdefault(_NO_KEY, []).append(pickle.dumps(windowed))
            return
        key, value = windowed.value
        encoded = _KEYS.encode(key)
        # Work items and buckets are numbered from 0, and so each gets a bundle of its own.
        place = key if isinstance(key, int) and key >= 0 else zlib.crc32(encoded) % _HASHED_KEY_NUMBERS, encoded
        if combine := self._channel.combine:
            total = self._held[place] if place in self._held else combine.create_accumulator()
            self._held[place] = combine.add_input(total, value)
        else:
            self._held.setdefault(place, []).append(pickle.dumps(value))

    def emptied(self) -> Piece:
        held, self._held = self._held, {}
        return {key: [pickle.dumps(total)] for key, total in held.items()} if self._channel.combine else held


class _Values:
    """A key's values, each unpickled only when it is reached."""

    def __init__(self, pickled: list[bytes]) -> None:
        self._pickled = pickled

    def __iter__(self) -> Iterator[Any]:
        return map(pickle.loads, self._pickled)


class _Chain:
    """The DoFns of one stage, set up and joined. One thread uses it at a time."""

    def __init__(self, stage: Stage, job: _Job) -> None:
        fans: defaultdict[int, _Fan] = defaultdict(lambda: _Fan(job))
        self._source, self._root = stage.source, fans[stage.root]
        self._outlets = {channel.number: _Outlet(channel) for _, channel in stage.outlets}
        for collection, channel in stage.outlets:
            fans[collection].consumers.append(self._outlets[channel.number].add)
        self.runners = []
        for step in stage.steps:
            sides = [
                SideInputMap(view, options, job.fetched(f"side input {channel}", lambda some: list(_Values(some))))
                for view, options, channel in step.views
            ]
            outputs = defaultdict(lambda: _Fan(job), {tag: fans[number] for tag, number in step.outputs.items()})
            self.runners.append(DoFnRunner(*step.call, sides, beam.Windowing(GlobalWindows()), outputs, step.label))
            self.runners[-1].setup()
            fans[step.source].consumers.append(self.runners[-1].process)

    def run(self, pieces: Iterable[Piece]) -> dict[int, Piece]:
        for runner in reversed(self.runners):
            runner.start()
        for windowed in self._elements(pieces):
            self._root.receive(windowed)
        for runner in self.runners:
            runner.finish()
        return {channel: outlet.emptied() for channel, outlet in self._outlets.items()}

    def _elements(self, pieces: Iterable[Piece]) -> Iterator[Any]:
        if not self._source:
            yield GlobalWindows.windowed_value(b"")
            return
        combine = self._source.combine
        for (_, key), pickled in sorted(joined(combine, *pieces).items()):
            values = _Values(pickled)
            if self._source.kind == "grouping":
                group = combine.extract_output(*values) if combine else values
                yield GlobalWindows.windowed_value((_KEYS.decode(key), group))
            else:
                yield from values
