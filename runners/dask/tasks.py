"""The tasks that Dask's workers run: a bundle through a stage, and the joining of several bundles' outputs."""

import pickle
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import apache_beam as beam
import distributed
from apache_beam.internal import pickler
from apache_beam.runners.common import DoFnRunner, Receiver
from apache_beam.transforms.sideinputs import SideInputMap
from apache_beam.transforms.window import GlobalWindows

from beam_pipeline.runners.dask.channels import Outlet, Piece, elements_of, merge, packed, unpacked
from beam_pipeline.runners.dask.stages import Channel, ChannelKind, Stage
from beam_pipeline.runners.engine import Progress
from beam_pipeline.runners.machine import keep_freed_memory

# While its context lasts, this thread reaches storage with one job's settings. Jobs may share a worker.
Settings = Callable[[], AbstractContextManager[object]]


class _Job:
    """What a worker keeps for one job. It fetches each stage, with its side inputs, from the scheduler once."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.has_ended = False
        self.idle: defaultdict[int, list[_Chain]] = defaultdict(list)
        self._fetched: dict[str, Any] = {}
        self._lock = threading.Lock()

    def settings(self) -> AbstractContextManager[object]:
        settings: Settings = self._fetch("settings")
        return settings()

    def stage(self, number: int) -> tuple[Stage, dict[int, Piece]]:
        """Each caller gets DoFns of its own."""
        stage, side_inputs = self._fetch(f"stage {number}")
        return pickler.loads(stage), side_inputs

    def _fetch(self, what: str) -> Any:
        with self._lock:
            if what not in self._fetched:
                data = distributed.get_client().get_metadata([self.name, what])
                self._fetched[what] = pickle.loads(data)
                distributed.get_worker().log_event(f"{self.name}-fetched", [what, len(data)])
            return self._fetched[what]


_jobs: dict[str, _Job] = {}


def _job_named(name: str) -> _Job:
    keep_freed_memory()
    return _jobs.setdefault(name, _Job(name))


def end_job(name: str) -> None:
    """A bundle that is still running stops at its next element."""
    job = _jobs.pop(name, None)
    if job:
        job.has_ended = True
        for chains in job.idle.values():
            for chain in chains:
                chain.tear_down()


def report_progress(job: str, step: Progress) -> None:
    distributed.get_worker().log_event(job, tuple(step))


def call_with(settings: Settings, function: Callable[[], object]) -> object:
    with settings():
        return function()


def run_bundle(job_name: str, stage: int, bundle: bytes) -> bytes:
    """Gives a piece for each of the stage's channels. DoFns that have worked well are kept for the next bundle."""
    job = _job_named(job_name)
    with job.settings():
        try:
            chain = job.idle[stage].pop()
        except IndexError:
            chain = _Chain(*job.stage(stage), job)
        outputs = chain.run(unpacked(bundle))
    job.idle[stage].append(chain)
    return packed(outputs)


def join_outputs(job_name: str, stage: int, *outputs: bytes) -> bytes:
    job = _job_named(job_name)
    channels = job.stage(stage)[0].channels
    joined: dict[int, Piece] = {channel.number: {} for channel in channels}
    with job.settings():
        for pieces in map(unpacked, outputs):
            for channel in channels:
                merge(joined[channel.number], pieces[channel.number], channel.combine, len(outputs) - 1)
    return packed(joined)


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


class _Chain:
    """The DoFns of one stage, set up and joined. One thread uses it at a time."""

    def __init__(self, stage: Stage, side_inputs: dict[int, Piece], job: _Job) -> None:
        fans: defaultdict[int, _Fan] = defaultdict(lambda: _Fan(job))
        self._source = stage.source
        self._root = fans[stage.root]
        self._outlets = {channel.number: Outlet(channel) for channel in stage.channels}
        for collection, channel in stage.outlets:
            fans[collection].consumers.append(self._outlets[channel.number].add)
        self._runners = []
        for step in stage.steps:
            sides = []
            for view in step.views:
                values = elements_of(Channel(view.channel, ChannelKind.SIDE_INPUT), side_inputs[view.channel])
                sides.append(SideInputMap(view.kind, view.options, list(values)))
            outputs = defaultdict(lambda: _Fan(job), {tag: fans[number] for tag, number in step.outputs.items()})
            runner = DoFnRunner(*step.call, sides, beam.Windowing(GlobalWindows()), outputs, step.label)
            runner.setup()
            self._runners.append(runner)
            for source in step.sources:
                fans[source].consumers.append(runner.process)

    def run(self, bundle: Piece) -> dict[int, Piece]:
        for runner in reversed(self._runners):
            runner.start()
        for windowed in elements_of(self._source, bundle) if self._source else [GlobalWindows.windowed_value(b"")]:
            self._root.receive(windowed)
        for runner in self._runners:
            runner.finish()
        return {channel: outlet.emptied() for channel, outlet in self._outlets.items()}

    def tear_down(self) -> None:
        for runner in self._runners:
            runner.teardown()
