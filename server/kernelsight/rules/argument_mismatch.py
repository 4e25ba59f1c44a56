"""A launch passes something other than what the kernel reads.

## Why it matters

CuPy checks nothing: it copies each argument's bytes. A Python float is passed as a `double`, so a `float`
parameter reads garbage. An array is passed as a bare pointer, so its dtype and strides are lost. A Python int for
an integer parameter is harmless as long as it fits. A CuPy array of no dimensions, such as `x.max()`, is a pointer too.

`cuda.core` does the same. PyCUDA refuses a Python number, and passes the bytes of a NumPy array that is not wrapped.

A NumPy array is refused by every kind of CuPy kernel, when the launch is reached. numba copies one to the GPU and back,
so there it is no finding.

It is an error only where the launch and the argument's type are [certain](../host-code.md). A launch under a run-time
condition, or with an argument from a parameter's default, gets a warning. One that a test of its arguments' types
guards gets nothing.

A mismatch that may work is a warning too: a zero, an argument that the kernel does not use, or one that it only copies
or takes as bits, such as a hash's seed. There is no finding for 16-bit integers behind a `__nv_bfloat16*`, or for a
view where the kernel has a parameter such as `stride`, `pitch` or `lda`.

In CUDA C++ the compiler checks the types, and two faults are left, each a warning. One is a pointer into ordinary host
memory, such as a `std::vector`'s or `malloc`'s, that the kernel reads or writes; nothing is said if the file registers
host memory or asks for `pageableMemoryAccess`. The other is a known size that does not fit a 32-bit parameter, or an
`int` on its way there.

## Example

```python
import cupy as cp

scale = cp.RawKernel('extern "C" __global__ void scale(float* x, float by) { x[threadIdx.x] *= by; }', "scale")
x = cp.ones(256, dtype=cp.float32)
scale((1,), (256,), (x, 0.5))
```

## Remedy

Pass `cp.float32(0.5)`, an array of the parameter's dtype, and a contiguous one.

## Fix safety

A scalar, or an array that the kernel only reads, is converted at the launch. An array that it writes is changed
where it is made. That fix is marked as changing results, since other code uses the array too. So is one that makes a
view contiguous, or converts an array that may be meant as bits.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from kernelsight.frontends.api import Packing, RawArguments, Subject
from kernelsight.model.findings import Finding, Severity
from kernelsight.model.kernel import Argument, Launch, Related
from kernelsight.model.tree import Function, Node, Variable
from kernelsight.rules.support import cpp_arguments, in_file, propose
from kernelsight.rules.support.launch_findings import graded
from kernelsight.syntax import flow
from kernelsight.syntax.cpp.types import BFLOAT16
from kernelsight.syntax.python.lowering import parse_type

NAME = "argument-mismatch"

_STRIDE = re.compile(r"stride|pitch|(?:^|_)(?:ld_?\w{0,3}|inc_?[a-z]?|step)(?:$|_)", re.IGNORECASE)
_ON_BITS = re.compile(r"(?:[&|^~]|<<|>>)=?|__\w+_as_\w+|__(?:popc|clz|ffs|brev|byte_perm)\w*|atomic(?:CAS|And|Or|Xor)")


def _overflows(argument: Argument, parameter: Variable) -> bool:
    """Whether a wider integer has a value that the parameter cannot hold."""
    given, wanted = parse_type(argument.dtype or ""), parameter.type
    if not argument.is_scalar or argument.bounds is None or not wanted.integer or given.bits <= wanted.bits:
        return False
    return not -(1 << wanted.bits - 1) <= argument.bounds[0] <= argument.bounds[1] <= wanted.largest


def _scalar_fault(argument: Argument, parameter: Variable) -> str:
    given, wanted = parse_type(argument.dtype or ""), parameter.type
    passed = (
        f"is a Python {'float' if given.kind == 'float' else 'int'}, which is passed as {given}"
        if argument.python and given.bits > 8
        else f"is a {given}"
    )
    if wanted.kind == "array":
        return f"{passed}, but `{parameter.name}` is a pointer" if given.kind == "float" else ""
    if not given.bits or not wanted.bits or given == wanted:
        return ""
    if "float" not in (given.kind, wanted.kind) and given.bits >= wanted.bits:
        if argument.bounds and _overflows(argument, parameter):
            return f"is {max(argument.bounds, key=abs):,}, which does not fit the {wanted} `{parameter.name}`"
        return ""
    return f"{passed}, but `{parameter.name}` reads its bytes as {wanted}"


def _array_fault(argument: Argument, parameter: Variable) -> str:
    """Bytes and complex numbers are often read as something else on purpose."""
    given, wanted = parse_type(argument.dtype or ""), parameter.type.element
    if wanted is None:
        if not parameter.type.bits or parameter.type.wide:
            return ""
        if argument.shape == ():
            return f"is an array of no dimensions, so `{parameter.name}` reads its address as {parameter.type}"
        return f"is an array, but `{parameter.name}` is a {parameter.type}"
    if (
        min(given.bits, wanted.bits) <= 8
        or (given.bits == wanted.bits and given.integer == wanted.integer)
        or wanted.kind == "array"
        or (wanted == BFLOAT16 and given.integer and given.bits == 16)
    ):
        return ""
    return f"is an array of {given}, but `{parameter.name}` reads it as {wanted.name or wanted}"


def _is_host_array(argument: Argument) -> bool:
    """A NumPy array that is known to have more than one element."""
    return argument.library == "numpy" and any(extent not in (1, None) for extent in argument.shape or ())


def _host_arrays(subject: Subject, launch: Launch) -> Iterator[Finding]:
    """One whose size is not known may have a single element, which no pointer parameter can use either."""
    is_raw, program = subject.kernel.passing == "bytes", subject.program
    parameters = program.parameters if is_raw and program else []
    packing = subject.can.raw_arguments.packing if subject.can.raw_arguments else Packing()
    for index, argument in enumerate(launch.arguments or ()):
        pointer = any(each.type.kind == "array" for each in parameters[index : index + 1])
        has_axes = argument.library == "numpy" and bool(argument.shape)
        may_be_structure = packing.host_structures and not pointer
        if (_is_host_array(argument) and not may_be_structure) or (has_axes and pointer and not argument.size):
            name = f"`{' '.join(argument.span.text.split())}`" if argument.span else f"Argument {index + 1}"
            message = f"{name} is a NumPy array, {packing.host_array}"
            yield Finding(NAME, "error", in_file(subject, argument.span, launch.span), message)


def _fault(argument: Argument, parameter: Variable) -> str:
    """A NumPy array of one element is passed by value, as a scalar is."""
    if argument.is_scalar or (argument.library == "numpy" and argument.size == 1):
        return _scalar_fault(argument, parameter)
    if argument.library == "numpy" and (
        _is_host_array(argument) or (argument.shape and parameter.type.kind == "array")
    ):
        return ""  # `_host_arrays` has it
    may_be_by_value = argument.library not in ("cupy", "torch", "numba", "pycuda") and all(
        n in (1, None) for n in argument.shape or ()
    )
    if not (argument.library or argument.shape) or (may_be_by_value and parameter.type.kind != "array"):
        return ""
    return _array_fault(argument, parameter)


def _is_strided(argument: Argument) -> bool:
    """Fortran order that was asked for by name is taken as meant."""
    meant = argument.origin and re.search(r"order\s*=|fortran", argument.origin.text)
    return argument.layout == "A" or (
        argument.layout == "F" and sum(n != 1 for n in argument.shape or ()) > 1 and not meant
    )


def _only_read(parameter: Variable) -> bool:
    loads = (use.parent for use in parameter.uses)
    return "const" in parameter.qualifiers or all(
        load and load.kind == "index" and not flow.is_target(load) and load.parent and load.parent.op != "&"
        for load in loads
    )


def _as_bits(element: Node, program: Function) -> bool:
    """Whether a value is taken as a pattern of bits, or is an element that is only copied."""
    parent = element.parent
    if parent and parent.kind == "assign" and parent.op == "=":
        if all(each.kind == "index" and each.type == element.type for each in parent.children):
            return True
        if flow.is_target(element):
            return any(_ON_BITS.fullmatch(each.op) for each in flow.origins(parent.children[1]))
    return any(each.parent and _ON_BITS.fullmatch(each.parent.op) for each in flow.consumers(element, program))


def _may_be_reinterpreted(argument: Argument, parameter: Variable, program: Function) -> bool:
    given, wanted = parse_type(argument.dtype or ""), parameter.type.element
    if wanted is None or argument.is_scalar:
        return False
    users = [use.parent for use in parameter.uses if use.parent]
    if all(each.kind == "cast" for each in users) or (given.bits == wanted.bits == 16 and given.kind == "uint"):
        return True
    elements = (each for each in users if each.kind == "index")
    return wanted.integer and wanted.bits >= given.bits and any(_as_bits(each, program) for each in elements)


def _is_zero(subject: Subject, launch: Launch, index: int) -> bool:
    assert launch.arguments
    callers = subject.can.callers
    if launch.arguments[index].bounds or not callers:
        return launch.arguments[index].bounds == (0, 0)
    places = (each for each in callers.uses.places if each.span == launch.span)
    return {number for place in places for number in place.numbers(index)} == {0}


def _excuse(subject: Subject, program: Function, launch: Launch, index: int) -> str:
    """A sentence on why a launch may work in spite of an argument's type; empty if it cannot."""
    assert launch.arguments
    argument, parameter = launch.arguments[index], program.parameters[index]
    if len(re.findall(rf"\b{parameter.name}\b", program.definition.text)) == 1 and not parameter.uses:
        return "The kernel does not seem to use it."
    wraps = _overflows(argument, parameter) and any(_as_bits(use, program) for use in parameter.uses)
    if wraps or _may_be_reinterpreted(argument, parameter, program):
        return "That is right only if its bits are meant."
    has_the_bytes = parse_type(argument.dtype or "").bits >= parameter.type.bits
    if argument.is_scalar and has_the_bytes and _is_zero(subject, launch, index):
        return "That works only for zero."
    return ""


