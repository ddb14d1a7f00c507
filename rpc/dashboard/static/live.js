// Keeps the open page up to date.
import { codeOf, messageOf } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { clearLink } from "./filters.js";
import { drawFreshness } from "./freshness.js";
import { isHeld, isPressing } from "./holds.js";
import { here, href, LinkError } from "./route.js";
import { session } from "./session.js";
import { empty, notice } from "./widgets.js";

const tickMs = 200;
const periodMs = 2000;
const longestPeriodMs = 15_000;
/** The failures after which nothing of the page is kept. */
const titles = new Map([["not_found", "Not found"], ["permission_denied", "Not allowed"]]);

/** @typedef {{ draw?: () => Child, address?: string, askedAt?: number, error?: unknown }} Outcome */

/** @type {{ key: string, load: Loader, onDrawn?: () => void } | undefined} */
let open;
/** What is on screen. A failure keeps the data from before it. @type {Outcome} */
let shown = {};
/** What has come, and waits until it can be drawn without disturbing the user. @type {{ outcome: Outcome, isAwaited: boolean } | undefined} */
let arrived;
let latestLoad = 0;
let dueAt = Infinity;

/**
 * @param {string} key Addresses with the same key are one page, which keeps its elements, and so its focus and scroll.
 * @param {Loader} load @param {() => void} onDrawn Called after the first drawing.
 */
export function show(key, load, onDrawn) {
  if (open?.key !== key) {
    shown = {};
    patch(byId("page"), h("p.loading", {}, "Loading…"));
    scrollTo(0, 0);
  }
  open = { key, load, onDrawn };
  byId("page").setAttribute("aria-busy", "true");
  refresh();
}

/** @param {boolean} [isAwaited] Whether the user has asked for it, so that it is drawn even while updates are held. */
export async function refresh(isAwaited = true) {
  const own = ++latestLoad;
  const askedAt = Date.now();
  const address = location.hash;
  arrived = undefined;
  dueAt = Infinity;
  const outcome = await open?.load().then((draw) => ({ draw, address, askedAt, error: undefined }), (error) => ({ error }));
  if (outcome && own === latestLoad) {
    // A slow answer is asked for less often, so that open tabs cannot add much to a cluster's troubles.
    dueAt = Date.now() + Math.min(longestPeriodMs, Math.max(periodMs, 3 * (Date.now() - askedAt)));
    arrived = { outcome, isAwaited };
    tick();
  }
}

function tick() {
  if (arrived && !(arrived.isAwaited ? isPressing() : isHeld())) {
    const { outcome } = arrived;
    arrived = undefined;
    present(outcome);
  } else if (Date.now() >= dueAt && !isHeld()) {
    refresh(false);
  }
  drawFreshness(shown.askedAt, Boolean(shown.error));
}
setInterval(tick, tickMs);
document.addEventListener("visibilitychange", tick);

/** @param {Outcome} outcome */
function present(outcome) {
  Object.assign(shown, outcome);
  byId("page").removeAttribute("aria-busy");
  redraw();
  if (open && !outcome.error) {
    open.onDrawn?.();
    open.onDrawn = undefined;
  }
  // A user who is filling in a dialog is asked for a token when they submit it.
  if (codeOf(outcome.error) === "unauthenticated" && !document.querySelector("dialog[open]")) {
    session.onRefused(outcome.error);
  }
}

/** Draws the page again from the data that it has. */
export function redraw() {
  const { draw, error } = shown;
  if (!draw && !error) {
    return;
  }
  const title = error instanceof LinkError ? "This link has a mistake" : titles.get(codeOf(error));
  const advice = adviceFor(error);
  if (error && (title || !draw)) {
    patch(byId("page"), h("section.card", { role: "alert" }, empty(title ?? "This page cannot be shown", messageOf(error), advice)));
  } else {
    // The rows of an earlier filter must not pass for this one's. The fields stay, since the user may be typing.
    const isUnanswered = Boolean(error) && shown.address !== location.hash;
    const summary = isUnanswered ? "This list cannot be shown. " : "This page is out of date. ";
    const warning = Boolean(error) && notice("bad", h("strong", {}, summary), messageOf(error), " ", advice);
    patch(byId("page"), [warning, h(`div.stack.${isUnanswered ? "unanswered" : ""}`, { "data-key": open?.key }, draw?.())]);
  }
}

/** @param {unknown} error */
function adviceFor(error) {
  const code = codeOf(error);
  if (code === "unavailable" || code === "deadline_exceeded") {
    return h("a", { href: href("cluster", { hub: here().params.get("hub") ?? "" }) }, "See the cluster's health");
  }
  const hasList = ["instances", "entities", "audit"].includes(here().page);
  return hasList && (error instanceof LinkError || code === "invalid_argument") && clearLink();
}
