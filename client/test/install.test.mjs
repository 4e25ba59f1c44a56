// From an interpreter that has nothing to a first hover, by the one button.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, readdirSync, readlinkSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import path from "node:path";
import { test } from "node:test";
import { Workbench } from "./workbench.mjs";

test("the first run, with no server and no Python extension", async (t) => {
  const bench = new Workbench();
  t.after(() => bench.stop());
  const bare = path.join(bench.home, "bare python");
  execFileSync("python3", ["-m", "venv", "--without-pip", bare]);
  const untouched = readdirSync(bare, { recursive: true });
  const storage = path.join(bench.data, "User/globalStorage/kernelsight.kernelsight/server");
  bench.write("plain.py", "import torch\nprint(torch.cuda.is_available())\n");
  delete process.env.PYTHONPATH;
  const pipSettings = (process.env.PIP_CONFIG_FILE = path.join(bench.home, "pip.conf"));
  const environments = () => readdirSync(path.dirname(storage)).filter((name) => name.startsWith("server-"));
  await bench.start({ programs: [path.join(bare, "bin")] });
  const offer = bench.notice("NVIDIA's licence");

  await bench.step(t, "a file with no kernel is left alone", async () => {
    await bench.open("plain.py");
    // The log opens only once the extension is active.
    await bench.until(() => bench.command("Kernelsight: Show Log"), bench.page.locator(".panel .output-view"));
    assert.equal((await offer.count()) + (await bench.status("Kernelsight").count()), 0);
  });

  await bench.step(t, "a failed download names the index, and an interrupted install is cleared", async () => {
    const index = createServer((connection) => connection.destroy()).listen(0, "127.0.0.1");
    await once(index, "listening");
    t.after(() => index.close());
    const only = `index-url = http://127.0.0.1:${index.address().port}/simple\nextra-index-url =\nfind-links =`;
    bench.write(pipSettings, `[global]\nretries = 1\n${only}\n`);
    const ended = execFileSync("sh", ["-c", "echo $$"], { encoding: "utf8" }).trim();
    mkdirSync(`${storage}-${ended}-interrupted/bin`, { recursive: true });
    await bench.open("numba_mosaic.py");
    assert.match(await offer.innerText(), /\d GB/);
    await offer.getByRole("button", { name: "Install" }).click();
    await bench.notice("index could not be reached").waitFor();
    assert.deepEqual(environments(), []);
    rmSync(pipSettings);
  });

  await bench.step(t, "a failed install can be tried again, and a cancelled one leaves nothing", async () => {
    const name = readdirSync(bench.extensions, { recursive: true }).find((each) => each.endsWith(".whl"));
    const wheel = path.join(bench.extensions, name);
    const sound = readFileSync(wheel);
    writeFileSync(wheel, "damaged");
    await bench.notice("index could not be reached").getByRole("button", { name: "Try Again" }).click();
    await bench.notice(/was not installed.*[wW]heel/).waitFor();
    writeFileSync(wheel, sound);
    await bench.notice("was not installed").getByRole("button", { name: "Try Again" }).click();
    await bench.notice("downloading").getByRole("button", { name: "Cancel" }).click();
    await bench.status("not installed").waitFor();
    assert.ok(!existsSync(storage));
    assert.deepEqual(environments(), []);
  });

  let second;
  await bench.step(t, "a .hpp wakes a second window, and the next try ends in a hover", async () => {
    const elsewhere = path.join(bench.home, "elsewhere");
    bench.write(path.join(elsewhere, "other.hpp"), "__global__ void other(int* a) { *a = 1; }\n");
    second = await bench.window(elsewhere);
    await second.getByRole("treeitem", { name: "other.hpp" }).click();
    await second.locator(".statusbar-item[id*=kernelsight]", { hasText: "not installed" }).waitFor();
    await bench.status("not installed").click();
    await offer.getByRole("button", { name: "Install" }).click();
    await bench.status("sm_90").waitFor({ timeout: 600_000 });
    await bench.hover("mosaic(image", /\d+ registers/);
    assert.ok(existsSync(path.join(storage, "bin/kernelsight")));
    assert.deepEqual(readdirSync(bare, { recursive: true }), untouched);
  });

  await bench.step(t, "the offer that is left in a second window starts that server", async () => {
    const installed = readlinkSync(storage);
    await second.locator("#status\\.notifications").click();
    await second.locator(".notifications-center").getByRole("button", { name: "Install" }).click();
    await second.locator(".statusbar-item[id*=kernelsight]", { hasText: "sm_90" }).waitFor();
    assert.deepEqual([readlinkSync(storage), environments()], [installed, [installed]]);
  });
});
