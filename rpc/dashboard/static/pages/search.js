// Which instances an address selects, for the list, its counts and a bulk job alike.
import { h } from "../dom.js";
import { chip, clearLink, filterBar, isFiltered, textFilter, timeFilter, timeParams, timeRange } from "../filters.js";
import { words } from "../format.js";
import { here, requireKnown, requireOneOf } from "../route.js";
import { time } from "../widgets.js";
import { parseTag, statuses, statusName, wireStatus } from "./status.js";

const filterParams = ["status", "name", "prefix", "tag", "version", "error", "job"];

/** @param {URLSearchParams} params */
export const hasFilter = (params) => isFiltered(params, filterParams);

/** @param {URLSearchParams} params */
const statusesIn = (params) => (params.get("status") ?? "").toLowerCase().split(",").filter(Boolean);

/** @param {URLSearchParams} params */
const isByFinish = (params) => params.get("time") === "finished";

/** @param {URLSearchParams} params @returns {api.InstanceFilter} */
export function filterOf(params) {
  requireKnown(params, [...filterParams, ...timeParams, "time", "view", "page"]);
  requireOneOf("a kind of time", params.get("time") || "created", ["created", "finished"]);
  statusesIn(params).forEach((status) => requireOneOf("a status", status, Object.keys(statuses)));
  const { from, to } = timeRange(params);
  const { name, prefix, tag, version, error, job } = Object.fromEntries(params);
  return {
    statuses: statusesIn(params).map(wireStatus), name, version, job, idPrefix: prefix, errorType: error, tags: Object.fromEntries(tag ? [parseTag(tag)] : []),
    ...(isByFinish(params) ? { finishedFrom: from, finishedTo: to } : { createdFrom: from, createdTo: to }),
  };
}

/** @param {api.InstanceFilter} [filter] @returns {Child} */
export function describeFilter(filter = {}) {
  /** @type {[string, Child][]} */
  const conditions = [
    ["status", filter.statuses?.map(statusName).join(" or ")], ["name", filter.name], ["version", filter.version === "" ? "none" : filter.version],
    ["id starts with", filter.idPrefix], ["error type", filter.errorType], ["last steered by job", filter.job],
    ["tags", Object.entries(filter.tags ?? {}).map(([key, value]) => (value ? `${key}=${value}` : key)).join(", ")],
    ["created from", filter.createdFrom && time(filter.createdFrom)], ["created to", filter.createdTo && time(filter.createdTo)],
    ["finished from", filter.finishedFrom && time(filter.finishedFrom)], ["finished to", filter.finishedTo && time(filter.finishedTo)],
  ];
  const set = conditions.filter(([, value]) => value);
  return set.length > 0 ? set.map(([label, value], i) => [i > 0 && ", ", h("span.faint", {}, `${label} `), value]) : "no filter, so every instance";
}

/** @param {string} status */
function toggled(status) {
  const chosen = statusesIn(here().params);
  return { status: (chosen.includes(status) ? chosen.filter((each) => each !== status) : [...chosen, status]).join() };
}

/** @param {URLSearchParams} params */
export function searchBar(params) {
  const byFinish = chip("By time of finishing", "idle", isByFinish(params), () => ({ time: isByFinish(here().params) ? "" : "finished" }));
  return filterBar(
    h("div.chips", { role: "group", "aria-label": "Status" },
      Object.entries(statuses).map(([status, tone]) => chip(words(status), tone, statusesIn(params).includes(status), () => toggled(status))),
      hasFilter(params) && clearLink()),
    textFilter("prefix", "Id starts with", "f"), textFilter("name", "Name"), textFilter("tag", "Tag: key=value"),
    textFilter("version", "Version"), textFilter("error", "Error type"), textFilter("job", "Last steered by job"),
    timeFilter(isByFinish(params) ? "Finished from" : "Created from", byFinish));
}
