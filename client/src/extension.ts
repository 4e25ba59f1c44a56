import { readFile } from "node:fs/promises";
import * as vscode from "vscode";
import { linkMachineCode } from "./links";
import { MachineCode, SCHEME } from "./machineCode";
import { describe, log, plain } from "./messages";
import type { Place } from "./protocol";
import { onInterpreterChange } from "./python";
import { readOnlyFiles } from "./readOnlyFiles";
import { REPORT, Report } from "./report";
import { Server } from "./server";
import { pickSignature } from "./signatures";
import { selectTarget, statusItem } from "./statusItem";
import { doctor, record } from "./tasks";
import { mayHoldKernels } from "./triggers";

let running: Server | undefined;

async function explained(work: () => unknown): Promise<void> {
  try {
    await work();
  } catch (error) {
    void vscode.window.showWarningMessage(plain(`Kernelsight: ${describe(error)}.`));
  }
}

/** As a new file that is not saved anywhere. */
async function openExample(context: vscode.ExtensionContext): Promise<void> {
  const content = await readFile(context.asAbsolutePath("client/walkthrough/example.py"), "utf8");
  const document = await vscode.workspace.openTextDocument({ language: "python", content });
  await vscode.window.showTextDocument(document, vscode.ViewColumn.Beside);
}

function commands(context: vscode.ExtensionContext, server: Server, code: MachineCode, report: Report) {
  const withProgram = (work: (program: string) => unknown) => async () => {
    const asleep = server.life === "idle";
    await server.wake();
    if (server.program) await work(server.program);
    else if (!asleep) await server.restart();
  };
  const atCursor = (work: (place: Place) => unknown) =>
    withProgram(() => {
      const editor = vscode.window.activeTextEditor;
      if (!editor) throw new Error("put the cursor in a kernel first");
      const { document, selection } = editor;
      const { line, character } = selection.active;
      return work(code.placeOf(document) ?? { uri: document.uri.toString(), line, character });
    });
  const lens = {
    machineCode: (place: Place) => code.show(place, "sass"),
    ptx: (place: Place) => code.show(place, "ptx"),
    report: (place: Place) => report.show(place),
    fixDiff: (place: Place) => code.compareFix(place),
    signature: (place: Place) => pickSignature(server, place),
  };
  for (const [name, work] of Object.entries(lens)) {
    server.handlers.set(`kernelsight.${name}`, (place) => explained(() => work(place)));
  }
  return {
    showSass: atCursor(lens.machineCode),
    showPtx: atCursor(lens.ptx),
    showReport: atCursor(lens.report),
    compareFix: atCursor(lens.fixDiff),
    pickSignature: atCursor(lens.signature),
    measureKernel: atCursor(async (place) => {
      const { line, uri = place.uri } = await server.kernelView("signatures", place);
      await vscode.commands.executeCommand("kernelsight.measure", { uri, line });
    }),
    record: withProgram((program) => record(program, context.workspaceState)),
    doctor: withProgram(doctor),
    openExample: () => openExample(context),
    selectTarget,
    restart: () => server.restart(),
    showLog: () => {
      log.show();
    },
  };
}

/** No process starts, and no other extension is woken, until a file that may hold a kernel is open. */
function wakeOnKernels(context: vscode.ExtensionContext, server: Server): void {
  const consider = (document: vscode.TextDocument) => {
    if (server.life === "idle" && mayHoldKernels(document)) void server.wake();
  };
  const reconfigure = () => server.reconfigure();
  const firstChange = server.onChange(() => {
    firstChange.dispose();
    void onInterpreterChange(reconfigure, context.subscriptions);
  });
  context.subscriptions.push(
    vscode.workspace.onDidOpenTextDocument(consider),
    vscode.workspace.onDidChangeTextDocument(({ document }) => {
      consider(document);
    }),
    vscode.workspace.onDidChangeWorkspaceFolders(reconfigure),
    vscode.workspace.onDidChangeConfiguration(async (change) => {
      if (change.affectsConfiguration("kernelsight")) await reconfigure();
    }),
  );
  vscode.workspace.textDocuments.forEach(consider);
}

export function activate(context: vscode.ExtensionContext): void {
  const server = (running = new Server(context));
  const code = new MachineCode(server);
  const report = new Report(server, context.workspaceState);
  context.subscriptions.push(
    log,
    statusItem(server),
    linkMachineCode(code),
    readOnlyFiles(SCHEME, code),
    vscode.window.registerWebviewPanelSerializer(REPORT, report),
    server.onChange((status) => {
      if (!status || status.stage === "compiled") return;
      code.refresh(status);
      report.refresh(status);
    }),
    ...Object.entries(commands(context, server, code, report)).map(([name, work]) =>
      vscode.commands.registerCommand(`kernelsight.${name}`, () => explained(work)),
    ),
  );
  wakeOnKernels(context, server);
}

export async function deactivate(): Promise<void> {
  await running?.stop();
}
