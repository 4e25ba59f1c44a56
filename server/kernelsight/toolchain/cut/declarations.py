"""Splits preprocessed C++ into its declarations at namespace scope, and tells what each one names.

It goes by brackets and a few keywords. Naming too much only costs time, and naming too little fails the compile.
"""

from __future__ import annotations

import re
import sys
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

MAX_NESTING = 40
ALWAYS = ""
"""The name of a declaration that counts wherever its namespace does, such as an operator."""

_RAW_STRING = r'(?<=R)"(?:\((?s:.*?)\)|\w+\((?s:.*?)\)\w+)"'
_OPAQUE = rf"""{_RAW_STRING}|"(?:\\.|[^"\\\n])*+"|(?<=\w)'(?=\w\w)|'(?:\\.|[^'\\\n])++'|'|\#.*"""


def _bracketed(depth: int) -> str:
    inner = f"|{_bracketed(depth - 1)}" if depth else ""
    return rf"""[({{](?:[^(){{}}"'#]++|{_OPAQUE}{inner})*+[)}}]"""


_GROUP = re.compile(_bracketed(MAX_NESTING))
_UP_TO_BRACE = re.compile(rf"""(?:[^(){{}};"'#]++|{_OPAQUE}|(?=\(){_GROUP.pattern})*+""")
_GAP = re.compile(r"(?:\s++|;|#(?!pragma +(?:pack|nv_diag|diag_|nv_exec_check|hd_warning)).*)*+")
_OWN_LINE = re.compile(r"#pragma +(?:pack|nv_diag|diag_).*")
_DIRECTIVE = re.compile(r"^#.*", re.MULTILINE)
_MARKER = re.compile(r'^# (\d+) (".*")(?: [12])?( 3)?', re.MULTILINE)
_STRING = re.compile(r'"(?:\\.|[^"\\\n])*+"')
_WORD = re.compile(r"(?<![\w$])(?<![^.]\.)[A-Za-z_$\x80-\U0010ffff][\w$\x80-\U0010ffff]*")

_SCOPE = re.compile(r'\s*(?:(inline\s+)?namespace\b([^=]*)|extern\s*"[^"]*"\s*)')
_NOISE = re.compile(
    r"\b(?:__attribute__|__attribute|alignas|decltype|__decltype|__typeof__|typeof|__asm__|__asm|asm|noexcept|throw"
    rf"|explicit|__declspec)\s*(?=\(){_GROUP.pattern}|\[\[.*?\]\]|\b__extension__\b"
)
_OPERATOR = re.compile(r'\boperator\b\s*(?:\(\s*\)|""\s*\w*|[^\s\w(]+)?')
_ANGLES = re.compile(r"<[^<>]*+>")
_POINTER_NAME = re.compile(r"\(\s*(?:\w+::)*[*&]+\s*(?:const\s+)?(\w+)\s*[)\[]")
_FUNCTION = re.compile(r"[^=(]*?(?:(\w+)\s*::\s*)?~?\s*\b(\w+)\s*\(")
_OPERATOR_FUNCTION = re.compile(r"[^=(]*?(?:(\w+)\s*::\s*)?\b(operator)\b")
_BEFORE_NO_FUNCTION = re.compile(r"[\[{]|(?<!:):(?!:)")
"""An array's bound, a class's body, or its base."""
_RECORD = re.compile(
    r"\b(struct|class|union|enum)\b(?:\s+(?:class|struct)\b)?\s*(?:(\w+)\s*::\s*)*(\w*)\s*(?:final\s*)?([:;{]|$)"
)
_DECLARATOR = re.compile(r"(?:(\w+)\s*::\s*)?\b(\w+)\s*(?:[;,\[{]|=[^;,]*|\(\s*\))")
_OUTERMOST = re.compile(
    r"\s*+(?:\b(?:const|volatile|struct|class|enum|typename|typedef)\b\s*+)*+(?:\w*\s*::\s*)*+(\w++)(?!\s*[@(])"
)
_TYPE_PARAMETER = re.compile(r"\b(?:typename|class)\b[\s.]*(\w+)\s*[,>=]")
_SPECIALISED_FOR = re.compile(r"<([^{;]*?)>\s*(?:final\s*)?(?:;|$|:[^:])")
_PARAMETERS = re.compile(r"\b(?=(?:operator\b\s*(?:\(\s*\)|(?:new|delete)?[^\w(]*)|(\w+)\s*(?:<[^()]*>\s*)?)(\())")
_LITERAL_OPERATOR = re.compile(r'\boperator\s*""\s*(\w+)')
_USING = re.compile(r"using\s[\w:\s]*;")
_NAMELESS = re.compile(r"\s*(?:static_assert|_Static_assert|(?:extern\s+)?template\b(?!\s*<))")
_FOR_DEVICE = re.compile(r"\b(?:device|global|device_builtin|__device__|__global__)\b")
_NO_PROTOTYPE = re.compile(r"\b(?:constexpr|consteval|auto)\b")

