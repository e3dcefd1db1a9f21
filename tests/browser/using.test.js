// Reading and using the pages: while they refresh, by keyboard, and in a narrow window.

import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { findOnTimeline, photograph, refreshes, text, User } from "./user.js";

const user = User.forAllTests();

const hasFocus = (locator) => locator.evaluate((element) => element === document.activeElement);
const topOf = async (locator) => (await locator.boundingBox()).y;

test("a selection, the focus and a failure's scroll position outlast refreshes", async () => {
  const job = `
stages:
  flaky:
    parallelism: 2
    retries: 1000
    backoff: {first: 300 ms, max: 300 ms}
    run: seq -f 'line %g' 300 >&2; [ -e ${user.home}/mended ]`;
  user.run("flaky", job, 0, " -d");
  const page = await user.open(`${user.url}flaky`);
  await page.locator(".failure .output").evaluate((box) => box.scrollBy(0, -500));
  await page.locator(".node").locator("..").focus();
  await page.locator("#summary [data-key=Duration] dd").evaluate((value) => getSelection().selectAllChildren(value));
  const selected = await page.evaluate(() => getSelection().toString());
  const before = await text(page, ".failure > summary");

  await refreshes(page, 2);
  assert.notEqual(await text(page, ".failure > summary"), before);
  assert.match(selected, /s$/);
  assert.equal(await page.evaluate(() => getSelection().toString()), selected);
  assert.ok(await hasFocus(page.locator(".node").locator("..")));
  assert.equal(await page.locator(".failure[open] .output").evaluate((box) => box.scrollTop), -500);
  user.write("mended", "");
  await page.locator("h1 .badge", { hasText: "FINISHED" }).waitFor();
  assert.equal(await page.locator(".failure[open]").count(), 1);
  await page.evaluate(() => getSelection().removeAllRanges());
  await page.locator("#summary [data-key=Duration] dd", { hasNotText: selected }).waitFor();
});

test("in the list, a link keeps the focus while its row moves, and Enter opens it", async () => {
  user.run("older", `stages: {a: {run: '${user.waitFor("older-ends")}'}}`, 0, " -d");
  user.run("newer", `stages: {a: {run: '${user.waitFor("newer-ends")}'}}`, 0, " -d");
  const page = await user.open(user.url);
  await page.focus("#state-filter");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Tab");
  user.write("newer-ends", "");
  await page.locator("#jobs tbody tr:first-child a[href=older]").waitFor();
  await page.keyboard.press("Enter");
  await page.waitForURL(`${user.url}older`);
  user.write("older-ends", "");
});

test("rows stay where they are while thirty stages run", async () => {
  const stages = {};
  for (let id = 0; id < 30; id++) {
    const wait = id === 3 ? user.waitFor("go") : "true";
    const run = `${wait}; seq 99; [ $LAUNCHER_TASK$LAUNCHER_ATTEMPT != 00 ] || exit ${id + 1}`;
    stages[`s${id}`] = { after: id ? [`s${id - 1}`] : [], parallelism: 4, backoff: 0, run };
  }
  user.run("thirty", JSON.stringify({ stages }), 0, " -d");
  const pages = [await user.open(`${user.url}thirty`), await user.open(`${user.url}thirty`)];
  await pages[1].locator("#task-count", { hasText: "of 16" }).waitFor();
  const key = await pages[1].locator("#task-rows tr").nth(5).getAttribute("data-key");
  const rows = [pages[0].locator("#stage-20 summary"), pages[1].locator(`#tasks [data-key="${key}"]`)];
  for (const row of rows) await row.evaluate((element) => element.scrollIntoView({ block: "center" }));
  const before = await Promise.all(rows.map(topOf));

  user.write("go", "");
  for (const page of pages) await page.locator("h1 .badge", { hasText: "FINISHED" }).waitFor();
  const after = await Promise.all(rows.map(topOf));
  assert.ok(
    after.every((top, index) => Math.abs(top - before[index]) < 5),
    `${before} became ${after}`,
  );
  assert.ok(await pages[1].isVisible("#resort"));
});

const ONE_SLOW_TASK = `
config: {taskmanager.numberOfTaskSlots: 8}
stages:
  work: {parallelism: 32, run: 'echo "words of $LAUNCHER_TASK" >&2; sleep $((LAUNCHER_TASK == 20 ? 2 : 0)).2'}`;

