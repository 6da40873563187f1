"""The plan of `vectorize`."""

from collections.abc import Iterator

from beam_pipeline.jobs.plan import Plan, pinned_input, start_run
from beam_pipeline.jobs.settings import Execution
from beam_pipeline.jobs.vectorize.settings import VectorizeJob
from beam_pipeline.transforms.analysis.tokenizer import KeywordWords, TokenizerSettings
from beam_pipeline.transforms.records.token_files import holds_tokens
from beam_pipeline.transforms.records.work import Listing
from beam_pipeline.transforms.vectors.counting import buckets_wanted


def plan_vectorize(job: VectorizeJob, execution: Execution, words: KeywordWords) -> Plan:
    listing = pinned_input(job, execution)
    buckets = buckets_wanted(listing.input_bytes, job.dictionary)
    return start_run(job, execution, listing, words, buckets, list(_unused_analysis_notes(job, listing)))


def _unused_analysis_notes(job: VectorizeJob, listing: Listing) -> Iterator[str]:
    given = {
        "analyzer": job.tokenizer.analyzer != TokenizerSettings.analyzer,
        "keywords": job.keywords,
        "user_dict": job.tokenizer.entries,
        "keep_punctuation": job.tokenizer.keep_punctuation,
    }
    names = ", ".join(f"`{name}`" for name, value in given.items() if value)
    if names and listing.files and holds_tokens(listing.files[0], job.input):
        yield f"{listing.files[0].path} holds tokens already, so these had no effect on it: {names}."
