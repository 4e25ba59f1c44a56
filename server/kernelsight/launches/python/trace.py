"""Follows a file's host code to every place where it makes or launches a kernel."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable
from dataclasses import replace

from kernelsight.launches.python import arrays, certainty, mentions
from kernelsight.launches.python.budget import CALLING_STATEMENT_STEPS, STATEMENT_STEPS
from kernelsight.launches.python.callers import Caller, entry_points, files_using, leading_to, named_in
from kernelsight.launches.python.conditions import ALL_GUARDS, Condition, Conditions
from kernelsight.launches.python.interpreter import Interpreter
from kernelsight.launches.python.needs import needed_frames
from kernelsight.launches.python.operators import has_gap, items
from kernelsight.launches.python.opt_ins import note_opt_ins
from kernelsight.launches.python.project import Project
from kernelsight.launches.python.values import (
    AnyArguments,
    Class,
    Function,
    Instance,
    Site,
    Symbol,
    Value,
    describe,
    is_known,
    unknown,
    wrapped_function,
)
from kernelsight.model.kernel import Argument
from kernelsight.model.snapshot import Snapshot
from kernelsight.model.text import Source, Span
from kernelsight.syntax.python.module import PythonSyntaxError, span_of

MAX_LAUNCHING_FILES = 8
CALLER_STEPS = 5_000
"""For a function that nothing calls, and that leads to kernels only through others: it tells little."""
OTHER_FILE_STEPS = 15_000
NEAR_STEPS = 30_000
"""What the first of the other files may use together, in the first reading."""
# For the files that reach a launch through others: in all, of one file's callers, and costly ones that tell nothing.
MAX_DISTANT_FILES, MAX_CALLERS, MAX_FRUITLESS = 12, 5, 2
DISTANT_STEPS, DISTANT_ROUNDS = 40_000, 1
UNLAUNCHED = 100
"""What a kernel with no launch in view counts as lacking."""
MAX_REREADINGS = 4
"""What was skipped and is needed may itself need more that was skipped."""


def _kernel_names(run: Interpreter, source: Source) -> set[str]:
    scopes = [run.scopes[source.path], *(each.scope for each in run.classes if each.scope.source == source)]

    def holds_kernel(value: Value) -> bool:
        inside = list(value.values()) if isinstance(value, dict) else value if isinstance(value, list | tuple) else []
        return any(map(run.is_watched, (value, *inside[:64])))

    return {name for scope in scopes for name, value in scope.values.items() if holds_kernel(value)}


def _explore(run: Interpreter, source: Source, names: set[str]) -> set[str]:
    """Read a module, then call, with unknown arguments, the functions that lead to kernels and were not reached."""
    tree, run.program = run.tree(source), source.path
    run.important.update(leading_to(tree, names))
    run.read(source, "__main__")
    names = names | _kernel_names(run, source)
    leading = leading_to(tree, names)
    run.important.update(leading)
    entered: set[ast.AST] = set()
    for node in leading * 2:  # a nested function is defined only once its parent has been read
        escaped = run.forgetting.escaped.get(node)
        function = run.functions.get(node)
        if function is None or node in entered or (node in run.calls.entered and not escaped):
            continue
        if any(wrapped_function(event) is function for event in run.events):
            continue
        entered.add(node)
        first = (run.first or run).calls
        is_direct = bool(named_in(tree)[node] & names)
        if run.wary and not is_direct and node in first.entered and node not in first.eventful:
            continue
        # What else calls a function that has escaped is not known, nor whether anything does.
        condition = Condition() if escaped and node not in first.entered_blindly else None
        if run.wary and not escaped and _is_avoided(run, tree, node):
            condition = Condition(guards=ALL_GUARDS)
        with run.within(STATEMENT_STEPS if is_direct else CALLER_STEPS):
            enter_blindly(run, function, condition)
    for inner in [each for each in run.functions.values() if each.scope.source == source and each.scope.function]:
        if inner.node not in run.calls.entered and _launches_from_closure(run, inner):
            with run.within(CALLER_STEPS):
                enter_blindly(run, inner, Condition(guards=ALL_GUARDS) if run.wary else None)
    reaching = names | {each.name for each in leading}
    for each in [each for node, each in run.forgetting.escaped.items() if isinstance(node, ast.Lambda)]:
        found = mentions.of(each.node)
        if each.scope.source == source and reaching & (found.names | found.attributes):
            with run.within(CALLER_STEPS):
                enter_blindly(run, each, Condition())
    return names


def _launches_from_closure(run: Interpreter, function: Function) -> bool:
    """Whether a function that a factory returns holds `kernel[grid, block](...)` for one of the factory's kernels."""
    callees = (each.func for each in ast.walk(function.node) if isinstance(each, ast.Call))
    names = (each.value.id for each in callees if isinstance(each, ast.Subscript) and isinstance(each.value, ast.Name))
    return any((owner := function.scope.owner(name)) and run.is_watched(owner.values.get(name)) for name in names)


