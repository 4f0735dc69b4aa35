// The label and the colour of everything that is shown.

import { live } from "./server.js";

const GOLDEN_ANGLE = 137.508;
export const CONTENT = {
  speech: { label: "Speech", mark: "S", colour: "#b4c0d3" },
  speech_music: { label: "Speech over music", mark: "S♪", colour: "#b9b0e8" },
  speech_noise: { label: "Speech over noise", mark: "S~", colour: "#cdbfa6" },
  music: { label: "Music", mark: "♪", colour: "#a388ee" },
  other: { label: "Silence or noise", mark: "–", colour: "#8b95a5" },
};
const ALARMS = {
  dead_air: "Dead air",
  source_lost: "Source lost",
  overload: "Overload",
  storage: "Storage failing",
};

export const alarmLabel = (kind) => ALARMS[kind] ?? kind;
export const contentLook = (kind) => CONTENT[kind] ?? { ...CONTENT.other, label: kind };

function hash(text) {
  let value = 0x811c9dc5;
  for (const character of text) value = Math.imul(value ^ character.codePointAt(0), 0x01000193);
  return value >>> 0;
}

/** Depends on the id alone. Ids that are numbered in a row get hues far apart. */
function colourOf(id) {
  const [, stem, number] = id.match(/^(.*?)(\d{0,9})$/s);
  const step = (hash(stem) >>> 16) + Number(number);
  return `oklch(${[0.68, 0.82, 0.75][step % 3]} 0.135 ${Math.round(step * GOLDEN_ANGLE) % 360})`;
}

/** "3fa2c91d07be-s12" is shown as "3F-12". */
function shortId(id) {
  const parts = id.match(/^(\w\w).*-[a-z](\d+)$/);
  return (parts ? `${parts[1]}-${parts[2]}` : id.slice(-6)).toUpperCase();
}

/** A person looks the same on every stream. */
export function voiceLook({ speaker, person }) {
  if (!person) return { label: `Voice ${shortId(speaker)}`, colour: colourOf(speaker) };
  return { label: live.people.get(person)?.name || person, colour: colourOf(person) };
}

export function clipLook(clip) {
  const made = !live.clips.has(clip) && /^[0-9a-f]+-k\d+$/.test(clip);
  return { label: made ? `Repeat ${shortId(clip)}` : clip, mark: "↻", colour: colourOf(clip) };
}

/** For an item of a timeline. `mark` stands in for a label that does not fit; `ink` is for either. */
export function lookOf(item) {
  if (item.type === "turn") return voiceLook({ speaker: item.label, person: item.person });
  if (item.type === "airing") return clipLook(item.label);
  if (item.type === "content") return contentLook(item.label);
  if (item.type === "alarm") {
    return { label: alarmLabel(item.label), mark: "▲", colour: "#c4161c", ink: "#ffffff" };
  }
  return { label: `Gap: ${item.label.replaceAll("_", " ")}`, mark: "Gap", colour: "#ffc452" };
}

function formatter(options) {
  const format = new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options });
  return (utc) => format.format(utc * 1000);
}

export const clock = formatter({ timeStyle: "medium" });
export const minute = formatter({ timeStyle: "short" });
export const day = formatter({ weekday: "short", day: "numeric", month: "short" });
export const zoneOffset = (utc) => -60 * new Date(utc * 1000).getTimezoneOffset();

/** The value of a datetime-local input. */
export const localInput = (utc) =>
  new Date((utc + zoneOffset(utc)) * 1000).toISOString().slice(0, 16);

export function duration(seconds) {
  if (seconds < 9.95) return `${Math.max(0, seconds).toFixed(1)} s`;
  const whole = Math.round(seconds);
  const two = (number) => String(Math.floor(number)).padStart(2, "0");
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${two(whole % 60)} s`;
  return `${Math.floor(whole / 3600)} h ${two((whole % 3600) / 60)} min`;
}

export const percent = (share) => `${(100 * share).toFixed(1)}%`;
export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
export const byName = new Intl.Collator(undefined, { numeric: true }).compare;
