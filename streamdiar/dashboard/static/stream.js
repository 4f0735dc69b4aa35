// One stream's page: which part of its history is in view, and how that is moved.

import { Chart } from "./chart.js";
import { badge, byId, make, oncePerFrame, setText, syncChildren, tint } from "./dom.js";
import * as inspector from "./inspector.js";
import { describe } from "./overview.js";
import { Record } from "./record.js";
import { live, stateOf } from "./server.js";
import { CONTENT, clock, day, duration, localInput, lookOf } from "./wording.js";

const [SHORTEST, FIRST_SPAN, LONGEST] = [10, 600, 86400];
const AHEAD = 0.03; // of the view, left clear in front of the present
const LOG_ROWS = 40;
const RETRY_MS = 2000;

const canvas = byId("timeline");
const chart = new Chart(canvas);
const redraw = oncePerFrame(paint);
let record = null;
let outdated = false; // events were missed, so the record must be read again
let subscribed = false; // only then may the record be read, or events could fall in between
let retryAt = 0;
let span = null;
let heldEnd = null; // null while the view follows the present
let lastNews = [];

export function watch(name) {
  record = name && new Record(name);
  [subscribed, span, heldEnd, retryAt] = [false, null, null, 0];
  setText(byId("stream-name"), name ?? "");
  setText(byId("timeline-problem"), "");
  inspector.pick(null);
  redraw();
}

export function reload() {
  [subscribed, outdated, retryAt] = [true, true, 0];
  redraw();
}

export function apply(events) {
  record.apply(events);
  redraw();
}

function currentView() {
  const head = live.streams.get(record.stream)?.utc ?? live.utc;
  const end = heldEnd ?? head + span * AHEAD;
  return { start: end - span, end, head };
}

function keepRecord(view) {
  const margin = Math.min(span, 3600);
  const [start, end] = [view.start - margin, heldEnd === null ? Infinity : view.end + margin];
  // Without a journal nothing could be read again, so the page keeps the last day that it saw.
  const missing = live.journal && !record.covers(view.start, heldEnd ?? Infinity);
  if (record.loading || !subscribed) return;
  if ((outdated || missing) && performance.now() >= retryAt) {
    outdated = false;
    const report = (problem) => {
      setText(byId("timeline-problem"), problem);
      redraw();
    };
    const loaded = live.journal
      ? record.load(start, end)
      : record.load(view.head - LONGEST, Infinity);
    loaded.then(
      () => report(""),
      (error) => {
        [outdated, retryAt] = [true, performance.now() + RETRY_MS];
        report(`This timeline is incomplete: ${error.message}`);
      },
    );
  } else if (live.journal) {
    record.narrow(start - margin, end + margin);
  } else {
    record.narrow(view.head - LONGEST, Infinity);
  }
}

function drawLog(shown, view) {
  const latest = shown
    .filter((item) => item.type !== "content")
    .slice(-LOG_ROWS)
    .reverse();
  const createRow = (key) => {
    const cells = [
      make("time", { className: "muted" }),
      badge({ label: "" }),
      make("span", { className: "muted" }),
    ];
    return make(
      "li",
      {},
      make("button", { onclick: () => pick(record.items.get(key), true) }, ...cells),
    );
  };
  syncChildren(
    byId("log"),
    latest.map((item) => item.key),
    createRow,
  ).forEach((row, index) => {
    const item = latest[index];
    const [time, who, length] = row.firstChild.children;
    const look = lookOf(item);
    row.className = item.type;
    row.firstChild.ariaPressed = item.key === inspector.pickedKey();
    setText(time, clock(item.start));
    setText(who.lastChild, (item.type === "airing" ? "↻ " : "") + look.label);
    who.lastChild.title = look.label;
    tint(who, look.colour);
    setText(
      length,
      duration((item.end ?? view.head) - item.start) + (item.end === null ? " so far" : ""),
    );
  });
}

/** A day of turns takes a while to paint, so news of other streams does not cause it. */
export function draw() {
  const news = [live.streams.get(record.stream), live.link, live.people, Math.floor(live.utc)];
  if (news.some((each, index) => each !== lastNews[index])) redraw();
  lastNews = news;
}

