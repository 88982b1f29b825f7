// Asks for what the page shows, once a second and whenever the address changes.

import { byId, clock, get, place } from "./dom.js";
import { showFleet } from "./fleet.js";
import { showAttention, showFleets } from "./overview.js";
import { showRequests } from "./requests.js";
import "./search.js";
import { showServer } from "./server.js";

const EVERY = 1000;
let round = 0;
let lastHeard = null;
let lastFleet = null;

async function show(isLatest) {
  const { fleet } = place();
  const [namespace, name] = fleet?.split("/") ?? [];
  const [overview, detail] = await Promise.all([get("overview"), fleet && get("fleet", { namespace, name }), showServer()]);
  if (!isLatest()) return;
  document.title = name ? `${name} · muster` : "muster";
  byId("source").textContent = overview.local ? "this machine" : "cluster, read-only";
  byId("overview").hidden = Boolean(fleet);
  byId("fleet").hidden = !fleet;
  showAttention(overview);
  if (fleet) showFleet(overview, detail);
  else showFleets(overview);
  showRequests(overview);
  if (fleet !== lastFleet) scrollTo(0, 0);
  lastFleet = fleet;
}

function showTrouble(error) {
  const notice = byId("notice");
  notice.hidden = !error;
  document.body.classList.toggle("stale", Boolean(error));
  if (!error) return;
  const what = error.status ? `muster has lost the cluster: ${error.message}.` : "The connection to muster is lost.";
  const text = `${what} ${lastHeard ? `This is as it was at ${clock(lastHeard)}.` : ""} Trying again.`;
  if (notice.textContent !== text) notice.textContent = text;
}

async function refresh() {
  const own = ++round;
  const isLatest = () => own === round;
  const error = await show(isLatest).catch((error) => error);
  if (!isLatest()) return;
  if (!error) lastHeard = Date.now();
  showTrouble(error);
  setTimeout(() => isLatest() && !document.hidden && refresh(), EVERY);
}

addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
