// The picked turn or airing: hear it, name its voice, correct it, register it.

import { byId, make, setText, syncChildren, tint } from "./dom.js";
import { change, live, request } from "./server.js";
import { clock, day, duration, lookOf, percent } from "./wording.js";

const LONGEST_AUDIO_SECONDS = 600;
const [naming, correcting, registering] = ["naming", "correcting", "registering"].map(byId);
const player = byId("player");
let picked = null;
let listening; // aborts the request for audio
let listedPeople;

export const pickedKey = () => picked?.key;

/** Plays the item too, if its stream is given. */
export function pick(item, stream) {
  if (item?.key !== picked?.key) for (const form of [naming, correcting, registering]) form.reset();
  picked = item;
  listening?.abort();
  URL.revokeObjectURL(player.src);
  player.removeAttribute("src");
  player.load();
  player.hidden = true;
  setText(byId("player-note"), "");
  setText(byId("outcome"), "");
  if (item && stream && live.journal) play(item, stream);
}

async function play(item, stream) {
  const note = (text) => setText(byId("player-note"), text);
  const running = live.streams.get(stream);
  if (running && !running.recording) return note("Recording is off for this stream.");
  const end = Math.min(item.end ?? running?.utc ?? live.utc, item.start + LONGEST_AUDIO_SECONDS);
  const { signal } = (listening = new AbortController());
  try {
    const response = await request("api/audio", { stream, start: item.start, end }, { signal });
    player.src = URL.createObjectURL(await response.blob());
    player.hidden = false;
    await player.play();
  } catch (error) {
    if (error.name !== "AbortError") note(error.message);
  }
}

function drawChoices(shown) {
  const others = new Map([["", "Someone new"]]);
  for (const item of shown) {
    if (item.type === "turn" && item.label !== picked.label && !others.has(item.label)) {
      others.set(item.label, lookOf(item).label);
    }
  }
  const { to } = correcting.elements;
  if (document.activeElement !== to) {
    // A choice that has scrolled out of view stays, or the form would quietly mean someone else.
    if (to.value && !others.has(to.value)) others.set(to.value, to.selectedOptions[0].text);
    const chosen = to.value;
    for (const option of syncChildren(to, [...others.keys()], (value) =>
      make("option", { value }),
    )) {
      setText(option, others.get(option.value));
    }
    to.value = chosen;
  }
  if (listedPeople !== live.people) {
    listedPeople = live.people;
    const option = ({ key, name }) => make("option", { value: name || key }, key);
    byId("people").replaceChildren(...[...live.people.values()].map(option));
  }
}

/** The turn that a revision has put in the picked one's place, so that a half-filled form stays. */
function successor(shown) {
  const middle = (picked.start + (picked.end ?? picked.start + 1)) / 2;
  const covers = (item) => item.start <= middle && middle <= (item.end ?? Infinity);
  return shown.find((item) => item.type === picked.type && covers(item));
}

export function draw(record, shown, head) {
  const current = picked && (record.items.get(picked.key) ?? successor(shown));
  if (current) picked = current;
  else if (picked && !record.loading && record.covers(picked.start, picked.start)) pick(null);
  byId("nothing-picked").hidden = Boolean(picked);
  byId("picked").hidden = !picked;
  if (!picked) return;

  const look = lookOf(picked);
  const facts = [
    `${day(picked.start)} ${clock(picked.start)}`,
    duration((picked.end ?? head) - picked.start),
  ];
  if (picked.type === "airing") facts.push(`${percent(picked.matched)} of the clip`);
  tint(byId("picked"), look.colour);
  setText(byId("picked-name"), look.label);
  setText(byId("picked-time"), facts.join(" · "));
  const refusal = live.journal
    ? "Your login may only read."
    : "This is a live view, without a journal.";
  setText(byId("read-only"), live.mayChange ? "" : refusal);
  naming.hidden = correcting.hidden = !live.mayChange || picked.type !== "turn";
  registering.hidden = !live.mayChange || picked.type !== "airing" || live.clips.has(picked.label);
  if (!correcting.hidden) drawChoices(shown);
}

/** `act` gets the form's values and the button's, and returns what to tell the operator. */
function onSubmit(form, act) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    form.ariaBusy = true;
    const outcome = byId("outcome");
    outcome.className = "";
    setText(outcome, "Working…");
    try {
      setText(outcome, await act(Object.fromEntries(new FormData(form)), event.submitter?.value));
      form.reset();
    } catch (error) {
      outcome.className = "problem";
      setText(outcome, error.message);
    }
    form.ariaBusy = false;
  };
}

function keyFor(name) {
  if (live.people.has(name)) return name;
  const same = [...live.people.values()].filter(
    (each) => each.name.toLowerCase() === name.toLowerCase(),
  );
  if (same.length > 1)
    throw new Error(`Give one of their keys: ${same.map(({ key }) => key).join(", ")}.`);
  // Keys go into the journal, from which a name could not be erased.
  return same[0]?.key ?? `p${crypto.getRandomValues(new Uint32Array(1))[0].toString(16)}`;
}

onSubmit(naming, async (values) => {
  const name = values.person.trim();
  if (!name) throw new Error("Give a name.");
  const key = values.key.trim() || keyFor(name);
  const known = live.people.get(key);
  const reply = await change("name", {
    speaker: picked.label,
    key,
    ...(!known?.name && name !== key && { name }),
  });
  return [`Named ${known?.name || name}, in past turns too.`, ...reply.warnings].join(" ");
});

onSubmit(correcting, async ({ to, why }, action) => {
  if (action === "reassign") {
    await change("reassign", { turn: picked.key, why, ...(to && { to }) });
    return "The turn is moved.";
  }
  if (!to) throw new Error("Choose the voice to merge this one into.");
  await change("merge", { speaker: picked.label, into: to, why });
  return "The voices are merged.";
});

onSubmit(registering, async ({ key }) => {
  await change("register", { heard: picked.label, key: key.trim() });
  return `Registered. From now on it airs as ${key.trim()}.`;
});
