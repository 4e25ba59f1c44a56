"""What surrounds a place in C++ text: namespaces, local declarations and conditionals."""

from __future__ import annotations

import re
from collections.abc import Iterator

from kernelsight.syntax.cpp.declarations import take_apart
from kernelsight.syntax.cpp.text import DIRECTIVE, Syntax, find, masked, parse, words

_NAMED = ("namespace_definition", "struct_specifier", "class_specifier")
_DECLARING = ("declaration", "parameter_declaration", "optional_parameter_declaration", "field_declaration")
_NAMING = ("for_range_loop", "enumerator", "structured_binding_declarator", "lambda_capture_initializer")
_LOCAL_SCOPES = frozenset(
    "compound_statement for_statement for_range_loop if_statement while_statement switch_statement"
    " function_definition lambda_expression template_declaration field_declaration_list parameter_list".split()
)


def _around(text: str, offset: int) -> Iterator[Syntax]:
    """From the innermost."""
    node = parse(text).descendant_for_byte_range(offset, offset + 1)
    while node:
        yield node
        node = node.parent


def scope_at(text: str, offset: int) -> tuple[str, ...]:
    """The namespaces and classes around a place, with those that qualify its function's name."""
    parts: list[str] = []
    for node in _around(text, offset):
        if node.type in _NAMED:
            parts[:0] = words(node.child_by_field_name("name")).partition("<")[0].split("::")
        elif node.type == "function_definition":
            parts[:0] = re.sub(r"<.*?>", "", words(take_apart(node.child_by_field_name("declarator")).name)).split(
                "::"
            )[:-1]
    return tuple(filter(None, parts))


def _scope_of(declaration: Syntax) -> Syntax | None:
    """None at namespace scope. A parameter of a function with a body belongs to all of it."""
    node = declaration if declaration.type == "for_range_loop" else declaration.parent
    while node and node.type not in _LOCAL_SCOPES:
        node = node.parent
    owner = node.parent if node and node.type == "parameter_list" else None
    while owner and owner.type.endswith("declarator"):
        owner = owner.parent
    return owner if owner and owner.type in ("function_definition", "lambda_expression") else node


def declared_locally(text: str, offset: int, name: str) -> bool:
    """Whether a name, at a place, is that of a local, a parameter or a member."""
    outermost = [node for node in _around(text, offset) if node.type in _LOCAL_SCOPES][-1:]
    for node in (each for root in outermost for each in find(root, *_DECLARING, *_NAMING)):
        declarators = node.children_by_field_name("declarator")
        named = [take_apart(each).name for each in declarators] + [node.child_by_field_name("name")]
        named += node.named_children if node.type == "structured_binding_declarator" else []
        named += node.named_children[:1] if node.type == "lambda_capture_initializer" else []
        for declared in (each for each in named if words(each) == name and each):
            scope = _scope_of(node)
            known = declared.start_byte <= offset or node.type == "field_declaration"
            if scope and known and scope.start_byte <= offset < scope.end_byte:
                return True
    return False


def conditions_at(text: str, offset: int) -> list[str]:
    """The tests of each `#if` that is open at a place, and of its branches so far. A header's guard is left out."""
    groups: list[list[str]] = []
    for found in DIRECTIVE.finditer(masked(text, strings=False), 0, offset):
        test = found[2].strip()
        if found[1].startswith("if"):
            guard = found[1] == "ifndef" and re.match(
                rf"\s*#\s*define\s+{re.escape(test)}[ \t]*\n", text[found.end() :]
            )
            groups.append([] if guard else [test])
        elif found[1].startswith("el") and groups:
            groups[-1].append(test)
        elif found[1] == "endif" and groups:
            groups.pop()
    return [test for group in groups for test in group]
