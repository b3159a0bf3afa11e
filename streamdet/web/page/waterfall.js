// The waterfall and the score beside it. Time runs down both, the newest at the top.

import { Plot, colour } from "./canvas.js";
import { count, fixed, prefixFor, roundStep, withUnit } from "./format.js";
import { COLUMNS, MOST_ROWS, Rows } from "./rows.js";

const LEFT = 44;
const TOP = 36;
const BETWEEN = 10;
export const NEAR_MISS = 2; // a score this close to the threshold
const REACH = 12; // pixels within which a click chooses a mark

export class Waterfall extends Plot {
  constructor(canvas, choose) {
    super(canvas);
    this.rows = new Rows();
    this.stream = null;
    this.chosen = null;
    this.targets = []; // the listed detections that are in view
    canvas.addEventListener("click", ({ offsetX, offsetY }) => {
      const distance = ({ x, y }) => Math.hypot(x - offsetX, y - offsetY);
      const nearest = this.targets.sort((a, b) => distance(a) - distance(b))[0];
      if (nearest && distance(nearest) < REACH) choose(nearest.id);
    });
  }

  draw(width, height) {
    const scoreWidth = Math.round(Math.min(0.2 * width, 150));
    this.band = { x: LEFT, width: width - LEFT - BETWEEN - scoreWidth };
    this.scores = { x: width - scoreWidth, width: scoreWidth };
    this.rowHeight = Math.max(2, Math.ceil((height - TOP) / MOST_ROWS));
    for (const { x, width } of [this.band, this.scores]) this.box(colour.page, x, TOP, width, height);
    if (!this.stream) return;
    const rows = this.rows.list.slice(0, Math.ceil((height - TOP) / this.rowHeight));
    this.drawFrequencies();
    this.drawTimes(rows, height);
    this.drawScoreAxis();
    this.pen.save();
    this.pen.beginPath();
    this.pen.rect(LEFT, TOP, width, height);
    this.pen.clip();
    this.drawImage();
    this.drawScores(rows, height);
    this.drawMarks(rows);
    this.drawBreaks(rows, width);
    this.pen.restore();
  }

  y(index) {
    return TOP + index * this.rowHeight;
  }

  /** The threshold stands in the middle, and no score is off the scale. */
  scoreX(score) {
    return this.scores.x + (this.scores.width * score) / (score + this.stream.threshold);
  }

  drawImage() {
    const { image, top } = this.rows;
    const { x, width } = this.band;
    this.pen.imageSmoothingEnabled = width * devicePixelRatio < COLUMNS;
    for (const first of [-top, MOST_ROWS - top]) {
      this.pen.drawImage(image, x, this.y(first), width, MOST_ROWS * this.rowHeight);
    }
  }

  drawFrequencies() {
    const { rate_hz, frequency_hz, is_complex } = this.stream.info;
    const [rate, centre] = [rate_hz ?? 1, (rate_hz && frequency_hz) ?? 0];
    const [low, high] = [centre - (is_complex ? rate / 2 : 0), centre + rate / 2];
    const [prefix, size] = prefixFor(high);
    const { x, width } = this.band;
    const decimalsFor = (step) => Math.max(0, -Math.floor(Math.log10(step / size) + 1e-9));
    const ends = [low, high].map((end) => fixed(end / size, decimalsFor((high - low) / 10)));
    const widest = Math.max(...ends.map((text) => this.pen.measureText(text).width));
    const step = roundStep((high - low) * Math.max((widest + 10) / width, 0.08));
    const decimals = decimalsFor(step);
    const name = centre || !is_complex ? "Frequency" : "Offset from the centre";
    this.label(`${name}, ${rate_hz ? `${prefix}Hz` : "cycles per sample"}`, x, 7);
    for (let tick = Math.ceil(low / step); tick * step <= high; tick++) {
      const at = x + (width * (tick * step - low)) / (high - low);
      this.box(colour.faint, Math.round(at), TOP - 4, 1, 4);
      if (at + widest / 2 < this.scores.x - 8) this.label(fixed((tick * step) / size, decimals), at, TOP - 12, "center");
    }
  }

  /** The age of the rows, in the stream's seconds, or in samples if its rate is unknown. */
  drawTimes(rows, height) {
    const spans = rows.map((row) => row.seconds ?? row.stop - row.start);
    const usual = spans.toSorted((a, b) => a - b)[spans.length >> 1];
    if (!usual) return;
    const step = roundStep((usual * 60) / this.rowHeight);
    let [age, labelled] = [0, -Infinity];
    spans.forEach((span, index) => {
      const tick = Math.floor((age + span) / step + 1e-6);
      const y = this.y(index + 1);
      if (tick > Math.floor(age / step + 1e-6) && y - labelled > 16 && y < height - 6) {
        const text = withUnit(-tick * step, rows[index].seconds == null ? "" : "s", 3);
        this.label(text, LEFT - 7, (labelled = y), "right");
        this.box(colour.faint, LEFT - 4, y, 4, 1);
      }
      age += span;
    });
    this.label("now", LEFT - 7, TOP + 4, "right");
  }

