import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from beam_pipeline.transforms.kernels.counting import NO_FIRST, NO_LAST
from beam_pipeline.transforms.profiles.counts import Counts, CountSumming
from beam_pipeline.transforms.profiles.rows import NO_DAY, CountRows

ROW = st.tuples(st.integers(0, 40), st.integers(0, 2), st.integers(1, 9), st.integers(-1, 2), st.integers(0, 99))
NAMES = pa.array([str(number) for number in range(41)])


@given(st.lists(st.tuples(st.booleans(), st.lists(ROW, min_size=1, max_size=40)), min_size=1, max_size=6))
def test_sums_are_exact_while_times_come_and_go(batches):
    partials = []
    expected = {}
    for has_times, rows in batches:
        users, sets, records, days, times = np.array(rows).T
        time_columns = [days, times, times] if has_times else []
        partials.append(Counts(NAMES, NAMES, CountRows.of(users, sets, records, *time_columns)).to_batch())
        for user, keywords, count, day, time in rows:
            day, first, last = (day, time, time) if has_times else (NO_DAY, NO_FIRST, NO_LAST)
            before = expected.get((user, keywords, day), (0, NO_FIRST, NO_LAST))
            expected[user, keywords, day] = before[0] + count, min(before[1], first), max(before[2], last)
    total = Counts.from_batch(CountSumming().add_up(partials))
    assert total.users == total.sets == NAMES
    sums = zip(*(column.tolist() for column in total.rows.with_times()), strict=True)
    found = [((user, keywords, day), (count, first, last)) for user, keywords, count, day, first, last in sums]
    assert sorted(found) == sorted(expected.items())
