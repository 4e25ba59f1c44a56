"""Parses a PTX module into its variables, functions, instructions and operands."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from math import prod
from typing import NamedTuple, TypeAlias


class PtxError(ValueError):
    """The text is not PTX that this parser reads."""


class Address(NamedTuple):
    """`[base+offset]`."""

    base: str
    """A register or a variable. Empty for an absolute address."""
    offset: int = 0


class Negated(NamedTuple):
    """`!%p`."""

    name: str


@dataclass(frozen=True)
class Vector:
    """`{a, b}`, a call's `(a, b)`, the two results `a|b`, or a texture's `[t, {x, y}]`."""

    parts: tuple[Operand, ...]


Operand: TypeAlias = str | int | float | Address | Negated | Vector
"""A name is a register, a variable, a label or a function."""


class Instruction(NamedTuple):
    opcode: str
    modifiers: tuple[str, ...]
    """Without their dots, the types too."""
    operands: tuple[Operand, ...]
    guard: str | Negated | None = None
    mark: int = 0
    """The first number of the last `.loc`."""


class Variable(NamedTuple):
    name: str
    space: str
    kind: str
    """The type of an element."""
    size: int | None
    """Bytes. None for an array whose size is given elsewhere."""
    alignment: int


@dataclass
class Function:
    """A name that is declared in an inner scope is followed by `@` and that scope's number."""

    name: str
    parameters: list[Variable]
    results: list[Variable]
    instructions: list[Instruction] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    """The number of the instruction that follows each."""
    jump_tables: dict[str, tuple[str, ...]] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    registers: dict[str, int] = field(default_factory=dict)
    """The bits of each. A predicate has one."""


@dataclass
class Module:
    functions: dict[str, Function] = field(default_factory=dict)
    """Those that have a body."""
    variables: dict[str, Variable] = field(default_factory=dict)


_NAME = r"[A-Za-z_$%][\w$]*"
_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_STATEMENT = re.compile(
    rf"""\s*(?:
        (?P<brace>[{{}}])
      | \.loc\s+(?P<mark>\d+)[^\n]*
      | \.(?:version|target|address_size|file)\b[^\n]*
      | \.section\s[^{{}}]*\{{[^}}]*\}}
      | (?P<label>{_NAME})\s*:(?!:)
      | (?:\.(?:visible|weak|extern)\s+)*\.(?:entry|func)\b\s*(?:\((?P<results>[^)]*)\)\s*)?(?P<function>{_NAME})
        \s*(?:\((?P<parameters>[^)]*)\))?(?:\.pragma[^;]*;|[^{{;])*(?P<end>[{{;])
      | (?P<statement>[^;]*);
    )""",
    re.VERBOSE,
)
_INSTRUCTION = re.compile(rf"(?:@(!?)\s*({_NAME})\s+)?([a-z]\w*)((?:\.[\w:]+)*)(.*)", re.DOTALL)
_TOKEN = re.compile(r"[\w$%.]+(?:(?<=\d[eE])[-+]\d+)?|\S")
_DECLARATOR = re.compile(rf"\s*({_NAME})\s*(?:<(\d+)>)?((?:\s*\[\d*\])*)\s*")
_DIRECTIVES = re.compile(r"(?:\s*\.attribute\s*\([^)]*\)|\s*\.align\s+\d+|\s*\.[\w:]+)+")
_SPACES = ("reg", "param", "local", "shared", "const", "global")
_CLOSING = {"{": "}", "(": ")", "[": "]"}


@lru_cache(maxsize=512)
def type_bits(kind: str) -> int:
    """0 for a modifier that is no type."""
    if found := re.fullmatch(r"(?:[subf]|bf|tf)(8|16|32|64|128)(x2)?", kind):
        return int(found[1]) * (2 if found[2] else 1)
    return int(kind == "pred")


