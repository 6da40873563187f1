"""From flags to the settings of a job."""

import argparse
import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from beam_pipeline.cli.mahout_flags import PLAIN_FILTER
from beam_pipeline.jobs.settings import (
    EarlierKeywords,
    EarlierResult,
    SeqDirectoryJob,
    TagJob,
    TokenizeJob,
    VectorizeJob,
)
from beam_pipeline.jobs.tag.plan import earlier_results
from beam_pipeline.runners.engine import FlagError
from beam_pipeline.transforms import storage
from beam_pipeline.transforms.analysis.registry import is_installed, resolve_analyzer
from beam_pipeline.transforms.analysis.settings import TokenizerSettings
from beam_pipeline.transforms.analysis.tokenizer import tokenizer_settings
from beam_pipeline.transforms.core.settings import flags_of, from_values
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.keywords.files import TableEncoding
from beam_pipeline.transforms.keywords.source import KeywordSource, password_in
from beam_pipeline.transforms.outputs.folder import KEYWORDS, Claim
from beam_pipeline.transforms.outputs.formats import OutputFormat
from beam_pipeline.transforms.profiles.mongo import ProfileStore
from beam_pipeline.transforms.profiles.rule import LabelRule
from beam_pipeline.transforms.profiles.scope import day_count
from beam_pipeline.transforms.records.metrics import RejectLimit
from beam_pipeline.transforms.records.spec import Condition, InputSpec, absolute_paths
from beam_pipeline.transforms.sequencefile.writer import Compression
from beam_pipeline.transforms.storage.listing import real_paths
from beam_pipeline.transforms.storage.mongo import MongoCollection, split_password
from beam_pipeline.transforms.storage.secrets import FORMS, check_reference
from beam_pipeline.transforms.tagging.selection import Selection
from beam_pipeline.transforms.vectors.recipe import Recipe, argument_name, words_fingerprint
from beam_pipeline.transforms.vectors.settings import DictionarySettings, Pruning, Weighting
from beam_pipeline.transforms.vectors.stored import read_recipe

_NEEDS = [
    ("rotated", "merge_with"),
    ("retention", "incremental"),
    ("force", "incremental"),
    ("remap", "keywords"),
    ("profiles_prune", "profiles_to"),
    ("profiles_force", "profiles_to"),
]
_NEEDS_WITH_INPUT = [
    *((flag, "time_field") for flag in ("since", "until", "window", "retention")),
    *((flag, "user_field") for flag in ("merge_with", "profiles_to", "hash_users", "window")),
]


@contextlib.contextmanager
def as_wrong_call() -> Iterator[None]:
    try:
        yield
    except PipelineError as error:
        raise FlagError(str(error)) from error


def refuse_passwords_in_addresses(flags: argparse.Namespace) -> None:
    """Workers on other machines do not inherit this process's environment, where such a password would be put."""
    for address_flag, password_flag in (("keywords", "keywords_password"), ("profiles_to", "profiles_password")):
        address = getattr(flags, address_flag, None)
        with as_wrong_call():
            has_password = address and password_in(address)
        if has_password:
            raise FlagError(
                "A password in a MongoDB address would be stored in the job, for anyone who can see it. "
                f"Write mongodb://user@host/database, and give --{password_flag}={FORMS}."
            )


def password_reference(uri: str, reference: str | None, flag: str) -> str | None:
    """A password inside the address goes into this process's environment, which local workers inherit."""
    password = password_in(uri)
    if reference:
        reference = check_reference(reference, f"--{flag}")
    if password and not reference:
        variable = f"BEAM_PIPELINE_{flag.upper()}"
        os.environ[variable] = password
        return f"env:{variable}"
    return reference


def keyword_source(flags: argparse.Namespace, place: str) -> KeywordSource:
    with as_wrong_call():
        password = password_reference(place, flags.keywords_password, "keywords_password")
        return KeywordSource.of(
            place,
            flags.keywords_collection,
            flags.categories,
            password,
            flags.encoding,
            flags.list_separator,
            flags.keywords_encoding,
        )


def _shared(flags: argparse.Namespace, compression: str = "none", **job_needs: Any) -> dict[str, Any]:
    """Gives the settings that every job has. `job_needs` are further fields of its `InputSpec`."""
    return {
        "input": from_values(InputSpec, vars(flags), inputs=absolute_paths(flags.input or []), **job_needs),
        "claim": Claim(storage.absolute(flags.output)),
        "format": OutputFormat(flags.output_format, Compression.parse(compression)),
        "overwrite": flags.overwrite,
        "reject_limit": RejectLimit.parse(flags.max_rejected) if flags.max_rejected else RejectLimit(),
    }


