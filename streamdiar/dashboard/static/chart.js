// Paints a timeline: a lane for each voice, then content, repeats and alarms.

import { clock, day, duration, lookOf, minute, zoneOffset } from "./wording.js";

const MOST_VOICES = 8;
const FEWEST_VOICES = 3; // lanes kept ready, so that the page does not jump as the first ones speak
const TICK_SECONDS = [
  1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200,
];
const INK = "#10151e";

function lanesOf(items, view) {
  const voices = new Map();
  const rest = { content: [], airing: [], alarm: [] };
  rest.gap = rest.content; // a gap has no content, but often an alarm
  for (const item of items) {
    if (item.type !== "turn") {
      rest[item.type].push(item);
      continue;
    }
    const key = item.person ?? item.label;
    if (!voices.has(key)) voices.set(key, { look: lookOf(item), items: [], seconds: 0 });
    const lane = voices.get(key);
    lane.items.push(item);
    lane.seconds += Math.min(item.end ?? view.head, view.end) - Math.max(item.start, view.start);
  }
  const lanes = [...voices.values()].sort((a, b) => b.seconds - a.seconds);
  const others = lanes.length > MOST_VOICES ? lanes.splice(MOST_VOICES - 1) : [];
  const named = (lane) => Boolean(lane.items[0].person);
  lanes.sort(
    (a, b) =>
      named(b) - named(a) || a.look.label.localeCompare(b.look.label, [], { numeric: true }),
  );
  if (others.length) {
    const theirs = others.flatMap((lane) => lane.items).sort((a, b) => a.start - b.start);
    lanes.push({ title: `${others.length} others`, items: theirs });
  }
  while (lanes.length < FEWEST_VOICES) lanes.push({ title: "", items: [] });
  return [
    ...lanes,
    { title: "Content, gaps", items: rest.content, rule: true },
    { title: "Repeats", items: rest.airing },
    { title: "Alarms", items: rest.alarm },
  ];
}

export class Chart {
  #lanes = [];

  constructor(canvas) {
    this.canvas = canvas;
    this.pen = canvas.getContext("2d");
  }

  x(utc) {
    return this.gutter + (utc - this.view.start) / this.secondsPerPixel;
  }

  utcAt(x) {
    return this.view.start + (x - this.gutter) * this.secondsPerPixel;
  }

  /** The item under a point, or within a finger's slip of it. */
  itemAt(x, y) {
    const lane = this.#lanes[Math.floor((y - this.axis) / this.row)];
    if (!lane || x < this.gutter) return undefined;
    const near = (slack) => (item) =>
      this.x(item.start) - slack <= x && x <= this.x(item.end ?? this.view.head) + slack;
    return lane.items.findLast(near(0)) ?? lane.items.findLast(near(6));
  }

