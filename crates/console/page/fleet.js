// One Fleet: its nodes, with a tile for each server. Only nodes near the window get their tiles.

import { arrange, byId, element, fullName, isPointedAt, number, redraw } from "./dom.js";
import { summary } from "./overview.js";
import { linkTo, place } from "./place.js";
import { KINDS, kindOf, swatch } from "./states.js";

// By the node's name: its card, the tiles that it has by server, and what it should show.
const nodes = new Map();
let shownFleet = null;
let shownSource = null;
// The tile that last had the focus, with its node and its place there.
let focused = null;

const nearWindow = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      const node = nodes.get(target.dataset.node);
      if (node?.card !== target) continue;
      node.isNear = isIntersecting;
      if (isIntersecting) drawTiles(node);
    }
  },
  { rootMargin: "600px" },
);

function drawTile(tile, [name, state, fill, isOld, isTroubled]) {
  const kind = kindOf(state);
  const label = [name, state, fill !== null && `${fill}% full`, isOld && "old build", isTroubled && "needs attention"]
    .filter(Boolean)
    .join(", ");
  if (tile.title === label) return;
  tile.title = tile.ariaLabel = label;
  tile.className = `tile ${kind} ${isOld ? "old" : ""} ${isTroubled ? "troubled" : ""}`;
  tile.textContent = KINDS[kind].letter;
  tile.style.setProperty("--fill", `${fill ?? 0}%`);
}

function drawTiles(node) {
  const namespace = shownFleet.split("/")[0];
  const tiles = new Map();
  // Under the pointer, a server that is gone keeps its place.
  const kept = isPointedAt(node.grid) ? [...node.tiles.keys()].map((name) => [name, "Gone", null]) : [];
  for (const server of new Map([...kept, ...node.servers].map((server) => [server[0], server])).values()) {
    const [name] = server;
    const href = () => linkTo({ source: shownSource, fleet: shownFleet, server: fullName({ namespace, name }) });
    const tile = node.tiles.get(name) ?? element("a", { href: href(), tabindex: -1, "data-server": name });
    drawTile(tile, server);
    tiles.set(name, tile);
  }
  node.tiles = tiles;
  arrange(node.grid, [...tiles.values()]);
  // Tab stops once at each node, and the arrows move within it.
  if (node.grid.firstChild) node.grid.firstChild.tabIndex = 0;
}

function newNode(name) {
  const heading = element("div", { class: "heading" });
  const grid = element("div", { class: "tiles", role: "group", "aria-label": `Servers on ${name || "no node"}` });
  const card = element("div", { class: "card node", "data-node": name }, heading, grid);
  nearWindow.observe(card);
  return { card, heading, grid, tiles: new Map(), isNear: false };
}

function drawNode({ name, isDraining, isDead, servers }) {
  const node = nodes.get(name) ?? newNode(name);
  nodes.set(name, node);
  node.servers = servers;
  node.card.classList.toggle("draining", Boolean(isDraining || isDead));
  const trouble = (isDead && "dead") || (isDraining && "draining");
  const allocated = servers.filter(([, state]) => state === "Allocated").length;
  redraw(node.heading, [trouble, allocated, servers.length], () => [
    element("span", { class: "name" }, name || "No node yet", " ", trouble && element("span", { class: "tag warning" }, trouble)),
    element("span", { class: "quiet" }, `${number(allocated)} of ${number(servers.length)} Allocated`),
  ]);
  if (node.isNear) drawTiles(node);
  return node.card;
}

/** When the tile that had the focus has moved, the focus follows it. When it has ended, its neighbour takes it. */
function keepFocus() {
  if (!focused || focused.tile.isConnected || document.activeElement !== document.body) return;
  const { tile, home, position } = focused;
  const hasIt = (node) => node.servers.some(([name]) => name === tile.dataset.server);
  const node = [...nodes.values()].find(hasIt) ?? [nodes.get(home), ...nodes.values()].find((node) => node?.servers.length);
  if (!node) return;
  drawTiles(node);
  (node.tiles.get(tile.dataset.server) ?? node.grid.children[position] ?? node.grid.lastChild).focus({ preventScroll: true });
}

addEventListener("focusin", ({ target }) => {
  if (target.closest("dialog")) return;
  const position = [...target.parentElement.children].indexOf(target);
  focused = target.matches("a.tile") ? { tile: target, home: target.closest(".node").dataset.node, position } : null;
});

export function showFleet(overview, { history, layout }) {
  const wanted = place().fleet;
  const isSameFleet = wanted === shownFleet && overview.source === shownSource;
  // Under the pointer no card moves: one that is gone keeps its place, and a new one comes last.
  const kept = isSameFleet && isPointedAt(byId("nodes")) ? [...byId("nodes").children].map(({ dataset }) => ({ name: dataset.node, servers: [] })) : [];
  const present = new Map([...kept, ...layout.nodes.toSorted((a, b) => !a.name - !b.name)].map((node) => [node.name, node]));
  for (const [name, node] of nodes) {
    if (isSameFleet && present.has(name)) continue;
    nearWindow.unobserve(node.card);
    nodes.delete(name);
  }
  [shownFleet, shownSource] = [wanted, overview.source];
  const fleet = overview.fleets.find((one) => fullName(one) === wanted);
  redraw(byId("summary"), [wanted, shownSource, fleet, overview.scalers, history], () =>
    fleet ? summary(fleet, overview, history, true) : element("p", { class: "empty" }, `There is no Fleet ${wanted}.`),
  );
  arrange(byId("nodes"), [...present.values()].map(drawNode));
  if (isSameFleet) keepFocus();
  else focused = null;
  const leftOut = layout.serversLeftOut ? `${number(layout.serversLeftOut)} more servers are not drawn. Search finds them.` : "";
  byId("left-out").textContent = layout.nodes.length ? leftOut : "It has no servers.";
}

byId("nodes").addEventListener("keydown", (event) => {
  if (!event.target.matches(".tile")) return;
  const tiles = [...event.target.parentElement.children];
  const columns = getComputedStyle(event.target.parentElement).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (!step) return;
  event.preventDefault();
  tiles[tiles.indexOf(event.target) + step]?.focus();
});

byId("legend").append(
  ...Object.entries(KINDS).map(([kind, { name }]) => element("span", {}, swatch(kind), name)),
  element("span", {}, swatch("allocated", "half"), "half full"),
  element("span", {}, swatch("allocated", "old"), "old build"),
  element("span", {}, swatch("allocated", "troubled"), "needs attention"),
);