function paint() {
  if (!record || live.utc === null) return;
  const stream = live.streams.get(record.stream);
  const state = stream ? stateOf(stream) : "ended";
  span ??= stream && stream.at < 60 ? 60 : FIRST_SPAN;
  const view = currentView();
  keepRecord(view);
  const shown = record.between(view.start, view.end);
  chart.paint(shown, view, inspector.pickedKey());
  drawLog(shown, view);
  inspector.draw(record, shown, view.head);

  const words = stream ? describe(stream) : { voices: [], headline: "Not running" };
  const now = [words.headline, ...words.voices.map((voice) => voice.label), words.detail];
  if (state === "live") now.push(`lag ${stream.lag.toFixed(1)} s`);
  setText(byId("stream-now"), now.filter(Boolean).join(" · "));
  const end = Math.min(view.end, view.head);
  const endDay = day(end) === day(view.start) ? "" : `${day(end)} `;
  const period = `${day(view.start)} ${clock(view.start)} to ${endDay}${clock(end)}`;
  setText(byId("shown"), record.loading ? "Loading…" : period);
  canvas.ariaBusy = record.loading || outdated || !subscribed;
  byId("stream").classList.toggle("stale", state === "stale");
  byId("follow").ariaPressed = heldEnd === null;
  byId("go-to").hidden = !live.journal;
  if (document.activeElement !== byId("go-to"))
    byId("go-to").value = localInput(view.end - span / 2);
  for (const button of byId("spans").children)
    button.ariaPressed = Number(button.dataset.span) === span;
}

function moveTo(end) {
  heldEnd = end < currentView().head + span * AHEAD ? end : null;
  redraw();
}

const pan = (seconds) => moveTo(currentView().end + seconds);

/** The time `around` stays where it is, unless the view is following the present. */
function zoom(factor, around) {
  const { end } = currentView();
  const before = span;
  around ??= end - span / 2;
  span = Math.min(LONGEST, Math.max(SHORTEST, Math.round(span * factor)));
  moveTo(heldEnd === null ? Infinity : around + ((end - around) * span) / before);
}

function pick(item, play) {
  inspector.pick(item, play && record.stream);
  redraw();
}

function pickNext(direction) {
  const { start, end } = currentView();
  const choices = record.between(-Infinity, Infinity).filter(({ type }) => type !== "content");
  const index = choices.findIndex(({ key }) => key === inspector.pickedKey());
  const item =
    index < 0 ? choices.findLast((each) => each.start < end) : choices[index + direction];
  if (!item) return;
  if (item.start < start || item.start > end) moveTo(item.start + span / 2);
  pick(item, false);
}

const KEYS = {
  ArrowLeft: () => pan(-span / 4),
  ArrowRight: () => pan(span / 4),
  ArrowUp: () => pickNext(-1),
  ArrowDown: () => pickNext(1),
  "+": () => zoom(1 / 2),
  "=": () => zoom(1 / 2),
  "-": () => zoom(2),
  End: () => moveTo(Infinity),
  Enter: () => pick(record.items.get(inspector.pickedKey()), true),
  Escape: () => pick(null),
};

canvas.onkeydown = (event) => {
  if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  KEYS[event.key]();
};

canvas.onwheel = (event) => {
  event.preventDefault();
  const sideways = event.deltaX || (event.shiftKey ? event.deltaY : 0);
  if (Math.abs(sideways) >= Math.abs(event.deltaY)) pan(sideways * chart.secondsPerPixel);
  else zoom(1.25 ** Math.sign(event.deltaY), chart.utcAt(event.offsetX));
};

let drag = null;
canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  drag = { x: event.clientX, end: currentView().end, moved: false };
};
canvas.onpointermove = (event) => {
  if (drag) {
    drag.moved ||= Math.abs(event.clientX - drag.x) > 4;
    if (drag.moved) moveTo(drag.end - (event.clientX - drag.x) * chart.secondsPerPixel);
  } else {
    const item = chart.itemAt(event.offsetX, event.offsetY);
    canvas.title = item ? `${lookOf(item).label}, ${clock(item.start)}` : "";
    canvas.style.cursor = item ? "pointer" : "";
  }
};
canvas.onpointerup = (event) => {
  if (drag && !drag.moved) pick(chart.itemAt(event.offsetX, event.offsetY), true);
  drag = null;
};
canvas.onpointercancel = () => (drag = null);

byId("earlier").onclick = KEYS.ArrowLeft;
byId("later").onclick = KEYS.ArrowRight;
byId("zoom-in").onclick = KEYS["+"];
byId("zoom-out").onclick = KEYS["-"];
byId("follow").onclick = () => moveTo(heldEnd === null ? currentView().end - 0.001 : Infinity);
byId("go-to").onchange = ({ target }) =>
  target.value && moveTo(new Date(target.value) / 1000 + span / 2);
for (const button of byId("spans").children)
  button.onclick = () => zoom(button.dataset.span / span);
for (const { label, mark, colour } of Object.values(CONTENT)) {
  byId("legend").append(make("span", {}, tint(make("b", {}, mark), colour), label));
}
addEventListener("resize", redraw);