def _is_avoided(run: Interpreter, tree: ast.Module, function: ast.FunctionDef) -> bool:
    """Whether code that was read calls a function which was not reached, so that a test keeps the program from it."""
    if function.name not in mentions.changes(tree).called:
        return False
    read = (each for each in tree.body if not isinstance(each, ast.FunctionDef | ast.ClassDef))
    return any(function.name in mentions.of(each).names for each in read) or any(
        function.name in named for each, named in named_in(tree).items() if each in run.calls.entered
    )


def enter_blindly(
    run: Interpreter, function: Function, condition: Condition | None = None, defaults: bool = True
) -> None:
    """Read a call of a function or method whose arguments are unknown. The first reading may take its defaults."""
    site = Site(function.scope.source, function.node)
    owner = next((each for each in run.classes if each.scope is function.scope), None)
    arguments: list[Value] = [AnyArguments("unknown", "its caller is not known")] if run.wary else []

    def keywords(called: Value) -> dict[str, Value]:
        if run.wary:
            return {"**": unknown("its caller is not known")}
        objects = run.likely.annotated(called, site) if isinstance(called, Function) else {}
        return objects if defaults else objects | {"**": unknown("its caller is not known")}

    run.calls.entered_blindly.add(function.node)
    run.sharing.enter()
    run.conditions = Conditions()
    with run.doubting(condition) if condition else contextlib.nullcontext():
        if owner and "staticmethod" not in function.marks:
            given = keywords(owner.find("__init__"))
            made = None if "classmethod" in function.marks else run.calls.construct(owner, arguments, given, site)
            function = replace(function, receiver=made or owner)
            if run.wary:
                _share(run, owner, made)
            elif made:
                run.likely.note_unseen(made)
        run.calls.enter(function, arguments, keywords(function), site)


def _share(run: Interpreter, owner: Class, instance: Instance | None) -> None:
    """A method's object may have been used before, and may be of a subclass."""
    derived = [each for each in run.classes if owner in each.order[1:]]
    run.forgetting.volatile(owner.scope, {name for each in derived for name in each.scope.values})
    if instance:
        instance.shared = True
        instance.forgotten |= any(
            each.find("__init__") is not owner.find("__init__") or each.fields for each in derived
        )


def _concerns(event: Symbol, source: Source) -> bool:
    """Whether a call stands in a file, or is of a kernel that is made or written there."""
    calls = [each for each in certainty.chain(event) if each.site]
    functions = filter(None, map(wrapped_function, calls))
    return any(e.site and e.site.source == source for e in calls) or any(f.scope.source == source for f in functions)


def _visit(run: Interpreter, source: Source, caller: Caller, steps: int = OTHER_FILE_STEPS) -> bool:
    """Read another file, and say whether it made or launched a kernel of `source`."""
    run.sharing.enter()
    run.callers.add(caller.source.path)
    count = len(run.events)
    with run.within(steps), contextlib.suppress(PythonSyntaxError):
        _explore(run, caller.source, set(caller.names))
    return any(_concerns(each, source) for each in run.events[count:])


def _own_kernels(run: Interpreter, source: Source) -> set[str]:
    return {name for name in _kernel_names(run, source) if _made_in(run.scopes[source.path].values.get(name), source)}


def _follow(run: Interpreter, source: Source, words: set[str]) -> list[Caller]:
    """Read a file, then the others that name its kernels or their factories. Returns those that launched any."""
    _explore(run, source, words)
    own = _own_kernels(run, source)
    own |= {each.name for each in leading_to(run.tree(source), words) if each.name not in ("main", "__init__")}
    made = any(event.site and event.site.source == source for event in run.events)
    others = run.project.mentioning(own) if own and made else []
    callers = (Caller(each, frozenset(own)) for each in others[:MAX_LAUNCHING_FILES])
    end = run.steps.steps + NEAR_STEPS
    return [each for each in callers if _visit(run, source, each, max(OTHER_FILE_STEPS, end - run.steps.steps))]


def _untyped(value: Value, depth: int = 0) -> int:
    """How many of a launch's arguments have no known type."""
    if isinstance(value, tuple | list) and depth < 4:
        return sum(_untyped(each, depth + 1) for each in value[:64])
    data = describe(value)
    return 0 if is_known(value) or (data and data.dtype and data.shape is not None) else 1


def _lacking(run: Interpreter, source: Source) -> int:
    """The same for the best launch of each of a file's kernels, together."""
    best: dict[ast.AST, int] = {}
    for event in run.events:
        made = [each for each in certainty.chain(event) if each.op == "call" and each.site]
        kernel = next((each for each in made if wrapped_function(each)), made[-1] if made else None)
        if kernel is None or kernel.site is None or kernel.site.source != source or _is_decorator(kernel):
            continue
        function = wrapped_function(kernel)
        is_launch = event is not kernel and event.parts[0].op != "attribute"
        missing = _untyped((*event.parts[1:], *event.keywords.values())) if is_launch else UNLAUNCHED
        if kernel.parts[0].keywords.get("device") is not True:
            place = function.node if function else kernel.site.node
            best[place] = min(missing, best.get(place, UNLAUNCHED))
    return sum(best.values())


