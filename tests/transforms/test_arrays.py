"""Our own quick array operations give what the plain ones do."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beam_pipeline.transforms.core.arrays import Spans, order_within_groups, stable_order
from beam_pipeline.transforms.core.batches import Context, slices_of


@given(st.lists(st.integers(0, 3) | st.integers(65_534, 65_538) | st.integers(0, 2**62)))
def test_the_order_is_stable_for_keys_of_any_size(keys):
    assert stable_order(np.array(keys, np.int64)).tolist() == sorted(range(len(keys)), key=keys.__getitem__)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 9))))
def test_the_order_within_groups(pairs):
    pairs.sort(key=lambda pair: pair[0])
    groups, keys = np.array(pairs, np.int32).reshape(-1, 2).T
    assert order_within_groups(groups, keys).tolist() == sorted(range(len(pairs)), key=pairs.__getitem__)


@pytest.mark.parametrize(("start", "end"), [(-1, 1), (2, 4)])
def test_a_span_outside_its_buffer_is_refused(start, end):
    with pytest.raises(IndexError):
        Spans(b"abc", np.array([start]), np.array([end])).binary()


@given(st.integers(0, 50), st.integers(1, 500))
def test_slices_keep_every_row_and_share_out_the_input(rows, size):
    batch = Context(part=3, sequence=4, input_bytes=1001).stamp(pa.record_batch({"n": np.arange(rows)}))
    slices = list(slices_of(batch, size))
    assert pa.concat_batches(slices).equals(batch)
    assert max(some.nbytes for some in slices) < size + 8
    assert sum(Context.of(some).input_bytes for some in slices) == 1001
    assert {(context.part, context.sequence) for context in map(Context.of, slices)} == {(3, 4)}
