// What the head has said of the cluster. A row is replaced when it changes, and never edited. Fields that are zero are left out.

/**
 * @typedef {{head: string, leader?: string, trouble?: string, time_ms?: number, interval_ms?: number, waiting?: number, placed?: number,
 *   silent?: number}} Cluster
 * @typedef {{owner?: string, amount: number}} Share
 * @typedef {{utilization?: number, memory_used?: number, celsius?: number, watts?: number}} Reading
 * @typedef {{index?: number, memory?: number, fault?: string, shares?: Share[], reading?: Reading}} Gpu
 * @typedef {{name: string, state: string, cause?: string, address?: string, model?: string, simulated?: boolean,
 *   cpus?: number, cpus_held?: number, gpus?: Gpu[], owners?: string[]}} ClusterNode
 * @typedef {{id: string, name: string, namespace: string, job?: boolean, state: string, reason?: string, infeasible?: boolean,
 *   priority?: number, place?: number, gpus_wanted?: number, gpus_held?: number, bundles?: number, workers?: number, ready?: number,
 *   restarts?: number, created_ms?: number, ended?: boolean, ended_ms?: number}} Owner
 * @typedef {{serial: number, time: string, severity: string, subject: string, id?: string, node?: string, message: string}} ClusterEvent
 * @typedef {{backend: string, kind: string, sent?: boolean, peer?: string, bytes?: number, failures?: number}} Flow
 * @typedef {{group: string, role: string, instance?: number, rank?: number, node: string, flow: Flow, idle_nanos?: number,
 *   bytes_per_second?: number}} Transfer
 * @typedef {{backend: string, bytes: number[]}} Throughput
 */

export const store = {
  /** @type {Map<string, Cluster>} It has one row. */
  cluster: new Map(),
  /** @type {Map<string, ClusterNode>} */
  nodes: new Map(),
  /** @type {Map<string, Owner>} */
  owners: new Map(),
  /** @type {Map<string, ClusterEvent>} */
  events: new Map(),
  /** @type {Map<string, Transfer>} */
  transfers: new Map(),
  /** @type {Map<string, Throughput>} */
  throughput: new Map(),
};

/** @typedef {Partial<Record<keyof typeof store, Record<string, object | null>>>} Changes */

/** @type {Set<string>} The tables that the present stream has sent. Until it has, those of the last one are shown. */
const current = new Set();

/**
 * @param {Changes} changes
 * @param {boolean} first
 */
export function apply(changes, first) {
  if (first) current.clear();
  for (const name of /** @type {(keyof typeof store)[]} */ (Object.keys(store))) {
    const rows = changes[name];
    if (!rows) continue;
    /** @type {Map<string, object>} */
    const table = store[name];
    if (!current.has(name)) table.clear();
    current.add(name);
    for (const [key, row] of Object.entries(rows)) {
      if (row) table.set(key, row);
      else table.delete(key);
    }
  }
}

export function cluster() {
  return store.cluster.get("");
}

/** The head's time, by which ages are reckoned: the browser's clock may differ. */
export function now() {
  return cluster()?.time_ms ?? Date.now();
}

/** @param {Owner} owner */
export function titleOf(owner) {
  const name = owner.name === owner.id ? owner.id.slice(0, 12) : owner.name;
  return owner.namespace === "default" ? name : `${owner.namespace}/${name}`;
}

/** @param {string | undefined} id */
export function nameOf(id) {
  const owner = store.owners.get(id ?? "");
  return owner ? titleOf(owner) : "others";
}
