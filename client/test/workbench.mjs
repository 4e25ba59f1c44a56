// Real VS Code for tests and screenshots: code-server on loopback with the packaged extension, in headless Chromium.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const PATIENCE = 1000 * Number(process.env.PATIENCE_SECONDS ?? 180);

const SETTINGS = {
  "workbench.startupEditor": "none",
  "workbench.tips.enabled": false,
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "chat.disableAIFeatures": true,
  "editor.minimap.enabled": false,
  "editor.stickyScroll.enabled": false,
  "extensions.ignoreRecommendations": true,
  "extensions.autoCheckUpdates": false,
  "files.autoSave": "off",
  "git.enabled": false,
  "security.workspace.trust.startupPrompt": "never",
  "workbench.welcomePage.walkthroughs.openOnInstall": false,
  "telemetry.telemetryLevel": "off",
  "terminal.integrated.gpuAcceleration": "off",
  "kernelsight.arch": "sm_90",
};

export const FIGURES = /^\d+\sregisters\s·\s\d+\sinstructions\s·\s\d+%\soccupancy/;
export const instructions = (text) => Number(/(\d+)\sinstructions/.exec(text)[1]);

export function which(name) {
  const found = process.env.PATH.split(path.delimiter)
    .map((folder) => path.join(folder, name))
    .find(existsSync);
  if (!found) throw new Error(`${name} is not on PATH`);
  return found;
}

/** Monaco draws spaces as no-break spaces. */
export function words(text) {
  return new RegExp(text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replaceAll(" ", "\\s"));
}

export class Workbench {
  home = mkdtempSync(path.join(tmpdir(), "kernelsight-"));
  folder = path.join(this.home, "kernels");
  data = path.join(this.home, "data");
  extensions = path.join(this.home, "extensions");

  constructor() {
    cpSync(path.join(ROOT, "examples"), this.folder, { recursive: true });
  }

  write(file, content) {
    const target = path.resolve(this.folder, file);
    mkdirSync(path.dirname(target), { recursive: true });
    writeFileSync(target, typeof content === "string" ? content : JSON.stringify(content));
  }

  /** `programs` are the folders on the editor's PATH, beside the system's. */
  async start({ programs = [], settings = {}, viewport = { width: 1400, height: 900 }, workspace, trusted = true } = {}) {
    const codeServer = process.env.CODE_SERVER ?? which("code-server");
    // Its own Node must come first, or extensions never start.
    const PATH = [path.dirname(codeServer), ...programs, "/usr/bin", "/bin"].join(path.delimiter);
    const env = { ...process.env, PATH, EXTENSIONS_GALLERY: "{}", XDG_DATA_HOME: path.join(this.home, "share") };
    env.VSCODE_CLI = "1"; // as when started from a terminal: the login shell's PATH does not replace this one
    const config = path.join(this.home, "config.yaml");
    const places = ["--config", config, "--user-data-dir", this.data, "--extensions-dir", this.extensions];
    this.write(config, "bind-addr: 127.0.0.1:0\nauth: none\n");
    this.write(path.join(this.data, "User/settings.json"), { ...SETTINGS, ...settings });
    execFileSync(codeServer, [...places, "--install-extension", path.join(ROOT, "kernelsight.vsix")], { env });
    const quiet = ["telemetry", "update-check", "proxy"].map((name) => `--disable-${name}`);
    if (trusted) quiet.push("--disable-workspace-trust");
    this.server = spawn(codeServer, [...places, ...quiet], {
      env,
      detached: true,
      stdio: ["ignore", "pipe", "inherit"],
    });
    const address = await new Promise((resolve, reject) => {
      this.server.on("exit", () => reject(new Error("code-server ended")));
      createInterface({ input: this.server.stdout }).on("line", (line) => {
        const found = /listening on (http:\S+)/.exec(line);
        if (found) resolve(found[1]);
      });
    });
    this.browser = await chromium.launch({
      executablePath: which("chromium"),
      args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    });
    this.page = await this.browser.newPage({ viewport });
    this.page.setDefaultTimeout(PATIENCE);
    await this.page.goto(`${address}?${new URLSearchParams(workspace ? { workspace } : { folder: this.folder })}`);
    await this.page.getByRole("treeitem", { name: "numba_mosaic.py" }).waitFor();
  }

  /** The page of another window, on a folder of its own. */
  async window(folder) {
    const page = await this.browser.newPage();
    page.setDefaultTimeout(PATIENCE);
    await page.goto(new URL(`?${new URLSearchParams({ folder })}`, this.page.url()).href);
    return page;
  }

  async stop() {
    await this.browser?.close();
    if (this.server?.exitCode === null) {
      process.kill(-this.server.pid, "SIGTERM");
      await once(this.server, "exit");
    }
    rmSync(this.home, { recursive: true, force: true, maxRetries: 10 });
  }

  /** Repeats an action whose effect the editor drops if it comes at a bad moment, such as during a redraw. */
  async until(action, effect) {
    for (const deadline = Date.now() + PATIENCE; ;) {
      try {
        await action();
        return await effect?.first().waitFor({ timeout: 5000 });
      } catch (error) {
        if (Date.now() > deadline) throw error;
        await this.page.keyboard.press("Escape");
      }
    }
  }

  choice(text) {
    return this.page.locator(".quick-input-list .monaco-list-row:visible", { hasText: text }).first();
  }

