"""Says in a sentence or two what one of numba's errors means. Each function knows a family of errors."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from kernelsight.frontends.signatures.kinds import spell_array

_NOISE = ("Failed in ", "During:", "File ", "Pass ", "<source missing", "- Resolution failure")
ALLOCATES = re.compile(r"NRT required|_allocate|function empty>|<ufunc '")
_SCRATCH = "Use `cuda.local.array` or `cuda.shared.array`, or pass an array in."
_INDEX = re.compile(r"u?int\d+|bool|slice.*|none|ellipsis|\.\.\.")


class Said(NamedTuple):
    message: str
    node: ast.AST | None = None
    """The part of the expression that is at fault, where it is not the whole."""
    for_any_types: bool = False
    """Whether no other argument types could mend it."""


def plain_types(text: str) -> str:
    """numba's names of types, as a signature would spell them."""
    text = re.sub(r"Literal\[int\]\(-?\d+\)", "int64", re.sub(r"<iv=.*?>", "", text))
    return re.sub(r"array\((\w+), (\d+)d, (\w)\)", lambda of: spell_array(of[1], int(of[2]), of[3]), text)


def _split(text: str) -> list[str]:
    """At the commas outside brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def _quoted(node: ast.AST | None) -> str:
    if node is None:
        return "this"
    text = ast.unparse(node).partition("\n")[0]
    return f"`{text if len(text) <= 60 else text[:57] + '...'}`"


def _count(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"


@dataclass(frozen=True)
class Evidence:
    kind: str
    text: str
    node: ast.AST | None
    """The expression or statement that numba was at."""
    library: str = ""
    """The library's name for it, if it is a global that was imported from one."""

    @cached_property
    def call(self) -> tuple[str, list[str]]:
        """The function that numba found no implementation of, and its arguments' types."""
        found = re.search(r">>> (\S+?)\((.*)\)", self.text)
        return (found[1], _split(found[2])) if found else ("", [])

    @property
    def callee(self) -> str:
        return ast.unparse(self.node.func) if isinstance(self.node, ast.Call) else ""

    def argument(self, position: int, name: str) -> tuple[ast.expr | None, str]:
        """An argument of the call, and its type."""
        given, types = getattr(self.node, "args", []), self.call[1]
        if position < min(len(given), len(types)):
            return given[position], types[position]
        node = next((each.value for each in getattr(self.node, "keywords", ()) if each.arg == name), None)
        return node, next((each.partition("=")[2] for each in types if each.startswith(f"{name}=")), "")


def _fixed_arrays(error: Evidence) -> Said | None:
    if not (space := re.search(r"<function (shared|local)[._]array ", error.text)):
        if error.call[0] in ("grid", "gridsize"):
            return Said(f"`{error.callee}` takes the number of dimensions, which must be written as 1, 2 or 3.")
        return None
    shape, shape_type = error.argument(0, "shape")
    dtype, dtype_type = error.argument(1, "dtype")
    if shape is None or dtype is None:
        return Said(f"A {space[1]} array needs a shape and a dtype, as in `{error.callee}(32, float32)`.", None, True)
    inside = _split(shape_type[6:-1]) if shape_type.startswith("Tuple(") else [shape_type]
    if loose := [at for at, each in enumerate(inside) if "Literal[int]" not in each]:
        part = shape.elts[loose[0]] if isinstance(shape, ast.Tuple) and len(shape.elts) == len(inside) else shape
        dynamic = ", or use shape 0 and give the size in bytes at the launch" if space[1] == "shared" else ""
        return Said(
            f"The shape of a {space[1]} array must be a compile-time constant, and {_quoted(part)} is not one. "
            f"Write a number or the bare name of a global that holds a Python int, with no arithmetic{dynamic}.",
            part,
            for_any_types=True,
        )
    if not dtype_type.startswith(("class(", "dtype(", "Literal[str]")):
        return Said(f"{_quoted(dtype)} is not a dtype that numba knows. Use one such as `np.float32`.", dtype)
    return None


def _names(error: Evidence) -> Said | None:
    if found := re.search(r"name '(\w+)' is not defined", error.text):
        return Said(f"`{found[1]}` is not defined.")
    if found := re.search(r"Variable '(\w+)' is not defined", error.text):
        return Said(f"`{found[1]}` is read before it is assigned.")
    if found := re.search(r"Untyped global name '(\w+)'(?:.*<class '([\w.]+)'>)?", error.text):
        name, kind = found[1], (found[2] or "").rpartition(".")[2]
        if error.library or kind == "builtin_function_or_method":
            return Said(f"`{error.library or name}` is not available in a kernel.")
        if kind == "function":
            return Said(
                f"`{name}` is a plain Python function, which a kernel cannot call. "
                "Decorate it with `@cuda.jit(device=True)`."
            )
        what = "a class" if kind == "type" else f"a `{kind}` object" if kind else "of no type that numba knows"
        return Said(f"`{name}` is {what}, which a kernel cannot use. Give it numbers, tuples or arrays instead.")
    if isinstance(error.node, ast.Name) and re.search(r"List\(|reflected ", error.text):
        return Said(
            f"{_quoted(error.node)} is a list or a set, which a kernel cannot use. Make it a tuple or an array."
        )
    return None


