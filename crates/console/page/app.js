// Asks for what the page shows, once a second and whenever the address changes.

import { byId, clock, get } from "./dom.js";
import { showFleet } from "./fleet.js";
import { showAttention, showFleets } from "./overview.js";
import { hasSeveral, place, readSources, restoreScroll, sources, viewOf } from "./place.js";
import { showRequests } from "./requests.js";
import { refreshSearch } from "./search.js";
import { refreshServer } from "./server.js";

const EVERY = 1000;
const LOST_AFTER = 3500;
let round = 0;
// The view that is on screen, and the time of its data.
let drawn = { view: null, time: null };
let watchdog;

/** A cluster that is out of reach fails the view only if there is no other in it. */
async function overviewOf(source, fleet, isAlone) {
  try {
    return { source, ...(await get(source, "overview", fleet ? { fleet } : {})) };
  } catch (error) {
    if (isAlone || !error.status) throw error;
    const lost = { severity: "critical", fleet: {}, title: "The cluster is out of reach", detail: error.message, servers: [] };
    return { source, isLost: true, attention: [lost], fleets: [], scalers: [], regions: [], notes: [] };
  }
}

function showHeading(shown, isLocal) {
  const heading = shown.join(", ") + (isLocal ? "" : " (read-only)");
  if (byId("source").textContent !== heading) byId("source").textContent = heading;
}

/** What is on screen is of another cluster or Fleet until the next answer has been drawn. */
function hideIfMoved() {
  const hasMoved = viewOf(place()) !== drawn.view;
  document.body.classList.toggle("moved", hasMoved);
  if (hasMoved) byId("source").textContent = "";
  return hasMoved;
}

async function show(isLatest) {
  await readSources();
  hideIfMoved();
  refreshServer();
  const { source, fleet } = place();
  const [namespace, name] = fleet?.split("/") ?? [];
  const shown = fleet || (source && !sources.includes(source)) ? [source] : sources;
  const asked = Promise.all(shown.map((one) => overviewOf(one, fleet, shown.length === 1))).finally(() => isLatest() && clearTimeout(watchdog));
  const [overviews, detail] = await Promise.all([asked, fleet && get(source, "fleet", { namespace, name })]);
  if (!isLatest()) return;
  const [first] = overviews;
  drawn = { view: viewOf(place()), time: overviews.find(({ time }) => time)?.time };
  hideIfMoved();
  document.title = [name, !first.local && (fleet || !hasSeveral()) && first.source, "muster"].filter(Boolean).join(" · ");
  showHeading(shown, first.local);
  byId("overview").hidden = Boolean(fleet);
  byId("fleet").hidden = !fleet;
  showAttention(overviews);
  if (fleet) showFleet(first, detail);
  else showFleets(overviews);
  showRequests(first);
  restoreScroll();
  refreshSearch();
}

/** The panel covers the header, so each has a notice. */
function showTrouble(what) {
  document.body.classList.toggle("stale", Boolean(what));
  const age = drawn.time && !hideIfMoved() ? `This is as it was at ${clock(drawn.time)}.` : "";
  const text = what ? `${what} ${age} Trying again.` : "";
  for (const notice of document.querySelectorAll(".notice.of-page")) {
    notice.hidden = !what;
    if (notice.textContent !== text) notice.textContent = text;
  }
}

async function refresh() {
  const own = ++round;
  const isLatest = () => own === round;
  const lost = "The connection to muster is lost.";
  if (drawn.view) hideIfMoved();
  clearTimeout(watchdog);
  watchdog = setTimeout(showTrouble, LOST_AFTER, lost);
  const error = await show(isLatest).catch((error) => error);
  if (!isLatest()) return;
  clearTimeout(watchdog);
  const why = error?.status === 503 ? `muster has lost the cluster ${error.source}: ${error.message}.` : `${error?.message}.`;
  showTrouble(error && (error.status ? why : lost));
  setTimeout(() => isLatest() && !document.hidden && refresh(), EVERY);
}

addEventListener("hashchange", refresh);
document.addEventListener("visibilitychange", refresh);
refresh();
