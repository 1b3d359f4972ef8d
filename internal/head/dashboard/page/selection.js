// The stream about the selected owner or node.

import { follow } from "./api.js";
import { addLines, clearLog } from "./log.js";
import { view } from "./view.js";

/** @import {ClusterEvent, Owner} from "./store.js" */
/** @import {Line} from "./log.js" */

/**
 * @typedef {{label: string, state: string, node?: string, gpus?: number[], restarts?: number, reason?: string, failure?: string}} Rank
 * @typedef {{owner?: Owner, workers?: Rank[], all_workers?: number, events?: ClusterEvent[], trouble?: string}} Selected
 */

/** @type {Selected} A message has the fields that have changed. */
export let selected = {};

let subject = "";
let path = "";
let stop = () => {};

/**
 * Follows what the view now selects, or nothing.
 * @param {boolean} watching
 * @param {() => void} changed
 */
export function followSelection(watching, changed) {
  const { owner, node, worker } = view;
  const wanted = watching && owner + node ? `api/selection?${new URLSearchParams({ owner, node, worker })}` : "";
  if (subject !== `${owner} ${node}`) {
    subject = `${owner} ${node}`;
    selected = {};
    clearLog();
  }
  if (wanted === path) return;
  stop();
  path = wanted;
  if (!path) return;
  stop = follow(path, {
    /**
     * @param {Selected & {lines?: Line[], skipped?: boolean}} message
     * @param {boolean} first
     */
    message({ lines = [], skipped = false, ...change }, first) {
      if (first) clearLog();
      selected = { ...selected, ...(first && { trouble: "" }), ...change };
      addLines(lines, skipped);
      changed();
    },
    lost(cause) {
      if (cause) selected = { ...selected, trouble: cause };
      changed();
    },
  });
}