def _arguments(subject: Subject, raw: RawArguments, program: Function, launch: Launch) -> Iterator[Finding]:
    for index, (argument, parameter) in enumerate(zip(launch.arguments or (), program.parameters, strict=True)):
        scalar, wanted = argument.is_scalar, parameter.type.element or parameter.type
        fault = _fault(argument, parameter)
        excuse = _excuse(subject, program, launch, index) if fault else ""
        if argument.python and raw.packing.python_number:
            fault, excuse = f"is a Python number, {raw.packing.python_number}".rstrip("."), ""
        elif fault and raw.packing.padded and scalar and wanted.integer and "int" in str(argument.dtype):
            excuse = excuse or "That works only where padding supplies the other bytes."
        severity: Severity = "warning" if excuse else "error"
        dtype, title = str(wanted) if fault else None, f"Pass {parameter.name} as {wanted}"
        if (
            not fault
            and parameter.type.kind == "array"
            and _is_strided(argument)
            and argument.library != "numpy"
            and not any(_STRIDE.search(p.name) for p in program.parameters)
        ):
            fault = (
                f"is a view that is not C-contiguous, but `{parameter.name}` gets only its address and ignores "
                "its strides"
            )
            severity, title = "warning", f"Pass {parameter.name} contiguous"
        if not fault:
            continue
        written = not scalar and not _only_read(parameter)
        convertible = scalar != (parameter.type.kind == "array") and not _overflows(argument, parameter)
        convertible &= argument.library != "numpy" and wanted != BFLOAT16 and bool(wanted.bits)
        truncates = wanted.integer and parse_type(argument.dtype or "").kind == "float"
        may_be_meant = not scalar and (severity == "warning" or truncates)
        convert = partial(raw.convert_argument, launch, index, dtype, written)
        fix = propose(title, convert, changes_results=written or may_be_meant)
        name = f"`{' '.join(argument.span.text.split())}`" if argument.span else f"Argument {index + 1}"
        yield Finding(
            NAME,
            severity,
            in_file(subject, argument.span, launch.span),
            f"{name} {fault}. {excuse}".rstrip(),
            proposals=(fix,) * convertible,
        )


