// An instance's status and tags, wherever they are shown.
import { h } from "../dom.js";
import { duration, words } from "../format.js";
import { href } from "../route.js";
import { few } from "../tables.js";
import { badge } from "../widgets.js";

/** @type {Record<string, Tone>} */
export const statuses = { pending: "idle", running: "busy", suspended: "warn", completed: "good", failed: "bad", terminated: "idle" };

/** Running is the zero value, so JSON leaves it out. @param {api.OrchestrationStatus} [status] */
export const statusName = (status) => status?.replace("ORCHESTRATION_STATUS_", "").toLowerCase() ?? "running";

/** @param {Instance} instance */
export const statusOf = (instance) => statusName(instance.orchestrationStatus);

/** @param {string} status */
export const wireStatus = (status) => /** @type {api.OrchestrationStatus} */ (`ORCHESTRATION_STATUS_${status.toUpperCase()}`);

/** @param {Instance} instance */
export const isFinished = (instance) => ["completed", "failed", "terminated", "canceled"].includes(statusOf(instance));

/** @param {Instance} instance */
export const statusBadge = (instance) => badge(statuses[statusOf(instance)] ?? "idle", words(statusOf(instance)));

/** When it finished, or else now. @param {Instance} instance */
export const endOf = (instance) => (isFinished(instance) ? Date.parse(instance.completedTimestamp ?? instance.createdTimestamp ?? "") : Date.now());

/** @param {Instance} instance */
export const lifetime = (instance) => duration(endOf(instance) - Date.parse(instance.createdTimestamp ?? ""));

/** Each leads to the instances that have it. @param {string} hub @param {Record<string, string>} [tags] */
export const tagLinks = (hub, tags = {}, most = Infinity) => few(Object.entries(tags), most, ([key, value]) =>
  h("a.tag", { href: href("instances", { hub, tag: `${key}=${value}` }), title: `${key}=${value}` }, h("span.faint", {}, key, "="), value));

/** Reads "key=value", or a key alone. @param {string} text @returns {[string, string]} */
export function parseTag(text) {
  const [key, ...value] = text.split("=");
  return [key.trim(), value.join("=").trim()];
}
