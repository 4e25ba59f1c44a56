// Installs the bundled server into an environment of the extension's own.

import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { mkdir, mkdtemp, readdir, readlink, rename, rm, symlink, writeFile } from "node:fs/promises";
import * as path from "node:path";
import { createInterface } from "node:readline";
import * as vscode from "vscode";
import { isProgram, onPath } from "./locate";
import { describe, log, plain } from "./messages";
import { interpreter } from "./python";

const NEW_ENOUGH = "import sys, ensurepip; sys.exit(sys.version_info < (3, 11))";
const PYTHONS = ["python3", "python3.13", "python3.12", "python3.11"];
/** These would send packages somewhere else than the new environment. */
const REDIRECTIONS = /^PIP_(TARGET|PREFIX|ROOT|USER|PYTHON)$/;
const PIP_INSTALL = ["-I", "-u", "-m", "pip", "install", "--no-input", "--no-user", "--no-compile", "--progress-bar=off"];
/** pip ends with "No matching distribution" when it is offline, so the cause has to come from its earlier lines. */
const NO_CONNECTION = /after connection broken|Could not fetch URL|(Connect|Read)TimeoutError|ProxyError|SSLError/;
const UNREACHABLE = "the package index could not be reached; check the network, and pip's proxy and index settings";
/** An environment's folder, with the id of the process that installs or installed it. */
const ENVIRONMENT = /^server-(\d+)-/;
/** CUDA 13 compiles for no GPU before Turing. */
const OLDEST_FOR_CUDA_13 = 75;

type Progress = vscode.Progress<{ message: string }>;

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

/** The major version of CUDA that both the GPU's driver and the target can use. */
async function cudaFor(python: string, finder: string, token: vscode.CancellationToken): Promise<12 | 13> {
  let gpu: { arch?: string; cuda?: number } = {};
  await run([python, "-I", "-S", finder], token, (line) => {
    if (line.startsWith("{")) gpu = JSON.parse(line) as typeof gpu;
  });
  const chosen = vscode.workspace.getConfiguration("kernelsight", vscode.window.activeTextEditor?.document.uri);
  const isOld = (arch?: string) => Number.parseInt(arch?.slice("sm_".length) ?? "") < OLDEST_FOR_CUDA_13;
  return isOld(gpu.arch) || isOld(chosen.get<string>("arch")) || (gpu.cuda ?? 13) < 13 ? 12 : 13;
}

async function pipInstall(folder: string, wanted: string, progress: Progress, token: vscode.CancellationToken) {
  const lines: string[] = [];
  try {
    await run([path.join(folder, "bin", "python"), ...PIP_INSTALL, wanted], token, (line) => {
      lines.push(line);
      const name = /^Collecting ([\w.-]+)/.exec(line)?.[1];
      if (name) progress.report({ message: `downloading ${name}` });
      if (line.startsWith("Installing collected")) progress.report({ message: "unpacking" });
    });
  } catch (error) {
    const offline = !(error instanceof vscode.CancellationError) && lines.some((line) => NO_CONNECTION.test(line));
    throw offline ? new Error(UNREACHABLE) : error;
  }
}

/** The server gives counts without them, and its status has this command, so a failure does not undo the install. */
async function addCuda12Programs(folder: string, token: vscode.CancellationToken): Promise<void> {
  try {
    await run([path.join(folder, "bin", "kernelsight"), "install", "--cuda", "12"], token);
  } catch (error) {
    if (error instanceof vscode.CancellationError) throw error;
    void vscode.window.showWarningMessage(plain(describe(error)));
  }
}

function isRunning(pid: number): boolean {
  return existsSync(`/proc/${String(pid)}`);
}

function remove(folder: string): Promise<void> {
  return rm(folder, { recursive: true, force: true });
}

/** Each install makes a folder of its own, as an environment cannot be moved. A link names the one in use. */
export class OwnServer {
  private readonly storage: string;
  private readonly link: string;
  private readonly wheels: string;

  constructor(context: vscode.ExtensionContext) {
    this.storage = context.globalStorageUri.fsPath;
    this.link = path.join(this.storage, "server");
    this.wheels = context.asAbsolutePath("client/out/server");
  }

  private get wheel(): string {
    const name = readdirSync(this.wheels).find((each) => each.endsWith(".whl"));
    if (!name) throw new Error("this build of the extension holds no server");
    return path.join(this.wheels, name);
  }

  /** A file's name, after the wheel: the install of an older extension does not count. */
  private get receipt(): string {
    return `installed-${createHash("sha256").update(readFileSync(this.wheel)).digest("hex")}`;
  }

  get program(): string | undefined {
    const program = path.join(this.link, "bin", "kernelsight");
    const works = isProgram(program) && isProgram(path.join(this.link, "bin", "python"));
    return works && existsSync(path.join(this.link, this.receipt)) ? program : undefined;
  }

  /** Removes the environments that are not in use, unless another window may still be installing one. */
  async clearLeftovers(): Promise<void> {
    const names = await readdir(this.storage).catch(() => []);
    const abandoned = names.filter((name) => {
      const installer = ENVIRONMENT.exec(name)?.[1];
      return installer !== undefined && !isRunning(Number(installer));
    });
    const inUse = await this.linked();
    for (const name of abandoned) if (name !== inUse) await remove(path.join(this.storage, name));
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
      await mkdir(this.storage, { recursive: true });
      await this.clearLeftovers();
      const folder = await mkdtemp(path.join(this.storage, `server-${String(process.pid)}-`));
      try {
        await this.fill(folder, progress, token);
        // Another window may have finished first, and be running its server.
        if (!this.program) await this.use(folder);
      } finally {
        if ((await this.linked()) !== path.basename(folder)) await remove(folder);
      }
    });
  }

  private linked(): Promise<string | undefined> {
    return readlink(this.link).catch(() => undefined);
  }

  private async fill(folder: string, progress: Progress, token: vscode.CancellationToken): Promise<void> {
    const python = await basePython(token);
    const cuda = await cudaFor(python, path.join(this.wheels, "find_gpu.py"), token);
    await run([python, "-I", "-m", "venv", folder], token);
    await pipInstall(folder, `${this.wheel}[cu${String(cuda)}]`, progress, token);
    if (cuda === 12) {
      progress.report({ message: "downloading CUDA 12's nvcc and nvdisasm" });
      await addCuda12Programs(folder, token);
    }
    await writeFile(path.join(folder, this.receipt), "");
  }

  private async use(folder: string): Promise<void> {
    const [before, draft] = [await this.linked(), path.join(folder, "link")];
    if (!before) await remove(this.link); // earlier releases installed right there
    await symlink(path.basename(folder), draft);
    await rename(draft, this.link);
    if (before && ENVIRONMENT.test(before)) await remove(path.join(this.storage, before));
  }
}
