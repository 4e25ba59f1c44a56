import * as vscode from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

let client: LanguageClient | undefined;

function serverSettings(): object {
  return { arch: vscode.workspace.getConfiguration("kernelsight").get<string>("arch") };
}

async function start(): Promise<void> {
  const path = vscode.workspace.getConfiguration("kernelsight").get<string>("serverPath", "");
  const command = path === "" ? "kernelsight" : path;
  client = new LanguageClient(
    "kernelsight",
    "Kernelsight",
    { command, args: ["server"] },
    {
      documentSelector: ["file", "untitled"].flatMap((scheme) =>
        ["python", "cuda-cpp"].map((language) => ({ scheme, language })),
      ),
      initializationOptions: serverSettings,
    },
  );
  try {
    await client.start();
  } catch {
    client = undefined;
    void vscode.window.showErrorMessage(`Kernelsight could not start "${command}". Set kernelsight.serverPath to the program.`);
  }
}

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  context.subscriptions.push(
    vscode.workspace.onDidChangeConfiguration(async (change) => {
      if (change.affectsConfiguration("kernelsight.serverPath")) {
        await deactivate();
        await start();
      } else if (change.affectsConfiguration("kernelsight")) {
        await client?.sendNotification("workspace/didChangeConfiguration", { settings: { kernelsight: serverSettings() } });
      }
    }),
  );
  await start();
}

export async function deactivate(): Promise<void> {
  await client?.dispose();
}
