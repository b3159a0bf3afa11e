// One burst's samples, over its template.

import { Plot, colour } from "./canvas.js";
import { bytes, count } from "./format.js";

const LEFT = 16;

// Each view is a list of panels: a name, and a function from points to values within ±1.
const part = (which) => (points) => points.map((point) => point[which]);
const VIEWS = {
  parts: (isComplex) => (isComplex ? [["I", part(0)], ["Q", part(1)]] : [["", part(0)]]),
  amplitude: () => [["", (points) => points.map(([i, q]) => 2 * Math.min(Math.hypot(i, q), 1) - 1)]],
  frequency: () => [["", turns]],
};

/** The change of phase from each point to the next, in half turns. */
function turns(points) {
  return points.slice(1).map(([i, q], n) => {
    const [iBefore, qBefore] = points[n];
    return Math.atan2(q * iBefore - i * qBefore, i * iBefore + q * qBefore) / Math.PI;
  });
}

function points(base64) {
  const values = new Int8Array(bytes(base64).buffer);
  return Array.from({ length: values.length / 2 }, (_, n) => [values[2 * n] / 127, values[2 * n + 1] / 127]);
}

export class Burst extends Plot {
  constructor(canvas, view, caption, extent) {
    super(canvas);
    Object.assign(this, { view, caption, extent, listed: null });
    view.addEventListener("change", () => this.redraw());
  }

  show(listed, when) {
    const { record, comparison } = (this.listed = listed);
    this.burst = points(comparison.burst);
    this.template = points(comparison.template);
    const shown = (this.template.length + 1) * comparison.step;
    const samples = `${count(record.length)} samples`;
    this.caption.textContent = `${record.template} at ${when}`;
    this.extent.textContent = shown < record.length ? `the first ${count(shown - comparison.step)} of ${samples}` : samples;
    this.redraw();
  }

  draw(width, height) {
    if (!this.listed) {
      this.label("A detection's samples will appear here", width / 2, height / 2, "center");
      return;
    }
    const { template_at, is_complex } = this.listed.comparison;
    const panels = VIEWS[this.view.value](is_complex);
    const span = Math.max(this.burst.length, template_at + this.template.length);
    const x = (n) => LEFT + ((width - LEFT) * n) / (span - 1);
    const half = height / panels.length / 2;
    panels.forEach(([name, values], index) => {
      const [burst, template] = [values(this.burst), values(this.template)];
      // A narrow signal turns little from point to point, so the template sets the scale.
      const limit = values === turns ? Math.min(2 * Math.max(...template.map(Math.abs)), 1) || 1 : 1;
      const middle = half * (2 * index + 1);
      const y = (value) => middle - (half - 4) * Math.max(-1, Math.min(value / limit, 1));
      this.box(colour.page, LEFT, middle - half + 2, width, 2 * half - 4);
      this.box(colour.line, LEFT, Math.round(y(this.view.value === "amplitude" ? -1 : 0)), width, 1);
      this.label(name, 2, middle);
      this.trace(colour.received, burst.map((value, n) => [x(n), y(value)]));
      this.trace(colour.template, template.map((value, n) => [x(n + template_at), y(value)]));
    });
  }

  trace(stroke, vertices) {
    const { pen } = this;
    pen.beginPath();
    for (const [x, y] of vertices) pen.lineTo(x, y);
    Object.assign(pen, { strokeStyle: stroke, lineWidth: 1.1, lineJoin: "round" }).stroke();
  }
}
