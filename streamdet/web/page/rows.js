// The waterfall's past: its rows, their pixels, and the scores and marks that belong to each.

import { bytes } from "./format.js";

export const MOST_ROWS = 800;
export const COLUMNS = 512;
const MOST_EARLY = 400;
const MOST_IN_SPAN = 128;

// Level in dB over the background, then red, green and blue. The first and last levels are those
// of spectrum.py. The stops crowd near the background, where weak signals are.
const STOPS = [
  [-4, 5, 8, 18],
  [1, 13, 22, 54],
  [5, 38, 56, 140],
  [12, 122, 62, 178],
  [24, 222, 84, 128],
  [40, 252, 172, 84],
  [60, 255, 252, 214],
];

const PALETTE = Array.from({ length: 256 }, (_, level) => {
  const decibels = STOPS[0][0] + ((STOPS.at(-1)[0] - STOPS[0][0]) * level) / 255;
  const above = Math.max(STOPS.findIndex(([at]) => at >= decibels), 1);
  const [low, high] = [STOPS[above - 1], STOPS[above]];
  const share = (decibels - low[0]) / (high[0] - low[0]);
  return [1, 2, 3].map((part) => low[part] + share * (high[part] - low[part])).concat(255);
});

/** Draw levels as line `y` of a canvas, stretched to its width. */
export function paintLine(canvas, y, levels) {
  const line = new ImageData(canvas.width, 1);
  for (let x = 0; x < canvas.width; x++) {
    line.data.set(PALETTE[levels[Math.floor((x * levels.length) / canvas.width)] ?? 0], 4 * x);
  }
  canvas.getContext("2d").putImageData(line, 0, y);
}

/** Of the marks that would be drawn on one another, a row keeps the one with the best score. */
function addMark(marks, mark) {
  const isAlike = (other) => [2, 3].every((edge) => Math.abs(other[edge] - mark[edge]) < 2 / COLUMNS);
  const twin = marks.findIndex(isAlike);
  if (twin < 0) marks.push(mark);
  else if (mark[4] > marks[twin][4]) marks[twin] = mark;
}

export class Rows {
  constructor() {
    this.list = []; // the newest first
    this.image = Object.assign(document.createElement("canvas"), { width: COLUMNS, height: MOST_ROWS });
    this.top = 0; // the image is a ring, and this is its newest line
    this.early = []; // what belongs to a row that has yet to arrive
  }

  add(message) {
    const before = this.list[0];
    const row = { ...message, levels: bytes(message.levels), peak: 0, marks: [], listed: [] };
    if (before && before.run !== row.run) row.divider = "detector restarted";
    else if (before && before.part !== row.part) row.divider = "new tuning or file";
    else if (before && before.stop !== row.start) row.divider = "not shown: the page was behind";
    row.line = this.top = (this.top + MOST_ROWS - 1) % MOST_ROWS;
    this.list.unshift(row);
    this.list.length = Math.min(this.list.length, MOST_ROWS);
    paintLine(this.image, row.line, row.levels);
    for (const [early, sample, action] of this.early.splice(0)) this.withRow(early, sample, action);
  }

  /** A peak of `notable` or more is one event, and goes in one row. Lower ones fill their span. */
  addScores(message, notable) {
    const { start, stop, peak, marks } = message;
    const newest = this.list[0];
    const rowsInSpan = newest ? Math.ceil((stop - start) / (newest.stop - newest.start || 1)) : 1;
    const points = peak >= notable ? 1 : Math.min(2 * rowsInSpan, MOST_IN_SPAN);
    for (let point = 0.5; point < points; point++) {
      const sample = start + ((stop - start) * point) / points;
      this.withRow(message, sample, (row) => (row.peak = Math.max(row.peak, peak)));
    }
    for (const mark of marks) this.withRow(message, mark[0], (row) => addMark(row.marks, mark));
  }

  addListed(message) {
    this.withRow(message, message.mark[0], (row) => {
      row.listed.push({ id: message.id, mark: message.mark });
      const burst = bytes(message.levels);
      if (!burst.length) return;
      row.levels = burst.map((level, bin) => Math.max(level, row.levels[bin] ?? 0));
      paintLine(this.image, row.line, row.levels);
    });
  }

  /** Call `action` on the row that holds a sample: now, when it arrives, or never if it has gone. */
  withRow(message, sample, action) {
    const inPart = (row) => row.run === message.run && row.part === message.part;
    const row = this.list.find((row) => inPart(row) && row.start <= sample);
    if (row && sample < row.stop) return action(row);
    const newest = this.list[0];
    const isPast = newest?.run === message.run
      && (newest.part > message.part || (inPart(newest) && sample < newest.stop));
    if (!isPast && this.early.push([message, sample, action]) > MOST_EARLY) this.early.shift();
  }
}
