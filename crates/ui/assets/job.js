// Reads a job's attempts from the data that `src/timeline.rs` puts in the page. Times are milliseconds since the submission.

import { element } from "./dom.js";
import { duration, number, size } from "./format.js";

/**
 * @typedef {[recordsIn: number, bytesIn: number, recordsOut: number, bytesOut: number, spilled: number,
 *   peakMemory: number, cpuMillis: number]} Amounts
 * @typedef {[start: number, end: number, stage: number, task: number, attempt: number, outcome: number,
 *   flags: number, preparing: number, amounts: Amounts, input: string | null]} Bar
 * @typedef {ReturnType<typeof readAttempt>} Attempt
 * @typedef {{name: string, host: string | null, life: [requested: number, ready: number, end: number],
 *   lost: string | null, takeovers: number[], rows: Attempt[][]}} Lane
 * @typedef {{stage: string, task: number, attempt: number, cause: string, stderr: string, input: string | null,
 *   inputs?: {count: number, names: string[]}}} Failure
 * @typedef {{key: string, stage: number, number: number, attempts: Attempt[], decisive: Attempt, time: number,
 *   queued: number, peakMemory: number, input: string | null}} Task
 * @typedef {{job: string, end: number, stages: string[], stageStarts: (number | null)[], lanes: Lane[],
 *   failures: Failure[], logsCommand: string | null, tasks: Map<string, Task>}} Job
 */

const OUTCOMES = ["succeeded", "running", "failed", "lost", "stopped", "unknown"];
const HELPER_FLAG = 1;
const CRITICAL_FLAG = 2;

/** @returns {Job} */
export function readJob() {
  const job = JSON.parse(element("timeline-data").textContent);
  for (const lane of job.lanes) {
    lane.rows = lane.rows.map((/** @type {Bar[]} */ row) => row.map((bar) => readAttempt(bar, lane.name)));
  }
  job.tasks = groupIntoTasks(job);
  return job;
}

/** @param {Bar} bar @param {string} taskManager */
function readAttempt([start, end, stage, task, number, outcome, flags, preparing, amounts, input], taskManager) {
  const isHelper = (flags & HELPER_FLAG) > 0;
  const isCritical = (flags & CRITICAL_FLAG) > 0;
  return {
    start,
    end,
    stage,
    task,
    number,
    outcome: OUTCOMES[outcome],
    isHelper,
    isCritical,
    preparing,
    amounts,
    input,
    taskManager,
  };
}

/** @param {number} stage @param {number} task */
export function taskKey(stage, task) {
  return `${stage}/${task}`;
}

/** @param {Job} job */
function groupIntoTasks({ lanes, stageStarts }) {
  const all = lanes.flatMap((lane) => lane.rows.flat()).filter((attempt) => !attempt.isHelper);
  /** @type {Map<string, Task>} */
  const tasks = new Map();
  for (const [key, attempts] of Map.groupBy(all, (attempt) => taskKey(attempt.stage, attempt.task))) {
    attempts.sort((a, b) => a.start - b.start);
    const [first] = attempts;
    // Of two attempts that ran side by side, the one that started later need not be the one that counts.
    const needed = attempts.filter((attempt) => attempt.outcome !== "stopped");
    const decisive = needed.sort((a, b) => a.end - b.end).at(-1) ?? first;
    tasks.set(key, {
      key,
      stage: first.stage,
      number: first.task,
      attempts,
      decisive,
      time: attempts.reduce((sum, attempt) => sum + attempt.end - attempt.start, 0),
      queued: Math.max(0, first.start - (stageStarts[first.stage] ?? first.start)),
      peakMemory: Math.max(...attempts.map(({ amounts: [, , , , , peakMemory] }) => peakMemory)),
      input: attempts.find((attempt) => attempt.input)?.input ?? null,
    });
  }
  return tasks;
}

/** Returns names and values, for the amounts that the attempt has. @param {Attempt} attempt */
export function measurements({ preparing, amounts }) {
  const [recordsIn, bytesIn, recordsOut, bytesOut, spilled, peakMemory, cpuMillis] = amounts;
  const records = (/** @type {number} */ count) => (count ? `${number(count)} records, ` : "");
  /** @type {[string, number, string][]} */
  const all = [
    ["Setup or fetch", preparing, duration(preparing)],
    ["In", bytesIn, records(recordsIn) + size(bytesIn)],
    ["Out", bytesOut, records(recordsOut) + size(bytesOut)],
    ["Spilled", spilled, size(spilled)],
    ["Peak memory", peakMemory, size(peakMemory)],
    ["CPU time", cpuMillis, duration(cpuMillis)],
  ];
  return all.filter(([, amount]) => amount > 0).map(([name, , text]) => [name, text]);
}
