// Says how old the data on screen is. While it is stale, nothing on the page is green.
import { byId, h, patch } from "./dom.js";
import { duration } from "./format.js";
import { isPaused, isSelecting, togglePause } from "./holds.js";

const staleMs = 5000;

/** @param {number | undefined} askedAt When the data on screen was asked for, if there is any. @param {boolean} hasFailed */
export function drawFreshness(askedAt, hasFailed) {
  const age = askedAt === undefined ? undefined : Date.now() - askedAt;
  const isStale = hasFailed || age === undefined || age > staleMs;
  const [tone, state] = hasFailed ? ["bad", "Out of date"]
    : isPaused() ? ["idle", "Paused"]
    : isSelecting() ? ["warn", "Held by your selection"]
    : age === undefined ? ["idle", "Loading"]
    : isStale ? ["warn", "Stale"] : ["good", "Live"];
  document.body.classList.toggle("stale", isStale);
  patch(byId("freshness"), h(`button.badge.${tone}`, { "data-shortcut": ".", title: isPaused() ? "Resume updates" : "Pause updates", onclick: togglePause },
    state, age !== undefined && ` · ${duration(Math.max(1000, age - (age % 1000)))} old`));
}
