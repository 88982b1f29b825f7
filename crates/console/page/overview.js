// What needs attention, and each Fleet at a glance.

import { chart } from "./chart.js";
import { byId, element, fullName, isPointedAt, number, redraw, shortName } from "./dom.js";
import { hasSeveral, linkTo, place, serverLink, sources, sourceTag } from "./place.js";
import { census, inWords, total } from "./states.js";

/** New concerns move all that is below them, so they wait this long for the pointer to leave a link. */
const LONGEST_HOLD = 4000;
let lastFree = 0;
let lastFleet = null;

const fleetLink = (source, fleet) => element("a", { href: linkTo({ source, fleet: fullName(fleet) }) }, shortName(fleet));

function concern({ source, severity, fleet, title, detail, servers }) {
  return element(
    "li",
    { class: `card ${severity}`, "data-key": `${source} ${fullName(fleet)} ${title.replace(/\d+/g, "")}` },
    element("span", { class: "tag" }, severity === "critical" ? "Critical" : "Warning"),
    element("strong", {}, title),
    sourceTag(source),
    " ",
    fleet.namespace && fleetLink(source, fleet),
    element("p", { class: "quiet" }, detail),
    servers.map((name) => serverLink(source, fleet.namespace, name)),
  );
}

export function showAttention(overviews) {
  const { fleet } = place();
  const isHeld = fleet === lastFleet && isPointedAt(document.querySelector("main"), "a, button");
  lastFleet = fleet;
  if (!isHeld) lastFree = Date.now();
  else if (Date.now() - lastFree < LONGEST_HOLD) return;
  const concerns = overviews
    .flatMap(({ source, attention }) => attention.map((one) => ({ source, ...one })))
    .filter((one) => !fleet || !one.fleet.namespace || fullName(one.fleet) === fleet)
    .sort((a, b) => a.severity.localeCompare(b.severity));
  const notes = overviews.flatMap(({ source, notes }) => notes.map((note) => (hasSeveral ? `${sources[source]}: ${note}` : note)));
  const isCalm = !concerns.length && overviews.some(({ fleets }) => fleets.length) && !fleet;
  redraw(byId("attention"), [concerns, notes, isCalm, fleet], () => [
    concerns.length > 0 && element("h2", {}, "Needs attention"),
    concerns.length > 0 && element("ul", { class: "concerns" }, concerns.map(concern)),
    isCalm && element("p", { class: "calm" }, notes.length ? "✓ Nothing that is shown needs attention." : "✓ Nothing needs attention."),
    ...notes.map((note) => element("p", { class: "quiet" }, note)),
  ]);
}

// `isWide` is for the Fleet's own page, where it also has its builds and its rule.
export function summary(fleet, { source, scalers: all, mayLackScalers }, history, isWide) {
  const scalers = all.filter((scaler) => scaler.namespace === fleet.namespace && scaler.fleet === (fleet.overflowOf ?? fleet.name));
  const oldServers = fleet.builds.filter((build) => !build.isCurrent).reduce((sum, build) => sum + total(build.servers), 0);
  const nodes = (all, state) => {
    const count = Object.keys(all).length;
    return count > 0 && `${count} ${state} ${count === 1 ? "node" : "nodes"}`;
  };
  const tags = [
    fleet.overflowOf && `overflow of ${fleet.overflowOf}`,
    oldServers > 0 && `${number(oldServers)} of old builds`,
    nodes(fleet.drainingNodes, "draining"),
    nodes(fleet.deadNodes, "dead"),
    fleet.emptyServers > 0 && `${number(fleet.emptyServers)} empty`,
  ].filter(Boolean);
  const line = (heading, text) => element("p", {}, element("span", { class: "quiet" }, `${heading} `), text);
  const builds = fleet.builds.map(({ name, isCurrent, servers }) =>
    line(isCurrent ? "Current build" : "Old build", `${name}: ${inWords(servers)}`),
  );
  return element(
    "article",
    { class: `card summary ${isWide ? "wide" : ""}`, "data-key": `${source} ${fullName(fleet)}` },
    element(
      "div",
      {},
      element(
        "div",
        { class: "heading" },
        isWide ? element("h1", {}, shortName(fleet)) : element("h2", {}, fleetLink(source, fleet), " ", sourceTag(source)),
        fleet.desired !== null && element("span", { class: "quiet" }, `${number(fleet.desired)} wanted`),
      ),
      census(fleet.servers),
      scalers.length ? scalers.map(({ reason }) => line("Scaler", reason)) : line("Scaler", mayLackScalers ? "not known" : "none"),
      isWide && fleet.rule && line("Rule", fleet.rule),
      isWide && builds,
      tags.length > 0 && element("div", { class: "counts" }, tags.map((text) => element("span", { class: "tag" }, text))),
    ),
    element("div", {}, chart(history)),
  );
}

/** Fleets of one name stand side by side, in the order of their clusters. */
export function showFleets(overviews) {
  const advice = overviews[0].local ? "Add one to a file that muster local was given." : "Apply one, or look in other namespaces.";
  const cards = overviews.flatMap((overview) => overview.fleets.map((fleet, position) => [fleet, overview, overview.histories[position]]));
  if (hasSeveral) cards.sort(([a], [b]) => fullName(a).localeCompare(fullName(b)));
  const data = overviews.map(({ fleets, scalers, histories, mayLackScalers }) => [fleets, scalers, histories, mayLackScalers]);
  redraw(byId("fleets"), data, () =>
    cards.length ? cards.map((card) => summary(...card, false)) : element("p", { class: "empty" }, `There are no Fleets yet. ${advice}`),
  );
}
