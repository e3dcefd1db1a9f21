// The web page in a real browser, on real local jobs. `tests/run-browser` runs this.

import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { after, afterEach, before, test } from "node:test";
import { pathToFileURL } from "node:url";
import { findOnTimeline, photograph, User } from "./user.js";

const user = new User();
before(() => user.start());
after(() => user.end());
afterEach(() => assert.deepEqual(user.problems.splice(0), []));

const text = (page, selector) => page.locator(selector).innerText();
const states = (page) => page.locator(".node").evaluateAll((nodes) => nodes.map((node) => node.dataset.state));

function run(id, job, code = 0, flags = "") {
  user.write(`${id}.yaml`, job);
  const { status, stderr } = user.launcher(`run --id ${id}${flags} ${id}.yaml`);
  assert.equal(status, code, stderr);
}

// One visitor makes most of the visits, and one log is not there at the first try.
const VISITS = `
name: Visits per user
config: {warehouse.password: hunter2}
stages:
  logs:
    each: [mon, tue, wed, thu, fri, sat, sun, late]
    run: |
      sleep 0.$((3 + LAUNCHER_TASK % 4))
      [ $LAUNCHER_ITEM$LAUNCHER_ATTEMPT != late0 ] || { echo "late.log: connection reset" >&2; exit 1; }
      seq 20000 | awk '{print ($1 % 2 ? "crawler" : "user" $1 % 997) "\\t/page/" $1}'
  users: {run: 'sleep 0.4; seq 997 | sed s/^/user/'}
  visits:
    from: {logs: hash, users: broadcast}
    parallelism: 8
    sorted: true
    run: |
      sleep $(awk 'END {print 0.2 + NR / 30000}' $LAUNCHER_INPUTS/logs)
      cut -f1 $LAUNCHER_INPUTS/logs | uniq -c
  top: {from: {visits: hash}, run: 'sleep 0.4; sort -rn | head -3'}`;

test("a finished job shows where its time went", async () => {
  run("visits", VISITS);
  const page = await user.open(`${user.url}visits`);
  assert.deepEqual(await states(page), ["FINISHED", "FINISHED", "FINISHED", "FINISHED"]);
  assert.deepEqual((await page.locator(".exchange").allTextContents()).sort(), ["broadcast", "hash", "hash"]);
  const path = await page.locator(".path li").evaluateAll((legs) => legs.map((leg) => leg.title.split(":")[0]));
  assert.deepEqual(path.with(1, "parent"), ["start-up", "parent", "visits", "top", "ending"]);
  assert.match(
    await text(page, ".findings"),
    /In stage visits, task \d worked for .* A few keys hold most of the records/,
  );
  assert.match(await text(page, "#stage-0"), /Records out(\s+20,000){5}\s+160,000/);
  assert.match(await text(page, "#config"), /warehouse.password\s+\*{6}/);
  await photograph(page, "finished");

  const slowest = await findOnTimeline(page, "--stage-2");
  await page.mouse.click(slowest.x, slowest.y);
  assert.match(await text(page, "#tooltip"), /^visits, task \d, attempt 0\n.*succeeded.*In: \d\d,\d{3} records/s);
  assert.match(await text(page, "#selection"), /^launcher logs visits --stage visits --task \d --attempt 0$/);

  const { x, y, longest } = await findOnTimeline(page, "--failed");
  await page.mouse.move(x - longest, y);
  await page.mouse.down();
  await page.mouse.move(x + longest, y);
  await page.mouse.up();
  assert.ok((await findOnTimeline(page, "--failed")).longest > 2 * longest);
  await page.click("#reset");
  assert.equal((await findOnTimeline(page, "--failed")).longest, longest);
});