def _number(token: str) -> int | float:
    """A float that is written by its bits is those bits, as an integer, only if it is no number."""
    try:
        if token[:2] in ("0f", "0F", "0d", "0D"):
            value: float = struct.unpack(">f" if token[1] in "fF" else ">d", bytes.fromhex(token[2:]))[0]
            return value if value == value else int(token[2:], 16)
        if re.fullmatch(r"0\d+U?", token):
            return int(token.rstrip("U"), 8)
        return int(token.rstrip("U"), 0) if re.fullmatch(r"0[xXbB]\w+|\d+U?", token) else float(token)
    except (ValueError, struct.error):
        raise PtxError(f"`{token}` is no number") from None


class _Operands:
    def __init__(self, text: str) -> None:
        self._tokens = _TOKEN.findall(text)[::-1]

    def _take(self, token: str) -> bool:
        found = bool(self._tokens) and self._tokens[-1] == token
        if found:
            self._tokens.pop()
        return found

    def listed(self, closing: str = "") -> tuple[Operand, ...]:
        found: list[Operand] = []
        while not self._take(closing) if closing else self._tokens:
            if found and not self._take(","):
                raise PtxError("a comma is missing between operands")
            found.append(self._operand())
        return tuple(found)

    def _operand(self) -> Operand:
        first = self._primary()
        if self._take("|"):
            return Vector((first, self._primary()))
        if self._take("+") or self._tokens[-1:] == ["-"]:
            offset = self._primary()
            if not isinstance(first, str) or not isinstance(offset, int):
                raise PtxError("only an integer can be added, and only to a name")
            return Address(first, offset)
        return first

    def _primary(self) -> Operand:
        if not self._tokens:
            raise PtxError("an operand is missing")
        token: str = self._tokens.pop()
        if token in _CLOSING:
            parts = self.listed(_CLOSING[token])
            return _address(parts) if token == "[" else Vector(parts)
        if token in "-!":
            inner = self._primary()
            if token == "-" and isinstance(inner, int | float):
                return -inner
            if token == "!" and isinstance(inner, str):
                return Negated(inner)
        elif token[0].isdigit():
            return _number(token)
        elif re.match(_NAME, token):
            return token
        raise PtxError(f"`{token}` starts no operand")


def _address(parts: tuple[Operand, ...]) -> Operand:
    match parts:
        case (Address() as address,):
            return address
        case (str(name),):
            return Address(name)
        case (int(offset),):
            return Address("", offset)
    return Vector(parts)


def parse_instruction(text: str, mark: int = 0) -> Instruction:
    """Without its semicolon. Raises PtxError."""
    found = _INSTRUCTION.fullmatch(text.strip())
    if not found:
        raise PtxError(f"`{text.strip()[:40]}` is no instruction")
    negated, guard, opcode, modifiers, operands = found.groups()
    guard = Negated(guard) if negated else guard
    return Instruction(opcode, tuple(modifiers.split(".")[1:]), _Operands(operands).listed(), guard, mark)


