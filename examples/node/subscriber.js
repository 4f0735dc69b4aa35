// Prints every event of a streamdiar daemon on this machine, once and in order, as JSON lines.
// It follows "Missing nothing" in docs/protocol.md.
//
//     npm install && node subscriber.js [EVENTS_ENDPOINT]

import { decode, encode } from "@msgpack/msgpack";
import { setTimeout as sleep } from "node:timers/promises";
import { Request, Subscriber } from "zeromq";

const REPLY_MILLISECONDS = 3000;
const COMPARE_MILLISECONDS = 5000;

/** Sends a command until a daemon answers it. */
async function ask(endpoint, request) {
  for (;;) {
    const socket = new Request({ linger: 0, receiveTimeout: REPLY_MILLISECONDS });
    try {
      socket.connect(endpoint);
      await socket.send(encode(request));
      const reply = decode((await socket.receive())[0]);
      if (reply.ok) return reply;
      if (reply.code !== "busy") throw new Error(`${request.command}: ${reply.error}`);
      await sleep(200);
    } catch (error) {
      if (error.code !== "EAGAIN") throw error;
      console.error(`no answer from ${endpoint}; asking again`);
    } finally {
      socket.close();
    }
  }
}

/** One stream's run, and the last seq that was used of each run. */
class Stream {
  run = null;
  reached = new Map();

  constructor(name, use) {
    this.name = name;
    this.use = use;
  }

  async offer(message, control) {
    if (this.place(message) === "unknown") await this.catchUp(control);
    const place = this.place(message);
    if (message.type === "heartbeat" || place === "old") return;
    if (place === "fits" || message.stored === false) this.take(message);
  }

  place({ type, run, seq }) {
    const fitting = (this.reached.get(run) ?? 0) + (type === "heartbeat" ? 0 : 1);
    if (seq < fitting) return "old";
    return seq === fitting && run === this.run ? "fits" : "unknown";
  }

  async catchUp(control) {
    for (;;) {
      const cursor = { stream: this.name, run: this.run, after: this.reached.get(this.run) ?? 0 };
      const reply = await ask(control, { command: "replay", ...cursor });
      const following = reply.next_run ?? reply.run;
      if (!reply.reset) {
        if (reply.events.length === 0) return;
        for (const packed of reply.events) this.take(decode(packed));
      } else if (following !== null && following !== this.run) {
        this.run = following;
      } else if (reply.seq > cursor.after) {
        const { streams } = await ask(control, { command: "snapshot", streams: [this.name] });
        const { run, seq, at, events } = streams[this.name];
        this.take({ v: 1, type: "snapshot", stream: this.name, run, seq, at, events });
      } else {
        return;
      }
    }
  }

  take(event) {
    this.use(event);
    this.run = event.run;
    this.reached.set(event.run, event.seq);
  }
}

async function follow(endpoint, use) {
  const streams = new Map();
  const stream = (name) => streams.get(name) ?? streams.set(name, new Stream(name, use)).get(name);
  const socket = new Subscriber({ tcpKeepalive: 1 });
  socket.subscribe("");
  socket.connect(endpoint);
  let control;
  let compareAt = 0;
  for await (const [, body] of socket) {
    const message = decode(body);
    control = message.control ?? control;
    if (!control) continue; // replay will bring what comes before the first heartbeat
    await stream(message.stream).offer(message, control);
    if (message.type === "heartbeat" && Date.now() > compareAt) {
      compareAt = Date.now() + COMPARE_MILLISECONDS;
      const newest = (await ask(control, { command: "cursors" })).streams;
      for (const [name, cursor] of Object.entries(newest)) {
        await stream(name).offer({ type: "heartbeat", ...cursor }, control);
      }
    }
  }
}

await follow(process.argv[2] ?? "tcp://127.0.0.1:7370", (event) => {
  console.log(JSON.stringify(event));
});
