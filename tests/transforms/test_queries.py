"""The queries over Arrow batches, each against plain Python."""

from collections import defaultdict

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from beam_pipeline.transforms.core import queries

NAME = st.sampled_from(["a", "b", "剧", "ab"])
NUMBER = st.integers(-5, 5) | st.integers(0, 2**40)
ROWS = st.lists(st.tuples(st.none() | NAME, NUMBER, st.none() | NUMBER), max_size=30)


def table_of(rows):
    names, keys, values = zip(*rows, strict=True) if rows else [(), (), ()]
    return pa.record_batch(
        {
            "name": queries.in_sorted_dictionary(pa.array(names, pa.string())),
            "key": pa.array(keys, pa.int64()),
            "value": pa.array(values, pa.int64()),
        }
    )


def tuples(table):
    return [tuple(row.values()) for row in table.to_pylist()]


@given(ROWS, st.sampled_from(["sum", "min", "max"]))
def test_groups_come_in_order_and_skip_nulls(rows, function):
    groups = defaultdict(list)
    for name, key, value in rows:
        groups[name, key].append(value)
    expected = []
    for name, key in sorted(groups, key=lambda group: (group[0] or "", group[1])):
        known = [value for value in groups[name, key] if value is not None]
        results = {"sum": sum(known), "min": min(known, default=None), "max": max(known, default=None)}
        expected.append((name, key, len(groups[name, key]), results[function]))
    assert tuples(queries.group_by(table_of(rows), ["name", "key"], count="rows", value=function)) == expected


@given(ROWS)
def test_ordering_keeps_ties_in_place(rows):
    expected = sorted(rows, key=lambda row: (row[0] or "", -row[1]))
    assert tuples(queries.order_by(table_of(rows), ["name"], descending="key")) == expected


@given(ROWS)
def test_each_row_looks_its_group_up_or_gets_zero(rows):
    table = table_of(rows)
    groups = queries.group_by(table[:5], ["name", "key"], count="rows")
    expected = [sum(row[:2] == other[:2] for other in rows[:5]) for row in rows]
    assert queries.look_up_by(table, ["name", "key"], groups)["rows"].tolist() == expected


@given(st.lists(st.integers(0, 3), max_size=9), st.lists(st.integers(0, 3), max_size=9).map(sorted))
def test_a_join_pairs_all_rows_of_a_key(left, right):
    keys = pa.DictionaryArray.from_arrays(pa.array(left, pa.int32()), pa.array(list("abcd")))
    joined = queries.join(
        pa.record_batch({"key": keys, "left": pa.array(range(len(left)), pa.int64())}),
        "key",
        pa.record_batch({"key": pa.array(right, pa.int64()), "right": pa.array(range(len(right)), pa.int64())}),
    )
    assert tuples(joined) == [(i, j) for i, one in enumerate(left) for j, other in enumerate(right) if one == other]


@given(ROWS, ROWS)
def test_tables_are_put_end_to_end_with_the_columns_of_both(first, second):
    whole = queries.concat([table_of(first), table_of(second).drop_columns("value")])
    expected = first + [(name, key, None) for name, key, _ in second]
    assert tuples(whole) == expected
    assert tuples(queries.compacted(whole[:3])) == expected[:3]
    assert set(queries.compacted(whole[:3])["name"].dictionary.to_pylist()) == {row[0] for row in expected[:3]} - {None}
