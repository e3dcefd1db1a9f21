// The dialog that shows one task: its attempts, and the facts and the log of the chosen one.

import { create, element, setText, updateChildren } from "./dom.js";
import { duration } from "./format.js";
import { measurements, taskKey } from "./job.js";
import { outcomeBadge } from "./task-table.js";

/**
 * @import {Attempt, Failure, Job} from "./job.js"
 * @typedef {{stage: number, task: number, attempt: number}} Shown
 */

const LOG_TIMEOUT_MS = 90_000;
const MIN_LOG_PAUSE_MS = 1000;
/** Each read goes through the job's whole log, so the pause after it is this many times as long as the read. */
const LOG_REST_FACTOR = 4;

export class TaskDialog {
  dialog = /** @type {HTMLDialogElement} */ (element("task"));
  /** @type {Shown} */
  shown = { stage: 0, task: 0, attempt: 0 };
  /** @param {Job} job */
  constructor(job) {
    this.job = job;
    element("close-task").addEventListener("click", () => this.dialog.close());
    document.addEventListener("click", ({ target }) => {
      const opener = target instanceof Element && target.closest("[data-task]");
      if (!(opener instanceof HTMLElement)) return;
      const { stage, task, attempt } = opener.dataset;
      this.open(Number(stage), Number(task), attempt === undefined ? undefined : Number(attempt));
    });
  }

  /** Without `attempt`, it shows the one that counts. @param {number} stage @param {number} task @param {number} [attempt] */
  open(stage, task, attempt) {
    const decisive = this.job.tasks.get(taskKey(stage, task))?.decisive;
    this.shown = { stage, task, attempt: attempt ?? decisive?.number ?? 0 };
    getSelection()?.removeAllRanges();
    this.render();
    this.showLog("", new Text("Reading the log…"));
    if (!this.dialog.open) this.dialog.showModal();
    if (this.job.logsCommand) this.showCommand();
    else this.followLog();
  }

  /** @param {Job} job */
  update(job) {
    this.job = job;
    if (this.dialog.open) this.render();
  }

  get attempt() {
    const { stage, task, attempt } = this.shown;
    return this.job.tasks.get(taskKey(stage, task))?.attempts.findLast((other) => other.number === attempt);
  }

  get failure() {
    const { stage, task, attempt } = this.shown;
    const name = this.job.stages[stage];
    return this.job.failures.findLast(
      (other) => other.stage === name && other.task === task && other.attempt === attempt,
    );
  }

  render() {
    const { stage, task: number, attempt: shownNumber } = this.shown;
    const task = this.job.tasks.get(taskKey(stage, number));
    setText("task-title", `${this.job.stages[stage]}, task ${number}`);
    const buttons = (task?.attempts ?? []).map((attempt) => {
      const target = { "data-stage": stage, "data-task": number, "data-attempt": attempt.number };
      const pressed = String(attempt.number === shownNumber);
      return create("button", { ...target, "aria-pressed": pressed }, `Attempt ${attempt.number}`);
    });
    updateChildren(element("task-attempts"), buttons);
    updateChildren(element("task-facts"), describeAttempt(this.attempt, task?.queued ?? 0, this.failure));
  }

  showCommand() {
    const { stage, task, attempt } = this.shown;
    const command = `${this.job.logsCommand} --stage ${this.job.stages[stage]} --task ${task} --attempt ${attempt}`;
    this.showLog("", new Text("An exported page has no logs. This command prints it: "), create("code", {}, command));
  }

  /** Reads the log until the attempt has ended, and once more, since its last lines take a moment to arrive. */
  async followLog() {
    const { shown } = this;
    let readsAfterEnd = 0;
    while (readsAfterEnd < 2 && this.shown === shown && this.dialog.open) {
      if (this.attempt?.outcome !== "running") readsAfterEnd++;
      const started = performance.now();
      const { text, remark } = await fetchLog(`${this.job.job}/log/${shown.stage}/${shown.task}/${shown.attempt}`);
      if (this.shown !== shown) return;
      this.showLog(text, new Text(remark ?? (text || this.failure?.stderr ? "" : "It has written nothing to stderr.")));
      const pause = Math.max(MIN_LOG_PAUSE_MS, LOG_REST_FACTOR * (performance.now() - started));
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
  }

  /** @param {string} text @param {Node[]} remark */
  showLog(text, ...remark) {
    updateChildren(element("log-remark"), remark);
    const log = element("log");
    const whole = withEnd(text, this.failure?.stderr ?? "");
    const box = element("log-box");
    box.hidden = !whole;
    if (!whole.startsWith(log.textContent)) {
      log.textContent = whole;
      box.scrollTop = 0;
      return;
    }
    // The box counts its position from its end, so new lines would move what a reader has scrolled back to.
    const { scrollTop, scrollHeight } = box;
    if (whole !== log.textContent) log.append(whole.slice(log.textContent.length));
    if (scrollTop < 0) box.scrollTop = scrollTop - (box.scrollHeight - scrollHeight);
  }
}

/** A log can be cut or gone, while its failure still has the end of stderr. @param {string} log @param {string} end */
function withEnd(log, end) {
  const lastLine = end.trimEnd().split("\n").at(-1) ?? "";
  if (log.trimEnd().endsWith(lastLine)) return log;
  return log ? `${log}[the end of its stderr]\n${end}` : end;
}

/** @param {string} url @returns {Promise<{text: string, remark: string | null}>} */
async function fetchLog(url) {
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(LOG_TIMEOUT_MS) });
    if (response.ok) return await response.json();
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    return { text: "", remark: `The log cannot be read: ${(page.getElementById("trouble") ?? page.body).textContent}` };
  } catch {
    return { text: "", remark: "The log cannot be read, since launcher ui does not answer." };
  }
}

/** @param {Attempt | undefined} attempt @param {number} queued @param {Failure | undefined} failure */
function describeAttempt(attempt, queued, failure) {
  const fact = (/** @type {string} */ name, /** @type {Node | string} */ value) =>
    create("div", { "data-key": name }, create("dt", {}, name), create("dd", {}, value));
  const parts = [];
  if (attempt) {
    const facts = [
      fact("State", outcomeBadge(attempt.outcome)),
      fact("Duration", duration(attempt.end - attempt.start)),
      fact("Queued", duration(queued)),
      fact("TaskManager", attempt.taskManager),
      ...measurements(attempt).map(([name, value]) => fact(name, value)),
    ];
    parts.push(create("dl", { class: "facts" }, ...facts));
  }
  if (failure) parts.push(create("p", { class: "callout" }, `It ${failure.cause}.`));
  const input = failure?.input ?? attempt?.input;
  if (input) {
    const { names, count } = failure?.inputs ?? { names: [input], count: 1 };
    const rest = count > names.length ? [`and ${count - names.length} more`] : [];
    parts.push(create("h3", {}, "Input"));
    parts.push(create("div", { class: "names" }, ...names.map((name) => create("code", {}, name)), ...rest));
  }
  return parts;
}
