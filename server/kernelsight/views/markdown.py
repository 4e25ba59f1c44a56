"""Keeps users' text as text in Markdown."""

from __future__ import annotations

import re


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


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"
