"""Adding a user's counts by set of keywords up into counts by show."""

from typing import NamedTuple

import numpy as np

from beam_pipeline.transforms.kernels.intrinsics import pointers
from beam_pipeline.transforms.kernels.jit import kernel
from beam_pipeline.transforms.kernels.numbers import Array

# A time that is not known loses every comparison.
NO_FIRST, NO_LAST = np.iinfo(np.int64).max, np.iinfo(np.int64).min


class Sums(NamedTuple):
    """Where no record has a time, the last two are empty."""

    users: Array
    keys: Array  # The numbers of sets of keywords, or of shows.
    records: Array
    first: Array
    last: Array


@kernel
def sum_by_show(by_set: Sums, offsets: Array, shows: Array, latest: Array, by_show: Sums) -> int:
    """Adds each row to each show of its set, and gives the number of sums. The rows must be in order of user.

    The shows of set `n` are `shows[offsets[n] : offsets[n + 1]]`.
    `latest` starts as -1, and says where each show's newest sum is.
    """
    size = len(by_set.users)
    has_times = len(by_set.first) > 0
    by_set, offsets, shows, latest, by_show = pointers((by_set, offsets, shows, latest, by_show))
    count = 0
    for row in range(size):
        for index in range(offsets[by_set.keys[row]], offsets[by_set.keys[row] + 1]):
            show = shows[index]
            at = latest[show]
            if at < 0 or by_show.users[at] != by_set.users[row]:
                at = latest[show] = count
                count += 1
                by_show.users[at] = by_set.users[row]
                by_show.keys[at] = show
                by_show.records[at] = 0
                if has_times:
                    by_show.first[at] = NO_FIRST
                    by_show.last[at] = NO_LAST
            by_show.records[at] += by_set.records[row]
            if has_times:
                by_show.first[at] = min(by_show.first[at], by_set.first[row])
                by_show.last[at] = max(by_show.last[at], by_set.last[row])
    return count
