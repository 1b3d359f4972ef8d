// One page watches a small cluster through its day. Each test goes on from the last.

import assert from "node:assert/strict";
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, describe, test } from "node:test";
import { appears, bin, capture, card, eventually, row, Site } from "./site.js";

describe("a small cluster", () => {
  const site = new Site(7400);
  const script = join(site.dir, "script");
  /** @type {import("playwright-core").Page} */
  let page;
  /** @type {import("node:child_process").ChildProcess} */
  let doomed;
  const focused = () => page.evaluate(() => document.activeElement?.getAttribute("data-key") ?? document.activeElement?.id);

  before(async () => {
    await site.startHead();
    page = await site.logIn();
  });
  afterEach(() => site.checkConsole());
  after(() => site.close());

  test("says what to do while it is empty", async () => {
    assert.equal(await page.locator("#map-empty code").textContent(), `muster-node --join ${site.head} --data-dir DIR`);
    await appears(page.getByText("Nothing is waiting."));
    await capture(page, "empty");
  });

  test("shows nodes as they join, and has readings only from NVML", async () => {
    site.startNode("gpu-1");
    await appears(card(page, "gpu-1"));
    assert.equal(await page.locator("#totals dt").first().textContent(), "node");
    site.startNode("gpu-2");
    doomed = site.startNode("gpu-10");
    site.startNode("cpu-1", "--simulate-gpus 0");
    site.startNode("nvml", "--label real=yes", { LD_LIBRARY_PATH: process.env.DOUBLES ?? "" });
    await eventually("five cards", async () => (await page.locator("#map > *").count()) === 5);
    assert.deepEqual(await page.locator("#map b").allTextContents(), ["cpu-1", "gpu-1", "gpu-2", "gpu-10", "nvml"]);
    await appears(card(page, "cpu-1").getByText("no GPUs"));
    await appears(card(page, "gpu-1").getByText("8 simulated GPUs"));
    await appears(card(page, "nvml").locator(".meter:not(.unknown)"));
    assert.equal(await card(page, "gpu-1").locator(".meter").count(), 0);
    await card(page, "nvml").click();
    await appears(row(page, "gpus", /[\d.]+ \/ [\d.]+ GiB.*no fault/));
    await capture(page, "node");
    await card(page, "gpu-1").click();
    await appears(row(page, "gpus", "7free––––simulated"));
    await page.keyboard.press("Escape");
  });

  test("shows a job appear, on its GPUs", async () => {
    writeFileSync(script, "first words\n");
    await site.muster("run --detach --name trainer --workers 2 --gpus 5 --strategy STRICT_SPREAD -- tail -f", script);
    await appears(row(page, "jobs", /trainer.*running.*10 GPUs · 2\/2 ready/));
    await appears(row(page, "legend", "Atrainer10"));
    assert.equal(await page.locator("#map .share", { hasText: "A" }).count(), 10);
    await appears(row(page, "events", /job "trainer"/));
  });

  test("says why a group waits", async () => {
    await site.submit("group create", { name: "too-wide", bundles: [{ GPU: 16 }] });
    await site.submit("group create", { name: "patient", strategy: "STRICT_SPREAD", priority: -1, bundles: [{ GPU: 8 }, { GPU: 8 }] });
    for (const [name, state] of /** @type {const} */ ([
      ["too-wide", "infeasible"],
      ["patient", "pending"],
    ])) {
      await eventually(`the reason of ${name}`, async () => {
        const { reason } = JSON.parse(await site.muster(`group show ${name} --json`));
        return /GPUs/.test(reason) && (await row(page, "queue", name).filter({ hasText: state }).filter({ hasText: reason }).count());
      });
    }
  });

  test("follows a log, of all ranks or of one", async () => {
    await row(page, "jobs", "trainer").click();
    await appears(row(page, "log", "[worker 0] first words"));
    appendFileSync(script, "later words\n");
    await appears(row(page, "log", "[worker 0] later words"));
    await row(page, "workers", /worker 1ready/).click();
    await eventually(
      "one rank's lines",
      async () => (await page.locator("#log > *").allTextContents()).join() === "[worker 1] first words,[worker 1] later words",
    );
  });

  test("keeps the selection in the URL, and lights only what is selected", async () => {
    appendFileSync(script, `${"more\n".repeat(100)}last words\n`);
    await page.reload();
    await appears(row(page, "log", "[worker 1] last words"));
    const [last, frame] = [await row(page, "log", "last words").boundingBox(), await page.getByRole("log").boundingBox()];
    assert(last && frame && last.y < frame.y + frame.height, "the log shows its end");
    await row(page, "log", "first words").scrollIntoViewIfNeeded();
    const read = await row(page, "log", "first words").boundingBox();
    appendFileSync(script, "afterword\n".repeat(10));
    await appears(row(page, "log", "afterword"));
    assert(Math.abs(Number((await row(page, "log", "first words").boundingBox())?.y) - Number(read?.y)) < 2, "but stays where it is scrolled to");
    await appears(page.locator("#detail-title", { hasText: "trainer" }));
    await appears(row(page, "log", "[worker 1] later words"));
    await appears(row(page, "events", "trainer"));
    assert.equal(await row(page, "events", "too-wide").count(), 0);
    assert.equal(await page.locator("#map .share.lit").count(), 10);
    await page.getByRole("button", { name: "Close" }).click();
    await appears(row(page, "events", "too-wide"));
  });

  test("keeps markup and control characters as text", async () => {
    const markup = `<img/src="x"/onerror="document.title='owned'"><b/id=owned>`;
    await site.muster("run --detach --max-restarts 1 --name", markup, "--", "sh", "-c", 'echo "$0" >&2; exit 7', `${markup}\u202e\u001b[2J`);
    await row(page, "jobs", markup).filter({ hasText: "failed" }).filter({ hasText: "1 restart" }).click();
    await appears(row(page, "log", `${markup}\\u202e\\u001b[2J`));
    await appears(row(page, "workers", markup).filter({ hasText: "7" }));
    await appears(row(page, "events", "onerror"));
    assert.equal(await page.locator("#detail-title").textContent(), markup);
    assert.equal(await page.locator("#owned, main img[src=x]").count(), 0);
    assert.equal(await page.title(), "Muster");
    await capture(page, "markup");
  });

  test("shows actors, and a GPU that they share", async () => {
    site.start("actor");
    await site.muster("run --detach --name notebook --gpus 0.5 -- sleep 1000");
    await row(page, "jobs", /scorers.*2\/2 ready/).click();
    await row(page, "workers", /scorer 1ready/).click();
    await appears(row(page, "log", "[scorer 1] hello from actor 1"));
    await appears(page.locator("#map .gpu:has(.share + .share)"));
    await page.keyboard.press("Escape");
  });

  test("shows a transfer with its back end, and plots it", async () => {
    await site.muster("run --detach --name reducer --workers 2 --strategy STRICT_SPREAD --", join(bin, "reducer"));
    await appears(row(page, "transfers", /worker 0 on .* → worker 1 on .*collective(shm|tcp)[\d.]+ MB.*B\/s/));
    await appears(page.getByRole("img", { name: /Throughput of the cluster: now (shm|tcp) [1-9]/ }));
    await capture(page, "busy");
    await row(page, "jobs", "trainer").click();
    await appears(page.getByText("No transfer matches."));
    await row(page, "jobs", "reducer").click();
    await appears(row(page, "log", "all-reduced"));
    await capture(page, "job");
    await page.keyboard.press("Escape");
    await site.muster("job stop reducer");
  });

  test("works by keyboard alone", async () => {
    await page.keyboard.press("/");
    await page.keyboard.type("gpu-");
    await appears(page.getByText("3 of 5 nodes"));
    const stops = [];
    for (let i = 0; i < 4; i++) {
      await page.keyboard.press("Tab");
      stops.push(await focused());
    }
    assert.deepEqual(stops, ["theme", "logout", "dense", "gpu-1"]);
    await page.keyboard.press("End");
    await page.keyboard.press("ArrowLeft");
    await page.keyboard.press("Enter");
    await appears(page.getByRole("option", { name: /^gpu-2 · 8 simulated GPUs/, selected: true }));
    assert.equal(await card(page, "gpu-2").evaluate((element) => getComputedStyle(element).outlineStyle), "solid");
    await page.keyboard.press("Tab");
    assert.equal(await page.locator("#legend :focus").count(), 1, "the map is one stop");
    await page.keyboard.press("Shift+Tab");
    assert.equal(await focused(), "gpu-2");
    await page.keyboard.press("Escape");
    await page.keyboard.press("Escape");
    await appears(card(page, "cpu-1"));
    assert.equal(new URL(page.url()).hash, "");
  });

  test("shows a node drain, and one die", async () => {
    await site.muster("node drain gpu-2 --detach");
    await appears(card(page, "gpu-2").getByText("draining"));
    await site.kill(doomed);
    await appears(card(page, "gpu-10").getByText("dead"));
    await appears(row(page, "events", "gpu-10").filter({ has: page.getByRole("img", { name: /error|warning/ }) }));
    await appears(page.locator("#totals", { hasText: "dead1" }));
    assert.equal(await page.locator("#totals dd").first().textContent(), "5", "the draining and the dead are among the nodes");
    await capture(page, "trouble");
  });

  test("fits a narrow window, and has both themes", async () => {
    await page.setViewportSize({ width: 390, height: 800 });
    await row(page, "jobs", "trainer").click();
    await appears(row(page, "workers", "worker 0"));
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 390);
    await capture(page, "narrow");
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const light = await background();
    await page.emulateMedia({ colorScheme: "dark" });
    assert.notEqual(await background(), light);
    await page.getByRole("button", { name: "Theme: auto" }).click();
    assert.equal(await background(), light);
  });
});
