// Draws the timeline on a canvas, which stays quick with more bars than a document could hold.
// `src/timeline.rs` makes the data.

/**
 * @typedef {[recordsIn: number, bytesIn: number, recordsOut: number, bytesOut: number, spilled: number, peakMemory: number, cpuMillis: number]} Amounts
 * @typedef {[start: number, end: number, stage: number, task: number, attempt: number, outcome: number,
 *   flags: number, preparing: number, amounts: Amounts, input: string | null]} Bar
 * @typedef {{name: string, host: string | null, life: [requested: number, ready: number, end: number],
 *   lost: string | null, takeovers: number[], rows: Bar[][]}} Lane
 * @typedef {{job: string, end: number, stages: string[], lanes: Lane[]}} Data
 * @typedef {{lane: Lane, top: number, height: number}} Band
 */

const OUTCOMES = ["succeeded", "running", "failed", "lost its TaskManager or input", "stopped", "ended unseen"];
/** These are indices in `OUTCOMES`. */
const RUNNING = 1;
const FAILED = 2;
/** These are bits in a bar's flags. */
const HELPER = 1;
const CRITICAL = 2;
/** These are the margins around the bars, and the padding within a lane, in pixels. */
const LEFT = 104;
const RIGHT = 8;
const AXIS = 24;
const PADDING = 4;
/** Browsers refuse a canvas much higher than this. */
const MAX_HEIGHT = 8000;

/** @param {number} ms */
function duration(ms) {
  if (ms < 1000) return `${+ms.toFixed(ms < 10 ? 1 : 0)} ms`;
  if (ms < 120_000) return `${+(ms / 1000).toFixed(2)} s`;
  if (ms < 7_200_000) return `${+(ms / 60_000).toFixed(1)} min`;
  return `${+(ms / 3_600_000).toFixed(1)} h`;
}

