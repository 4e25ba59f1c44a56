// Finds the server program.

import { accessSync, constants, statSync } from "node:fs";
import * as path from "node:path";
import * as vscode from "vscode";
import { interpreter } from "./python";

export function isProgram(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}

/** Relative entries are skipped: they would let the open folder supply the program. */
export function onPath(name: string): string | undefined {
  const folders = (process.env.PATH ?? "").split(path.delimiter).filter((folder) => path.isAbsolute(folder));
  return folders.map((folder) => path.join(folder, name)).find(isProgram);
}

/** The setting, then the selected Python environments (the active file's first), then PATH. */
export async function usersServer(): Promise<string | undefined> {
  const chosen = vscode.workspace.getConfiguration("kernelsight").get<string>("serverPath");
  if (chosen) {
    const found = path.isAbsolute(chosen) ? chosen : onPath(chosen);
    if (found && isProgram(found)) return found;
    throw new Error(`kernelsight.serverPath is "${chosen}", which is neither a program's full path nor on PATH`);
  }
  const folders = (vscode.workspace.workspaceFolders ?? []).map((folder) => folder.uri);
  for (const resource of [vscode.window.activeTextEditor?.document.uri, ...folders]) {
    const python = await interpreter(resource);
    const beside = python && path.join(path.dirname(python), "kernelsight");
    if (beside && path.isAbsolute(beside) && isProgram(beside)) return beside;
  }
  return onPath("kernelsight");
}
