// The life of the language server, and the connection to it.

import { existsSync } from "node:fs";
import * as vscode from "vscode";
import {
  LanguageClient,
  LSPErrorCodes,
  ResponseError,
  State,
  type MessageSignature,
  type Middleware,
} from "vscode-languageclient/node";
import { OwnServer } from "./install";
import { usersServer } from "./locate";
import { complain, describe, log, plain } from "./messages";
import type { Place, Question, Status, Views } from "./protocol";
import { serverEnvironment, serverSettings } from "./settings";

export type Life = "idle" | "starting" | "running" | "not installed" | "installing" | "stopped" | "needs Linux";

const OFFER =
  "Kernelsight needs its server and NVIDIA's CUDA compilers: about 400 MB to download and 1.2 GB on disk. " +
  "They go into Kernelsight's own folders, and your Python environments stay as they are. " +
  "Installing accepts [NVIDIA's licence](https://docs.nvidia.com/cuda/eula/).";
const ELSEWHERE = "Kernelsight's server needs Linux. Open this folder in a remote window: WSL, SSH or a dev container.";
/** Headers are sent too, so that their unsaved text is compiled. */
const LANGUAGES = ["python", "cuda-cpp", "cpp", "c"];

/** Shows a refusal as the sentence that it is, and not as a failure of the protocol. */
class Client extends LanguageClient {
  override handleFailedRequest<T>(
    type: MessageSignature,
    token: vscode.CancellationToken | undefined,
    error: unknown,
    fallback: T,
    ...rest: [boolean?, boolean?]
  ): T {
    if (!this.isRunning()) return fallback; // a restart overtook the request
    if (!(error instanceof ResponseError) || error.code !== LSPErrorCodes.RequestFailed) {
      return super.handleFailedRequest(type, token, error, fallback, ...rest);
    }
    void vscode.window.showWarningMessage(plain(`Kernelsight: ${error.message}`));
    return fallback;
  }
}

export class Server {
  life: Life = "idle";
  program: string | undefined;
  readonly statuses = new Map<string, Status>();
  /** Lens commands that the extension shows in its own way, and so keeps from the server. */
  readonly handlers = new Map<string, (place: Place) => unknown>();
  private client: LanguageClient | undefined;
  private queue: Promise<unknown> = Promise.resolve();
  private settings: object = {};
  private readonly own: OwnServer;
  private readonly changes = new vscode.EventEmitter<Status | undefined>();
  /** With a document's new status, or with nothing when the server itself has changed. */
  readonly onChange = this.changes.event;

  constructor(private readonly context: vscode.ExtensionContext) {
    this.own = new OwnServer(context);
  }

  /** Starts the server if this is the first need of it. */
  async wake(): Promise<void> {
    if (this.life === "idle") await this.restart();
    await this.queue;
  }

  /** Has a file analysed though no editor may show it, as after a reload that left only a view of it in sight. */
  async follow(uri: string): Promise<void> {
    try {
      await vscode.workspace.openTextDocument(vscode.Uri.parse(uri));
      await this.wake();
    } catch (error) {
      log.warn(`The source of a view could not be opened: ${describe(error)}`);
    }
  }

  restart(): Promise<void> {
    if (this.life === "installing") return Promise.resolve();
    this.become("starting");
    return this.inTurn(async () => {
      await this.stop();
      await this.start();
    });
  }

  /** Follows a change of settings, interpreter or folders, any of which can also change the program. */
  reconfigure(): Promise<void> {
    return this.inTurn(async () => {
      if (this.life === "idle" || this.life === "installing" || this.life === "needs Linux") return;
      if ((await this.find()) !== this.program) {
        await this.stop();
        await this.start();
      } else if (this.client?.isRunning()) {
        this.settings = await serverSettings();
        await this.client.sendNotification("workspace/didChangeConfiguration", {
          settings: { kernelsight: this.settings },
        });
      }
    });
  }

  /** Says why there is no server, with the button that mends it. */
  async offer(): Promise<void> {
    if (process.platform !== "linux") {
      const answer = await vscode.window.showWarningMessage(ELSEWHERE, "Open a Remote Window");
      if (answer) await vscode.commands.executeCommand("workbench.action.remote.showMenu");
    } else if (await vscode.window.showInformationMessage(OFFER, "Install")) {
      await this.install();
    }
  }

