"""The user's classes: construction, attributes, and what their special methods leave unknown."""

from __future__ import annotations

import ast
from dataclasses import replace
from typing import TYPE_CHECKING

from kernelsight.launches.python import mentions
from kernelsight.launches.python.operators import has_gap
from kernelsight.launches.python.values import (
    MISSING,
    Class,
    Field,
    Function,
    Instance,
    Scope,
    Site,
    Symbol,
    Value,
    decorator_name,
    is_known,
    library_name,
    unknown,
    wrapped_function,
)

if TYPE_CHECKING:
    from kernelsight.launches.python.interpreter import Interpreter

_DATACLASS = "dataclasses.dataclass"
_PLAIN_DECORATORS = (_DATACLASS, "functools.total_ordering", "typing.final")
_PLAIN_BASES = "builtins.object abc.ABC typing.NamedTuple typing.Protocol torch.nn.Module unittest.TestCase".split()
_FOLLOWED = ("__init__", "__post_init__", "__call__", "__enter__", "__exit__")
_INTERCEPTING = ("__new__", "__setattr__", "__getattribute__")


def _has_foreign_base(kind: Class) -> bool:
    bases = (base for each in kind.order for base in each.bases if not isinstance(base, Class))
    return any(library_name(base) not in _PLAIN_BASES for base in bases)


