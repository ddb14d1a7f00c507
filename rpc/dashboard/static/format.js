// Numbers, times and payloads as text.

const plain = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number | string} [value] */
export const count = (value = 0) => plain.format(Number(value));

/** @param {number} value */
export const short = (value) => compact.format(value);

/** @param {number} n @param {string} noun */
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

/** @template T @param {T[]} all @param {(each: T) => unknown} [measure] Gives a number, one as text, or nothing for zero. */
export const sum = (all, measure = (each) => each) => all.reduce((total, each) => total + Number(measure(each) ?? 0), 0);

/** The rate over the last ten seconds. @param {number[]} seconds */
export const recentRate = (seconds) => sum(seconds.slice(-10)) / 10;

/** @param {number | string} [value] */
export function bytes(value = 0) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, Number(value))) / 10));
  return `${count((Number(value) / 1024 ** power).toFixed(1))} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.floor(ms / 1000);
  if (seconds < 1) {
    return `${Math.max(0, Math.round(ms))} ms`;
  }
  if (seconds < 60) {
    return `${seconds < 10 ? count((ms / 1000).toFixed(1)) : seconds} s`;
  }
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  const [large, small] = hours >= 24 ? [`${count(Math.floor(hours / 24))} d`, `${hours % 24} h`]
    : hours ? [`${hours} h`, `${minutes % 60} min`] : [`${minutes} min`, `${seconds % 60} s`];
  return small.startsWith("0") ? large : `${large} ${small}`;
}

/** The service's "5400s" becomes "1h30m", as the CLI takes it. @param {string} text */
export function span(text) {
  const seconds = Number.parseFloat(text);
  const parts = [[Math.floor(seconds / 3600), "h"], [Math.floor(seconds / 60) % 60, "m"], [Number((seconds % 60).toFixed(3)), "s"]];
  return parts.filter(([amount]) => amount).flat().join("");
}

/** @param {string} [time] */
export const since = (time = "") => duration(Date.now() - Date.parse(time));

/** In the browser's zone, as 2026-01-31T09:05:00.123. @param {string} time */
export function localTime(time) {
  const date = new Date(time);
  return Number.isNaN(date.getTime()) ? "" : new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, -1);
}

/** "NO_WORKER" and "noWorker" both become "No worker". @param {string} name */
export function words(name) {
  const spaced = name.replace(/([a-z])([A-Z])/g, "$1 $2").replaceAll("_", " ").toLowerCase();
  return spaced.charAt(0).toUpperCase() + spaced.slice(1);
}

/** @param {string | undefined} value Such as "JOB_STATE_DONE". @param {string} prefix */
export const enumWords = (value, prefix) => words(value?.replace(prefix, "") ?? "");

/** @param {string} text @param {number} length */
export const clip = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);

/** Keeps both ends, since names often differ only in the last. @param {string} text @param {number} length */
export const clipMiddle = (text, length) => (text.length > length ? `${text.slice(0, length / 2)}…${text.slice(-length / 2)}` : text);

/** @param {string} text */
export function isJSON(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Indents JSON token by token, since decoding it would round large numbers. Other text stays as it is. @param {string} text */
export function indented(text) {
  if (!isJSON(text)) {
    return text;
  }
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, 20))}`;
  return text.replace(/"(?:[^"\\]|\\.)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") {
      depth++;
      return token + line();
    }
    if (token === "}" || token === "]") {
      depth--;
      return line() + token;
    }
    return token === "," ? token + line() : token === ":" ? ": " : token.trim();
  });
}
