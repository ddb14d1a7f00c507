// Tables, and the ways through long ones. No list is cut without saying so.
import { h } from "./dom.js";
import { count } from "./format.js";
import { changed } from "./route.js";

/** @template Row @param {Row[]} rows @param {(row: Row) => string | undefined} key @param {Column<Row>[]} columns @param {number} [most] */
export function table(rows, key, columns, most = Infinity) {
  const head = columns.map(([title, , classes = ""]) => h(`th.${classes}`, { scope: "col" }, title));
  const body = rows.slice(0, most).map((row) =>
    h("tr", { "data-key": key(row) }, columns.map(([, cell, classes = ""]) => h(`td.${classes}`, {}, cell(row)))));
  return [
    h("div.scroller", {}, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body))),
    rows.length > most && footer(`These are the first ${count(most)} of ${count(rows.length)}.`),
  ];
}

/** @param {Child} text @param {...Child} buttons */
export const footer = (text, ...buttons) => h("footer.pager", {}, h("span.faint", {}, text), buttons);

/** A link to another page of a card's list, which is then read from its top. @param {string} label @param {string} page */
export function pageLink(label, page) {
  const onclick = (/** @type {{ target: Element }} */ { target }) => target.closest(".card")?.scrollIntoView();
  return h("a.button", { href: changed({ page }), "data-key": label, onclick }, label);
}

/** @param {URLSearchParams} params @param {string | undefined} next The next page's token. */
export const pager = (params, next) => (next || params.has("page")) &&
  footer(false, params.has("page") && pageLink("First page", ""), next && pageLink("Next page", next));

/** The first few of a list, and how many it leaves out. @template T @param {T[]} all @param {number} most @param {(each: T) => Child} draw */
export const few = (all, most, draw) =>
  h("span.tags", {}, all.slice(0, most).map(draw), all.length > most && h("span.faint", {}, `and ${count(all.length - most)} more`));
