"""Code actions. A listed quick fix is already verified; an on-demand edit is verified when it is chosen."""

from __future__ import annotations

import asyncio
import difflib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, get_args

from lsprotocol import types
from pygls.exceptions import JsonRpcException

from kernelsight.engine import fixing
from kernelsight.engine.editing.ignoring import ignore_here
from kernelsight.engine.editing.workspace import Document
from kernelsight.engine.engine import offers_at
from kernelsight.engine.report import Report, Stage
from kernelsight.engine.titles import edited_files
from kernelsight.lsp.session import Session
from kernelsight.model.findings import TOOL_ERROR, Finding, Severity
from kernelsight.model.text import Edit, Source, Span

APPLY = "kernelsight.apply"
FIX_ALL = "source.fixAll.kernelsight"
_QUICK_FIX, _REWRITE = types.CodeActionKind.QuickFix, types.CodeActionKind.RefactorRewrite


class NotAppliedError(JsonRpcException):
    CODE = types.LSPErrorCodes.RequestFailed.value


def workspace_edit(server: Session, edits: Sequence[Edit]) -> types.WorkspaceEdit:
    """With each open document's version, where the editor can check it."""
    by_file, workspace = server.convert.text_edits(edits), server.client_capabilities.workspace
    if not (workspace and workspace.workspace_edit and workspace.workspace_edit.document_changes):
        return types.WorkspaceEdit(changes={server.convert.uri(path): each for path, each in by_file.items()})
    changes = []
    for path, each in by_file.items():
        document = server.open_files.documents.get(path)
        version = document.version if document else None
        changes.append(
            types.TextDocumentEdit(
                types.OptionalVersionedTextDocumentIdentifier(server.convert.uri(path), version), each
            )
        )
    return types.WorkspaceEdit(document_changes=changes)


def _client(server: Session) -> types.CodeActionClientCapabilities:
    text = server.client_capabilities.text_document
    return (text.code_action if text else None) or types.CodeActionClientCapabilities()


def _disabled(server: Session, title: str, kind: str, why: str) -> Iterator[types.CodeAction]:
    """An editor that cannot show an action as disabled is not sent it."""
    if _client(server).disabled_support:
        yield types.CodeAction(title, kind, disabled=types.CodeActionDisabled(f"Not possible: {why}."))


def _deferred(server: Session, title: str, kind: str, data: dict[str, Any]) -> types.CodeAction:
    resolves = _client(server).resolve_support
    if resolves and "edit" in resolves.properties:
        return types.CodeAction(title, kind, data=data)
    return types.CodeAction(title, kind, command=types.Command(title, APPLY, arguments=[data]))


def _of_finding(server: Session, finding: Finding, may_be_preferred: bool) -> Iterator[types.CodeAction]:
    diagnostics = [server.convert.diagnostic(finding)]
    for fix in finding.fixes:
        preferred = may_be_preferred and fix is finding.fixes[0] and not fix.changes_results
        yield types.CodeAction(fix.title, _QUICK_FIX, diagnostics, preferred, edit=workspace_edit(server, fix.edits))
    if finding.proposals and not any(each.edits for each in finding.proposals):
        yield from _disabled(server, finding.proposals[0].title, _QUICK_FIX, finding.proposals[0].refusal)


def _findings_at(server: Session, report: Report, asked: Span) -> list[Finding]:
    elsewhere = (each for each in report.findings if each.span.path != report.source.path)
    return [
        finding
        for finding in (*server.findings_in(report.source), *elsewhere)
        if any(span.places & asked.places for span in (finding.span, *(each.span for each in finding.related)))
    ]


def _listed(server: Session, report: Report, asked: Span) -> Iterator[types.CodeAction]:
    def here(*spans: Span) -> bool:
        return any(span.places & asked.places for span in spans)

    findings = sorted(_findings_at(server, report, asked), key=lambda each: get_args(Severity).index(each.severity))
    # Editors move a preferred fix to the top, where it would stand above that of a graver finding.
    gravest = next((each.severity for each in findings if each.fixes), None)
    for finding in findings:
        yield from _of_finding(server, finding, may_be_preferred=finding.severity == gravest)
    pins = {
        pin.edits: pin
        for subject in report.subjects
        if subject.listed and here(subject.kernel.span, *subject.kernel.extent)
        for pin in subject.pins
    }
    for pin in pins.values():
        yield types.CodeAction(pin.title, _QUICK_FIX, edit=workspace_edit(server, pin.edits))
    # A finding that is not yet verified gets no other action, lest that be taken for its fix.
    for finding in (each for each in findings if here(each.span) and each.rule not in ("compile-error", TOOL_ERROR)):
        if (report.stage == Stage.DONE or not finding.proposals) and (edit := ignore_here(finding)):
            diagnostics = [server.convert.diagnostic(finding)]
            yield types.CodeAction(
                f"Ignore {finding.rule} here", _QUICK_FIX, diagnostics, edit=workspace_edit(server, [edit])
            )


