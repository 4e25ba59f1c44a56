"""Launch comments."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelsight.measuring.comments import read_launch, read_number
from kernelsight.measuring.inputs import Number, UnmeasurableError

extents = st.lists(st.integers(1, 1024), min_size=1, max_size=3).map(tuple)
numbers = st.integers(-(2**63), 2**63) | st.floats(allow_nan=False, allow_infinity=False)
WORDS = "[ ] ( ) , <<< >>> random( integers( full( dtype= 0 1 -1 2.5f 1j 99 ** << // / * x . 'a' \0 1e999".split(" ")


@given(extents, extents, st.integers(0, 10**5), extents, numbers, st.sampled_from(["[{}]", "<<<{}>>>"]))
def test_what_is_written_is_read(grid, block, shared, shape, number, brackets):
    inputs = read_launch(brackets.format(f"{grid}, {block}, {shared}") + f"(random({shape}), {number!r})", "")
    assert (inputs.grid, inputs.block, inputs.shared) == (grid, block, shared)
    assert (inputs.arguments[0].shape, inputs.arguments[1]) == (shape, Number(number))


@given(
    st.sampled_from(["", "[1, 1](", "[1, 1](full("]), st.lists(st.sampled_from(WORDS), max_size=9), st.integers(0, 2)
)
def test_any_text_is_read_or_refused(start, words, closers):
    with contextlib.suppress(UnmeasurableError):
        assert read_launch(start + " ".join(words) + ")" * closers, "here").origin == "here"


def test_arithmetic_and_the_spellings_of_cpp():
    array, *rest = read_launch("<<<1 << 4, 32>>>(integers(3 * 4, -1, 5, dtype=int8), 0.5f, true, 2**10)", "").arguments
    assert (array.shape, array.numbers, array.dtype) == ((12,), (-1, 5), "int8")
    assert [each.value for each in rest] == [0.5, True, 1024]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("[1](1)", "should read like"),
        ("[0, 32](1)", "`0` is not a grid"),
        ("[1, 32](n)", "`n` is not a number"),
        ("[1, 32](open('x'))", "`open` makes no array"),
        ("[1, 32](9 ** 9 ** 9)", "too large"),
        ("[1, 32](1 // 0)", "cannot be worked out"),
        ("[1, 32](full(4))", r"should read `full\(shape, value\)`"),
        ("[1, 32](integers(4, 5, 5))", "the first below the second"),
        ("[1, 32](zeros(4, dtype=half))", "`half` is no dtype"),
    ],
)
def test_mistakes_are_named(text, why):
    with pytest.raises(UnmeasurableError, match=why):
        read_launch(text, "")


def test_numbers_in_host_code():
    texts = "0.5f", "np.float32(-2e3)", "gain", "sqrt(4.0)"
    assert list(map(read_number, texts)) == [0.5, -2000.0, None, None]
