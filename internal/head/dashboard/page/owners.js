// The three lists of owners: the map's legend, the queue, and the jobs and groups.

import { badge, stateLabel } from "./badges.js";
import { byId, explain, fill, make, setText } from "./dom.js";
import { count, duration, number, phrase } from "./format.js";
import { Listbox } from "./listbox.js";
import { cluster, now, store, titleOf } from "./store.js";
import { passesFilter, toggle, view } from "./view.js";

/** @import {Owner} from "./store.js" */

const maxLegend = 20;
const maxRows = 300;

/**
 * @param {string} id
 * @param {(owner: Owner) => Element[]} parts
 * @returns {Listbox<Owner>}
 */
function ownerList(id, parts) {
  return new Listbox(id, {
    key: (owner) => owner.id,
    selected: (owner) => owner.id === view.owner,
    choose: (owner) => toggle("owner", owner.id),
    draw: (row, owner) => fill(row, ...parts(owner)),
  });
}

const legend = ownerList("legend", (owner) => [badge(owner.id), make("span", "name", titleOf(owner)), make("span", "quiet", number(owner.gpus_held ?? 0))]);

const queue = ownerList("queue", (owner) => [
  make("span", "badge place", String(owner.place)),
  make("b", "name", titleOf(owner)),
  owner.infeasible ? make("span", "state bad", "infeasible") : stateLabel(owner.state),
  make("span", "facts", phrase(kindOf(owner), owner.gpus_wanted && count(owner.gpus_wanted, "GPU"), count(owner.bundles ?? 0, "bundle"), priorityOf(owner))),
  make("span", "age", duration(now() - (owner.created_ms ?? 0))),
  make("span", "reason", owner.reason ?? "The leader is about to look at it."),
]);

const jobs = ownerList("jobs", (owner) => [
  badge(owner.id),
  make("b", "name", titleOf(owner)),
  stateLabel(owner.state),
  make("span", "facts", factsOf(owner)),
  make("span", "age", owner.ended ? `${duration(now() - (owner.ended_ms ?? 0))} ago` : duration(now() - (owner.created_ms ?? 0))),
  make("span", "reason", owner.state === "SUCCEEDED" || owner.state === "STOPPED" ? "" : (owner.reason ?? "")),
]);

/** @param {Owner} owner */
function kindOf(owner) {
  return owner.job ? "job" : "group";
}

/** @param {Owner} owner */
function priorityOf(owner) {
  return owner.priority && `priority ${owner.priority}`;
}

/** @param {Owner} owner */
export function factsOf(owner) {
  const { workers = 0, ready = 0, restarts = 0, gpus_held: gpus = 0 } = owner;
  const ranks = owner.ended ? count(workers, "rank") : `${number(ready)}/${number(workers)} ready`;
  return phrase(kindOf(owner), gpus && count(gpus, "GPU"), workers && ranks, restarts && count(restarts, "restart"), priorityOf(owner));
}

export function drawOwners() {
  const here = view.node ? new Set(store.nodes.get(view.node)?.owners) : undefined;
  const all = [...store.owners.values()];
  const matching = all.filter((owner) => passesFilter(titleOf(owner), owner.id, owner.state));
  const { waiting = 0, placed = 0, time_ms: known = 0 } = cluster() ?? {};

  const holders = all.filter((owner) => owner.gpus_held).sort((a, b) => (b.gpus_held ?? 0) - (a.gpus_held ?? 0) || oldestFirst(a, b));
  legend.show(holders.filter((owner, i) => i < maxLegend || owner.id === view.owner));

  const queued = matching.filter((owner) => owner.place).sort((a, b) => (a.place ?? 0) - (b.place ?? 0));
  queue.show(queued);
  setText(byId("queue-note"), waiting === 0 ? "" : `${part(queued.length, waiting)} waiting`);
  setText(byId("queue-empty"), queued.length > 0 || !known ? "" : waiting > 0 ? "Nothing that waits matches the filter." : "Nothing is waiting.");

  const begun = here ? all.filter((owner) => here.has(owner.id)) : matching.filter((owner) => !(owner.place && owner.state === "PENDING"));
  const rows = begun.sort((a, b) => Number(!!a.ended) - Number(!!b.ended) || (b.ended_ms ?? 0) - (a.ended_ms ?? 0) || oldestFirst(b, a)).slice(0, maxRows);
  jobs.show(rows);
  const live = rows.filter((owner) => !owner.ended).length;
  setText(byId("jobs-note"), phrase(live && `${part(live, placed)} live`, rows.length > live && `${rows.length - live} ended`, here && `on ${view.node}`));
  if (rows.length > 0 || !known) explain("jobs-empty", "");
  else if (here) explain("jobs-empty", "Nothing runs on this node.");
  else if (view.filter) explain("jobs-empty", "No job or group matches the filter.");
  else explain("jobs-empty", "Nothing runs yet. Try:", "muster run --workers 2 -- hostname");
}

/**
 * @param {Owner} a
 * @param {Owner} b
 */
function oldestFirst(a, b) {
  return (a.created_ms ?? 0) - (b.created_ms ?? 0) || (a.id < b.id ? -1 : 1);
}

/**
 * @param {number} shown
 * @param {number} all
 */
function part(shown, all) {
  return shown < all ? `${number(shown)} of ${number(all)}` : number(shown);
}
