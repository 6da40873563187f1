"""Beam's DaskRunner with a translation of our own. Beam's merges tagged outputs, and runs only the last sink.

The stages run in turn, each as one Dask graph with a task for each bundle. What a job shuffles is small, since its
counts go by the staging folder. So a stage's output comes to the launcher, which groups it for the next stage. No task
then depends on an earlier stage, and a lost worker costs only the tasks that it had in hand.
"""

import contextlib
import pickle
from collections import defaultdict
from collections.abc import Iterator, Sequence
from queue import Empty, SimpleQueue
from typing import Any

import apache_beam as beam
from apache_beam.internal import pickler
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.dask import dask_runner
from apache_beam.runners.runner import PipelineResult, PipelineState
from dask.task_spec import Task, TaskRef

from beam_pipeline.runners.dask import tasks
from beam_pipeline.runners.dask.channels import Piece, bundles_of, merge, packed, unpacked
from beam_pipeline.runners.dask.stages import Stage, stages_of
from beam_pipeline.runners.engine import LaunchError

# The outputs of this many bundles are joined on a worker, which adds their metrics up before they travel on.
_BUNDLES_JOINED = 32
_CHECK_SECONDS = 1


class DaskRunner(dask_runner.DaskRunner):
    def __init__(self, client: Any, job: str, patience_seconds: float, settings: tasks.Settings) -> None:
        super().__init__()
        self._client = client
        self._job = job
        self._patience_seconds = patience_seconds
        self._settings = settings

    def run_pipeline(self, pipeline: beam.Pipeline, options: PipelineOptions) -> PipelineResult:
        written: defaultdict[int, Piece] = defaultdict(dict)  # By channel.
        try:
            self._publish("settings", pickle.dumps(self._settings))
            for number, stage in enumerate(stages_of(pipeline)):
                bundles = bundles_of(stage.source, written.pop(stage.source.number, {})) if stage.source else [{}]
                side_inputs = {view.channel: written.pop(view.channel, {}) for view in stage.views}
                if not bundles:
                    continue
                self._publish(f"stage {number}", pickle.dumps((pickler.dumps(stage), side_inputs)))
                for outputs in self._outputs_of(number, stage, bundles):
                    for channel in stage.channels:
                        merge(written[channel.number], outputs[channel.number], channel.combine)
        finally:
            with contextlib.suppress(Exception):  # The scheduler may be gone, and the job's own error must be heard.
                self._client.set_metadata([self._job], None)
                self._client.run(tasks.end_job, self._job, on_error="ignore")
        return PipelineResult(PipelineState.DONE)

    def _publish(self, what: str, value: bytes) -> None:
        """A worker fetches it when it first needs it, even one that joins later."""
        self._client.set_metadata([self._job, what], value)

    def _outputs_of(self, number: int, stage: Stage, bundles: Sequence[Piece]) -> Iterator[dict[int, Piece]]:
        name = f"{stage.name} {number} {self._job}"  # Dask groups tasks by this, and learns how long they take.
        graph = [
            Task((name, index), tasks.run_bundle, self._job, number, packed(bundle))
            for index, bundle in enumerate(bundles)
        ]
        wanted = [task.key for task in graph]
        if len(wanted) > _BUNDLES_JOINED:
            groups = [wanted[start : start + _BUNDLES_JOINED] for start in range(0, len(wanted), _BUNDLES_JOINED)]
            wanted = [(f"Join {name}", index) for index in range(len(groups))]
            for key, group in zip(wanted, groups, strict=True):
                graph.append(Task(key, tasks.join_outputs, self._job, number, *map(TaskRef, group)))
        return map(unpacked, self._results(self._client.get({task.key: task for task in graph}, wanted, sync=False)))

    def _results(self, futures: list[Any]) -> Iterator[bytes]:
        """Gives each result as it comes, and lets Dask forget it. Dask alone would wait for ever with no workers."""
        done: SimpleQueue[Any] = SimpleQueue()
        awaited = len(futures)
        while futures:
            futures.pop().add_done_callback(done.put)
        while awaited:
            future = self._next_of(done)
            try:
                yield future.result(_CHECK_SECONDS)
                awaited -= 1
            except TimeoutError:
                if future.status == "error":
                    raise
                future.add_done_callback(done.put)  # Its worker has just died, and it is being made again.

    def _next_of(self, done: SimpleQueue[Any]) -> Any:
        idle_seconds = 0
        while idle_seconds < self._patience_seconds:
            with contextlib.suppress(Empty):
                return done.get(timeout=_CHECK_SECONDS)
            idle_seconds = 0 if self._client.nthreads() else idle_seconds + _CHECK_SECONDS
        raise LaunchError(f"Dask has had no worker for {self._patience_seconds:.0f} s. Start some, and run again.")
