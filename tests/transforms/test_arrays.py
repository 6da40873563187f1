"""Our own quick array operations give what the plain ones do."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_pipeline.transforms.core.arrays import order_within_groups, stable_order
from beam_pipeline.transforms.core.batches import Origin, slices_of
from beam_pipeline.transforms.core.spans import Spans, taken


@given(st.lists(st.integers(0, 3) | st.integers(65_534, 65_538) | st.integers(0, 2**62)))
def test_the_order_is_stable_for_keys_of_any_size(keys):
    assert stable_order(np.array(keys, np.int64)).tolist() == sorted(range(len(keys)), key=keys.__getitem__)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 9))))
def test_the_order_within_groups(pairs):
    pairs.sort(key=lambda pair: pair[0])
    groups, keys = np.array(pairs, np.int32).reshape(-1, 2).T
    assert order_within_groups(groups, keys).tolist() == sorted(range(len(pairs)), key=pairs.__getitem__)


@given(st.lists(st.none() | st.text("a名", max_size=5), min_size=1), st.lists(st.integers(0, 99)))
def test_strings_are_taken_from_a_slice(strings, indices):
    indices = [index % len(strings) for index in indices]
    found = taken(pa.array(["sliced off", *strings], pa.string())[1:], np.array(indices, np.int64))
    assert found.to_pylist() == [strings[index] for index in indices]


@pytest.mark.parametrize(("start", "end"), [(-1, 1), (2, 4)])
def test_a_span_outside_its_buffer_is_refused(start, end):
    with pytest.raises(IndexError):
        Spans(b"abc", np.array([start]), np.array([end])).binary()


@given(st.integers(0, 50), st.integers(1, 500))
def test_slices_keep_every_row_and_share_out_the_input(rows, size):
    batch = Origin(3, 4, 1001, 5000).stamp(pa.record_batch({"n": np.arange(rows)}))
    slices = list(slices_of(batch, size))
    assert pa.concat_batches(slices).equals(batch) and max(some.nbytes for some in slices) < size + 8
    assert sum(Origin.of(some).input_bytes for some in slices) == 1001
    assert {Origin.of(some)[:2] for some in slices} == {(3, 4)}
