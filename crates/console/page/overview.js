// What needs attention, and each Fleet at a glance.

import { chart } from "./chart.js";
import { byId, element, fullName, linkTo, number, place, redraw, serverLink, shortName } from "./dom.js";
import { census, inWords, total } from "./states.js";

const fleetLink = (fleet) => element("a", { href: linkTo({ fleet: fullName(fleet) }) }, shortName(fleet));

function concern({ severity, fleet, title, detail, servers }) {
  return element(
    "li",
    { class: `card ${severity}` },
    element("span", { class: "tag" }, severity === "critical" ? "Critical" : "Warning"),
    element("strong", {}, title),
    fleetLink(fleet),
    element("p", { class: "quiet" }, detail),
    servers.map((name) => serverLink(fleet.namespace, name)),
  );
}

export function showAttention({ attention, fleets, notes }) {
  const { fleet } = place();
  const concerns = attention.filter((one) => !fleet || fullName(one.fleet) === fleet);
  const isCalm = !concerns.length && fleets.length > 0 && !fleet;
  redraw(byId("attention"), [concerns, notes, isCalm, fleet], () => [
    concerns.length > 0 && element("h2", {}, "Needs attention"),
    concerns.length > 0 && element("ul", { class: "concerns" }, concerns.map(concern)),
    isCalm && element("p", { class: "calm" }, "✓ Nothing needs attention."),
    ...notes.map((note) => element("p", { class: "quiet" }, note)),
  ]);
}

export const scalersOf = (fleet, { scalers }) =>
  scalers.filter((scaler) => scaler.namespace === fleet.namespace && scaler.fleet === fleet.name);

// `isWide` is for the Fleet's own page, where it also has its builds and its rule.
export function summary(fleet, scalers, history, isWide) {
  const oldServers = fleet.builds.filter((build) => !build.isCurrent).reduce((sum, build) => sum + total(build.servers), 0);
  const draining = Object.keys(fleet.drainingNodes).length;
  const tags = [
    oldServers > 0 && `${number(oldServers)} of old builds`,
    draining > 0 && `${draining} draining ${draining === 1 ? "node" : "nodes"}`,
    fleet.emptyServers > 0 && `${number(fleet.emptyServers)} empty`,
  ].filter(Boolean);
  const line = (heading, text) => element("p", {}, element("span", { class: "quiet" }, `${heading} `), text);
  const builds = fleet.builds.map(({ name, isCurrent, servers }) =>
    line(isCurrent ? "Current build" : "Old build", `${name}: ${inWords(servers)}`),
  );
  return element(
    "article",
    { class: `card summary ${isWide ? "wide" : ""}` },
    element(
      "div",
      {},
      element(
        "div",
        { class: "heading" },
        isWide ? element("h1", {}, shortName(fleet)) : element("h2", {}, fleetLink(fleet)),
        fleet.desired !== null && element("span", { class: "quiet" }, `${number(fleet.desired)} wanted`),
      ),
      census(fleet.servers),
      scalers.length ? scalers.map(({ reason }) => line("Scaler", reason)) : line("Scaler", "none"),
      isWide && fleet.rule && line("Rule", fleet.rule),
      isWide && builds,
      tags.length > 0 && element("div", { class: "counts" }, tags.map((text) => element("span", { class: "tag" }, text))),
    ),
    element("div", {}, chart(history)),
  );
}

export function showFleets(overview) {
  const { fleets, scalers, histories, local } = overview;
  const advice = local ? "Add one to a file that muster local was given." : "Apply one, or look in other namespaces.";
  redraw(byId("fleets"), [fleets, scalers, histories], () =>
    fleets.length
      ? fleets.map((fleet, position) => summary(fleet, scalersOf(fleet, overview), histories[position], false))
      : element("p", { class: "empty" }, `There are no Fleets yet. ${advice}`),
  );
}
