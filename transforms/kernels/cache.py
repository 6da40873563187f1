"""Keeps the kernels' machine code between runs. Whatever is wrong with the cache costs a compile, and never the job.

Numba's own cache does not serve. It misses a change to a step in another file, it loads a damaged file without a check,
it fails when the disk is full, and it cannot use a folder that is read-only. It also imports all that Numba can compile
before it loads anything, which takes longer than loading every kernel does.
"""

import contextlib
import fcntl
import functools
import hashlib
import os
import pickle
import shutil
import sys
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock

from beam_pipeline.transforms import kernels

_SOURCE_FOLDER = Path(__file__).parent
_BESIDE_SOURCE = _SOURCE_FOLDER / "__pycache__"
_CHECKSUM_BYTES = 32
_compiling: list[str] = []  # The kernel that this process is compiling, if any.


def load_or_compile(dispatcher: Any, compile_now: Callable[[Any], Any], build: str, signature: tuple[Any, ...]) -> Any:
    """Gives a kernel its machine code for these types of argument, and gives that code's entry point."""
    name = _file_name(dispatcher, build, signature)
    with global_compiler_lock:
        if _compiling:  # It would wait for ever for the lock that its caller holds.
            raise TypeError(f"The kernel {_compiling[0]} calls the kernel {name}. Make that one a step.")
        if signature not in dispatcher.overloads and not _load(dispatcher, name):
            # Of many workers that start at once, one compiles, and the others then load its work.
            with _locked_folder() as folder:
                if not _load(dispatcher, name):
                    _announce_once()
                    _compiling.append(name)
                    try:
                        compile_now(signature)
                    finally:
                        _compiling.clear()
                    if folder:
                        _save(dispatcher.overloads[signature], folder / name)
    return dispatcher.overloads[signature].entry_point


@functools.cache
def _folders() -> list[Path]:
    """Lists the folders to look in. New code goes into the first one that can be written."""
    digest = hashlib.sha256()
    for path in sorted(_SOURCE_FOLDER.glob("*.py")):
        digest.update(path.read_bytes())
    users_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    roots = [os.environ.get("NUMBA_CACHE_DIR"), _BESIDE_SOURCE, Path(users_cache, "beam-pipeline")]
    return [Path(root, f"kernels-{digest.hexdigest()[:16]}") for root in roots if root]


def _file_name(dispatcher: Any, build: str, signature: tuple[Any, ...]) -> str:
    """The name covers all that decides the machine code, except the source, which the folder's name covers."""
    versions = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
    processor = dispatcher.targetctx.codegen().magic_tuple()
    key = repr((versions, processor, build, dispatcher.py_func.__module__, str(signature)))
    return f"{dispatcher.py_func.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:16]}"


def _load(dispatcher: Any, name: str) -> bool:
    """Says whether any folder had a whole copy. Damaged machine code would crash the process, so it is passed over."""
    for folder in _folders():
        try:
            content = (folder / name).read_bytes()
        except OSError:
            continue
        checksum, code = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if checksum == hashlib.sha256(code).digest():
            dispatcher.add_overload(CompileResult._rebuild(dispatcher.targetctx, *pickle.loads(code)))
            return True
    return False


def _save(compiled: Any, path: Path) -> None:
    if compiled.library.has_dynamic_globals:
        raise TypeError(f"{path.name} holds an address of this process. Pass large arrays to it as arguments.")
    code = serialize.dumps(compiled._reduce())
    draft = path.with_name(f"draft-{uuid.uuid4().hex}")
    with contextlib.suppress(OSError):  # The disk may be full. This process has its code all the same.
        try:
            draft.write_bytes(hashlib.sha256(code).digest() + code)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    # Other installs may share the other folders, but this one only ever serves the source that is beside it.
    if path.parent.parent == _BESIDE_SOURCE:
        for outdated in set(_BESIDE_SOURCE.glob("kernels-*")) - {path.parent}:
            shutil.rmtree(outdated, ignore_errors=True)


@contextlib.contextmanager
def _locked_folder() -> Iterator[Path | None]:
    """Gives the first folder that can be written, and keeps other compilers waiting. It is None if there is none."""
    for folder in _folders():
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock = (folder / "lock").open("ab")
        except OSError:
            continue
        with lock:
            with contextlib.suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield folder
        return
    yield None


@functools.cache
def _announce_once() -> None:
    kernels.announce(
        "Compiling the matcher and the readers for this machine takes some seconds. Later runs find them ready."
    )