_KEYWORDS = frozenset(
    "auto bool char class const constexpr double enum extern float inline int long namespace short signed static "
    "struct template typedef typename union unsigned using void volatile __attribute__ __extension__".split()
)

Kind = Literal["function", "record", "specialisation", "other"]


class CannotCutError(Exception):
    """The text is beyond this reader, so the whole file must be compiled. The message is a clause."""


class Scope(NamedTuple):
    """The namespaces and linkage blocks around a declaration."""

    openings: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    """Those that code must name to see inside. Inline and unnamed namespaces have none."""


class Kept(NamedTuple):
    """A declaration as it goes into a cut."""

    text: str
    mentions: frozenset[str]


@dataclass(eq=False)
class Declaration:
    text: Preprocessed
    start: int
    end: int
    scope: Scope
    kind: Kind = "other"
    names: tuple[str, ...] = ()
    owner: str = ""
    """The class or namespace that qualifies its name."""
    body: int | None = None
    """Where its braces open."""
    host_only: bool = False
    """A function that no device code and no constant expression can call."""
    alias_of: str = ""
    """The outermost name in the type of a plain alias."""

    @cached_property
    def kept(self) -> dict[bool, Kept]:
        """By whether it is only a prototype. Each edit keeps much the same declarations."""
        return {}

    @property
    def in_library(self) -> bool:
        return self.scope.names[:1] in (("std",), ("__gnu_cxx",))

    @property
    def is_template(self) -> bool:
        return self.text.text.startswith("template", self.start)

    @property
    def is_using(self) -> bool:
        return _USING.match(self.text.text, self.start) is not None

    @cached_property
    def types_in_signature(self) -> set[str]:
        """The types that a function must be given, or that a specialisation is for."""
        return _types_in_signature(self)

    def source(self, prototype: bool = False) -> str:
        if prototype and self.body is not None:
            return self.text.text[self.start : self.body] + ";"
        return self.text.text[self.start : self.end]


def words_in(code: str) -> set[str]:
    """Those after a dot are left out: a member is declared with its class."""
    return set(_WORD.findall(_STRING.sub(" ", _DIRECTIVE.sub(" ", code))))


def _without_angles(text: str) -> str:
    while "<" in text and (shorter := _ANGLES.sub(" ", text)) != text:
        text = shorter
    return text


def _emptied(group: re.Match[str]) -> str:
    if pointer := _POINTER_NAME.match(group[0]):
        return f" {pointer[1]}[ "
    return "{}" if group[0][0] == "{" else "()"


def _flat(head: str) -> str:
    """Without attributes, template arguments and what stands in brackets."""
    head = _OPERATOR.sub("operator ", _NOISE.sub(" ", _DIRECTIVE.sub(" ", head) if "#" in head else head))
    return _without_angles(re.sub(r"->|<<|[<>]=(?!=)(?=\s*(?:\d|sizeof\b))", " ", _GROUP.sub(_emptied, head)))


def _function(flat: str) -> re.Match[str] | None:
    if re.match(r"\s*(?:template\s*)?(?:typedef|using)\b", flat):
        return None
    found = (_OPERATOR_FUNCTION if "operator" in flat else _FUNCTION).match(flat) or _FUNCTION.match(flat)
    return None if found is None or _BEFORE_NO_FUNCTION.search(flat, 0, found.end()) else found


