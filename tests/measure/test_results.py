"""From times and arrays to verdicts."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelsight.agent.measure.arrays import contents, largest_difference
from kernelsight.agent.measure.driver import DeviceError
from kernelsight.agent.messages.layout import extent
from kernelsight.measuring import elementwise
from kernelsight.measuring.results import Speed

rounds = st.lists(st.floats(1e-4, 1), min_size=6, max_size=30)


@given(rounds, st.floats(1.03, 50))
def test_a_steady_ratio_is_found_however_the_clock_drifts(times, factor):
    longer = [each * factor for each in times]
    assert (Speed.of(longer, times).outcome, Speed.of(times, longer).outcome) == ("faster", "slower")
    assert Speed.of(longer, times).ratio == pytest.approx(factor)


@pytest.mark.parametrize(
    ("before", "after"),
    [([1.01] * 6, [1.0] * 6), ([1.0] * 6, [0.5, 0.5, 0.6, 0.6, 1.5, 1.5]), ([2.3e-6] * 6, [2e-6] * 6)],
    ids=["too small", "too unsteady", "below the timer's resolution"],
)
def test_noise(before, after):
    assert str(Speed.of(before, after)) == "within noise"


def test_differences():
    a = np.array([np.nan, 1, -8, np.inf], np.float32)
    assert largest_difference([("a", a, a.copy()), ("k", np.arange(3), np.arange(3, dtype=np.uint32))]) is None
    nudged = a + np.array([0, 0.5, 0, 0], np.float32)
    assert largest_difference([("a", a, nudged)]) == {"name": "a", "absolute": 0.5, "scale": 8}
    assert largest_difference([("a", a, np.ones(4, np.float32))])["absolute"] == np.inf
    big = np.array([2**63 + 1], np.uint64)
    assert largest_difference([("big", big, big - np.uint64(1))])["absolute"] == 1


def test_values_that_a_narrower_type_cannot_hold_are_refused():
    wide = {"name": "keys", "dtype": "int64", "count": 2, "fill": "full", "numbers": [2**40]}
    with pytest.raises(DeviceError, match="`keys` do not fit in int32"):
        contents([wide, wide | {"dtype": "int32", "fill": "converted", "numbers": [0]}])


@given(st.lists(st.sampled_from([1, 2, -1, -3]), min_size=3, max_size=3))
def test_the_extent_of_a_view_is_numpys(steps):
    view = np.zeros((4, 5, 6), np.float32)[tuple(slice(None, None, step) for step in steps)]
    low, high = np.lib.array_utils.byte_bounds(view)
    assert extent(view.shape, view.strides, 4) == (view.ctypes.data - low, high - low)


@given(st.lists(st.tuples(st.integers(1, 3), st.booleans()), min_size=1, max_size=4))
def test_broadcast_and_joined_axes_visit_the_elements_that_numpy_does(axes):
    shape, own = tuple(length for length, _ in axes), tuple(length if kept else 1 for length, kept in axes)
    array = np.arange(np.prod(own)).reshape(own)
    extents, (strides,) = elementwise.joined(shape, [elementwise.stretched(own, array.strides, shape)], 0)
    view = np.lib.stride_tricks.as_strided(array, extents, strides)
    assert view.ravel().tolist() == np.broadcast_to(array, shape).ravel().tolist()
