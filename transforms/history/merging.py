"""What a run with `merge_with` counts. Every record counts once, or else the run stops: nothing here is guessed."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from beam_pipeline.transforms import storage
from beam_pipeline.transforms.core.masking import MASK
from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.history.known_files import (
    FileContent,
    KnownFiles,
    TraitsOf,
    contents_of,
    copies_among,
    folder_of,
    may_be_one_path,
    may_overlap,
    partition_of,
)
from beam_pipeline.transforms.history.state import State
from beam_pipeline.transforms.records.fields import folder_values
from beam_pipeline.transforms.records.fingerprints import END_BYTES, InputFingerprint
from beam_pipeline.transforms.records.spec import InputSpec
from beam_pipeline.transforms.records.text import ARCHIVE_EXTENSIONS
from beam_pipeline.transforms.storage.listing import root_of
from beam_pipeline.transforms.storage.model import File
from beam_pipeline.transforms.storage.tables import Tables

_USE_WINDOW = "Tag each log whole, once, and choose the days of the profiles with `window` and `until`."
_USE_INCREMENTAL = "`incremental` follows such changes."


@dataclass
class NewInput:
    files: list[File] = field(default_factory=list)
    starts: dict[str, int] = field(default_factory=dict)  # Where to read on, in files that have grown.
    checksums: dict[str, int] = field(default_factory=dict)  # Those of the bytes before the starts.
    notes: list[str] = field(default_factory=list)
    renamed: dict[InputFingerprint, str] = field(default_factory=dict)  # The paths that counted files now have.


def may_hold_copies(files: Sequence[File], spec: InputSpec) -> bool:
    """Without times or archives no file is taken for a copy, and so none needs to be opened."""
    has_archives = any(file.path.lower().endswith(ARCHIVE_EXTENSIONS) for file in files)
    return len(files) > 1 and spec.input_format != "files" and (has_archives or bool(spec.time_fields))


def notes_on_copies(copies: Mapping[str, str], hides_paths: bool) -> Iterator[str]:
    if copies:
        first = min(copies)
        example = "" if hides_paths else f", such as {first}, which is in {copies[first]}"
        yield f"Left out {len(copies):,} file(s) that repeat another input or its start{example}."


def _partition_fields_of(runs: Iterable[State]) -> list[str]:
    lists = {counted.partition_fields for run in runs for counted in run.manifest.inputs}
    return sorted({name for names in lists if names for name in names.split("/")})


class _Identities:
    """Gives each counted input a value that is equal only for the same rows of the same file."""

    def __init__(self, runs: Sequence[State]) -> None:
        self._fields = _partition_fields_of(runs)
        self._checksums = defaultdict(set)
        for counted in (counted for run in runs for counted in run.manifest.inputs if counted.checksum is not None):
            self._checksums[counted.ends].add(counted.checksum)

    def of(self, counted: InputFingerprint) -> tuple[object, ...]:
        # A checksum may be unknown, so it counts only where files with equal ends are known to differ.
        checksum = counted.checksum if len(self._checksums[counted.ends]) > 1 else None
        partition = folder_values(counted.path, self._fields).items()
        return counted.ends, checksum, counted.start, counted.size, counted.period, *partition


class History:
    """Earlier results, none of which holds a record of another.

    Args:
        rotated: The user says that a path which holds other rows than before has been rotated, and not corrected.
        check_of: It gives a path's `InputFingerprint.path_check`.
    """

    def __init__(self, named: list[State], traits_of: TraitsOf, check_of: Callable[[str], str], rotated: bool) -> None:
        self.named = named
        self.notes: list[str] = []
        self.runs: list[State] = []
        self._traits_of = traits_of
        self._check_of = check_of
        self._rotated = rotated
        self._keep_those_not_contained()
        self._folders = {counted: run.folder for run in self.runs for counted in run.manifest.inputs}
        if len(self.runs) > 1:
            self._check_apart()
            self._check_paths()
            self._check_partitions(set(self._folders), [])
            _refuse_rewritten_tables(
                self._folders, [run.manifest.inputs[0].path for run in self.runs if run.manifest.inputs]
            )

    @property
    def inputs(self) -> list[InputFingerprint]:
        return [counted for run in self.runs for counted in run.manifest.inputs]

    def _keep_those_not_contained(self) -> None:
        """Fills `runs`, and leaves out with a note each result whose inputs are all in other results."""
        folders: dict[object, str] = {}
        identity = _Identities(self.named).of
        # The largest comes first, so that each finds the one that contains it. Of two equals, the last named counts.
        kept = set()
        for place, run in sorted(enumerate(self.named), key=lambda pair: (-len(pair[1].manifest.inputs), -pair[0])):
            identities = list(map(identity, run.manifest.inputs))
            if identities and all(one in folders for one in identities):
                self.notes.append(
                    f"All of {run.folder} is in {min(map(folders.__getitem__, identities))}, so it counts once."
                )
            else:
                kept.add(place)
                folders |= dict.fromkeys(identities, run.folder)
        self.runs = [run for place, run in enumerate(self.named) if place in kept]

    def _check_apart(self) -> None:
        """Refuses results that have some rows in common. Only inputs that share a key need comparing."""
        inputs = [(counted, run.folder) for run in self.runs for counted in run.manifest.inputs]
        # Where every input uses a partition's field, only those of one partition can overlap.
        shared = [
            name
            for name in _partition_fields_of(self.runs)
            if all(name in one.partition_fields.split("/") and MASK not in one.path for one, _ in inputs)
        ]
        alike: defaultdict[object, list[tuple[InputFingerprint, str]]] = defaultdict(list)
        for counted, folder in inputs:
            for key in {counted.opening, counted.path + counted.prefixes[:8], counted.packed or counted.ends}:
                others = alike[key, partition_of(counted.path, shared)]
                _refuse_overlap(counted, folder, others)
                others.append((counted, folder))
        # A path that has lost a name is no key, so such inputs are compared with all that start as they do.
        if any(MASK in counted.path for counted, _ in inputs):
            for counted, folder in inputs:
                alike[counted.prefixes].append((counted, folder))
            for counted, folder in inputs:
                for length in range(8, len(counted.prefixes) + 1, 8):
                    others = alike.get(counted.prefixes[:length], [])
                    _refuse_overlap(counted, folder, [pair for pair in others if MASK in counted.path + pair[0].path])

    def _check_paths(self) -> None:
        """Refuses results that counted different rows at one path."""
        first_folders: dict[str, str] = {}
        for run in self.runs:
            for counted in run.manifest.inputs:
                key = counted.path_check if MASK in counted.path else counted.path
                if key and not counted.start:
                    folder = first_folders.setdefault(key, run.folder)
                    if folder != run.folder:
                        self._refuse_other_rows(counted.path, folder)

    def _refuse_other_rows(self, path: str, folder: str) -> None:
        """Nothing tells a corrected log from the next one that rotation put at its path."""
        if not self._rotated:
            raise PipelineError(
                f"{folder} counted {path} when it held other rows. If those were rotated away, give `rotated`, and "
                f"both count. If the file was corrected, leave that result out. {_USE_INCREMENTAL}"
            )

    def _check_partitions(self, unseen: Collection[InputFingerprint], new_files: Sequence[File]) -> None:
        """Refuses a partition that has lost a counted file and has others in its place, as compaction leaves it."""
        paths: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for path, source in [
            *((one.path, self._folders[one]) for one in unseen),
            *((one.path, "") for one in new_files),
        ]:
            if "=" in folder_of(path) and MASK not in path:
                paths[folder_of(path)][source].append(path)
        for partition, by_source in paths.items():
            if len(by_source) > 1:
                gone = {source: [path for path in own if not storage.exists(path)] for source, own in by_source.items()}
                present = {source for source, own in by_source.items() if len(gone[source]) < len(own)}
                for source, missing in gone.items():
                    if missing and present - {source}:
                        raise PipelineError(
                            f"{source} counted {min(missing)}, which is gone, and {partition} has other files now. "
                            f"If they hold its rows, those would count twice. {_USE_INCREMENTAL}"
                        )

    def new_input(self, files: Sequence[File], spec: InputSpec, period: str) -> NewInput:
        """Gives the files that have rows not yet counted."""
        has_copies = may_hold_copies(files, spec)
        if not self.runs and not has_copies:
            return NewInput(list(files))
        contents = contents_of(files)
        copies = copies_among(contents, self._traits_of) if has_copies else {}
        known = KnownFiles(self.inputs, self._traits_of)
        found = {content.file.path: known.find(content) for content in contents if content.file.path not in copies}
        in_place = {earlier for path, (earlier, _) in found.items() if earlier and earlier.path == path}
        new = NewInput()
        resumed = set()
        already_counted = []
        for content in (content for content in contents if content.file.path in found):
            path = content.file.path
            earlier, has_grown = found[path]
            longer = known.longer_than(content) if has_grown or not earlier else None
            if longer and self._traits_of(content.file).can_grow:
                raise PipelineError(
                    f"{path} starts as {longer.path} does, which {self._folders[longer]} counted at a greater length, "
                    f"so its rows may count twice. Leave it out. {_USE_INCREMENTAL}"
                )
            if not earlier:
                new.files.append(content.file)
                continue
            has_moved = not may_be_one_path(earlier.path, path) and earlier not in in_place and _has_left(earlier)
            self._check_known(content, earlier, has_moved, spec, period)
            if has_moved and not spec.hides_users:
                new.renamed[earlier] = path
            if not has_grown:
                already_counted.append((path, self._folder_that_counted(earlier)))
                continue
            self._check_grown(content, earlier, has_moved, earlier in resumed)
            resumed.add(earlier)
            new.files.append(content.file)
            new.starts[path] = earlier.size
            new.checksums[path] = content.checksum(earlier.size) if earlier.checksum is None else earlier.checksum
        seen = {earlier for earlier, _ in found.values() if earlier}
        self._check_new_files([file for file in new.files if file.size and file.path not in new.starts], seen)
        if new.files and self.runs:
            _refuse_rewritten_tables(self._folders, [file.path for file in new.files], map(root_of, spec.inputs))
        new.notes = [*_notes_on(new, already_counted, spec.hides_users), *notes_on_copies(copies, spec.hides_users)]
        return new

    def _folder_that_counted(self, counted: InputFingerprint) -> str:
        return self._folders.get(counted) or self._folders[counted._replace(packed="")]

    def _check_known(
        self, content: FileContent, earlier: InputFingerprint, has_moved: bool, spec: InputSpec, period: str
    ) -> None:
        path, folder = content.file.path, self._folder_that_counted(earlier)
        if earlier.period not in ("", period):
            raise PipelineError(
                f"{folder} counted {path} with another `since` or `until`, and so left some of its rows out. "
                f"{_USE_WINDOW}"
            )
        if earlier.reading not in ("", spec.reading):
            raise PipelineError(
                f"{folder} counted {path}, but read it with other flags, such as `encoding` or `text_field`. "
                f"Leave out either that result or this file. {_USE_INCREMENTAL}"
            )
        only_ends_are_known = earlier.checksum is None and earlier.size > 2 * END_BYTES
        is_still_there = not has_moved and not may_be_one_path(earlier.path, path)
        if only_ends_are_known and is_still_there and not _start_alike(content, earlier):
            raise PipelineError(f"{path} only looks like {earlier.path}, which {folder} counted. {_USE_INCREMENTAL}")

    def _check_grown(self, content: FileContent, earlier: InputFingerprint, has_moved: bool, is_second: bool) -> None:
        """Refuses a file that starts with a counted one, unless it is surely that log with more lines."""
        path = content.file.path
        traits = self._traits_of(content.file)
        was_rotated = has_moved and folder_of(path) == folder_of(earlier.path)
        if is_second or not (may_be_one_path(earlier.path, path) or was_rotated or traits.has_own_times):
            problem = "may be another log that starts with the same rows"
        elif earlier.packed == earlier.ends or not traits.can_grow:
            problem = "has grown, and cannot be read from the middle"
        elif not content.has_line_break_at(earlier.size):
            problem = "has grown from the middle of a line, half of which was counted"
        else:
            return
        folder = self._folder_that_counted(earlier)
        raise PipelineError(f"{folder} counted {earlier.path}. Now {path} {problem}. {_USE_INCREMENTAL}")

    def _check_new_files(self, files: Sequence[File], seen: Collection[InputFingerprint]) -> None:
        """Refuses files that may stand in place of counted ones. `seen` are the counted ones among the input."""
        # A log that has grown has several entries, and only the longest of them is found.
        grown = {(one.prefixes[:length], one.start) for one in seen if one.start for length in range(0, 64, 8)}
        unseen = set()
        for counted in reversed(self.inputs):
            if counted in seen or (counted.prefixes, counted.size) in grown:
                grown |= {(counted.prefixes[:length], counted.start) for length in range(0, 64, 8) if counted.start}
            else:
                unseen.add(counted)
        last_at = {one.path_check if MASK in one.path else one.path: one for one in self.inputs}
        has_masks = any(MASK in one.path for one in self.inputs)
        for file in files:
            last = last_at.get(file.path) or (last_at.get(self._check_of(file.path)) if has_masks else None)
            if last and last in unseen:
                self._refuse_other_rows(file.path, self._folders[last])
        self._check_partitions(unseen, files)

    def check(self, user_key: str | None, settings: Mapping[str, Any], needs_days: bool, needs_keywords: bool) -> None:
        """Refuses a result that was counted in another way than this run, or lacks something that this run needs."""
        for folder, manifest, *_ in self.named:
            if manifest.user_key != user_key:
                raise PipelineError(f"{folder} was made with another `hash_users` key, or none: its users differ.")
            for name, value in settings.items():
                if manifest.counting_settings.get(name, value) != value:
                    raise PipelineError(
                        f"{folder} was made with another `{name}` ({_shown(manifest.settings[name])}, not "
                        f"{_shown(value)}), so its counts mean something else. Tag all the logs with the same one."
                    )
        for folder, manifest, *_ in self.runs:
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

    def dropped_from(self, replaced: State, files: Sequence[File]) -> list[str]:
        """Gives the inputs that a result has counted, and that neither this history nor these files hold."""
        identity = _Identities([*self.runs, replaced]).of
        kept = set(map(identity, self.inputs))
        missing = [counted for counted in replaced.manifest.inputs if identity(counted) not in kept]
        known = KnownFiles(missing, self._traits_of)
        read_again = {known.find(content)[0] for content in contents_of(files if missing else [])}
        grown = {counted.path for counted in read_again if counted and counted.start}
        return [counted.path for counted in missing if counted not in read_again and counted.path not in grown]


def _refuse_rewritten_tables(
    folders: Mapping[InputFingerprint, str], added: Iterable[str], roots: Iterable[str] = ()
) -> None:
    """A table that replaces a file puts its rows into new ones. `folders` says which result counted each input."""
    folder_of_path = {counted.path: folder for counted, folder in folders.items() if MASK not in counted.path}
    if path := Tables().first_replaced(folder_of_path, added, roots):
        raise PipelineError(
            f"{folder_of_path[path]} counted {path}, which its table has replaced or deleted since. {_USE_INCREMENTAL}"
        )


def _content_at(path: str) -> FileContent:
    return FileContent(storage.file_system(path).status(path) or File(path, 0))


def _start_alike(content: FileContent, counted: InputFingerprint) -> bool:
    """Compares a file with the counted one itself, which must still be at its path."""
    return content.checksum(counted.size) == _content_at(counted.path).checksum(counted.size)


def _has_left(counted: InputFingerprint) -> bool:
    """Says whether a counted file is no longer at its path."""
    return not (storage.exists(counted.path) and _content_at(counted.path).starts_with(counted))


def _shown(setting: Any) -> str:
    return (" ".join(setting) or "none") if isinstance(setting, list) else str(setting)


def _notes_on(new: NewInput, already_counted: list[tuple[str, str]], hides_paths: bool) -> Iterator[str]:
    """Nobody knows whom the path of a file that is not read names, so under `hash_users` none is shown."""
    if already_counted:
        path, folder = already_counted[0]
        example = "" if hides_paths else f" The first: {path}."
        yield f"Left out {len(already_counted):,} input file(s) already counted in {folder}.{example}"
    if new.starts:
        example = "" if hides_paths else f" The first: {min(new.starts)}."
        yield f"{len(new.starts):,} input file(s) had grown, and only their new rows were read.{example}"


def _refuse_overlap(counted: InputFingerprint, folder: str, others: Iterable[tuple[InputFingerprint, str]]) -> None:
    for other, other_folder in others:
        if other_folder != folder and may_overlap(counted, other):
            advice = _USE_WINDOW if counted.period != other.period else "Merge results that have no input in common."
            raise PipelineError(
                f"{other_folder} and {folder} partly overlap: both counted rows of {counted.path}, which would "
                f"count twice. {advice} {_USE_INCREMENTAL}"
            )
