"""Reading a large keyword file on a spare core, while the launcher of a local run is still importing Beam."""

import argparse
import contextlib
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator

from beam_pipeline.cli.settings import keyword_source
from beam_pipeline.jobs.settings import SavedKeywords
from beam_pipeline.transforms.core import limits, notices
from beam_pipeline.transforms.tagging.characters import learn

_WORTHWHILE_BYTES = limits.MIB // 4


@contextlib.contextmanager
def reading_keywords(flags: argparse.Namespace, is_local: bool) -> Iterator[Callable[[], SavedKeywords | None]]:
    """Gives a function that waits for the table.

    Where that gives none, the graph reads the source itself. So whatever is wrong with the file is reported from there.
    """
    is_large = os.path.isfile(flags.keywords or "") and os.path.getsize(flags.keywords) >= _WORTHWHILE_BYTES
    if not (is_local and is_large and sys.platform == "linux"):
        yield lambda: None
        return
    with tempfile.NamedTemporaryFile(prefix="beam-pipeline-") as saved:
        reader = multiprocessing.get_context("fork").Process(target=_save, args=(flags, saved.name))

        def wait() -> SavedKeywords | None:
            reader.join()
            return SavedKeywords(saved.name) if reader.exitcode == 0 else None

        reader.start()
        try:
            yield wait
        finally:
            reader.kill()
            reader.join()


def _save(flags: argparse.Namespace, path: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the launcher acts on it
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    notices.tell = lambda notice: None  # the launcher says that kernels are being compiled
    try:
        table = keyword_source(flags, flags.keywords).snapshot()
        with open(path, "r+b") as file:
            pickle.dump(table, file)
        for character in set("".join(table.column("keyword").to_pylist())):
            learn(ord(character))  # the workers share the table of characters
    except Exception:
        sys.exit(1)
