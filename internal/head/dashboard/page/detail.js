// The panel of the selection: a node's GPUs, or an owner's ranks beside its log.

import { badge, stateLabel } from "./badges.js";
import { byId, fill, make, reconcile, setText } from "./dom.js";
import { count, number, phrase, ranges } from "./format.js";
import { cpusOf, hardwareOf, holdersOf, readingsOf } from "./gpus.js";
import { Listbox } from "./listbox.js";
import { factsOf } from "./owners.js";
import { selected } from "./selection.js";
import { cluster, store, titleOf } from "./store.js";
import { adjust, view } from "./view.js";

/** @import {ClusterNode, Gpu} from "./store.js" */
/** @import {Rank} from "./selection.js" */

/** @type {Listbox<Rank & {key: string}>} */
const workers = new Listbox("workers", {
  key: (worker) => worker.key,
  selected: (worker) => worker.label === view.worker,
  choose: (worker) => adjust({ worker: view.worker === worker.label ? "" : worker.label }),
  draw(row, worker) {
    row.className = "worker";
    fill(
      row,
      make("b", "name", worker.label),
      stateLabel(worker.state),
      make("span", "name", worker.node ?? ""),
      make("span", "name", ranges(worker.gpus ?? [])),
      make("span", worker.restarts ? "number warning" : "number quiet", String(worker.restarts ?? 0)),
      make("span", "reason", reasonOf(worker)),
    );
  },
});

/** @param {Rank} worker */
function reasonOf({ reason = "", failure = "" }) {
  return reason && failure.startsWith(reason) ? failure : phrase(reason, failure && `last failure: ${failure}`);
}

export function drawDetail() {
  byId("detail").hidden = !view.owner && !view.node;
  byId("owner-detail").hidden = !selected.workers?.length && byId("log").hidden;
  byId("node-detail").hidden = !store.nodes.get(view.node)?.gpus;
  if (view.owner) drawOwner();
  else if (view.node) drawNode(store.nodes.get(view.node));
}

/** @param {{title: string, state?: string, note?: string, reason?: string}} heading */
function drawHeading({ title, state, note = "", reason = "" }) {
  fill(byId("detail-badge"), ...(view.owner ? [badge(view.owner)] : []));
  setText(byId("detail-title"), title);
  fill(byId("detail-state"), ...(state ? [stateLabel(state)] : []));
  setText(byId("detail-note"), note);
  setText(byId("detail-reason"), reason);
}

function drawOwner() {
  const owner = store.owners.get(view.owner) ?? selected.owner;
  const { workers: ranks = [], all_workers: all = 0, trouble } = selected;
  const part = all > ranks.length && `${number(ranks.length)} of ${count(all, "rank")} shown`;
  if (owner) drawHeading({ title: titleOf(owner), state: owner.state, note: phrase(factsOf(owner), part, owner.id), reason: trouble || owner.reason });
  else drawHeading({ title: view.owner, reason: trouble });

  // Two spawns of one kind have the same labels.
  workers.show(ranks.map((worker, i) => ({ ...worker, key: `${i} ${worker.label}` })));
  setText(byId("detail-empty"), selected.owner && byId("owner-detail").hidden ? "No actor runs in this group." : "");
  setText(byId("log-title"), view.worker ? `Log of ${view.worker}` : "Log");
  setText(byId("log-empty"), !byId("log").hidden || !selected.owner ? "" : owner?.ended ? "Nothing was printed." : "Nothing printed yet.");
}

/** @param {ClusterNode | undefined} node */
function drawNode(node) {
  setText(byId("detail-empty"), "");
  if (!node) return drawHeading({ title: view.node, reason: cluster()?.time_ms ? "The cluster has no node of this name." : "" });
  drawHeading({ title: node.name, state: node.state, note: phrase(hardwareOf(node), cpusOf(node), node.address), reason: node.cause });
  reconcile(
    byId("gpus"),
    node.gpus ?? [],
    (gpu) => String(gpu.index ?? 0),
    (row, gpu) => {
      const readings = Object.values(readingsOf(gpu)).map((text) => make("td", text ? "number" : "number quiet", text || "–"));
      const holders = gpu.shares
        ? make("td", "", ...gpu.shares.map((share) => badge(share.owner)), holdersOf(gpu))
        : make("td", "quiet", gpu.fault || node.state === "DEAD" ? "–" : "free");
      fill(row, make("td", "", String(gpu.index ?? 0)), holders, ...readings, health(node, gpu));
    },
    "tr",
  );
}

/**
 * @param {ClusterNode} node
 * @param {Gpu} gpu
 */
function health(node, gpu) {
  if (gpu.fault) return make("td", "bad", gpu.fault);
  return gpu.reading ? make("td", "good", "no fault") : make("td", "quiet", node.simulated ? "simulated" : "no reading");
}
