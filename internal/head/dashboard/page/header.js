// The cluster's totals, and whether what is shown is current.

import { byId, fill, make, setAttribute, setText } from "./dom.js";
import { clock, duration, number } from "./format.js";
import { cluster, store } from "./store.js";

/** @param {string | undefined} lost is set while the head does not answer, perhaps with a cause. */
export function drawHeader(lost) {
  const { head, leader, trouble, time_ms: time, interval_ms: interval = 0 } = cluster() ?? {};
  const since = time ? ` This is the cluster as of ${clock(new Date(time))}.` : "";
  const alarm = lost === undefined ? trouble : `Lost the head${head ? ` at ${head}` : ""}${lost ? `: ${lost}` : ""}.`;
  setText(byId("trouble"), alarm ? `${alarm} Trying again.${since}` : "");
  byId("app").classList.toggle("stale", !!alarm);

  const live = interval > 2000 ? `live, every ${duration(interval)}` : "live";
  const pulse = alarm ? make("span", "state bad", "not live") : make("span", time ? "state good" : "state quiet", time ? live : "connecting");
  fill(byId("pulse"), pulse);
  setAttribute(byId("pulse"), "title", head ? `Head ${head}${leader === head ? ", which leads" : leader ? `; ${leader} leads` : ""}` : "");
  fill(byId("totals"), ...(time ? totals() : []));
}

function totals() {
  const nodes = [...store.nodes.values()];
  const live = nodes.filter((node) => node.state !== "DEAD");
  const gpus = live.flatMap((node) => node.gpus ?? []);
  const open = live.flatMap((node) => (node.state === "ALIVE" && node.gpus) || []);
  const held = gpus.filter((gpu) => gpu.shares).length;
  /** @type {[string, number, string?][]} Those with a tone are shown only if there are any. */
  const figures = [
    [nodes.length === 1 ? "node" : "nodes", nodes.length],
    ["draining", live.filter((node) => node.state === "DRAINING").length, "warning"],
    ["dead", nodes.length - live.length, "bad"],
    [held === 1 ? "GPU held" : "GPUs held", held],
    ["free", open.filter((gpu) => !gpu.shares && !gpu.fault).length],
    ["faulty", gpus.filter((gpu) => gpu.fault).length, "bad"],
    ["waiting", cluster()?.waiting ?? 0, "warning"],
  ];
  return figures.filter(([, n, tone]) => n > 0 || !tone).map(([name, n, tone]) => make("div", tone, make("dt", "", name), make("dd", "", number(n))));
}