def _follow_callers(run: Interpreter, source: Source, words: set[str]) -> tuple[list[Caller], list[Symbol]]:
    """While a launch lacks types, read the callers of its function, then their callers, within a budget.

    Returns the files that are worth a wary reading too, and the events of the others.
    """
    lacking, limit, fruitless = _lacking(run, source), run.steps.steps + DISTANT_STEPS, 0
    pending, seen = [Caller(source, frozenset(words | _own_kernels(run, source)))], {source.path}
    cheap: list[Caller] = []
    unchecked: list[Symbol] = []
    run.launch_rounds = DISTANT_ROUNDS
    for inner in (each for each in pending if lacking and each.source.path in run.trees):
        public, methods = entry_points(run.tree(inner.source), inner.names)
        public |= _own_kernels(run, source) if inner.source is source else set()
        names = frozenset({*public, *methods, *inner.names} - words)
        for found in [each for each in files_using(run.project, inner.source, public) if each.path not in seen][
            :MAX_CALLERS
        ]:
            if not lacking or fruitless >= MAX_FRUITLESS or len(seen) > MAX_DISTANT_FILES or run.steps.steps > limit:
                return cheap, unchecked
            seen.add(found.path)
            caller, steps, count = (
                Caller(run.project.snapshot.read(found.path) or found, names),
                run.steps.steps,
                len(run.events),
            )
            pending.append(caller)
            eventful = _visit(run, source, caller, CALLING_STATEMENT_STEPS)
            is_cheap = run.steps.steps - steps < CALLER_STEPS
            if eventful and is_cheap:
                cheap.append(caller)
            else:
                unchecked += run.events[count:]
            before, lacking = lacking, _lacking(run, source)
            fruitless += lacking >= before and not is_cheap
    return cheap, unchecked


def _is_decorator(event: Symbol) -> bool:
    return not wrapped_function(event) and event.callee.endswith(("jit", "rawkernel"))


def _is_use(event: Symbol) -> bool:
    """Whether an event does more than make a numba kernel."""
    return not wrapped_function(event) and not event.callee.endswith(("jit", "rawkernel"))


def trace(source: Source, snapshot: Snapshot, watches: Callable[[str], bool], words: set[str]) -> Interpreter:
    """`words` are the last parts of the names that `watches` accepts. Raises PythonSyntaxError and Cancelled."""
    project = Project(snapshot, source.path)
    others = _follow(run := Interpreter(project, watches), source, words)
    for _ in range(MAX_REREADINGS):
        if not (more := needed_frames(run, (each for each in run.events if _concerns(each, source)))):
            break
        others = _follow(run := Interpreter(project, watches, {*run.needed, *more}), source, words)
    distant, unchecked = _follow_callers(run, source, words)
    if any(map(_is_use, run.events)) or (run.events and "lambda" in source.text):
        _explore(wary := Interpreter(project, watches, run.needed, run), source, words)
        for caller in (*others, *distant):
            wary.launch_rounds = DISTANT_ROUNDS if caller in distant else wary.launch_rounds
            _visit(wary, source, caller)
        certainty.pair(run.events, wary.events, wary.defaults, set(unchecked))
        note_opt_ins(run)
    return run


def _made_in(value: Value, source: Source) -> bool:
    return not isinstance(value, Symbol) or (value.site is not None and value.site.source == source)


def dimensions(value: Value) -> tuple[int, ...] | None:
    """A grid or a block."""
    extents = [arrays.as_int(each) for each in items(value) or [value]]
    known = tuple(extent for extent in extents if extent is not None and extent > 0)
    return known if len(known) == len(extents) else None


def has_zero(value: Value) -> bool:
    """Whether a grid or a block has an extent of 0."""
    return any(arrays.as_int(each) == 0 for each in items(value) or [value])


def at_least_one(value: Value) -> Value:
    """A grid or a block as CuPy launches it."""
    listed = items(value)
    return value if listed is None else tuple(1 if arrays.as_int(each) == 0 else each for each in listed)


def shared_bytes(call: Symbol, value: Value) -> int | None:
    """Dynamic shared memory, given the argument for it or None."""
    if value is None:
        return None if "**" in call.keywords or has_gap(call.parts) else 0
    return arrays.as_int(value)


def part_span(site: Site | None, node: ast.AST | None) -> Span | None:
    return span_of(site.source, node) if site and node else None


def arguments(values: Value, site: Site | None, nodes: list[ast.expr]) -> tuple[Argument, ...] | None:
    """A launch's arguments, with their text where each is written out."""
    listed = items(values)
    if listed is None:
        return None
    plain = len(nodes) == len(listed) and not any(isinstance(node, ast.Starred) for node in nodes)
    return tuple(
        replace(describe(value) or Argument(), span=part_span(site, nodes[at]) if plain else None)
        for at, value in enumerate(listed)
    )
