// One Fleet: its nodes, with a tile for each server. Only nodes near the window get their tiles.

import { byId, element, fullName, linkTo, number, place, redraw } from "./dom.js";
import { scalersOf, summary } from "./overview.js";
import { KINDS, kindOf, swatch } from "./states.js";

// By the node's name: its card, the tiles that it has by server, and what it should show.
const nodes = new Map();
let shownFleet = null;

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

// Leaves `parent` with exactly these children, and moves none that is in its place.
function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

function drawTiles(node) {
  const namespace = shownFleet.split("/")[0];
  const tiles = new Map();
  for (const server of node.servers) {
    const [name] = server;
    const href = () => linkTo({ fleet: shownFleet, server: fullName({ namespace, name }) });
    const tile = node.tiles.get(name) ?? element("a", { href: href(), tabindex: -1 });
    drawTile(tile, server);
    tiles.set(name, tile);
  }
  node.tiles = tiles;
  arrange(node.grid, [...tiles.values()]);
  // Tab stops once at each node, and the arrows move within it.
  node.grid.firstChild.tabIndex = 0;
}

function newNode(name) {
  const heading = element("div", { class: "heading" });
  const grid = element("div", { class: "tiles", role: "group", "aria-label": `Servers on ${name || "no node"}` });
  const card = element("div", { class: "card node", "data-node": name }, heading, grid);
  nearWindow.observe(card);
  return { card, heading, grid, tiles: new Map(), isNear: false };
}

function drawNode({ name, isDraining, servers }) {
  const node = nodes.get(name) ?? newNode(name);
  nodes.set(name, node);
  node.servers = servers;
  node.card.classList.toggle("draining", isDraining);
  const allocated = servers.filter(([, state]) => state === "Allocated").length;
  redraw(node.heading, [isDraining, allocated, servers.length], () => [
    element("span", { class: "name" }, name || "No node yet", " ", isDraining && element("span", { class: "tag warning" }, "draining")),
    element("span", { class: "quiet" }, `${number(allocated)} of ${number(servers.length)} Allocated`),
  ]);
  if (node.isNear) drawTiles(node);
  return node.card;
}

export function showFleet(overview, { history, layout }) {
  const wanted = place().fleet;
  const present = new Set(layout.nodes.map((node) => node.name));
  for (const [name, node] of nodes) {
    if (wanted === shownFleet && present.has(name)) continue;
    nearWindow.unobserve(node.card);
    nodes.delete(name);
  }
  shownFleet = wanted;
  const fleet = overview.fleets.find((one) => fullName(one) === wanted);
  const scalers = fleet ? scalersOf(fleet, overview) : [];
  redraw(byId("summary"), [wanted, fleet, scalers, history], () =>
    fleet ? summary(fleet, scalers, history, true) : element("p", { class: "empty" }, `There is no Fleet ${wanted}.`),
  );
  arrange(byId("nodes"), layout.nodes.map(drawNode));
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
