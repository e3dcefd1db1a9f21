// A user with a folder of their own, `launcher ui` running, and a browser.

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const PATIENCE_MS = 120_000;

export class User {
  home = mkdtempSync(join(tmpdir(), "launcher-browser-"));
  /** What pages have complained of, and requests that left the server. */
  problems = [];
  options = {
    cwd: this.home,
    env: { PATH: process.env.PATH, HOME: this.home, LAUNCHER_CONF_DIR: this.home, TZ: "UTC" },
  };

  async start() {
    this.write("config.yaml", "taskmanager.count: 2\ntaskmanager.numberOfTaskSlots: 2\nhistory.dir: history\n");
    this.server = spawn(process.env.LAUNCHER, ["ui"], this.options);
    [this.url] = await once(createInterface(this.server.stdout), "line", { signal: AbortSignal.timeout(PATIENCE_MS) });
    this.browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
  }

  async end() {
    const jobs = JSON.parse(this.launcher("list -o json").stdout);
    for (const job of jobs.filter((job) => !job.endedAt)) this.launcher(`cancel ${job.id}`);
    this.server?.kill();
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

  async open(url) {
    const page = await this.browser.newPage({ viewport: { width: 1240, height: 900 } });
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("pageerror", (error) => this.problems.push(error.message));
    page.on("console", (message) => message.type() === "error" && this.problems.push(message.text()));
    page.on("request", (request) => {
      if (request.url() !== url && !request.url().startsWith(this.url)) this.problems.push(request.url());
    });
    await page.goto(url);
    return page;
  }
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

/** Where on the screen the timeline has the colour of a CSS variable: the middle of its longest run of pixels. */
export async function findOnTimeline(page, variable) {
  await page.locator("canvas").scrollIntoViewIfNeeded();
  const found = await page.waitForFunction((variable) => {
    const canvas = document.querySelector("canvas");
    const colour = Number.parseInt(getComputedStyle(canvas).getPropertyValue(variable).slice(1), 16);
    const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    let [run, longest, end] = [0, 0, 0];
    for (let pixel = 0; pixel < data.length / 4; pixel++) {
      const [red, green, blue, alpha] = data.subarray(pixel * 4, pixel * 4 + 4);
      run = alpha === 255 && ((red << 16) | (green << 8) | blue) === colour ? run + 1 : 0;
      if (run > longest) [longest, end] = [run, pixel];
    }
    const { left, top } = canvas.getBoundingClientRect();
    return (
      longest > 0 && { x: left + (end % width) - (longest - 1) / 2, y: top + Math.floor(end / width) + 3, longest }
    );
  }, variable);
  return found.jsonValue();
}
