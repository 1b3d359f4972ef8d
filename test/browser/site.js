// A cluster of the real binaries, and a browser that looks at it.

import assert from "node:assert/strict";
import { execFile, execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { chromium } from "playwright-core";

/** @import {ChildProcess} from "node:child_process" */
/** @import {Browser, BrowserContextOptions, Locator, Page} from "playwright-core" */

assert(process.env.TEST_ISOLATED, "Chromium calls home, and these tests take fixed ports: run them by `make test-browser`");

export const bin = process.env.BIN ?? "";
const patience = 60_000;

/**
 * @param {string} what
 * @param {() => unknown} holds
 */
export async function eventually(what, holds) {
  for (const deadline = Date.now() + patience; !(await holds()); await sleep(50)) assert(Date.now() < deadline, `waited in vain for ${what}`);
}

/** @param {Locator} locator */
export async function appears(locator) {
  await locator.first().waitFor();
}

/**
 * @param {Page} page
 * @param {string} id of a list
 * @param {string | RegExp} text
 */
export function row(page, id, text) {
  return page.locator(`#${id} > *`, { hasText: text });
}

/**
 * @param {Page} page
 * @param {string} name
 */
export function card(page, name) {
  return page.locator(`#map > [data-key="${name}"]`);
}

/**
 * Writes the page in light and dark, if SCREENSHOTS names a folder.
 * @param {Page} page
 * @param {string} name
 */
export async function capture(page, name) {
  const folder = process.env.SCREENSHOTS;
  if (!folder) return;
  mkdirSync(folder, { recursive: true });
  for (const colorScheme of /** @type {const} */ (["dark", "light"])) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: join(folder, `${name}-${colorScheme}.png`), fullPage: true, caret: "initial" });
  }
}

export class Site {
  dir = mkdtempSync(join(tmpdir(), "browser"));
  /** @type {string[]} What the pages' consoles have complained of, the content security policy's reports included. */
  complaints = [];
  /** @type {ChildProcess[]} */
  #processes = [];
  /** @type {Browser | undefined} */
  #browser;
  #output = "";

  /** @param {number} port that of the head */
  constructor(port) {
    this.head = `127.0.0.1:${port}`;
    this.env = { PATH: process.env.PATH, HOME: this.dir, MUSTER_ADDRESS: this.head, MUSTER_TOKEN: randomBytes(32).toString("hex") };
  }

  /** All that its processes have printed. */
  get output() {
    return this.#output;
  }

  /**
   * @param {string} line is split at spaces.
   * @param {Record<string, string>} env
   */
  start(line, env = {}) {
    const [name = "", ...args] = line.split(" ");
    const child = spawn(join(bin, name), args, { cwd: this.dir, env: { ...this.env, ...env }, stdio: ["ignore", "pipe", "pipe"] });
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (text) => {
        this.#output += text;
      });
    }
    this.#processes.push(child);
    return child;
  }

  async startHead(flags = "", address = this.head) {
    const from = this.#output.length;
    const head = this.start(`head --listen ${address} --data-dir ${address} ${flags}`.trim());
    await eventually("the head", () => {
      assert.equal(head.exitCode, null, this.#output);
      return this.#output.includes("head is listening", from);
    });
    return head;
  }

  /**
   * @param {string} name
   * @param {Record<string, string>} env
   */
  startNode(name, flags = "--simulate-gpus 8", env = {}) {
    return this.start(`node --join ${this.head} --name ${name} --data-dir ${name} --cpus 64 ${flags}`.trim(), env);
  }

  /** @param {ChildProcess} child */
  async kill(child) {
    if (child.exitCode === null && child.signalCode === null) await Promise.all([once(child, "exit"), child.kill("SIGKILL")]);
  }

  /**
   * Runs the words of line and then those of rest. A request that is not placed is no failure.
   * @param {string} line
   * @param {...string} rest
   */
  async muster(line, ...rest) {
    const run = promisify(execFile)(join(bin, "muster"), [...line.split(" "), ...rest], { cwd: this.dir, env: this.env, maxBuffer: 1 << 28 });
    const { stdout } = await run.catch((error) => (error.code === 3 ? error : Promise.reject(error)));
    return String(stdout).trim();
  }

  /**
   * @param {string} command such as "group create"
   * @param {object} request
   */
  submit(command, request) {
    const file = join(this.dir, `${randomBytes(4).toString("hex")}.json`);
    writeFileSync(file, JSON.stringify(request));
    return this.muster(command, "-f", file);
  }

  /** @param {number} count */
  async awaitNodes(count) {
    await eventually(`${count} nodes`, async () => JSON.parse(await this.muster("nodes --json")).length === count);
  }

  /**
   * Opens a URL in a browser that has no cookies.
   * @param {string} url
   * @param {BrowserContextOptions} options
   */
  async visit(url, options = {}) {
    this.#browser ??= await chromium.launch({
      executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
      args: ["--disable-gpu", "--disable-lcd-text"],
    });
    const context = await this.#browser.newContext({ viewport: { width: 1440, height: 900 }, ...options });
    context.setDefaultTimeout(patience);
    context.on("console", (message) => ["error", "warning"].includes(message.type()) && this.complaints.push(message.text()));
    context.on("weberror", (error) => this.complaints.push(String(error.error().stack)));
    const page = await context.newPage();
    await page.goto(url, { waitUntil: "commit" });
    return page;
  }

  /** @param {BrowserContextOptions} options */
  async logIn(options = {}) {
    const page = await this.visit(await this.muster("dashboard"), options);
    await appears(page.locator("#pulse", { hasText: /live/ }));
    return page;
  }

  /**
   * Fails if a console has complained since the last call.
   * @param {RegExp} [expected] matches those that do not count.
   */
  checkConsole(expected) {
    assert.deepEqual(
      this.complaints.splice(0).filter((text) => !expected?.test(text)),
      [],
    );
  }

  async close() {
    await this.#browser?.close();
    await Promise.all(this.#processes.map((child) => this.kill(child)));
    rmSync(this.dir, { recursive: true, force: true, maxRetries: 10 });
  }
}
