"""The graph of `tag`. Only work items, partial counts and metrics are shuffled: never records."""

from functools import partial
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from beam_pipeline.jobs.finishing import commit_tag
from beam_pipeline.jobs.ptransforms import Commit, PlanRun, each_batch, show_progress, write_parts, write_rejects
from beam_pipeline.jobs.settings import Execution, SavedKeywords, TagJob
from beam_pipeline.transforms.core.ptransforms import Collect
from beam_pipeline.transforms.keywords.ptransforms import ReadKeywords, as_table
from beam_pipeline.transforms.profiles.profile import ProfileMetrics
from beam_pipeline.transforms.profiles.ptransforms import BuildProfiles, HashUsersFn, ReadStateFn, StoreProfiles
from beam_pipeline.transforms.records.model import ENTRIES, ROW_HASH
from beam_pipeline.transforms.records.ptransforms import ReadRecords
from beam_pipeline.transforms.suggestions.sampling import Sampler
from beam_pipeline.transforms.tagging.metrics import TagCounter
from beam_pipeline.transforms.tagging.ptransforms import TagRecords, lexicon_of
from beam_pipeline.transforms.tagging.selection import LEFT_OUT
from beam_pipeline.transforms.tagging.tagger import tagged_only


def build_tag(pipeline: beam.Pipeline, job: TagJob, execution: Execution, saved: SavedKeywords | None = None) -> None:
    keywords = pipeline | ReadKeywords(saved or job.keywords)
    lexicon = lexicon_of(keywords, pipeline)
    plan, listing, state = lexicon | PlanRun(job, execution)
    records, rejects, read = (
        listing | ReadRecords(job.input, batched=True, max_rejected=job.reject_limit).with_figures()
    )
    if job.hash_users:
        records |= "Hash users" >> beam.ParDo(HashUsersFn(job.hash_users))
    records |= "Select" >> each_batch(job.selection.mark)
    tagged = records | TagRecords(keywords, match=job.match, analyzer=job.analyzer)
    show_progress(tagged, execution)

    count_tags = Collect(partial(TagCounter, job.input.time_parser, keeps_examples=not job.no_tagged))
    metrics = [read, rejects | write_rejects(job), tagged | "Summarize" >> count_tags]
    if not job.no_tagged:
        metrics.append(tagged | each_batch(_rows_to_write, job.keep_untagged) | write_parts(job, "tagged"))
        metrics.append(tagged | "Sample phrases" >> Collect(partial(Sampler, job.claim.staging)))
    if job.has_users:
        rules = plan | "Rules" >> beam.Map(lambda plan: (plan.exchange, plan.window))
        read_state = beam.ParDo(ReadStateFn(), AsSingleton(lexicon) if job.remap else None)
        earlier = state | "Spread state" >> beam.GroupByKey() | "Read state" >> read_state
        build = BuildProfiles(**vars(job.thresholds)).with_history(earlier, rules, job.input.time_parser)
        profiles, counts, period = tagged | build
        if job.profiles_to:
            metrics.append(profiles | StoreProfiles(job.profiles_to, rules, period, read | "Passed" >> beam.Map(bool)))
        metrics += [period, profiles | write_parts(job, "profiles"), counts | write_parts(job, "state")]
        metrics.append(profiles | "Count labels" >> beam.Map(ProfileMetrics.of))
    _ = tuple(metrics) | Commit(partial(commit_tag, job), plan, as_table(keywords, pipeline), lexicon)


def _rows_to_write(batch: Any, keep_untagged: bool) -> Any:
    batch = batch.select([name for name in batch.schema.names if name not in (ROW_HASH, ENTRIES, LEFT_OUT)])
    return batch if keep_untagged else tagged_only(batch)