def _fix_all_title(report: Report) -> str:
    """Empty if it would do nothing. It mends the file's own kernels."""
    first = (fix for finding in report.findings for fix in finding.fixes[:1])
    fixes = [fix for fix in first if fix.in_fix_all and fix.before.span.path == report.source.path]
    files = edited_files((edit for fix in fixes for edit in fix.edits), report.source.path)
    return "Apply the Kernelsight fixes that keep results" + (f" ({files})" if files else "") if fixes else ""


def _as_commands(actions: Iterable[types.CodeAction], data: dict[str, Any]) -> Iterator[types.Command]:
    """For an editor that knows no other kind of action."""
    for action in actions:
        if action.edit:
            yield types.Command(action.title, APPLY, arguments=[data | {"listed": action.title}])
        elif action.command:
            yield action.command


def _differences(old: Source, new: Source) -> Iterator[Edit]:
    starts, after = [*old.lines.starts, len(old.text)], new.split_lines()
    for kind, first, last, start, end in difflib.SequenceMatcher(
        None, old.split_lines(), after, autojunk=False
    ).get_opcodes():
        if kind != "equal":
            yield Edit(Span(old, starts[first], starts[last]), "".join(after[start:end]))


async def _verified(server: Session, document: Document, data: dict[str, Any]) -> tuple[str, Sequence[Edit]]:
    source, snapshot = document.source, document.snapshot
    engine = server.open_files.engine_for(source.path)
    if "offset" not in data:
        fixed, applied = await fixing.fix_all(engine, source.path, snapshot, None)
        pairs = ((snapshot.read(path), new) for path, new in fixed.overlays.items())
        return f"Applied {len(applied)} fixes", [edit for old, new in pairs if old for edit in _differences(old, new)]
    offers = await engine.on_demand(source, snapshot, data["offset"])
    offer = next((each for each in offers if [each.title, each.kernel] == data["offer"]), None)
    fix = await engine.verify_offer(source, snapshot, offer) if offer else "it no longer applies"
    if isinstance(fix, str):
        raise NotAppliedError(f"{data['offer'][0]} was not applied: {fix.rstrip('.')}.")
    return fix.title, fix.edits


async def _resolve(server: Session, data: dict[str, Any]) -> tuple[str, types.WorkspaceEdit]:
    """Raises NotAppliedError, also if any file has changed meanwhile."""
    document = server.document(data["uri"])
    if document and document.report and document.version == data["version"]:
        if "listed" in data:
            listed = _listed(server, document.report, Span(document.source, data["start"], data["end"]))
            if edit := next((each.edit for each in listed if each.title == data["listed"]), None):
                return data["listed"], edit
            raise NotAppliedError("This action no longer applies.")
        snapshot = document.snapshot
        title, edits = await _verified(server, document, data)
        if document.report and document.snapshot is snapshot:
            return title, workspace_edit(server, edits)
    raise NotAppliedError("The file has changed since this action was offered.")


def register(server: Session) -> None:
    @server.feature(
        types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions([_QUICK_FIX, _REWRITE, FIX_ALL], resolve_provider=True)
    )
    async def actions(params: types.CodeActionParams) -> list[types.CodeAction | types.Command]:
        document = server.document(params.text_document.uri)
        if document is None or (report := document.report) is None:
            return []
        asked, data = (
            server.convert.span(document.source, params.range),
            {"uri": params.text_document.uri, "version": document.version},
        )
        document.cursor = asked.start
        found, only = list(_listed(server, report, asked)), params.context.only
        fixed = {fix.action for finding in _findings_at(server, report, asked) for fix in finding.fixes}
        for offer in await asyncio.to_thread(offers_at, report, asked.start):
            files = edited_files((edit for each in offer.proposals for edit in each.edits), asked.path)
            title = f"{offer.title} in {offer.kernel}" + (f" ({files})" if files else "")
            if offer.refusal:
                found += _disabled(server, title, _REWRITE, offer.refusal)
            elif offer.title not in fixed:
                found.append(
                    _deferred(
                        server, title, _REWRITE, data | {"offset": asked.start, "offer": [offer.title, offer.kernel]}
                    )
                )
        if only and (title := _fix_all_title(report)):
            found.append(_deferred(server, title, FIX_ALL, data))
        kinds = [getattr(kind, "value", kind) for kind in only or [""]]
        current = document.report is not None and document.version == data["version"]
        wanted = (each for each in found if str(getattr(each.kind, "value", each.kind)).startswith(tuple(kinds)))
        if not current:
            return []
        if not _client(server).code_action_literal_support:
            return [*_as_commands(wanted, data | {"start": asked.start, "end": asked.end})]
        return [each.command or each for each in wanted]

    @server.feature(types.CODE_ACTION_RESOLVE)
    async def resolve(action: types.CodeAction) -> types.CodeAction:
        if action.edit is None and action.data:
            action.title, action.edit = await _resolve(server, dict(action.data))
            server.window_show_message(types.ShowMessageParams(types.MessageType.Info, action.title))
        return action

    @server.command(APPLY)
    async def apply(data: dict[str, Any]) -> None:
        title, edit = await _resolve(server, dict(data))
        await server.workspace_apply_edit_async(types.ApplyWorkspaceEditParams(edit, title))
        server.window_show_message(types.ShowMessageParams(types.MessageType.Info, title))
