// The table of tasks. It shows one page of them at a time, since a job can have hundreds of thousands.

import { chosen, create, element, isOnScreen, setText, updateChildren } from "./dom.js";
import { duration, number, size } from "./format.js";

/** @import {Job, Task} from "./job.js" */

const TASKS_PER_PAGE = 12;

/** @type {Record<string, (task: Task) => boolean>} */
const KINDS = {
  all: () => true,
  running: (task) => task.decisive.outcome === "running",
  failed: (task) => task.attempts.some((attempt) => attempt.outcome === "failed"),
};

/** @type {Record<string, (a: Task, b: Task) => number>} */
const ORDERS = {
  time: (a, b) => b.time - a.time,
  queued: (a, b) => b.queued - a.queued,
  memory: (a, b) => b.peakMemory - a.peakMemory,
  number: (a, b) => a.stage - b.stage || a.number - b.number,
};

/** @param {string} outcome */
export function outcomeBadge(outcome) {
  return create("span", { class: "badge", "data-state": outcome.toUpperCase() }, outcome.toUpperCase());
}

export class TaskTable {
  /** The tasks' keys, in the order in which they are shown. @type {string[]} */
  keys = [];
  /** The index in `keys` at which the page starts. */
  first = 0;

  /** @param {Job} job */
  constructor(job) {
    this.job = job;
    for (const id of ["task-stage", "task-kind", "task-order"])
      element(id).addEventListener("change", () => this.sort());
    element("resort").addEventListener("click", () => this.sort());
    element("previous-tasks").addEventListener("click", () => this.turnTo(this.first - TASKS_PER_PAGE));
    element("next-tasks").addEventListener("click", () => this.turnTo(this.first + TASKS_PER_PAGE));
    this.sort();
  }

  /** While the table is on the screen its rows keep their order, and new tasks go to its end. @param {Job} job */
  update(job) {
    this.job = job;
    const sorted = this.sortedKeys();
    const isBeingRead = this.first > 0 || isOnScreen(element("tasks"));
    const kept = isBeingRead ? this.keys.filter((key) => job.tasks.has(key)) : [];
    this.keys = [...new Set([...kept, ...sorted])];
    element("resort").hidden = this.keys.every((key, index) => key === sorted[index]);
    this.render();
  }

  /** A new run may have other stages. */
  reset() {
    /** @type {HTMLSelectElement} */ (element("task-stage")).value = "";
    this.sort();
  }

  sort() {
    this.keys = this.sortedKeys();
    element("resort").hidden = true;
    this.turnTo(0);
  }

  sortedKeys() {
    const stage = chosen("task-stage");
    const tasks = [...this.job.tasks.values()].filter((task) => stage === "" || task.stage === Number(stage));
    const order = ORDERS[chosen("task-order")];
    const sorted = tasks.filter(KINDS[chosen("task-kind")]).sort((a, b) => order(a, b) || ORDERS.number(a, b));
    return sorted.map((task) => task.key);
  }

  /** @param {number} first */
  turnTo(first) {
    if (first === 0 || (first > 0 && first < this.keys.length)) this.first = first;
    this.render();
  }

  render() {
    const tasks = this.keys
      .slice(this.first, this.first + TASKS_PER_PAGE)
      .flatMap((key) => this.job.tasks.get(key) ?? []);
    updateChildren(
      element("task-rows"),
      tasks.map((task) => this.row(task)),
    );
    const last = this.first + tasks.length;
    // A disabled button would lose the focus.
    element("previous-tasks").ariaDisabled = String(this.first === 0);
    element("next-tasks").ariaDisabled = String(last >= this.keys.length);
    const range = `${number(this.first + 1)} to ${number(last)} of ${number(this.keys.length)}`;
    setText("task-count", tasks.length ? range : "No tasks");
  }

  /** @param {Task} task */
  row(task) {
    const name = `${this.job.stages[task.stage]}, task ${task.number}`;
    const opener = create("button", { class: "link", "data-stage": task.stage, "data-task": task.number }, name);
    const amounts = {
      Attempts: number(task.attempts.length),
      Time: duration(task.time),
      Queued: duration(task.queued),
      "Peak memory": task.peakMemory ? size(task.peakMemory) : "",
    };
    return create(
      "tr",
      { "data-key": task.key },
      create("td", { class: "lead" }, opener),
      create("td", { "data-label": "State" }, outcomeBadge(task.decisive.outcome)),
      ...Object.entries(amounts).map(([label, value]) => create("td", { class: "number", "data-label": label }, value)),
      create("td", { class: "input", "data-label": "Input" }, task.input ?? ""),
    );
  }
}
