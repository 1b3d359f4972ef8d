// The selected owner's log.

import { byId, make } from "./dom.js";

/** @typedef {{label?: string, text: string, stderr?: boolean}} Line One with no label is a notice of Muster's own. */

const maxLines = 2000;
const log = byId("log");

export function clearLog() {
  log.replaceChildren();
  log.hidden = true;
}

/**
 * @param {Line[]} lines
 * @param {boolean} skipped Some came before them, and were not sent.
 */
export function addLines(lines, skipped) {
  if (lines.length === 0) return;
  log.hidden = false;
  if (skipped) log.append(draw({ text: "some lines are left out here" }));
  log.append(...lines.map(draw));
  for (let extra = log.childElementCount - maxLines; extra > 0; extra--) log.firstElementChild?.remove();
}

/** @param {Line} line */
function draw({ label, text, stderr }) {
  return label ? make("div", stderr ? "stderr" : "", make("span", "quiet", `[${label}] `), plain(text)) : make("div", "warning", `muster: ${text}`);
}

/**
 * Drops a terminal's colours, and the carriage return at a line's end. Other control characters are written out.
 * @param {string} text
 */
function plain(text) {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: They are what is looked for.
  return text.replace(/\u001b\[[\d;]*m|\r$/g, "");
}
