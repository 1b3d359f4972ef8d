// The colour and letters of each owner. There are few colours that can be told apart, so the letters settle it.

import { make } from "./dom.js";
import { store } from "./store.js";

/** As many as theme.css has. */
const hues = 10;

/** @type {Map<string, number>} An owner keeps its slot for as long as it is listed and live. */
const slots = new Map();

/** Gives each live owner that lacks a slot the lowest free one. */
export function assignBadges() {
  for (const id of slots.keys()) {
    if (store.owners.get(id)?.ended ?? !store.owners.has(id)) slots.delete(id);
  }
  const taken = new Set(slots.values());
  const newcomers = [...store.owners.values()].filter((owner) => !owner.ended && !(owner.place && owner.state === "PENDING") && !slots.has(owner.id));
  let slot = 0;
  for (const owner of newcomers.sort((a, b) => (a.created_ms ?? 0) - (b.created_ms ?? 0))) {
    while (taken.has(slot)) slot++;
    slots.set(owner.id, slot++);
  }
}

/**
 * Returns class names. Every other lap of the colours is round, for the dense map, which has no room for letters.
 * @param {string | undefined} id
 */
export function hueOf(id) {
  const slot = slots.get(id ?? "");
  return slot === undefined ? "unlisted" : `hue-${slot % hues}${Math.floor(slot / hues) % 2 ? " round" : ""}`;
}

/**
 * A to Z, then AA and so on.
 * @param {string | undefined} id
 */
export function lettersOf(id) {
  let letters = "";
  for (let n = slots.get(id ?? "") ?? -1; n >= 0; n = Math.floor(n / 26) - 1) letters = String.fromCharCode(65 + (n % 26)) + letters;
  return letters;
}

/** @param {string | undefined} id */
export function badge(id) {
  return make("span", lettersOf(id) ? `badge ${hueOf(id)}` : "badge blank", lettersOf(id));
}

/** @type {Record<string, string>} */
const tones = {
  ALIVE: "good",
  CREATED: "good",
  RUNNING: "good",
  READY: "good",
  DEGRADED: "warning",
  DRAINING: "warning",
  PENDING: "warning",
  RESCHEDULING: "warning",
  WAITING: "warning",
  DEAD: "bad",
  FAILED: "bad",
  LOST: "bad",
};

/** @param {string} state */
export function stateLabel(state) {
  return make("span", `state ${tones[state] ?? "quiet"}`, state.toLowerCase());
}
