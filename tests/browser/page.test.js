// What the pages show, in a real browser and for real local jobs. `tests/run-browser` runs this.

import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { findOnTimeline, photograph, text, User } from "./user.js";

const user = User.forAllTests();

const states = (page) => page.locator(".node").evaluateAll((nodes) => nodes.map((node) => node.dataset.state));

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
  user.run("visits", VISITS);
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
  assert.match(await text(page, "#stage-0"), /Queued(\s+[\d.]+ m?s){5}.*Peak memory(\s+[\d.]+ [KM]iB){5}/s);
  assert.match(await text(page, "#summary"), /Queued before its first task\s+\d.*Peak memory of a task\s+\d/s);
  assert.match(await text(page, "#config"), /warehouse.password\s+\*{6}/);
  await photograph(page, "finished");

  const slowest = await findOnTimeline(page, "visits");
  await page.mouse.move(slowest.x, slowest.y);
  assert.match(await text(page, "#tooltip"), /^visits, task \d, attempt 0\n.*succeeded.*In: \d\d,\d{3} records/s);

  const { x, y, longest } = await findOnTimeline(page, "failed");
  await page.mouse.move(x - longest, y);
  await page.mouse.down();
  await page.mouse.move(x + longest, y);
  await page.mouse.up();
  assert.ok((await findOnTimeline(page, "failed")).longest > 2 * longest);
  await page.click("#reset");
  assert.equal((await findOnTimeline(page, "failed")).longest, longest);
});

test("a running job's page follows it to its end", async () => {
  const wait = user.waitFor("open");
  const job = `
name: Thumbnails
stages:
  list: {parallelism: 4, run: 'sleep 0.3; seq 5000'}
  resize: {from: {list: rebalance}, parallelism: 12, run: 'cat; sleep 0.4; [ $LAUNCHER_TASK -lt 7 ] || ${wait}'}
  index: {from: {resize: hash}, run: 'sleep 1; wc -l'}`;
  user.run("thumbnails", job, 0, " -d");
  const page = await user.open(`${user.url}thumbnails`);
  await page.click("#defaults summary");
  await page.locator("#stage-1", { hasText: /7 of 12 tasks · 4 running.*left/ }).waitFor();
  assert.deepEqual(await states(page), ["FINISHED", "RUNNING", "WAITING"]);
  assert.ok(await page.locator("#defaults").evaluate((details) => details.open));
  await page.click("#defaults summary");
  await photograph(page, "running");
  const { x, y } = await findOnTimeline(page, "resize");
  await page.mouse.move(x, y);
  assert.match(await text(page, "#tooltip"), /^resize, task \d+, attempt 0/);

  user.write("open", "");
  await page.locator("h1 .badge", { hasText: "FINISHED" }).waitFor();
  assert.deepEqual(await states(page), ["FINISHED", "FINISHED", "FINISHED"]);
  await findOnTimeline(page, "index");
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
  user.run("orders", job, 1);
  const page = await user.open(`${user.url}orders`);
  assert.deepEqual(await states(page), ["FAILED", "CANCELED"]);
  assert.match(await text(page, ".callout"), /Task 2 of stage parse exited with code 1 \(3 failed attempts\)/);
  assert.match(await text(page, ".failure > summary"), /^parse: 1 task, 3 attempts · exited with code 1 · KeyError/);
  assert.match(await text(page, "#stage-0 summary"), /of 4 tasks · 1 task failed in 3 attempts/);
  assert.match(await text(page, '#tasks [data-key="0/2"]'), /^parse, task 2\s+FAILED\s+3\s/);
  assert.match(
    await text(page, ".failure[open]"),
    /attempt 2, which ended the job.*orders-apac.csv.*in <module>\nKeyError: 'currency'/s,
  );
  await photograph(page, "failed");
});

