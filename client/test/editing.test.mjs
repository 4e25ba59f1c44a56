// The packaged extension in real VS Code, on a numba file, a CuPy file and a .cu file.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { pythonExtension } from "./standIns.mjs";
import { FIGURES, Workbench, instructions, which } from "./workbench.mjs";

const STRINGS = `import cupy as cp
scale = cp.ElementwiseKernel("float32 x", "float32 y", "y = fabsf(x) + 1", "scale")
BROKEN = """
__global__ void open(float* a) { if (a) { return;
"""
while False: pass
`;

test("editing kernels, with the server in the selected Python environment", async (t) => {
  const bench = new Workbench();
  t.after(() => bench.stop());
  pythonExtension(bench, path.join(path.dirname(which("kernelsight")), "python"));
  bench.write("strings.py", STRINGS);
  await bench.start();
  const { page } = bench;
  const colour = (line, text) => bench.line(line).locator("span span", { hasText: text }).first().getAttribute("class");
  let before;

  await bench.step(t, "numba: squiggle, hover, lens, hints and status", async () => {
    await bench.open("numba_mosaic.py");
    await bench.squiggles.first().waitFor();
    before = instructions(await bench.lens(FIGURES).innerText());
    assert.equal(instructions(await bench.hover("mosaic(image", /registers/)), before);
    await bench.line(/cuda\.grid\(1\).*\d+\sinstr/).waitFor();
    await bench.status("sm_90").waitFor();
  });

  await bench.step(t, "SASS beside the source, linked both ways", async () => {
    await bench.lens(FIGURES).click();
    await bench.line(`${before} instructions`, bench.group(1)).waitFor();
    await page.waitForFunction(() =>
      [...document.querySelectorAll(".view-line span")].some((span) =>
        /\d live/.test(getComputedStyle(span, "::after").content),
      ),
    );
    await bench.until(() => bench.click("cuda.grid"), bench.marks(bench.group(1)));
    await bench.until(() => bench.click("SR_TID", bench.group(1)), bench.marks(bench.source));
    assert.equal(
      (await bench.marks(bench.source).first().boundingBox()).y,
      (await bench.line("cuda.grid").boundingBox()).y,
    );
  });

  await bench.step(t, "the narrowing fix, which lens and SASS follow", async () => {
    const title = await bench.applyFix("i // width", /32/);
    const after = Number(/-> (\d+) instructions/.exec(title)[1]);
    await bench
      .lens(new RegExp(`\\s${after}\\sinstructions.*${after - before}\\sinstructions.*since\\ssaved`))
      .waitFor();
    await bench.squiggles.first().waitFor({ state: "detached" });
    await bench.group(1).locator(".view-lines").click();
    await page.keyboard.press("Control+Home");
    await bench.line(`${after} instructions`, bench.group(1)).waitFor();
  });

  await bench.step(t, "broken code keeps its numbers as stale", async () => {
    await bench.click("cuda.grid");
    await page.keyboard.type("?");
    await bench.status("stale").waitFor();
    await bench.lens(/^Stale:\s\d+\sregisters/).waitFor();
    await bench.command("File: Revert File");
    await bench.lens(FIGURES).waitFor();
  });

  await bench.step(t, "the machine code before and after a fix", async () => {
    await bench.lens(/Compare\sfix/).click();
    await bench.compared("instructions");
  });

  await bench.step(t, "CuPy: lens, hover, PTX, a squiggle in the string and the report", async () => {
    await bench.open("cupy_block_sum.py");
    await bench.lens(FIGURES).waitFor();
    assert.match(await bench.hover("block_sum(const", /registers/), /1,024 B shared/);
    assert.notEqual(await colour("__shared__", "__shared__"), await colour("__shared__", "256"));
    await bench.command("Kernelsight: Show PTX");
    await bench.line(".entry block_sum", bench.group(1)).waitFor();
    await bench.lens(/^Report/).click();
    await bench.report.locator("tr", { hasText: "sm_120" }).waitFor();
    assert.equal(await bench.report.locator("svg").count(), 4, "two of occupancy, the mix and the roofline");
    const fill = await bench.report
      .locator(".curve")
      .first()
      .evaluate((curve) => getComputedStyle(curve).fill);
    assert.equal(fill, "none", "the content policy lets the page's own style through");
    await bench.click("blockIdx");
    await page.keyboard.type("_");
    await bench.squiggles.first().waitFor();
    await bench.report.getByText("Stale:").waitFor();
    await bench.command("File: Revert File");
  });

  await bench.step(t, "CUDA in a string is highlighted, and ends with the string", async () => {
    await bench.open("strings.py");
    await bench
      .line("void open")
      .locator("span span", { hasText: /^return$/ })
      .waitFor();
    assert.equal(await colour("while False", "while"), await colour("void open", "return"));
    assert.notEqual(await colour("fabsf", "fabsf"), await colour("fabsf", '"scale"'));
  });

  await bench.step(t, "CUDA C++: squiggle, hover, lens and the runtime-parameter fix", async () => {
    await bench.open("cuda_filter.cu");
    await bench.squiggles.first().waitFor();
    await bench.lens(/^No\scounts/).waitFor();
    await bench.hover("gain(float", /\d+ registers/);
    const title = await bench.applyFix("t < TAPS", /run.?time|parameter/i);
    await bench.line("(signal, taps, out, 8192)").waitFor();
    await bench.lens(new RegExp(`\\s${instructions(title)}\\sinstructions`)).waitFor();
    await bench.squiggles.first().waitFor({ state: "detached" });
  });

  await bench.step(t, "the status item changes the target, for this workspace alone", async () => {
    await bench.status("sm_90").click();
    await bench.choice("sm_80").click();
    await bench.status("sm_80").waitFor();
    await bench.hover("gain(float", /sm_80/);
    await bench.command("File: Revert File");
    const arch = (file) => JSON.parse(readFileSync(file, "utf8"))["kernelsight.arch"];
    assert.equal(arch(path.join(bench.folder, ".vscode/settings.json")), "sm_80");
    assert.equal(arch(path.join(bench.data, "User/settings.json")), "sm_90");
  });

  await bench.step(t, "restart, doctor and record", async () => {
    await bench.command("Kernelsight: Restart Server");
    await bench.hover("gain(float", /registers/);
    await bench.command("Kernelsight: Record Launches");
    await page.locator(".quick-input-widget", { hasText: "Record launches" }).waitFor();
    await page.keyboard.type(`printf %s 'a  "b" $c' > 'it ran'; echo fini''shed`);
    await page.keyboard.press("Enter");
    await page.locator(".xterm-rows", { hasText: "finished" }).waitFor();
    assert.equal(readFileSync(path.join(bench.folder, "it ran"), "utf8"), 'a  "b" $c');
    await bench.command("Kernelsight: Doctor");
    await page.locator(".xterm-rows", { hasText: /ok\s+target\s+sm_80.*ok\s+nvdisasm/s }).waitFor();
  });
});
