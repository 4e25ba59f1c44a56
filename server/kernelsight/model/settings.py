"""What the user may set, and its validation."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any


class SettingsError(ValueError):
    pass


@dataclass(frozen=True)
class Settings:
    arch: str | None = None
    timeout: float = 90.0
    """Seconds that one compile may take."""
    memory: int = 8192
    """MiB of address space that one compiler process may take."""

    def updated(self, values: Mapping[str, Any], origin: str) -> Settings:
        """These settings with others on top. None and the empty string leave a setting as it is."""
        changes = {}
        for name, value in values.items():
            if name not in _READERS:
                raise SettingsError(f"{origin}: unknown setting `{name}`; the settings are {', '.join(_READERS)}")
            if value is not None and value != "":
                try:
                    changes[name] = _READERS[name](value)
                except ValueError as error:
                    raise SettingsError(f"{origin}: `{name}` is {value!r}, but must be {error}") from None
        return replace(self, **changes)


def _arch(value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"sm_[1-9]\d\d?[af]?", value):
        raise ValueError("an architecture such as sm_90")
    return value


def _positive(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 2**31:
        raise ValueError("a positive number")
    return value


_READERS: dict[str, Callable[[object], Any]] = {
    "arch": _arch,
    "timeout": _positive,
    "memory": lambda value: int(_positive(value)),
}
