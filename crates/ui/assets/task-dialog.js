// The dialog that shows one task: its attempts, and the facts and the log of the chosen one.

import { create, element, updateChildren } from "./dom.js";
import { duration } from "./format.js";
import { measurements, taskKey } from "./job.js";
import { outcomeBadge } from "./task-table.js";

/**
 * @import {Attempt, Failure, Job} from "./job.js"
 * @typedef {{stage: number, task: number, attempt: number}} Shown
 */

const LOG_TIMEOUT_MS = 90_000;

export class TaskDialog {
  dialog = /** @type {HTMLDialogElement} */ (element("task"));
  /** @type {Shown} */
  shown = { stage: 0, task: 0, attempt: 0 };
  /** The attempt whose log is on its way. @type {Shown | null} */
  loading = null;
  /** Lines reach the log a moment after their attempt has ended, so it is read again until this time. */
  followUntil = 0;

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

  /** Without `attempt`, it shows the task's last. @param {number} stage @param {number} task @param {number} [attempt] */
  open(stage, task, attempt) {
    const last = this.job.tasks.get(taskKey(stage, task))?.attempts.at(-1);
    this.shown = { stage, task, attempt: attempt ?? last?.number ?? 0 };
    this.followUntil = performance.now() + 3000;
    this.render();
    this.showLog("", "Reading the log…");
    if (!this.dialog.open) this.dialog.showModal();
    this.loadLog();
  }

  /** @param {Job} job */
  update(job) {
    this.job = job;
    if (!this.dialog.open) return;
    const wasRunning = element("task-facts").querySelector('[data-state="RUNNING"]');
    if (wasRunning) this.followUntil = performance.now() + 3000;
    this.render();
    if (performance.now() < this.followUntil && this.loading !== this.shown) this.loadLog();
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
    element("task-title").textContent = `${this.job.stages[stage]}, task ${number}`;
    const buttons = (task?.attempts ?? []).map((attempt) => {
      const target = { "data-stage": stage, "data-task": number, "data-attempt": attempt.number };
      const pressed = String(attempt.number === shownNumber);
      return create("button", { ...target, "aria-pressed": pressed }, `Attempt ${attempt.number}`);
    });
    updateChildren(element("task-attempts"), buttons);
    const attempt = task?.attempts.findLast((other) => other.number === shownNumber);
    updateChildren(element("task-facts"), describeAttempt(attempt, task?.queued ?? 0, this.failure));
  }

  async loadLog() {
    const { shown, job } = this;
    const { stage, task, attempt } = shown;
    if (job.logsCommand) {
      const command = `${job.logsCommand} --stage ${job.stages[stage]} --task ${task} --attempt ${attempt}`;
      this.showLog("", "An exported page has no logs. This command prints it: ", create("code", {}, command));
      return;
    }
    this.loading = shown;
    const { text, remark } = await fetchLog(`${job.job}/log/${stage}/${task}/${attempt}`);
    if (this.shown !== shown) return;
    this.loading = null;
    this.showLog(text, remark ?? (text || this.failure?.stderr ? "" : "It has written nothing to stderr."));
  }

  /** If the log is gone, a failure still has its end. @param {string} text @param {(Node | string)[]} remark */
  showLog(text, ...remark) {
    element("log-remark").replaceChildren(...remark);
    const log = element("log");
    const whole = text || (this.failure?.stderr ?? "");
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
