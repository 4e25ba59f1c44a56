// Ties the source to its machine code: the cursor in either marks the other, and lines show their live registers.

import * as vscode from "vscode";
import type { Listing, MachineCode } from "./machineCode";
import type { Links } from "./protocol";

function rows(numbers: Iterable<number>): vscode.Range[] {
  return [...numbers].map((line) => new vscode.Range(line, 0, line, 0));
}

/** Nothing for a file that has no part in a listing. */
function linksTo({ request, code }: Listing, source: vscode.TextDocument): (Links & { stale: boolean }) | undefined {
  const isIt = (uri: string) => vscode.Uri.parse(uri).toString() === source.uri.toString();
  if (isIt(request.uri)) return { ...code, stale: code.stale || code.version !== source.version };
  const other = code.others?.find(({ uri }) => isIt(uri));
  return other && { ...other, stale: code.stale };
}

function liveRegisters({ live, stale }: Links & { stale: boolean }, source: vscode.TextDocument): vscode.DecorationOptions[] {
  const suffix = stale ? " (stale)" : "";
  return live
    .filter(([line]) => line < source.lineCount)
    .map(([line, registers]) => {
      const end = source.lineAt(line).range.end;
      const after = { contentText: `${String(registers)} live${suffix}` };
      return { range: new vscode.Range(end, end), renderOptions: { after } };
    });
}

export function linkMachineCode(machineCode: MachineCode): vscode.Disposable {
  const linked = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    backgroundColor: new vscode.ThemeColor("kernelsight.linkedLine"),
    overviewRulerColor: new vscode.ThemeColor("editorOverviewRuler.rangeHighlightForeground"),
  });
  const live = vscode.window.createTextEditorDecorationType({
    after: { color: new vscode.ThemeColor("editorCodeLens.foreground"), margin: "0 0 0 1em", fontStyle: "italic" },
  });

  function draw(reveal: boolean): void {
    const { activeTextEditor: active, visibleTextEditors: editors } = vscode.window;
    const marks = new Map<vscode.TextEditor, number[]>();
    const registers = new Map<vscode.TextEditor, vscode.DecorationOptions[]>();
    const cursor = active?.selection.active.line ?? -1;
    for (const [view, listing] of machineCode.visible()) {
      for (const source of editors) {
        const links = linksTo(listing, source.document);
        if (!links) continue;
        const { lines } = links;
        registers.set(source, [...(registers.get(source) ?? []), ...liveRegisters(links, source.document)]);
        if (active === view) marks.set(source, lines[cursor] ?? []);
        if (active === source)
          marks.set(
            view,
            [...lines.keys()].filter((row) => lines[row]?.includes(cursor)),
          );
      }
    }
    for (const editor of editors) {
      const ranges = rows(marks.get(editor) ?? []);
      const byLine = new Map(registers.get(editor)?.map((each) => [each.range.end.line, each]));
      editor.setDecorations(linked, ranges);
      editor.setDecorations(live, [...byLine.values()]);
      if (reveal && ranges[0]) editor.revealRange(ranges[0], vscode.TextEditorRevealType.InCenterIfOutsideViewport);
    }
  }

  return vscode.Disposable.from(
    linked,
    live,
    vscode.window.onDidChangeTextEditorSelection(({ textEditor }) => {
      if (textEditor === vscode.window.activeTextEditor && machineCode.visible().length) draw(true);
    }),
    vscode.window.onDidChangeVisibleTextEditors(() => {
      machineCode.refresh();
      draw(true);
    }),
    machineCode.onDidChange(() => {
      draw(false);
    }),
    vscode.workspace.onDidChangeTextDocument(({ document }) => {
      if (machineCode.placeOf(document)) draw(false);
    }),
  );
}
