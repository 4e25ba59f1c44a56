// The panel that shows the server's kernel report, and keeps it up to date.

import * as vscode from "vscode";
import { describe, log } from "./messages";
import type { Place, Status } from "./protocol";
import type { Server } from "./server";

export class Report {
  private shown: { panel: vscode.WebviewPanel; place: Place } | undefined;
  private asking: vscode.CancellationTokenSource | undefined;

  constructor(private readonly server: Server) {}

  async show(place: Place): Promise<void> {
    const { kernel, html } = await this.server.kernelView("report", place);
    const panel = this.shown?.panel ?? this.newPanel();
    this.shown = { panel, place: { uri: place.uri, kernel } };
    panel.title = `${kernel} report`;
    panel.webview.html = html;
    panel.reveal(undefined, true);
    this.refresh();
  }

  refresh(status?: Status): void {
    if (!this.shown?.panel.visible || (status && status.uri !== this.shown.place.uri)) return;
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
        panel.webview.html = found?.html ?? GONE;
      }
    });
  }

  private newPanel(): vscode.WebviewPanel {
    const where = { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true };
    const panel = vscode.window.createWebviewPanel("kernelsight.report", "", where, { localResourceRoots: [] });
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

const GONE = `<meta http-equiv="Content-Security-Policy" content="default-src 'none'"><p>The kernel is no longer in an open file.</p>`;
