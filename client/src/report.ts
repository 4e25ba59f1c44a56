// The panel that shows the server's kernel report, and keeps it up to date.

import * as vscode from "vscode";
import { describe, log } from "./messages";
import type { Place, Status, Views } from "./protocol";
import type { Server } from "./server";

export const REPORT = "kernelsight.report";

export class Report implements vscode.WebviewPanelSerializer {
  private shown: { panel: vscode.WebviewPanel; place: Place } | undefined;
  private asking: vscode.CancellationTokenSource | undefined;

  /** The page has no script that could keep its own state, so `memory` has the kernel that was shown last. */
  constructor(
    private readonly server: Server,
    private readonly memory: vscode.Memento,
  ) {}

  async show(place: Place): Promise<void> {
    const found = await this.server.kernelView("report", place);
    const where = { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true };
    const panel = this.shown?.panel ?? this.watch(vscode.window.createWebviewPanel(REPORT, "", where, OPTIONS));
    this.shown = { panel, place: { uri: place.uri, kernel: found.kernel } };
    draw(panel, found);
    panel.reveal(undefined, true);
    this.refresh();
    await this.memory.update(REPORT, this.shown.place);
  }

  async deserializeWebviewPanel(panel: vscode.WebviewPanel): Promise<void> {
    const place = this.memory.get<Place>(REPORT);
    if (!place || this.shown) {
      panel.dispose();
      return;
    }
    panel.webview.options = OPTIONS;
    panel.webview.html = notice("Waiting for the kernel to be compiled.");
    this.shown = { panel: this.watch(panel), place };
    await this.server.follow(place.uri);
    this.refresh();
  }

  refresh(status?: Status): void {
    if (!this.shown?.panel.visible || (status && status.uri !== this.shown.place.uri)) return;
    if (!this.server.statuses.has(this.shown.place.uri)) return;
    this.asking?.cancel();
    this.asking = new vscode.CancellationTokenSource();
    this.fill(this.shown.panel, this.shown.place, this.asking.token).catch((error: unknown) => {
      log.debug(`The report was not refreshed: ${describe(error)}`);
    });
  }

  /** First what is known already, then the other architectures, which must be compiled. */
  private async fill(panel: vscode.WebviewPanel, place: Place, token: vscode.CancellationToken): Promise<void> {
    const options = { location: vscode.ProgressLocation.Window, title: "Compiling for other architectures" };
    await vscode.window.withProgress(options, async () => {
      for (const architectures of [false, true]) {
        const found = await this.server.view("report", { ...place, architectures }, token);
        if (token.isCancellationRequested) return;
        draw(panel, found);
      }
    });
  }

  private watch(panel: vscode.WebviewPanel): vscode.WebviewPanel {
    let visible = true;
    panel.onDidChangeViewState(() => {
      if (panel.visible && !visible) this.refresh();
      visible = panel.visible;
    });
    panel.onDidDispose(() => {
      this.asking?.cancel();
      this.shown = undefined;
    });
    return panel;
  }
}

const OPTIONS = { localResourceRoots: [] };

function notice(sentence: string): string {
  return `<meta http-equiv="Content-Security-Policy" content="default-src 'none'"><p>${sentence}</p>`;
}

function draw(panel: vscode.WebviewPanel, found: Views["report"] | null): void {
  if (found) panel.title = `${found.title ?? found.kernel} report`;
  panel.webview.html = found?.html ?? notice("The kernel is no longer in an open file.");
}
