// Installs the bundled server into an environment of the extension's own.

import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import * as path from "node:path";
import { createInterface } from "node:readline";
import * as vscode from "vscode";
import { isProgram, onPath } from "./locate";
import { log } from "./messages";
import { interpreter } from "./python";

const NEW_ENOUGH = "import sys, ensurepip; sys.exit(sys.version_info < (3, 11))";
const PYTHONS = ["python3", "python3.13", "python3.12", "python3.11"];
/** These would send packages somewhere else than the new environment. */
const REDIRECTIONS = /^PIP_(TARGET|PREFIX|ROOT|USER|PYTHON)$/;

/** Resolves once the program has ended, also after a cancel, so that its folder can then be removed. */
function run(
  [program, ...args]: [string, ...string[]],
  token: vscode.CancellationToken,
  onLine: (line: string) => void = () => undefined,
): Promise<void> {
  if (token.isCancellationRequested) return Promise.reject(new vscode.CancellationError());
  log.info(`Running ${JSON.stringify([program, ...args])}`);
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !REDIRECTIONS.test(name)));
  const child = spawn(program, args, { cwd: "/", env, detached: true, stdio: ["ignore", "pipe", "pipe"] });
  const cancelling = token.onCancellationRequested(() => child.pid && process.kill(-child.pid, "SIGKILL"));
  let last = "";
  for (const input of [child.stdout, child.stderr]) {
    createInterface({ input }).on("line", (line) => {
      log.info(line);
      if (line.trim() && !line.startsWith("[notice]")) last = line;
      onLine(line);
    });
  }
  return new Promise((resolve, reject) => {
    child.on("error", reject).on("close", (status) => {
      cancelling.dispose();
      if (token.isCancellationRequested) reject(new vscode.CancellationError());
      else if (status === 0) resolve();
      else reject(new Error(last || `${program} ended with status ${String(status)}`));
    });
  });
}

async function basePython(token: vscode.CancellationToken): Promise<string> {
  const selected = await interpreter(vscode.window.activeTextEditor?.document.uri);
  for (const python of [selected, ...PYTHONS.map(onPath)]) {
    if (!python) continue;
    try {
      await run([python, "-I", "-c", NEW_ENOUGH], token);
      return python;
    } catch (error) {
      if (error instanceof vscode.CancellationError) throw error;
    }
  }
  throw new Error("it needs Python 3.11 or newer with the venv module (python3-venv on Debian and Ubuntu)");
}

export class OwnServer {
  private readonly folder: string;
  private readonly wheels: string;

  constructor(context: vscode.ExtensionContext) {
    this.folder = path.join(context.globalStorageUri.fsPath, "server");
    this.wheels = context.asAbsolutePath("client/out/server");
  }

  private get wheel(): string {
    const name = readdirSync(this.wheels).find((each) => each.endsWith(".whl"));
    if (!name) throw new Error("this build of the extension holds no server");
    return path.join(this.wheels, name);
  }

  /** Written last, and named after the wheel: a broken install or that of an older extension does not count. */
  private get receipt(): string {
    return path.join(this.folder, `installed-${createHash("sha256").update(readFileSync(this.wheel)).digest("hex")}`);
  }

  get program(): string | undefined {
    const program = path.join(this.folder, "bin", "kernelsight");
    const works = isProgram(program) && isProgram(path.join(this.folder, "bin", "python"));
    return works && existsSync(this.receipt) ? program : undefined;
  }

  /** Throws CancellationError if the user cancels. */
  async install(): Promise<void> {
    const options = {
      location: vscode.ProgressLocation.Notification,
      title: "Installing Kernelsight",
      cancellable: true,
    };
    await vscode.window.withProgress(options, async (progress, token) => {
      progress.report({ message: "making its environment" });
      const python = await basePython(token);
      try {
        await mkdir(this.folder, { recursive: true });
        await run([python, "-I", "-m", "venv", "--clear", this.folder], token);
        const pip = [
          "-I",
          "-u",
          "-m",
          "pip",
          "install",
          "--no-input",
          "--no-user",
          "--no-compile",
          "--progress-bar=off",
        ];
        await run([path.join(this.folder, "bin", "python"), ...pip, `${this.wheel}[cu13]`], token, (line) => {
          const name = /^Collecting ([\w.-]+)/.exec(line)?.[1];
          if (name) progress.report({ message: `downloading ${name}` });
          if (line.startsWith("Installing collected")) progress.report({ message: "unpacking" });
        });
        await writeFile(this.receipt, "");
      } catch (error) {
        await rm(this.folder, { recursive: true, force: true });
        throw error;
      }
    });
  }
}
