// A tile for each stream.

import { badge, byId, make, setText, syncChildren } from "./dom.js";
import { live, stateOf } from "./server.js";
import { alarmLabel, byName, clipLook, clock, contentLook, count, voiceLook } from "./wording.js";

const SVG = "http://www.w3.org/2000/svg";
const STRIP_SECONDS = 120;
const LATE_SECONDS = 2;
const IDLE = { stale: "No data", behind: "Running late", starting: "Starting", ended: "Ended", failed: "Failed" };

const drawn = new WeakMap(); // for each tile, what it was last filled from

export const linkTo = (name) => `#/stream?${new URLSearchParams({ name })}`;

/** What is on a stream: voices, or else a headline; and a line of detail. */
export function describe(stream) {
  const state = stateOf(stream);
  if (state !== "live" && !(state === "behind" && stream.alarms.length)) {
    const heard = stream.heard_utc ? `Last heard at ${clock(stream.heard_utc)}` : "";
    return { voices: [], headline: IDLE[state], detail: stream.error ?? heard };
  }
  const voices = stream.speaking.map(voiceLook);
  const content = stream.content ? [contentLook(stream.content).label] : [];
  const clips = stream.airing.map((clip) => `↻ ${clipLook(clip).label}`);
  if (stream.alarms.length) {
    const headline = `▲ ${stream.alarms.map(({ kind }) => alarmLabel(kind)).join(", ")}`;
    const since = `Since ${clock(stream.alarms[0].start_utc)}`;
    return { voices: [], headline, detail: [since, ...voices.map((v) => v.label)].join(" · ") };
  }
  const headline = voices.length ? "" : stream.content === "music" ? "♪ Music" : "Nobody speaking";
  return { voices, headline, detail: [...content, ...clips].join(" · ") };
}

function createTile(name) {
  const strip = document.createElementNS(SVG, "svg");
  strip.setAttribute("preserveAspectRatio", "none");
  strip.ariaHidden = true;
  const lines = ["lag", "now", "detail"].map((className) => make("p", { className }));
  const title = make("h2", { title: name }, name);
  return make("a", { className: "card tile", href: linkTo(name) }, title, ...lines, strip);
}

function stripBar(turn, origin) {
  const bar = document.createElementNS(SVG, "rect");
  bar.setAttribute("x", turn.start - origin);
  bar.setAttribute("width", (turn.end ?? origin + 1e5) - turn.start);
  bar.setAttribute("height", 1);
  bar.setAttribute("fill", voiceLook(turn).colour);
  return bar;
}

function fill(tile, stream) {
  const [, lag, now, detail, strip] = tile.children;
  const state = stateOf(stream);
  let last = drawn.get(tile);
  if (last?.stream !== stream || last.state !== state || last.people !== live.people) {
    drawn.set(tile, (last = { stream, state, people: live.people, origin: stream.at }));
    const words = describe(stream);
    now.replaceChildren(words.headline, ...words.voices.map(badge));
    setText(detail, words.detail);
    strip.replaceChildren(...stream.recent.map((turn) => stripBar(turn, stream.at)));
    tile.classList.toggle("idle", state !== "live");
    tile.classList.toggle("alarmed", ["live", "behind"].includes(state) && stream.alarms.length > 0);
  }
  if (last.at !== stream.at) {
    last.at = stream.at;
    strip.setAttribute("viewBox", `${stream.at - last.origin - STRIP_SECONDS} 0 ${STRIP_SECONDS} 1`);
  }
  setText(lag, state === "live" || state === "behind" ? `lag ${stream.lag.toFixed(1)} s` : "");
  lag.classList.toggle("late", stream.lag >= LATE_SECONDS);
}

export function draw() {
  const streams = [...live.streams.values()];
  const sought = byId("filter").value.trim().toLowerCase();
  const words = (stream) => [stream.name, ...stream.speaking.map((v) => voiceLook(v).label)];
  const found = (stream) => !sought || words(stream).join("\n").toLowerCase().includes(sought);
  const names = streams.filter(found).map(({ name }) => name);
  byId("tiles").className = names.length > 30 ? "many" : names.length <= 6 ? "few" : "";
  for (const tile of syncChildren(byId("tiles"), names.sort(byName), createTile)) {
    fill(tile, live.streams.get(tile.dataset.key));
  }
  const running = streams.filter((stream) => stateOf(stream) === "live").length;
  setText(byId("summary"), `${running} of ${count(streams.length, "stream")} live`);
  byId("no-tiles").hidden = names.length > 0 || live.link === "connecting";
  setText(byId("no-tiles"), streams.length ? "Nothing matches." : "No streams yet. They appear here once `streamdiar run` has started.");
}

byId("filter").addEventListener("input", draw);
