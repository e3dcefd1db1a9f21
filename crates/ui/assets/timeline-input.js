// Lets the pointer and the keyboard move through the timeline, zoom it, and open an attempt.

import { element } from "./dom.js";
import { duration } from "./format.js";
import { measurements } from "./job.js";
import { firstEndingFrom } from "./timeline.js";

/**
 * @import {Attempt, Lane} from "./job.js"
 * @import {Timeline} from "./timeline.js"
 */

/** A press that moves by fewer pixels than this is a click. */
const MIN_DRAG = 5;

export class TimelineInput {
  /** @param {Timeline} timeline @param {(attempt: Attempt) => void} open */
  constructor(timeline, open) {
    this.timeline = timeline;
    this.open = open;
    const { canvas } = timeline;
    canvas.addEventListener("pointerdown", (event) => this.press(event));
    canvas.addEventListener("pointermove", (event) => this.move(event));
    canvas.addEventListener("pointerup", (event) => this.release(event));
    canvas.addEventListener("pointercancel", () => this.endDrag());
    canvas.addEventListener("pointerleave", hideTooltip);
    canvas.addEventListener("keydown", (event) => this.pressKey(event));
    canvas.addEventListener("focus", () => canvas.matches(":focus-visible") && this.moveCursor(this.cursor));
    canvas.addEventListener("blur", hideTooltip);
    element("reset").addEventListener("click", () => timeline.show(null));
    element("legend").addEventListener("click", ({ target }) => {
      const entry = target instanceof Element && target.closest("[data-legend]");
      if (entry) this.highlight(Number(entry.getAttribute("data-legend")));
    });
  }

  /** A second click on the same stage ends the highlight. @param {number} stage */
  highlight(stage) {
    this.timeline.highlightedStage = this.timeline.highlightedStage === stage ? null : stage;
    this.timeline.draw();
  }

  /** @param {PointerEvent} event */
  press(event) {
    if (event.button !== 0) return;
    this.timeline.drag = [event.offsetX, event.offsetX];
    this.timeline.canvas.setPointerCapture(event.pointerId);
  }

  /** @param {PointerEvent} event */
  move({ offsetX, offsetY, clientX, clientY }) {
    const { timeline } = this;
    const { lane, attempt } = timeline.find(offsetX, offsetY);
    hideTooltip();
    if (timeline.drag) {
      timeline.drag[1] = offsetX;
      timeline.draw();
    } else if (lane) {
      showTooltip(attempt ? this.describe(attempt) : describeLane(lane), clientX, clientY);
    }
  }

  /** @param {PointerEvent} event */
  release({ offsetX, offsetY }) {
    const { timeline } = this;
    if (!timeline.drag) return;
    const [left, right] = timeline.drag.toSorted((a, b) => a - b);
    this.endDrag();
    if (right - left < MIN_DRAG) this.openAttempt(timeline.find(offsetX, offsetY).attempt);
    else if (timeline.time(right) - timeline.time(left) >= 1)
      timeline.show([timeline.time(left), timeline.time(right)]);
  }

  endDrag() {
    this.timeline.drag = null;
    this.timeline.draw();
  }

  /** The launcher's own helpers have no task and no log to show. @param {Attempt | undefined} attempt */
  openAttempt(attempt) {
    if (!attempt || attempt.isHelper) return;
    hideTooltip();
    this.open(attempt);
  }

  /** The keyboard starts at the longest of the attempts that held the job up. @returns {Attempt | undefined} */
  get cursor() {
    if (this.timeline.cursor) return this.timeline.cursor;
    const attempts = this.timeline.rows.flat();
    const critical = attempts.filter((attempt) => attempt.isCritical);
    return critical.sort((a, b) => b.end - b.start - (a.end - a.start))[0] ?? attempts[0];
  }

  /** @param {KeyboardEvent} event */
  pressKey(event) {
    const { cursor } = this;
    if (!cursor || event.ctrlKey || event.metaKey || event.altKey) return;
    const { rows } = this.timeline;
    const rowIndex = rows.findIndex((row) => row.includes(cursor));
    const row = rows[rowIndex];
    const beside = (/** @type {Attempt[]} */ other = row) =>
      other[firstEndingFrom(other, cursor.start)] ?? other.at(-1);
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowLeft: () => this.moveCursor(row[row.indexOf(cursor) - 1] ?? cursor),
      ArrowRight: () => this.moveCursor(row[row.indexOf(cursor) + 1] ?? cursor),
      ArrowUp: () => this.moveCursor(rowIndex > 0 ? beside(rows[rowIndex - 1]) : cursor),
      ArrowDown: () => this.moveCursor(rowIndex + 1 < rows.length ? beside(rows[rowIndex + 1]) : cursor),
      Home: () => this.moveCursor(row[0]),
      End: () => this.moveCursor(row.at(-1)),
      Enter: () => this.openAttempt(cursor),
      Escape: hideTooltip,
      "+": () => this.zoomAround(cursor, 1 / 2),
      "-": () => this.zoomAround(cursor, 2),
    };
    if (!Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  }

  /** @param {Attempt} attempt @param {number} factor */
  zoomAround(attempt, factor) {
    const { timeline } = this;
    const [from, to] = timeline.span;
    const length = Math.max((to - from) * factor, 1);
    const start = Math.max(0, Math.min((attempt.start + attempt.end - length) / 2, timeline.job.end - length));
    timeline.show(length < timeline.job.end ? [start, start + length] : null);
  }

  /** @param {Attempt | undefined} attempt */
  moveCursor(attempt) {
    if (!attempt) return;
    const { timeline } = this;
    timeline.cursor = attempt;
    const [from, to] = timeline.span;
    if (attempt.end < from || attempt.start > to) this.zoomAround(attempt, 1);
    timeline.draw();
    const bar = timeline.placeOf(attempt);
    if (!bar) return;
    const box = element("timeline");
    box.scrollTop = Math.min(Math.max(box.scrollTop, bar.top + bar.height - box.clientHeight), bar.top);
    const { left, top } = timeline.canvas.getBoundingClientRect();
    showTooltip(this.describe(attempt), left + bar.left, top + bar.top + bar.height / 2);
  }

  /** @param {Attempt} attempt */
  describe(attempt) {
    return [
      `${this.timeline.job.stages[attempt.stage]}, task ${attempt.task}, attempt ${attempt.number}`,
      attempt.isHelper && "The launcher's own work for this stage",
      `${duration(attempt.end - attempt.start)}, ${attempt.outcome}`,
      attempt.input && `Input: ${attempt.input}`,
      ...measurements(attempt).map(([name, value]) => `${name}: ${value}`),
    ];
  }
}

/** @param {Lane} lane */
function describeLane({ name, host, life: [requested, ready], lost, takeovers }) {
  return [
    host ? `${name} on ${host}` : name,
    `Start-up: ${duration(ready - requested)}`,
    ...takeovers.map((time) => `A successor took over at ${duration(time)}`),
    lost && `Lost: ${lost}`,
  ];
}

/** Lines that are no text are left out. @param {(string | false | null)[]} lines @param {number} x @param {number} y */
function showTooltip(lines, x, y) {
  const tooltip = element("tooltip");
  tooltip.hidden = false;
  tooltip.textContent = lines.filter(Boolean).join("\n");
  tooltip.style.left = `${Math.max(0, Math.min(x + 14, innerWidth - tooltip.offsetWidth - 20))}px`;
  tooltip.style.top = `${Math.min(y + 14, innerHeight - tooltip.offsetHeight - 8)}px`;
}

function hideTooltip() {
  element("tooltip").hidden = true;
}
