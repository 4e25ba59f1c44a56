"""Positions follow edits, however many there are."""

from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from kernelsight.model.moves import Move
from kernelsight.model.text import Source

TEXTS = st.text("ab \n\r", max_size=30)


def move(old, new):
    return Move(Source(Path("k.cu"), old), Source(Path("k.cu"), new))


def test_text_between_two_edits_is_followed():
    old, new = "one\ntwo\nthree\nfour\n", "zero\none!\ntwo\n    three\nfive\n"
    moved = move(old, new)
    assert [moved.line(line) for line in (1, 2, 3)] == [2, 3, 4]
    assert [moved.offset(old.index(word)) for word in ("two", "three")] == [new.index("two"), new.index("three")]
    assert moved.offset(old.index("ur")) is None


def test_an_edited_line_keeps_its_place_and_a_deleted_one_has_none():
    moved = move("a = 1\nb = 2\nc = 3\nd = 4", "a = 1 +\nb = 2\nd = 4")
    assert [moved.line(line) for line in range(4)] == [0, 1, None, 2]


@given(TEXTS, TEXTS)
def test_offsets_keep_their_order_and_stay_in_the_text(old, new):
    moved = [each for each in map(move(old, new).offset, range(len(old) + 1)) if each is not None]
    assert moved == sorted(moved)
    assert all(0 <= each <= len(new) for each in moved)


@given(st.lists(st.booleans(), min_size=1, max_size=20))
def test_insertions_anywhere_lose_no_line(insertions):
    old = [f"line {n}" for n in range(len(insertions))]
    new = [text for line, added in zip(old, insertions, strict=True) for text in ["new"] * added + [line]]
    moved = move("\n".join(old), "\r\n".join(new))
    assert [new[moved.line(n)] for n in range(len(old))] == old
