// Picks the page, and shows the connection and the alarms above it.

import { byId, make, setText, syncChildren } from "./dom.js";
import * as overview from "./overview.js";
import { Feed, live, stateOf } from "./server.js";
import * as stream from "./stream.js";
import * as talk from "./talk.js";
import { alarmLabel, clock, count, duration } from "./wording.js";

const PAGES = { overview, stream, talk };
const LOST = {
  "no daemon": "The dashboard has lost its source of events.",
  "no dashboard": "The connection to the dashboard is lost.",
};
let page;
let watched;
let lastLive;

function drawAlarms() {
  const alarms = new Map();
  for (const each of live.link === "up" ? live.streams.values() : []) {
    const add = (words, seconds) =>
      alarms.set(`${each.name} · ${words}`, { name: each.name, seconds });
    for (const { kind, start_utc } of each.alarms) add(alarmLabel(kind), each.utc - start_utc);
    if (stateOf(each) === "stale") add("No data");
    if (stateOf(each) === "failed") add("Failed");
  }
  const [heading, list] = byId("alarms").children;
  byId("alarms").hidden = !alarms.size;
  setText(heading, alarms.size ? count(alarms.size, "alarm") : "");
  const create = (key) =>
    make("li", {}, make("a", { href: overview.linkTo(alarms.get(key).name) }));
  for (const item of syncChildren(list, [...alarms.keys()], create)) {
    const { seconds } = alarms.get(item.dataset.key);
    setText(item.firstChild, item.dataset.key + (seconds ? ` · ${duration(seconds)}` : ""));
  }
  return alarms.size;
}

function drawFrame() {
  const up = live.link === "up";
  const lost = LOST[live.link];
  const since = lastLive ? ` Nothing here is newer than ${clock(lastLive)}.` : "";
  document.body.classList.toggle("live", up);
  setText(byId("connection"), up ? "Live" : lost ? "Not live" : "Connecting");
  setText(byId("clock"), live.utc && live.link !== "no dashboard" ? clock(live.utc) : "");
  setText(byId("lost"), lost ? `${lost}${since} Trying again…` : "");
  byId("lost").hidden = !lost;
  byId("to-talk").hidden = !live.journal;
  const alarms = drawAlarms();
  const warning = lost ? "Not live" : alarms ? `▲ ${count(alarms, "alarm")}` : "";
  const title = [warning, watched, "streamdiar"].filter(Boolean).join(" · ");
  if (document.title !== title) document.title = title;
}

function changed() {
  if (live.link === "up") lastLive = live.utc;
  drawFrame();
  PAGES[page].draw();
}

const feed = new Feed({ changed, events: stream.apply, restarted: stream.reload });

function connect() {
  // A browser makes six connections to one host at most, so hidden tabs give theirs up.
  if (document.hidden && page !== "overview") {
    feed.close();
    live.link = "connecting";
  } else {
    feed.open(watched);
  }
  changed();
}

function route() {
  const [path, query] = location.hash.slice(2).split("?");
  watched = path === "stream" ? new URLSearchParams(query).get("name") : null;
  page = watched ? "stream" : path === "talk" ? "talk" : "overview";
  for (const name in PAGES) byId(name).hidden = name !== page;
  byId("to-overview").ariaCurrent = page !== "talk";
  byId("to-talk").ariaCurrent = page === "talk";
  stream.watch(watched);
  if (page === "talk") talk.update();
  connect();
}

addEventListener("hashchange", route);
document.addEventListener("visibilitychange", () => page === "overview" || connect());
route();
