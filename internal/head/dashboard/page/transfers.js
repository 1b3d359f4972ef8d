// The recent transfers, those that go on first.

import { badge } from "./badges.js";
import { byId, fill, make, setText } from "./dom.js";
import { bytes, count, duration, phrase } from "./format.js";
import { Listbox } from "./listbox.js";
import { drawPlot } from "./plot.js";
import { cluster, nameOf, store } from "./store.js";
import { passesFilter, toggle, view } from "./view.js";

/** @import {Transfer} from "./store.js" */

/** A transfer that has moved nothing for so many milliseconds is at rest. */
const rest = 2000;

/** @type {Listbox<[string, Transfer]>} */
const list = new Listbox("transfers", {
  key: ([key]) => key,
  choose: ([, transfer]) => toggle("owner", transfer.group),
  draw(row, [, transfer]) {
    const { flow, bytes_per_second: rate = 0 } = transfer;
    const route = make("span", "name", routeOf(transfer));
    route.title = route.textContent ?? "";
    fill(
      row,
      badge(transfer.group),
      route,
      make("span", "quiet", flow.kind),
      make("span", `backend backend-${flow.backend}`, flow.backend),
      make("span", "number", bytes(flow.bytes ?? 0)),
      idle(transfer) > rest ? make("span", "number quiet", `${duration(idle(transfer))} ago`) : make("b", "number", `${bytes(rate)}/s`),
      make("span", "reason bad", flow.failures ? count(flow.failures, "failure") : ""),
    );
  },
});

/** @param {Transfer} transfer */
function idle(transfer) {
  return (transfer.idle_nanos ?? 0) / 1e6;
}

/**
 * Rows that were ordered by exact size would keep changing places.
 * @param {Transfer} transfer
 */
function magnitude(transfer) {
  return String(transfer.flow.bytes ?? 0).length;
}

/** @param {Transfer} transfer */
function routeOf({ role, instance, rank = 0, node, flow }) {
  const own = `${role}${instance ? `/${instance}` : ""} ${rank} on ${node}`;
  const peer = flow.peer?.replace(/ rank (\d+) on node /, " $1 on ") ?? "a peer";
  return flow.sent ? `${own} → ${peer}` : `${peer} → ${own}`;
}

/** @param {Transfer} transfer */
function passes(transfer) {
  const { group, node, flow } = transfer;
  if (view.owner && group !== view.owner) return false;
  if (view.node && node !== view.node && !flow.peer?.endsWith(` on node ${view.node}`)) return false;
  return passesFilter(routeOf(transfer), nameOf(group), flow.backend, flow.kind);
}

export function drawTransfers() {
  drawPlot();
  const shown = [...store.transfers].filter(([, transfer]) => passes(transfer));
  list.show(shown.sort(([a, x], [b, y]) => Math.max(idle(x), rest) - Math.max(idle(y), rest) || magnitude(y) - magnitude(x) || a.localeCompare(b)));
  const { silent = 0, time_ms: known } = cluster() ?? {};
  const narrowed = (view.owner || view.node) && store.throughput.size > 0 && "of the selection; the plot is of all";
  setText(byId("transfers-note"), phrase(narrowed, silent && `no answer from ${count(silent, "node")}`));
  const none = store.transfers.size > 0 ? "No transfer matches." : "No weights, cache or collectives have moved in the last ten minutes.";
  setText(byId("transfers-empty"), shown.length > 0 || !known ? "" : none);
}
