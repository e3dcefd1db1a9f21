// Draws the timeline on a canvas, which stays quick with more bars than a document could hold.

import { element } from "./dom.js";

/**
 * @import {Attempt, Job, Lane} from "./job.js"
 * @typedef {{lane: Lane, top: number, height: number}} Band
 */

/** These are the margins around the bars, and the padding within a lane, in pixels. */
const RIGHT = 8;
const AXIS = 24;
const PADDING = 4;
/** Browsers refuse a canvas much higher than this. */
const MAX_HEIGHT = 8000;
/** The bars of other stages are this faint while one stage is highlighted. */
const DIMMED = 0.15;

/** The length and name of the unit that suits a step of `ms`. @param {number} ms @returns {[number, string]} */
function unitFor(ms) {
  if (ms > 1_800_000) return [3_600_000, "h"];
  if (ms > 30_000) return [60_000, "min"];
  if (ms > 50) return [1000, "s"];
  return [1, "ms"];
}

/** A round step of at least `ms`, and the unit to count it in. @param {number} ms @returns {[number, number, string]} */
function tickStep(ms) {
  const [unit, name] = unitFor(ms);
  const magnitude = 10 ** Math.floor(Math.log10(ms / unit));
  const factor = [1, 2, 5].find((candidate) => unit * magnitude * candidate >= ms) ?? 10;
  return [unit * magnitude * factor, unit, name];
}

