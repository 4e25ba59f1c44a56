// Texts of ours as read-only files. VS Code reopens these after a reload, and not those of a content provider.

import * as vscode from "vscode";

export interface Texts {
  textOf(uri: vscode.Uri): string;
  readonly onDidChange: vscode.Event<vscode.Uri>;
}

function refuse(uri: vscode.Uri): never {
  throw vscode.FileSystemError.NoPermissions(uri);
}

export function readOnlyFiles(scheme: string, texts: Texts): vscode.Disposable {
  const changes = new vscode.EventEmitter<vscode.FileChangeEvent[]>();
  const read = (uri: vscode.Uri) => Buffer.from(texts.textOf(uri));
  /** The editor reads a file again only if its time has advanced. */
  let mtime = Date.now();
  const files: vscode.FileSystemProvider = {
    onDidChangeFile: changes.event,
    watch: () => vscode.Disposable.from(),
    stat: (uri) => ({ type: vscode.FileType.File, ctime: 0, mtime, size: read(uri).length }),
    readFile: read,
    readDirectory: () => [],
    createDirectory: refuse,
    writeFile: refuse,
    delete: refuse,
    rename: refuse,
  };
  return vscode.Disposable.from(
    vscode.workspace.registerFileSystemProvider(scheme, files, { isCaseSensitive: true, isReadonly: true }),
    texts.onDidChange((uri) => {
      mtime += 1;
      changes.fire([{ type: vscode.FileChangeType.Changed, uri }]);
    }),
  );
}
