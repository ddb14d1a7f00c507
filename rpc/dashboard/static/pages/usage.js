// Usage by day changes slowly and costs more to read, so it is fetched less often than the rest of its page, and says so.
import { h } from "../dom.js";
import { footer } from "../tables.js";
import { card, empty, time } from "../widgets.js";

const lifeSeconds = 30;

/** @template T @param {() => Promise<T>} fetchIt */
export function seldom(fetchIt) {
  /** @type {(T & { readAt: Date }) | undefined} */
  let kept;
  return async () => {
    if (!kept || Date.now() - Number(kept.readAt) >= 1000 * lifeSeconds) {
      const readAt = new Date();
      kept = { ...(await fetchIt()), readAt };
    }
    return kept;
  };
}

/** @param {Date} readAt @param {string} billed What is billed. @param {Child} body Nothing if there has been no usage. */
export function usageCard(readAt, billed, body) {
  return card("The last 31 days", h("span.faint", {}, `In UTC. ${billed}`),
    body || empty("No usage yet"),
    footer(["As of ", time(readAt.toJSON()), `, and read every ${lifeSeconds} s. A node that cannot be reached adds its latest counts when it is back.`]));
}
