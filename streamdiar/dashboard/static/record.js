// The part of one stream's history that the page holds: read from the journal, then kept up by events.

import { request } from "./server.js";

const TYPES = { turn: "turn", content: "content", repeat: "airing", alarm: "alarm", gap: "gap" };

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
      const reply = await (await request("api/timeline", query, { signal: loading.signal })).json();
      if (loading !== this.#loading) return;
      [this.start, this.end, this.#run, this.#seq] = [start, end, reply.run, reply.seq];
      this.items = new Map();
      const people = new Map(); // they are listed first
      for (const event of reply.events) {
        if (event.type === "speaker.identified") people.set(event.speaker, event.person);
        else this.#put(event, people.get(event.speaker));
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
      const voice = { speaker: event.into ?? event.speaker, person: event.person };
      for (const item of this.items.values()) {
        if (item.speaker === event.speaker) Object.assign(item, voice);
      }
    } else {
      this.#put(event, event.person);
    }
  }

  #put(event, person) {
    const type = TYPES[event.type.split(".")[0]];
    if (!type) return;
    const { id, start_utc: start, end_utc: end, speaker, kind, clip, matched, reason } = event;
    const key = id ?? `${type} ${kind} ${event.start}`;
    const item = { key, type, start, end, speaker, person, kind, clip, matched, reason };
    if (this.#holds(item) && end !== start) this.items.set(key, item);
    else this.items.delete(key);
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
