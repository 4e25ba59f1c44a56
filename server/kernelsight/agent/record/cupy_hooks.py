"""Notes CuPy's launches. Every private name of CuPy that the recorder relies on is here.

CuPy's kernel classes are compiled and cannot be patched, so `cupy.RawKernel` and the rest become subclasses.
"""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, NamedTuple

from ..messages.record import Note
from . import constants
from .launch_log import Call, LaunchLog, Site, extents

_PARAMETERS = {
    "RawKernel": "code name options backend",
    "RawModule": "",
    "ElementwiseKernel": "in_params out_params operation name reduce_dims preamble no_return return_tuple",
    "ReductionKernel": "in_params out_params map_expr reduce_expr post_map_expr identity name reduce_type reduce_dims"
    " preamble options",
}
_GETTERS = {
    "cupy._core._kernel": "_get_elementwise_kernel",
    "cupy._core._reduction": "_ReductionKernel_get_cached_function",
    "cupy._core._cub_reduction": "_SimpleCubReductionKernel_get_cached_function",
}
_MADE = "_kernelsight_made"


class _Made(NamedTuple):
    """How the project constructed a kernel."""

    site: Site
    given: dict[str, Any]
    key: str


class _Generated(threading.local):
    """What CuPy compiles and picks during one call of a kernel that it generates."""

    compiled: str = ""
    picked: list[tuple[str, bool]] | None = None
    """The source of each function, and whether it is CUB's."""


_generated = _Generated()


class _StandIn(type):
    """CuPy's own instances stay instances of the class that the program sees."""

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.__base__ or cls) if _MADE in vars(cls) else super().__instancecheck__(instance)


def _stream(given: Any) -> Callable[[], int]:
    return lambda: int((given or sys.modules["cupy"].cuda.get_current_stream()).ptr)


def _definition(kind: str, made: _Made, name: str) -> dict[str, Any]:
    given = dict(made.given)
    given.pop("name", None)
    found = {
        "source": (given.pop("code", None) or "").splitlines(keepends=True),
        "options": list(given.pop("options", ())),
        "name_expressions": list(given.pop("name_expressions", None) or ()),
        "definition": {key: value for key, value in given.items() if isinstance(value, str | int | float | None)},
    }
    return {"kind": kind, "name": name, **{key: value for key, value in found.items() if value}}


def _stand_in(original: Any, log: LaunchLog, methods: Mapping[str, Any]) -> Any:
    def construct(self: Any, *args: Any, **kwargs: Any) -> None:
        original.__init__(self, *args, **kwargs)
        with log.guarded("noting a CuPy kernel"):
            caller = sys._getframe(1)
            if site := log.site(caller.f_code.co_filename, caller.f_code.co_qualname, caller.f_lineno):
                given = dict(zip(_PARAMETERS[original.__name__].split(), args, strict=False)) | kwargs
                setattr(self, _MADE, _Made(site, given, repr((site, given))))

    members = {"__init__": construct, "__module__": "cupy", "__doc__": original.__doc__, _MADE: None, **methods}
    return _StandIn(original.__name__, (original,), members)


def _raw_kernel(original: Any, log: LaunchLog) -> Any:
    def call(self: Any, grid: Any, block: Any, args: Any, **kwargs: Any) -> Any:
        with log.guarded("noting a RawKernel's launch"):
            if (made := getattr(self, _MADE)) and made.given.get("code"):
                shared, stream = int(kwargs.get("shared_mem") or 0), _stream(kwargs.get("stream"))
                launch = Call(args, extents(grid), extents(block), shared, stream=stream)
                describe = functools.partial(_definition, "raw", made, made.given["name"])
                if note := log.launch(made.key, made.site, launch, describe):
                    log.write(note)
        return original.__call__(self, grid, block, args, **kwargs)

    return _stand_in(original, log, {"__call__": call})


def _raw_module(original: Any, log: LaunchLog, raw_kernel: Any) -> Any:
    def get_function(self: Any, name: str) -> Any:
        kernel = original.get_function(self, name)
        with log.guarded("noting a RawModule's function"):
            if made := getattr(self, _MADE):
                noting = raw_kernel.__new__(raw_kernel)
                noting.__setstate__(kernel.__getstate__())  # CuPy keeps the module, so nothing is compiled again
                setattr(noting, _MADE, _Made(made.site, made.given | {"name": name}, made.key + name))
                return noting
        return kernel

    return _stand_in(original, log, {"get_function": get_function})


