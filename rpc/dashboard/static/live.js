// Keeps the open page up to date.
import { codeOf, messageOf } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { href } from "./route.js";
import { empty, notice } from "./widgets.js";

const periodMs = 2000;
const usageLifeMs = 30_000;

export const live = { paused: false, onSignedOut: (/** @type {unknown} */ error) => void error };

/** @type {{ key: string, load: Loader, draw?: () => Child, error?: unknown } | undefined} */
let open;
let latest = 0;
let timer = 0;
let pointedAt = 0;

document.addEventListener("pointermove", (event) => {
  if (event.target instanceof Element && event.target.closest("tbody")) {
    pointedAt = Date.now();
  }
});

/** @param {string} key Pages with the same key keep their elements. @param {Loader} load */
export function show(key, load) {
  if (open?.key !== key) {
    patch(byId("page"), h("p.loading", {}, "Loading…"));
    scrollTo(0, 0);
  }
  open = { key, load };
  byId("page").setAttribute("aria-busy", "true");
  return refresh();
}

export function close() {
  open = undefined;
}

export async function refresh() {
  const [page, turn] = [open, ++latest];
  clearTimeout(timer);
  const began = performance.now();
  const outcome = await page?.load().then((draw) => ({ draw, error: undefined }), (error) => ({ error }));
  if (!page || page !== open || turn !== latest) {
    return;
  }
  Object.assign(page, outcome);
  byId("page").removeAttribute("aria-busy");
  if (codeOf(page.error) === "unauthenticated") {
    live.onSignedOut(page.error);
    return;
  }
  redraw();
  // A slow answer is asked for less often, so that open tabs cannot add much to a cluster's troubles.
  timer = setTimeout(tick, Math.min(15_000, Math.max(periodMs, 3 * (performance.now() - began))));
}

// Nothing moves while the user is selecting text or aiming at a row.
function tick() {
  if (live.paused || document.hidden || String(getSelection()) !== "" || Date.now() - pointedAt < 1000) {
    timer = setTimeout(tick, 250);
  } else {
    refresh();
  }
}

/** Draws the page again from the data that it has. */
export function redraw() {
  if (!open || (!open.draw && !open.error)) {
    return;
  }
  const { draw, error } = open;
  const code = codeOf(error);
  const title = new Map([["not_found", "Not found"], ["permission_denied", "Not allowed"]]).get(code);
  const advice = (code === "unavailable" || code === "deadline_exceeded") && h("a", { href: href("cluster") }, "See the cluster's health");
  if (error && (title || !draw)) {
    patch(byId("page"), h("section.card", { role: "alert" }, empty(title ?? "This page cannot be shown", messageOf(error), advice)));
  } else {
    const stale = Boolean(error) && notice("bad", h("strong", {}, "This page is out of date. "), messageOf(error), " ", advice);
    patch(byId("page"), [stale, h("div.stack", { "data-key": open.key }, draw?.())]);
  }
}

/** Days change slowly, so they are fetched less often. @template T @param {() => Promise<T>} fetchIt */
export function seldom(fetchIt) {
  /** @type {{ value: T, at: number } | undefined} */
  let kept;
  return async () => (kept && Date.now() - kept.at < usageLifeMs ? kept : (kept = { value: await fetchIt(), at: Date.now() })).value;
}
