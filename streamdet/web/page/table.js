// The table of recent detections. Every cell is set as text, never as markup.

import { count, fixed, prefixFor } from "./format.js";

const MOST_LISTED = 100;
const STILL_MS = 300; // the least time between changes

/** A detection's time of day, its time in the stream, or else its index. */
export function when({ record }) {
  if (record.utc) return `${record.utc.slice(11, 23)} UTC`;
  return record.time_s == null ? `sample ${count(record.sample)}` : `${fixed(record.time_s, 4)} s`;
}

/** The carrier; or the centre of the burst's band, for a template that lies away from 0 Hz. */
function frequency({ record, info, mark }) {
  if (record.offset_hz == null) return null;
  const [low, high] = mark.slice(2, 4).map((edge) => info.rate_hz * (info.is_complex ? edge - 0.5 : edge / 2));
  const offset = low <= record.offset_hz && record.offset_hz <= high ? record.offset_hz : (low + high) / 2;
  // The unit is the same for the whole stream, and the last digit is about 1/10,000 of its rate.
  const centre = info.frequency_hz ?? 0;
  const [prefix, size] = prefixFor(centre + info.rate_hz / 2);
  const decimals = Math.max(Math.round(Math.log10((size / info.rate_hz) * 1e4)), 0);
  return `${fixed((centre + offset) / size, decimals)} ${prefix}Hz`;
}

// Heading, class and text. A column appears once a detection has something to put in it.
const COLUMNS = [
  ["Time", "", when],
  ["File", "text", ({ record }) => record.file],
  ["Template", "text", ({ record }) => record.template],
  ["Channel", "", ({ record }) => record.channel],
  ["Frequency", "", frequency],
  ["Score", "", ({ record }) => fixed(record.score, 1)],
  ["SNR, dB", "minor", ({ record }) => fixed(record.snr_db, 1)],
  ["Match", "minor", ({ record }) => fixed(record.match, 2)],
];

export class Table {
  constructor(table, choose) {
    Object.assign(this, { table, choose, body: table.tBodies[0], chosen: null, pointedAt: false });
    this.listed = []; // the newest first
    this.lines = new Map(); // the rows on the page, by id
    this.columns = [];
    this.changedAt = -Infinity;
    // Rows hold still under the mouse, or they could not be clicked.
    this.body.addEventListener("pointerenter", (event) => (this.pointedAt = event.pointerType === "mouse"));
    this.body.addEventListener("pointerleave", () => (this.pointedAt = false));
  }

  add(listed) {
    this.listed.unshift(listed);
    this.listed.length = Math.min(this.listed.length, MOST_LISTED);
  }

  find(id) {
    return this.lines.get(id)?.listed ?? this.listed.find((listed) => listed.id === id);
  }

  refresh() {
    const hasNews = this.listed.length && !this.lines.has(this.listed[0].id);
    if (hasNews && !this.pointedAt && performance.now() - this.changedAt > STILL_MS) {
      this.changedAt = performance.now();
      this.addNewLines();
    }
    for (const [id, { line }] of this.lines) line.classList.toggle("chosen", id === this.chosen);
  }

  addNewLines() {
    const columns = COLUMNS.filter(([, , text]) => this.listed.some((listed) => text(listed) != null));
    if (columns.length !== this.columns.length) {
      this.columns = columns;
      this.table.tHead.rows[0].replaceChildren(...columns.map(([name, kind]) => cell("th", kind, name)));
      this.body.replaceChildren();
      this.lines.clear();
    }
    for (const listed of this.listed.filter(({ id }) => !this.lines.has(id)).reverse()) {
      const line = this.body.insertRow(0);
      line.append(...columns.map(([, kind, text]) => cell("td", kind, text(listed) ?? "")));
      line.tabIndex = 0;
      line.onclick = () => this.choose(listed.id);
      line.onkeydown = ({ key }) => key === "Enter" && this.choose(listed.id);
      this.lines.set(listed.id, { line, listed });
    }
    for (const [id, { line }] of this.lines) {
      if (this.lines.size <= MOST_LISTED) break;
      line.remove();
      this.lines.delete(id);
    }
  }
}

function cell(tag, className, textContent) {
  const title = className === "text" ? textContent : "";
  return Object.assign(document.createElement(tag), { className, textContent, title });
}
