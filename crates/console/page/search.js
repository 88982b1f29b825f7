// Finds servers as their name, a label or a player's id is typed.

import { byId, element, get, redraw, serverLink } from "./dom.js";

const input = byId("search");
const results = byId("found");
let pause;

function result({ namespace, name, state, by }) {
  const link = serverLink(namespace, name);
  link.append(element("span", { class: "quiet" }, [state, by].filter(Boolean).join(" · ")));
  return link;
}

async function search() {
  const text = input.value.trim();
  const found = text ? await get("search", { text }).catch(() => null) : [];
  if (text !== input.value.trim()) return;
  results.hidden = !text;
  const nothing = found ? "No server has that name, label or player." : "The search got no answer.";
  redraw(results, [found, location.hash], () => (found?.length ? found.map(result) : element("p", { class: "quiet" }, nothing)));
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
  } else if (event.key === "Enter" && event.target === input && !results.hidden) {
    event.preventDefault();
    stops[1]?.click();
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
