// Text enters the page only through these, and so never as markup.

export const byId = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Leaves equal text alone, so that a screen reader does not announce it again. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function tint(element, colour) {
  element.style.setProperty("--colour", colour);
  return element;
}

/** A label beside its colour. */
export function badge({ label, colour }) {
  const swatch = make("i", { className: "swatch" });
  const text = make("bdi", { title: label }, label);
  return tint(make("span", { className: "who" }, swatch, text), colour);
}

/** Gives `parent` one child for each key, in order. Children that stay keep their focus. */
export function syncChildren(parent, keys, create) {
  const wanted = new Set(keys);
  const kept = new Map();
  for (const child of [...parent.children]) {
    if (wanted.has(child.dataset.key)) kept.set(child.dataset.key, child);
    else child.remove();
  }
  let next = parent.firstElementChild;
  return keys.map((key) => {
    const child = kept.get(key) ?? create(key);
    if (!kept.has(key)) child.dataset.key = key;
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
    return child;
  });
}

/** A function that asks for one call of `draw` before the next frame. */
export function oncePerFrame(draw) {
  let asked = false;
  return () => {
    if (asked) return;
    asked = true;
    requestAnimationFrame(() => {
      asked = false;
      draw();
    });
  };
}
