"""Keeps users' text as text in Markdown."""

from __future__ import annotations

import re

_SEPARATORS = {
    "list_item_open": "- ",
    **dict.fromkeys(("th_close", "td_close"), "  "),
    **dict.fromkeys(("paragraph_close", "heading_close", "tr_close", "hr"), "\n"),
}


def code(text: str) -> str:
    text = " ".join(text.split())
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}"


def escape(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#!~&$])", r"\\\1", " ".join(text.splitlines()))


def sentence(text: str) -> str:
    """A message, in which backticks mark code and nothing else is markup."""
    parts = re.split(r"`([^`]+)`", text)
    return "".join(code(part) if at % 2 else escape(part) for at, part in enumerate(parts))


def plain(markdown: str) -> str:
    """Its text, with a line for each paragraph, item and row."""
    from markdown_it import MarkdownIt

    parts: list[str] = []
    for token in MarkdownIt("commonmark").enable("table").parse(markdown):
        if token.type == "inline":
            parts += ("\n" if each.type.endswith("break") else each.content for each in token.children or ())
        else:
            parts.append(_SEPARATORS.get(token.type, token.content))
    return re.sub(r" +\n", "\n", "".join(parts)).strip()


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"