  async stop(): Promise<void> {
    const client = this.client;
    this.client = this.program = undefined;
    this.statuses.clear();
    await client?.dispose().catch((error: unknown) => {
      log.warn(`The server did not stop cleanly: ${describe(error)}`);
    });
  }

  get connection(): LanguageClient {
    if (!this.client?.isRunning()) throw new Error(`its server is not running (${this.life})`);
    return this.client;
  }

  /** Null if there is no such kernel. */
  view<Name extends keyof Views>(
    name: Name,
    params: Question,
    token = new vscode.CancellationTokenSource().token,
  ): Promise<Views[Name] | null> {
    return this.connection.sendRequest(`kernelsight/${name}`, params, token);
  }

  async kernelView<Name extends keyof Views>(name: Name, params: Question): Promise<Views[Name]> {
    const found = await this.view(name, params);
    if (!found) throw new Error("there is no kernel in this file");
    return found;
  }

  private async install(): Promise<void> {
    if (this.life === "installing") return;
    if (this.client?.isRunning()) return; // the offer has outlasted its reason
    this.become("installing");
    try {
      // Another window, or the user, may have installed a server since the offer was made.
      if (!(await this.find())) await this.own.install();
    } catch (error) {
      this.become("not installed");
      if (error instanceof vscode.CancellationError) return;
      if ((await complain(`Kernelsight was not installed: ${describe(error)}`, "Try Again")) === "Try Again") {
        await this.install();
      }
      return;
    }
    this.become("starting");
    await this.restart();
  }

  private become(life: Life): void {
    this.life = life;
    this.changes.fire(undefined);
  }

  private inTurn(work: () => Promise<void>): Promise<void> {
    const done = this.queue.then(work).catch(async (error: unknown) => {
      await this.stop();
      this.become("stopped");
      void complain(`Kernelsight could not start its server: ${describe(error)}`);
    });
    this.queue = done;
    return done;
  }

  private async find(): Promise<string | undefined> {
    return (await usersServer()) ?? this.own.program;
  }

  private async start(): Promise<void> {
    this.program = process.platform === "linux" ? await this.find() : undefined;
    if (!this.program) {
      this.become(process.platform === "linux" ? "not installed" : "needs Linux");
      void this.offer();
      return;
    }
    this.own.clearLeftovers().catch((error: unknown) => {
      log.warn(`What an earlier install left could not be removed: ${describe(error)}`);
    });
    log.info(`Starting ${this.program}`);
    this.settings = await serverSettings();
    const client = (this.client = new Client(
      "kernelsight",
      "Kernelsight",
      { command: this.program, args: ["server"], options: { cwd: "/", env: serverEnvironment() } },
      {
        documentSelector: [
          ...["file", "untitled"].flatMap((scheme) => LANGUAGES.map((language) => ({ scheme, language }))),
          ...["file", "untitled"].map((scheme) => ({ notebook: { notebookType: "jupyter-notebook", scheme } })),
        ],
        initializationOptions: () => this.settings,
        outputChannel: log,
        middleware: this.middleware(),
      },
    ));
    client.onNotification("kernelsight/status", (status: Status) => {
      this.statuses.set(status.uri, status);
      this.changes.fire(status);
    });
    client.onDidChangeState(({ newState }) => {
      if (client !== this.client) return;
      this.become(newState === State.Running ? "running" : newState === State.Starting ? "starting" : "stopped");
    });
    await client.start();
  }

  private middleware(): Middleware {
    return {
      executeCommand: (command, args, next): unknown =>
        this.handlers.get(command)?.(args[0] as Place) ?? next(command, args),
      handleDiagnostics: (uri, diagnostics, next) => {
        for (const diagnostic of diagnostics) {
          if (typeof diagnostic.code !== "string") continue;
          const page = this.context.asAbsolutePath(`client/out/docs/rules/${diagnostic.code}.md`);
          if (existsSync(page)) diagnostic.code = { value: diagnostic.code, target: vscode.Uri.file(page) };
        }
        next(uri, diagnostics);
      },
    };
  }
}
