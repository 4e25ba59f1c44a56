// The editor's settings, as the server takes them.

import * as vscode from "vscode";
import { interpreter } from "./python";

/** Only what the user has set: a default would override the project's own file. */
function explicit(names: string[], section: string, resource?: vscode.Uri): Record<string, unknown> {
  const settings = vscode.workspace.getConfiguration(section, resource ?? null);
  const isSet = (name: string) => {
    const found = settings.inspect(name);
    return (found?.workspaceFolderValue ?? found?.workspaceValue ?? found?.globalValue) !== undefined;
  };
  return Object.fromEntries(names.filter(isSet).map((name) => [name, settings.get(name)]));
}

export async function settingsAt(resource?: vscode.Uri): Promise<object> {
  return {
    ...explicit(["arch", "timeout", "memory", "flags", "rules"], "kernelsight", resource),
    hints: explicit(["instructions", "types", "loops", "accesses"], "kernelsight.hints", resource),
    python: await interpreter(resource),
  };
}

export async function serverSettings(): Promise<object> {
  const folders = (vscode.workspace.workspaceFolders ?? []).map(
    async ({ uri }) => [uri.toString(), await settingsAt(uri)] as const,
  );
  return { ...(await settingsAt()), folders: Object.fromEntries(await Promise.all(folders)) };
}

/** A variable, unlike a flag, does not stop a server of an earlier release. */
export function serverEnvironment(): NodeJS.ProcessEnv {
  const level = vscode.workspace.getConfiguration("kernelsight").get<string>("logLevel", "warning");
  return level === "warning" ? process.env : { ...process.env, KERNELSIGHT_LOG: level };
}

/** Writes for the file's own folder, so that no other project changes. With no folder open there is only the user. */
export async function setArch(arch: string | undefined, resource?: vscode.Uri): Promise<void> {
  const settings = vscode.workspace.getConfiguration("kernelsight", resource);
  const { Global, Workspace, WorkspaceFolder } = vscode.ConfigurationTarget;
  let target = vscode.workspace.workspaceFolders ? Workspace : Global;
  if (vscode.workspace.workspaceFile && resource && vscode.workspace.getWorkspaceFolder(resource)) {
    target = WorkspaceFolder;
  }
  const found = settings.inspect("arch");
  const wider = (target === WorkspaceFolder && found?.workspaceValue) || (target !== Global && found?.globalValue);
  // The empty string stands for "automatic", and hides a wider setting.
  await settings.update("arch", arch ?? (wider ? "" : undefined), target);
}
