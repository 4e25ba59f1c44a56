// A project of several files in real VS Code: trust, settings, helper files, instantiations and other extensions.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync, rmSync } from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { FILES } from "./project.mjs";
import { clangdExtension, pythonExtension } from "./standIns.mjs";
import { FIGURES, Workbench, instructions, which } from "./workbench.mjs";

test("a project of two roots, which is not trusted at first", async (t) => {
  const bench = new Workbench();
  t.after(() => bench.stop());
  const bare = path.join(bench.home, "bare");
  const programs = path.dirname(which("kernelsight"));
  execFileSync("python3", ["-m", "venv", "--without-pip", bare]);
  pythonExtension(bench, path.join(programs, "python"), path.join(bare, "bin/python"));
  clangdExtension(bench, "beside");
  for (const [name, text] of Object.entries(FILES)) bench.write(name, text);
  bench.write("../older/turing.cu", "__global__ void one(float* a) { *a = 1; }\n");
  bench.write("../older/.vscode/settings.json", { "kernelsight.arch": "sm_75", "kernelsight.timeout": "long" });
  bench.write("../two.code-workspace", { folders: [{ path: "kernels" }, { path: "older" }] });
  await bench.start({
    programs: [programs],
    workspace: path.join(bench.home, "two.code-workspace"),
    trusted: false,
    settings: { "files.associations": { "*.h": "c" } },
  });
  const { page } = bench;
  const read = (file) => readFileSync(path.resolve(bench.folder, file), "utf8");
  const step = (name, body) => bench.step(t, name, body);

  await step("nothing runs until the workspace is trusted, and then a .h that is taken for C starts it", async () => {
    await bench.open("fill.h");
    await page.keyboard.press("F1");
    await page.locator(".quick-input-box input").fill(">Kernelsight");
    await bench.choice("No matching commands").waitFor();
    await page.keyboard.press("Escape");
    await page.locator(".statusbar-item", { hasText: "Restricted Mode" }).click();
    await page.locator(".workspace-trust-editor").getByRole("button", { name: /^Trust/ }).first().click();
    await page.locator(".statusbar-item", { hasText: "Restricted Mode" }).waitFor({ state: "hidden" });
    await bench.open("fill.h");
    await bench.lens(FIGURES).waitFor();
  });

  await step("a misspelt rule is marked, in the status and for the doctor, and the figures stay", async () => {
    bench.write("kernelsight.toml", 'rules = { float64-promotoin = "off" }\n');
    await bench.status("bad settings").waitFor();
    await bench.lens(FIGURES).waitFor();
    await bench.command("Kernelsight: Doctor");
    await page.locator(".xterm-rows", { hasText: /float64-promotoin/ }).waitFor();
    await bench.command("View: Toggle Panel Visibility");
    await bench.open("kernelsight.toml", { beside: true });
    await bench.hover("float64-promotoin", /did you mean `float64-promotion`/, bench.group(1));
    rmSync(path.join(bench.folder, "kernelsight.toml"));
  });

  await step("a root has its own settings, and a bad one does not block its change of target", async () => {
    await bench.open("turing.cu");
    await bench.status("sm_75 · bad settings").click();
    await bench.choice("sm_80").click();
    await bench.status("sm_80 · bad settings").waitFor();
    assert.equal(JSON.parse(read("../older/.vscode/settings.json"))["kernelsight.arch"], "sm_80");
    assert.equal(JSON.parse(read("../data/User/settings.json"))["kernelsight.arch"], "sm_90");
    await bench.command("Kernelsight: Doctor");
    await page.locator(".xterm-rows", { hasText: /INVALID.*`timeout`\sis\s'long'/ }).waitFor();
    await bench.command("View: Toggle Panel Visibility");
    await bench.command("Notifications: Clear All Notifications");
  });

  await step("a Python helper has its finding, hints, fix and syntax error", async () => {
    await bench.open("shading.py");
    await bench.status(/sm_90\s*$/).waitFor();
    await bench.line(/0\.3.*\d+\sinstr/).waitFor();
    await bench.hover("0.3", /For the kernel `tint` of tinting\.py.*on this line in tint/s);
    assert.match(await bench.applyFix("0.3", /float32/), /edits shading\.py/);
    await bench.squiggles.first().waitFor({ state: "detached" });
    await bench.click("return");
    await page.keyboard.press("End");
    await page.keyboard.type(" if");
    await bench.source.locator(".squiggly-error").waitFor();
    await bench.open("tinting.py", { beside: true });
    await bench.lens(/shading\.py\shas\sa\ssyntax\serror\son\sline\s\d/, bench.group(1)).waitFor();
    await bench.click("return");
    await bench.command("File: Revert File");
  });

  await step("the selected interpreter is followed", async () => {
    await bench.open("tinting.py");
    assert.doesNotMatch(await bench.hover("tint(a", /registers/), /Kernelsight's own/);
    await bench.command("Next Interpreter");
    await bench.hover("tint(a", /Kernelsight's own numba-cuda, as \S+bare\/bin\/python has no numba-cuda/);
    await bench.command("Next Interpreter");
  });

  let picked;
  await step("a picked instantiation is named, and leaves Report and Measure in sight", async () => {
    await bench.open("paint.cu");
    await bench.lens(/\(1\sof\s2\)/).click();
    await bench.choice("paint<float, 4>").click();
    await bench.lens(/paint<float,\s4>.*\(2\sof\s2\)/).waitFor();
    picked = instructions(await bench.lens(FIGURES).innerText());
    await bench.lens(FIGURES).click();
    await bench.line(/paint<float,\s4>:/, bench.group(1)).waitFor();
    await bench.command("View: Toggle Primary Side Bar Visibility");
    const [lens, editor] = [await bench.lens(/^Measure/).boundingBox(), await bench.source.boundingBox()];
    assert.ok(lens.x + lens.width < editor.x + editor.width);
  });

  await step("Compare Fix sets the picked instantiation against itself", async () => {
    await bench.lens(/Compare\sfix/).click();
    await bench.compared("float32");
    for (const side of ["original", "modified"]) {
      await bench.line(/paint<float,\s4>/, page.locator(`.monaco-diff-editor .editor.${side}`)).waitFor();
    }
    await bench.line(`${picked} instructions`, page.locator(".monaco-diff-editor .editor.original")).waitFor();
    await bench.command("View: Close Editor");
  });

  await step("a header follows the pick, is linked to the SASS, and counts as unsaved", async () => {
    await bench.click("shade(");
    await bench.open("shading.cuh", { alone: false });
    await bench.hover("0.3", /For the kernel `paint<float, 4>` of paint\.cu/);
    await bench.until(() => bench.click("0.3"), bench.marks(bench.group(1)));
    await bench.until(() => bench.click("shading.cuh:", bench.group(1)), bench.marks(bench.source));
    await bench.line(/shading\.cuh:\d+:\sreturn\sx\s\*\s0\.3/, bench.group(1)).waitFor();
    const title = await bench.applyFix("0.3", /float32/);
    const [, before, after] = /(\d+) -> (\d+) instructions.*in paint<float, 4>; edits shading\.cuh/.exec(title);
    assert.equal(Number(before), picked);
    await page.locator(".tab", { hasText: "paint.cu" }).click();
    await bench.lens(new RegExp(`${after - before}\\sinstructions.*since\\ssaved`)).waitFor();
    await bench.command("File: Save All");
  });

  await step("the pick, the SASS and the report outlast a reload, and follow a new name", async () => {
    await bench.lens(/^Report/).click();
    await bench.report.locator("h1", { hasText: "paint<float, 4>" }).waitFor();
    await bench.reload();
    await bench.report.locator("h1", { hasText: "paint<float, 4>" }).waitFor();
    await page.locator(".tab", { hasText: "paint.nvsass" }).click();
    await bench.line(/paint<float,\s4>:/, bench.group(1)).waitFor();
    await bench.open("fill.h");
    await bench.lens(FIGURES).click();
    await bench.line("// fill:", bench.group(1)).waitFor();
    await bench.click("fill(");
    await page.keyboard.type("u");
    await bench.line("// fuill:", bench.group(1)).waitFor();
    await bench.command("File: Revert File");
  });

  await step("an edit that is refused says why in a sentence", async () => {
    await bench.open("shift.cu");
    await bench.lens(FIGURES).waitFor();
    await bench.applyFix("BITS);", /Make BITS/);
    assert.match(await bench.notice("was not applied").innerText(), /^Kernelsight: Make BITS.* was not applied: it /m);
    assert.equal(await bench.notice(/-32803|codeAction\/resolve/).count(), 0);
    await bench.command("Notifications: Clear All Notifications");
  });

  await step("an error's fix is listed above a warning's, whose title has its gain", async () => {
    await bench.open("flip.cu");
    await bench.fix("tile[x][y]", /Pad the rows.*32-way conflict -> none/);
    await page.keyboard.press("Escape");
    await bench.fix("tile[x][y]", /float32/);
    const rows = await page.locator(".action-widget .monaco-list-row.action").allInnerTexts();
    assert.match(rows.slice(0, 2).join(), /float32.*Pad the rows/s);
    await page.keyboard.press("Escape");
  });

  await step("a long reason is cut in the lens, and whole in its tooltip", async () => {
    await bench.open("unknown.cu");
    const lens = bench.lens(/^No\scounts.*…$/);
    assert.match(await lens.getAttribute("title"), /run_off_the_window/);
  });

  await step("beside clangd, both servers' hovers and fixes are there", async () => {
    await bench.open("both.cu");
    await bench.lens(FIGURES).waitFor();
    const hover = await bench.hover("halve(float", /→ void/);
    assert.match(hover, /\d+ registers/);
    await bench.applyFix("0.3", /float32/);
    await bench.line("0.3f").waitFor();
    await bench.applyFix("n = 1)", /place parentheses/i);
    await bench.line("((n = 1))").waitFor();
    await bench.command("File: Revert File");
  });

  await step("the walkthrough's example gets figures and the fix that it names", async () => {
    await bench.command("View: Close All Editor Groups");
    await bench.walkthrough();
    await page.getByRole("button", { name: "Open the Example" }).click();
    await bench.lens(FIGURES, bench.group(1)).waitFor();
    await bench.source.locator(".tab .codicon-close").click();
    await bench.applyFix("1.2", /Compute in float32/);
    await bench.line("float32(1.2)").waitFor();
  });
});
