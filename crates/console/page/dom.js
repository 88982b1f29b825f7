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

// Draws `parent` anew only if `data` has changed, and keeps the keyboard's focus where it was.
export function redraw(parent, data, draw) {
  const signature = JSON.stringify(data);
  if (shown.get(parent) === signature) return;
  shown.set(parent, signature);
  const focused = parent.contains(document.activeElement) && document.activeElement.getAttribute("href");
  const children = document.createDocumentFragment();
  for (const child of [draw()].flat().filter(Boolean)) children.append(child);
  parent.replaceChildren(children);
  const again = focused && [...parent.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused);
  if (again) again.focus({ preventScroll: true });
}

// Where the page is: a Fleet and a server, each `namespace/name` or null.
export function place() {
  const given = new URLSearchParams(location.hash.slice(1));
  return { fleet: given.get("fleet"), server: given.get("server") };
}

export function linkTo(where) {
  return "#" + new URLSearchParams(Object.entries(where).filter(([, value]) => value));
}

export const fullName = ({ namespace, name }) => `${namespace}/${name}`;

export function shortName({ namespace, name }) {
  return (namespace === "default" ? "" : `${namespace}/`) + (name || "(no Fleet)");
}

export function serverLink(namespace, name) {
  const href = linkTo({ fleet: place().fleet, server: fullName({ namespace, name }) });
  return element("a", { class: "name", href }, name);
}

export const clock = (time) => new Date(time).toLocaleTimeString([], { hourCycle: "h23" });

export const number = (count) => count.toLocaleString();

export async function get(path, parameters = {}) {
  const reply = await fetch(`api/${path}?${new URLSearchParams(parameters)}`, { signal: AbortSignal.timeout(10000) });
  if (!reply.ok) throw Object.assign(new Error(await reply.text()), { status: reply.status });
  return reply.json();
}