  /** `view` has start, end and head, which is how far the stream has been analysed. */
  paint(items, view, pickedKey) {
    const { canvas, pen } = this;
    const style = getComputedStyle(canvas);
    const unit = parseFloat(style.fontSize);
    this.#lanes = lanesOf(items, view);
    this.view = view;
    this.width = canvas.clientWidth;
    this.narrow = this.width < 640;
    this.gutter = Math.round(unit * (this.narrow ? 7.2 : 14));
    this.row = Math.round(unit * 2.3);
    this.axis = Math.round(unit * 2.2);
    this.height = this.axis + this.row * this.#lanes.length + 6;
    this.secondsPerPixel = (view.end - view.start) / (this.width - this.gutter);
    this.theme = (name) => style.getPropertyValue(`--${name}`);

    const [width, height] = [this.width, this.height].map((n) => Math.round(n * devicePixelRatio));
    if (canvas.width !== width || canvas.height !== height) {
      Object.assign(canvas, { width, height });
      canvas.style.height = `${this.height}px`;
    }
    pen.reset();
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `${unit * (this.narrow ? 0.76 : 0.85)}px ${style.fontFamily}`;
    pen.textBaseline = "middle";
    this.#paintAxis();
    this.#lanes.forEach((lane, index) => {
      this.#paintTitle(lane, this.axis + index * this.row);
      this.#paintBars(lane, this.axis + index * this.row, pickedKey);
    });
    const head = this.x(view.head);
    if (head > this.gutter) this.#box(this.theme("accent"), head, this.axis - 4, 2, this.height);
  }

  #box(colour, ...where) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(...where);
  }

  #write(colour, text, x, y, room = this.width) {
    const { pen } = this;
    const letters = [...text];
    const fit = Math.floor((letters.length * room) / pen.measureText(text).width);
    const shown = fit < letters.length ? `${letters.slice(0, fit - 1).join("")}…` : text;
    pen.fillStyle = colour;
    pen.fillText(shown, x, y, room);
  }

  #paintAxis() {
    const { start, end, head } = this.view;
    const future = Math.max(this.gutter, this.x(head));
    this.#box(this.theme("well"), future, this.axis, this.width, this.height);
    const step =
      TICK_SECONDS.find((each) => each / this.secondsPerPixel >= 90) ?? TICK_SECONDS.at(-1);
    const offset = zoneOffset(start);
    this.pen.textAlign = "center";
    for (let utc = Math.ceil((start + offset) / step) * step - offset; utc < end; utc += step) {
      const x = Math.round(this.x(utc));
      const midnight = (utc + zoneOffset(utc)) % 86400 === 0;
      const label = (midnight ? day : step < 60 ? clock : minute)(utc);
      this.#box(this.theme("line"), x, this.axis - 4, 1, this.height);
      if (x < this.width - 30) this.#write(this.theme("muted"), label, x, this.axis / 2 - 1);
    }
    this.pen.textAlign = "left";
    this.#box(this.theme("line"), 0, this.axis - 1, this.width, 1);
    this.#box(this.theme("line"), this.gutter - 1, this.axis, 1, this.height);
  }

  #paintTitle(lane, top) {
    const { pen } = this;
    const [left, middle] = [this.narrow ? 8 : 16, top + this.row / 2 + 1];
    if (lane.rule) this.#box(this.theme("line"), 0, top, this.width, 1);
    if (!lane.look) return this.#write(this.theme("muted"), lane.title, left, middle);
    pen.fillStyle = lane.look.colour;
    pen.beginPath();
    pen.arc(left + 5, middle - 1, 5, 0, 2 * Math.PI);
    pen.fill();
    const total = this.narrow ? "" : duration(lane.seconds);
    const room = this.gutter - left - 24 - pen.measureText(`${total} `).width;
    this.#write(this.theme("text"), lane.look.label, left + 16, middle, room);
    pen.textAlign = "right";
    this.#write(this.theme("muted"), total, this.gutter - 10, middle);
    pen.textAlign = "left";
  }

  #paintBars(lane, top, pickedKey) {
    const { pen } = this;
    const [y, height] = [top + 5, this.row - 9];
    const looks = new Map();
    const slivers = new Map(); // how much of one pixel each look fills, in bars too thin to draw
    let pixel;
    const paintPixel = () => {
      let [main, most, filled] = [null, 0, 0];
      for (const [look, width] of slivers) {
        filled += width;
        if (width > most) [main, most] = [look, width];
      }
      slivers.clear();
      pen.globalAlpha = Math.min(1, 0.3 + filled);
      if (main) this.#box(main.colour, pixel, y, Math.max(1, filled), height);
      pen.globalAlpha = 1;
    };
    let picked;
    for (const item of lane.items) {
      const left = Math.max(this.gutter, this.x(item.start));
      const width = Math.min(this.width + 4, this.x(item.end ?? this.view.head)) - left;
      if (!looks.has(item.label)) looks.set(item.label, lane.look ?? lookOf(item));
      const look = looks.get(item.label);
      if (item.key === pickedKey) picked = [left - 1, y - 1, Math.max(width, 2) + 1, height + 2, 4];
      if (width < 2 && item.type !== "alarm" && item.type !== "gap") {
        if (pixel !== Math.floor(left)) paintPixel();
        pixel = Math.floor(left);
        slivers.set(look, (slivers.get(look) ?? 0) + width);
        continue;
      }
      pen.fillStyle = look.colour;
      pen.beginPath();
      pen.roundRect(left, y, Math.max(width - 1, 2), height, 3);
      pen.fill();
      if (width < 10) continue;
      const text = [look.label, look.mark].find(
        (each) => each && pen.measureText(each).width < width - 8,
      );
      if (text) this.#write(look.ink ?? INK, text, left + 4, y + height / 2 + 1);
    }
    paintPixel();
    if (picked) {
      Object.assign(pen, { strokeStyle: this.theme("text"), lineWidth: 2 });
      pen.beginPath();
      pen.roundRect(...picked);
      pen.stroke();
    }
  }
}
