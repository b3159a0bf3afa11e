// The stream's description and the row of figures.

import { count, fixed, withUnit } from "./format.js";

const HIGH_LOAD = 0.9;
const MUCH_CLIPPING = 0.001;

function show(id, text, alarm = false) {
  const tile = document.getElementById(id);
  tile.querySelector("dd").textContent = text;
  tile.classList.toggle("alarm", alarm);
  if (alarm) tile.hidden = false;
}

export function showStream({ source, info }) {
  const facts = [
    info.frequency_hz && withUnit(info.frequency_hz, "Hz"),
    info.rate_hz && withUnit(info.rate_hz, "S/s"),
    info.channels > 1 && `${info.channels} channels`,
    source,
  ];
  document.getElementById("source").textContent = facts.filter(Boolean).join(" · ");
  document.title = `streamdet · ${source}`;
}

export function showStatus(status) {
  if (status.samples == null) return;
  const { clipping, noise_dbfs, lost, uncounted_gaps } = status;
  show("rate", withUnit(status.rate_hz, "S/s", 3));
  show("load", `${fixed(100 * status.load, 0)}%`, status.load > HIGH_LOAD);
  show("noise", noise_dbfs == null ? "–" : `${fixed(noise_dbfs, 1)} dBFS`);
  show("clipping", clipping == null ? "–" : `${fixed(100 * clipping, 1)}%`, clipping > MUCH_CLIPPING);
  show("found", count(status.detections));
  const counted = uncounted_gaps ? `over ${count(lost)}` : count(lost);
  show("lost", uncounted_gaps && !lost ? "unknown" : counted, status.gaps > 0);
  show("dropped", count(status.dropped), status.dropped > 0);
  show("nonfinite", count(status.nonfinite), status.nonfinite > 0);
}
