"""CUDA C++ text as compilers and the parser are given it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

import tree_sitter
import tree_sitter_cuda

from kernelsight.model.mapped import MappedText
from kernelsight.model.recent import recent

Syntax = tree_sitter.Node

_LANGUAGE = tree_sitter.Language(tree_sitter_cuda.language())
LAUNCH = re.compile(r"<\s*<\s*<")
"""Formatters and Visual Studio write `<< <`, which nvcc takes too."""
_NEWLINE = r"(?:\r\n|\r|\n)"
_SPLICE = rf"\\[ \t]*{_NEWLINE}"
_LITERAL = (
    r"""\b(?:u8|[uUL])?R"(?P<tag>[^\s()\\]{0,16})\(.*?\)(?P=tag)"|"(?:\\\r\n|\\.|[^"\\\r\n])*"|"""
    r"""(?<!\w)(?:u8|[uUL])?'(?:\\.|[^'\\\r\n])*'|(?<=include )<[^>\r\n]*>"""
    r"|/\*(?!.*?\*/).*"  # a comment that never ends stays as it is, for the compiler to report
)
_COMMENT = rf"//(?:{_SPLICE}|[^\r\n])*|/\*.*?\*/"
_TOKEN = re.compile(
    rf"{_LITERAL}|(?P<splice>{_SPLICE})|(?P<gap>(?:[ \t\f]*+(?:{_COMMENT}|{_NEWLINE}))+)|[ \t\f]+", re.DOTALL
)
_UNPARSED = re.compile(rf"{_LITERAL}|(?P<blank>{_COMMENT}|^[ \t\f]*#[ \t]*pragma\b[^\r\n]*)", re.DOTALL | re.MULTILINE)
_INCLUDE = re.compile(r'^[ \t\f]*#[ \t]*include[ \t]*([<"])([^>"\r\n]+)[>"]', re.MULTILINE)
_OPAQUE = re.compile(rf"{_LITERAL}|(?P<comment>{_COMMENT})", re.DOTALL)
DIRECTIVE = re.compile(r"^[ \t\f]*#[ \t]*(\w*)((?:\\\r?\n|[^\n])*)", re.MULTILINE)
"""A preprocessor line: its word, then the rest."""


def _spaces(text: str) -> str:
    return "\n".join(" " * len(line) for line in text.split("\n"))


def blank(text: str, ranges: Iterable[tuple[int, int]]) -> str:
    """The text with spaces in these ranges. Its offsets and lines stay."""
    parts, done = [], 0
    for start, end in sorted(ranges):
        start, end = max(start, done), max(end, done)
        parts += [text[done:start], _spaces(text[start:end])]
        done = end
    return "".join([*parts, text[done:]])


@recent(512)
def masked(text: str, strings: bool = True) -> str:
    """The text with comments and literals blanked, for searching. Without `strings`, those of one line stay."""

    def mask(found: re.Match[str]) -> str:
        return " " * len(found[0]) if strings or found["comment"] or "\n" in found[0] else found[0]

    return _OPAQUE.sub(mask, text)


def without_comments(text: MappedText) -> MappedText:
    """The text less comments and blank lines, so that editing those changes no compile job."""
    parts: list[str] = []
    done = 0
    for found in _TOKEN.finditer(text):
        if found["splice"]:
            parts += [text.cut(done, found.start() + 1), "\n"]
        elif found["gap"] and found["gap"] != "\n":
            breaks = re.search(r"[\r\n]", re.sub(_COMMENT, "", found["gap"], flags=re.DOTALL))
            parts += [text.cut(done, found.start()), "" if not found.start() else "\n" if breaks else " "]
        else:
            continue
        done = found.end()
    return MappedText.concat([*parts, text.cut(done)])


def _parser_input(text: str) -> bytes:
    # The grammar takes a pragma for a loop's body. With one byte for each character, offsets need no conversion.
    blanked = _UNPARSED.sub(lambda found: " " * len(found[0]) if found["blank"] else found[0], text)
    return re.sub(r"[^\x01-\x7f]", "_", blanked).encode()


@recent(256)
def _parse(text: str) -> tree_sitter.Tree:
    return tree_sitter.Parser(_LANGUAGE).parse(_parser_input(text))


def parse(text: str) -> Syntax:
    # Snippets are many and quick, and would push whole files out of the cache.
    return (_parse if len(text) > 500 else _parse.__wrapped__)(str(text)).root_node


def reparsed(node: Syntax, before: str, after: str, kind: str) -> Syntax | None:
    """Ambiguous text, such as `(a * b)` in `dim3 grid(a * b);`, read again in another setting at the same offsets."""
    text = before.encode().rjust(node.start_byte) + (node.text or b"") + after.encode()
    root = tree_sitter.Parser(_LANGUAGE).parse(text).root_node
    return None if root.has_error else next(find(root, kind), None)


def words(node: Syntax | None) -> str:
    return " ".join((node.text or b"").decode().split()) if node else ""


def find(node: Syntax, *kinds: str) -> Iterator[Syntax]:
    """The nodes of some kinds at or below a node, in source order."""
    pending = [node]
    while pending:
        each = pending.pop()
        if each.type in kinds:
            yield each
        pending += reversed(each.children)


def includes(text: str) -> Iterator[re.Match[str]]:
    """Each `#include`: its opening delimiter, then the name."""
    return _INCLUDE.finditer(text)


def split_arguments(text: str) -> list[str]:
    """Splits at the commas that stand outside all brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "<([{") - (character in ">)]}")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]
