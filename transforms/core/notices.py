"""What a user should hear at once, and not only in the summary. The library logs it, and the command line prints it."""

import logging
from collections.abc import Callable

from beam_pipeline.transforms import kernels

tell: Callable[[str], None] = logging.getLogger("beam_pipeline").warning


def send_to(listener: Callable[[str], None]) -> None:
    """From now on, this process and those that it forks give their notices to the listener."""
    global tell
    tell = kernels.announce = listener
