"""The builtins, standard functions and methods that are worked out here. All are pure, and bounded."""

from __future__ import annotations

import builtins
import itertools
import math
from collections.abc import Callable
from functools import partial
from pathlib import PurePath
from typing import Any

from kernelsight.launches.python import dtypes, files, operators, strings
from kernelsight.launches.python.arrays import as_int
from kernelsight.launches.python.budget import ITEMS_MADE, charge
from kernelsight.launches.python.dtypes import dtype_of
from kernelsight.launches.python.operators import FAILURES, MAX_ITEMS, bounded, derived, failed, formatted, items
from kernelsight.launches.python.values import (
    MISSING,
    SCALARS,
    Method,
    Site,
    Symbol,
    Value,
    describe,
    is_known,
    library_name,
)

CONSTANTS = {f"math.{name}": getattr(math, name) for name in ("pi", "e", "tau", "inf", "nan")}
CONSTANTS |= {"typing.TYPE_CHECKING": False, "cupy_backends.cuda.api.runtime.is_hip": False}
CONSTANTS |= {"cupy.cuda.runtime.is_hip": False, "numpy.newaxis": None, "cupy.newaxis": None}
MUTATORS = frozenset({"append", "extend", "insert", "pop", "remove", "clear", "sort", "reverse", "update", "add"})
MUTATORS |= {"setdefault", "discard", "popitem"}
_COMPARING = ("sort", "remove")
STRING_METHODS = frozenset("format format_map strip lstrip rstrip join replace lower upper".split())

_BUILTINS = "abs bin bool chr complex divmod float hex int max min ord range repr slice sorted all any"
_UNBOUNDED = ("factorial", "comb", "perm", "prod", "lcm")
_ON_DATA: dict[str, Callable[..., Any]] = {
    f"builtins.{name}": getattr(builtins, name) for name in _BUILTINS.split()
} | {f"math.{name}": value for name, value in vars(math).items() if callable(value) and name not in _UNBOUNDED}
_ON_DATA |= {"math.prod": lambda values: math.prod(values[:64]) if len(values) <= 64 else MISSING}
_ON_DATA |= {"math.factorial": lambda n: math.factorial(n) if n < 500 else MISSING, "textwrap.dedent": strings.dedent}
_ON_DATA |= {"math.lcm": lambda *values: math.lcm(*values) if len(values) <= 64 else MISSING}
_ON_DATA |= {"builtins.round": lambda x, ndigits=None: round(x, ndigits) if abs(ndigits or 0) < 500 else MISSING}
_ON_DATA |= {"builtins.sum": lambda each, start=0: sum(each, start) if start == 0 or len(each) < 64 else MISSING}
_ON_DATA |= {"builtins.str": lambda value="": strings.formatted(value, "s", "")}
_ON_DATA |= {"builtins.format": lambda value, spec="": strings.formatted(value, None, spec), **files.FUNCTIONS}
_ON_ITEMS: dict[str, Callable[..., Any]] = {
    "builtins.tuple": tuple,
    "builtins.list": list,
    "builtins.set": set,
    "builtins.frozenset": frozenset,
    "builtins.reversed": lambda each: each[::-1],
    "builtins.zip": lambda *each, strict=False: list(zip(*each, strict=strict)),
    "itertools.chain": lambda *each: list(itertools.chain(*each)),
    "itertools.product": lambda *each: (
        list(itertools.product(*each)) if math.prod(map(len, each)) < MAX_ITEMS else MISSING
    ),
}
_PLAIN_METHODS = """title capitalize split rsplit splitlines startswith endswith count find index isdigit
    partition rpartition removeprefix removesuffix bit_length is_integer""".split()
_C_NAMES = {"float64": "double", "float32": "float", "float16": "float16", "bool": "bool", "int8": "signed char"}
_C_NAMES |= {"complex64": "thrust::complex<float>", "complex128": "thrust::complex<double>", "int16": "short"}
_C_NAMES |= {"int32": "int", "int64": "long long", "uint8": "unsigned char", "uint16": "unsigned short"}
_C_NAMES |= {"uint32": "unsigned int", "uint64": "unsigned long long"}


def _isinstance(value: Value, kinds: Value) -> Value:
    names = [library_name(kind).partition(".") for kind in (kinds if isinstance(kinds, tuple) else (kinds,))]
    if not isinstance(value, (*SCALARS, tuple, list, dict)) or any(library != "builtins" for library, _, _ in names):
        return MISSING
    return isinstance(value, tuple(getattr(builtins, name) for _, _, name in names))


