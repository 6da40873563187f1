"""The steps that all jobs share: the plan, the parts, the progress and the commit."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from beam_pipeline.jobs.plan import Plan
from beam_pipeline.jobs.rejects import RejectWriter
from beam_pipeline.jobs.settings import Execution, Job
from beam_pipeline.runners.engine import Progress
from beam_pipeline.transforms.core.batches import Origin
from beam_pipeline.transforms.core.ptransforms import Collect, Composite, SumMetrics
from beam_pipeline.transforms.outputs.parts import PartWriter


class Run(NamedTuple):
    """Each of these is a collection of one element."""

    plan: beam.PCollection
    listing: beam.PCollection
    labels: beam.PCollection  # The side input of the reading. It leads to the keywords.


class PlanRun(Composite):
    """Lists and checks the input, claims the output folder, and stages the keywords there for the workers.

    It follows the keywords. So a bad table ends the run before the output folder is touched, and no batch is read
    that would have to wait for its side input.
    """

    def __init__(self, planner: Callable[[Any, Execution, Any], Plan], job: Job, execution: Execution) -> None:
        super().__init__()
        self._planner = partial(planner, job, execution)

    def expand(self, keywords: beam.PCollection) -> Run:
        planner = self._planner
        plan = keywords | "Plan" >> beam.Map(lambda keywords: planner(keywords))
        listing = plan | "Listing" >> beam.Map(lambda plan: plan.listing)
        labels = plan | "Labels" >> beam.Map(lambda plan: plan.labels)
        return Run(plan, listing, labels)


class WriteParts(Collect):
    """Stages batches as the parts of one folder of the result, and gives metrics that name the parts."""

    def __init__(self, job: Job, dataset: str) -> None:
        super().__init__(partial(PartWriter, job.claim.staging, job.dataset(dataset)))
        self.label = f"Write {dataset}"


class WriteRejects(Collect):
    def __init__(self, job: Job) -> None:
        super().__init__(partial(RejectWriter, job))


def show_progress(batches: beam.PCollection, execution: Execution) -> None:
    """Tells the launcher of each batch, if the engine has a way to."""
    if execution.report:
        _ = batches | "Progress" >> beam.Map(_report, execution.report)


def _report(batch: Any, report: Any) -> None:
    origin = Origin.of(batch)
    report(Progress(origin.input_bytes, len(batch), origin.all_input_bytes))


class Commit(beam.PTransform):
    """Adds up several collections of metrics, and calls `finish(job, totals, *side_inputs)` to make the result."""

    def __init__(self, finish: Callable[..., None], job: Job, *side_inputs: beam.PCollection) -> None:
        super().__init__()
        self._finish = finish
        self._job = job
        self._singletons = side_inputs

    def expand(self, metrics: Any) -> beam.PCollection:
        totals = metrics | beam.Flatten() | "Add up" >> beam.CombineGlobally(SumMetrics()).without_defaults()
        return totals | "Finish" >> beam.Map(_commit, self._finish, self._job, *map(AsSingleton, self._singletons))


def _commit(totals: Any, finish: Any, job: Any, *side_inputs: Any) -> None:
    try:
        finish(job, totals, *side_inputs)
    except FileNotFoundError:  # An attempt that has finished takes the staged files away.
        job.claim.check_committed()
