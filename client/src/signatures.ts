// Picks which signature or instantiation of a kernel is shown, or writes one down.

import * as vscode from "vscode";
import type { Place } from "./protocol";
import type { Server } from "./server";

export async function pickSignature(server: Server, place: Place): Promise<void> {
  const { kernel, version, signatures, pins } = await server.kernelView("signatures", place);
  const client = server.connection;
  const items: (vscode.QuickPickItem & { run: () => Promise<unknown> })[] = [
    ...signatures.map(({ signature, source, figures, shown }) => ({
      label: signature,
      description: shown ? `${source}, shown` : source,
      detail: figures,
      run: () => client.sendNotification("kernelsight/chooseSignature", { uri: place.uri, kernel, signature }),
    })),
    ...pins.map(({ title, edit }) => ({
      label: `$(pin) ${title}`,
      run: async () => {
        const document = await vscode.workspace.openTextDocument(vscode.Uri.parse(place.uri));
        if (document.version !== version) throw new Error("the file has changed meanwhile");
        return vscode.workspace.applyEdit(await client.protocol2CodeConverter.asWorkspaceEdit(edit));
      },
    })),
  ];
  if (!items.length) throw new Error(`${kernel} has no signature to pick`);
  await (await vscode.window.showQuickPick(items, { title: `Signature of ${kernel}` }))?.run();
}
