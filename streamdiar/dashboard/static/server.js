// Requests to the dashboard, and what its live feed has said so far.

const SILENCE_MS = 3000; // the feed speaks every second
const RETRY_MS = 1000;
const BEHIND_SECONDS = 10; // with more lag than this, who was speaking is no longer news

export const live = {
  link: "connecting", // then "up", "no daemon" or "no dashboard"
  utc: null,
  journal: false,
  mayChange: false,
  streams: new Map(),
  people: new Map(),
  clips: new Set(),
};

/** The stream's state, which is "stale" whenever the page cannot know it. */
export function stateOf(stream) {
  if (live.link !== "up" && stream.state !== "ended") return "stale";
  return stream.state === "live" && stream.lag >= BEHIND_SECONDS ? "behind" : stream.state;
}

export function address(path, query = {}) {
  const url = new URL(path, location.origin + location.pathname); // without any user:password@
  url.search = new URLSearchParams(query);
  return url;
}

export async function request(path, query, options) {
  const response = await fetch(address(path, query), options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The dashboard does not answer.");
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => ({ error: response.statusText }));
  throw new Error(reply.error);
}

export async function change(action, fields) {
  const headers = { "Content-Type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(fields) };
  return (await request(`page/${action}`, {}, options)).json();
}

/** The page's one connection, which it makes again until it holds. */
export class Feed {
  #source;
  #timer;

  /** `on` has the callbacks changed(), events(list), and restarted() for when some were missed. */
  constructor(on) {
    this.on = on;
  }

  open(watched) {
    this.close();
    const source = new EventSource(address("page/live", watched ? { stream: watched } : {}));
    const lost = () => {
      this.close();
      this.#timer = setTimeout(() => this.open(watched), RETRY_MS);
      live.link = "no dashboard";
      this.on.changed();
    };
    const expectMore = () => {
      clearTimeout(this.#timer);
      this.#timer = setTimeout(lost, SILENCE_MS);
    };
    source.onerror = lost;
    source.onmessage = ({ data }) => {
      expectMore();
      this.#take(JSON.parse(data));
    };
    this.#source = source;
    expectMore();
  }

  close() {
    this.#source?.close();
    clearTimeout(this.#timer);
  }

  #take(news) {
    live.link = news.connected ? "up" : "no daemon";
    live.utc = news.utc;
    if (news.rights) ({ journal: live.journal, change: live.mayChange } = news.rights);
    if (news.people) live.people = new Map(news.people.map((person) => [person.key, person]));
    if (news.clips) live.clips = new Set(news.clips);
    for (const stream of news.streams) live.streams.set(stream.name, stream);
    if (news.pulse) {
      const pulse = new Map(news.pulse);
      for (const [name, stream] of live.streams) {
        if (pulse.has(name)) Object.assign(stream, pulse.get(name));
        else live.streams.delete(name);
      }
    }
    if (news.reset) this.on.restarted();
    if (news.events.length) this.on.events(news.events);
    this.on.changed();
  }
}
