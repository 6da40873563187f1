"""The `seqdirectory` job: each file becomes a pair of its path and its text. Mahout reads all that is not hidden."""

import apache_beam as beam
import pyarrow as pa
import pyarrow.compute as pc

from beam_pipeline.jobs.plan import Plan, make_plan
from beam_pipeline.jobs.settings import Execution, SeqDirectoryJob
from beam_pipeline.jobs.steps import Commit, PlanRun, WriteParts, commit, show_progress, summary_of
from beam_pipeline.transforms.core.metrics import Totals
from beam_pipeline.transforms.keywords.table import KeywordTable
from beam_pipeline.transforms.outputs.folder import HIDDEN_SUMMARY, json_bytes
from beam_pipeline.transforms.outputs.parts import StagedParts
from beam_pipeline.transforms.records.ptransforms import ReadBatches


def build_seqdirectory(pipeline: beam.Pipeline, job: SeqDirectoryJob, execution: Execution) -> None:
    run = pipeline | beam.Impulse() | PlanRun(make_plan, job, execution)
    read = run.listing | ReadBatches(job.input, job.reject_limit, run.context)
    show_progress(read.batches, execution)
    documents = read.batches | "As Mahout's" >> beam.Map(_as_mahouts, job).with_output_types(pa.RecordBatch)
    _ = (read.totals, documents | WriteParts(job, "documents")) | Commit(_commit, job, run.plan)


def _as_mahouts(batch: pa.RecordBatch, job: SeqDirectoryJob) -> pa.RecordBatch:
    keys = pc.binary_join_element_wise(job.key_prefix, batch["id"], "")
    texts = batch["text"]
    if job.is_sequential:
        texts = pc.replace_substring_regex(pc.replace_substring_regex(texts, r"\r\n?", "\n"), r"([^\n])$", "\\1\n")
    return pa.record_batch({"id": keys, "text": texts}, metadata=batch.schema.metadata)


def _commit(job: SeqDirectoryJob, totals: Totals, plan: Plan) -> None:
    name = "chunk-{}" if job.is_sequential else "part-m-{:05}"
    parts = {name.format(number): part for number, part in enumerate(totals[StagedParts].by_final_path().values())}
    summary = summary_of("seqdirectory", plan, totals, KeywordTable.of([]), {})
    commit(job, parts, {HIDDEN_SUMMARY: json_bytes(summary)})
