// The panel for one server: what `muster describe` shows, and in local mode its output.

import { byId, clock, element, get, linkTo, place, redraw } from "./dom.js";

const panel = byId("server");

const list = (rows) =>
  element("dl", {}, rows.flatMap(([heading, text]) => [element("dt", {}, heading), element("dd", {}, text)]));

function eventRow({ time, warning, reason, message }) {
  return [clock(time), [element("span", { class: `tag ${warning ? "warning" : ""}` }, warning ? `Warning: ${reason}` : reason), " ", message]];
}

function showOutput(lines) {
  const output = byId("output");
  const text = lines?.join("\n") || "It has printed nothing.";
  byId("printed").hidden = !lines;
  if (output.textContent === text) return;
  const isAtEnd = output.scrollTop + output.clientHeight >= output.scrollHeight - 4;
  output.textContent = text;
  if (isAtEnd) output.scrollTop = output.scrollHeight;
}

export async function showServer() {
  const { server } = place();
  if (!server) return panel.close();
  const found = await get("server", { name: server }).catch((error) => {
    if (error.status !== 404) throw error;
    return { missing: error.message };
  });
  if (place().server !== server) return;
  byId("server-name").textContent = server.replace(/^default\//, "");
  if (!panel.open) panel.showModal();
  const { missing, facts, description, output } = found;
  redraw(byId("facts"), [missing, facts, description?.events], () => {
    if (missing) return element("p", { class: "empty" }, missing);
    const { events, annotations } = description;
    return [
      list(facts),
      element("h3", {}, "Events"),
      events.length ? list(events.map(eventRow)) : element("p", { class: "quiet" }, "None that is recent."),
      Object.keys(annotations).length > 0 && element("h3", {}, "Annotations"),
      list(Object.entries(annotations)),
    ];
  });
  showOutput(output);
}

panel.addEventListener("close", () => {
  if (place().server) location.hash = linkTo({ fleet: place().fleet }).slice(1) || "fleets";
});

panel.addEventListener("click", (event) => {
  if (event.target === panel && event.offsetX < 0) panel.close();
});
