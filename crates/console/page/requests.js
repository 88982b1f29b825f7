// Local mode's recent requests, and the form that sends one.

import { byId, clock, element, isPointedAt, redraw } from "./dom.js";
import { place, serverLink } from "./place.js";

const body = byId("body");
const OUTCOMES = {
  waiting: ["starting", "waiting"],
  granted: ["ready", "granted"],
  replayed: ["allocated", "replayed"],
  no_server: ["warning", "no server"],
  abandoned: ["leaving", "caller left"],
};
// What has been typed, for each Fleet and for the overview.
const drafts = new Map();
let regions = [];
let shownFor;
// The id of the request that is under way, if one is.
let asking = null;

function placing({ cluster, ping, wanted, spillReason }) {
  const spill = wanted && `spilled from ${wanted}: ${spillReason.replaceAll("_", " ")}`;
  return [cluster && ` in ${cluster}`, ping !== null && `${ping} ms`, spill].filter(Boolean).join(", ");
}

function row({ id, time, namespace, selectors, outcome, server, why, ...placed }) {
  const [tone, words] = OUTCOMES[outcome] ?? ["failed", outcome.replace("_", " ")];
  return element(
    "div",
    { "data-key": id },
    element("span", { class: "quiet" }, clock(time)),
    element("span", { class: `tag ${tone}` }, words),
    element("div", {}, server ? serverLink(place().source, namespace, server) : why, placing(placed), element("p", { class: "quiet" }, selectors)),
  );
}

// A request for the Fleet that is shown, or else for the first. A region's Fleet is asked for where its policy is.
function example(fleets) {
  const [own, name] = place().fleet?.split("/") ?? [fleets[0]?.namespace ?? "default", fleets[0]?.name];
  const home = !place().fleet && regions.find(({ serversIn }) => serversIn === own)?.namespace;
  const selector = name ? `{"matchLabels": {"agones.dev/fleet": ${JSON.stringify(name)}}}` : "{}";
  const anywhere = home ? `  "multiClusterSetting": {"enabled": true},\n` : "";
  return `{\n  "namespace": ${JSON.stringify(home || own)},\n${anywhere}  "gameServerSelectors": [\n    ${selector}\n  ]\n}`;
}

export function showRequests(overview) {
  const { local, fleets } = overview;
  byId("local").hidden = !local;
  if (!local) return;
  regions = overview.regions;
  byId("ask").hidden = !local.canAllocate;
  byId("with-pings").hidden = !regions.length;
  byId("pings").placeholder = regions.map(({ name }, position) => `${name}=${20 + 60 * position}`).join(", ");
  if (shownFor !== place().fleet && !asking) byId("answer").replaceChildren();
  shownFor = place().fleet;
  const wanted = drafts.get(shownFor) ?? example(fleets);
  if (body.value !== wanted) body.value = wanted;
  const list = byId("requests");
  const isInUse = isPointedAt(list, "[data-key]");
  byId("paused").hidden = !isInUse;
  if (isInUse) return;
  redraw(list, [local.requests, shownFor], () =>
    local.requests.length ? local.requests.map(row) : element("p", { class: "empty" }, "No request has come yet."),
  );
}

async function allocate(id) {
  const [request, pings] = [body.value, byId("pings").value.trim()];
  const prefer = [byId("wait").value && `wait=${byId("wait").value}`, byId("strict").checked && "handling=strict"].filter(Boolean).join(", ");
  const headers = { prefer, "x-request-id": id, ...(pings && { "muster-latencies": pings }) };
  const reply = await fetch("api/allocate", { method: "POST", body: request, headers });
  if (reply.status === 204) return ["Cancelled. No server was taken."];
  const answer = await reply.json();
  if (!answer.gameServerName) {
    const causes = (answer.details ?? []).flatMap(({ metadata }) => [metadata.cluster, metadata.summary, metadata.hint]).filter(Boolean);
    return [`Refused: ${causes.join(": ") || answer.message || "no server fits"}`];
  }
  const address = [answer.address, answer.ports[0]?.port].filter(Boolean).join(":");
  const [asked, cluster] = [JSON.parse(request.trim() || "{}").namespace || "default", reply.headers.get("muster-cluster")];
  const namespace = regions.find(({ name, namespace }) => name === cluster && namespace === asked)?.serversIn ?? asked;
  return ["Granted ", serverLink(place().source, namespace, answer.gameServerName), `${cluster ? ` in ${cluster}` : ""} at ${address}`];
}

body.addEventListener("input", () => drafts.set(shownFor, body.value));

// One press is one request, however long it is held and however often it bounces.
byId("ask").addEventListener("keydown", (event) => event.repeat && event.target !== body && ["Enter", " "].includes(event.key) && event.preventDefault());
byId("allocate").addEventListener("click", (event) => event.detail > 1 && event.preventDefault());

// The request's own answer says whether it was too late.
byId("cancel").addEventListener("click", (event) => {
  if (asking && event.detail <= 1) fetch("api/cancel", { method: "POST", headers: { "x-request-id": asking } }).catch(() => {});
});

byId("ask").addEventListener("submit", async (event) => {
  event.preventDefault();
  if (asking) return;
  asking = `page-${crypto.getRandomValues(new Uint32Array(1))}`;
  byId("answer").textContent = "Asking…";
  byId("allocate").ariaDisabled = true;
  byId("cancel").disabled = false;
  byId("answer").replaceChildren(...(await allocate(asking).catch((error) => [`It got no answer: ${error.message}`])));
  if (document.activeElement === byId("cancel")) byId("allocate").focus();
  byId("allocate").ariaDisabled = false;
  byId("cancel").disabled = true;
  asking = null;
});
