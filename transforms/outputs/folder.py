"""The output folder: who may write to it, and the commit. No step assumes that a folder can be renamed."""

import contextlib
import json
import os
import re
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.storage.listing import real_paths

SUCCESS, SUMMARY, GENERATOR = "_SUCCESS", "summary.json", "beam-pipeline"
STATISTICS, REPORT, KEYWORDS = "statistics.json", "report.html", "keywords.tsv"
KEYWORD_HITS, TITLE_HITS, SUGGESTIONS = "keyword_hits.tsv", "title_hits.tsv", "suggestions.tsv"
CHANGES_FILE, MANIFEST = "changes.tsv", "state/manifest.json"
TOKEN_SETTINGS = "token-settings.json"
HIDDEN_SUMMARY = "_summary.json"
_STAGING = "_staging"
_OWNER = f"{_STAGING}/owner"
# All that a commit may delete. A file that a user put beside the result stays.
_FILES = (
    SUMMARY,
    STATISTICS,
    MANIFEST,
    CHANGES_FILE,
    KEYWORDS,
    SUGGESTIONS,
    KEYWORD_HITS,
    TITLE_HITS,
    REPORT,
    "dictionary.file-0",
    "dictionary.jsonl",
    "dictionary.parquet",
    "frequency.file-0",
    "dictionary-settings.json",
    TOKEN_SETTINGS,
    "ngram-counts.parquet",
)
_DATASETS = (
    "tagged",
    "profiles",
    "rejects",
    "state",
    "ledger",
    "tokenized-documents",
    "wordcount",
    "df-count",
    "tf-vectors",
    "tfidf-vectors",
)
_PART = re.compile(r"([^/]+|wordcount/ngrams)/\.?part-([mr]-)?\d+(\.(jsonl|csv|parquet))?(\.crc)?|ledger/.*\.parquet")
# What Mahout's seqdirectory and seq2sparse write, with Hadoop's checksums. Our commands of those names replace it.
_MAHOUTS_FILE = re.compile(
    r"((tokenized-documents|wordcount(/ngrams|/subgrams)?|df-count|tf(idf)?-vectors|stdcalc)/)?"
    r"\.?(part-[mr]-\d+|chunk-\d+|(dictionary|frequency)\.file-\d+|_SUCCESS|_summary\.json)(\.crc)?"
)
_COMMIT_ATTEMPTS = 3

# A file is its bytes, or a function that writes them to a stream. Each attempt at the commit calls that anew.
Content = bytes | Callable[[BinaryIO], None]


def check_output(folder: str, overwrite: bool, inputs: Sequence[str], replaces_mahouts: bool = False) -> None:
    system = storage.file_system(folder)
    if system.size(folder) is not None:
        raise PipelineError(f"`output` {folder} is a file. Name a folder.")
    inside = next(real_paths([folder])).rstrip("/") + "/"
    for path, real_path in zip(inputs, real_paths(inputs), strict=True):
        if (real_path + "/").startswith(inside) or (path + "/").startswith(folder + "/"):
            raise PipelineError(f"`output` {folder} holds the input {path}. Choose a folder apart from the input.")
    if has_our_summary(folder):
        has_result = storage.exists(f"{folder}/{SUCCESS}")
    else:
        has_result = False
        for name in _names_in(folder):
            if replaces_mahouts and _MAHOUTS_FILE.fullmatch(name):
                has_result = True
            elif not name.startswith((_STAGING + "/", "ledger/pending-", ".DS_Store")):
                raise PipelineError(
                    f"{folder} has files and is not a result of ours, so it is left alone. Choose a new folder."
                )
    if has_result and not overwrite:
        raise PipelineError(f"{folder} already holds a result. Give `overwrite` to replace it, or another `output`.")


def json_bytes(content: object) -> bytes:
    return (json.dumps(content, ensure_ascii=False, indent=2) + "\n").encode(errors="replace")


def _names_in(folder: str, below: str = "") -> Iterator[str]:
    return (file.path[len(folder) + 1 :] for file in storage.file_system(folder).walk(folder + below))


