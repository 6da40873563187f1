"""How many examples a property test tries. `make check` and the slower builds of the kernels try only a share."""

import math
import os


def examples(count):
    return math.ceil(count * float(os.environ.get("SHARE_OF_EXAMPLES", "1")))
