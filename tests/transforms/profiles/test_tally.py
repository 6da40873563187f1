import numpy as np
from beam_pipeline.transforms.profiles.tally import NO_DAY, NO_FIRST, NO_LAST, Rows, Tally
from hypothesis import given
from hypothesis import strategies as st

ROW = st.tuples(st.integers(-1, 40), st.integers(0, 2), st.integers(1, 9), st.integers(-1, 2), st.integers(0, 99))


@given(st.lists(st.tuples(st.booleans(), st.lists(ROW, min_size=1, max_size=40)), min_size=1, max_size=6))
def test_sums_are_exact_while_the_table_grows_and_times_come_and_go(batches):
    tally, expected = Tally(), {}
    for has_times, rows in batches:
        users, sets, records, days, times = np.array(rows).T
        tally.add(Rows.of(users, sets, records, *[days, times, times] * has_times))
        for user, keywords, count, day, time in rows:
            day, first, last = (day, time, time) if has_times else (NO_DAY, NO_FIRST, NO_LAST)
            if user >= 0:
                before = expected.get((user, keywords, day), (0, NO_FIRST, NO_LAST))
                expected[user, keywords, day] = before[0] + count, min(before[1], first), max(before[2], last)
    sums = zip(*(column.tolist() for column in tally.rows().with_times()), strict=True)
    found = [((user, keywords, day), (count, first, last)) for user, keywords, count, day, first, last in sums]
    assert sorted(found) == sorted(expected.items())
