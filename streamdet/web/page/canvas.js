// What the two plots share.

const style = getComputedStyle(document.documentElement);
const NAMES = ["page", "line", "text", "faint", "detection", "near", "gap", "received", "template", "score"];

/** The style sheet's colours, by name. */
export const colour = Object.fromEntries(NAMES.map((name) => [name, style.getPropertyValue(`--${name}`)]));

/** A canvas that is drawn in CSS pixels, at most once a frame, and again when it is resized. */
export class Plot {
  constructor(canvas) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d");
    this.pending = false;
    new ResizeObserver(() => this.redraw()).observe(canvas);
  }

  redraw() {
    if (this.pending) return;
    this.pending = true;
    requestAnimationFrame(() => {
      this.pending = false;
      const { canvas, pen } = this;
      const [width, height] = [canvas.clientWidth, canvas.clientHeight];
      const size = [width, height].map((side) => Math.round(side * devicePixelRatio));
      if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
      pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
      pen.clearRect(0, 0, width, height);
      pen.font = "11px system-ui, sans-serif";
      pen.textBaseline = "middle";
      this.draw(width, height);
    });
  }

  box(fill, x, y, width, height) {
    this.pen.fillStyle = fill;
    this.pen.fillRect(x, y, width, height);
  }

  label(text, x, y, align = "left", fill = colour.faint) {
    this.pen.fillStyle = fill;
    this.pen.textAlign = align;
    this.pen.fillText(text, x, y);
  }
}
