"""Properties of edits and source maps."""

from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from kernelsight.binary.sass import read_listing
from kernelsight.model.mapped import MappedText
from kernelsight.model.text import Edit, Source, Span, apply_edits, follow
from kernelsight.views.markdown import code, sentence

TEXT = st.text("ab é😀\t\f\r\n", max_size=30)


@given(TEXT, st.data())
def test_offsets_and_positions_convert_both_ways(text, data):
    lines, offset = Source(Path("/a"), text).lines, data.draw(st.integers(0, len(text)))
    line, column = lines.position(offset)
    start, end = lines.bounds(line)
    assert start + column == offset
    assert lines.offset_of_byte(line, len(text[start:offset].encode())) == min(offset, end)


@given(TEXT, st.data())
def test_text_that_no_edit_touches_is_found_where_follow_says(text, data):
    source = Source(Path("/a"), f"{text}<kept>{text}")
    kept = Span(source, len(text), len(text) + 6)
    before = Span(source, *sorted(data.draw(st.tuples(*[st.integers(0, len(text))] * 2))))
    edits = [Edit(before, data.draw(TEXT)), Edit(Span(source, kept.end + 1, kept.end + 1), data.draw(TEXT))][
        : 1 + bool(text)
    ]
    start, end = follow(kept, edits)
    assert apply_edits(edits)[source.path].text[start:end].endswith("<kept>")


@given(TEXT, st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=4))
def test_every_character_of_cut_and_joined_text_leads_back_to_itself(text, cuts):
    whole = MappedText.of(Source(Path("/a"), text))
    joined = MappedText.concat(whole.cut(*sorted(min(end, len(text)) for end in cut)) for cut in cuts)
    assert [joined.locate(at, at + 1).text for at in range(len(joined))] == list(joined)


@given(
    st.lists(st.sampled_from(["NOP", "EXIT", "@!P0 BRA `(.L_x_0)", "DFMA R2, R2, R4, R6", "\x00?", ""]), max_size=12)
)
def test_a_listing_holds_each_instruction_that_is_no_nop_whatever_stands_between(lines):
    body = "".join(f"        /*{16 * at:04x}*/  {line} ;\n" for at, line in enumerate(lines))
    listing = read_listing(f'\t.section\t.text.k,"ax"\n.L_x_0:\n{body}', "k", lambda *_: None)
    assert [each.text for each in listing.instructions] == [line for line in lines if line[:1] in ("E", "@", "D")]


def test_users_text_stays_text_in_markdown():
    assert sentence("<img> [a](command:x) `a*b`") == r"\<img\> \[a\](command:x) `a*b`"
    assert code("a`b\n# c") == "`` a`b # c ``"
