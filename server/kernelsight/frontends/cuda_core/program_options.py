"""The options that `cuda.core` gives NVRTC for a `ProgramOptions`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from kernelsight.frontends.embedded import options
from kernelsight.frontends.embedded.definitions import named_arguments
from kernelsight.launches.python.operators import items
from kernelsight.launches.python.values import Symbol, Value, is_known

_SWITCHES = {
    "extensible_whole_program": "--extensible-whole-program",
    "debug": "--device-debug",
    "device_code_optimize": "--dopt=on",
    "use_fast_math": "--use_fast_math",
    "extra_device_vectorization": "--extra-device-vectorization",
    "restrict": "--restrict",
    "device_as_default_execution_space": "--device-as-default-execution-space",
    "device_int128": "--device-int128",
    "device_float128": "--device-float128",
    "disable_warnings": "--disable-warnings",
    "minimal": "--minimal",
}
_VALUES = {
    "relocatable_device_code": "--relocatable-device-code=",
    "ftz": "--ftz=",
    "prec_sqrt": "--prec-sqrt=",
    "prec_div": "--prec-div=",
    "fma": "--fmad=",
    "builtin_move_forward": "--builtin-move-forward=",
    "builtin_initializer_list": "--builtin-initializer-list=",
    "max_register_count": "--maxrregcount=",
    "ptxas_options": "--ptxas-options=",
    "std": "--std=",
    "ofast_compile": "--Ofast-compile=",
    "define_macro": "-D",
    "undefine_macro": "-U",
    "pre_include": "--pre-include=",
    "diag_error": "--diag-error=",
    "diag_suppress": "--diag-suppress=",
    "diag_warn": "--diag-warn=",
}
"""The others change no machine code."""


def read(given: Value) -> dict[str, Value]:
    """Of the third argument of `Program`, which may also be a dictionary: the `settings`, and include folders."""
    if isinstance(given, Symbol) and given.callee.endswith(".ProgramOptions"):
        stores = [each for each in given.effects if each.op == "store"]
        given = named_arguments(given, "name arch") | ({"**": stores} if stores else {})
    if not isinstance(given, dict) or not all(isinstance(each, str) for each in given):
        return options.readable(()) | {"settings": {}} | ({} if given is None else {"unread": True})
    kept = (*_SWITCHES, *_VALUES, "link_time_optimization")
    settings = {name: value for name, value in given.items() if name in kept and value is not None}
    settings |= {"arch": given["arch"]} if isinstance(given.get("arch"), str) else {}
    # A macro's value can be assumed like a number in the source. No other setting can.
    known = {name: value for name, value in settings.items() if is_known(value) or _is_macro_list(name, value)}
    found = options.readable((), options.folders(given.get("include_path") or ())) | {"settings": known}
    return found | ({"unread": True} if "**" in given or len(known) < len(settings) else {})


def _is_macro_list(name: str, value: Value) -> bool:
    return name == "define_macro" and items(value) is not None


def _each(name: str, value: Value) -> Iterator[str]:
    is_pair = isinstance(value, tuple) and len(value) == 2 and not any(isinstance(e, tuple | list) for e in value)
    if name == "define_macro" and is_pair:
        yield f"{value[0]}={value[1]}"
    elif isinstance(value, tuple | list):
        yield from (text for each in value for text in _each(name, each))
    else:
        yield str(value).lower() if isinstance(value, bool) else str(value)


def flags(settings: Mapping[str, Value]) -> list[str]:
    switched = [flag for name, flag in _SWITCHES.items() if settings.get(name)]
    return switched + [start + text for name, start in _VALUES.items() for text in _each(name, settings.get(name, ()))]
