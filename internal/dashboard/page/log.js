// The selected owner's log. It follows the end unless the user has scrolled away from it.

import { byId, make } from "./dom.js";

/** @typedef {{label: string, text: string, stderr?: boolean}} Line */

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
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 24;
  log.hidden = false;
  if (skipped) log.append(make("div", "quiet", "… lines are left out here"));
  log.append(...lines.map((line) => make("div", line.stderr ? "stderr" : "", make("span", "quiet", `[${line.label}] `), plain(line.text))));
  for (let extra = log.childElementCount - maxLines; extra > 0; extra--) log.firstElementChild?.remove();
  if (atEnd) log.scrollTop = log.scrollHeight;
}

/**
 * Drops a terminal's colours, and the carriage return at a line's end. Other control characters are written out.
 * @param {string} text
 */
function plain(text) {
  // biome-ignore lint/suspicious/noControlCharactersInRegex: They are what is looked for.
  return text.replace(/\u001b\[[\d;]*m|\r$/g, "");
}
