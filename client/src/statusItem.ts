// The status bar's item, and the choice of target behind it.

import * as vscode from "vscode";
import type { Status } from "./protocol";
import type { Server } from "./server";
import { setArch } from "./settings";
import { mayHoldKernels } from "./triggers";

const ARCHITECTURES = {
  sm_61: "Pascal: GTX 10 (needs CUDA 12)",
  sm_70: "Volta: V100 (needs CUDA 12)",
  sm_75: "Turing: T4, RTX 20",
  sm_80: "Ampere: A100",
  sm_86: "Ampere: A10, RTX 30",
  sm_89: "Ada: L4, L40, RTX 40",
  sm_90: "Hopper: H100, H200",
  sm_100: "Blackwell: B200",
  sm_120: "Blackwell: RTX 50",
};
const ICONS: Record<Status["state"], string> = {
  none: "",
  compiling: "sync~spin",
  "bad settings": "warning",
  "tool missing": "warning",
  "tool failed": "warning",
  stale: "history",
  "no counts": "circle-slash",
  "assumed types": "question",
  ready: "chip",
};
const LINKS =
  "[Change target](command:kernelsight.selectTarget) · [Doctor](command:kernelsight.doctor) · " +
  "[Restart](command:kernelsight.restart) · [Log](command:kernelsight.showLog)";

function showStatus(item: vscode.StatusBarItem, status: Status): void {
  item.text = `$(${ICONS[status.state]}) ${status.arch}${status.state === "ready" ? "" : ` · ${status.state}`}`;
  item.command = "kernelsight.selectTarget";
  item.tooltip = new vscode.MarkdownString()
    .appendText(`Kernelsight compiles for ${status.target}. ${status.detail}`)
    .appendMarkdown(`\n\n${LINKS}`);
  item.tooltip.isTrusted = { enabledCommands: [...LINKS.matchAll(/command:([\w.]+)/g)].map((link) => link[1] ?? "") };
}

function showLife(item: vscode.StatusBarItem, { life }: Server): void {
  const busy = life === "starting" || life === "installing";
  item.text = `$(${busy ? "sync~spin" : "warning"}) Kernelsight: ${life}`;
  item.command = busy ? "kernelsight.showLog" : "kernelsight.restart";
  item.tooltip = busy ? "Show the log" : "Look for the server again";
}

export function statusItem(server: Server): vscode.Disposable {
  const item = vscode.window.createStatusBarItem("kernelsight", vscode.StatusBarAlignment.Right, 101);
  item.name = "Kernelsight";
  let shownFor: vscode.TextDocument | undefined;
  const update = () => {
    const active = vscode.window.activeTextEditor?.document;
    // While a view of ours has the focus, the item keeps to the source beside it.
    if (active && active.uri.scheme !== "kernelsight") shownFor = active;
    if (!shownFor) return;
    const status = server.statuses.get(shownFor.uri.toString());
    const running = server.life === "running";
    if (running && status) showStatus(item, status);
    else showLife(item, server);
    const relevant = running ? status && status.state !== "none" : server.life !== "idle" && mayHoldKernels(shownFor);
    const visible = vscode.window.visibleTextEditors.some((editor) => editor.document === shownFor);
    if (relevant && visible) item.show();
    else item.hide();
    void vscode.commands.executeCommand("setContext", "kernelsight.hasKernels", Boolean(running && relevant));
  };
  return vscode.Disposable.from(item, server.onChange(update), vscode.window.onDidChangeActiveTextEditor(update));
}

export async function selectTarget(): Promise<void> {
  const resource = vscode.window.activeTextEditor?.document.uri;
  const automatic = { label: "Automatic", description: "The project's setting, else this machine's GPU" };
  const other = { label: "Other…", description: "Such as sm_90a" };
  const known = Object.entries(ARCHITECTURES).map(([label, description]) => ({ label, description }));
  const picked = await vscode.window.showQuickPick([automatic, ...known, other], {
    title: "Compile kernels for",
    matchOnDescription: true,
  });
  const validateInput = (text: string) => (/^sm_[1-9]\d\d?[af]?$/.test(text) ? undefined : "Write it like sm_90.");
  const arch =
    picked === other ? await vscode.window.showInputBox({ title: "Architecture", validateInput }) : picked?.label;
  if (arch) await setArch(picked === automatic ? undefined : arch, resource);
}
