"""Keeps, of a preprocessed file, the declarations that some code reaches by name."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterable, Sequence
from itertools import takewhile

from kernelsight.toolchain.cut.declarations import ALWAYS, Declaration, Kept, Preprocessed, words_in

# The compiler looks these up by itself: for brace lists, range loops, structured bindings, and launches.
_IMPLICIT = {
    "{": ("initializer_list",),
    "auto": ("begin", "end", "tuple_size", "tuple_element"),
    "<<<": ("__cudaPushCallConfiguration", "cudaConfigureCall", "cudaLaunchDeviceV2", "cudaGetParameterBufferV2"),
}
_IN_LIBRARY = "std::"
"""Before a word, it says that the word was met where it can mean a name of the C++ library."""
_OPEN_LIBRARY = "using namespace std"
_QUALIFIED = re.compile(r"::\s*(?:template\s+)?(\w+)")
_OPENS_LIBRARY = re.compile(r"using\s+namespace\s+(?:::)?std\s*;")
_SUFFIX = re.compile(r"(?:\b\d[\d.]*|[\"'])(_\w+)")


def _mentions(code: str, in_library: bool) -> frozenset[str]:
    words = words_in(code) | {f'""{suffix}' for suffix in _SUFFIX.findall(code)}
    implicit = {name for sign, names in _IMPLICIT.items() if sign in code for name in names}
    qualified = words if in_library else _QUALIFIED.findall(code)
    words |= implicit | {_IN_LIBRARY + word for word in (*qualified, *implicit)}
    return frozenset(map(sys.intern, words | {_OPEN_LIBRARY} if _OPENS_LIBRARY.search(code) else words))


def _kept(declaration: Declaration, prototype: bool) -> Kept:
    if prototype not in declaration.kept:
        source = declaration.source(prototype)
        placed = source and declaration.text.marker(declaration.start) + source
        declaration.kept[prototype] = Kept(placed, _mentions(source, declaration.in_library))
    return declaration.kept[prototype]


class _Reach:
    """Every overload of a name is kept, as any could be the one that is called. The exceptions cannot be: those in
    a namespace that nothing names, those for a class that nothing names, and the C++ library's where nothing
    qualifies the name.
    """

    def __init__(self, texts: Sequence[Preprocessed]) -> None:
        self._texts = texts
        self._by_name: dict[str, list[Declaration]] = {}
        self._words: set[str] = set()
        self._pending: list[str] = []
        self._waiting: dict[str, list[tuple[Declaration, str]]] = {}
        """By a word that has not been reached, each with the name that led to it."""
        self._overloads: dict[str, list[Declaration]] = {}
        """By name, the functions that wait only for a class."""
        self._declared: set[tuple[str, tuple[str, ...] | None]] = set()
        """The names of kept functions: each with its namespace, and with None."""
        self._imported: set[str] = set()
        """The names in using-declarations, which need something to name."""
        self._classes: dict[tuple[str, tuple[str, ...]], str] = {}
        self.kept: dict[Declaration, bool] = {}
        """With whether its prototype is enough."""

    def _named(self, name: str) -> list[Declaration]:
        if name not in self._by_name:
            self._by_name[name] = [each for text in self._texts for each in text.by_name.get(name, ())]
        return self._by_name[name]

    def _class_of(self, word: str, root: tuple[str, ...]) -> str:
        """The class or enum that a word surely stands for in an outermost namespace, or else nothing."""
        if (word, root) not in self._classes:
            self._classes[word, root] = ""
            # A deduction guide has its class's name.
            named = [each for each in self._named(word) if not each.owner and each.kind != "function"]
            meanings = {
                word if each.kind in ("record", "specialisation") and word == each.names[0] else each.alias_of
                for each in [each for each in named if each.scope.names[:1] == root] or named
                if not each.is_using
            }
            meaning = meanings.pop() if len(meanings) == 1 and word else ""
            self._classes[word, root] = meaning if meaning in ("", word) else self._class_of(meaning, root)
        return self._classes[word, root]

    def _mention(self, words: frozenset[str]) -> None:
        if _OPEN_LIBRARY in words and _OPEN_LIBRARY not in self._words:
            self._pending += (word for word in self._waiting if word.startswith(_IN_LIBRARY))
        self._pending += words - self._words
        self._words |= words

    def _classes_of(self, declaration: Declaration) -> set[str]:
        if declaration.kind not in ("function", "specialisation") or declaration.owner:
            return set()
        return {self._class_of(each, declaration.scope.names[:1]) for each in declaration.types_in_signature} - {""}

    def _consider(self, declaration: Declaration, name: str) -> None:
        if declaration in self.kept:
            return
        around = (*declaration.scope.names, declaration.owner)
        lacking = next((word for word in around if word not in self._words), None)
        if lacking is None:
            classes = self._classes_of(declaration)
            lacking = min(classes - self._words, default=None)
            by_argument = classes and declaration.kind == "function"
            if declaration.in_library and declaration.host_only and name == ALWAYS and not classes:
                return  # an operator for any temporary stream
            hidden = declaration.in_library and name and _OPEN_LIBRARY not in self._words
            if hidden and _IN_LIBRARY + name not in self._words and (lacking or not by_argument):
                self._waiting.setdefault(_IN_LIBRARY + name, []).append((declaration, name))
                if not by_argument:
                    return
            elif lacking and by_argument:
                self._overloads.setdefault(name, []).append(declaration)
        if lacking is None:
            self._keep(declaration)
        else:
            self._waiting.setdefault(lacking, []).append((declaration, name))

    def _keep(self, declaration: Declaration, whole: bool = False) -> None:
        if declaration in self.kept:
            return
        # The toolkit declares some of the host library's own functions for the device.
        rivals = (each for name in declaration.names for each in self._named(name) if each.kind == "function")
        prototype = declaration.host_only and not whole and all(each.host_only or each.body for each in rivals)
        self.kept[declaration] = prototype
        if declaration.kind == "function":
            self._declared.update((declaration.names[0], each) for each in (declaration.scope.names, None))
        elif declaration.is_using:
            self._imported.update(declaration.names)
        self._mention(_kept(declaration, prototype).mentions)

    def _keep_lone_overloads(self) -> None:
        """With no other overload, a call converts its argument to the class."""
        for name in sorted(self._overloads.keys() - {ALWAYS}):
            alone = (name, None) not in self._declared
            for each in list(self._overloads[name]) if alone or name in self._imported else ():
                if alone or (name, each.scope.names) not in self._declared:
                    self._keep(each)

    def follow(self, code: str, whole: Iterable[Declaration]) -> None:
        self._words.update((ALWAYS,), *(text.inline_namespaces for text in self._texts))
        self._pending.append(ALWAYS)
        self._mention(_mentions(code, False))
        for declaration in whole:
            self._keep(declaration, whole=True)
            self._mention(frozenset((*declaration.names, *declaration.scope.names)))
        while self._pending:
            word = self._pending.pop()
            for declaration, name in (*((each, word) for each in self._named(word)), *self._waiting.pop(word, ())):
                self._consider(declaration, name)
            if not self._pending:
                self._keep_lone_overloads()


def with_users(texts: Sequence[Preprocessed], edited: Collection[str], redeclared: Collection[str]) -> set[Declaration]:
    """What must be compiled whole to check edits to some functions.

    That is those functions, what uses one whose head has changed, and what instantiates a template among all these.
    """
    found = {each for text in texts for name in edited for each in text.by_name.get(name, ())}
    searched: set[str] = set()
    while names := {*redeclared, *(name for each in found if each.is_template for name in each.names)} - searched:
        searched |= names
        used = re.compile(rf"\b(?:{'|'.join(map(re.escape, filter(None, names)))})\b")
        found |= {each for text in texts for each in text.declarations if used.search(text.text, each.start, each.end)}
    return found


def cut(texts: Sequence[Preprocessed], code: str, whole: Iterable[Declaration] = ()) -> str:
    """What `code` and the `whole` declarations reach, each at its own file and line, and then `code` itself."""
    reach = _Reach(texts)
    reach.follow(code, whole)
    order = {text: at for at, text in enumerate(texts)}
    lines: list[str] = []
    opened: tuple[str, ...] = ()
    for declaration in sorted(reach.kept, key=lambda each: (order[each.text], each.start, each.end)):
        wanted = declaration.scope.openings
        shared = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(opened, wanted, strict=False))))
        lines += ["}"] * (len(opened) - shared) + [f"{opening} {{" for opening in wanted[shared:]]
        lines.append(_kept(declaration, reach.kept[declaration]).text)
        opened = wanted
    return "\n".join([*lines, "}" * len(opened), '# 1 "kernelsight-references"', code, ""])
