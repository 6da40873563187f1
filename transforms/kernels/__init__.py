"""All compiled code, and every constant that it bakes in. README.md in this folder explains it.

It imports nothing else of ours, so a digest of this folder says whether cached machine code is still right.
"""

import logging
from collections.abc import Callable

# Tells the user that a compile has begun. The command line replaces it, through `core.notices.send_to`.
announce: Callable[[str], None] = logging.getLogger("beam_pipeline").warning
