// Small charts that stretch to their box. Their text is HTML, so that it does not stretch with them.
import { h } from "./dom.js";
import { count, short, sum } from "./format.js";

const usageDays = 31;

/** @param {number} most @returns {number} A round number at or above it. */
function ceiling(most) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(most, 1)));
  return unit * ([1, 1.5, 2, 3, 4, 5, 6, 8].find((step) => step * unit >= most) ?? 10);
}

/**
 * @param {{ title: string, now: Child, values: number[], from: string, to: string, tip: (i: number) => string, limit?: number, bars?: boolean }} chart
 */
function chart({ title, now, values, from, to, tip, limit, bars }) {
  const top = ceiling(Math.max(...values, (limit ?? 0) * 1.15));
  const y = (/** @type {number} */ value) => (100 - (100 * value) / top).toFixed(1);
  const line = values.map((value, i) => `${i ? "L" : "M"}${i},${y(value)}H${i + 1}`).join("");
  const shapes = bars
    ? h("path.bars", { d: values.map((value, i) => `M${i + 0.15},100V${y(value)}h0.7V100z`).join("") })
    : [h("path.area", { d: `${line}V100H0z` }), h("path.line", { d: line })];
  return h("figure.chart", { "aria-label": title },
    h("figcaption", {}, h("span", {}, title), h("strong", {}, now)),
    h("div.scale", {}, h("span", {}, short(top)), h("span", {}, "0")),
    h("div.plot", {},
      h("svg", { viewBox: `0 0 ${values.length} 100`, preserveAspectRatio: "none", "aria-hidden": "true" },
        shapes, values.map((_, i) => h("rect", { x: i, width: 1, height: 100 }, h("title", {}, tip(i))))),
      Boolean(limit) && h("span.limit", { style: `top: ${y(limit ?? 0)}%` }, `limit ${count(limit)}`)),
    h("div.span", {}, h("span", {}, from), h("span", {}, to)));
}

/** @param {string} title @param {Child} now @param {number[]} values One for each second, the latest last. @param {number} [limit] */
export function liveChart(title, now, values, limit) {
  const tip = (/** @type {number} */ i) => `${values.length - i} s ago: ${count(values[i])}`;
  return chart({ title, now, values, limit, tip, from: `${values.length / 60} min ago`, to: "now" });
}

/**
 * Draws the 31 UTC days that end today, and their total.
 * @template {{ day?: string }} Row
 * @param {string} title @param {Row[]} rows @param {(row: Row) => number | string | undefined} measure
 */
export function dailyChart(title, rows, measure) {
  const days = Array.from({ length: usageDays }, (_, i) => new Date(Date.now() - (usageDays - 1 - i) * 86_400_000).toISOString().slice(0, 10));
  const values = days.map((day) => sum(rows.filter((row) => row.day === day), measure));
  return chart({ title, now: `${count(sum(values))} in all`, values, bars: true, from: days[0], to: "today", tip: (i) => `${days[i]}: ${count(values[i])}` });
}

/** A bar of use against a limit. @param {string} label @param {number} used @param {number} limit @param {number} [mark] The share to stay under. */
export function gauge(label, used, limit, mark) {
  const share = limit ? used / limit : 0;
  const tone = !mark || share <= mark ? "busy" : share < 1 ? "warn" : "bad";
  return h(`div.gauge.${tone}`, { role: "meter", "aria-label": label, "aria-valuenow": used, "aria-valuemax": limit },
    h("span.fill", { style: `width: ${Math.min(100, 100 * share)}%` }),
    mark && h("span.mark", { style: `left: ${100 * mark}%` }, `${100 * mark}%`));
}

/** A figure against its limit, if it has one. @param {string} label @param {number} used @param {number} limit @param {(n: number) => string} format */
export const share = (label, used, limit, format) => h("div.share", {},
  h("span.faint", {}, label),
  h("div", {}, h("strong", {}, format(used)), limit ? ` of ${format(limit)}` : h("span.faint", {}, " · no limit")),
  limit > 0 && gauge(label, used, limit, 0.8));
