// The part of one stream's history that the page holds: read from the journal, then kept up by events.

import { request } from "./server.js";

const TYPES = { turn: "turn", content: "content", repeat: "airing", alarm: "alarm", gap: "gap" };

/** Alarms and gaps have no id in their events. `at` is the start on the stream's timeline. */
const keyOf = (type, id, label, at) =>
  type === "alarm" || type === "gap" ? `${type} ${label} ${at}` : id;

/** An item's `label` is its speaker, clip, kind or reason. */
export class Record {
  items = new Map();
  start = 0;
  end = 0; // Infinity while the record reaches the present
  #run;
  #seq = 0;
  #loading;
  #waiting = []; // events that came while a part was being read

  constructor(stream) {
    this.stream = stream;
  }

  get loading() {
    return Boolean(this.#loading);
  }

  covers(start, end) {
    return this.start <= start && end <= this.end;
  }

  /** Replaces what is held. A later call overtakes an earlier one. */
  async load(start, end) {
    this.#loading?.abort();
    const loading = (this.#loading = new AbortController());
    const query = { stream: this.stream, start, ...(end < Infinity && { end }) };
    try {
      const reply = await (await request("page/timeline", query, { signal: loading.signal })).json();
      if (loading !== this.#loading) return;
      [this.start, this.end, this.#run, this.#seq] = [start, end, reply.run, reply.seq];
      this.items = new Map();
      // A journal gives rows. Without one there are events, and the identities come first.
      const people = new Map(Object.entries(reply.people ?? {}));
      for (const [type, rows] of Object.entries(reply.tracks ?? {})) {
        for (const [id, label, at, from, until, matched] of rows) {
          const [start, end] = [from / 1000, until && until / 1000];
          const key = keyOf(type, id, label, at);
          this.#put({ key, type, label, start, end, person: people.get(label), matched });
        }
      }
      for (const event of reply.events) {
        if (event.type === "speaker.identified") people.set(event.speaker, event.person);
        else this.#take({ ...event, person: people.get(event.speaker) });
      }
    } catch (error) {
      if (loading === this.#loading) throw error;
    } finally {
      if (loading === this.#loading) {
        this.#loading = null;
        this.apply(this.#waiting.splice(0));
      }
    }
  }

  apply(events) {
    for (const event of events) {
      if (this.#loading) this.#waiting.push(event);
      else if (event.run !== this.#run || event.seq > this.#seq) this.#take(event);
    }
  }

  #take(event) {
    if (event.type === "turn.retracted") {
      this.items.delete(event.id);
    } else if (event.type.startsWith("speaker.")) {
      const voice = { label: event.into ?? event.speaker, person: event.person };
      for (const item of this.items.values()) {
        if (item.type === "turn" && item.label === event.speaker) Object.assign(item, voice);
      }
    } else {
      const type = TYPES[event.type.split(".")[0]];
      const label = event.speaker ?? event.clip ?? event.kind ?? event.reason;
      const { start_utc: start, end_utc: end, person, matched } = event;
      const key = keyOf(type, event.id, label, event.start);
      if (type) this.#put({ key, type, label, start, end, person, matched });
    }
  }

  #put(item) {
    if (this.#holds(item) && item.end !== item.start) this.items.set(item.key, item);
    else this.items.delete(item.key);
  }

  #holds(item) {
    return item.start <= this.end && (item.end ?? Infinity) >= this.start;
  }

  /** Lets go of whatever lies outside, so that a page that is left open does not grow. */
  narrow(start, end) {
    [this.start, this.end] = [Math.max(this.start, start), Math.min(this.end, end)];
    for (const [key, item] of this.items) if (!this.#holds(item)) this.items.delete(key);
  }

  between(start, end) {
    const found = [];
    for (const item of this.items.values()) {
      if (item.start < end && (item.end ?? Infinity) > start) found.push(item);
    }
    return found.sort((a, b) => a.start - b.start);
  }
}
