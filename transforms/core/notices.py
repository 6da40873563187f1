"""What a user should hear at once, and not only in the summary. The library logs it, and the command line prints it."""

import logging
from collections.abc import Callable

tell: Callable[[str], None] = logging.getLogger("beam_pipeline").warning
