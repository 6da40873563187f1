"""The commands that run a job. Each imports its graph only once its flags have been checked."""

import tempfile
from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

# Numba comes first. Far down a chain of imports, where Python must grow its stack, it loads much more slowly.
import beam_pipeline.transforms.kernels.intrinsics  # noqa: F401
from beam_pipeline import sample
from beam_pipeline.cli.importing import importing_quickly
from beam_pipeline.cli.launch import Launcher
from beam_pipeline.cli.output import print_documents_packed, printable
from beam_pipeline.cli.parser import Call
from beam_pipeline.cli.settings import seqdirectory_job, tag_job, tokenize_job, vectorize_job
from beam_pipeline.jobs.settings import TagJob, TokenizeJob
from beam_pipeline.jobs.tag.plan import history_of, inputs_that_overwriting_drops
from beam_pipeline.transforms.analysis.registry import prepare_for_forking
from beam_pipeline.transforms.core import limits, notices
from beam_pipeline.transforms.results.report.page import compile_templates
from beam_pipeline.transforms.suggestions.phrases import phrases_in
from beam_pipeline.transforms.tagging.folding import learn_everyday_characters
from beam_pipeline.transforms.tagging.matcher import load_kernels
from beam_pipeline.transforms.vectors.settings import DictionarySettings

# A worker does about this much in the time that it takes to start one.
_TAG_BYTES_PER_WORKER = 8 * limits.MIB
_TOKENIZE_BYTES_PER_WORKER = limits.MIB
_TAG_BYTES_PER_STATE_ROW = 60
_DROPPED_SHOWN = 20


def tag(call: Call) -> None:
    flags = call.flags
    if not flags.input and not flags.keywords and not flags.merge_with:
        _use_sample(call)
    only_merges = flags.merge_with and not flags.input
    launcher = Launcher(call, required=["output"] if only_merges else ["input", "keywords", "output"])
    job = tag_job(flags, launcher.sees)
    if launcher.sees(job.output):
        _tell_what_overwriting_drops(job)
    with importing_quickly([]):
        from beam_pipeline.jobs.tag.graph import build_tag
        from beam_pipeline.jobs.tag.incremental import NOTHING_TO_DO, compare

    useful_workers = 0.0
    if launcher.is_local:
        if job.incremental:
            comparison = compare(job, 1, job.keywords.snapshot().fingerprint, is_launcher=True)
            if comparison.is_idle:
                print(NOTHING_TO_DO)
                return
            input_bytes, state_rows = comparison.listing.input_bytes, comparison.old.rows
            del comparison  # The workers are forked from this process.
        else:
            input_bytes = launcher.input_bytes(job)
            state_rows = sum(run.manifest.rows for run in history_of(job).runs)
        useful_workers = (input_bytes + _TAG_BYTES_PER_STATE_ROW * state_rows) / _TAG_BYTES_PER_WORKER
        with importing_quickly(["scipy"]):  # Numba would look there for linear algebra.
            load_kernels()
        prepare_for_forking(job.analyzer)
    launcher.run(job, build_tag, [job.keywords.place], useful_workers, warm_up=_warm_up_for_tagging)


def _warm_up_for_tagging() -> None:
    """Does what needs no input, and would otherwise hold the job up at its start or at its end."""
    learn_everyday_characters()
    phrases_in(pa.array([""]))  # This builds the patterns of the suggestions.
    compile_templates()


def tokenize(call: Call) -> None:
    launcher = Launcher(call, required=["input", "output"])
    from beam_pipeline.jobs.tokenize import build_tokenize

    _run_tokenizing(launcher, tokenize_job(call.flags), build_tokenize)


def vectorize(call: Call) -> None:
    launcher = Launcher(call, required=["input", "output"])
    from beam_pipeline.jobs.vectorize import build_vectorize

    _run_tokenizing(launcher, vectorize_job(call.flags), build_vectorize)


def seq2sparse(call: Call) -> None:
    """Mahout passes over some settings that `vectorize` refuses as mistakes."""
    flags = call.flags
    if flags.max_ngram_size == 1:
        flags.min_llr = DictionarySettings.min_llr
    if flags.norm in (None, "-1", "-1.0"):
        flags.norm = None
        flags.log_normalize = False
    if (flags.max_df_sigma or 0) < 0:
        flags.max_df_sigma = None
    launcher = Launcher(call, required=["input", "output"])
    from beam_pipeline.jobs.vectorize import build_vectorize

    job = vectorize_job(flags)
    _run_tokenizing(launcher, replace(job, claim=replace(job.claim, replaces_mahouts=True)), build_vectorize)


def seqdirectory(call: Call) -> None:
    launcher = Launcher(call, required=["input", "output"])
    from beam_pipeline.jobs.seqdirectory import build_seqdirectory

    job = seqdirectory_job(call.flags)
    useful_workers = launcher.input_bytes(job) / _TOKENIZE_BYTES_PER_WORKER if launcher.is_local else 0
    launcher.run(job, build_seqdirectory, [], useful_workers, print_documents_packed)


def _run_tokenizing(launcher: Launcher, job: TokenizeJob, build: Callable[..., None]) -> None:
    useful_workers = 0.0
    if launcher.is_local:
        useful_workers = launcher.input_bytes(job) / _TOKENIZE_BYTES_PER_WORKER
        prepare_for_forking(job.tokenizer.analyzer)
    launcher.run(job, build, [job.keywords.place] if job.keywords else [], useful_workers)


def _use_sample(call: Call) -> None:
    flags = call.flags
    flags.input = [str(sample.LOG)]
    flags.keywords = str(sample.KEYWORDS)
    flags.input_format = "tsv"
    flags.text_field = "text"
    flags.user_field = "user"
    flags.time_field = "time"
    flags.output = flags.output or tempfile.mkdtemp(prefix="beam-pipeline-")
    print("No --input and no --keywords: tagging the packaged sample.", flush=True)


def _tell_what_overwriting_drops(job: TagJob) -> None:
    dropped = inputs_that_overwriting_drops(job)
    if dropped:
        shown = printable(", ".join(dropped[:_DROPPED_SHOWN]))
        more = f", and {len(dropped) - _DROPPED_SHOWN:,} more" if dropped[_DROPPED_SHOWN:] else ""
        notices.tell(
            f"Note: {job.output} holds the history of {len(dropped):,} input(s) that this run drops: {shown}{more}."
        )
