"""Translates messages between an editor, which speaks of a notebook's cells, and the handlers, which see one document.

That document has the notebook's URI, and the text of `model.cells`. A cell's lines stand in it as they are, so only
URIs, line numbers and versions differ. The messages are taken as JSON, which serves requests of every kind.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Json = Any
_LINE_END = 2**31 - 1
"""As a character, the protocol takes it for the end of its line."""
_OPAQUE = ("data", "text", "html")


class PlacedCell(NamedTuple):
    uri: str
    version: int
    first: int
    last: int
    """Its lines in the document."""
    is_code: bool


@dataclass
class Layout:
    """Where the cells of one open notebook stand in its document."""

    uri: str
    cells: Sequence[PlacedCell] = ()
    published: dict[str, tuple[int, bool]] = field(default_factory=dict)
    """For each cell that was sent diagnostics: for which version, and whether there were any."""

    def at(self, line: int) -> PlacedCell:
        """The line above a cell counts to the cell before."""
        return next((each for each in reversed(self.cells) if each.first <= line), self.cells[0])


class Asked(NamedTuple):
    """The cell that a request is about."""

    layout: Layout
    uri: str

    @property
    def cell(self) -> PlacedCell | None:
        """None once it is deleted."""
        return next((each for each in self.layout.cells if each.uri == self.uri), None)


def _is_position(value: Json) -> bool:
    return isinstance(value, dict) and value.keys() == {"line", "character"} and type(value["line"]) is int


def _lowered(value: Json, cell: PlacedCell) -> Json:
    """With each position counted from the start of a cell, and kept within it."""
    if _is_position(value):
        if value["line"] < cell.first:
            return {"line": 0, "character": 0}
        character = value["character"] if value["line"] <= cell.last else _LINE_END
        return {"line": min(value["line"], cell.last) - cell.first, "character": character}
    return {key: _lowered(each, cell) for key, each in value.items()} if isinstance(value, dict) else value


def _raised(value: Json, cell: PlacedCell) -> Json:
    """The reverse."""
    if _is_position(value):
        character = value["character"] if cell.first + value["line"] <= cell.last else _LINE_END
        return {"line": min(cell.first + value["line"], cell.last), "character": character}
    return {key: _raised(each, cell) for key, each in value.items()} if isinstance(value, dict) else value


def _line_of(value: Json) -> int | None:
    """Where a diagnostic, a lens, a hint or an edit starts."""
    match value:
        case {"range": {"start": {"line": int(line)}}} | {"position": {"line": int(line)}}:
            return line
    return None


def _may_be_in(item: Json, cell: PlacedCell, layout: Layout) -> bool:
    line = _line_of(item)
    return line is None or "uri" in item or layout.at(line) == cell


def _by_cell(edits: Iterable[Json], layout: Layout) -> dict[PlacedCell, list[Json]]:
    """In the document each cell ends with a line end that the cell itself lacks."""
    found: dict[PlacedCell, list[Json]] = {}
    for edit in edits:
        cell, text = layout.at(edit["range"]["start"]["line"]), edit["newText"]
        if edit["range"]["start"]["line"] > cell.last:
            text = "\n" + text
        if edit["range"]["end"]["line"] > cell.last:
            text = text.removesuffix("\n")
        found.setdefault(cell, []).append(_lowered(edit, cell) | {"newText": text})
    return found


class CellMessages:
    def __init__(self) -> None:
        self.layouts: dict[str, Layout] = {}
        """By the URI of each open notebook."""
        self._asked: dict[object, Asked] = {}
        """By the id of each request that is not yet answered."""

    def _find(self, uri: object) -> tuple[Layout, PlacedCell] | None:
        cells = ((layout, cell) for layout in self.layouts.values() for cell in layout.cells)
        return next(((layout, cell) for layout, cell in cells if cell.uri == uri), None)

    def _layout(self, uri: object) -> Layout | None:
        layout = self.layouts.get(uri) if isinstance(uri, str) else None
        return layout if layout and layout.cells else None

    def _of_document(self, params: Json) -> tuple[Json, Asked | None]:
        match params:
            case {"textDocument": {"uri": uri}} if found := self._find(uri):
                layout, cell = found
                return _raised(params, cell) | {"textDocument": {"uri": layout.uri}}, Asked(layout, uri)
            case {"uri": uri} if found := self._find(uri):
                layout, cell = found
                moved = {"line": cell.first + params["line"]} if type(params.get("line")) is int else {}
                return params | moved | {"uri": layout.uri}, Asked(layout, uri)
            case {"command": _, "arguments": [first, *rest]}:
                return params | {"arguments": [self._of_document(first)[0], *rest]}, None
        return params, None

    def incoming(self, message: Json) -> Json:
        """What the handlers get for a message of the editor. They follow a cell's text through its notebook alone."""
        method = message.get("method")
        if not self.layouts or "params" not in message or str(method).startswith("textDocument/did"):
            return message
        params, asked = self._of_document(message["params"])
        if asked and isinstance(message.get("id"), int | str):
            self._asked[message["id"]] = asked
        return message | {"params": params}

    def _edit(self, edit: dict[str, Json]) -> Json:
        changes, versioned = dict[str, Json](), list[Json]()
        for uri, edits in edit.get("changes", {}).items():
            layout = self._layout(uri)
            changes |= {cell.uri: own for cell, own in _by_cell(edits, layout).items()} if layout else {uri: edits}
        for change in edit.get("documentChanges", ()):
            if layout := self._layout(change.get("textDocument", {}).get("uri")):
                cells = _by_cell(change["edits"], layout).items()
                versioned += ({"textDocument": {"uri": c.uri, "version": c.version}, "edits": own} for c, own in cells)
            else:
                versioned.append(change)
        return edit | ({"documentChanges": versioned} if "documentChanges" in edit else {"changes": changes})

    def _of_cells(self, value: Json, cell: PlacedCell | None = None, layout: Layout | None = None) -> Json:
        """A position with no URI beside it is of `cell`. What starts in another cell is left out of a list."""
        if isinstance(value, list):
            kept = (each for each in value if not (cell and layout) or _may_be_in(each, cell, layout))
            return [self._of_cells(each, cell, layout) for each in kept]
        if not isinstance(value, dict):
            return value
        if "changes" in value or "documentChanges" in value:
            return self._edit(value)
        if "uri" in value:
            line = value.get("line") if _line_of(value) is None else _line_of(value)
            if not (layout := self._layout(value["uri"])) or not isinstance(line, int):
                return value
            cell = layout.at(line)
            moved = {"line": max(line - cell.first, 0)} if "line" in value else {}
            return _lowered(value, cell) | moved | {"uri": cell.uri}
        if _is_position(value):
            return _lowered(value, cell) if cell else value
        return {key: each if key in _OPAQUE else self._of_cells(each, cell, layout) for key, each in value.items()}

    def _diagnostics(self, params: Json, layout: Layout) -> Iterator[Json]:
        for cell in layout.cells:
            own = self._of_cells(params["diagnostics"], cell, layout)
            if own or layout.published.get(cell.uri) != (cell.version, False):
                layout.published[cell.uri] = cell.version, bool(own)
                yield {"uri": cell.uri, "version": cell.version, "diagnostics": own}

    def _answer(self, result: Json, asked: Asked) -> Json:
        layout, cell = asked.layout, asked.cell
        if cell is None:
            return None
        result = self._of_cells(result, cell, layout)
        if not isinstance(result, dict) or "kernel" not in result:
            return result
        result["version"] = cell.version
        if result.get("line") is not None:
            home = layout.at(result["line"])
            result |= {"uri": home.uri, "line": result["line"] - home.first}
        if "lines" in result:
            linked = dict.fromkeys(layout.at(line) for row in result["lines"] for line in row)
            others = [{"uri": each.uri} | _links(result, each) for each in linked if each != cell]
            result |= _links(result, cell) | {"others": [*others, *result.get("others", ())]}
        return result

    def outgoing(self, message: Json) -> list[Json]:
        """What the editor gets for a message of the handlers."""
        params, method = message.get("params"), message.get("method")
        if method is None:
            asked = self._asked.pop(message.get("id"), None)
            if "result" not in message:
                return [message]
            result = self._answer(message["result"], asked) if asked else self._of_cells(message["result"])
            return [message | {"result": result}]
        layout = self._layout(params.get("uri")) if isinstance(params, dict) else None
        if layout and "diagnostics" in params:
            return [message | {"params": each} for each in self._diagnostics(params, layout)]
        if layout and "id" not in message:  # what is said of the notebook holds for each cell
            cells = (each for each in layout.cells if each.is_code)
            return [message | {"params": params | {"uri": each.uri, "version": each.version}} for each in cells]
        return [message | {"params": self._of_cells(params)} if params else message]

    @property
    def is_idle(self) -> bool:
        """Whether no message can be about a notebook."""
        return not self.layouts and not self._asked


def _links(code: Mapping[str, Json], cell: PlacedCell) -> dict[str, Json]:
    """One cell's part of what ties machine code to source lines."""
    own = range(cell.first, cell.last + 1)
    return {
        "lines": [[line - cell.first for line in row if line in own] for row in code["lines"]],
        "live": [[line - cell.first, registers] for line, registers in code["live"] if line in own],
    }
