"""How many examples a property test tries. The slower builds of the kernels try only a share of them."""

import math
import os


def examples(count):
    return math.ceil(count * float(os.environ.get("SHARE_OF_EXAMPLES", "1")))
