"""From the files, folders and globs that a user names to a list of files."""

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator

from beam_pipeline.transforms.errors import PipelineError
from beam_pipeline.transforms.storage import file_system, is_remote, without_alias
from beam_pipeline.transforms.storage.model import (
    WILDCARD,
    File,
    FileSystem,
    GlobMatch,
    Watcher,
    is_hidden,
    matching_prefix,
)
from beam_pipeline.transforms.storage.tables import Selection, Tables

_MARKER = re.compile(r"/(_SUCCESS|\.DS_Store|\._[^/]*|\.[^/]*\.crc)$")


def list_files(inputs: Iterable[str], tell: Callable[[str], None] = lambda note: None) -> list[File]:
    """Returns the files that the inputs name, and of a table only its live ones. Each is listed once."""
    files: dict[object, File] = {}
    tables = Tables()
    for name in inputs:
        may_be_glob = WILDCARD.search(name) and file_system(name).size(name) is None
        root = root_of(name) if may_be_glob else name
        listed = _without_indexes(sorted(_expand(name, root, tables.notice)))
        matches = tables.rows_among(Selection(name, root, functools.partial(_covers, name, root)), listed, tell)
        if not matches:
            cause = "holds no input file" if file_system(name).is_folder(name) else "matches no file"
            raise PipelineError(f"{name} {cause}. Check the path; names that start with _ or . are skipped.")
        for real_path, file in zip(real_paths(file.path for file in matches), matches, strict=True):
            # Two HDFS clusters may have different files at one path.
            files.setdefault((real_path, file.size_and_version) if is_remote(real_path) else real_path, file)
    return list(files.values())


def _covers(name: str, root: str, path: str) -> bool:
    """Says whether an input names a path, or a folder above it."""
    if not (path + "/").startswith(root.rstrip("/") + "/"):
        return False
    below, pattern = (one[len(root) :].lstrip("/") for one in (path, name))
    return not pattern or bool(below and matching_prefix(below.split("/"), pattern.split("/")))


def notes_on_hidden_files(inputs: Iterable[str]) -> Iterator[str]:
    """Names what `list_files` skips in folders, where it may be a document. Markers and checksums are none."""
    skipped = [
        file.path
        for name in inputs
        for match in ([GlobMatch(name)] if root_of(name) == name else _matches_of(name))
        for file in file_system(name).walk(match.path.rstrip("/"))
        if _is_hidden_below(match.path.rstrip("/"), file.path) and not _MARKER.search(file.path)
    ]
    if skipped:
        yield (
            f"Left out {len(skipped):,} file(s) with a name or folder that starts with _ or a dot, such as "
            f"{min(skipped)}. To read one, name it as an `input` of its own."
        )


def _matches_of(name: str) -> Iterator[GlobMatch]:
    root = root_of(name)
    return file_system(name).glob(root, name[len(root) :].lstrip("/"))


def real_paths(paths: Iterable[str]) -> Iterator[str]:
    """Yields the paths without links or aliases. Each folder is resolved once, as it may hold very many files."""
    real_folder = functools.cache(os.path.realpath)
    for path in paths:
        folder, _, name = path.rpartition("/")
        if is_remote(path):
            yield without_alias(path)
        else:
            yield os.path.realpath(path) if os.path.islink(path) else f"{real_folder(folder or '/').rstrip('/')}/{name}"


def list_folders(patterns: Iterable[str], but: str) -> list[str]:
    """Returns each folder once. A glob passes over files, hidden folders, and the one folder `but`."""
    folders: dict[str, str] = {}
    for name in patterns:
        matches = [name]
        system = file_system(name)
        root = root_of(name)
        if root != name:
            found = system.glob(root, name[len(root) :].lstrip("/"))
            paths = (match.path.rstrip("/") for match in found if _is_folder(system, match))
            matches = sorted(path for path in paths if not is_hidden(os.path.basename(path)))
            matches = [path for path in matches if path != but]
            if not matches:
                raise PipelineError(f"{name} matches no folder.")
        for path in matches:
            folders.setdefault(path if is_remote(path) else os.path.realpath(path), path)
    return list(folders.values())


def _is_folder(system: FileSystem, match: GlobMatch) -> bool:
    if match.files is None:
        return system.is_folder(match.path)
    return any(file.path != match.path for file in match.files)


def root_of(name: str) -> str:
    """Returns the longest leading part of an input that is a plain path. Brackets that exist are not a pattern."""
    names = name.split("/")
    for count, part in enumerate(names):
        path = "/".join(names[: count + 1])
        if WILDCARD.search(part) and not file_system(path).is_folder(path):
            return "/".join(names[:count]) or "/"
    return name


def _expand(name: str, root: str, watch: Watcher) -> Iterator[File]:
    system = file_system(name)
    if root != name:
        pattern = name[len(root) :].lstrip("/")
        hidden_asked_for = any(map(is_hidden, pattern.split("/")))
        for match in system.glob(root, pattern, watch):
            if hidden_asked_for or not _is_hidden_below(root, match.path):
                yield from _files_of(system, match, watch)
    else:
        yield from _files_at(system, name, watch)


def _is_hidden_below(folder: str, path: str) -> bool:
    return any(map(is_hidden, path[len(folder) :].split("/")))


def _files_of(system: FileSystem, match: GlobMatch, watch: Watcher) -> Iterable[File]:
    if match.files is None:
        return _files_at(system, match.path.rstrip("/"), watch)
    # In an object store, a file and a folder may have one name. It then means the file.
    itself = [file for file in match.files if file.path == match.path]
    return itself or [file for file in match.files if not _is_hidden_below(match.path, file.path)]


def _files_at(system: FileSystem, path: str, watch: Watcher) -> Iterable[File]:
    file = system.status(path)
    if file:
        return [file]
    if not is_remote(path) and os.path.exists(path) and not os.path.isdir(path):
        raise PipelineError(f"{path} is a pipe or a device. Save it to a file first.")
    return system.walk(path, hidden=False, watch=watch)


def _without_indexes(files: list[File]) -> list[File]:
    """A MapFile is a folder in which `data` has the records, and `index` and `bloom` only point into it."""
    folders = {file.path.removesuffix("data") for file in files if file.path.endswith("/data")}
    folders = {folder for folder in folders if _is_sequence_file(folder + "data")}
    skipped = {folder + name for folder in folders for name in ("index", "bloom")}
    return [file for file in files if file.path not in skipped]


def _is_sequence_file(path: str) -> bool:
    with file_system(path).open(path) as stream:
        return stream.read(3) == b"SEQ"
