"""The graph of `tag`. Only work items, partial counts and metrics are shuffled: never records."""

import apache_beam as beam

from beam_pipeline.jobs.settings import Execution
from beam_pipeline.jobs.steps import Commit, PlanRun, WriteRejects, show_progress
from beam_pipeline.jobs.tag.finishing import commit_tag
from beam_pipeline.jobs.tag.plan import plan_tag
from beam_pipeline.jobs.tag.settings import TagJob
from beam_pipeline.jobs.tag.steps import KeepProfiles, PrepareRecords, SamplePhrases, Summarize, WriteTagged
from beam_pipeline.transforms.keywords.ptransforms import ReadKeywordTable
from beam_pipeline.transforms.records.ptransforms import ReadBatches
from beam_pipeline.transforms.tagging.ptransforms import BuildIndex, TagBatches


def build_tag(pipeline: beam.Pipeline, job: TagJob, execution: Execution) -> None:
    index = pipeline | ReadKeywordTable(job.keywords) | BuildIndex()
    run = index | PlanRun(plan_tag, job, execution)
    # The side input joins each work item here. No later step on records has one, so they all stay in this stage.
    read = run.listing | ReadBatches(job.input, job.reject_limit, run.labels)
    tagged = read.batches | PrepareRecords(job) | TagBatches(job.match, job.analyzer, job.input.encoding)
    show_progress(tagged, execution)

    metrics = [read.totals, read.rejects | WriteRejects(job), tagged | Summarize(job)]
    if not job.no_tagged:
        metrics += [tagged | WriteTagged(job), tagged | SamplePhrases(job)]
    if job.has_users:
        metrics += tagged | KeepProfiles(job, run, read.totals)
    _ = tuple(metrics) | Commit(commit_tag, job, run.plan)
