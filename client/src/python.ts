// The interpreter that the user has selected, through the Python extension where that is installed.

import * as vscode from "vscode";
import { describe, log } from "./messages";

interface PythonApi {
  environments: {
    getActiveEnvironmentPath(resource?: vscode.Uri): { path: string };
    resolveEnvironment(path: { path: string }): Thenable<{ executable: { uri?: vscode.Uri } } | undefined>;
    onDidChangeActiveEnvironmentPath: vscode.Event<unknown>;
  };
}

async function environments(): Promise<PythonApi["environments"] | undefined> {
  try {
    return (await vscode.extensions.getExtension<PythonApi>("ms-python.python")?.activate())?.environments;
  } catch (error) {
    log.warn(`The Python extension did not start: ${describe(error)}`);
    return undefined;
  }
}

export async function interpreter(resource?: vscode.Uri): Promise<string | undefined> {
  const chosen = vscode.workspace.getConfiguration("kernelsight").get<string>("python");
  if (chosen) return chosen;
  const api = await environments();
  return (await api?.resolveEnvironment(api.getActiveEnvironmentPath(resource)))?.executable.uri?.fsPath;
}

export async function onInterpreterChange(listener: () => unknown, owner: { dispose(): unknown }[]): Promise<void> {
  const api = await environments();
  if (api) owner.push(api.onDidChangeActiveEnvironmentPath(listener));
}
