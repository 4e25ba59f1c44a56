// Takes the pictures in docs/images, in a light and a dark theme, or in the one that is named.

import { mkdirSync } from "node:fs";
import path from "node:path";
import { FILES } from "./project.mjs";
import { ROOT, Workbench, which } from "./workbench.mjs";

const IMAGES = path.join(ROOT, "docs/images");
const THEMES = { light: "Default Light Modern", dark: "Default Dark Modern" };
const SETTINGS = {
  "workbench.activityBar.location": "hidden",
  "workbench.layoutControl.enabled": false,
  "window.commandCenter": false,
  "diffEditor.maxComputationTime": 0,
  "breadcrumbs.enabled": false,
  "editor.fontFamily": "DejaVu Sans Mono",
  "editor.fontSize": 13,
  "editor.cursorBlinking": "solid",
  "editor.occurrencesHighlight": "off",
};

async function photograph(theme) {
  const bench = new Workbench();
  try {
    for (const [name, text] of Object.entries(FILES)) bench.write(name, text);
    const settings = { ...SETTINGS, "workbench.colorTheme": THEMES[theme] };
    await bench.start({
      programs: [path.dirname(which("kernelsight"))],
      settings,
      viewport: { width: 1440, height: 520 },
    });
    const { page } = bench;
    const shoot = async (name) => {
      await page.locator(".statusbar-item .codicon-modifier-spin").first().waitFor({ state: "hidden" });
      await page.waitForTimeout(1000); // for colours and fades, which nothing announces
      await page.screenshot({ path: path.join(IMAGES, `${name}-${theme}.png`) });
    };

    await bench.command("View: Toggle Primary Side Bar Visibility");
    await bench.open("numba_mosaic.py");
    await bench.lens(/Compare\sfix/).click();
    await bench.compared("instructions");
    await shoot("fix-diff");

    await bench.open("numba_mosaic.py");
    await bench.lens(/Compare\sfix/).waitFor();
    await page.setViewportSize({ width: 1100, height: 520 });
    await bench.hover("mosaic(image", /registers/);
    await shoot("hover");
    await page.mouse.move(0, 0);
    await bench.fix("i // width", /instructions/);
    await shoot("quick-fix");
    await page.keyboard.press("Escape");

    await page.setViewportSize({ width: 1720, height: 560 });
    await bench.open("cupy_block_sum.py");
    await bench.lens(/registers/).click();
    await bench.line("SR_TID", bench.group(1)).waitFor();
    await bench.until(() => bench.click("partial[threadIdx.x] = i"), bench.marks(bench.group(1)));
    await shoot("sass");

    await page.setViewportSize({ width: 1720, height: 720 });
    await bench.open("paint.cu");
    await bench.lens(/registers/).click();
    await bench.line("SR_TID", bench.group(1)).waitFor();
    await bench.open("shading.cuh", { alone: false });
    await bench.until(() => bench.click("x * 0.3"), bench.marks(bench.group(1)));
    await bench.hover("0.3", /For the kernel.*Fix/s);
    await shoot("header");

    await bench.open("transpose.cu");
    await bench.lens(/Compare\sfix/).waitFor();
    await bench.lens(/^Report/).click();
    await bench.report.getByText("Roofline").waitFor();
    await bench.report.locator("tr", { hasText: "sm_120" }).waitFor();
    await page.setViewportSize({ width: 1720, height: 990 });
    await page.mouse.move(0, 0);
    await shoot("report");

    await page.setViewportSize({ width: 1720, height: 640 });
    await bench.command("View: Close All Editor Groups");
    await bench.walkthrough();
    await page.getByRole("button", { name: "Open the Example" }).click();
    await bench.lens(/Compare\sfix/, bench.group(1)).waitFor();
    await shoot("walkthrough");
  } catch (error) {
    console.error(await bench.picture("screenshots"));
    throw error;
  } finally {
    await bench.stop();
  }
}

mkdirSync(IMAGES, { recursive: true });
for (const theme of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(THEMES)) await photograph(theme);
