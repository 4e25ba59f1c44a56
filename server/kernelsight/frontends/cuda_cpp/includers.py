"""Ranks the files that include a header by how surely they instantiate its kernel templates."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from kernelsight.model.recent import recent
from kernelsight.model.text import Source
from kernelsight.syntax.cpp.outline import outline
from kernelsight.syntax.cpp.text import DIRECTIVE, masked

_DEFINITION = re.compile(r"__(?:global|device)__[^;{}]{0,400}?\b(\w+)\s*\((?:[^;{}()]|\([^()]*+\))*+\)\s*\{")
_TEMPLATE_KERNEL = re.compile(r"\btemplate\s*<[^;{}]*\b__global__\b")


def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text))


@recent(64)
def _templates(source: Source) -> list[tuple[str, frozenset[str], bool]]:
    """Each function template's name, the words in it, and whether it is a kernel."""
    items = (each for each in outline(source.plain) if each.function and each.body and "template" in each.code)
    return [(each.function, _words(each.code), bool(_TEMPLATE_KERNEL.match(each.code))) for each in items]


def _macros(source: Source) -> Iterator[tuple[str, frozenset[str]]]:
    for directive in DIRECTIVE.finditer(masked(source.plain)):
        if directive[1] == "define" and (name := re.match(r"\s*(\w+)", directive[2])):
            yield name[1], _words(directive[2])


def _leading_to_kernels(header: Source, between: Sequence[Source]) -> tuple[set[str], set[str]]:
    """The templates and macros whose use instantiates a kernel of the header; and those that do so explicitly."""
    names = {name for name, _, is_kernel in _templates(header) if is_kernel}
    if not names:
        return set(), set()
    macros = [macro for source in (header, *between) for macro in _macros(source)]
    defined = macros + [(name, words) for source in (header, *between) for name, words, _ in _templates(source)]
    while more := {name for name, words in defined if name not in names and words & names}:
        names |= more
    defining = [(name, words) for name, words in macros if name in names and "extern" not in words]
    explicit = {name for name, words in defining if "template" in words}
    while more := {name for name, words in defining if name not in explicit and words & explicit}:
        explicit |= more
    return names, explicit


def users(header: Source, between: Sequence[Source], mains: Sequence[Source]) -> list[Source]:
    """Those of `mains` that use what the header defines. `between` are the headers that include it.

    Generated files that each hold one explicit instantiation are heavy and alike, so the first stands for all.
    """
    direct = set(_DEFINITION.findall(header.text[:200_000]))
    leading, explicit = _leading_to_kernels(header, between) if len(mains) > 1 else (set(), set())
    words = {main.path: _words(masked(main.plain)) for main in mains}
    if generated := [main for main in mains if words[main.path] & explicit]:
        kernels = {name for name, _, is_kernel in _templates(header) if is_kernel}
        return [generated[0], *(main for main in mains if main not in generated and words[main.path] & kernels)]
    using = [main for main in mains if words[main.path] & (direct | leading)]
    return sorted(using, key=lambda main: not words[main.path] & leading)