/** @param {number} bytes */
function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${+(bytes / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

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

/** The first bar that ends at or after `time`. @param {Bar[]} row @param {number} time */
function firstEndingFrom(row, time) {
  let low = 0;
  let high = row.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (row[middle][1] < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @param {string} id */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

class Timeline {
  /** The span that the reader has zoomed in on. @type {[number, number] | null} */
  zoom = null;
  /** The pixels over which the reader is dragging. @type {[number, number] | null} */
  drag = null;
  /** @type {Band[]} */
  bands = [];
  width = 0;

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.canvas = canvas;
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.data = Timeline.read();
    document.addEventListener("refreshed", () => {
      this.data = Timeline.read();
      this.draw();
    });
    new ResizeObserver(() => {
      if (this.width !== canvas.clientWidth) this.draw();
    }).observe(element("timeline"));
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
    canvas.addEventListener("pointerdown", (event) => this.press(event));
    canvas.addEventListener("pointermove", (event) => this.move(event));
    canvas.addEventListener("pointerup", (event) => this.release(event));
    canvas.addEventListener("pointerleave", () => element("tooltip").toggleAttribute("hidden", true));
    element("reset").addEventListener("click", () => this.show(null));
  }

  /** @returns {Data} */
  static read() {
    return JSON.parse(element("timeline-data").textContent);
  }

  /** @returns {[number, number]} */
  get span() {
    return this.zoom ?? [0, Math.max(this.data.end, 1)];
  }

  /** @param {number} time */
  x(time) {
    const [from, to] = this.span;
    return LEFT + ((Math.min(Math.max(time, from), to) - from) / (to - from)) * (this.width - LEFT - RIGHT);
  }

  /** @param {number} x */
  time(x) {
    const [from, to] = this.span;
    return from + Math.min(Math.max((x - LEFT) / (this.width - LEFT - RIGHT), 0), 1) * (to - from);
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
    const total = this.data.lanes.reduce((sum, lane) => sum + rows(lane), 0);
    const rowHeight = Math.min(22, Math.max(4, 520 / total));
    const heights = this.data.lanes.map((lane) => Math.max(16, rows(lane) * rowHeight + 2 * PADDING));
    const squeeze = Math.min(1, MAX_HEIGHT / heights.reduce((sum, height) => sum + height));
    let bottom = AXIS;
    this.bands = this.data.lanes.map((lane, index) => {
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
    const style = getComputedStyle(canvas);
    const names = ["text", "muted", "line", "idle", "starting", "failed", "stopped", "card"];
    const colours = Object.fromEntries(
      [...names, ...Array.from({ length: 8 }, (_, id) => `stage-${id}`)].map((name) => [
        name,
        style.getPropertyValue(`--${name}`),
      ]),
    );
    context.font = `12px ${style.fontFamily}`;
    context.textBaseline = "middle";
    for (const band of this.bands) this.drawLane(band, colours);
    this.drawAxis(height, colours);
    for (const band of this.bands) {
      for (const [index, row] of band.lane.rows.entries()) this.drawRow(row, Timeline.rowOf(band, index), colours);
      this.drawFaults(band, colours);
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
    const [step, unit, name] = tickStep(((to - from) * 90) / Math.max(this.width - LEFT, 90));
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
    if (height >= 12) context.fillText(lane.name, 0, top + height / 2, LEFT - 12);
  }

  /** @param {Band} band @param {Record<string, string>} colours */
  drawFaults({ lane, top, height }, colours) {
    const [from, to] = this.span;
    this.context.fillStyle = colours.failed;
    for (const time of lane.lost ? [lane.life[2]] : lane.takeovers) {
      if (time >= from && time <= to) this.context.fillRect(this.x(time) - 1, top + 1, 3, height - 2);
    }
  }

  /** @param {Bar[]} row @param {[number, number]} place @param {Record<string, string>} colours */
  drawRow(row, [top, each], colours) {
    const { context } = this;
    const [from, to] = this.span;
    const height = each > 5 ? each - 2 : each;
    /** Failed, stopped and critical bars are drawn last, so that others cannot hide them. @type {Bar[]} */
    const notable = [];
    let covered = 0;
    for (let index = firstEndingFrom(row, from); index < row.length && row[index][0] <= to; index++) {
      const bar = row[index];
      const [, end, , , , outcome, flags] = bar;
      if (outcome >= FAILED || flags & CRITICAL) notable.push(bar);
      else if (this.x(end) > covered) covered = this.drawBar(bar, top + 1, height, colours);
    }
    for (const bar of notable) this.drawBar(bar, top + 1, height, colours);
    context.globalAlpha = 1;
  }

  /** Returns the bar's right edge. @param {Bar} bar @param {number} top @param {number} height @param {Record<string, string>} colours */
  drawBar([start, end, stage, task, attempt, outcome, flags, preparing], top, height, colours) {
    const { context } = this;
    const left = this.x(start);
    const right = this.x(end);
    if (outcome > FAILED) context.fillStyle = colours.stopped;
    else if (outcome === FAILED) context.fillStyle = colours.failed;
    else context.fillStyle = colours[`stage-${stage % 8}`];
    context.globalAlpha = 1;
    if (right - left < 4) {
      context.fillRect(Math.floor(left), top, Math.ceil(right) - Math.floor(left) || 1, height);
    } else {
      const working = Math.min(this.x(start + preparing), right - 2);
      context.globalAlpha = 0.4;
      context.fillRect(left, top, working - left, height);
      context.globalAlpha = flags & HELPER ? 0.65 : 1;
      context.fillRect(working, top, right - working - (outcome === RUNNING ? 0 : 1), height);
      context.globalAlpha = 1;
      const label = attempt ? `${task} · retry ${attempt}` : `${task}`;
      context.fillStyle = colours.card;
      context.textAlign = "left";
      if (height >= 14 && right - working > 7 * label.length + 10)
        context.fillText(label, working + 5, top + height / 2 + 1);
    }
    if (flags & CRITICAL) {
      context.strokeStyle = colours.text;
      context.lineWidth = 1.5;
      context.strokeRect(left, top, Math.max(right - left - 1, 1), height);
    }
    return Math.ceil(right);
  }

  /** @param {PointerEvent} event @returns {{lane?: Lane, bar?: Bar}} */
  find({ offsetX, offsetY }) {
    const band = this.bands.find(({ top, height }) => offsetY >= top && offsetY < top + height);
    if (!band || offsetX < LEFT) return { lane: band?.lane };
    const [top, each] = Timeline.rowOf(band, 0);
    const row = band.lane.rows[Math.floor((offsetY - top) / each)] ?? [];
    const near = (/** @type {number} */ slack) => {
      const bar = row[firstEndingFrom(row, this.time(offsetX - slack))];
      return bar && bar[0] <= this.time(offsetX + slack) ? bar : undefined;
    };
    return { lane: band.lane, bar: near(0) ?? near(2) };
  }

  /** @param {Lane} lane @param {Bar | undefined} bar */
  describe({ name, host, life, lost, takeovers }, bar) {
    if (!bar) {
      const again = takeovers.map((time) => `A successor took over at ${duration(time)}`);
      return [
        host ? `${name} on ${host}` : name,
        `Start-up: ${duration(life[1] - life[0])}`,
        ...again,
        lost && `Lost: ${lost}`,
      ];
    }
    const [start, end, stage, task, attempt, outcome, flags, preparing, amounts, input] = bar;
    const amount = (/** @type {string} */ label, /** @type {number} */ records, /** @type {number} */ bytes) =>
      bytes > 0 && `${label}: ${records ? `${records.toLocaleString("en")} records, ` : ""}${size(bytes)}`;
    return [
      `${this.data.stages[stage]}, task ${task}, attempt ${attempt}`,
      (flags & HELPER) > 0 && "The launcher's own work for this stage",
      `${duration(end - start)}, ${OUTCOMES[outcome]}`,
      preparing > 0 && `Setup or fetch: ${duration(preparing)}`,
      input && `Input: ${input}`,
      amount("In", amounts[0], amounts[1]),
      amount("Out", amounts[2], amounts[3]),
      amount("Spilled", 0, amounts[4]),
      amount("Peak memory", 0, amounts[5]),
      amounts[6] > 0 && `CPU time: ${duration(amounts[6])}`,
    ];
  }

  /** @param {PointerEvent} event */
  press(event) {
    if (event.button !== 0) return;
    this.drag = [event.offsetX, event.offsetX];
    this.canvas.setPointerCapture(event.pointerId);
  }

  /** @param {PointerEvent} event */
  move(event) {
    const tooltip = element("tooltip");
    const { lane, bar } = this.find(event);
    tooltip.hidden = !lane || this.drag !== null;
    if (this.drag) {
      this.drag[1] = event.offsetX;
      this.draw();
    } else if (lane) {
      tooltip.textContent = this.describe(lane, bar).filter(Boolean).join("\n");
      tooltip.style.left = `${Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 20)}px`;
      tooltip.style.top = `${Math.min(event.clientY + 14, innerHeight - tooltip.offsetHeight - 8)}px`;
    }
  }

  /** A drag zooms, and a click tells how to get the attempt's log. @param {PointerEvent} event */
  release(event) {
    const [from, to] = (this.drag ?? [0, 0]).sort((a, b) => a - b);
    this.drag = null;
    const isDrag = to - from > 4 && this.time(to) - this.time(from) >= 1;
    const { bar } = isDrag ? {} : this.find(event);
    element("selection").hidden = !bar;
    if (bar) {
      const { job, stages } = this.data;
      const [, , stage, task, attempt] = bar;
      element("selection").textContent =
        `launcher logs ${job} --stage ${stages[stage]} --task ${task} --attempt ${attempt}`;
    }
    this.show(isDrag ? [this.time(from), this.time(to)] : this.zoom);
  }
}

const canvas = document.querySelector("canvas");
if (canvas) new Timeline(canvas);
