// A hub's instances: the newest first, or counted.
import { admin } from "../api.js";
import { h } from "../dom.js";
import { areFiltersApplied, changeLink } from "../filters.js";
import { count, plural, sum } from "../format.js";
import { href } from "../route.js";
import { pager, table } from "../tables.js";
import { connectionString, empty, guarded, heading, idLink, named, time } from "../widgets.js";
import { start } from "./actions.js";
import { counter, countTables } from "./counts.js";
import { createJob } from "./jobs.js";
import { filterOf, hasFilter, searchBar } from "./search.js";
import { lifetime, statusBadge, tagLinks } from "./status.js";

const pageSize = 50;
const shownTags = 3;

/** @param {Visit} visit @returns {Loader} */
export function instancesPage(visit) {
  const { hub, params } = visit;
  const view = params.get("view") === "counts" ? "counts" : "";
  const loadView = view ? countsView(visit) : listView(visit);
  const viewLink = (/** @type {string} */ label, /** @type {string} */ name) =>
    changeLink(label, { view: name, page: "" }, { "aria-current": name === view && "page" });
  return async () => {
    const [drawView, { lanes = [] }, { workers = [] }] = await Promise.all([loadView(), admin("GetBacklog", { hub }), admin("ListWorkers", { hub })]);
    return () => [
      heading("Instances",
        h(`a.pulse.${lanes.some((lane) => lane.noWorker) ? "warn" : ""}`, { href: href("queues", { hub }) },
          `${plural(sum(lanes, (lane) => lane.waiting), "work item")} waiting, ${count(sum(lanes, (lane) => lane.running))} running`),
        h("a.pulse", { href: href("workers", { hub }) }, plural(workers.length, "worker")),
        guarded("Act on all…", "write", hub, () => areFiltersApplied() && createJob(hub)),
        guarded("Start…", "write", hub, () => start(hub), "primary")),
      h("nav.tabs", { "aria-label": "View" }, viewLink("List", ""), viewLink("Counts", "counts")),
      h("section.card", {}, searchBar(params), drawView()),
    ];
  };
}

/** @param {Visit} visit @returns {Loader} */
function countsView(visit) {
  const countOn = counter(visit);
  return async () => {
    const tally = await countOn();
    return () => countTables(tally);
  };
}

/** @param {Visit} visit @returns {Loader} */
function listView({ hub, params }) {
  return async () => {
    const { instances = [], nextPageToken } = await admin("ListInstances", { hub, pageSize, pageToken: params.get("page") ?? "", ...filterOf(params) });
    return () => [
      instances.length > 0 ? list(hub, instances) : nothing(hub, hasFilter(params) || params.has("page"), Boolean(nextPageToken)),
      pager(params, nextPageToken),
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