def _faults(subject: Subject, raw: RawArguments, program: Function, launch: Launch) -> Iterator[Finding]:
    if launch.arguments is not None and len(launch.arguments) != len(program.parameters):
        few = len(launch.arguments) < len(program.parameters)
        message = (
            f"`{program.name}` has {len(program.parameters)} parameters, and this launch passes "
            f"{len(launch.arguments)}."
        )
        yield Finding(NAME, "error" if few else "warning", in_file(subject, launch.span), message)
    elif launch.arguments:
        yield from _arguments(subject, raw, program, launch)


def _converted(subject: Subject, program: Function, launch: Launch) -> Iterator[Finding]:
    def is_bits(parameter: Variable) -> bool:
        return any(_as_bits(use, program) for use in parameter.uses)

    for argument, fault, related in cpp_arguments.faults(program, launch, is_bits):
        name = f"`{' '.join(argument.span.text.split())}`" if argument.span else "An argument"
        span = in_file(subject, argument.span, launch.span)
        related += (Related(launch.span, "launched here"),) if launch.span and span == subject.kernel.span else ()
        yield Finding(NAME, "warning", span, f"{name} {fault}", related)


def check(subject: Subject) -> Iterator[Finding]:
    if subject.kernel.passing in ("bytes", "generated"):
        yield from graded(subject.kernel.launches, {"types", "caught"}, partial(_host_arrays, subject))
    kernel = subject.kernel
    if kernel.passing == "converted" and kernel.binary and kernel.launches and subject.program:
        yield from graded(kernel.launches, {"limits"}, partial(_converted, subject, subject.program))
    raw = subject.can.raw_arguments
    if not raw or not subject.kernel.binary:
        return
    if not (program := subject.program) or "..." in program.parameter_list.text or "#" in program.parameter_list.text:
        return
    yield from graded(subject.kernel.launches, {"types"}, partial(_faults, subject, raw, program))