def _check_tag_flags(flags: argparse.Namespace) -> None:
    """Refuses a flag that lacks another that it needs, and flags that contradict each other."""
    needs = _NEEDS + _NEEDS_WITH_INPUT if flags.input else _NEEDS
    for flag, needed in needs:
        if getattr(flags, flag) and not getattr(flags, needed):
            raise FlagError(f"--{flag} needs --{needed}.")
    if flags.incremental and flags.merge_with:
        raise FlagError(
            "--incremental keeps its own history, and takes no --merge_with. Give it all the logs as --input."
        )
    if flags.remap and not (flags.merge_with or flags.incremental):
        raise FlagError("--remap needs --merge_with or --incremental.")
    chooses_rows = flags.since or flags.extensions or flags.where or (flags.until and not flags.window)
    if chooses_rows and not flags.input:
        raise FlagError(
            "--since, --until, --extensions and --where choose among the rows of --input. "
            "For earlier results, give --window."
        )
    if flags.hash_users is not None and "no_tagged" not in flags.given:  # Texts and ids may name their users.
        flags.no_tagged = True
        if flags.keep_untagged:
            raise FlagError("--hash_users writes no records, as their texts may name users. Add --no_tagged=false.")
    if flags.no_tagged and flags.keep_untagged:
        raise FlagError("--no_tagged writes no records, and --keep_untagged writes them all. Give one of the two.")


def _take_earlier_settings(flags: argparse.Namespace) -> None:
    """Gives the flags that the call lacks the values that the earlier results were counted with."""
    results = earlier_results(absolute_paths(flags.merge_with), storage.absolute(flags.output))
    earlier = {name: value for result in results for name, value in result.state.manifest.counting_settings.items()}
    for name in earlier.keys() & {"user_field", "match", "analyzer", "extensions", "where", "timezone"} - flags.given:
        value = earlier[name]
        if value and (name != "analyzer" or is_installed(value)):
            setattr(flags, name, ",".join(value) if name == "extensions" else value)


def tag_job(flags: argparse.Namespace, sees: Callable[[str], bool] = lambda path: True) -> TagJob:
    """`sees` says whether this process may read a path. If not, a merge must be given all its settings."""
    if flags.input and flags.merge_with and not flags.incremental and all(map(sees, flags.merge_with)):
        _take_earlier_settings(flags)
    _check_tag_flags(flags)
    with as_wrong_call():
        resolve_analyzer(flags.analyzer)
        merge_with = absolute_paths(flags.merge_with or [])
        output = storage.absolute(flags.output)
        keywords = keyword_source(flags, flags.keywords) if flags.keywords else None
        store = None
        if flags.profiles_to:
            store = ProfileStore(profiles_collection(flags, keywords), flags.profiles_force, flags.profiles_prune)
        is_private = flags.no_tagged or flags.hash_users is not None
        selection = Selection.of(flags.since, flags.until, flags.extensions, flags.timezone or "UTC")
        conditions = tuple(map(Condition.of, flags.where or []))
        has_window = flags.window is not None
        return TagJob(
            **_shared(
                flags,
                conditions=conditions,
                private=is_private,
                hides_users=flags.hash_users is not None,
                identifies_files=bool(flags.user_field or flags.incremental),
            ),
            keywords=keywords or EarlierKeywords(merge_with, output),
            match=flags.match,
            analyzer=flags.analyzer,
            # Rows past the window's end are tagged too, because a later window counts them from the state.
            selection=replace(selection, until=None) if has_window else selection,
            keep_untagged=flags.keep_untagged,
            no_tagged=flags.no_tagged,
            rule=from_values(LabelRule, vars(flags)),
            hash_users=None if flags.hash_users is None else check_reference(flags.hash_users, "--hash_users"),
            merge_with=merge_with,
            window_days=day_count(flags.window, "`window`") if has_window else None,
            until=flags.until,
            given=frozenset(flags.given),
            rotated=flags.rotated,
            incremental=flags.incremental,
            retention_days=day_count(flags.retention, "`retention`") if flags.retention else None,
            force=flags.force,
            remap=flags.remap,
            profiles_to=store,
        )


def profiles_collection(flags: argparse.Namespace, keywords: KeywordSource | None) -> MongoCollection:
    uri = split_password(flags.profiles_to)[0]
    password = password_reference(flags.profiles_to, flags.profiles_password, "profiles_password")
    keywords_place = keywords.place if keywords else None
    if not password and isinstance(keywords_place, MongoCollection) and _login(keywords_place.uri) == _login(uri):
        password = keywords_place.password
    return MongoCollection(uri, flags.profiles_collection, password)


