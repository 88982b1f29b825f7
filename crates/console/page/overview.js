// What needs attention, and each Fleet at a glance.

import { chart } from "./chart.js";
import { byId, element, fullName, isPointedAt, number, redraw, shortName } from "./dom.js";
import { hasSeveral, linkTo, place, serverLink, sourceTag } from "./place.js";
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
  const emptied = ({ name, namespace }) => `Region ${name} of namespace ${namespace} has weight 0, and takes no new matches.`;
  const remarks = ({ notes, regions }) => [...regions.filter(({ weight }) => !weight).map(emptied), ...notes];
  const notes = overviews.flatMap(({ source, ...rest }) => remarks(rest).map((note) => (hasSeveral() ? `${source}: ${note}` : note)));
  const isCalm = !concerns.length && overviews.some(({ fleets }) => fleets.length) && !fleet;
  redraw(byId("attention"), [concerns, notes, isCalm, fleet], () => [
    concerns.length > 0 && element("h2", {}, "Needs attention"),
    concerns.length > 0 && element("ul", { class: "concerns" }, concerns.map(concern)),
    isCalm && element("p", { class: "calm", "data-key": "calm" }, overviews.some(({ notes }) => notes.length) ? "✓ Nothing that is shown needs attention." : "✓ Nothing needs attention."),
    ...notes.map((note) => element("p", { class: "quiet", "data-key": note }, note)),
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
  const line = (heading, text, key = heading) => element("p", { "data-key": key }, element("span", { class: "quiet" }, `${heading} `), text);
  const failed = (fleet.failed ?? []).flatMap((name) => [serverLink(source, fleet.namespace, name), " "]);
  const builds = fleet.builds.map(({ name, isCurrent, servers }) =>
    line(isCurrent ? "Current build" : "Old build", `${name}: ${inWords(servers)}`, `build ${name}`),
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
      scalers.length ? scalers.map(({ name, reason }) => line("Scaler", reason, `scaler ${name}`)) : line("Scaler", mayLackScalers ? "not known" : "none"),
      isWide && fleet.rule && line("Rule", fleet.rule),
      isWide && builds,
      failed.length > 0 && line(`${number(fleet.failedInAll)} seen to fail lately`, failed, "failed"),
      tags.length > 0 &&
        element("div", { class: "counts", "data-key": "tags" }, tags.map((text) => element("span", { class: "tag", "data-key": text.replace(/[\d,.]+|s$/g, "") }, text))),
    ),
    element("div", {}, chart(history)),
  );
}

/** Fleets of one name stand side by side, in the order of their clusters. */
export function showFleets(overviews) {
  const advice = overviews[0].local ? "Add one to a file that muster local was given." : "Apply one, or look in other namespaces.";
  const lost = overviews.filter(({ isLost }) => isLost).length;
  const none = lost === overviews.length ? "No cluster can be reached." : lost ? "The clusters that can be reached have no Fleets." : `There are no Fleets yet. ${advice}`;
  const cards = overviews.flatMap((overview) => overview.fleets.map((fleet, position) => [fleet, overview, overview.histories[position]]));
  if (hasSeveral()) cards.sort(([a], [b]) => fullName(a).localeCompare(fullName(b)));
  const data = overviews.map(({ source, isLost, fleets, scalers, histories, mayLackScalers }) => [source, isLost, fleets, scalers, histories, mayLackScalers]);
  redraw(byId("fleets"), data, () =>
    cards.length ? cards.map((card) => summary(...card, false)) : element("p", { class: "empty" }, none),
  );
}
