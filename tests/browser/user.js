// A user with a folder of their own, `launcher ui` running, and a browser.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, afterEach, before } from "node:test";
import { chromium } from "playwright-core";

const PATIENCE_MS = 120_000;

export class User {
  home = mkdtempSync(join(tmpdir(), "launcher-browser-"));
  /** What pages have complained of, and requests that left the server. */
  problems = [];
  servers = [];
  options = {
    cwd: this.home,
    env: { PATH: process.env.PATH, HOME: this.home, LAUNCHER_CONF_DIR: this.home, TZ: "UTC" },
  };

  /** Returns a user who lasts for this file's tests. No page may complain of anything. */
  static forAllTests() {
    const user = new User();
    before(() => user.start());
    after(() => user.end());
    afterEach(async () => {
      await Promise.all(user.browser.contexts().map((context) => context.close()));
      assert.deepEqual(user.problems.splice(0), []);
    });
    return user;
  }

  /** Starts a `launcher ui`, and returns it with its address. */
  async serve(...options) {
    const server = spawn(process.env.LAUNCHER, ["ui", ...options], this.options);
    this.servers.push(server);
    const [url] = await once(createInterface(server.stdout), "line", { signal: AbortSignal.timeout(PATIENCE_MS) });
    return { server, url };
  }

  async start() {
    this.write("config.yaml", "taskmanager.count: 2\ntaskmanager.numberOfTaskSlots: 2\nhistory.dir: history\n");
    this.url = (await this.serve()).url;
    this.browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
  }

  async end() {
    const jobs = JSON.parse(this.launcher("list -o json").stdout);
    for (const job of jobs.filter((job) => !job.endedAt)) this.launcher(`cancel ${job.id}`);
    for (const server of this.servers) server.kill();
    await this.browser?.close();
    rmSync(this.home, { recursive: true, maxRetries: 5 });
  }

  write(name, content) {
    writeFileSync(join(this.home, name), content);
  }

  launcher(line) {
    return spawnSync(process.env.LAUNCHER, line.split(" "), {
      ...this.options,
      encoding: "utf8",
      timeout: PATIENCE_MS,
    });
  }

  run(id, job, code = 0, flags = "") {
    this.write(`${id}.yaml`, job);
    const { status, stderr } = this.launcher(`run --id ${id}${flags} ${id}.yaml`);
    assert.equal(status, code, stderr);
  }

  /** A shell command that waits until the test has written this file. */
  waitFor(name) {
    return `until [ -e ${this.home}/${name} ]; do sleep 0.1; done`;
  }

  async open(url, width = 1240) {
    const page = await this.browser.newPage({ viewport: { width, height: 900 } });
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("pageerror", (error) => this.problems.push(error.message));
    page.on("console", (message) => message.type() === "error" && this.problems.push(message.text()));
    page.on("request", (request) => {
      if (request.url() !== url && !request.url().startsWith(url.replace(/[^/]*$/, "")))
        this.problems.push(request.url());
    });
    await page.goto(url);
    return page;
  }
}

export const text = (page, selector) => page.locator(selector).innerText();

/** Waits until the page has taken over this many fresh copies of itself. */
export async function refreshes(page, count) {
  // The request after the last of them shows that that one has been dealt with.
  for (let seen = 0; seen <= count; seen++) await page.waitForRequest(page.url().split("#")[0]);
}

/** Saves the page in both themes, if a folder is given for that. */
export async function photograph(page, name) {
  if (!process.env.SCREENSHOTS) return;
  mkdirSync(process.env.SCREENSHOTS, { recursive: true });
  await page.mouse.move(0, 0);
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    await page.evaluate(() => new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn))));
    await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}-${colorScheme}.png`), fullPage: true });
  }
}

/** Where on the screen the timeline has the colour of the legend's `entry`: the middle of its longest run of pixels. */
export async function findOnTimeline(page, entry) {
  await page.locator("canvas").scrollIntoViewIfNeeded();
  const found = await page.waitForFunction((entry) => {
    const canvas = document.querySelector("canvas");
    const sample = new OffscreenCanvas(1, 1).getContext("2d");
    const swatch = [...document.querySelectorAll(".legend li")].find((item) => item.textContent === entry);
    sample.fillStyle = getComputedStyle(swatch.querySelector("i")).backgroundColor;
    sample.fillRect(0, 0, 1, 1);
    const [wantedRed, wantedGreen, wantedBlue] = sample.getImageData(0, 0, 1, 1).data;
    const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let [run, longest, end] = [0, 0, 0];
    for (let pixel = 0; pixel < data.length / 4; pixel++) {
      const [red, green, blue, alpha] = data.subarray(pixel * 4, pixel * 4 + 4);
      run = alpha === 255 && red === wantedRed && green === wantedGreen && blue === wantedBlue ? run + 1 : 0;
      if (run > longest) [longest, end] = [run, pixel];
    }
    const { left, top } = canvas.getBoundingClientRect();
    return (
      longest > 0 && { x: left + (end % width) - (longest - 1) / 2, y: top + Math.floor(end / width) + 3, longest }
    );
  }, entry);
  return found.jsonValue();
}