def _generating(original: Any, log: LaunchLog, kind: str) -> Any:
    def note_on(self: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Note | None:
        if (made := getattr(self, _MADE)) is None:
            return None
        keywords = tuple(
            (name, tuple(value) if isinstance(value, list) else value)
            for name, value in sorted(kwargs.items())
            if name not in ("stream", "out") and value is not None
        )
        given = args if kwargs.get("out") is None else (*args, kwargs["out"])
        launch = Call(given, keywords=keywords, stream=_stream(kwargs.get("stream")))
        note = log.launch(made.key, made.site, launch, functools.partial(_definition, kind, made, self.name))
        if note and kind == "elementwise":
            self._elementwise_kernel_memo.clear()  # so that it asks for its function, which CuPy keeps as well
        return note

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        note = None
        with log.guarded(f"noting the launch of an {kind} kernel"):
            note = note_on(self, args, kwargs)
        if note is None:
            return original.__call__(self, *args, **kwargs)
        picked = _generated.picked = list[tuple[str, bool]]()
        try:
            return original.__call__(self, *args, **kwargs)
        finally:
            _generated.picked = None
            for source, by_cub in picked[:1]:
                note["kernel"]["source"] = source.splitlines(keepends=True)
                note["kernel"].setdefault("definition", {}).update({"accelerator": "cub"} if by_cub else {})
            log.write(note)

    return _stand_in(original, log, {"__call__": call})


def _watch_generated_source(compiler: Any) -> None:
    """CuPy compiles each function once, inside a getter that it then answers from memory."""
    compile_module, sources = compiler._compile_module_with_cache, dict[object, str]()

    @functools.wraps(compile_module)
    def compiling(source: str, *args: Any, **kwargs: Any) -> Any:
        _generated.compiled = source
        return compile_module(source, *args, **kwargs)

    def getting(getter: Any, by_cub: bool, *args: Any, **kwargs: Any) -> Any:
        _generated.compiled = ""
        function = getter(*args, **kwargs)
        if _generated.picked is not None:
            _generated.picked.append((sources.setdefault(function, _generated.compiled), by_cub))
        return function

    compiler._compile_module_with_cache = compiling
    for name, attribute in _GETTERS.items():
        module = sys.modules[name]
        setattr(module, attribute, functools.partial(getting, getattr(module, attribute), "cub" in name))


def install(module: ModuleType, log: LaunchLog) -> None:
    cupy: Any = module
    cupy.RawKernel = _raw_kernel(cupy.RawKernel, log)
    cupy.RawModule = _raw_module(cupy.RawModule, log, cupy.RawKernel)
    cupy.ElementwiseKernel = _generating(cupy.ElementwiseKernel, log, "elementwise")
    cupy.ReductionKernel = _generating(cupy.ReductionKernel, log, "reduction")
    _watch_generated_source(cupy.cuda.compiler)


def install_jit(module: ModuleType, log: LaunchLog) -> None:
    original = module._JitRawKernel.__call__

    def source(kernel: Any, args: Any) -> list[str]:
        types = tuple(
            module._cuda_types.CArray.from_ndarray(each)
            if isinstance(each, module.cupy.ndarray)
            else module._cuda_typerules.get_ctype_from_scalar(kernel._mode, each)
            for each in args
        )
        return str(kernel._cached_codes[types].code).splitlines(keepends=True)

    @functools.wraps(original)
    def call(self: Any, grid: Any, block: Any, args: Any, shared_mem: int = 0, stream: Any = None) -> Any:
        note = None
        with log.guarded("noting a cupyx.jit launch"):
            code = self._func.__code__
            if site := log.site(code.co_filename, constants.scope_of(self._func), code.co_firstlineno):
                launch = Call(args, extents(grid), extents(block), int(shared_mem or 0), stream=_stream(stream))
                describe = functools.partial(constants.of_function, "jit", self._func, log)
                note = log.launch(vars(self).setdefault(_MADE, object()), site, launch, describe)
        try:
            result = original(self, grid, block, args, shared_mem, stream)
            if note:
                with log.guarded("reading the source that cupyx.jit generated"):
                    note["kernel"]["source"] = source(self, args)
            return result
        finally:
            if note:
                log.write(note)

    module._JitRawKernel.__call__ = call
