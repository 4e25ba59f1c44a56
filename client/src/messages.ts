import * as vscode from "vscode";

export const log = vscode.window.createOutputChannel("Kernelsight", { log: true });

export function describe(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Notifications turn `[text](address)` into a link, which paths and compilers' words must not become. */
export function plain(text: string): string {
  return text.replaceAll("](", "] (");
}

export async function complain(message: string, ...buttons: string[]): Promise<string | undefined> {
  log.error(message);
  const answer = await vscode.window.showErrorMessage(plain(message), ...buttons, "Show Log");
  if (answer === "Show Log") log.show();
  return answer;
}
