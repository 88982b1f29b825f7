// Builds elements. Text only ever becomes text nodes, so nothing from a server is read as HTML.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes = {}, ...children) {
  const isDrawing = ["svg", "path"].includes(tag);
  const made = isDrawing
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.flat().filter((child) => child || child === 0));
  return made;
}

const shown = new WeakMap();
// Whether a mouse has moved since it was last put aside. One that merely lies there holds nothing up.
let isPointing = false;
let isPressed = false;

addEventListener("pointermove", (event) => (isPointing = event.pointerType !== "touch"));
addEventListener("close", () => (isPointing = false), true);
addEventListener("pointerdown", () => (isPressed = true));
for (const end of ["pointerup", "pointercancel", "blur"]) addEventListener(end, () => (isPressed = false));

/** Whether the pointer is on `area` or, with a `selector`, on something within it that this picks. */
export const isPointedAt = (area, selector) =>
  isPointing && Boolean(selector ? area.querySelector(`:is(${selector}):hover`) : area.matches(":hover"));

/** Replaces only the part that differs, so that a selection of the rest stays. */
function retype(node, text) {
  const old = node.data;
  let [start, end] = [0, 0];
  while (start < old.length && old[start] === text[start]) start++;
  while (end < Math.min(old.length, text.length) - start && old.at(-1 - end) === text.at(-1 - end)) end++;
  node.replaceData(start, old.length - start - end, text.slice(start, text.length - end));
}

/** Leaves `parent` with exactly these children, and moves none that is in its place. */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.childNodes]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

const keyOf = (node) => node.nodeName + (node.dataset?.key ?? node.getAttribute?.("href") ?? "");

/** Makes the children of `parent` like `wanted`, in place. */
function update(parent, wanted) {
  const unused = Map.groupBy(parent.childNodes, keyOf);
  const children = wanted.map((fresh) => {
    const old = unused.get(keyOf(fresh))?.shift();
    if (!old || old.isEqualNode(fresh)) return old ?? fresh;
    if (old.nodeType === Node.TEXT_NODE) {
      retype(old, fresh.data);
      return old;
    }
    for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
      if (name === "style") old.style.cssText = fresh.style.cssText;
      else if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
      else old.removeAttribute(name);
    }
    update(old, [...fresh.childNodes]);
    return old;
  });
  arrange(parent, children);
}

/** Brings `parent` up to date if `data` has changed. Nothing moves while a button is held down. */
export function redraw(parent, data, draw) {
  const signature = JSON.stringify(data);
  if (shown.get(parent) === signature || (isPressed && shown.has(parent))) return;
  update(parent, [draw()].flat().filter(Boolean));
  shown.set(parent, signature);
}

export const fullName = ({ namespace, name }) => `${namespace}/${name}`;

export function shortName({ namespace, name }) {
  return (namespace === "default" ? "" : `${namespace}/`) + (name || "(no Fleet)");
}

/** In UTC, as muster's own words and logs are. */
export const clock = (time) => `${new Date(time).toISOString().slice(11, 19)} UTC`;

export const number = (count) => count.toLocaleString();

/** Asks the source of this name, which is a cluster or this machine. */
export async function get(source, path, parameters = {}) {
  const reply = await fetch(`api/${path}?${new URLSearchParams({ cluster: source, ...parameters })}`, { signal: AbortSignal.timeout(10000) });
  if (!reply.ok) throw Object.assign(new Error(await reply.text()), { status: reply.status, source });
  return reply.json();
}