/** The index of the first attempt that ends at or after `time`. @param {Attempt[]} row @param {number} time */
export function firstEndingFrom(row, time) {
  let low = 0;
  let high = row.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (row[middle].end < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The theme's colours by name, and the stages' by number, as the legend shows them. @returns {Record<string, string>} */
function readColours() {
  const style = getComputedStyle(document.body);
  const names = ["text", "muted", "line", "idle", "starting", "failed", "stopped", "card", "running"];
  const ofTheme = names.map((name) => [name, style.getPropertyValue(`--${name}`)]);
  const dots = [...document.querySelectorAll("[data-legend] .dot")];
  const ofStages = dots.map((dot, stage) => [stage, getComputedStyle(dot).backgroundColor]);
  return Object.fromEntries([...ofTheme, ...ofStages]);
}

export class Timeline {
  /** The span that the reader has zoomed in on. @type {[number, number] | null} */
  zoom = null;
  /** The pixels over which the reader is dragging. @type {[number, number] | null} */
  drag = null;
  /** The attempt that the keyboard has reached. @type {Attempt | undefined} */
  cursor;
  /** @type {number | null} */
  highlightedStage = null;
  /** @type {Band[]} */
  bands = [];
  width = 0;

  /** @param {HTMLCanvasElement} canvas @param {Job} job */
  constructor(canvas, job) {
    this.canvas = canvas;
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.job = job;
    new ResizeObserver(() => {
      if (this.width !== canvas.clientWidth) requestAnimationFrame(() => this.draw());
    }).observe(element("timeline"));
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
    this.draw();
  }

  /** @param {Job} job */
  update(job) {
    this.job = job;
    const { cursor } = this;
    const isCursor = (/** @type {Attempt} */ { stage, task, number, isHelper }) =>
      stage === cursor?.stage && task === cursor.task && number === cursor.number && isHelper === cursor.isHelper;
    this.cursor = cursor && this.rows.flat().find(isCursor);
    this.draw();
  }

  get rows() {
    return this.job.lanes.flatMap((lane) => lane.rows);
  }

  /** The width of the lanes' names. */
  get left() {
    return this.width < 600 ? 64 : 104;
  }

  /** @returns {[number, number]} */
  get span() {
    return this.zoom ?? [0, Math.max(this.job.end, 1)];
  }

  /** @param {number} time */
  x(time) {
    const [from, to] = this.span;
    return this.left + ((Math.min(Math.max(time, from), to) - from) / (to - from)) * (this.width - this.left - RIGHT);
  }

  /** @param {number} x */
  time(x) {
    const [from, to] = this.span;
    return from + Math.min(Math.max((x - this.left) / (this.width - this.left - RIGHT), 0), 1) * (to - from);
  }

  /** @param {[number, number] | null} zoom */
  show(zoom) {
    this.zoom = zoom;
    element("reset").hidden = !zoom;
    this.draw();
  }

  /** Gives each lane its band of the canvas, and returns the height of them all. */
  arrange() {
    const rows = (/** @type {Lane} */ lane) => Math.max(1, lane.rows.length);
    const total = this.job.lanes.reduce((sum, lane) => sum + rows(lane), 0);
    const rowHeight = Math.min(22, Math.max(4, 520 / total));
    const heights = this.job.lanes.map((lane) => Math.max(16, rows(lane) * rowHeight + 2 * PADDING));
    const squeeze = Math.min(1, MAX_HEIGHT / heights.reduce((sum, height) => sum + height));
    let bottom = AXIS;
    this.bands = this.job.lanes.map((lane, index) => {
      const top = bottom;
      const height = heights[index] * squeeze;
      bottom += height;
      return { lane, top, height };
    });
    return Math.ceil(bottom) + 1;
  }

  draw() {
    const { canvas, context } = this;
    const height = this.arrange();
    this.width = canvas.clientWidth;
    canvas.style.height = `${height}px`;
    canvas.width = this.width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    context.scale(devicePixelRatio, devicePixelRatio);
    const colours = readColours();
    context.font = `12px ${getComputedStyle(canvas).fontFamily}`;
    context.textBaseline = "middle";
    for (const band of this.bands) this.drawLane(band, colours);
    this.drawAxis(height, colours);
    for (const band of this.bands) {
      for (const [index, row] of band.lane.rows.entries()) this.drawRow(row, Timeline.rowOf(band, index), colours);
      this.drawFaults(band, colours);
    }
    const cursor = this.cursor && this.placeOf(this.cursor);
    if (cursor) {
      context.strokeStyle = colours.running;
      context.lineWidth = 3;
      context.strokeRect(cursor.left - 2, cursor.top - 1, cursor.width + 4, cursor.height + 2);
    }
    if (this.drag) {
      context.fillStyle = colours.text;
      context.globalAlpha = 0.12;
      context.fillRect(this.drag[0], AXIS, this.drag[1] - this.drag[0], height);
    }
  }

  /** Returns a row's top and height. @param {Band} band @param {number} index @returns {[number, number]} */
  static rowOf({ lane, top, height }, index) {
    const padding = Math.min(PADDING, height / 5);
    const each = (height - 2 * padding) / Math.max(1, lane.rows.length);
    return [top + padding + index * each, each];
  }

  /** @param {number} height @param {Record<string, string>} colours */
  drawAxis(height, colours) {
    const { context } = this;
    const [from, to] = this.span;
    const [step, unit, name] = tickStep(((to - from) * 90) / Math.max(this.width - this.left, 90));
    for (let count = Math.ceil(from / step); count * step <= to; count++) {
      const x = Math.round(this.x(count * step));
      context.fillStyle = colours.line;
      context.fillRect(x, AXIS - 5, 1, height);
      context.fillStyle = colours.muted;
      context.textAlign = x > this.width - 30 ? "right" : "center";
      context.fillText(`${+((count * step) / unit).toFixed(3)} ${name}`, x, 9);
    }
  }

  /** @param {Band} band @param {Record<string, string>} colours */
  drawLane({ lane, top, height }, colours) {
    const { context } = this;
    const [requested, ready, end] = lane.life.map((time) => this.x(time));
    context.fillStyle = colours.idle;
    context.fillRect(ready, top + 1, end - ready, height - 2);
    context.fillStyle = colours.starting;
    context.fillRect(
      requested,
      top + height / 2 - Math.min(3, height / 3),
      ready - requested,
      Math.min(6, height / 1.5),
    );
    context.fillStyle = lane.lost ? colours.failed : colours.text;
    context.textAlign = "left";
    if (height >= 12) context.fillText(lane.name, 0, top + height / 2, this.left - 12);
  }

  /** @param {Band} band @param {Record<string, string>} colours */
  drawFaults({ lane, top, height }, colours) {
    const [from, to] = this.span;
    this.context.fillStyle = colours.failed;
    for (const time of lane.lost ? [lane.life[2]] : lane.takeovers) {
      if (time >= from && time <= to) this.context.fillRect(this.x(time) - 1, top + 1, 3, height - 2);
    }
  }

  /** @param {Attempt[]} row @param {[number, number]} place @param {Record<string, string>} colours */
  drawRow(row, [top, each], colours) {
    const [from, to] = this.span;
    const height = each > 5 ? each - 2 : each;
    /** These are drawn last, so that others cannot hide them. @type {Attempt[]} */
    const notable = [];
    let covered = 0;
    for (let index = firstEndingFrom(row, from); index < row.length && row[index].start <= to; index++) {
      const attempt = row[index];
      const isUsual = attempt.outcome === "succeeded" && !attempt.isCritical && attempt.stage !== this.highlightedStage;
      if (!isUsual) notable.push(attempt);
      else if (this.x(attempt.end) > covered) covered = this.drawBar(attempt, top + 1, height, colours);
    }
    for (const attempt of notable) this.drawBar(attempt, top + 1, height, colours);
    this.context.globalAlpha = 1;
  }

  /**
   * Returns the bar's right edge.
   * @param {Attempt} attempt @param {number} top @param {number} height @param {Record<string, string>} colours
   */
  drawBar(attempt, top, height, colours) {
    const { context } = this;
    const { start, end, stage, outcome } = attempt;
    const left = this.x(start);
    const right = this.x(end);
    const opacity = this.highlightedStage === null || this.highlightedStage === stage ? 1 : DIMMED;
    if (outcome === "succeeded" || outcome === "running") context.fillStyle = colours[stage];
    else context.fillStyle = outcome === "failed" ? colours.failed : colours.stopped;
    context.globalAlpha = opacity;
    if (right - left < 4) {
      context.fillRect(Math.floor(left), top, Math.ceil(right) - Math.floor(left) || 1, height);
    } else {
      const working = Math.min(this.x(start + attempt.preparing), right - 2);
      context.globalAlpha = 0.4 * opacity;
      context.fillRect(left, top, working - left, height);
      context.globalAlpha = (attempt.isHelper ? 0.65 : 1) * opacity;
      context.fillRect(working, top, right - working - (outcome === "running" ? 0 : 1), height);
      context.globalAlpha = opacity;
      context.fillStyle = colours.card;
      if (height >= 14) this.drawLabel(attempt, working + 5, top + height / 2 + 1, right - working - 10);
    }
    if (attempt.isCritical) {
      context.strokeStyle = colours.text;
      context.lineWidth = 1.5;
      context.strokeRect(left, top, Math.max(right - left - 1, 1), height);
    }
    return Math.ceil(right);
  }

  /** Writes the longest label that fits. @param {Attempt} attempt @param {number} x @param {number} y @param {number} room */
  drawLabel({ stage, task, number }, x, y, room) {
    const short = number ? `${task} · retry ${number}` : `${task}`;
    const label = [`${this.job.stages[stage]} ${short}`, short].find(
      (text) => this.context.measureText(text).width <= room,
    );
    this.context.textAlign = "left";
    if (label) this.context.fillText(label, x, y);
  }

  /** Where the attempt's bar is on the canvas. @param {Attempt} attempt */
  placeOf(attempt) {
    for (const band of this.bands) {
      const index = band.lane.rows.findIndex((row) => row.includes(attempt));
      if (index < 0) continue;
      const [top, height] = Timeline.rowOf(band, index);
      return { left: this.x(attempt.start), width: this.x(attempt.end) - this.x(attempt.start), top, height };
    }
  }

  /** What is at a point of the canvas. @param {number} x @param {number} y @returns {{lane?: Lane, attempt?: Attempt}} */
  find(x, y) {
    const band = this.bands.find(({ top, height }) => y >= top && y < top + height);
    if (!band || x < this.left) return { lane: band?.lane };
    const [top, each] = Timeline.rowOf(band, 0);
    const row = band.lane.rows[Math.floor((y - top) / each)] ?? [];
    const near = (/** @type {number} */ slack) => {
      const attempt = row[firstEndingFrom(row, this.time(x - slack))];
      return attempt && attempt.start <= this.time(x + slack) ? attempt : undefined;
    };
    return { lane: band.lane, attempt: near(0) ?? near(2) };
  }
}
