// Asks the detector for what is new, again and again, and hands it to the parts of the page.

import { Burst } from "./burst.js";
import { showStatus, showStream } from "./figures.js";
import { paintLine } from "./rows.js";
import { Table, when } from "./table.js";
import { NEAR_MISS, Waterfall } from "./waterfall.js";

const POLL_MS = 100;
const RETRY_MS = 500;
const TIMEOUT_MS = 10_000;
const SILENCE_MS = 3000; // with no new samples, after which the stream counts as stalled
const FOLLOW_MS = 1000; // the least time for which the latest burst stays in view

const element = (id) => document.getElementById(id);
const waterfall = new Waterfall(element("waterfall"), choose);
const table = new Table(document.querySelector("table"), choose);
const burst = new Burst(element("samples"), element("view"), element("caption"), element("extent"));

let position = { run: "", seen: 0 };
let samples = { count: 0, at: -Infinity };
let listedCount = 0;
let followedAt = -Infinity;
let paused = false;

/** Show this detection and stay with it; with null, follow the latest. */
function choose(id) {
  const listed = table.find(id);
  waterfall.chosen = table.chosen = listed ? id : null;
  if (listed) burst.show(listed, when(listed));
  followedAt = -Infinity;
  refresh();
}

function refresh() {
  const latest = table.listed[0];
  if (table.chosen === null && latest && latest !== burst.listed && performance.now() - followedAt > FOLLOW_MS) {
    followedAt = performance.now();
    burst.show(latest, when(latest));
  }
  element("follow").hidden = table.chosen === null;
  element("empty").hidden = Boolean(latest);
  element("note").textContent = table.pointedAt ? "held under the pointer" : latest ? "click one to see its samples" : "";
  table.refresh();
  waterfall.redraw();
}

function showState(text, kind = "") {
  const state = element("state");
  if (state.textContent !== text) Object.assign(state, { textContent: text, className: kind });
  element("figures").classList.toggle("stale", kind !== "live");
}

function apply({ run, seen, stream, status, messages }) {
  position = { run, seen };
  if (!stream) return showState("Waiting for the source");
  waterfall.stream = stream;
  showStream(stream);
  showStatus(status);
  for (const message of messages) {
    message.run = run;
    if (message.type === "row") waterfall.rows.add(message);
    else if (message.type === "scores") waterfall.rows.addScores(message, stream.threshold - NEAR_MISS);
    else {
      message.id = listedCount++;
      waterfall.rows.addListed(message);
      table.add(message);
    }
  }
  if (messages.length || (status.samples ?? 0) !== samples.count) {
    samples = { count: status.samples ?? 0, at: performance.now() };
  }
  if (performance.now() - samples.at < SILENCE_MS) showState("Live", "live");
  else showState("No samples arriving");
  refresh();
}

async function fetchUpdate() {
  try {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const response = await fetch(`update?${new URLSearchParams(position)}`, { signal });
    return response.ok ? await response.json() : null;
  } catch {
    return null;
  }
}

async function poll() {
  const update = paused ? null : await fetchUpdate();
  setTimeout(poll, update || paused ? POLL_MS : RETRY_MS);
  if (paused) showState("Paused");
  else if (update) apply(update);
  else showState("Not connected, retrying", "lost");
}

element("follow").onclick = () => choose(null);
element("pause").onclick = () => {
  paused = !paused;
  element("pause").textContent = paused ? "Resume" : "Pause";
};
paintLine(element("colours"), 0, Array.from({ length: 240 }, (_, level) => level + 16));
poll();