def _read(path: str) -> bytes | None:
    try:
        return storage.read_bytes(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def has_our_summary(folder: str) -> bool:
    try:
        return bool(json.loads(_read(f"{folder}/{SUMMARY}") or b"{}").get("generator") == GENERATOR)
    except (ValueError, AttributeError):
        return False


@dataclass(frozen=True)
class Claim:
    """One run's right to a folder. The latest claim wins, and an earlier run then fails instead of mixing rows.

    Engines retry and speculate, so `take` and `commit` may each run twice, or twice at once. The run's id is fixed at
    launch. It stands in `_staging/owner` while the run works, and in `_SUCCESS` once it has finished.
    """

    folder: str
    run: str = field(default_factory=lambda: uuid.uuid4().hex)
    is_template: bool = False  # A staged graph can be launched many times, always with this id.
    replaces_mahouts: bool = False
    seen: object = None  # What showed which result the folder held, before the run checked it.

    @property
    def staging(self) -> str:
        return f"{self.folder}/{_STAGING}/{self.run}"

    def was_taken(self) -> bool:
        return self._is_named_in(_OWNER) or (self._is_named_in(SUCCESS) and not self.is_template)

    def before_checks(self) -> "Claim":
        """Gives a claim that is refused if another run changes the result between now and `take`."""
        return replace(self, seen=self._signs_of_result())

    def _signs_of_result(self) -> object:
        if storage.exists(self.folder):
            return None  # It is a file, as the checks will say.
        system = storage.file_system(self.folder)
        finisher = (_read(f"{self.folder}/{SUCCESS}") or b"").replace(self.run.encode(), b"")
        return finisher, system.status(f"{self.folder}/{SUMMARY}"), system.status(f"{self.folder}/{MANIFEST}")

    def take(self) -> None:
        if self.was_taken():
            return
        if self._is_named_in(SUCCESS):
            self._put({SUCCESS: b""})  # The result of the template's last launch must not pass for this one's.
        self._put({_OWNER: self.run.encode()})
        others = [
            name for name in _names_in(self.folder, f"/{_STAGING}") if name.split("/")[1] not in ("owner", self.run)
        ]
        storage.file_system(self.folder).delete([f"{self.folder}/{name}" for name in others])
        # No other run can finish now, as its staged _SUCCESS is gone. One may have done so since our checks.
        if self.seen and self.seen != self._signs_of_result():
            self._put({_OWNER: b"nobody"})  # With no owner at all, that run would think that it may go on.
            raise PipelineError(
                f"Another run wrote to {self.folder} while this one was starting. Wait for it, and run again."
            )

    def commit(self, parts: Mapping[str, str], files: Mapping[str, Content], kept: Collection[str] = ()) -> None:
        """Replaces the old result, but for the files that are `kept`. `parts` leads from final to staged paths."""
        attempts = 0
        while not self._is_named_in(SUCCESS):
            try:
                self._replace_result(parts, files, kept)
            except (OSError, PipelineError):
                # Another attempt may have finished meanwhile, and taken the staged files away.
                attempts += 1
                if attempts == _COMMIT_ATTEMPTS:
                    raise
        self.release()

    def release(self) -> None:
        """Deletes the staging folder, unless another run has taken it over."""
        system = storage.file_system(self.folder)
        if _read(f"{self.folder}/{_OWNER}") in (self.run.encode(), None):
            system.delete([f"{self.folder}/{_OWNER}"])
            system.delete_folder(f"{self.folder}/{_STAGING}")

    def check_committed(self) -> None:
        """Raises unless another attempt has finished, which is the only good reason for a staged file to be missing."""
        if not self._is_named_in(SUCCESS):
            raise self._parts_missing() if self._is_named_in(_OWNER) else self._taken_over()

    def _replace_result(self, parts: Mapping[str, str], files: Mapping[str, Content], kept: Collection[str]) -> None:
        system = storage.file_system(self.folder)
        folder = self.folder
        if not self._is_named_in(_OWNER):
            raise self._taken_over()
        # Until this mark is set, every part must be staged. After it, a missing part is one that has been moved.
        begun = f"{self.staging}/commit-begun"
        if not {file.path for file in system.walk(self.staging)} >= set(parts.values()) and not storage.exists(begun):
            raise self._parts_missing()
        staged = self._staged(files)
        storage.write_bytes(begun, b"")

        self._check_not_taken_over()
        if _read(f"{folder}/{SUCCESS}") not in (self.run.encode(), None):
            system.delete([f"{folder}/{SUCCESS}"])
        if SUMMARY in staged:
            self._move_in({SUMMARY: staged.pop(SUMMARY)})  # It is what shows a half-made folder to be ours.
        # An incremental result's old manifest names only files that are still there, until the new one replaces it.
        last = {name: staged.pop(name) for name in (CHANGES_FILE, MANIFEST) if name in staged}
        self._move_in({**staged, **parts})
        for name, path in last.items():
            self._move_in({name: path})
        stale = self._replaceable_names() - {*parts, *files, *kept}
        self._check_not_taken_over()
        system.delete([f"{folder}/{name}" for name in stale])
        if self._replaceable_names() != {*parts, *files, *kept}:
            raise self._parts_missing()
        for emptied in {name.partition("/")[0] for name in stale if "/" in name}:
            if not any(system.walk(f"{folder}/{emptied}")):
                system.delete_folder(f"{folder}/{emptied}")
        for _ in range(_COMMIT_ATTEMPTS):  # Another attempt's tidying may take our staged copy away.
            with contextlib.suppress(FileNotFoundError):
                success = self._staged({SUCCESS: self.run.encode()})
                self._check_not_taken_over()
                self._move_in(success)
            if self._is_named_in(SUCCESS):
                return
        raise self._parts_missing()

    def _replaceable_names(self) -> set[str]:
        folder = self.folder
        names = {name for dataset in _DATASETS for name in _names_in(folder, f"/{dataset}") if _PART.fullmatch(name)}
        if self.replaces_mahouts:
            names |= set(filter(_MAHOUTS_FILE.fullmatch, _names_in(folder))) - {SUCCESS}
        return names | {name for name in _FILES if storage.exists(f"{folder}/{name}")}

    def _check_not_taken_over(self) -> None:
        """With no owner, another attempt has finished. Its _SUCCESS may be one that this attempt has deleted."""
        if (_read(f"{self.folder}/{_OWNER}") or _read(f"{self.folder}/{SUCCESS}")) not in (self.run.encode(), None):
            raise self._taken_over()

    def _is_named_in(self, name: str) -> bool:
        return _read(f"{self.folder}/{name}") == self.run.encode()

    def _put(self, files: Mapping[str, Content]) -> None:
        """Writes the files by way of the staging folder, so that nobody sees one of them half written."""
        self._move_in(self._staged(files))

    def _staged(self, files: Mapping[str, Content]) -> dict[str, str]:
        paths = {name: f"{self.staging}/file-{uuid.uuid4().hex}" for name in files}
        for name, path in paths.items():
            content = files[name]
            with storage.create_file(path) as stream:
                if callable(content):
                    content(stream)
                else:
                    stream.write(content)
        return paths

    def _move_in(self, staged: Mapping[str, str]) -> None:
        storage.file_system(self.folder).move(list(staged.values()), [f"{self.folder}/{name}" for name in staged])

    def _taken_over(self) -> PipelineError:
        return PipelineError(
            f"Another run has taken over {self.folder}, or the workers do not share that folder. "
            "Give each run a folder of its own, on storage that every worker sees."
        )

    def _parts_missing(self) -> PipelineError:
        return PipelineError(f"Parts written to {self.folder} are missing. It must be storage that every worker sees.")


@contextlib.contextmanager
def marked(claim: Claim) -> Iterator[Callable[[], bool]]:
    """Puts a mark into the folder for a moment, and gives a function that says whether its caller sees that mark."""
    path = f"{claim.folder}/{_STAGING}/mark-{claim.run}"
    new_folders = [] if storage.is_remote(path) else [parent for parent in Path(path).parents if not parent.exists()]
    storage.write_bytes(path, b"")
    try:
        yield partial(storage.exists, path)
    finally:
        storage.file_system(path).delete([path])
        with contextlib.suppress(OSError):
            for folder in new_folders:
                folder.rmdir()


@contextlib.contextmanager
def locked(folder: str) -> Iterator[None]:
    """Keeps a second run out of a local folder, and tidies up after a failure. The driver must outlive its workers."""
    import fcntl

    is_new = not os.path.isdir(folder)
    os.makedirs(folder, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise PipelineError(
                f"Another run is writing to {folder}. Wait for it, or choose another `output`."
            ) from None
        except OSError:
            pass  # A network file system may have no locks. The claim still keeps rows from mixing.
        try:
            yield
        except BaseException:
            with contextlib.suppress(OSError):
                storage.file_system(folder).delete_folder(f"{folder}/{_STAGING}")
                if is_new:
                    os.rmdir(folder)
            raise
    finally:
        os.close(descriptor)