test("what a job says stays text, also in the exported file", async () => {
  const markup = `</script></pre><img src=x onerror="document.title='run'"><script>document.title='run'</script><!--`;
  const stage = { each: [markup], retries: 0, run: 'sleep 0.2; echo "$LAUNCHER_ITEM" >&2; exit 1' };
  user.run("markup", JSON.stringify({ name: "<b>bold</b>", config: { note: markup }, stages: { a: stage } }), 1);
  assert.equal(user.launcher("ui markup --export page.html").status, 0);
  assert.ok(!readFileSync(join(user.home, "page.html"), "utf8").includes(new URL(user.url).pathname));
  for (const url of [`${user.url}markup`, pathToFileURL(join(user.home, "page.html")).href]) {
    const page = await user.open(url);
    assert.equal((await text(page, ".failure pre")).trim(), markup);
    const { x, y } = await findOnTimeline(page, "failed");
    await page.mouse.move(x, y);
    assert.ok((await text(page, "#tooltip")).includes(`Input: ${markup}`));
    await page.mouse.click(x, y);
    await page.locator("#log", { hasText: markup }).waitFor();
    assert.deepEqual([await page.title(), await page.locator("img, h1 b").count()], ["markup · FAILED", 0]);
  }
});

test("the list gains new jobs, and keeps those that only the history has", async () => {
  const page = await user.open(user.url);
  user.run("expired", "stages: {a: {run: echo}}");
  await page.locator("a", { hasText: "expired" }).waitFor();
  rmSync(join(user.home, ".local/state/launcher/jobs/expired"), { recursive: true });
  await page.reload();
  await photograph(page, "list");
  await page.click("a[href=expired]");
  assert.match(await text(page, "#remarks"), /This is from the history/);
  await findOnTimeline(page, "a");
});

test("the list has the jobs' names, and a filter by name and state that outlasts a refresh", async () => {
  user.run("aa", "{name: Nightly Sales, stages: {a: {run: echo}}}");
  user.run("bb", "{name: Weekly sales, stages: {a: {retries: 0, run: exit 1}}}", 1);
  const page = await user.open(user.url);
  const shown = () => page.locator("#jobs tbody tr:visible b").allTextContents();
  await page.fill("#name-filter", "SALES");
  assert.deepEqual(await shown(), ["Weekly sales", "Nightly Sales"]);
  await page.selectOption("#state-filter", "FINISHED");
  user.run("cc", "{name: Yearly sales, stages: {a: {run: echo}}}");
  await page.locator("a[href=cc]").waitFor();
  assert.deepEqual(await shown(), ["Yearly sales", "Nightly Sales"]);
});

test("of thirty stages, the failed one is in view, and each has its whole name and a colour of its own", async () => {
  const names = Array.from({ length: 30 }, (_, id) => `step-${id}`)
    .with(23, "売上データを地域ごとに集計して検証する")
    .with(24, "validate-and-deduplicate-the-customers-records-of-all-regions");
  const stage = (id) => ({ after: names.slice(0, id).slice(-1), retries: 0, run: id === 24 ? "exit 1" : "true" });
  user.run("long", JSON.stringify({ stages: Object.fromEntries(names.map((name, id) => [name, stage(id)])) }), 1);
  const page = await user.open(`${user.url}long`);
  const [box, failed] = await Promise.all(
    ["#graph", '.node[data-state="FAILED"]'].map((s) => page.locator(s).boundingBox()),
  );
  assert.ok(box.x < failed.x && failed.x + failed.width < box.x + box.width && failed.width > 165);
  assert.deepEqual(await page.locator(".node .name").allTextContents(), names);
  const isCut = (name) => name.getBoundingClientRect().height > name.parentElement.getBoundingClientRect().height + 1;
  for (const name of await page.locator(".node .name").all()) assert.ok(!(await name.evaluate(isCut)));
  const dots = page.locator("[data-legend] .dot");
  const colours = await dots.evaluateAll((all) => all.map((dot) => getComputedStyle(dot).backgroundColor));
  assert.equal(new Set(colours).size, 30);
  await photograph(page, "long");
});

