// The page at 1,000 nodes of 8 GPUs.

import assert from "node:assert/strict";
import { test } from "node:test";
import { appears, capture, card, eventually, row, Site } from "./site.js";

test("1,000 nodes", async (t) => {
  const site = new Site(7700);
  t.after(() => site.close());
  await site.startHead();
  site.start(`fleet ${site.head} 1000`);
  const doomed = site.startNode("sim-0500-real");
  await site.awaitNodes(1001);
  /** @type {(name: string, count: number, gpus: number) => Promise<string>} */
  const reserve = (name, count, gpus) => site.submit("group create", { name, bundles: Array(count).fill({ GPU: gpus }) });
  await reserve("pretrain", 384, 8);
  await reserve("rollout", 400, 3);
  await reserve("finetune", 128, 8);
  await Promise.all(Array.from({ length: 12 }, (_, i) => reserve(`sweep-${i}`, 20 + 3 * i, 1 + (i % 4))));
  await reserve("next-pretrain", 512, 8);

  const page = await site.logIn();
  await appears(row(page, "queue", "next-pretrain"));
  assert.equal(await page.locator("#map.dense > *").count(), 1001);
  assert.equal(await page.locator("#map .gpu").count(), 8008);
  await capture(page, "large");

  await page.setViewportSize({ width: 1100, height: 700 });
  await card(page, "sim-0000").focus();
  await page.keyboard.press("End");
  await page.keyboard.press("ArrowUp");
  const place = () => page.evaluate(() => [document.activeElement?.getAttribute("data-key"), document.getElementById("map")?.scrollTop]);
  const before = await place();
  assert.match(String(before[0]), /^sim-09[0-8]\d$/);
  assert(Number(before[1]) > 0, "the map has scrolled");

  const touched = await page.locator("#map").evaluateHandle((map) => {
    const names = new Set();
    new MutationObserver((changes) => {
      for (const { target } of changes) names.add(target instanceof Element && target.closest(".node")?.getAttribute("data-key"));
    }).observe(map, { subtree: true, childList: true, attributes: true });
    return names;
  });
  await site.kill(doomed);
  await appears(page.locator("#map > .dead"));
  assert.deepEqual(await place(), before, "focus and scroll stay");
  const redrawn = await touched.evaluate((names) => [...names]);
  assert(redrawn.includes("sim-0500-real") && redrawn.length < 20, `only what has changed is drawn again, not ${redrawn.length} nodes`);

  await page.setViewportSize({ width: 1440, height: 900 });
  await row(page, "legend", "finetune").click();
  await eventually("the owner's GPUs", async () => (await page.locator("#map .share.lit").count()) >= 1016);
  await appears(page.getByText("No actor runs in this group."));
  await row(page, "legend", "sweep-11").click();
  await appears(page.locator("#detail-title", { hasText: "sweep-11" }));
  await appears(page.getByText("No actor runs in this group."));
  await eventually("the selection to be scrolled into view", () =>
    page.locator("#map").evaluate((map) => {
      const { top, bottom } = map.getBoundingClientRect();
      return [...map.querySelectorAll(".node.lit")].map((node) => node.getBoundingClientRect()).some((box) => box.top >= top && box.bottom <= bottom);
    }),
  );
  await capture(page, "large-selected");
  await page.getByRole("searchbox").fill("sim-012");
  await appears(page.getByText("10 of 1,001 nodes"));
  await appears(card(page, "sim-0123").getByText("8 simulated GPUs"));

  await page.getByRole("searchbox").fill("fault");
  await appears(page.getByText("1 of 1,001 nodes"));
  await card(page, "sim-0000").getByText("sim-0000").click();
  await appears(row(page, "gpus", /^2.*75%20.0 \/ 80.0 GiB60 °C400 Wno fault$/));
  await appears(row(page, "gpus", /^7.*Xid 79$/));
  const bars = await page.locator("#map .slot:nth-child(3) .meter").evaluateAll((all) => all.map((bar) => bar.style.getPropertyValue("--part")));
  assert.deepEqual(bars, ["75%", "25%"]);
  await capture(page, "readings");
  site.checkConsole();
});
