// Numbers, sizes and times as people read them.

const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 4 });

/** @param {number} n */
export function number(n) {
  return numbers.format(n);
}

/**
 * @param {number} n
 * @param {string} noun
 */
export function count(n, noun) {
  return `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
}

/**
 * Writes 0,1,2,5 as 0–2,5.
 * @param {number[]} indices ascending
 */
export function ranges(indices) {
  /** @type {number[][]} */
  const runs = [];
  for (const index of indices) {
    const run = runs.at(-1);
    if (run?.at(-1) === index - 1) run.push(index);
    else runs.push([index]);
  }
  return runs.map((run) => (run.length > 2 ? `${run[0]}–${run.at(-1)}` : run.join())).join();
}

/**
 * Amounts that move are in powers of ten, as links are rated.
 * @param {number} n
 */
export function bytes(n) {
  const units = ["B", "kB", "MB", "GB", "TB", "PB"];
  const rounded = Number(n.toPrecision(3));
  const power = Math.min(Math.floor(Math.log10(Math.max(rounded, 1)) / 3), units.length - 1);
  return `${power === 0 ? Math.round(rounded) : Number((rounded / 1000 ** power).toPrecision(3))} ${units[power]}`;
}

/** @param {number} n bytes */
export function gibibytes(n) {
  return (n / 2 ** 30).toFixed(1);
}

/** @param {number} ms */
export function duration(ms) {
  const minutes = Math.floor(Math.max(ms, 0) / 60_000);
  if (minutes < 1) return `${Math.floor(Math.max(ms, 0) / 1000)}s`;
  if (minutes < 60) return `${minutes}m`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)}h ${minutes % 60}m` : `${Math.floor(minutes / 1440)}d`;
}

/**
 * The time of day, or the date if that is not today.
 * @param {Date} time
 */
export function clock(time) {
  const today = time.toDateString() === new Date().toDateString();
  return today ? time.toLocaleTimeString("en-GB") : time.toLocaleDateString("en", { month: "short", day: "numeric" });
}

/** @param {...(string | number | false | undefined)} parts Those that are empty, zero or false are left out. */
export function phrase(...parts) {
  return parts.filter(Boolean).join(" · ");
}
