"""The steps that all jobs share: the plan, the parts, the progress and the commit."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsSingleton

from beam_pipeline.jobs.plan import Plan
from beam_pipeline.jobs.settings import Execution, Job
from beam_pipeline.runners.engine import Progress
from beam_pipeline.transforms.core.batches import FILE, Context
from beam_pipeline.transforms.core.metrics import Totals, largest_first
from beam_pipeline.transforms.core.ptransforms import Composite, FoldBundle, SumMetrics
from beam_pipeline.transforms.errors import with_flags
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.outputs.folder import GENERATOR, Content
from beam_pipeline.transforms.outputs.parts import Part, PartWriter, StagedParts
from beam_pipeline.transforms.records.metrics import ReadMetrics
from beam_pipeline.transforms.records.model import Reject

SUMMARY_VERSION = 1
_REJECT_BYTES_HELD = 1 << 20


class Run(NamedTuple):
    """Each of these is a collection of one element."""

    plan: beam.PCollection
    listing: beam.PCollection
    context: beam.PCollection  # The side input of the reading. It leads to the keywords.


class PlanRun(Composite):
    """Lists and checks the input, claims the output folder, and stages the keywords there for the workers.

    It follows the keywords. So a bad table ends the run before the output folder is touched, and no batch is read
    that would have to wait for its side input.
    """

    def __init__(self, planner: Callable[[Any, Execution, Any], Plan], job: Job, execution: Execution) -> None:
        super().__init__()
        self._planner = partial(_planned, planner, job, execution)

    def expand(self, keywords: beam.PCollection) -> Run:
        planner = self._planner
        plan = keywords | "Plan" >> beam.Map(lambda keywords: planner(keywords))
        listing = plan | "Listing" >> beam.Map(lambda plan: plan.listing)
        context = plan | "Context" >> beam.Map(lambda plan: plan.context)
        return Run(plan, listing, context)


def _planned(planner: Callable[[Any, Execution, Any], Plan], job: Job, execution: Execution, keywords: Any) -> Plan:
    return planner(replace(job, claim=job.claim.before_checks()), execution, keywords)


class WriteParts(FoldBundle):
    """Stages batches as the parts of one folder of the result, and gives metrics that name the parts."""

    def __init__(self, job: Job, dataset: str) -> None:
        super().__init__(partial(PartWriter, job.claim.staging, job.dataset(dataset)))
        self.label = f"Write {dataset}"


class _RejectWriter:
    """Stages the rejects of one bundle as a part of rejects/."""

    def __init__(self, job: Job) -> None:
        self._private = job.input.private
        self._writer = PartWriter(job.claim.staging, job.dataset("rejects"))
        self._held: list[Reject] = []
        self._size = 0
        self._first: Reject | None = None

    def add(self, reject: Reject) -> None:
        self._first = self._first or reject
        self._held.append(reject._replace(reason=with_flags(reject.reason)))
        self._size += len(reject.data) + 100
        if self._size >= _REJECT_BYTES_HELD:
            self._write_held()

    def finish(self) -> list[StagedParts]:
        self._write_held()
        return self._writer.finish()

    def _write_held(self) -> None:
        if self._first and self._held:
            # Only some rejects have a user, and all the rows of a batch have the same fields.
            for _, alike in groupby(self._held, key=lambda reject: reject.user is None):
                rows = [reject.to_json(self._private) | {FILE: ascii(reject.source)} for reject in alike]
                self._writer.write(pa.RecordBatch.from_pylist(rows), (self._first.source, self._first.position))
        self._held = []
        self._size = 0


class WriteRejects(FoldBundle):
    def __init__(self, job: Job) -> None:
        super().__init__(partial(_RejectWriter, job))


def show_progress(batches: beam.PCollection, execution: Execution) -> None:
    """Tells the launcher of each batch, if the engine has a way to."""
    if execution.report:
        _ = batches | "Progress" >> beam.Map(_report, execution.report)


def _report(batch: Any, report: Any) -> None:
    context = Context.of(batch)
    report(Progress(context.input_bytes, len(batch), context.all_input_bytes))


class Commit(beam.PTransform):
    """Adds up several collections of metrics, and calls `finish(job, totals, *side_inputs)` to make the result."""

    def __init__(self, finish: Callable[..., None], job: Job, *side_inputs: beam.PCollection) -> None:
        super().__init__()
        self._finish = finish
        self._job = job
        self._singletons = side_inputs

    def expand(self, metrics: Any) -> beam.PCollection:
        totals = metrics | beam.Flatten() | "Add up" >> beam.CombineGlobally(SumMetrics()).without_defaults()
        return totals | "Finish" >> beam.Map(finish_once, self._finish, self._job, *map(AsSingleton, self._singletons))


def finish_once(totals: Any, finish: Any, job: Any, *side_inputs: Any) -> None:
    try:
        finish(job, totals, *side_inputs)
    except FileNotFoundError:  # An attempt that has finished takes the staged files away.
        job.claim.check_committed()


def summary_of(
    name: str, plan: Plan, totals: Totals, table: KeywordTable, fields: dict[str, Any], notes: Iterable[str] = ()
) -> dict[str, Any]:
    """Gives summary.json. It has no time and no id, so that the same input gives the same summary on every runner."""
    read = totals[ReadMetrics]
    reasons = Counter({with_flags(reason): count for reason, count in read.reasons.items()})
    return {
        "generator": GENERATOR,
        "format_version": SUMMARY_VERSION,
        "job": name,
        "records_read": read.records_read,
        "records_rejected": read.rejected.total(),
        **fields,
        "keywords": {"size": len(table), "fingerprint": table.fingerprint},
        "reject_reasons": largest_first(reasons),
        "notes": list(map(with_flags, [*table.notes, *plan.notes, *read.all_notes(), *notes])),
    }


def all_parts(
    job: Job, totals: Totals, schemas: Mapping[str, Any], kept: Collection[str] = (), first_number: int = 0
) -> dict[str, Part]:
    """Gives the parts by their final paths. A folder that got no row gets an empty part, which shows its schema.

    `kept` are the paths of the older parts that stay.
    """
    staged = StagedParts(list(totals[StagedParts].parts))
    for name, schema in {"rejects": {}, **schemas}.items():
        if name not in {*(part.dataset.name for part in staged.parts), *(path.partition("/")[0] for path in kept)}:
            writer = PartWriter(job.claim.staging, job.dataset(name))
            writer.write(pa.RecordBatch.from_pylist([], pa.schema(schema)), (0, 0))
            staged.add(*writer.finish())
    return staged.by_final_path(first_number)


def commit(job: Job, parts: Mapping[str, Part], files: Mapping[str, Content], kept: Collection[str] = ()) -> None:
    job.claim.commit({path: part.staged_path for path, part in parts.items()}, files, kept)
