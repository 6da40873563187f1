"""Our own quick array operations give what the plain ones do."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_pipeline.transforms.core.arrays import Spans, order_within_groups, stable_order
from beam_pipeline.transforms.core.batches import Origin, slices_of
from beam_pipeline.transforms.core.key_counts import KeyCounts


@given(st.lists(st.integers(0, 3) | st.integers(65_534, 65_538) | st.integers(0, 2**62)))
def test_the_order_is_stable_for_keys_of_any_size(keys):
    assert stable_order(np.array(keys, np.int64)).tolist() == sorted(range(len(keys)), key=keys.__getitem__)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 9))))
def test_the_order_within_groups(pairs):
    pairs.sort(key=lambda pair: pair[0])
    groups, keys = np.array(pairs, np.int32).reshape(-1, 2).T
    assert order_within_groups(groups, keys).tolist() == sorted(range(len(pairs)), key=pairs.__getitem__)


@given(st.lists(st.lists(st.integers(-5, 5) | st.integers(0, 2**62)), max_size=5))
def test_keys_are_counted_however_they_are_shared_out(parts):
    total = KeyCounts()
    for keys in parts:
        part = KeyCounts()
        part.count(np.array(keys, np.int64))
        total.add(part)
    expected = Counter(key for keys in parts for key in keys)
    assert list(zip(*total.totals(), strict=True)) == sorted(expected.items())


@pytest.mark.parametrize(("start", "end"), [(-1, 1), (2, 4)])
def test_a_span_outside_its_buffer_is_refused(start, end):
    with pytest.raises(IndexError):
        Spans(b"abc", np.array([start]), np.array([end])).binary()


@given(st.integers(0, 50), st.integers(1, 500))
def test_slices_keep_every_row_and_share_out_the_input(rows, size):
    batch = Origin(3, 4, 1001, 5000).stamp(pa.record_batch({"n": np.arange(rows)}))
    slices = list(slices_of(batch, size))
    assert pa.concat_batches(slices).equals(batch)
    assert max(some.nbytes for some in slices) < size + 8
    assert sum(Origin.of(some).input_bytes for some in slices) == 1001
    assert {Origin.of(some)[:2] for some in slices} == {(3, 4)}
