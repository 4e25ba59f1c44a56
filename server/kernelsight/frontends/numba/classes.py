"""Stand-ins for the user's classes. numba reads enums and named tuples, and rejects every other kind."""

from __future__ import annotations

import ast

from kernelsight.launches.python.values import Class, Function, Symbol, Value, library_name

_KNOWN_TO_NUMBA = ("_numba_type_", "__cuda_array_interface__", "__array_interface__", "__dlpack__")


def library_bases(kind: Class) -> list[str]:
    """With `?` for a base that is neither the user's nor a library's name."""
    found = (library_bases(base) if isinstance(base, Class) else [library_name(base) or "?"] for base in kind.bases)
    return [name for names in found for name in names if name != "builtins.object"]


def fields(kind: Class) -> list[str]:
    return [ast.unparse(each.target) for each in kind.node.body if isinstance(each, ast.AnnAssign)]


def members(kind: Class) -> dict[str, Value]:
    """Of an enum, with `auto()` counted out."""
    found: dict[str, Value] = {}
    last = 0
    for name, value in kind.scope.values.items():
        if not name.startswith("_") and not isinstance(value, Function):
            found[name] = last + 1 if isinstance(value, Symbol) and value.callee == "enum.auto" else value
            last = found[name] if isinstance(found[name], int) else last
    return found


def is_plain(kind: Class) -> bool:
    """Whether numba is sure to know nothing of a class."""
    decorated = any("dataclass" not in ast.unparse(each) for each in kind.node.decorator_list)
    inherited = all(is_plain(base) for base in kind.bases if isinstance(base, Class))
    special = any(name in kind.scope.values for name in _KNOWN_TO_NUMBA)
    return inherited and not (decorated or special or kind.node.keywords or library_bases(kind))
