// A hub's instances, the newest first.
import { admin } from "../api.js";
import { h } from "../dom.js";
import { chip, clearLink, filterBar, isFiltered, textFilter, timeFilter, timeRange } from "../filters.js";
import { count, plural, sum, words } from "../format.js";
import { here, href } from "../route.js";
import { pager, table } from "../tables.js";
import { connectionString, empty, guarded, heading, idLink, named, time } from "../widgets.js";
import { purgeMany, start } from "./actions.js";
import { lifetime, parseTag, statusBadge, statuses, tagLinks, wireStatus } from "./status.js";

const pageSize = 50;
const shownTags = 3;
const filterNames = ["status", "name", "prefix", "tag"];

/** @param {URLSearchParams} params */
const statusesIn = (params) => (params.get("status") ?? "").toLowerCase().split(",").filter((status) => Object.hasOwn(statuses, status));

/** @param {URLSearchParams} params */
function filterOf(params) {
  const { from, to } = timeRange(params);
  const { name, prefix, tag } = Object.fromEntries(params);
  return { statuses: statusesIn(params).map(wireStatus), name, idPrefix: prefix, createdFrom: from, createdTo: to, tags: Object.fromEntries(tag ? [parseTag(tag)] : []) };
}

/** @param {Visit} visit @returns {Loader} */
export function instancesPage({ hub, params }) {
  const filtered = isFiltered(params, filterNames);
  return async () => {
    const [{ instances = [], nextPageToken }, { lanes = [] }, { workers = [] }] = await Promise.all([
      admin("ListInstances", { hub, pageSize, pageToken: params.get("page") ?? "", ...filterOf(params) }),
      admin("GetBacklog", { hub }), admin("ListWorkers", { hub }),
    ]);
    return () => [
      heading("Instances",
        h(`a.pulse.${lanes.some((lane) => lane.noWorker) ? "warn" : ""}`, { href: href("queues", { hub }) },
          `${plural(sum(lanes, (lane) => lane.waiting), "work item")} waiting, ${count(sum(lanes, (lane) => lane.running))} running`),
        h("a.pulse", { href: href("workers", { hub }) }, plural(workers.length, "worker")),
        guarded("Purge…", "write", hub, () => purgeMany(hub)),
        guarded("Start…", "write", hub, () => start(hub), "primary")),
      h("section.card", {},
        filters(params, filtered),
        instances.length > 0 ? list(hub, instances) : nothing(hub, filtered || params.has("page"), Boolean(nextPageToken)),
        pager(params, nextPageToken)),
    ];
  };
}

/** @param {string} hub @param {Instance[]} instances */
function list(hub, instances) {
  return table(instances, (instance) => instance.instanceId, [
    ["Instance", (instance) => idLink(hub, instance.instanceId), "wrap.wide"],
    ["Status", statusBadge],
    ["Name", (instance) => named(instance.name, instance.version), "wrap"],
    ["Tags", (instance) => tagLinks(hub, instance.tags, shownTags), "wrap"],
    ["Created", (instance) => time(instance.createdTimestamp)],
    ["Duration", lifetime, "number"],
  ]);
}

/** @param {string} hub @param {boolean} filtered @param {boolean} more */
function nothing(hub, filtered, more) {
  if (more) {
    return empty("No match so far", "The search has not reached the oldest instance. The next page goes on with it.");
  }
  return filtered
    ? empty("No instance matches", "A name must match in full, in any letter case. An id matches by its beginning.")
    : empty("No instances yet", "Give a Durable Task client and worker this connection string, and what they start appears here.", connectionString(hub));
}

/** @param {string} status */
function toggled(status) {
  const chosen = statusesIn(here().params);
  return { status: (chosen.includes(status) ? chosen.filter((each) => each !== status) : [...chosen, status]).join() };
}

/** @param {URLSearchParams} params @param {boolean} filtered */
function filters(params, filtered) {
  return filterBar(
    h("div.chips", { role: "group", "aria-label": "Status" },
      Object.entries(statuses).map(([status, tone]) => chip(words(status), tone, statusesIn(params).includes(status), () => toggled(status))),
      filtered && clearLink()),
    textFilter("prefix", "Id starts with", "f"), textFilter("name", "Name"), textFilter("tag", "Tag: key=value"),
    timeFilter("Created"));
}
