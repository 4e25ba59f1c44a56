// Commands of the server program that the user watches in a terminal.

import * as path from "node:path";
import * as vscode from "vscode";
import { interpreter } from "./python";
import { settingsAt } from "./settings";

function quoted(word: string): string {
  return /^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** The arguments go to the program as they are, through no shell. */
async function runTask(program: string, args: [string, ...string[]], options: vscode.ProcessExecutionOptions): Promise<void> {
  const resource = vscode.window.activeTextEditor?.document.uri;
  const scope = (resource && vscode.workspace.getWorkspaceFolder(resource)) ?? vscode.TaskScope.Workspace;
  const execution = new vscode.ProcessExecution(program, args, options);
  const task = new vscode.Task({ type: "kernelsight", command: args[0] }, scope, args[0], "Kernelsight", execution, []);
  task.presentationOptions = { clear: true, focus: args[0] === "record" };
  await vscode.tasks.executeTask(task);
}

function workingFolder(): string | undefined {
  const uri = vscode.window.activeTextEditor?.document.uri;
  if (uri?.scheme !== "file") return vscode.workspace.workspaceFolders?.[0]?.uri.fsPath;
  return vscode.workspace.getWorkspaceFolder(uri)?.uri.fsPath ?? path.dirname(uri.fsPath);
}

/** It runs beside the open file, so that it finds that file's project settings. */
export async function doctor(program: string): Promise<void> {
  const uri = vscode.window.activeTextEditor?.document.uri;
  const python = await interpreter(uri);
  const env = { KERNELSIGHT_EDITOR_SETTINGS: JSON.stringify(await settingsAt(uri)) };
  const folder = uri?.scheme === "file" ? path.dirname(uri.fsPath) : workingFolder();
  await runTask(program, ["doctor", ...(python ? ["--python", python] : [])], { cwd: folder ?? "/", env });
}

export async function record(program: string, memory: vscode.Memento): Promise<void> {
  const document = vscode.window.activeTextEditor?.document;
  const folder = workingFolder();
  if (!folder) throw new Error("open the program's file or folder first");
  const key = `record ${document?.uri.toString() ?? folder}`;
  const python = (await interpreter(document?.uri)) ?? "python3";
  const script = document?.languageId === "python" ? [python, `./${path.relative(folder, document.fileName)}`] : [];
  const line = await vscode.window.showInputBox({
    title: "Record launches",
    prompt: "The shell command that runs your program. Its kernels' real types and sizes are noted.",
    value: memory.get(key) ?? script.map(quoted).join(" "),
  });
  if (!line?.trim()) return;
  await memory.update(key, line);
  await runTask(program, ["record", "--", "/bin/sh", "-c", line], { cwd: folder });
}
