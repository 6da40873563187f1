"""Importing a large library without the optional parts that it would load for nothing."""

import contextlib
import gc
import sys
from collections.abc import Iterator, Sequence


@contextlib.contextmanager
def importing_quickly(unwanted: Sequence[str]) -> Iterator[None]:
    """Makes those modules seem not to be installed while it lasts. It is only for the command's own processes."""
    hidden = [name for name in unwanted if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()  # An import makes many objects and no garbage.
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
        gc.freeze()
        gc.enable()