test("a task that hung until its timeout is named, and a failed job gets no advice on speed", async () => {
  const hangs = "[ $LAUNCHER_TASK$LAUNCHER_ATTEMPT != 50 ] || sleep 600; sleep 0.1";
  user.run("hung", `stages: {a: {parallelism: 12, timeout: 3 s, backoff: 0, run: '${hangs}'}}`);
  const hung = await text(await user.open(`${user.url}hung`), ".findings");
  assert.match(hung, /Task 5 lost [\d.]+ s in 1 attempt that did not succeed: it .*3 s/);

  const dies = "sleep 0.3; [ $LAUNCHER_TASK -lt 11 ] || sleep 600; [ $LAUNCHER_TASK != 10 ]";
  user.run("died", `stages: {a: {parallelism: 12, retries: 0, run: '${dies}'}}`, 1);
  const died = await text(await user.open(`${user.url}died`), ".findings");
  assert.match(died, /It ended when task 10 failed/);
  assert.doesNotMatch(hung + died, /TaskManagers|has run for/);
});

test("a failure opens at its exception, with all of its inputs and no colour codes", async () => {
  const job = `
stages:
  list: {run: 'seq -f scan-%g.png 6'}
  label:
    each: {from: list, batch: 6}
    retries: 0
    run: seq -f 'line %g' 2000 >&2; printf '\\033[1;31mValueError\\033[0m is the end\\n' >&2; exit 1`;
  user.run("noisy", job, 1);
  const page = await user.open(`${user.url}noisy`);
  const inputs = [1, 2, 3, 4, 5, 6].map((number) => `scan-${number}.png`);
  assert.deepEqual(await page.locator(".failure .names code").allTextContents(), inputs);
  assert.match(await text(page, ".failure pre"), /\nline 2000\nValueError is the end\n?$/);
  const [box, all] = await Promise.all([".failure .output", ".failure pre"].map((s) => page.locator(s).boundingBox()));
  assert.ok(all.height > 2 * box.height && Math.abs(all.y + all.height - box.y - box.height) < 2);
  await page.click(".failure .link");
  await page.locator("#log", { hasText: /^line 1\n.*\nValueError is the end\n$/s }).waitFor();
  await photograph(page, "dialog");
});

test("a log that was cut still ends with the exception", async () => {
  user.run("flood", "stages: {a: {retries: 0, run: 'seq -f %0999g 3000 >&2; echo OverflowError >&2; exit 1'}}", 1);
  const page = await user.open(`${user.url}flood`);
  await page.click("#tasks .link");
  await page.waitForFunction(() => document.getElementById("log").textContent.includes("log stops here"));
  assert.ok((await page.textContent("#log")).endsWith("OverflowError\n"));
});

test("hundreds of failures take a line for each cause, and skipped items are listed", async () => {
  const job = `
stages:
  list: {run: seq 303}
  call:
    each: {from: list}
    retries: 1
    backoff: 0
    tolerate: 3
    run: |
      [ $LAUNCHER_ITEM -le 300 ] || { echo "ValueError: scan $LAUNCHER_ITEM is corrupt" >&2; exit 2; }
      [ $LAUNCHER_ATTEMPT != 0 ] || { echo "TimeoutError: no answer for /scans/$LAUNCHER_ITEM" >&2; exit 1; }`;
  user.run("many", job);
  const page = await user.open(`${user.url}many`);
  const causes = await page.locator(".failure > summary").allTextContents();
  assert.equal(causes.length, 2);
  assert.match(causes[0], /^call: 300 tasks, 300 attempts .* TimeoutError/);
  assert.match(causes[1], /^call: 3 tasks, .* ValueError/);
  assert.ok((await page.locator("#failures").boundingBox()).height < 200);
  assert.match(
    await text(page, "#skipped"),
    /301\s+call 300\s+exited with code 2: ValueError: scan 301 is corrupt.*303/s,
  );
  await photograph(page, "many");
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
