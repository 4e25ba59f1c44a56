"""Writes the JSON schema of `kernelsight.toml`. A test fails while it differs from the file."""

import json
from pathlib import Path

from kernelsight.model.budgets import TOLERANCES, Figures
from kernelsight.model.settings import HINTS
from kernelsight.rules.registry import NAMES, summary

FILE = Path(__file__).parents[1] / "docs" / "kernelsight.schema.json"


def table(properties: dict, description: str = "") -> dict:
    described = {"description": description} if description else {}
    return described | {"type": "object", "properties": properties, "additionalProperties": False}


def words(description: str) -> dict:
    return {"description": description, "type": "array", "items": {"type": "string"}}


def schema() -> dict:
    arch, amount = "sm_[1-9][0-9]{1,2}[af]?", {"type": "integer", "minimum": 0}
    one = {"type": "string", "pattern": f"^({arch}(, *{arch})*)?$"}
    severity = {"enum": ["error", "warning", "information", "hint", "off"]}
    growth = {"anyOf": [amount, {"type": "string", "pattern": r"^[0-9.]+ ?%$"}]}
    budget = table({"kernel": {"type": "string"}, "path": {"type": "string"}} | dict.fromkeys(Figures._fields, amount))
    positive = {"type": "number", "exclusiveMinimum": 0}
    settings = {
        "arch": {
            "description": "The architectures to compile for. An editor takes the first.",
            "anyOf": [one, {"type": "array", "items": one, "minItems": 1}],
        },
        "flags": words("Flags for CUDA C++."),
        "exclude": words("What check and diff skip, as patterns of a .gitignore."),
        "rules": table({name: {"description": summary(name), **severity} for name in NAMES}, "Severities, by rule."),
        "hints": table(
            {name: {"type": "boolean"} for name in HINTS},
            "Kinds of inlay hint.",
        ),
        "budgets": {"description": "Limits for the kernels that patterns name.", "type": "array", "items": budget},
        "tolerance": table(dict.fromkeys(TOLERANCES, growth), "How far a figure may grow beyond a baseline's."),
        "timeout": {"description": "Seconds that one compile may take.", **positive},
        "memory": {"description": "MiB of address space for one compiler process.", **positive},
    }
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": "kernelsight.toml", **table(settings)}


if __name__ == "__main__":
    FILE.write_text(json.dumps(schema(), indent=2) + "\n")
