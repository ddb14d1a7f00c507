// A hub's instances, the newest first.
import { admin } from "../api.js";
import { h, valuesOf } from "../dom.js";
import { count, localTime, plural, sum, words } from "../format.js";
import { changed, go, href } from "../route.js";
import { connectionString, empty, guarded, heading, idLink, pager, table, time } from "../widgets.js";
import { purgeMany, start } from "./actions.js";
import { lifetime, parseTag, statusBadge, statuses, tagLinks, wireStatus } from "./status.js";

const pageSize = 50;
const filterNames = ["status", "name", "prefix", "tag", "from", "to"];

/** @param {Visit} visit @returns {Loader} */
export function instancesPage(visit) {
  const { hub, params } = visit;
  const chosen = (params.get("status") ?? "").toLowerCase().split(",").filter((status) => Object.hasOwn(statuses, status));
  const instant = (/** @type {string} */ name) => new Date(params.get(name) ?? "").toJSON() ?? undefined;
  const tag = params.get("tag");
  const request = {
    hub, pageSize, pageToken: params.get("page"), statuses: chosen.map(wireStatus), name: params.get("name"), idPrefix: params.get("prefix"),
    createdFrom: instant("from"), createdTo: instant("to"), tags: Object.fromEntries(tag ? [parseTag(tag)] : []),
  };
  const filtered = filterNames.some((name) => params.has(name));
  return async () => {
    const [{ instances = [], nextPageToken }, { lanes = [] }, { workers = [] }] = await Promise.all([
      admin("ListInstances", request), admin("GetBacklog", { hub }), admin("ListWorkers", { hub }),
    ]);
    const waiting = sum(lanes.map((lane) => lane.waiting ?? 0));
    return () => [
      heading("Instances",
        h("a.pulse", { href: href("queues", { hub }) }, `${plural(waiting, "work item")} waiting, ${count(sum(lanes.map((lane) => lane.running ?? 0)))} running`),
        h(`a.pulse.${waiting && !workers.length ? "warn" : ""}`, { href: href("workers", { hub }) }, plural(workers.length, "worker")),
        guarded("Purge…", "write", hub, () => purgeMany(hub)),
        guarded("Start…", "write", hub, () => start(hub), "primary")),
      h("section.card", {},
        filters(params, chosen, filtered && href("instances", { hub })),
        instances.length > 0 ? list(hub, instances) : nothing(hub, filtered || params.has("page"), Boolean(nextPageToken)),
        pager(visit, nextPageToken)),
    ];
  };
}

/** @param {string} hub @param {Instance[]} instances */
function list(hub, instances) {
  return table(instances, (instance) => instance.instanceId, [
    ["Instance", (instance) => idLink(hub, instance.instanceId), "cut"],
    ["Status", statusBadge],
    ["Name", (instance) => [instance.name, instance.version && h("span.faint", {}, ` ${instance.version}`)], "cut"],
    ["Tags", (instance) => tagLinks(hub, instance.tags)],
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

/** @param {URLSearchParams} params @param {string[]} chosen @param {string | false} clear The link without filters. */
function filters(params, chosen, clear) {
  /** @param {Event & { currentTarget: HTMLFormElement }} event */
  function apply(event) {
    event.preventDefault();
    const { name, prefix, tag, from, to } = valuesOf(event.currentTarget);
    // A link holds instants, so that it means the same in another zone.
    const instant = (/** @type {string} */ local) => new Date(local).toJSON() ?? "";
    go(changed({ name: name.trim(), prefix: prefix.trim(), tag: tag.trim(), from: instant(from), to: instant(to), page: "" }));
  }
  const toggle = (/** @type {string} */ status) => {
    const others = chosen.filter((each) => each !== status);
    go(changed({ status: (chosen.includes(status) ? others : [...others, status]).join(), page: "" }));
  };
  const text = (/** @type {string} */ name, /** @type {string} */ label, shortcut = "") =>
    h("input", { name, value: params.get(name) ?? "", placeholder: label, "aria-label": label, autocomplete: "off", "data-shortcut": shortcut || false });
  const moment = (/** @type {string} */ name, /** @type {string} */ label) =>
    h("label.check", {}, label, h("input", { name, type: "datetime-local", value: localTime(params.get(name) ?? "").slice(0, 16) }));
  return h("form.filters", { onchange: apply, onsubmit: apply },
    h("div.chips", { role: "group", "aria-label": "Status" },
      Object.entries(statuses).map(([status, tone]) =>
        h(`button.chip.${tone}`, { type: "button", "aria-pressed": String(chosen.includes(status)), onclick: () => toggle(status) }, words(status))),
      clear && h("a", { href: clear }, "Clear filters")),
    text("prefix", "Id starts with", "f"), text("name", "Name"), text("tag", "Tag: key=value"),
    moment("from", "Created from"), moment("to", "to"),
    h("button", { hidden: true }));
}