async function assertShowsLogOf(page, task) {
  await page.locator("#log", { hasText: new RegExp(`^words of ${task}\n$`) }).waitFor();
  assert.match(await text(page, "#task"), new RegExp(`^work, task ${task}\n.*SUCCEEDED.*Duration.*Queued`, "s"));
  const { y, height } = await page.locator("#log").boundingBox();
  assert.ok(y > 0 && y + height < page.viewportSize().height);
  await page.keyboard.press("Escape");
}

test("a task's details and log are reached by a click and by keyboard, also from the history", async () => {
  user.run("slow", ONE_SLOW_TASK, 0, " -Dhistory.dir=elsewhere");
  let page = await user.open(`${user.url}slow`);
  await page.focus("canvas");
  await page.keyboard.press("Enter");
  await assertShowsLogOf(page, 20);
  assert.ok(await hasFocus(page.locator("canvas")));
  await page.keyboard.press("Home");
  const [, first] = (await text(page, "#tooltip")).match(/^work, task (\d+)/);
  assert.notEqual(first, "20");
  await page.keyboard.press("Enter");
  await assertShowsLogOf(page, first);
  await page.focus("#task-order");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await assertShowsLogOf(page, 20);

  await page.close();
  for (const folder of ["jobs", "sites"])
    rmSync(join(user.home, ".local/state/launcher", folder, "slow"), { recursive: true, force: true });
  page = await user.open((await user.serve("slow", "-Dhistory.dir=elsewhere")).url);
  const { x, y } = await findOnTimeline(page, "work");
  await page.mouse.click(x, y);
  await assertShowsLogOf(page, 20);

  assert.equal(user.launcher("ui slow -Dhistory.dir=elsewhere --export slow.html").status, 0);
  page = await user.open(pathToFileURL(join(user.home, "slow.html")).href);
  await page.click("#tasks .link");
  const command = (await text(page, "#log-remark code")).replace("launcher ", "").replaceAll("'", "");
  assert.equal(user.launcher(command).stdout, "[work 20] words of 20\n");
});

test("the log of a running task follows it", async () => {
  user.run("talks", `stages: {a: {run: 'echo first >&2; ${user.waitFor("talk")}; echo second >&2'}}`, 0, " -d");
  const page = await user.open(`${user.url}talks`);
  await page.click("#tasks .link");
  await page.locator("#log", { hasText: "first" }).waitFor();
  user.write("talk", "");
  await page.locator("#log", { hasText: /^first\nsecond\n$/ }).waitFor();
});

test("the page of an ended job tells of a rerun, and of a server that has stopped", async () => {
  user.run("again", "stages: {before: {run: echo}}");
  const { server, url } = await user.serve("again");
  const page = await user.open(url);
  assert.equal((await page.waitForResponse(url)).status(), 304);
  user.run("again", "stages: {after: {run: echo}}", 0, " --rerun");
  await page.locator("#rerun").waitFor();
  await page.locator("#tasks", { hasText: "after, task 0" }).waitFor();

  await page.keyboard.press("End");
  server.kill();
  await page.locator("#offline", { hasText: /Out of date since .* does not answer/ }).waitFor();
  assert.ok((await topOf(page.locator("#offline"))) >= 0);
  await page.close();
  assert.ok(user.problems.splice(0).every((problem) => problem.includes("net::ERR_")));
});

test("a narrow window has all columns, and the slow task among thousands", async () => {
  user.run("wide", "stages: {work: {parallelism: 3000, run: [sh, -c, '[ $LAUNCHER_TASK != 1777 ] || sleep 3']}}");
  const isCutOff = (cell) => {
    const { left, right, width } = cell.getBoundingClientRect();
    return cell.textContent !== "" && (width === 0 || left < 0 || right > innerWidth || cell.scrollWidth > width + 1);
  };
  for (const name of ["", "wide"]) {
    const page = await user.open(user.url + name, 400);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 400);
    const cells = await page.locator(":is(.rows, .spread) tbody td").all();
    assert.ok(cells.length >= 6);
    for (const cell of cells) assert.ok(!(await cell.evaluate(isCutOff)), await cell.textContent());
    await photograph(page, `narrow-${name || "list"}`);
    if (name) assert.match(await page.locator("#task-rows tr").first().innerText(), /^work, task 1777\s/);
  }
});
