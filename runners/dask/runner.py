"""Beam's DaskRunner with a translation of our own. Beam's merges tagged outputs, and runs only the last sink.

The stages run in turn, a task for each bundle. The data stays on the workers: Dask moves it, and makes again what is
lost. Only the side inputs and the work items pass through the launcher.
"""

import contextlib
import operator
import pickle
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam
import distributed
from apache_beam.internal import pickler
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.dask import dask_runner
from apache_beam.runners.runner import PipelineResult, PipelineState

from beam_pipeline.runners.dask import tasks as dask_tasks
from beam_pipeline.runners.dask.stages import Channel, Stage, stages_of
from beam_pipeline.runners.dask.tasks import Extent
from beam_pipeline.runners.engine import LaunchError

# A shuffle cuts each piece this many ways, joins the cuts, and repeats. So the tasks do not number items times buckets.
_CUTS = 8
_MOST_JOINED, _JOINED_BYTES = 32, 64 << 20
_MOST_BUNDLES = 1 << 20
_WORK_ITEM_BYTES = 1 << 20


class _Held(NamedTuple):
    piece: Any  # a future, or the piece itself
    size: float


class DaskRunner(dask_runner.DaskRunner):
    def __init__(self, client: Any, job: str, patience_seconds: float) -> None:
        super().__init__()
        self._client, self._job, self._patience_seconds = client, job, patience_seconds

    def run_pipeline(self, pipeline: beam.Pipeline, options: PipelineOptions) -> PipelineResult:
        stages = stages_of(pipeline)
        written: defaultdict[int, list[tuple[Any, Extent]]] = defaultdict(list)
        try:
            self._publish("settings", pickle.dumps(options.get_all_options(drop_default=True)))
            for number, stage in enumerate(stages):
                self._publish(f"stage {number}", pickler.dumps(stage))
                for channel in (channel for step in stage.steps for _, _, channel in step.views):
                    pieces = self._results([piece for piece, _ in written.pop(channel, [])])
                    self._publish(f"side input {channel}", [one for p in pieces for some in p.values() for one in some])
                bundles = self._bundles(stage.source, written.pop(stage.source.number, [])) if stage.source else [[]]
                for channel, piece, extent in self._run(number, stage, bundles):
                    written[channel].append((piece, extent))
        finally:
            with contextlib.suppress(OSError):
                self._client.set_metadata([self._job], None)
                self._client.run(dask_tasks.end_job, self._job, on_error="ignore")
        return PipelineResult(PipelineState.DONE)

    def _publish(self, what: str, value: Any) -> None:
        """A worker fetches it when it first needs it, even one that joins later."""
        self._client.set_metadata([self._job, what], value)

    def _submit(self, function: Any, *arguments: Any, **settings: Any) -> Any:
        return self._client.submit(function, *arguments, pure=False, **settings)

    def _run(self, number: int, stage: Stage, bundles: Any) -> Iterator[tuple[int, Any, Extent]]:
        name = f"{stage.name} {self._job}"  # Dask's dashboard groups tasks by this, and learns how long they take
        tasks = [
            self._submit(dask_tasks.run_bundle, self._job, number, *pieces, key=(name, index))
            for index, pieces in enumerate(bundles)
        ]
        if stage.source is None:
            # Listing the input a second time might find other files, so this result must never be made again.
            (outputs,) = self._results(tasks)
            yield from ((channel, outputs[channel], size) for channel, size in dask_tasks.extents(outputs).items())
            return
        for task, extents in zip(
            tasks, self._results([self._submit(dask_tasks.extents, t) for t in tasks]), strict=True
        ):
            for channel, extent in extents.items():
                yield channel, self._submit(operator.getitem, task, channel), Extent(*extent)

    def _bundles(self, channel: Channel, written: list[tuple[Any, Extent]]) -> Iterator[list[Any]]:
        if channel.kind != "grouping" or not written:
            return ([piece] for piece, _ in written)
        keys = sum(extent.keys for _, extent in written)
        count = min(max(extent.highest_number for _, extent in written) + 1, keys, _MOST_BUNDLES)
        if (
            not channel.combine
            and keys == count
            and sum(extent.size for _, extent in written) < keys * _WORK_ITEM_BYTES
        ):
            # These are work items. A task that holds its own is free to go to whichever worker is idle.
            items = dask_tasks.joined(None, *self._results([piece for piece, _ in written]))
            return ([{key: values}] for key, values in sorted(items.items()))
        pieces = [_Held(piece, extent.size) for piece, extent in written]
        if channel.combine:
            # The commit follows a total, and deletes the staged files. So nothing before it may be made again.
            return map(self._results, self._shuffled(pieces, 1, range(1), channel))
        return self._shuffled(pieces, count, range(count), channel)

    def _shuffled(self, pieces: list[_Held], count: int, wanted: range, channel: Channel) -> Iterator[list[Any]]:
        """The pieces of each wanted bundle, from pieces that hold the keys of no other."""
        while len(pieces) > _CUTS and len(fewer := list(self._joined(pieces, channel))) < len(pieces):
            pieces = fewer
        if len(wanted) == 1:
            yield [held.piece for held in pieces]
            return
        step = -(-len(wanted) // _CUTS)
        for some in (wanted[start : start + step] for start in range(0, len(wanted), step)):
            cuts = [
                _Held(self._submit(dask_tasks.share_of, held.piece, count, some), held.size * len(some) / len(wanted))
                for held in pieces
            ]
            yield from self._shuffled(cuts, count, some, channel)

    def _joined(self, pieces: list[_Held], channel: Channel) -> Iterator[_Held]:
        start = 0
        while start < len(pieces):
            end, size = start + 1, pieces[start].size
            while end < min(start + _MOST_JOINED, len(pieces)) and (
                channel.combine or size + pieces[end].size <= _JOINED_BYTES
            ):
                end, size = end + 1, size + pieces[end].size
            some = [held.piece for held in pieces[start:end]]
            yield _Held(self._submit(dask_tasks.joined, channel.combine, *some) if some[1:] else some[0], size)
            start = end

    def _results(self, values: list[Any]) -> list[Any]:
        """Waits for those that are futures. Dask alone would wait for ever once it has no workers."""
        futures = [value for value in values if isinstance(value, distributed.Future)]
        done = distributed.as_completed(futures, loop=self._client.loop)
        last_seen_workers = time.monotonic()
        while not done.is_empty():
            if done.has_ready():
                if (future := next(done)).status != "finished":
                    future.result()
                continue
            time.sleep(0.01)
            if time.monotonic() - last_seen_workers > 1 and self._client.nthreads():
                last_seen_workers = time.monotonic()
            elif time.monotonic() - last_seen_workers > self._patience_seconds:
                raise LaunchError(
                    f"Dask has had no worker for {self._patience_seconds:.0f} s. Start some, and run again."
                )
        fetched = iter(self._client.gather(futures))
        return [next(fetched) if isinstance(value, distributed.Future) else value for value in values]
