// Controls that filter a page. Each keeps its value in the address, and no drawing touches what is typed in it.
import { h } from "./dom.js";
import { isInstant, momentHint, parseMoment, showMoment } from "./moments.js";
import { changed, go, here, href, LinkError, requireOneOf } from "./route.js";

/** @import { Query } from "./route.js" */
/** @import { Edge } from "./moments.js" */

/** The spans that end now, in minutes, by their names in the address. @type {Map<string, [label: string, minutes: number]>} */
const recentSpans = new Map([["15m", ["Last 15 min", 15]], ["1h", ["Last hour", 60]], ["1d", ["Last day", 1440]], ["7d", ["Last week", 10_080]]]);
/** @type {Record<string, Edge | undefined>} */
const edges = { from: "start", to: "end" };

export const timeParams = ["from", "to", "last"];

let isApplyingField = false;

/** @param {string} name */
const param = (name) => here().params.get(name) ?? "";

/** @param {string} name */
const textOf = (name) => (edges[name] ? showMoment(param(name), edges[name]) : param(name));

// Back, a link or a chip may have changed what the fields stand for.
addEventListener("hashchange", () => {
  const fields = /** @type {NodeListOf<HTMLInputElement>} */ (document.querySelectorAll(".filters input"));
  for (const field of isApplyingField ? [] : fields) {
    field.value = textOf(field.name);
    field.setCustomValidity("");
  }
});

/** A new filter begins at the first page. @param {Query} changes */
const apply = (changes) => go(changed({ ...changes, page: "" }));

/** @param {Query} changes */
function applyField(changes) {
  isApplyingField = true;
  apply(changes);
  isApplyingField = false;
}

/** @param {...Child} controls */
export const filterBar = (...controls) => h("div.filters", { role: "search" }, controls);

/** @param {string} name @param {string} label @param {string} [shortcut] */
export function textFilter(name, label, shortcut) {
  const onchange = (/** @type {{ target: HTMLInputElement }} */ { target }) => applyField({ [name]: target.value.trim() });
  return h("input", { name, value: textOf(name), placeholder: label, "aria-label": label, autocomplete: "off", "data-key": name, "data-shortcut": shortcut, onchange });
}

/** @param {"from" | "to"} name @param {string} label */
function momentFilter(name, label) {
  /** @param {{ target: HTMLInputElement }} event */
  function onchange({ target }) {
    try {
      applyField({ [name]: target.value.trim() && parseMoment(target.value, edges[name] ?? "start"), last: "" });
      target.setCustomValidity("");
    } catch {
      target.setCustomValidity(momentHint);
    }
  }
  return h("label.check", {}, label, h("input", { name, value: textOf(name), placeholder: "YYYY-MM-DD hh:mm", autocomplete: "off", onchange }));
}

/** @param {string} label @param {Tone} tone @param {boolean} isPressed @param {() => Query} changes Reads the address as it is at the click. */
export const chip = (label, tone, isPressed, changes) =>
  h(`button.chip.${tone}`, { type: "button", "aria-pressed": String(isPressed), onclick: () => apply(changes()) }, label);

/** @param {string} label That of its first field. @param {...Child} more */
export function timeFilter(label, ...more) {
  const recent = [...recentSpans].map(([span, [text]]) =>
    chip(text, "busy", param("last") === span, () => ({ last: param("last") === span ? "" : span, from: "", to: "" })));
  return h("div.chips", { role: "group", "aria-label": "Time" },
    momentFilter("from", label), momentFilter("to", "to"), recent, more, h("span.problem", {}, `That time is not applied. ${momentHint}`));
}

/** The instants that a time filter stands for now. @param {URLSearchParams} params */
export function timeRange(params) {
  const [from, to, last] = timeParams.map((name) => params.get(name) || undefined);
  const slip = [from, to].find((instant) => instant && !isInstant(instant));
  if (slip) {
    throw new LinkError(`“${slip}” is not a time such as 2026-01-31T11:45:00Z.`);
  }
  if (last) {
    requireOneOf("a recent span", last, [...recentSpans.keys()]);
  }
  const minutes = recentSpans.get(last ?? "")?.[1];
  return { from: minutes ? new Date(Date.now() - minutes * 60_000).toJSON() : from, to };
}

/** Whether the address has any of these parameters, or a time. @param {URLSearchParams} params @param {string[]} names */
export const isFiltered = (params, names) => [...names, ...timeParams].some((name) => params.has(name));

/**
 * A link that changes some of the address. A click on it may have just applied a field, which it then keeps.
 * @param {Child} label @param {Query} changes @param {Record<string, string | false>} [attributes]
 */
export function changeLink(label, changes, attributes) {
  const onclick = (/** @type {{ currentTarget: HTMLAnchorElement }} */ { currentTarget }) => currentTarget.setAttribute("href", changed(changes));
  return h("a", { ...attributes, href: changed(changes), onclick }, label);
}

/** Points out a field whose text could not be applied, if there is one. */
export const areFiltersApplied = () => /** @type {HTMLInputElement | null} */ (document.querySelector(".filters input:invalid"))?.reportValidity() ?? true;

export const clearLink = () => h("a", { href: href(here().page, { hub: param("hub"), view: param("view") }) }, "Clear filters");