def _login(uri: str) -> str:
    """Gives the `user@host` of a MongoDB address."""
    return uri.split("/")[2]


def tokenize_job(flags: argparse.Namespace) -> TokenizeJob:
    if flags.compression != "none" and flags.output_format != "sequencefile":
        raise FlagError("--compression is for --output_format=sequencefile.")
    with as_wrong_call():
        shared = _shared(flags, flags.compression, always_ids=True)
        encoding = TableEncoding.of(flags.keywords_encoding, flags.encoding)
        settings = {flag.name: getattr(flags, flag.name) for flag in flags_of(TokenizerSettings)}
        return TokenizeJob(
            **shared,
            tokenizer=tokenizer_settings(flags.user_dict, flags.stop_words, encoding, **settings),
            keywords=keyword_source(flags, flags.keywords) if flags.keywords else None,
        )


def seqdirectory_job(flags: argparse.Namespace) -> SeqDirectoryJob:
    if flags.file_filter_class != PLAIN_FILTER:
        raise FlagError("--fileFilterClass cannot be honoured: no Java runs here. Choose the files by a glob in -i.")
    is_sequential = flags.method == "sequential"
    with as_wrong_call():
        return SeqDirectoryJob(
            InputSpec(absolute_paths(flags.input), input_format="files", encoding=flags.encoding, always_ids=True),
            Claim(storage.absolute(flags.output), replaces_mahouts=True),
            OutputFormat("sequencefile", Compression.parse("none" if is_sequential else "record:zlib")),
            flags.overwrite,
            RejectLimit.parse("0"),  # Mahout would read a folder of rejects as documents, so there can be none.
            flags.key_prefix,
            is_sequential,
        )


def vectorize_job(flags: argparse.Namespace) -> VectorizeJob:
    for flag in ("named_vector", "sequential_access_vector"):
        if getattr(flags, flag) and flags.output_format != "sequencefile":
            raise FlagError(f"--{flag} is for --output_format=sequencefile.")
    job = tokenize_job(flags)
    layout = replace(job.format, named_vectors=flags.named_vector, sequential_vectors=flags.sequential_access_vector)
    job = replace(job, input=replace(job.input, takes_tokens=True), format=layout)
    if flags.max_df_sigma is not None and (flags.dictionary is not None or not flags.max_df_sigma > 0):
        raise FlagError("--max_df_sigma must be above 0. It is for a new dictionary, and not for --dictionary.")
    if flags.dictionary is not None:
        return _with_dictionary(job, flags)
    with as_wrong_call():
        return VectorizeJob(
            **vars(job),
            dictionary=from_values(DictionarySettings, vars(flags), pruning=from_values(Pruning, vars(flags))),
            weighting=Weighting.of(flags.weight, flags.norm, flags.log_normalize),
            max_df_sigma=flags.max_df_sigma,
        )


def _with_dictionary(job: TokenizeJob, flags: argparse.Namespace) -> VectorizeJob:
    """The graph is built from the dictionary's settings, so the launcher reads them."""
    if not flags.dictionary:
        raise FlagError("--dictionary is empty. Give the folder of an earlier result.")
    folder = storage.absolute(flags.dictionary)
    if len(set(real_paths([folder, job.output]))) == 1:
        raise FlagError(f"--output is the folder of --dictionary, {folder}, which would be lost. Choose another.")
    found = read_recipe(folder)
    given = _given_settings(job, flags)
    with as_wrong_call():
        used = found.with_given(given, folder)
        resolve_analyzer(used.tokenizer.analyzer)
    keywords = KeywordSource.of(f"{folder}/{KEYWORDS}") if found.keywords else job.keywords
    return VectorizeJob(
        **vars(replace(job, tokenizer=used.tokenizer, keywords=keywords)),
        dictionary=used.dictionary,
        weighting=used.weighting,
        earlier=EarlierResult(folder, found, used),
    )


def _given_settings(job: TokenizeJob, flags: argparse.Namespace) -> dict[str, Any]:
    """Gives the settings of a `Recipe` whose flags are in the call."""
    values = vars(flags) | vars(job.tokenizer)
    values["keywords"] = words_fingerprint(job.keywords.snapshot()) if job.keywords else ""
    with as_wrong_call():
        values["norm"] = Weighting.of(flags.weight, flags.norm, log_normalize=False).norm
    return {name: values[name] for name in Recipe().values() if argument_name(name) in flags.given}
