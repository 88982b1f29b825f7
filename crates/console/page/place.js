// Where the page is. All of it is in the address, so that Back and a reload keep it.

import { element, fullName } from "./dom.js";

const THIS_MACHINE = "this machine";

/** The names of the clusters, or of this machine. A console that is started again may have others. */
export let sources = [];
export const hasSeveral = () => sources.length > 1;

export async function readSources() {
  sources = await (await fetch("api/sources", { signal: AbortSignal.timeout(10000) })).json();
}

/** A Fleet and a server, each `namespace/name` or null, and the name of their source. That is empty if it is not known. */
export function place() {
  const given = new URLSearchParams(location.hash.slice(1));
  const source = given.get("cluster") ?? (sources.length === 1 ? sources[0] : "");
  return { source, fleet: given.get("fleet"), server: given.get("server") };
}

export function linkTo({ source, fleet, server }) {
  const cluster = (fleet || server) && source !== THIS_MACHINE && source;
  return "#" + new URLSearchParams(Object.entries({ cluster, fleet, server }).filter(([, value]) => value));
}

export function serverLink(source, namespace, name) {
  const fleet = place().source === source && place().fleet;
  return element("a", { class: "name", href: linkTo({ source, fleet, server: fullName({ namespace, name }) }) }, name);
}

/** The cluster's name, where there are several. */
export const sourceTag = (source) => hasSeveral() && element("span", { class: "tag cluster" }, source);

export const viewOf = ({ source, fleet }) => JSON.stringify(fleet || (source && !sources.includes(source)) ? [source, fleet] : sources.toSorted());
let drawnView = null;

/** To be called once a view is drawn. The first time, it goes to where that view was left. */
export function restoreScroll() {
  const view = viewOf(place());
  if (view !== drawnView) scrollTo(0, Number(sessionStorage.getItem(view)));
  drawnView = view;
}

history.scrollRestoration = "manual";
addEventListener("scroll", () => viewOf(place()) === drawnView && sessionStorage.setItem(drawnView, scrollY));

/** Unlike a change of `location.hash`, this does not scroll. */
export function go(address) {
  history.pushState(null, "", address);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  go(link.getAttribute("href"));
});
