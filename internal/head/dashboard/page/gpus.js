// What is said of a node and its GPUs, in words.

import { count, gibibytes, number, phrase } from "./format.js";
import { nameOf } from "./store.js";

/** @import {ClusterNode, Gpu} from "./store.js" */

/** @param {ClusterNode} node */
export function hardwareOf(node) {
  if (!node.gpus) return "no GPUs";
  return node.simulated ? count(node.gpus.length, "simulated GPU") : `${node.gpus.length} × ${node.model?.replace(/^NVIDIA /, "") ?? "GPU"}`;
}

/** @param {ClusterNode} node */
export function cpusOf(node) {
  return `${number(node.cpus_held ?? 0)}/${number(node.cpus ?? 0)} CPUs`;
}

/** @param {Gpu} gpu */
export function holdersOf(gpu) {
  return (gpu.shares ?? []).map((share) => nameOf(share.owner) + (share.amount < 1 ? ` (${number(share.amount)})` : "")).join(", ");
}

/**
 * A figure that the driver did not give is empty.
 * @param {Gpu} gpu
 */
export function readingsOf({ reading = {}, memory = 0 }) {
  return {
    use: reading.utilization === undefined ? "" : `${Math.round(reading.utilization * 100)}%`,
    memory: reading.memory_used === undefined ? "" : `${gibibytes(reading.memory_used)} / ${gibibytes(memory)} GiB`,
    heat: reading.celsius === undefined ? "" : `${Math.round(reading.celsius)} °C`,
    power: reading.watts === undefined ? "" : `${Math.round(reading.watts)} W`,
  };
}

/** @param {Gpu} gpu */
export function describeGpu(gpu) {
  const { use, memory, heat } = readingsOf(gpu);
  const state = gpu.fault ? `fault: ${gpu.fault}` : holdersOf(gpu) || "free";
  return phrase(`GPU ${gpu.index ?? 0}`, state, use && `${use} used`, memory, heat);
}

/** @param {ClusterNode} node */
export function describeNode(node) {
  if (node.state === "DEAD") return phrase(node.name, "dead", node.cause);
  /** @type {Map<string, number>} */
  const held = new Map();
  for (const gpu of node.gpus ?? []) {
    for (const share of gpu.shares ?? [{ owner: undefined, amount: 1 }]) {
      const name = gpu.shares ? nameOf(share.owner) : gpu.fault ? "faulty" : "free";
      held.set(name, (held.get(name) ?? 0) + share.amount);
    }
  }
  const holders = [...held].map(([name, amount]) => `${name} ${number(amount)}`).join(", ");
  return phrase(node.name, node.state === "DRAINING" && "draining", hardwareOf(node), holders, cpusOf(node));
}
