// The panel for one server: what `muster describe` shows, and in local mode its output.

import { byId, clock, element, get, number, redraw } from "./dom.js";
import { go, hasSeveral, linkTo, place } from "./place.js";

const panel = byId("server");
// The server that the panel is for, with its cluster; whether it has been drawn; and whether it is being asked for.
let shown = { key: null };

const list = (rows) =>
  element("dl", {}, rows.flatMap(([heading, text]) => ["dt", "dd"].map((tag, n) => element(tag, { "data-key": heading }, n ? text : heading))));

function eventRow({ time, warning, reason, message }) {
  return [clock(time), [element("span", { class: `tag ${warning ? "warning" : ""}` }, warning ? `Warning: ${reason}` : reason), " ", message]];
}

function showOutput(transcript, opensAtError) {
  const output = byId("output");
  byId("printed").hidden = !transcript;
  if (!transcript) return;
  const { dropped, lines } = transcript;
  const isAtEnd = output.scrollTop + output.clientHeight >= output.scrollHeight - 4;
  const line = ({ text, isStderr }, n) => element("div", { "data-key": dropped + n, class: isStderr ? "err" : "out" }, text);
  redraw(output, [shown.key, transcript], () => [
    dropped > 0 && element("p", { class: "quiet" }, `${number(dropped)} earlier lines are not kept.`),
    !lines.length && element("p", { class: "quiet" }, "It has printed nothing."),
    ...lines.map(line),
  ]);
  if (isAtEnd || !shown.isDrawn) output.scrollTop = output.scrollHeight;
  if (!opensAtError) return;
  let error = [...output.querySelectorAll(".err")].at(-1);
  while (error?.previousElementSibling?.matches(".err")) error = error.previousElementSibling;
  byId("printed").scrollIntoView({ block: "end" });
  if (error) output.scrollTop += error.getBoundingClientRect().top - output.getBoundingClientRect().top;
}

/** It goes at its own pace, so that a slow cluster holds up nothing else. */
export async function refreshServer() {
  const { source, server } = place();
  const key = server && JSON.stringify([source, server]);
  if (key !== shown.key) {
    shown = { key };
    redraw(byId("facts"), null, () => []);
    byId("printed").hidden = byId("server-lost").hidden = true;
    byId("server-name").textContent = server ? server.replace(/^default\//, "") + (hasSeveral() ? ` in ${source}` : "") : "";
  }
  if (!server) return panel.close();
  if (!panel.open) panel.showModal();
  if (shown.isAsking) return;
  const own = Object.assign(shown, { isAsking: true });
  const found = await get(source, "server", { name: server }).catch((error) => (error.status === 404 ? { missing: error.message } : { error }));
  own.isAsking = false;
  if (own !== shown) return;
  const { error, missing, facts, description, output } = found;
  // The page's own notice tells of a loss that is not only this cluster's.
  byId("server-lost").hidden = !error?.status || document.body.classList.contains("stale");
  if (error) return void (byId("server-lost").textContent = `${source} is out of reach: ${error.message}.`);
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
  showOutput(output, !shown.isDrawn && /^(Unhealthy|Error)/.test(description?.ended?.how ?? description?.state));
  shown.isDrawn = true;
}

panel.addEventListener("close", () => {
  if (place().server && !panel.open) go(linkTo({ ...place(), server: null }));
});

panel.addEventListener("click", (event) => {
  if (event.target === panel && event.offsetX < 0) panel.close();
});
