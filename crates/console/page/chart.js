// A Fleet's size, Ready servers and grants over the last half hour, or since muster started.

import { element, number } from "./dom.js";

const SHORTEST_SPAN = 60;

export function chart(points) {
  if (!points) return [];
  if (points.length < 2) return [element("p", { class: "quiet" }, "Its history starts in a few seconds.")];
  const end = points.at(-1).time;
  const span = Math.max(end - points[0].time, SHORTEST_SPAN);
  const most = (field) => Math.max(1, ...points.map((point) => point[field]));
  const [largest, busiest] = [most("size"), most("grants")];
  const x = (point) => 100 - ((end - point.time) * 100) / span;
  const line = (field) => "M" + points.map((point) => `${x(point)} ${100 - (point[field] * 96) / largest}`).join("L");
  const bars = points.slice(1).map((point, before) => {
    const width = (x(point) - x(points[before])) * 0.8;
    return `M${x(point)} 100v${(-point.grants * 70) / busiest}h${-width}V100z`;
  });
  const grants = points.reduce((sum, point) => sum + point.grants, 0);
  const period = `last ${Math.round(span / 60)} min`;
  const label = `In the ${period}: at most ${largest} servers, and ${grants} grants`;
  return [
    element(
      "svg",
      { class: "chart", viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": label },
      element("path", { class: "grants", d: bars.join("") }),
      element("path", { class: "size", d: line("size") }),
      element("path", { class: "ready", d: line("ready") }),
    ),
    element(
      "div",
      { class: "legend" },
      element("span", { class: "key" }, `size, up to ${number(largest)}`),
      element("span", { class: "key ready" }, "Ready"),
      element("span", { class: "key grants" }, `${number(grants)} ${grants === 1 ? "grant" : "grants"}`),
      element("span", {}, period),
    ),
  ];
}
