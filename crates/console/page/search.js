// Finds servers as their name, a label, a player's id, a state or an address is typed.

import { byId, clock, element, get, isPointedAt, number, redraw } from "./dom.js";
import { serverLink, sources, hasSeveral } from "./place.js";

const input = byId("search");
const results = byId("found");
let pause;
// The text that the results are for, and whether a refresh of them is under way.
let searched = null;
let isRefreshing = false;

function result({ source, namespace, name, state, hasEnded, time, by }) {
  const link = serverLink(source, namespace, name);
  const facts = [hasSeveral() && source, namespace, hasEnded ? `ended ${state}` : state, clock(time), by];
  link.append(element("span", { class: "quiet" }, facts.filter(Boolean).join(" · ")));
  return link;
}

/** Returns whether its results are shown, which they are not once the text has changed. */
async function search(isRefresh = false) {
  const text = input.value.trim();
  const asked = sources;
  const answers = await Promise.all(asked.map((source) => text && get(source, "search", { text }).catch(() => null)));
  if (text !== input.value.trim() || (isRefresh && (results.hidden || isPointedAt(results)))) return false;
  const found = answers
    .flatMap((answer, position) => answer?.found?.map((one) => ({ source: asked[position], ...one })) ?? [])
    .sort((a, b) => a.fit - b.fit || a.hasEnded - b.hasEnded || new Date(b.time) - new Date(a.time));
  const more = answers.reduce((sum, answer) => sum + (answer?.inAll ?? 0), 0) - found.length;
  const remarks = [
    more > 0 && `${number(more)} more fit. Type more to narrow them down.`,
    ...asked.filter((_, position) => !answers[position]).map((name) => `The search got no answer from ${name}.`),
    !found.length && answers.some(Boolean) && "No server has that name, label, player, state or address.",
  ].filter(Boolean);
  results.hidden = !text;
  searched = text;
  redraw(results, [found, remarks, location.hash], () => [...found.map(result), ...remarks.map((text) => element("p", { class: "quiet" }, text))]);
  return true;
}

export async function refreshSearch() {
  if (results.hidden || isRefreshing) return;
  isRefreshing = true;
  await search(true);
  isRefreshing = false;
}

async function openFirst() {
  clearTimeout(pause);
  if ((searched === input.value.trim() && !results.hidden) || (await search())) results.querySelector("a")?.click();
}

input.addEventListener("input", () => {
  clearTimeout(pause);
  pause = setTimeout(search, 150);
});

input.parentElement.addEventListener("keydown", (event) => {
  const stops = [input, ...results.querySelectorAll("a")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) {
    event.preventDefault();
    stops[stops.indexOf(event.target) + step]?.focus();
  } else if (event.key === "Enter" && event.target === input) {
    event.preventDefault();
    openFirst();
  } else if (event.key === "Escape") {
    results.hidden = true;
    input.focus();
  }
});

document.addEventListener("click", (event) => {
  if (event.target === input) search();
  else results.hidden = true;
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, textarea")) return;
  event.preventDefault();
  input.select();
  input.focus();
});
