// A tile for each stream.

import { badge, byId, make, oncePerFrame, setText, syncChildren } from "./dom.js";
import { live, stateOf } from "./server.js";
import { alarmLabel, byName, clipLook, clock, contentLook, count, voiceLook } from "./wording.js";

const STRIP_SECONDS = 120;
const SLIDE_SECONDS = 3;
const LATE_SECONDS = 2;
const SIZES = [
  [9, "few"],
  [16, "some"],
  [30, ""],
  [Infinity, "many"],
]; // so that tiles fill a wall
const IDLE = {
  stale: "No data",
  behind: "Running late",
  starting: "Starting",
  ended: "Ended",
  failed: "Failed",
};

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
  if (!voices.length && stream.content === "music") {
    return { voices, headline: "♪ Music", detail: clips.join(" · ") };
  }
  const headline = voices.length ? "" : "Nobody speaking";
  return { voices, headline, detail: [...content, ...clips].join(" · ") };
}

function createTile(name) {
  const lines = ["lag", "now", "detail", "strip"].map((className) => make("p", { className }));
  const title = make("h2", { title: name }, name);
  return make("a", { className: "card tile", href: linkTo(name) }, title, ...lines);
}

/** Twice as long as the strip, with the present in the middle, so that it can slide along. */
function stripImage({ recent, at }) {
  const place = (seconds) => `${(50 + (50 * (seconds - at)) / STRIP_SECONDS).toFixed(1)}%`;
  const bars = recent.map((turn) => {
    const end = turn.end === null ? "100%" : place(turn.end);
    return `#0000 0 ${place(turn.start)}, ${voiceLook(turn).colour} 0 ${end}, `;
  });
  return `linear-gradient(90deg in srgb, ${bars.join("")}#0000 0 100%)`;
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
    strip.style.backgroundImage = stripImage(stream);
    tile.classList.toggle("idle", state !== "live");
    tile.classList.toggle(
      "alarmed",
      ["live", "behind"].includes(state) && stream.alarms.length > 0,
    );
  }
  // In whole steps, as painting hundreds of strips every second would keep a core busy.
  const slid = SLIDE_SECONDS * Math.floor((stream.at - last.origin) / SLIDE_SECONDS);
  if (last.slid !== slid) {
    last.slid = slid;
    strip.style.backgroundPositionX = `${Math.min(100, (100 * slid) / STRIP_SECONDS)}%`;
  }
  setText(lag, state === "live" || state === "behind" ? `lag ${stream.lag.toFixed(1)} s` : "");
  lag.classList.toggle("late", stream.lag >= LATE_SECONDS);
}

export const draw = oncePerFrame(() => {
  const streams = [...live.streams.values()];
  const sought = byId("filter").value.trim().toLowerCase();
  const words = (stream) => [stream.name, ...stream.speaking.map((v) => voiceLook(v).label)];
  const found = (stream) => !sought || words(stream).join("\n").toLowerCase().includes(sought);
  const names = streams.filter(found).map(({ name }) => name);
  byId("tiles").className = SIZES.find(([most]) => names.length <= most)[1];
  for (const tile of syncChildren(byId("tiles"), names.sort(byName), createTile)) {
    fill(tile, live.streams.get(tile.dataset.key));
  }
  const running = streams.filter((stream) => stateOf(stream) === "live").length;
  setText(byId("summary"), `${running} of ${count(streams.length, "stream")} live`);
  byId("no-tiles").hidden = names.length > 0 || live.link === "connecting";
  setText(
    byId("no-tiles"),
    streams.length ? "Nothing matches." : "No streams yet. They appear once a daemon is running.",
  );
});

byId("filter").addEventListener("input", draw);