def _of_dtypes(name: str, arguments: list[Value]) -> Value:
    given = [dtype for each in arguments if (dtype := dtype_of(each))]
    if not given or len(given) < len(arguments) or name.partition(".")[0] not in ("numpy", "cupy"):
        return MISSING
    if name.endswith(".get_typename"):
        return _C_NAMES[given[0]]
    return dtypes.as_value(dtypes.promote(*given)) if name.endswith((".promote_types", ".result_type")) else MISSING


def is_plain(name: str) -> bool:
    """Whether a library function takes plain data to plain data."""
    return name in _ON_DATA


def call(name: str, arguments: list[Value], keywords: dict[str, Value], site: Site) -> Value:
    """The result of a library function, or MISSING where it is not worked out here."""
    result = MISSING if "**" in keywords or operators.has_gap(arguments) else _call(name, arguments, keywords, site)
    return bounded(result, site) if result is not MISSING else result


def _call(name: str, arguments: list[Value], keywords: dict[str, Value], site: Site) -> Value:
    try:
        if name == "builtins.len" and isinstance(arguments[0], tuple | list | dict | set | str | range):
            return MISSING if operators.has_gap(arguments[0]) else len(arguments[0])
        if name in _ON_ITEMS and None not in (lists := [items(each) for each in arguments]):
            return _ON_ITEMS[name](*lists, **keywords)
        if name == "builtins.enumerate" and (listed := items(arguments[0])) is not None:
            return list(enumerate(listed, *arguments[1:], **keywords))
        if name == "builtins.len" and (data := describe(arguments[0])) and data.shape and data.shape[0] is not None:
            return data.shape[0]
        if name == "builtins.int" and arguments and as_int(arguments[0]) is not None:
            return as_int(arguments[0])
        if name == "builtins.dict" and all(isinstance(each, dict) or items(each) is not None for each in arguments):
            return dict(*arguments, **keywords)
        if name == "builtins.isinstance":
            return _isinstance(*arguments)
        short = all(items(each) is not None for each in arguments if isinstance(each, range))
        if name in _ON_DATA and is_known(arguments) and is_known(keywords) and short:
            return _ON_DATA[name](*arguments, **keywords)
        return _of_dtypes(name, arguments)
    except FAILURES as error:
        return failed(error, site)


def template_method(
    template: Symbol, name: str, arguments: list[Value], keywords: dict[str, Value], site: Site
) -> Value:
    """`string.Template(text).substitute(...)`."""

    def substitute(text: str, given: list[Value], named: dict[str, Value]) -> str:
        return strings.substitute_dollars(text, dict(*given, **named), name == "safe_substitute")

    text = template.argument(0, "template")
    return formatted(text, substitute, (text, arguments, keywords), site)


def _string_method(text: str, name: str, arguments: list[Value], keywords: dict[str, Value]) -> Value:
    if name in ("lower", "upper"):
        return getattr(text, name)(*arguments, **keywords)
    if name == "format":
        return strings.format_braces(text, arguments, keywords)
    if name == "format_map":
        return strings.format_braces(text, (), *arguments)
    if name in ("strip", "lstrip", "rstrip"):
        return strings.strip(text, name, *arguments)
    if name == "join":
        return strings.join(text, *arguments)
    return strings.replace(text, *arguments) if name == "replace" and len(arguments) == 2 else MISSING


def method(bound: Method, arguments: list[Value], keywords: dict[str, Value], site: Site) -> Value:
    receiver, name = bound.receiver, bound.name
    try:
        if isinstance(receiver, dict) and name == "get":
            return operators.lookup(receiver, arguments[0], arguments[1] if arguments[1:] else None, site)
        if isinstance(receiver, dict) and name in ("items", "keys", "values"):
            if items(receiver) is None:
                return derived((list(receiver), receiver), site)
            return list(getattr(receiver, name)())
        if isinstance(receiver, list | dict | set) and name in (*MUTATORS, "copy") and not keywords.get("key"):
            if name in ("extend", "update") and any(items(each) is None for each in arguments):
                return MISSING
            if name in _COMPARING and not all(map(is_known, (receiver, *arguments))) and isinstance(receiver, list):
                return MISSING
            charge(len(receiver) // ITEMS_MADE if name in ("copy", *_COMPARING) else len(receiver) // 4096)
            return getattr(receiver, name)(*arguments, **keywords)
        if isinstance(receiver, str) and name in STRING_METHODS:
            if name == "format":  # `**locals()` and the like hold more than the fields need
                keywords = {key: value for key, value in keywords.items() if key in receiver or key == "**"}
            return formatted(receiver, partial(_string_method, receiver, name), (arguments, keywords), site)
        if is_known((receiver, arguments, keywords)):
            if name in _PLAIN_METHODS:
                return bounded(getattr(receiver, name)(*arguments, **keywords), site)
            if isinstance(receiver, PurePath):
                return files.method(receiver, name, arguments)
    except FAILURES as error:
        return failed(error, site)
    return MISSING