def _containers(error: Evidence) -> Said | None:
    subject = " ".join(error.call[1]) if error.call[0] else error.text
    if error.call[0] == "array" or re.search(r"\.(?:array|asarray)$", error.callee):
        return None
    if isinstance(error.node, ast.List | ast.ListComp) or re.search(r"\blist\(", subject):
        return Said("A kernel cannot make a list. Use a tuple, or `cuda.local.array` for values that change.")
    if isinstance(error.node, ast.Dict | ast.Set | ast.DictComp | ast.SetComp) or "DictType[" in subject:
        return Said("A kernel cannot use a dictionary or a set. Use a tuple or an array.")
    if isinstance(error.node, ast.JoinedStr | ast.FormattedValue) or error.call[0] == "str":
        return Said('A kernel cannot build strings. To print values, pass them one by one: `print("i is", i)`.')
    return None


def _attributes(error: Evidence) -> Said | None:
    found = re.search(r"Unknown attribute '(\w+)' of type (.*)|module '.*' has no attribute '(\w+)'", error.text)
    if not found:
        return None
    owner = _quoted(error.node.value if isinstance(error.node, ast.Attribute) else None)
    if found[3]:
        return Said(f"{owner} has no attribute `{found[3]}`.", for_any_types=True)
    if not found[2].startswith("Module("):
        return Said(f"{owner} is {plain_types(found[2])}, which has no attribute `{found[1]}` in a kernel.")
    advice = " Draw random numbers with `numba.cuda.random`." if "random'" in found[2] else ""
    return Said(f"{_quoted(error.node)} is not available in a kernel.{advice}", for_any_types=True)


def _subscripts(error: Evidence) -> Said | None:
    name, types = error.call
    if name not in ("getitem", "setitem", "static_getitem") or not isinstance(error.node, ast.Subscript):
        return None
    base, index = _quoted(error.node.value), error.node.slice
    array = re.search(r"array\(.*, (\d+)d, \w\)$", types[0])
    if "Tuple(" in types[0] and not array:
        why = "cannot be changed" if name == "setitem" else "takes a variable index only if its items have one type"
        return Said(f"{base} is a tuple, which {why}. Use `cuda.local.array`.")
    if not array:
        return Said(f"{base} is {plain_types(types[0])}, not an array, so it cannot be indexed.")
    uniform = re.fullmatch(r"UniTuple\((.*) x (\d+)\)", plain := plain_types(types[1]))
    kinds = [uniform[1]] * int(uniform[2]) if uniform else _split(plain[6:-1]) if plain[:6] == "Tuple(" else [plain]
    if (given := sum(each not in ("none", "ellipsis") for each in kinds)) > int(array[1]):
        has = _count(int(array[1]), "dimension", "dimensions")
        return Said(f"{base} has {has}, but is given {_count(given, 'index', 'indices')}.")
    for at, kind in enumerate(kinds):
        if not _INDEX.fullmatch(kind):
            part = index.elts[at] if isinstance(index, ast.Tuple) and len(index.elts) == len(kinds) else index
            advice = " Divide with `//`, or convert it with `int()`." if kind.startswith("float") else ""
            return Said(f"An index must be an integer, but {_quoted(part)} is {kind}.{advice}", part)
    if name == "setitem" and types[0].startswith("readonly"):
        return Said(
            f"{base} is read-only, as every global array is in a kernel. Pass it as an argument to write to it."
        )
    if name == "setitem":
        return Said(f"A value of type {plain_types(types[2])} cannot be stored in {base}, a {plain_types(types[0])}.")
    return None


def _whole_arrays(error: Evidence) -> Said | None:
    if not ALLOCATES.search(error.text) and "linear algebra" not in error.text and error.call[0] != "array":
        return None
    if isinstance(error.node, ast.Subscript):
        return Said(
            f"Using {_quoted(error.node)} so takes a temporary array, which a kernel cannot make. Write a loop."
        )
    if not error.callee:
        return Said(f"{_quoted(error.node)} works on a whole array, which a kernel cannot do. Index single elements.")
    if re.search(r"\b(?:zeros|ones|empty|full|array|asarray|arange|linspace|eye|copy)(?:_like)?$", error.callee):
        return Said(f"`{error.callee}` allocates an array, which a kernel cannot do. {_SCRATCH}")
    return Said(f"`{error.callee}` is not available in a kernel, where it could not allocate memory. Write a loop.")