  async #quickOpen(typed, text) {
    await this.until(async () => {
      await this.page.keyboard.press("F1");
      await this.page.locator(".quick-input-box input").fill(typed, { timeout: 5000 });
      await this.choice(text).click({ timeout: 10_000 });
    });
  }

  async command(title) {
    await this.#quickOpen(`>${title}`, title);
  }

  /** As the only editor, or else `beside` the others, or in the group that has the focus. */
  async open(name, { beside = false, alone = !beside } = {}) {
    if (beside) await this.command("View: New Editor Group to the Right");
    if (alone && (await this.page.locator(".tab").count())) await this.command("View: Close All Editor Groups");
    await this.#quickOpen(name, name);
    await this.page.locator(".tab.active", { hasText: name }).waitFor();
    await this.source.locator(".view-line").first().waitFor();
  }

  async reload() {
    const loaded = this.page.waitForEvent("load");
    await this.command("Developer: Reload Window");
    await loaded;
  }

  async walkthrough() {
    await this.command("Welcome: Open Walkthrough");
    await this.choice("Get started with Kernelsight").click();
  }

  group(index) {
    return this.page.locator(".editor-group-container").nth(index);
  }

  get source() {
    return this.group(0);
  }

  get squiggles() {
    return this.source.locator(".squiggly-warning, .squiggly-error, .squiggly-info");
  }

  get report() {
    return this.page.frameLocator("iframe.webview").frameLocator("#active-frame");
  }

  line(text, group = this.source) {
    return group.locator(".view-line", { hasText: typeof text === "string" ? words(text) : text }).first();
  }

  /** The lines that are marked as belonging to the cursor in the other group. */
  marks(group) {
    return group.locator(".view-overlays [class*=ced-]");
  }

  lens(pattern, group = this.source) {
    return group.locator(".codelens-decoration a:visible", { hasText: pattern }).first();
  }

  status(text) {
    return this.page.locator(".statusbar-item[id*=kernelsight]", { hasText: text });
  }

  notice(text) {
    return this.page.locator(".notification-toast", { hasText: text });
  }

  /** Where the second character of some text is drawn. */
  async #point(text, group) {
    return this.line(text, group).evaluate((line, wanted) => {
      let offset = line.textContent.replaceAll("\u00a0", " ").indexOf(wanted) + 1;
      const walker = line.ownerDocument.createTreeWalker(line, 4);
      while (walker.nextNode() && offset >= walker.currentNode.length) offset -= walker.currentNode.length;
      const range = line.ownerDocument.createRange();
      range.setStart(walker.currentNode, offset);
      const { x, y, height } = range.getBoundingClientRect();
      return [x + 1, y + height / 2];
    }, text);
  }

  /** Puts the cursor in some text. A click can miss, as a line is drawn anew when its lens or its hints arrive. */
  async click(text, group) {
    const isCursorAt = ([x, y]) =>
      [...document.querySelectorAll(".monaco-editor.focused .cursor")].some((cursor) => {
        const box = cursor.getBoundingClientRect();
        return Math.abs(box.x - x) < 6 && box.top < y && y < box.bottom;
      });
    await this.until(async () => {
      await this.page.mouse.click(...(await this.#point(text, group)));
      await this.page.waitForFunction(isCursorAt, await this.#point(text, group), { timeout: 3000 });
    });
  }

  async hover(text, expected, group) {
    const hover = this.page.locator(".monaco-hover:visible", { hasText: expected });
    await this.until(async () => {
      await this.page.mouse.move(0, 0);
      await this.page.mouse.move(...(await this.#point(text, group)), { steps: 2 });
    }, hover);
    return hover.first().innerText();
  }

  /** Opens the menu of fixes at some text, and returns the row of one. */
  async fix(text, title) {
    const row = this.page.locator(".action-widget .monaco-list-row", { hasText: title }).first();
    await this.until(async () => {
      await this.click(text);
      // The editor asks for fixes only when the cursor moves, and it may have been there already.
      for (const key of ["ArrowLeft", "ArrowRight"]) await this.page.keyboard.press(key);
      await this.page
        .locator(".lightBulbWidget:visible, [class*=codicon-gutter-lightbulb]")
        .first()
        .waitFor({ timeout: 5000 });
      await this.page.keyboard.press("Control+.");
    }, row);
    return row;
  }

  /** Returns the fix's title. */
  async applyFix(text, title) {
    const row = await this.fix(text, title);
    const applied = await row.textContent();
    while (!(await row.getAttribute("class")).includes("focused")) await this.page.keyboard.press("ArrowDown");
    await this.page.keyboard.press("Enter");
    return applied;
  }

  /** Waits for the difference that a fix makes, and picks the fix if there are several. */
  async compared(title) {
    const diff = this.page.locator(".monaco-diff-editor .line-delete").first();
    await diff.or(this.choice(title)).waitFor();
    if (await this.choice(title).count()) await this.choice(title).click();
    await diff.waitFor();
  }

  async picture(name) {
    const file = path.join(tmpdir(), `kernelsight-${name.replace(/\W+/g, "-")}.png`);
    await this.page?.screenshot({ path: file });
    return `A picture of the window is in ${file}`;
  }

  /** A test step that leaves a picture of the window if it fails. */
  step(context, name, body) {
    return context.test(name, async () => {
      try {
        await body();
      } catch (error) {
        context.diagnostic(await this.picture(name));
        throw error;
      }
    });
  }
}
