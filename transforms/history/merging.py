"""Which earlier results and which input a run counts, so that every record counts exactly once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.history.state import State
from beam_pipeline.transforms.records.fields import folder_values
from beam_pipeline.transforms.records.known_files import (
    FORGOTTEN,
    NO_HALF_LINE,
    Content,
    InputFingerprint,
    KnownFiles,
    PartitionFields,
    contents_of,
    may_be_one_path,
    repeated,
)
from beam_pipeline.transforms.records.text import ARCHIVE_EXTENSIONS
from beam_pipeline.transforms.storage.model import File

_USE_WINDOW = "Tag each log whole, once, and choose the days of the profiles with `window` and `until`."
_CONSEQUENCES = {
    "`user_field`": "its users may be other people",
    "`timezone`": "its days are those of its own time zone",
}


@dataclass
class NewInput:
    files: list[File] = field(default_factory=list)
    starts: dict[str, int] = field(default_factory=dict)  # Where to read on, in files that have grown.
    notes: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)  # The `log` of the files whose half lines are read again.


def _no_partitions(file: File) -> tuple[str, ...]:
    return ()


def _partition_fields_of(runs: Iterable[State]) -> list[str]:
    lists = {counted.partition_fields for run in runs for counted in run.manifest.inputs}
    return sorted({name for names in lists if names for name in names.split("/")})


class History:
    """Earlier results, none of which holds a record of another."""

    def __init__(self, named: list[State], partition_fields: PartitionFields = _no_partitions) -> None:
        self._partition_fields = partition_fields
        self.notes: list[str] = []
        self.runs: list[State] = []
        self._keep_those_not_contained(named)
        self._check_apart()
        self._counted_in: dict[str, str] = {}  # From each path to the last result that read it from its start.
        for run in self.runs:
            paths = {counted.path for counted in run.manifest.inputs if not counted.start}
            self.notes += self._rewritten(paths)
            self._counted_in |= dict.fromkeys(paths, run.folder)

    @property
    def inputs(self) -> list[InputFingerprint]:
        return [counted for run in self.runs for counted in run.manifest.inputs]

    def _keep_those_not_contained(self, named: list[State]) -> None:
        """Fills `runs`, and leaves out with a note each result whose inputs are all in other results."""
        folder_of: dict[object, str] = {}
        in_use = _partition_fields_of(named)
        # The largest comes first, so that each finds the one that contains it. Of two equals, the last named counts.
        for run in sorted(named, key=lambda run: (len(run.manifest.inputs), named.index(run)), reverse=True):
            identities = [counted.identity(in_use) for counted in run.manifest.inputs]
            if identities and all(identity in folder_of for identity in identities):
                container = min(folder_of[identity] for identity in identities)
                self.notes.append(f"All of {run.folder} is in {container}, so it counts once.")
            else:
                self.runs.append(run)
                folder_of |= dict.fromkeys(identities, run.folder)
        self.runs.sort(key=named.index)

    def _check_apart(self) -> None:
        """Refuses results that have some rows in common. Only inputs that share a key need comparing."""
        inputs = self.inputs
        # Where every input uses a partition's field, only those of one partition can overlap.
        shared = [
            name
            for name in _partition_fields_of(self.runs)
            if all(name in one.partition_fields.split("/") and FORGOTTEN not in one.path for one in inputs)
        ]
        alike: defaultdict[object, list[tuple[InputFingerprint, str]]] = defaultdict(list)
        for run in self.runs:
            for counted in run.manifest.inputs:
                keys = {counted.opening, counted.path + counted.prefixes[:8], counted.packed or counted.ends}
                partition = tuple(folder_values(counted.path, shared).values())
                for key in ((key, partition) for key in keys):
                    for other, other_folder in alike[key]:
                        if other_folder != run.folder:
                            _refuse_overlap(counted, run.folder, other, other_folder)
                    alike[key].append((counted, run.folder))
        self._check_forgotten_paths()

    def _check_forgotten_paths(self) -> None:
        """A path that has lost a name is no key, so such inputs are compared with all that start as they do."""
        inputs = [(counted, run.folder) for run in self.runs for counted in run.manifest.inputs]
        by_prefixes: defaultdict[str, list[tuple[InputFingerprint, str]]] = defaultdict(list)
        for counted, folder in inputs:
            by_prefixes[counted.prefixes].append((counted, folder))
        if not any(FORGOTTEN in counted.path for counted, _ in inputs):
            return
        for counted, folder in inputs:
            for length in range(8, len(counted.prefixes) + 1, 8):
                for other, other_folder in by_prefixes.get(counted.prefixes[:length], ()):
                    if other_folder != folder and FORGOTTEN in counted.path + other.path:
                        _refuse_overlap(counted, folder, other, other_folder)

    def _rewritten(self, paths: set[str]) -> list[str]:
        """Nothing tells a corrected log from the next one that rotation put at its path, so the user is told."""
        counted_before = paths & self._counted_in.keys()
        if not counted_before:
            masked = [path for path in self._counted_in if FORGOTTEN in path]
            counted_before = {old for old in masked if any(may_be_one_path(old, path) for path in paths)}
        if not counted_before:
            return []
        path = min(counted_before)
        return [
            f"{self._counted_in[path]} counted {path} when it held other rows, and both versions count. That is right "
            "for a rotated log. If you corrected it, merge the days' own results, and leave out the old one."
        ]

    def new_input(
        self, files: Sequence[File], period: str, can_grow: Callable[[File], bool], has_times: bool = False
    ) -> NewInput:
        """Gives the files that have rows not yet counted. `can_grow` says whether one can be read from an offset."""
        has_archives = any(file.path.lower().endswith(ARCHIVE_EXTENSIONS) for file in files)
        if not self.runs and not ((has_archives or has_times) and len(files) > 1):
            return NewInput(list(files))
        contents = contents_of(files)

        def may_repeat(part: Content, whole: Content) -> bool:
            """Without times, two plain logs of a first run may well have the same rows by right."""
            if part.codec or whole.codec:
                return can_grow(whole.file) or part.ends().size == whole.ends().size
            return (has_times or bool(self.runs)) and can_grow(whole.file)

        copies = repeated(contents, may_repeat, self._partition_fields)
        known = KnownFiles(self.inputs, self._partition_fields)
        folders = {(counted.path, counted.ends): run.folder for run in self.runs for counted in run.manifest.inputs}
        new = NewInput()
        already_counted = []
        cut_lines = []
        for content in contents:
            path = content.file.path
            if path in copies:
                continue
            earlier, has_grown = known.find(content)
            longer = known.longer_than(content) if has_grown or not earlier else None
            if longer and can_grow(content.file):
                raise PipelineError(
                    f"{path} starts as {longer.path} does, which {folders[longer.path, longer.ends]} counted at a "
                    "greater length, so its rows would count twice. Leave it out."
                )
            if not earlier:
                new.files.append(content.file)
                continue
            folder = folders[earlier.path, earlier.ends]
            if earlier.period not in ("", period):
                raise PipelineError(
                    f"{folder} counted {path} with another `since` or `until`, and so left some of its "
                    f"rows untagged. {_USE_WINDOW}"
                )
            if not has_grown:
                already_counted.append((path, folder))
                continue
            if earlier.packed == earlier.ends or not can_grow(content.file):
                raise PipelineError(
                    f"{path} has grown since {folder} counted it as {earlier.path}, and its first "
                    "rows would count twice. Merge with a result from before it, or give only the new rows."
                )
            new.files.append(content.file)
            new.starts[path] = earlier.size
            if earlier.half_line is None:
                if not content.has_line_break_before(earlier.size):
                    cut_lines.append(path)
                    new.starts[path] = content.next_line_start(earlier.size)
            elif earlier.half_line != NO_HALF_LINE:
                new.starts[path] = earlier.half_line
                new.replaced.append(earlier.log)
        new.notes = list(self._notes_on(new, already_counted, copies))
        if cut_lines:
            new.notes.append(
                f"{len(cut_lines):,} log(s) were counted up to the middle of a line, and that half still "
                f"counts in place of the whole line. To mend that, tag them again. The first: {cut_lines[0]}."
            )
        return new

    def _notes_on(
        self, new: NewInput, already_counted: list[tuple[str, str]], copies: Mapping[str, str]
    ) -> Iterator[str]:
        if already_counted:
            path, folder = already_counted[0]
            yield f"Left out {len(already_counted):,} input file(s) already counted in {folder}. The first: {path}."
        if new.starts:
            yield (
                f"{len(new.starts):,} input file(s) had grown, and only their new rows were read. "
                f"The first: {min(new.starts)}."
            )
        yield from self._rewritten({file.path for file in new.files} - new.starts.keys())
        if copies:
            first = min(copies)
            yield (
                f"Left out {len(copies):,} file(s) that repeat another input or its start, "
                f"such as {first}, which is in {copies[first]}."
            )

    def check(self, user_key: str | None, needs_days: bool, needs_keywords: bool) -> None:
        """Refuses a result that has other users than this run, or lacks something that this run needs."""
        for folder, manifest, *_ in self.runs:
            if manifest.user_key != user_key:
                raise PipelineError(f"{folder} was made with another `hash_users` key, or none: its users differ.")
            if not manifest.has_keywords and (needs_days or needs_keywords):
                lacking = "days that `window`" if needs_days else "keywords that `remap`"
                raise PipelineError(
                    f"{folder} holds counts of version 1, which lack the {lacking} needs. "
                    "Tag those logs again, or leave that flag out."
                )
            if needs_days and not manifest.has_days:
                raise PipelineError(
                    f"{folder} holds counts made without `time_field`, which lack the days that `window` needs."
                )

    def differences(self, keywords_fingerprint: str | None, settings: Mapping[str, Any]) -> Iterator[str]:
        """Gives one note for each setting that differs from this run's, however many results it differs in."""
        differing: defaultdict[str, list[str]] = defaultdict(list)
        for folder, manifest, *_ in self.runs:
            if keywords_fingerprint not in (None, manifest.keywords_fingerprint):
                differing["keyword snapshot"].append(folder)
            for name, value in settings.items():
                if manifest.settings.get(name, value) != value:
                    differing[f"`{name}`"].append(folder)
        for what, (first, *others) in differing.items():
            more = f" (and {len(others)} more)" if others else ""
            consequence = _CONSEQUENCES.get(what, "its records keep their old tags")
            yield f"{first}{more} was made with a different {what}; {consequence}."

    def dropped_from(self, replaced: State, files: Sequence[File]) -> list[str]:
        """Gives the inputs that a result has counted, and that neither this history nor these files hold."""
        in_use = _partition_fields_of([*self.runs, replaced])
        kept = {counted.identity(in_use) for counted in self.inputs}
        missing = [counted for counted in replaced.manifest.inputs if counted.identity(in_use) not in kept]
        if not missing:
            return []
        known = KnownFiles(missing, self._partition_fields)
        read_again = set()
        for content in contents_of(files):
            earlier, _ = known.find(content)
            if earlier:
                read_again.add(earlier.log)
                if earlier.start:
                    read_again.add(earlier.path)
        return [counted.path for counted in missing if not read_again & {counted.log, counted.path}]


def _refuse_overlap(counted: InputFingerprint, folder: str, other: InputFingerprint, other_folder: str) -> None:
    is_alike = counted.may_overlap(other) or counted.ends == other.packed or counted.packed == other.ends
    if is_alike and not counted.is_apart_from(other.path, other.partition_fields.split("/")):
        advice = _USE_WINDOW if counted.period != other.period else "Merge results that have no input in common."
        raise PipelineError(
            f"{other_folder} and {folder} partly overlap: both counted rows of {counted.path}, which would "
            f"count twice. {advice}"
        )
