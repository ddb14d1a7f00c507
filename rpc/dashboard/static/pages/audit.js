// Who did what, when and why.
import { admin } from "../api.js";
import { h } from "../dom.js";
import { chip, clearLink, filterBar, isFiltered, textFilter, timeFilter, timeParams, timeRange } from "../filters.js";
import { plural } from "../format.js";
import { here, href, requireKnown, requireOneOf } from "../route.js";
import { findHub, may, session } from "../session.js";
import { pager, table } from "../tables.js";
import { empty, heading, idLink, named, notice, time } from "../widgets.js";

const pageSize = 50;

/** @param {URLSearchParams} params */
const coversCluster = (params) => params.get("scope") === "cluster";

/** @param {api.AuditRecord} record */
function target({ action, target: name, hub }) {
  return hub && action?.startsWith("instance.") ? idLink(hub, name) : named(name);
}

/** @param {api.AuditRecord[]} records @param {Column<api.AuditRecord>[]} [targetColumns] */
export function auditTable(records, targetColumns = []) {
  return table(records, (record) => `${record.time} ${record.action} ${record.target}`, [
    ["Time", (record) => time(record.time)],
    ["Who", ({ subject, address, hub, job }) =>
      [named(subject), h("div.small.faint", {}, job ? h("a", { href: href("job", { hub, id: job }) }, `by job ${job}`) : address)], "wrap"],
    ["Action", (record) => [record.action, h("div.small.faint", {}, record.detail)], "wrap.roomy"],
    ...targetColumns,
    ["Reason", (record) => record.reason, "wrap"],
  ]);
}

/** @param {Visit} visit @returns {Loader} */
export function auditPage({ hub, params }) {
  const { instance, subject, page } = Object.fromEntries(params);
  const isWhole = coversCluster(params);
  const filtered = isFiltered(params, ["instance", "subject"]);
  return async () => {
    requireKnown(params, ["instance", "subject", "scope", "page", ...timeParams]);
    requireOneOf("a scope", params.get("scope") || "hub", ["hub", "cluster"]);
    const { records = [], nextPageToken, retention = "0s" } = await admin("ListAudit", {
      hub: isWhole ? "" : hub, instanceId: instance, subject, ...timeRange(params), pageSize, pageToken: page,
    });
    const nothing = () => (nextPageToken
      ? empty("No match so far", "The search has not reached the oldest record. The next page goes on with it.")
      : empty(filtered ? "No record matches" : "No records yet", "Changes of resources and the steering of instances are recorded. Starts and events are not."));
    return () => [
      heading("Audit", h("span.faint", {}, `Records are kept for ${plural(Number.parseFloat(retention) / 86_400, "day")}.`)),
      // The records of a hub outlast it, so the server takes any name.
      !isWhole && session.hubs && !findHub(session.hubs, hub) && notice("warn", `There is no task hub “${hub}” now.`),
      h("section.card", {},
        filterBar(
          textFilter("instance", "Instance id", "f"), textFilter("subject", "Who"),
          may("observe") && chip("The whole cluster", "busy", isWhole, () => ({ scope: coversCluster(here().params) ? "" : "cluster" })),
          filtered && clearLink(),
          timeFilter("From")),
        records.length > 0 ? auditTable(records, [["Target", (record) => [target(record), isWhole && h("div.small.faint", {}, record.hub)], "wrap"]]) : nothing(),
        pager(params, nextPageToken)),
    ];
  };
}
