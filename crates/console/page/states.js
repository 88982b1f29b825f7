// How a state looks. Each kind has a letter as well as a colour.

import { element, number } from "./dom.js";

export const KINDS = {
  allocated: { letter: "A", name: "Allocated" },
  ready: { letter: "R", name: "Ready" },
  reserved: { letter: "V", name: "Reserved" },
  starting: { letter: "S", name: "Starting" },
  failed: { letter: "!", name: "Failed" },
  leaving: { letter: "×", name: "Shutdown" },
};

const KIND_OF = {
  Allocated: "allocated",
  Ready: "ready",
  Reserved: "reserved",
  Error: "failed",
  Unhealthy: "failed",
  Shutdown: "leaving",
  Unknown: "leaving",
  Gone: "leaving",
};

export const kindOf = (state) => KIND_OF[state] ?? "starting";

export function swatch(kind, look = "") {
  return element("span", { class: `tile ${kind} ${look}`, "aria-hidden": true }, KINDS[kind].letter);
}

export const total = (states) => Object.values(states).reduce((sum, count) => sum + count, 0);

export function inWords(states) {
  return Object.entries(states).map(([state, count]) => `${number(count)} ${state}`).join(", ") || "no servers";
}

// A bar of the states' shares, and their counts.
export function census(states) {
  const order = Object.keys(KINDS);
  const rows = Object.entries(states).sort(([a], [b]) => order.indexOf(kindOf(a)) - order.indexOf(kindOf(b)));
  const shares = rows.map(([state, count]) => {
    const share = element("span", { class: kindOf(state), "data-key": state });
    share.style.flexGrow = count;
    return share;
  });
  const counts = rows.map(([state, count]) => element("span", { "data-key": state }, swatch(kindOf(state)), `${number(count)} ${state}`));
  return [
    element("div", { class: "bar", "data-key": "bar", "aria-hidden": true }, shares),
    element("div", { class: "counts", "data-key": "counts" }, counts.length ? counts : "No servers"),
  ];
}
