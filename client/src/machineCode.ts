// SASS and PTX beside the source, and the difference that a fix makes to the SASS.

import * as vscode from "vscode";
import { describe, log } from "./messages";
import type { Place, Status, Views } from "./protocol";
import type { Texts } from "./readOnlyFiles";
import type { Server } from "./server";

export const SCHEME = "kernelsight";
export type Kind = "sass" | "ptx";
/** `.sass` is taken by the style-sheet language. */
const SUFFIXES = { sass: "nvsass", ptx: "ptx" };

export interface Listing {
  /** What to ask the server for. */
  request: Place & { kernel: string; kind: Kind };
  code: Views["machineCode"];
}

export class MachineCode implements Texts {
  private readonly listings = new Map<string, Listing>();
  private readonly fixedTexts = new Map<string, string>();
  private readonly asked = new Map<Listing, vscode.CancellationTokenSource>();
  private readonly changes = new vscode.EventEmitter<vscode.Uri>();
  readonly onDidChange = this.changes.event;

  constructor(private readonly server: Server) {}

  textOf(uri: vscode.Uri): string {
    const text = this.fixedTexts.get(uri.toString()) ?? (this.listings.get(uri.toString()) ?? this.restore(uri))?.code.text;
    return text ?? "// Compare the fix again from the lens above its kernel.\n";
  }

  /** A listing that the window had before a reload. Its address says what to ask for. */
  private restore(uri: vscode.Uri): Listing | undefined {
    const { uri: source, kernel } = Object.fromEntries(new URLSearchParams(uri.query));
    if (!source || !kernel) return undefined;
    const kind = uri.path.endsWith(SUFFIXES.sass) ? "sass" : "ptx";
    const request = { uri: source, kernel, kind } as const;
    const text = "// Waiting for the kernel to be compiled.\n";
    const code = { kernel, line: null, version: 0, stale: true, text, lines: [], live: [] };
    this.listings.set(uri.toString(), { request, code });
    void this.server.follow(request.uri);
    return { request, code };
  }

  /** The editors that show a listing now. */
  visible(): [vscode.TextEditor, Listing][] {
    return vscode.window.visibleTextEditors.flatMap((editor) => {
      const listing = this.listings.get(editor.document.uri.toString());
      return listing ? [[editor, listing] as [vscode.TextEditor, Listing]] : [];
    });
  }

  async show(place: Place, kind: Kind): Promise<void> {
    const code = await vscode.window.withProgress(
      { location: vscode.ProgressLocation.Window, title: "Reading the machine code" },
      () => this.server.kernelView("machineCode", { ...place, kind }),
    );
    const uri = address(`${code.kernel}.${SUFFIXES[kind]}`, { uri: place.uri, kernel: code.kernel });
    this.listings.set(uri.toString(), { request: { uri: place.uri, kernel: code.kernel, kind }, code });
    const viewColumn = this.visible()[0]?.[0].viewColumn ?? vscode.ViewColumn.Beside;
    await vscode.window.showTextDocument(await this.open(uri, kind), {
      viewColumn,
      preserveFocus: true,
      preview: false,
    });
  }

  /** The listing that a command was given from, so that it can act on the same kernel. */
  placeOf(document: vscode.TextDocument): Place | undefined {
    return this.listings.get(document.uri.toString())?.request;
  }

  async compareFix(place: Place): Promise<void> {
    const { kernel, title: name = kernel, fixes, offers } = await this.server.kernelView("fixes", place);
    const items = [
      ...fixes.map((fix) => ({ label: fix.title, get: () => Promise.resolve(fix) })),
      ...offers.map((offer) => ({
        label: offer,
        description: "compiled when picked",
        get: () => this.verify(place, offer),
      })),
    ];
    if (!items.length) throw new Error(`${kernel} has no fix to compare`);
    const picked =
      items.length === 1 ? items[0] : await vscode.window.showQuickPick(items, { title: "Compare which fix?" });
    const fix = await picked?.get();
    if (!fix) return;
    const sides = (["before", "after"] as const).map(async (side) => {
      const uri = address(`${kernel} ${side}.${SUFFIXES.sass}`, { uri: place.uri });
      this.fixedTexts.set(uri.toString(), fix[side]);
      return (await this.open(uri, "sass")).uri;
    });
    const title = `${fix.of ?? name}: now ↔ ${fix.title.replace(/ \(.*/, "")}`;
    await vscode.commands.executeCommand("vscode.diff", ...(await Promise.all(sides)), title);
  }

  /** Brings the listings in sight up to date: those of one document, or all. */
  refresh(status?: Status): void {
    for (const [editor, listing] of this.visible()) {
      if (status && status.uri !== listing.request.uri) continue;
      if (!this.server.statuses.has(listing.request.uri)) continue;
      this.fetch(editor.document.uri, listing).catch((error: unknown) => {
        log.debug(`The machine code was not refreshed: ${describe(error)}`);
      });
    }
  }

  private async verify(place: Place, offer: string): Promise<Views["fixes"]["fixes"][0] | undefined> {
    const options = { location: vscode.ProgressLocation.Window, title: "Compiling the edit" };
    const found = await vscode.window.withProgress(options, () => this.server.kernelView("fixes", { ...place, offer }));
    return found.fixes[0];
  }

  private async fetch(uri: vscode.Uri, listing: Listing): Promise<void> {
    const asking = new vscode.CancellationTokenSource();
    this.asked.get(listing)?.cancel();
    this.asked.set(listing, asking);
    const code = await this.server.view("machineCode", listing.request, asking.token);
    if (asking.token.isCancellationRequested) return;
    this.asked.delete(listing);
    const text = `// ${listing.request.kernel} is no longer in an open file.\n`;
    listing.code = code ?? { ...listing.code, text, lines: [], live: [], others: [] };
    this.changes.fire(uri);
  }

  private async open(uri: vscode.Uri, kind: Kind): Promise<vscode.TextDocument> {
    this.changes.fire(uri);
    return vscode.languages.setTextDocumentLanguage(
      await vscode.workspace.openTextDocument(uri),
      `kernelsight-${kind}`,
    );
  }
}

function address(name: string, of: { uri: string; kernel?: string }): vscode.Uri {
  const query = new URLSearchParams(of).toString();
  return vscode.Uri.from({ scheme: SCHEME, path: `/${name.replaceAll("/", " ")}`, query });
}
