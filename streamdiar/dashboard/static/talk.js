// Talk time by person, for a chosen period.

import { badge, byId, make, setText, syncChildren, tint } from "./dom.js";
import { address, live, request } from "./server.js";
import { byName, duration, localInput, percent, voiceLook } from "./wording.js";

const UNNAMED = { label: "Unnamed voices", colour: "#8b95a5" };
const form = byId("period");
let asking; // aborts the request in progress
let failed = false;

function midnight(daysAhead) {
  const date = new Date();
  return new Date(date.getFullYear(), date.getMonth(), date.getDate() + daysAhead) / 1000;
}

function presetPeriod(name) {
  const now = 60 * Math.ceil(Date.now() / 60000);
  return {
    hour: [now - 3600, now],
    today: [midnight(0), now],
    yesterday: [midnight(-1), midnight(0)],
    week: [midnight(-6), now],
    month: [midnight(-29), now],
  }[name];
}

function row(talker, longest) {
  const look = talker.person === null ? UNNAMED : voiceLook(talker);
  const bar = tint(make("i"), look.colour);
  bar.style.setProperty("--share", talker.seconds / longest);
  return make(
    "tr",
    {},
    make("td", {}, badge({ ...look, label: talker.name || look.label })),
    make("td", { className: "share" }, make("div", {}, bar, percent(talker.share))),
    make("td", { className: "number" }, duration(talker.seconds)),
    make("td", { className: "number" }, talker.turns.toLocaleString()),
  );
}

function show(report) {
  const longest = Math.max(1e-9, ...report.rows.map(({ seconds }) => seconds));
  const { analysed_share: analysed, unnamed_share: unnamed } = report.coverage;
  const talk = report.rows.length ? `${percent(unnamed)} of the talk is unnamed.` : "Nobody spoke.";
  setText(byId("coverage"), `${percent(analysed)} of this period was analysed. ${talk}`);
  byId("talkers").replaceChildren(...report.rows.map((talker) => row(talker, longest)));
}

export async function update() {
  const { stream, period, start, end } = form.elements;
  const preset = presetPeriod(period.value);
  if (preset) [start.value, end.value] = preset.map(localInput);
  if (!form.checkValidity()) return;
  const [from, to] = preset ?? [start, end].map(({ value }) => new Date(value) / 1000);
  const { timeZone: timezone } = Intl.DateTimeFormat().resolvedOptions();
  const query = { start: from, end: to, timezone, ...(stream.value && { stream: stream.value }) };
  byId("csv").href = address("api/talk-time", { ...query, format: "csv" });
  asking?.abort();
  const { signal } = (asking = new AbortController());
  let problem = "";
  try {
    show(await (await request("api/talk-time", query, { signal })).json());
  } catch (error) {
    if (signal.aborted) return;
    problem = error.message;
  }
  failed = Boolean(problem) && live.link !== "up";
  setText(byId("talk-problem"), problem);
  byId("talk-result").hidden = byId("csv").hidden = Boolean(problem);
}

export function draw() {
  const names = ["", ...[...live.streams.keys()].sort(byName)];
  syncChildren(form.elements.stream, names, (value) =>
    make("option", { value }, value || "All streams"),
  );
  if (failed && live.link === "up") {
    failed = false;
    update();
  }
}

form.onchange = ({ target }) => {
  if (target.type === "datetime-local") form.elements.period.value = "custom";
  update();
};
form.onsubmit = (event) => {
  event.preventDefault();
  update();
};
