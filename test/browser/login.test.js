// The login, and what the page says when its head or the leader is gone.

import assert from "node:assert/strict";
import { connect, createServer } from "node:net";
import { test } from "node:test";
import { appears, capture, eventually, Site } from "./site.js";

const failedRequest = /^Failed to load resource/;

test("a link logs in once", async (t) => {
  const site = new Site(7500);
  t.after(() => site.close());
  await site.startHead();
  const link = await site.muster("dashboard");
  const [address = "", secret = ""] = link.split("#login=");
  assert.equal(address, "http://127.0.0.1:7501/");
  assert.equal((await fetch(link)).status, 200, "a preview");

  const page = await site.visit(address);
  await appears(page.getByText("muster dashboard", { exact: true }));
  await page.goto(link);
  await appears(page.getByText("No node has joined yet"));
  assert.equal(page.url(), address);
  assert.equal(await page.evaluate(() => document.cookie), "");
  site.checkConsole();

  const second = await site.visit(link);
  await appears(second.getByText("This link has been used, or has expired."));
  assert(await second.locator("#app").isHidden());
  await capture(second, "login");
  site.checkConsole(/status of 401/);

  Object.assign(site.env, { BROWSER: "true" });
  await site.muster("dashboard --open");
  await appears((await site.visit(`file://${site.dir}/.cache/muster/dashboard.html`)).getByText("No node has joined yet"));

  // As `ssh -L` does. The first session must outlast a second one on another port of its host.
  const tunnel = createServer((near) => {
    const far = connect(7501, "127.0.0.1");
    near
      .on("error", () => far.destroy())
      .pipe(far.on("error", () => near.destroy()))
      .pipe(near);
  }).listen(7599, "127.0.0.1");
  t.after(() => tunnel.close());
  await page.goto((await site.muster("dashboard")).replace(":7501", ":7599"));
  await appears(page.getByText("No node has joined yet"));
  await page.goto(address);
  await appears(page.getByText("No node has joined yet"));

  await Promise.all([page.waitForEvent("load"), page.getByRole("button", { name: "Log out" }).click()]);
  await appears(page.getByText("Log in to Muster"));
  assert.deepEqual(
    (await page.context().cookies()).map((cookie) => cookie.name),
    ["muster-7599"],
  );
  assert(!site.output.includes(secret), "the secret is in the head's log");
  site.checkConsole();
});

test("a follower's page tells of a lost leader and a lost head, and recovers", async (t) => {
  const site = new Site(7600);
  t.after(() => site.close());
  const addresses = [site.head, "127.0.0.1:7610", "127.0.0.1:7620"];
  const peers = `--peers ${addresses.join()}`;
  const heads = new Map();
  for (const address of addresses) heads.set(address, await site.startHead(peers, address));
  site.env.MUSTER_ADDRESS = addresses.join();
  /** @type {{address: string, state: string}[]} */
  let listed = [];
  await eventually("a follower", async () => {
    listed = JSON.parse(await site.muster("head list --json").catch(() => "[]"));
    return listed.some((head) => head.state === "FOLLOWER");
  });
  const follower = listed.find((head) => head.state === "FOLLOWER")?.address ?? "";
  const [other = "", last = ""] = addresses.filter((address) => address !== follower);
  const page = await site.visit(await site.muster(`dashboard --address ${follower}`));
  const live = page.locator("#pulse", { hasText: /^live/ });
  await appears(live);

  await site.kill(heads.get(other));
  await site.kill(heads.get(last));
  await appears(page.getByRole("alert").getByText(`The head at ${follower} has no leader`));
  await capture(page, "no-leader");
  assert.match(await site.muster(`dashboard --address ${other},${follower}`), /#login=/, "a link needs no leader");
  await site.startHead(peers, other);
  await appears(live);
  site.checkConsole();

  heads.get(follower).kill("SIGSTOP");
  await appears(page.getByRole("alert").getByText(`Lost the head at ${follower}`));
  heads.get(follower).kill("SIGCONT");
  await appears(live);

  await site.kill(heads.get(follower));
  await site.startHead(peers, follower);
  await appears(page.getByText("The session has ended"));
  site.checkConsole(failedRequest);
});
