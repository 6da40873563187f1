"""The steps that turn a chain of the public transforms into a job: a plan, parts, metrics and a commit."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsSingleton, TaggedOutput

from beam_pipeline.jobs.plan import make_plan
from beam_pipeline.jobs.rejects import RejectWriter
from beam_pipeline.jobs.settings import Execution, Job
from beam_pipeline.runners.engine import Progress
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.batches import Origin
from beam_pipeline.transforms.core.ptransforms import Collect, SumMetrics, spread
from beam_pipeline.transforms.outputs.parts import SCRATCH, PartWriter, StagedParts


def each_batch(function: Callable[..., Any], *arguments: Any) -> beam.PTransform:
    """A step from batch to batch. Its type hint is what gives the batches their compact coder."""
    return beam.Map(function, *arguments).with_output_types(pa.RecordBatch)


class PlanRun(beam.PTransform):
    """Lists and checks the input, and claims the output folder. Gives `(plan, listing, parts of earlier state)`.

    It follows the keywords. So a bad table ends the run before the output folder is touched, and no batch is read
    that would have to wait for its side input.
    """

    def __init__(self, job: Job, execution: Execution) -> None:
        super().__init__()
        self._settings = job, execution

    def expand(self, keywords: beam.PCollection) -> Any:
        planned = keywords | beam.FlatMap(_plan, *self._settings).with_outputs("listing", "state", main="plan")
        planned.state.element_type = beam.typehints.KV[int, Any]
        return planned.plan, planned.listing, planned.state


def _plan(keywords: Any, job: Job, execution: Execution) -> Iterator[Any]:
    plan, listing, state = make_plan(job, execution, keywords.fingerprint)
    yield plan
    yield TaggedOutput("listing", listing)
    yield from (TaggedOutput("state", (number, part)) for number, part in enumerate(state))


def write_parts(job: Job, dataset: str) -> beam.PTransform:
    """Stages batches as the parts of one folder of the result."""
    return f"Write {dataset}" >> Collect(partial(PartWriter, job.claim.staging, job.dataset(dataset)))


class ReadAgainAfter(beam.PTransform):
    """Stages batches, and reads them again once a collection of one element is ready.

    A runner holds the main input of a step until its side input is there. When both come from the same batches,
    DirectRunner holds them all in memory.
    """

    def __init__(self, job: Job, awaited: beam.PCollection) -> None:
        super().__init__()
        self._job, self._awaited = job, awaited

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        staged = batches | write_parts(self._job, SCRATCH) | "List" >> beam.CombineGlobally(SumMetrics())
        parts = self._awaited | "Wait" >> beam.FlatMap(_scratch_parts, AsSingleton(staged))
        return spread(parts, "parts") | "Read" >> beam.FlatMap(_read_scratch).with_output_types(pa.RecordBatch)


class _ScratchPart(NamedTuple):
    number: int
    path: str


def _scratch_parts(_: Any, staged: Any) -> Iterator[Any]:
    for number, part in enumerate(staged[StagedParts].by_final_path().values()):
        yield _ScratchPart(number, part.staged_path)


def _read_scratch(part: Any) -> Iterator[pa.RecordBatch]:
    with storage.open_file(part.path) as stream:
        for sequence, batch in enumerate(pa.ipc.open_stream(stream)):
            yield Origin(part.number, sequence).stamp(batch)


def write_rejects(job: Job) -> beam.PTransform:
    return "Write rejects" >> Collect(partial(RejectWriter, job))


def show_progress(batches: beam.PCollection, execution: Execution) -> None:
    if execution.report:
        _ = batches | "Progress" >> beam.Map(_report, execution.report)


def _report(batch: Any, report: Any) -> None:
    origin = Origin.of(batch)
    report(Progress(origin.input_bytes, len(batch), origin.all_input_bytes))


class Commit(beam.PTransform):
    """Adds up several collections of metrics, and calls `finish(totals, *side_inputs)` to make the result."""

    def __init__(self, finish: Callable[..., None], *side_inputs: beam.PCollection) -> None:
        super().__init__()
        self._finish, self._singletons = finish, side_inputs

    def expand(self, metrics: Any) -> beam.PCollection:
        finish = self._finish
        totals = metrics | beam.Flatten() | "Add up" >> beam.CombineGlobally(SumMetrics()).without_defaults()
        return totals | "Finish" >> beam.Map(lambda *values: finish(*values), *map(AsSingleton, self._singletons))