  drawScoreAxis() {
    const { threshold } = this.stream;
    this.label("Score", this.scores.x, 7);
    this.label("0", this.scores.x, TOP - 12);
    this.label(fixed(threshold, 1), this.scoreX(threshold), TOP - 12, "center", colour.text);
    if (this.scores.width < 100) return;
    this.label("100", Math.min(this.scoreX(100), this.scores.x + this.scores.width - 11), TOP - 12, "center");
    this.box(colour.faint, Math.round(this.scoreX(100)), TOP - 4, 1, 4);
  }

  drawScores(rows, height) {
    const { threshold } = this.stream;
    rows.forEach((row, index) => {
      const bar = (fill, score) =>
        this.box(fill, this.scores.x, this.y(index), this.scoreX(score) - this.scores.x, this.rowHeight);
      // A score can pass the threshold and still be no detection, as when it fails --min-match.
      if (row.peak < threshold - NEAR_MISS) bar(colour.score, row.peak);
      else if (row.peak < threshold || !isOfDetection(row, rows)) bar(colour.near, row.peak);
      bar(colour.detection, Math.max(0, ...row.marks.map(([, , , , score]) => score)));
    });
    this.box(colour.text, Math.round(this.scoreX(threshold)), TOP, 1, height);
  }

  /** A ring at each burst's start and centre frequency, and a line on either side of its band. */
  drawMarks(rows) {
    const { pen, band } = this;
    const place = ([, length, low, high], index) => {
      const row = rows[index];
      const height = (this.rowHeight * length) / (row.stop - row.start);
      const across = (share) => band.x + Math.min(Math.max(share, 0), 1) * (band.width - 1);
      return { left: across(low), right: across(high), x: across((low + high) / 2), y: this.y(index + 0.5), height };
    };
    rows.forEach((row, index) => {
      for (const mark of row.marks) {
        const { left, right, x, y, height } = place(mark, index);
        pen.beginPath();
        pen.arc(x, y, 4, 0, 2 * Math.PI);
        this.outline(colour.detection, 1.25);
        for (const edge of right - left > 24 || height > 8 ? [left, right] : []) {
          this.box(colour.detection, Math.round(edge), y - 2 - height, 1, height + 4);
        }
      }
    });
    this.targets = rows.flatMap((row, index) => row.listed.map(({ id, mark }) => ({ id, ...place(mark, index) })));
    const chosen = this.targets.find(({ id }) => id === this.chosen);
    if (!chosen) return;
    pen.beginPath();
    pen.roundRect(chosen.left - 7, chosen.y - 8 - chosen.height, chosen.right - chosen.left + 14, chosen.height + 16, 4);
    this.outline(colour.text, 1.5);
  }

  outline(stroke, width) {
    Object.assign(this.pen, { strokeStyle: stroke, lineWidth: width }).stroke();
  }

  /** Gaps, and the places where the rows do not follow on. A label that would overlap is left out. */
  drawBreaks(rows, width) {
    let labelled = -Infinity;
    rows.forEach((row, index) => {
      if (!row.gaps && !row.divider) return;
      const [y, fill] = [this.y(index), row.gaps ? colour.gap : colour.faint];
      this.box(fill, LEFT, y, width, this.rowHeight);
      if (y - labelled < 18) return;
      const text = row.gaps ? describeGaps(row) : row.divider;
      this.box(fill, LEFT, y, this.pen.measureText(text).width + 10, 16);
      this.label(text, LEFT + 5, (labelled = y) + 8.5, "left", colour.page);
    });
  }
}

/** A peak is placed only roughly, so a detection's own can fall in a row near it. */
function isOfDetection(row, rows) {
  const span = row.stop - row.start;
  const explains = ([sample, length, , , score]) =>
    Math.abs(sample - row.start) < 3 * (span + length) && score >= 0.99 * row.peak;
  return rows.some((other) => other.part === row.part && other.marks.some(explains));
}

function describeGaps({ gaps, lost }) {
  const name = gaps > 1 ? `${count(gaps)} gaps` : "gap";
  return lost == null ? `${name} of unknown length` : `${name}: ${count(lost)} samples lost`;
}