def _outermost(written: str) -> str:
    """Of a type without its template arguments, the name that it is known by. None for a member of a template."""
    found = _OUTERMOST.match(written)
    return found[1] if found else ""


def _types_in_signature(declaration: Declaration) -> set[str]:
    head = declaration.text.text[declaration.start : declaration.body or declaration.end]
    head = _NOISE.sub(" ", _DIRECTIVE.sub(" ", head))
    if declaration.kind == "specialisation":
        found = _SPECIALISED_FOR.search(_after_template(head))
        listed = found[1] if found else ""
    else:
        starts = (each for each in _PARAMETERS.finditer(head) if (each[1] or ALWAYS) == declaration.names[0])
        found = next((_GROUP.match(head, each.start(2)) for each in starts), None)
        listed = found[0][1:] if found else ""
    listed = _GROUP.sub("()", listed)
    listed = _without_angles(re.sub(r">\s*::", ">@", listed))
    needed = {_outermost(each) for each in listed.split(",") if "=" not in each}  # a default need not be passed
    return needed - set(_TYPE_PARAMETER.findall(head))


class Preprocessed:
    """Output of the preprocessor whose brackets are balanced. Raises CannotCutError."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.declarations: list[Declaration] = []
        self.by_name: dict[str, list[Declaration]] = {}
        self.inline_namespaces: set[str] = set()
        """They need not say so where they are opened again."""
        self._split()

    @cached_property
    def _markers(self) -> list[int]:
        return [found.start() for found in _MARKER.finditer(self.text)]

    def marker(self, offset: int) -> str:
        """The line marker that gives the text at an offset its file and line, then the spaces that give its column."""
        index = bisect_right(self._markers, offset) - 1
        found = _MARKER.match(self.text, self._markers[index]) if index >= 0 else None
        if found is None:
            return ""
        line = int(found[1]) + self.text.count("\n", found.start(), offset) - 1
        return f"# {line} {found[2]}{found[3] or ''}\n" + " " * (offset - self.text.rfind("\n", 0, offset) - 1)

    def _skip(self, pattern: re.Pattern[str], at: int) -> int:
        found = pattern.match(self.text, at)
        if found is None:
            raise CannotCutError("its brackets do not match, or are nested too deeply")
        return found.end()

    def _split(self) -> None:
        text, scopes, seen, at = self.text, [Scope()], set[Scope](), 0
        while (start := self._skip(_GAP, at)) < len(text):
            if pragma := _OWN_LINE.match(text, start):
                self._add(Declaration(self, start, at := pragma.end(), Scope(scopes[-1].openings), names=(ALWAYS,)))
                continue
            at = self._skip(_UP_TO_BRACE, start)
            mark, head = text[at : at + 1], text[start:at]
            if mark == "}" and len(scopes) > 1 and not words_in(head):
                scopes.pop()
                at += 1
            elif mark == "{" and (scope := _opened(scopes[-1], head)):
                scopes.append(scope)
                at += 1
                if scope not in seen:  # a namespace can be named even if nothing in it is kept
                    seen.add(scope)
                    self.inline_namespaces.update(re.findall(r"\binline (?:namespace )?(\w+)", scope.openings[-1]))
                    self._add(Declaration(self, at, at, Scope(scope.openings), names=(ALWAYS,)))
            else:
                at = self._declaration(start, at, scopes[-1])
        if len(scopes) > 1:
            raise CannotCutError("a namespace is not closed in the file that opens it")

    def _declaration(self, start: int, at: int, scope: Scope) -> int:
        """Reads one, of which the text up to its first brace or semicolon ends `at`. Returns its end."""
        text, head = self.text, self.text[start:at]
        flat = _flat(head)
        function, body, after_body = _function(flat), None, 0
        first_brace = at if text[at : at + 1] == "{" else None
        while text[at : at + 1] == "{":
            body, at = at, self._skip(_GROUP, at)
            following, after_body = self._skip(_GAP, at), after_body or at
            if function and text[following : following + 1] not in (",", "{"):  # as between members' initialisers
                break
            at = self._skip(_UP_TO_BRACE, at)
        else:
            if text[at : at + 1] != ";":
                raise CannotCutError("a declaration does not end")
            at += 1
        declaration = Declaration(self, start, at, scope, body=first_brace)
        if _NAMELESS.match(_DIRECTIVE.sub("", head)):
            pass
        elif function:
            _as_function(declaration, function, head, body)
        else:
            tail = ";" if body is None else "{}" + _flat(text[after_body:at])
            self._as_other(declaration, head, flat + tail)
        self._add(declaration)
        return at

    def _as_other(self, declaration: Declaration, head: str, flat: str) -> None:
        declarators = _DECLARATOR.findall(flat)
        names = [name for _, name in declarators]
        if record := _RECORD.search(flat):
            rest = flat.partition("{}")[2]
            names = [*filter(None, [record[3]]), *(name for _, name in _DECLARATOR.findall(rest))]
            special = record[3] and re.search(
                rf"\b(?:struct|class|union)\b[^<]*\b{record[3]}\s*<", _after_template(head)
            )
            declaration.kind, declaration.owner = "specialisation" if special else "record", record[2] or ""
            if record[1] == "enum":
                names += re.findall(r"[{,]\s*(\w+)", _DIRECTIVE.sub("", declaration.source()))
        elif re.match(r"\s*using\s+(?:namespace\b|.*\boperator\b)", flat, re.DOTALL):
            names = [ALWAYS]
        elif declarators and not re.match(r"\s*(?:template\s*)?(?:using|typedef|namespace)\b", flat):
            declaration.owner = declarators[0][0]
        elif alias := re.match(r"\s*(?:typedef|using\s+\w+\s*=)(?!.*>\s*::)", _after_template(head), re.DOTALL):
            declaration.alias_of = _outermost(_without_angles(alias.string[alias.end() :]))
        if declaration.kind == "other" and re.search(r"\(\(constant\)\)", head):  # each one moves the others
            names.append(ALWAYS)
            declaration.scope = Scope(declaration.scope.openings)
        declaration.names = tuple(each for each in names or words_in(head) if each not in _KEYWORDS) or (ALWAYS,)

    def _add(self, declaration: Declaration) -> None:
        self.declarations.append(declaration)
        for name in dict.fromkeys(declaration.names):
            self.by_name.setdefault(sys.intern(name), []).append(declaration)


def _after_template(head: str) -> str:
    """A class's head without the `template <...>` before it, whose parameters may start with `class` too."""
    head = _NOISE.sub(" ", head)
    start, depth = head.find("<"), 0
    if start < 0 or not re.search(r"\btemplate\s*$", head[:start]):
        return head
    for found in re.finditer(r"[<>]", _GROUP.sub(lambda group: " " * len(group[0]), head)):
        if not (depth := depth + (1 if found[0] == "<" else -1)):
            return head[found.end() :]
    return head


def _as_function(declaration: Declaration, function: re.Match[str], head: str, body: int | None) -> None:
    owner, name = function[1] or "", function[2]
    declaration.kind, declaration.body, declaration.owner = "function", body, owner
    declaration.names = (owner or ALWAYS,) if name == "operator" else (name,)
    if literal := _LITERAL_OPERATOR.search(head):
        declaration.names = (f'""{literal[1]}',)
    allocates = name == "operator" and re.search(r"\boperator\s+(?:new|delete)\b", head)
    declaration.host_only = not (owner or allocates or _FOR_DEVICE.search(head) or _NO_PROTOTYPE.search(head))


def _opened(outer: Scope, head: str) -> Scope | None:
    """The scope that a text before a brace opens, if it opens one."""
    if "namespace" not in head and "extern" not in head:
        return None
    opening = " ".join(_DIRECTIVE.sub(" ", head).split())
    found = _SCOPE.fullmatch(_NOISE.sub(" ", opening))
    if found is None:
        return None
    names = () if found[1] else tuple(re.findall(r"(?<!inline )\b(?!inline\b)\w+", found[2] or ""))
    return Scope((*outer.openings, opening), outer.names + names)