class Objects:
    def __init__(self, interpreter: Interpreter) -> None:
        self._run = interpreter

    def define(self, node: ast.ClassDef, scope: Scope) -> Class:
        run, inner = self._run, Scope(scope.source, scope, is_class=True)
        run.statements.block(node.body, inner)
        kind = Class(node, inner, tuple(run.evaluate.sequence(node.bases, scope)))
        decorators = [run.evaluate(each, scope) for each in node.decorator_list]
        marker = next((each for each in decorators if decorator_name(each) == _DATACLASS), None)
        if marker is not None or "typing.NamedTuple" in map(library_name, kind.bases):
            kind.fields = self._fields(kind, marker is not None and marker.keywords.get("kw_only") is True)
        special = {name: each for name, each in inner.values.items() if name.startswith("__") and name not in _FOLLOWED}
        kind.opaque = (
            any(each.opaque for each in kind.order)
            or any(decorator_name(each) not in _PLAIN_DECORATORS for each in decorators)
            or (marker is not None and marker.keywords.get("init", True) is not True)
            or any("ABCMeta" not in ast.unparse(each) for each in node.keywords)
            or any(name in special for name in _INTERCEPTING)
            or any(isinstance(each, Function) and mentions.has_effects(each.node) for each in special.values())
        )
        run.classes.append(kind)
        if kind.opaque:
            run.forgetting.forget((kind, *decorators))
        return kind

    def _fields(self, kind: Class, by_keyword: bool) -> dict[str, Field]:
        """Those of a dataclass or a named tuple, the inherited ones first."""
        found = {name: each for base in reversed(kind.order[1:]) for name, each in (base.fields or {}).items()}
        for statement in kind.node.body:
            if not isinstance(statement, ast.AnnAssign) or not isinstance(statement.target, ast.Name):
                continue
            name, annotation = statement.target.id, ast.unparse(statement.annotation)
            if "KW_ONLY" in annotation:
                by_keyword = True
            elif "ClassVar" not in annotation:
                default = kind.find(name)
                written = isinstance(default, Symbol) and default.callee == "dataclasses.field"
                options = default.keywords if written else {"default": default}
                found[name] = Field(
                    options.get("default", MISSING),
                    options.get("default_factory", MISSING),
                    passed=options.get("init") is not False,
                    by_keyword=options.get("kw_only", by_keyword) is True,
                    kept="InitVar" not in annotation,
                )
                if written:
                    kind.scope.assign(name, options.get("default", unknown(f"`{name}` has no default")))
        return found

    def construct(self, kind: Class, arguments: list[Value], keywords: dict[str, Value], site: Site) -> Instance:
        run, instance = self._run, Instance(kind)
        maker = next((each for each in kind.order if each.fields is not None or "__init__" in each.scope.values), None)
        if kind.opaque:
            run.forgetting.forget(instance)
        if maker and "__init__" in maker.scope.values:
            run.calls.call(self.bind(maker.scope.values["__init__"], instance, site), arguments, keywords, site)
        elif maker:
            self.initialise(instance, maker, arguments, keywords, site)
        elif arguments or keywords:  # a library makes the fields, and may convert them
            names = [ast.unparse(each.target) for each in kind.node.body if isinstance(each, ast.AnnAssign)]
            instance.attributes |= dict(zip(names, arguments, strict=False)) | keywords
            instance.forgotten = run.wary and bool(instance.attributes.keys() - {"**"})
            run.forgetting.forget((*arguments, *keywords.values()))
        return instance

    def initialise(
        self, instance: Instance, maker: Class, arguments: list[Value], keywords: dict[str, Value], site: Site
    ) -> None:
        """The `__init__` that a dataclass or a named tuple is given."""
        fields = maker.fields or {}
        positional = [name for name, each in fields.items() if each.passed and not each.by_keyword]
        spread = has_gap(arguments) or "**" in keywords
        given = ({} if has_gap(arguments) else dict(zip(positional, arguments, strict=False))) | keywords
        values = {}
        for name, each in fields.items():
            value = given.get(name, MISSING)
            if value is MISSING and not (spread and each.passed and (self._run.wary or arguments or len(keywords) > 1)):
                value = each.default if each.factory is MISSING else self._run.calls.call(each.factory, [], {}, site)
            if value is MISSING and each.passed:
                value = unknown(f"it depends on the field `{name}` of `{maker.node.name}`", site)
                self._run.forgetting.forget((*arguments, *keywords.values()))
                self._run.note_default(value, name, () if each.default is MISSING else arguments)
            values[name] = value
        for name, value in values.items():
            if fields[name].kept and value is not MISSING:
                self.set(instance, name, value, site)
        if (after := instance.kind.find("__post_init__")) is not MISSING:
            passed = [value for name, value in values.items() if not fields[name].kept]
            self._run.calls.call(self.bind(after, instance, site), passed, {}, site)

    def _is_descriptor(self, member: Value) -> bool:
        if isinstance(member, Instance):
            return any(member.kind.find(name) is not MISSING for name in ("__get__", "__set__"))
        made = isinstance(member, Symbol) and member.op == "call" and member.data is None
        return made and not self._run.is_watched(member) and member.callee not in ("numpy.dtype", "cupy.dtype")

    def bind(self, member: Value, through: Instance | Class, site: Site | None) -> Value:
        """A member of a class, as an attribute gives it."""
        run = self._run
        if run.wary and self._is_descriptor(member):
            run.forgetting.forget((through, member))
            return unknown("a descriptor gives it", site, sources=(through, member))
        if (inner := wrapped_function(member)) and not run.is_watched(member) and isinstance(through, Instance):
            member = member if "numba" in decorator_name(member.parts[0]) else inner
        if not isinstance(member, Function) or "staticmethod" in member.marks:
            return member
        if "classmethod" in member.marks:
            return replace(member, receiver=through.kind if isinstance(through, Instance) else through)
        if isinstance(through, Class):
            return member
        bound = replace(member, receiver=through)
        if not site or not member.marks & {"property", "cached_property"}:
            return bound
        value = run.calls.call(bound, [], {}, site)
        if "cached_property" in member.marks:
            through.attributes[member.name] = run.join(unknown("it is cached"), value, site) if run.wary else value
        return value

    def get(self, holder: Instance | Class, name: str, site: Site | None) -> Value:
        """MISSING if nothing that was read sets it."""
        run, kind = self._run, holder.kind if isinstance(holder, Instance) else holder
        member = kind.find(name)
        own = holder.attributes.get(name, MISSING) if isinstance(holder, Instance) else MISSING
        if own is not MISSING and not (run.wary and isinstance(member, Instance) and self._is_descriptor(member)):
            return run.sharing.attribute(holder, name, own) if run.wary else own
        if member is MISSING or not run.wary or isinstance(member, Function) or self._is_descriptor(member):
            return self.bind(member, holder, site)
        if _has_foreign_base(kind) and is_known(member):  # an enum, for one, makes something else of it
            return unknown(f"a library's class decides what `{name}` is", site, sources=(member,))
        return run.sharing.attribute(holder, name, member)

    def set(self, holder: Instance | Class, name: str, value: Value, site: Site, perhaps: bool = False) -> None:
        run = self._run
        if isinstance(holder, Class):
            weak = perhaps or run.doubted(holder.scope)
            holder.scope.assign(name, run.perhaps(holder.find(name), value, site, holder.scope) if weak else value)
            return
        member = holder.kind.find(name)
        if isinstance(member, Function) and member.setter and not perhaps:
            run.calls.call(replace(member.setter, receiver=holder), [value], {}, site)
            return
        if run.wary and (self._is_descriptor(member) or getattr(member, "setter", None)):
            run.forgetting.forget(holder)
        if holder.forgotten:
            run.forgetting.forget(value)
        if perhaps or run.doubted(holder):
            inherited = member if run.wary or is_known(member) else MISSING
            if run.wary and member is MISSING and holder.kind.find("__getattr__") is not MISSING:
                inherited = unknown("`__getattr__` gives it", site)
            value = run.perhaps(holder.attributes.get(name, inherited), value, site, holder)
        holder.attributes[name] = value

    def inherited(self, receiver: Instance | Class, method: Function, name: str, site: Site) -> Value:
        """`super().name` in a method, or MISSING where a library's class has it."""
        order = (receiver.kind if isinstance(receiver, Instance) else receiver).order
        position = next((at for at, each in enumerate(order) if each.scope is method.scope), None)
        if position is None:
            return unknown("its class is not known", site, sources=(receiver,))
        for kind in order[position + 1 :]:
            if name in kind.scope.values:
                return self.bind(kind.scope.values[name], receiver, site)
            if name == "__init__" and kind.fields is not None:
                return Symbol("attribute", name, (receiver, kind), site=site)
        return MISSING if name == "__init__" else unknown(f"a library's class has `{name}`", site, sources=(receiver,))
