// Stand-ins for other extensions, which conda-forge and npm do not have.

import path from "node:path";
import { buildSync } from "esbuild";
import { ROOT, which } from "./workbench.mjs";

function install(bench, id, manifest, contents) {
  const [publisher, name] = id.split(".");
  const folder = path.join(bench.extensions, `${id}-1.0.0`);
  const common = { publisher, name, version: "1.0.0", main: "main.js", engines: { vscode: "^1.91.0" } };
  bench.write(path.join(folder, "package.json"), { ...common, ...manifest });
  const outfile = path.join(folder, "main.js");
  buildSync({ stdin: { contents, resolveDir: ROOT }, bundle: true, platform: "node", external: ["vscode"], outfile });
}

/** The calls of the Python extension's API that we use. Its command "Next Interpreter" selects the next one. */
export function pythonExtension(bench, ...pythons) {
  const commands = [{ command: "python.next", title: "Next Interpreter" }];
  install(
    bench,
    "ms-python.python",
    { activationEvents: [], contributes: { commands } },
    `const vscode = require("vscode");
    const pythons = ${JSON.stringify(pythons)};
    const changes = new vscode.EventEmitter();
    exports.activate = () => {
      vscode.commands.registerCommand("python.next", () => {
        pythons.push(pythons.shift());
        changes.fire({ path: pythons[0] });
      });
      return { environments: {
        getActiveEnvironmentPath: () => ({ path: pythons[0] }),
        resolveEnvironment: async ({ path }) => ({ executable: { uri: vscode.Uri.file(path) } }),
        onDidChangeActiveEnvironmentPath: changes.event,
      } };
    };`,
  );
}

/** The real clangd, behind the least client that can start it. It takes the files under `folder`. */
export function clangdExtension(bench, folder) {
  const server = { command: which("clangd"), args: ["--log=error", "--background-index=false"] };
  install(
    bench,
    "llvm-vs-code-extensions.vscode-clangd",
    { activationEvents: ["onLanguage:cuda-cpp"] },
    `const { LanguageClient } = require("vscode-languageclient/node");
    const documentSelector = [{ scheme: "file", language: "cuda-cpp", pattern: "**/${folder}/*" }];
    exports.activate = () => new LanguageClient("clangd", ${JSON.stringify(server)}, { documentSelector }).start();`,
  );
}
