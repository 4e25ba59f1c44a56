"""Joins notes to a recording, and spells the result. Its order does not depend on the order of the launches."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import Any, cast

from kernelsight.agent.messages.record import NotedKernel, NotedLaunch
from kernelsight.launches.recording import HOME, PROJECT, VERSION

MAX_VARIANTS = 16
"""Of one kernel. Those with the largest launches stay."""
MAX_LAUNCHES = 8
"""Of one variant. The largest stay."""
_ORDER = list(NotedKernel.__annotations__)
_ABSOLUTE = re.compile(r"(?:^-[A-Za-z]|^|[=,\s])/")
_TAKES_A_PATH = ("-I", "-L", "-include", "-isystem", "--include-path", "--pre-include")

Files = dict[str, list[NotedKernel]]


def _without(data: Any, *keys: str) -> Any:
    if isinstance(data, dict):
        return {key: value for key, value in data.items() if key not in keys}
    return data


def variant_key(kernel: NotedKernel) -> str:
    """What makes it one compile. numba compiles for types, and so does CuPy, whose source then differs."""
    return json.dumps(_without(kernel, "launches", "line", "revision"), sort_keys=True)


def launch_key(launch: NotedLaunch) -> str:
    """Launches that differ only in the values of scalars are one."""

    def shapes(arguments: Iterable[Any]) -> list[Any]:
        return [_without(each, "value", "range") | {"items": shapes(each.get("items", ()))} for each in arguments]

    return json.dumps({**launch, "arguments": shapes(launch["arguments"])}, sort_keys=True)


def _size(launch: NotedLaunch) -> tuple[int, int]:
    largest = max((prod(each.get("shape", ())) for each in launch["arguments"]), default=0)
    return largest, prod(launch.get("grid", ())) * prod(launch.get("block", ()))


def _joined(first: NotedLaunch, second: NotedLaunch) -> NotedLaunch:
    """The first, with the ranges of both."""
    arguments = [each.copy() for each in first["arguments"]]
    for argument, other in zip(arguments, second["arguments"], strict=True):
        values = [value for each in (argument, other) for value in each.get("range", [each.get("value")])]
        if all(type(value) is int for value in values) and len(set(values)) > 1:
            argument["range"] = [min(cast(list[int], values)), max(cast(list[int], values))]
    return {**first, "arguments": arguments}


def _variants(kernels: Sequence[NotedKernel]) -> list[NotedKernel]:
    """Of one kernel."""
    latest: dict[str, NotedKernel] = {}
    launches: dict[str, dict[str, NotedLaunch]] = {}
    for kernel in kernels:
        latest[variant := variant_key(kernel)] = kernel
        known = launches.setdefault(variant, {})
        for launch in kernel["launches"]:
            key = launch_key(launch)
            known[key] = _joined(known[key], launch) if key in known else launch
    merged: list[NotedKernel] = []
    for variant, kernel in sorted(latest.items()):
        ranked = sorted((launch for _, launch in sorted(launches[variant].items())), key=_size, reverse=True)
        merged.append({**kernel, "launches": ranked[:MAX_LAUNCHES]})
    return sorted(merged, key=lambda each: max(map(_size, each["launches"]), default=()), reverse=True)[:MAX_VARIANTS]


def merged(earlier: Files, new: Files) -> Files:
    """What was recorded of a kernel stays, unless its file has changed and it was launched again since."""
    result = {}
    for file in sorted(earlier.keys() | new.keys()):
        groups: dict[tuple[str, str, str], list[NotedKernel]] = {}
        for kernel in (*earlier.get(file, ()), *new.get(file, ())):
            group = groups.setdefault((kernel["scope"], kernel["name"], kernel["kind"]), [])
            group[:] = [*(each for each in group if each.get("revision") == kernel.get("revision")), kernel]
        result[file] = [variant for _, group in sorted(groups.items()) for variant in _variants(group)]
    return result


def portable(kernel: NotedKernel, project: Path) -> NotedKernel:
    """Without the paths of this machine."""
    text = json.dumps(kernel)
    for folder, name in ((project, PROJECT), (Path.home(), HOME)):
        if folder != folder.parent:
            text = re.sub(
                rf"(?:(?<![\w./])|(?<=-[IL])){re.escape(json.dumps(str(folder))[1:-1])}(?![\w.-])", name, text
            )
    result: NotedKernel = json.loads(text)
    options: list[str] = []
    for option in result.pop("options", ()):
        if not _ABSOLUTE.search(option) and HOME not in option:
            options.append(option)
        elif options and options[-1] in _TAKES_A_PATH:
            options.pop()
    return {**result, "options": options} if options else result


def _block(brackets: str, lines: Iterable[str]) -> str:
    body = ",\n".join(lines).replace("\n", "\n  ")
    return f"{brackets[0]}\n  {body}\n{brackets[1]}" if body else brackets


def _object(members: Mapping[str, str]) -> str:
    return _block("{}", (f"{json.dumps(name)}: {text}" for name, text in members.items()))


def _launch_text(launch: Mapping[str, Any]) -> str:
    members = {name: json.dumps(value) for name, value in launch.items() if name != "arguments"}
    return _object(members | {"arguments": _block("[]", map(json.dumps, launch["arguments"]))})


def _kernel_text(kernel: Mapping[str, Any]) -> str:
    def member(name: str, value: Any) -> str:
        if name in ("launches", "source"):
            return _block("[]", map(_launch_text if name == "launches" else json.dumps, value))
        return _object({k: json.dumps(v) for k, v in value.items()}) if isinstance(value, dict) else json.dumps(value)

    return _object({name: member(name, kernel[name]) for name in _ORDER if name in kernel})


def spelt(files: Files) -> str:
    """JSON with a line for each value, argument and line of source, so that a diff reads well."""
    members = {file: _block("[]", map(_kernel_text, kernels)) for file, kernels in files.items()}
    return _object({"version": str(VERSION), "files": _object(members)}) + "\n"