def _merges(error: Evidence) -> Said | None:
    if found := re.search(r"Cannot unify (.*) and (.*) for '([^.']*)", error.text):
        name = "This value" if found[3].startswith("$") else f"`{found[3]}`"
        types = f"{plain_types(found[1])} on one path and {plain_types(found[2])} on another"
        return Said(f"{name} is {types}, and no one type holds both. Give each its own variable.")
    if found := re.search(r"Can't unify return type from the following types: (.*)", error.text):
        types = " and ".join(_split(plain_types(found[1].replace("IntegerLiteral", "int64"))))
        return Said(f"This function returns {types}, and no one type holds them all.")
    if found := re.search(r"wrong tuple length.*expected (\d+), got (\d+)", error.text):
        return Said(f"This unpacks {_count(int(found[2]), 'value', 'values')} into {found[1]} names.")
    if found := re.search(r"failed to unpack (.*)", error.text):
        return Said(f"This unpacks a single {plain_types(found[1])} into several names.")
    return None


def _calls(error: Evidence) -> Said | None:
    if re.search(r"No conversion from .* to none|must have void return type", error.text):
        return Said("A kernel cannot return a value. Store it in an array argument, or make this a device function.")
    if error.call[0] == "getitem" and "Dispatcher" in error.call[1][0]:
        return Said("A kernel cannot launch another kernel. Call a device function instead.")
    counted = r"(too many (?:positional )?arguments|missing a required argument: '\w+'|got an unexpected keyword.*)"
    if error.callee and not error.call[0] and (found := re.search(counted, error.text)):
        spread = any(isinstance(each, ast.Starred) for each in getattr(error.node, "args", ()))
        return Said(f"The call does not fit the parameters of `{error.callee}`: {found[1]}.", None, not spread)
    if not error.call[0]:
        return None
    types = ", ".join(map(plain_types, error.call[1]))
    if error.callee:
        return Said(f"`{error.callee}` is not available in a kernel for arguments of the types ({types}).")
    return Said(f"{_quoted(error.node)} is not defined for the types ({types}).")


def _statements(error: Evidence) -> Said | None:
    if "IMPORT_NAME" in error.text:
        return Said("A kernel cannot import. Move the import out of the function.")
    if "STORE_GLOBAL" in error.text:
        return Said("A kernel cannot assign to a global. Store the value in an array argument.")
    if found := re.search(r"unsupported opcode \((\w+)\)", error.text):
        return Said(f"numba cannot compile this kind of Python (the opcode {found[1]}).")
    return None


def _tools(error: Evidence) -> Said | None:
    if found := re.search(r"ptxas (?:.*?; )?(?:error|fatal)\s*: (.*)", error.text):
        return Said(re.sub(r"Entry function '\w+'", "The kernel", found[1]).rstrip(".") + ".")
    if found := re.search(r"(?:Undefined reference to|Unresolved extern function) '(\w+)'", error.text):
        return Said(f"No linked file defines the device function `{found[1]}`.")
    if found := re.search(r"([^\s/]+)\((\d+)\): (?:catastrophic )?error: (.*)", error.text):
        return Said(f"The linked file {found[1]} does not compile (line {found[2]}: {found[3]}).")
    return None


def _for_any_types(said: Said | None) -> Said | None:
    return said and said._replace(for_any_types=True)


_FAMILIES: tuple[Callable[[Evidence], Said | None], ...] = (
    _tools,
    _fixed_arrays,
    lambda error: _for_any_types(_statements(error)),
    lambda error: None if error.call[0] else _for_any_types(_names(error)),
    _containers,
    lambda error: None if error.call[0] else _attributes(error),
    lambda error: None if "Dispatcher" in "".join(error.call[1]) else _subscripts(error),
    _whole_arrays,
    _merges,
    _calls,
)


def say(error: Evidence) -> Said:
    """Of an error that no family knows, its first line that says anything."""
    if said := next(filter(None, (family(error) for family in _FAMILIES)), None):
        return said
    lines = (line.strip() for line in error.text.splitlines())
    first = next((line for line in lines if line and not line.startswith(_NOISE)), f"numba failed with {error.kind}")
    first = plain_types(re.split(r"\.* Raised from |: %| at /kernelsight/", first)[0])[:300].rstrip(".:")
    return Said(f"numba cannot compile {_quoted(error.node)}: {first}." if error.node else f"{first}.")
