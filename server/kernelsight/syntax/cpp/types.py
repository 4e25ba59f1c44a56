"""C++'s arithmetic types on 64-bit Linux: their names, literals and conversions."""

from __future__ import annotations

import re
from collections.abc import Callable

from kernelsight.model.tree import BOOL, FLOAT32, FLOAT64, INT32, INT64, UINT32, UINT64, UNKNOWN, Type

_NAMED = {"bool": BOOL, "float": FLOAT32, "double": FLOAT64, "size_t": UINT64, "uintptr_t": UINT64, "ulong": UINT64}
_NAMED |= {"ptrdiff_t": INT64, "ssize_t": INT64, "intptr_t": INT64, "uint": UINT32, "ushort": Type("uint", 16)}
HALF, BFLOAT16 = Type("float", 16), Type("float", 16, name="bfloat16")
_NAMED |= dict.fromkeys(("half", "__half", "float16"), HALF) | dict.fromkeys(("__nv_bfloat16", "nv_bfloat16"), BFLOAT16)
_QUALIFIER = re.compile(r"\b(?:const|volatile|__restrict__|__restrict|restrict|typename|struct|class)\b|&")
_INTEGER_WORDS = {"signed", "unsigned", "char", "short", "int", "long"}


def pointer_to(element: Type, times: int = 1) -> Type:
    return pointer_to(Type("array", 64, element), times - 1) if times else element


def parse_type(text: str, alias: Callable[[str], Type | None]) -> Type:
    """`alias` resolves the user's own names, qualified ones too, which come before the standard ones."""
    text = _QUALIFIER.sub(" ", text).strip()
    if text.endswith("*"):
        return pointer_to(parse_type(text[:-1], alias))
    parts = text.split()
    if parts and set(parts) <= _INTEGER_WORDS:
        bits = 8 if "char" in parts else 16 if "short" in parts else 64 if "long" in parts else 32
        return Type("uint" if "unsigned" in parts else "int", bits)
    name = re.sub(r"^(?:::)?(?:cuda::)?(?:std::)?", "", text)
    if (name == text or text.startswith("::")) and (own := alias(name)):
        return own
    if sized := re.fullmatch(r"(u?)int(8|16|32|64)_t", name):
        return Type("uint" if sized[1] else "int", int(sized[2]))
    return _NAMED.get(name) or Type("other", name=" ".join(parts))


def name_of(kind: Type) -> str | None:
    """Any type's name, if all of it is known."""
    if kind.element:
        return (inner := name_of(kind.element)) and f"{inner}*"
    if kind.integer:
        word = {8: "char", 16: "short", 32: "int", 64: "long"}[kind.bits]
        return ("unsigned " if kind.kind == "uint" else "signed " * (kind.bits == 8)) + word
    known = {HALF: "__half", BFLOAT16: "__nv_bfloat16"}.get(kind) or spell(kind)
    return known or (kind.name if kind.name not in ("", "auto") and "?" not in kind.name else None)


def size_of(kind: Type) -> int | None:
    """None for an array too, which cannot be told from a pointer."""
    element = vector_element(kind)
    if element.bits:
        return element.bits // 8 * int(kind.name[-1])
    return kind.bits // 8 if kind.bits and kind.kind != "array" else None


def vector_element(kind: Type) -> Type:
    """`float` for `float4`."""
    if paired := re.fullmatch(r"(?:__)?(half|nv_bfloat16)2", kind.name):
        return _NAMED[paired[1]]
    found = re.fullmatch(
        r"(u?)(char|short|int|long|longlong|float|double)[1-4]", "uint3" if kind.name == "dim3" else kind.name
    )
    if not found:
        return UNKNOWN
    return parse_type(("unsigned " if found[1] else "") + found[2].replace("longlong", "long"), lambda _: None)


def literal(text: str) -> tuple[Type, int | float | None]:
    text = text.replace("'", "").lower()
    if found := re.fullmatch(r"([-+]?)(0x[0-9a-f]+|0b[01]+|0[0-7]*|[1-9]\d*)([ul]*)", text):
        sign, digits, suffix = found.groups()
        value, decimal = int(digits, 8 if re.fullmatch(r"0\d+", digits) else 0), digits[0] != "0"
        options = [
            kind
            for kind in (INT32, UINT32, INT64, UINT64)
            if (kind.bits == 64 or "l" not in suffix)
            and (kind.kind == "uint" if "u" in suffix else kind.kind == "int" or not decimal)
        ]
        return next((kind for kind in options if value <= kind.largest), UINT64), -value if sign == "-" else value
    if found := re.fullmatch(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)([fl]?)", text):
        return FLOAT32 if found[2] == "f" else FLOAT64, float(found[1])
    return UNKNOWN, None


def promoted(kind: Type) -> Type:
    return INT32 if kind.kind == "bool" or (kind.integer and kind.bits < 32) else kind


def arithmetic(op: str, a: Type, b: Type) -> Type:
    """The type of `a op b`, by the usual arithmetic conversions."""
    a, b = promoted(a), promoted(b)
    if "array" in (a.kind, b.kind):
        if op == "-" and b.kind == "other":
            return UNKNOWN
        return INT64 if a.kind == b.kind else a if a.kind == "array" else b
    if op in ("<<", ">>"):
        return a if a.integer else UNKNOWN
    if not all(kind.integer or kind.kind == "float" for kind in (a, b)):
        return UNKNOWN
    return max(a, b, key=lambda kind: (kind.kind == "float", kind.bits, kind.kind == "uint"))


def convert(value: int | float | None, kind: Type) -> int | float | None:
    """A constant after conversion to a type."""
    if value is None or kind.kind == "other" or value != value or abs(value) == float("inf"):
        return value if kind.kind in ("float", "other") else None
    if kind.integer:
        wrapped = int(value) % (1 << kind.bits)
        return wrapped - (1 << kind.bits) if wrapped > kind.largest else wrapped
    return float(value) if kind.kind == "float" else int(bool(value)) if kind.kind == "bool" else None


def fold(op: str, a: int | float | None, b: int | float | None) -> int | float | None:
    if a is None or b is None:
        return None
    plain = {"+": a + b, "-": a - b, "*": a * b, "<": a < b, "<=": a <= b, ">": a > b, ">=": a >= b}
    plain |= {"==": a == b, "!=": a != b, "&&": bool(a and b), "||": bool(a or b), "min": min(a, b), "max": max(a, b)}
    if op in plain:
        return plain[op] + 0
    if not (isinstance(a, int) and isinstance(b, int)):
        return a / b if op == "/" and b else None
    if op in ("/", "%") and b:
        quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
        return quotient if op == "/" else a - quotient * b
    if op in ("<<", ">>") and 0 <= b < 64:
        return a << b if op == "<<" else a >> b
    return {"&": a & b, "|": a | b, "^": a ^ b}.get(op)


def fold_unary(op: str, a: int | float | None) -> int | float | None:
    return fold(*{"-": ("-", 0), "+": ("+", 0), "!": ("==", 0), "not": ("==", 0)}.get(op, ("^", -1)), a)


def spell(kind: Type) -> str | None:
    """A type's name that needs no header."""
    names = {INT32: "int", UINT32: "unsigned", INT64: "long long", UINT64: "size_t", FLOAT32: "float"}
    return (names | {FLOAT64: "double", BOOL: "bool"}).get(kind)
