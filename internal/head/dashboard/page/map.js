// The map: a card for each node, with a cell for each GPU.

import { badge, hueOf, lettersOf, stateLabel } from "./badges.js";
import { byId, explain, fill, make, setAttribute, setText } from "./dom.js";
import { count, number, phrase } from "./format.js";
import { cpusOf, describeGpu, describeNode, hardwareOf } from "./gpus.js";
import { Listbox } from "./listbox.js";
import { cluster, nameOf, store } from "./store.js";
import { adjust, passesFilter, toggle, view } from "./view.js";

/** @import {ClusterNode, Gpu} from "./store.js" */

/** With more nodes than this in view, the map is dense unless the user has chosen. */
const roomyNodes = 48;
const byName = new Intl.Collator("en", { numeric: true }).compare;

let dense = false;
let revealed = "";
/** @type {WeakMap<HTMLElement, {node: ClusterNode, look: string}>} What each card was last drawn from. */
const drawn = new WeakMap();
/** @type {{node: string, gpu: number}} What the pointer or the focus is on. */
let pointed = { node: "", gpu: -1 };

/** @type {Listbox<ClusterNode>} */
const map = new Listbox("map", {
  key: (node) => node.name,
  selected: (node) => node.name === view.node,
  draw: drawCard,
  choose(node, target) {
    const owner = dense ? null : target.closest("[data-owner]")?.getAttribute("data-owner");
    if (owner) toggle("owner", owner);
    else toggle("node", node.name);
  },
});

for (const type of ["pointerover", "focusin"]) {
  map.element.addEventListener(type, ({ target }) => {
    const cell = target instanceof Element && !dense ? target.closest(".gpus > *") : null;
    pointed = { node: map.optionOf(target)?.dataset.key ?? pointed.node, gpu: cell ? [...(cell.parentElement?.children ?? [])].indexOf(cell) : -1 };
    drawReadout();
  });
}
new ResizeObserver(reveal).observe(map.element); // The panel below also grows when its own answers come.
byId("dense").addEventListener("click", () => adjust({ dense: dense ? "off" : "on" }));

export function drawMap() {
  const all = [...store.nodes.values()];
  const nodes = all.filter(passes).sort((a, b) => byName(a.name, b.name));
  dense = view.dense ? view.dense === "on" : nodes.length > roomyNodes;
  map.element.classList.toggle("dense", dense);
  map.element.classList.toggle("focused", view.owner !== "" && nodes.some((node) => node.owners?.includes(view.owner)));
  setAttribute(byId("dense"), "aria-pressed", String(dense));
  map.show(nodes);
  reveal();

  const simulated = all.filter((node) => node.simulated).length;
  const shown = nodes.length < all.length ? `${number(nodes.length)} of ${count(all.length, "node")}` : count(all.length, "node");
  const which = simulated < all.filter((node) => node.gpus).length ? ` on ${count(simulated, "node")}` : "";
  setText(byId("map-note"), all.length === 0 ? "" : phrase(shown, simulated && `GPUs are simulated${which}`));
  if (all.length > 0) explain("map-empty", nodes.length > 0 ? "" : "No node matches the filter.");
  else if (cluster()?.time_ms) explain("map-empty", "No node has joined yet. Start one:", `muster-node --join ${cluster()?.head} --data-dir DIR`);
  else explain("map-empty", "Asking the leader…");
  byId("key-meters").hidden = dense || !all.some((node) => node.gpus?.some((gpu) => gpu.reading));
  byId("key-unlisted").hidden = !all.some((node) => node.gpus?.some((gpu) => gpu.shares?.some((share) => !share.owner)));
  drawReadout();
}

/** Scrolls a new selection into view, once the panel below has taken its room. Later ticks leave the scroll alone. */
function reveal() {
  if (!view.owner && !view.node) return;
  const selection = `${view.owner} ${view.node} ${map.element.clientHeight}`;
  if (selection === revealed || store.nodes.size === 0) return;
  revealed = selection;
  const cards = [...map.element.querySelectorAll(".node.lit, [aria-selected=true]")].filter((card) => card instanceof HTMLElement);
  const { scrollTop: top, clientHeight: height } = map.element;
  if (cards[0] && !cards.some((card) => card.offsetTop >= top && card.offsetTop + card.offsetHeight <= top + height)) {
    map.element.scrollTop = cards[0].offsetTop - 10;
  }
}

/** @param {ClusterNode} node */
function passes(node) {
  if (!view.filter) return true;
  return passesFilter(node.name, node.state, hardwareOf(node), node.gpus?.some((gpu) => gpu.fault) ? "fault" : "", ...(node.owners ?? []).map(nameOf));
}

function drawReadout() {
  const node = store.nodes.get(pointed.node);
  const gpu = node?.gpus?.[pointed.gpu];
  const hint = store.nodes.size > 0 ? "Point at a node, or walk the map with the arrow keys. Enter selects, Esc clears." : "";
  setText(byId("map-readout"), !node ? hint : gpu ? phrase(node.name, describeGpu(gpu)) : describeNode(node));
}

/**
 * @param {HTMLElement} card
 * @param {ClusterNode} node
 */
function drawCard(card, node) {
  const lit = node.owners?.includes(view.owner) ?? false;
  const look = [dense, lit && view.owner, ...(node.owners ?? []).map(lettersOf)].join();
  const last = drawn.get(card);
  if (last?.node === node && last.look === look) return;
  drawn.set(card, { node, look });

  card.className = `node ${node.state.toLowerCase()}${lit ? " lit" : ""}`;
  setAttribute(card, "aria-label", describeNode(node));
  const cells = node.gpus ? make("div", "gpus", ...node.gpus.map(cell)) : cpuCell(node);
  if (dense) return fill(card, cells);
  const title = make("div", "title", make("b", "", node.name), node.state === "ALIVE" ? "" : stateLabel(node.state));
  fill(card, title, cells, make("div", "facts", make("span", "", hardwareOf(node)), make("span", "", node.state === "DEAD" ? "" : cpusOf(node))));
}

/** @param {Gpu} gpu */
function cell(gpu) {
  const made = make("i", gpu.fault ? "gpu faulty" : "gpu");
  for (const { owner, amount } of gpu.shares ?? []) {
    const share = make("span", `share ${hueOf(owner)}${owner === view.owner ? " lit" : ""}`, dense || amount < 0.25 ? "" : lettersOf(owner));
    if (amount < 1) share.style.height = `${amount * 100}%`;
    if (owner) share.dataset.owner = owner;
    made.append(share);
  }
  if (!gpu.reading || dense) return made;
  const { utilization, memory_used: used } = gpu.reading;
  return make("div", "slot", made, meter(utilization), meter(used !== undefined && gpu.memory ? used / gpu.memory : undefined));
}

/** @param {ClusterNode} node */
function cpuCell(node) {
  const owners = dense ? [] : (node.owners ?? []).slice(0, 8).map(badge);
  return make("div", "cpus", ...owners, meter((node.cpus_held ?? 0) / (node.cpus ?? 1)));
}

/** @param {number | undefined} part from 0 to 1, if it is known */
function meter(part) {
  if (part === undefined) return make("span", "meter unknown");
  const made = make("span", "meter");
  made.style.setProperty("--part", `${Math.round(Math.min(part, 1) * 100)}%`);
  return made;
}
