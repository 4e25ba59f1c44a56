// The packaged extension in real VS Code, on a notebook. VS Code reads and writes `.ipynb` files by itself.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { Workbench, which } from "./workbench.mjs";

const FIGURES = /^\d+\sregisters\s·\s\d+\sinstructions/;
const instructions = (text) => Number(/(\d+)\sinstructions/.exec(text)[1]);
const withInstructions = (count) => new RegExp(`^\\d+\\sregisters\\s·\\s${count}\\sinstructions`);
const OUTPUT = { name: "stdout", output_type: "stream", text: ["41.2 µs per loop\n"] };
const code = (text, outputs = []) => ({
  cell_type: "code",
  execution_count: null,
  metadata: {},
  outputs,
  source: text.split(/(?<=\n)/),
});
const NOTEBOOK = {
  cells: [
    { cell_type: "markdown", metadata: {}, source: ["# Rows"] },
    code("!nvidia-smi\nimport numpy as np\nfrom numba import cuda"),
    code("@cuda.jit\ndef rows(a, width):\n    i = cuda.grid(1)\n    if i < a.size:\n        a[i] = i // width"),
    code("x = cuda.to_device(np.zeros(4096, np.float32))\nn = int(input())\n%timeit rows[32, 128](x, n)", [OUTPUT]),
    code("%%cuda\n__global__ void halve(float* p) {\n    p[threadIdx.x] = p[threadIdx.x] * 0.3 + p[32];\n}"),
  ],
  metadata: { language_info: { name: "python" } },
  nbformat: 4,
  nbformat_minor: 2,
};

class NotebookBench extends Workbench {
  /** A notebook is drawn over its editor group, not inside it. */
  get source() {
    return this.page.locator(".notebookOverlay");
  }
}

test("a notebook", async (t) => {
  const bench = new NotebookBench();
  t.after(() => bench.stop());
  bench.write("rows.ipynb", NOTEBOOK);
  await bench.start({ programs: [path.dirname(which("kernelsight"))], viewport: { width: 1500, height: 1000 } });
  const { page } = bench;
  const cell = (text) => bench.source.locator(".code-cell-row", { hasText: new RegExp(text) });
  const lens = (text, pattern) => cell(text).locator(".codelens-decoration a:visible", { hasText: pattern }).first();
  const squiggles = (text) => cell(text).locator(".squiggly-warning, .squiggly-error, .squiggly-info");
  const picture = async (name) => process.env.PICTURES && t.diagnostic(await bench.picture(`notebook-${name}`));
  let count;

  await bench.step(t, "counts, findings, hints and a hover, each in its cell", async () => {
    await bench.open("rows.ipynb");
    count = instructions(await lens("cuda.grid", FIGURES).innerText());
    await lens("__global__", FIGURES).waitFor();
    await squiggles("cuda.grid").first().waitFor();
    await squiggles("__global__").first().waitFor();
    assert.equal(await squiggles("timeit").count(), 0);
    await bench.line(/i\s\/\/\swidth.*\d+\sinstr/).waitFor();
    await bench.click("a.size");
    await bench.status("sm_90").waitFor();
    assert.match(await bench.hover("rows(a", /registers/), /line\s3\sof\scell\s4/);
    await picture("hover");
  });

  await bench.step(t, "an edit gives new counts", async () => {
    await bench.click("a[i] =");
    await page.keyboard.press("End");
    await page.keyboard.insertText(" + a[i] * a[i]");
    const changed = await lens("cuda.grid", /^\d+\sregisters.*\+\d+\sinstructions.*since\ssaved/).innerText();
    assert.ok(instructions(changed) > count);
  });

  await bench.step(t, "a fix spans two cells, and the saved file keeps its output", async () => {
    const title = await bench.applyFix("i // width", /32/);
    count = Number(/-> (\d+) instructions/.exec(title)[1]);
    await lens("cuda.grid", withInstructions(count)).waitFor();
    await bench.line(/^assert\s.*\bn\b/, cell("timeit")).waitFor();
    await picture("fixed");
    await bench.command("File: Save All");
    await page.locator(".tab.dirty").waitFor({ state: "detached" });
    await lens("cuda.grid", /occupancy$/).waitFor();
    const [, , kernel, launch] = JSON.parse(readFileSync(path.join(bench.folder, "rows.ipynb"), "utf8")).cells;
    assert.match(kernel.source.join(""), /uint32/);
    assert.equal(launch.source.at(-1), "%timeit rows[32, 128](x, n)");
    assert.deepEqual(launch.outputs, [OUTPUT]);
  });

  await bench.step(t, "SASS beside the notebook, linked to the cell", async () => {
    await lens("cuda.grid", FIGURES).click();
    await bench.line(`${count} instructions`, bench.group(1)).waitFor();
    await bench.until(() => bench.click("cuda.grid"), bench.marks(bench.group(1)));
    await picture("sass");
  });
});
