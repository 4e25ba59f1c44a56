"""Writes docs/rules/ from the rules' docstrings. A test fails while the two differ."""

from pathlib import Path

from kernelsight.rules.registry import NAMES, page, summary

FOLDER = Path(__file__).parents[1] / "docs" / "rules"
INTRODUCTION = """# Rules

An error is what will fail or give wrong results. A warning has evidence in the machine code or the launch. The rest
is information or a hint. [Settings and comments](../reference.md) switch a rule off or change its severity, and
`kernelsight explain RULE` prints its page.

| Rule | What it reports |
|---|---|
"""


def pages() -> dict[str, str]:
    index = INTRODUCTION + "".join(f"| [{name}]({name}.md) | {summary(name)} |\n" for name in NAMES)
    return {"README.md": index} | {f"{name}.md": page(name) for name in NAMES}


if __name__ == "__main__":
    for name, text in pages().items():
        (FOLDER / name).write_text(text)
