// The plot of throughput: a line for each back end, over the last two minutes.

import { byId, fill, make, setAttribute, setText } from "./dom.js";
import { bytes } from "./format.js";
import { store } from "./store.js";

export function drawPlot() {
  const all = [...store.throughput.values()].sort((a, b) => a.backend.localeCompare(b.backend));
  byId("plot").hidden = all.length === 0;
  byId("plot").classList.toggle("single", all.length === 1);
  const peak = Math.max(1, ...all.flatMap((series) => series.bytes));
  const power = 10 ** Math.floor(Math.log10(peak));
  const top = power * ([1, 1.5, 2, 3, 4, 6, 8].find((step) => step * power >= peak) ?? 10);
  const latest = all.map(({ backend, bytes: seconds }) => `${backend} ${bytes(seconds.at(-1) ?? 0)}/s`);

  const paths = all.flatMap(({ backend, bytes: seconds }) => {
    const points = seconds.map((n, i) => `${(i / (seconds.length - 1)).toFixed(4)},${(1 - n / top).toFixed(4)}`).join(" ");
    return [path(`area backend backend-${backend}`, `M0,1 ${points} 1,1`), path(`line backend backend-${backend}`, `M${points}`)];
  });
  fill(byId("plot-lines"), ...paths);
  setAttribute(byId("plot-lines"), "aria-label", `Throughput of the cluster: now ${latest.join(", ")}; at most ${bytes(peak)}/s`);
  setText(byId("plot-top"), `${bytes(top)}/s`);
  setText(byId("plot-span"), `${all[0]?.bytes.length} s ago`);
  fill(byId("plot-key"), ...all.map(({ backend }, i) => make("span", `backend backend-${backend}`, latest[i] ?? "")));
}

/**
 * @param {string} className
 * @param {string} outline
 */
function path(className, outline) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", "path");
  made.setAttribute("class", className);
  made.setAttribute("d", outline);
  return made;
}