def _declared(text: str) -> Iterator[Variable]:
    """Nothing for a directive that declares nothing, such as a pragma."""
    head = _DIRECTIVES.match(text)
    words = re.findall(r"\.([\w:]+)", head[0]) if head else []
    space, kind = next((each for each in words if each in _SPACES), ""), next(filter(type_bits, words), "")
    if not head or not space or not kind:
        return
    width = max(1, type_bits(kind) // 8) * next((int(each[1]) for each in words if each in ("v2", "v4")), 1)
    aligned = re.search(r"\.align\s+(\d+)", head[0].partition(".ptr")[0])
    for part in text[head.end() :].partition("=")[0].split(","):
        if not (found := _DECLARATOR.fullmatch(part)):
            raise PtxError(f"`{part.strip()[:40]}` declares no name")
        extents = re.findall(r"\[(\d*)\]", found[3])
        size = None if "" in extents else width * prod(map(int, extents))
        for name in (f"{found[1]}{number}" for number in range(int(found[2]))) if found[2] else (found[1],):
            yield Variable(name, space, kind, size, int(aligned[1]) if aligned else width)


def renamed(operand: Operand, names: dict[str, str]) -> Operand:
    if isinstance(operand, str):
        return names.get(operand, operand)
    if isinstance(operand, Address):
        return Address(names.get(operand.base, operand.base), operand.offset)
    if isinstance(operand, Negated):
        return Negated(names.get(operand.name, operand.name))
    if isinstance(operand, Vector):
        return Vector(tuple(renamed(each, names) for each in operand.parts))
    return operand


def with_names(instruction: Instruction, names: dict[str, str]) -> Instruction:
    guard = instruction.guard and renamed(instruction.guard, names)
    assert guard is None or isinstance(guard, str | Negated)
    return instruction._replace(operands=tuple(renamed(each, names) for each in instruction.operands), guard=guard)


def names_in(operand: Operand) -> list[str]:
    if isinstance(operand, Vector):
        return [name for part in operand.parts for name in names_in(part)]
    if isinstance(operand, Address):
        return [operand.base] if operand.base else []
    if isinstance(operand, Negated):
        return [operand.name]
    return [operand] if isinstance(operand, str) else []


class _Scope(NamedTuple):
    suffix: str
    start: int
    names: dict[str, str]


class _Body:
    """Reads the statements of one function."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.scopes = [_Scope("", 0, {})]
        self._opened = self._mark = 0
        self._last_label = ""

    def _declare(self, name: str) -> str:
        scope = self.scopes[-1]
        return scope.names.setdefault(name, name + scope.suffix)

    def _close(self) -> None:
        """A label may be used before it is defined, so a scope's names are replaced at its end."""
        scope, instructions = self.scopes.pop(), self.function.instructions
        if scope.suffix and scope.names:
            instructions[scope.start :] = [with_names(each, scope.names) for each in instructions[scope.start :]]

    def _directive(self, text: str) -> None:
        if text.startswith(".branchtargets"):
            self.function.jump_tables[self._last_label] = tuple(re.findall(_NAME, text)[1:])
        for variable in _declared(text):
            name = self._declare(variable.name)
            if variable.space == "reg":
                self.function.registers[name] = type_bits(variable.kind)
            else:
                self.function.variables[name] = variable._replace(name=name)

    def read(self, found: re.Match[str]) -> None:
        function, statement = self.function, found["statement"]
        if statement and statement[0] == ".":
            self._directive(statement)
        elif statement:
            function.instructions.append(parse_instruction(statement, self._mark))
        elif found["mark"]:
            self._mark = int(found["mark"])
        elif found["label"]:
            self._last_label = self._declare(found["label"])
            function.labels[self._last_label] = len(function.instructions)
        elif found["brace"] == "{":
            self._opened += 1
            self.scopes.append(_Scope(f"@{self._opened}", len(function.instructions), {}))
        elif found["brace"]:
            self._close()


def _parameters(text: str | None) -> list[Variable]:
    return [variable for part in (text or "").split(",") for variable in _declared(part)]


def parse(text: str) -> Module:
    """Raises PtxError."""
    text = _COMMENT.sub(lambda found: '""' if found[1] else " ", text).rstrip()
    module, body, at = Module(), None, 0
    while at < len(text):
        if not (found := _STATEMENT.match(text, at)):
            raise PtxError(f"`{text[at:].strip()[:40]}` has no end")
        at = found.end()
        if body:
            body.read(found)
            body = body if body.scopes else None
        elif found["end"] == "{":
            function = Function(found["function"], _parameters(found["parameters"]), _parameters(found["results"]))
            module.functions[function.name], body = function, _Body(function)
        elif found["statement"]:
            module.variables |= {each.name: each for each in _declared(found["statement"])}
    if body:
        raise PtxError(f"the function {body.function.name} has no end")
    return module