test("a running job's page follows it to its end", async () => {
  const wait = `until [ -e ${user.home}/open ]; do sleep 0.1; done`;
  const job = `
name: Thumbnails
stages:
  list: {parallelism: 4, run: 'sleep 0.3; seq 5000'}
  resize: {from: {list: rebalance}, parallelism: 12, run: 'cat; sleep 0.4; [ $LAUNCHER_TASK -lt 7 ] || ${wait}'}
  index: {from: {resize: hash}, run: 'sleep 1; wc -l'}`;
  run("thumbnails", job, 0, " -d");
  const page = await user.open(`${user.url}thumbnails`);
  await page.click("#defaults summary");
  await page.locator("#stage-1", { hasText: /7 of 12 tasks · 4 running.*left/ }).waitFor();
  assert.deepEqual(await states(page), ["FINISHED", "RUNNING", "WAITING"]);
  assert.ok(await page.locator("#defaults").evaluate((details) => details.open));
  await page.click("#defaults summary");
  await photograph(page, "running");
  const { x, y } = await findOnTimeline(page, "--stage-1");
  await page.mouse.move(x, y);
  assert.match(await text(page, "#tooltip"), /^resize, task \d+, attempt 0/);

  user.write("open", "");
  await page.locator("h1 .badge", { hasText: "FINISHED" }).waitFor();
  assert.deepEqual(await states(page), ["FINISHED", "FINISHED", "FINISHED"]);
  assert.equal(await page.locator("body[data-live]").count(), 0);
  await findOnTimeline(page, "--stage-2");
});

test("a failed job shows each failure with its input and stderr", async () => {
  const job = `
name: Nightly orders
stages:
  parse:
    each: [orders-eu.csv, orders-us.csv, orders-apac.csv, orders-latam.csv]
    retries: 2
    run: |
      sleep 0.3
      [ $LAUNCHER_TASK = 2 ] || { seq 1200; exit; }
      printf 'Traceback (most recent call last):\\n  File "parse.py", line 14, in <module>\\n' >&2
      echo "KeyError: 'currency'" >&2
      exit 1
  totals: {from: {parse: hash}}`;
  run("orders", job, 1);
  const page = await user.open(`${user.url}orders`);
  assert.deepEqual(await states(page), ["FAILED", "CANCELED"]);
  assert.match(await text(page, ".callout"), /Task 2 of stage parse exited with code 1 \(3 failed attempts\)/);
  assert.equal(await page.locator(".failure").count(), 3);
  assert.match(await text(page, ".failure[open]"), /attempt 2 .*orders-apac.csv.*in <module>\nKeyError: 'currency'/s);
  await photograph(page, "failed");
});

test("what a job says stays text, also in the exported file", async () => {
  const markup = `</script></pre><img src=x onerror="document.title='run'"><script>document.title='run'</script><!--`;
  const stage = { each: [markup], retries: 0, run: 'sleep 0.2; echo "$LAUNCHER_ITEM" >&2; exit 1' };
  run("markup", JSON.stringify({ name: "<b>bold</b>", config: { note: markup }, stages: { a: stage } }), 1);
  assert.equal(user.launcher("ui markup --export page.html").status, 0);
  assert.ok(!readFileSync(join(user.home, "page.html"), "utf8").includes(new URL(user.url).pathname));
  for (const url of [`${user.url}markup`, pathToFileURL(join(user.home, "page.html")).href]) {
    const page = await user.open(url);
    assert.equal((await text(page, "pre")).trim(), markup);
    const { x, y } = await findOnTimeline(page, "--failed");
    await page.mouse.move(x, y);
    assert.ok((await text(page, "#tooltip")).includes(`Input: ${markup}`));
    assert.deepEqual([await page.title(), await page.locator("img, h1 b").count()], ["markup · FAILED", 0]);
  }
});

test("the list gains new jobs, and keeps those that only the history has", async () => {
  const page = await user.open(user.url);
  run("expired", "stages: {a: {run: echo}}");
  await page.locator("a", { hasText: "expired" }).waitFor();
  rmSync(join(user.home, ".local/state/launcher/jobs/expired"), { recursive: true });
  await page.reload();
  await photograph(page, "list");
  await page.click("text=expired");
  assert.match(await text(page, "#remarks"), /This is from the history/);
  await findOnTimeline(page, "--stage-0");
});

test("only loopback is served, and only with the key", async () => {
  const { origin, pathname, port } = new URL(user.url);
  const wrong = pathname.replace(/.\/$/, (last) => (last === "0/" ? "1/" : "0/"));
  for (const path of ["/", "//", "/visits", wrong, `${wrong}visits`]) {
    assert.equal((await fetch(origin + path)).status, 403, path);
  }
  assert.equal((await fetch(`${user.url}absent`)).status, 404);
  // A server on all addresses would answer on this one too.
  const error = await new Promise((resolve) => connect(port, "127.0.0.2", resolve).on("error", resolve).unref());
  assert.equal(error?.code, "ECONNREFUSED");
});
