// A hub's task queues, a row for each, and the work that is in none.
import { admin } from "../api.js";
import { h } from "../dom.js";
import { filterBar, textFilter } from "../filters.js";
import { count, recentRate, span, sum } from "../format.js";
import { href } from "../route.js";
import { sameName } from "../session.js";
import { editSettings, saveIfAny, settingFacts } from "../settings.js";
import { table } from "../tables.js";
import { badge, card, empty, guarded, heading, named, none, time } from "../widgets.js";
import { against, capped, flowDetail, holdups, loadFlows, oldest, queueTag } from "./flow.js";
import { createQueue } from "./queue.js";

/** @import { Flow } from "./flow.js" */

const shownQueues = 50;
const shownTags = 32;

/** @type {import("../settings.js").Setting<api.Hub>[]} */
const hubLimits = [{ name: "activityTimeout", label: "Activity time limit", kind: "span" }, { name: "maxDeliveries", label: "Most deliveries", kind: "count" }];

/** @param {Visit} visit @returns {Loader} */
export function queuesPage({ hub, params }) {
  const sought = params.get("find")?.toLowerCase() ?? "";
  return async () => {
    const { hubs, settings, queued, unqueued, unknownQueues, connected } = await loadFlows(hub);
    return () => [
      heading("Queues", guarded("Create…", "manage", hub, () => createQueue(hub), "primary")),
      h("section.card", { "aria-label": "Queues" }, queued.length > 0 ? list(hub, queued, connected, sought) : empty("No queues yet",
        ["A queue limits how fast work is handed to workers. Create one, and give an orchestration or an activity the tag ", h("code", {}, queueTag), " with its name."])),
      strayTags(hubs, unqueued.lanes, unknownQueues),
      card("Work in no queue", false, flowDetail(hub, unqueued, connected)),
      card("The hub's limits", [h("span.faint", {}, "For activities whose tags and queues set none."),
        h("div.actions", {}, guarded("Change…", "manage", hub, () => changeHub(hub, settings)))], settingFacts(hubLimits, settings)),
    ];
  };
}

/** @param {Flow} flow */
function state({ queue, lanes, workers }) {
  return h("span.tags", {},
    queue.paused && badge("warn", "Paused"),
    !queue.inForce && badge("warn", "Provisioning"),
    workers === 0 && !lanes.some((lane) => lane.noWorker) && badge("idle", "No worker"),
    holdups(lanes.map((lane) => (lane.heldBy === "pause" ? { noWorker: lane.noWorker } : lane))));
}

/** Those that stand still come first, and then those that a limit holds back. @param {Flow} flow */
function urgency({ queue, lanes }) {
  if (queue.paused || lanes.some((lane) => lane.noWorker)) {
    return 0;
  }
  return lanes.some((lane) => lane.heldBy) ? 1 : 2;
}

/** @param {string} hub @param {Flow[]} flows @param {number} connected @param {string} sought */
function list(hub, flows, connected, sought) {
  const found = flows.filter(({ queue }) => queue.name?.toLowerCase().includes(sought));
  found.sort((a, b) => urgency(a) - urgency(b) || (a.queue.name ?? "").localeCompare(b.queue.name ?? "", "en", { numeric: true }));
  return [filterBar(textFilter("find", "Find a queue", "f")), found.length > 0 ? queueTable(hub, found, connected) : empty("No queue matches")];
}

/** @param {string} hub @param {Flow[]} flows @param {number} connected */
function queueTable(hub, flows, connected) {
  return table(flows, ({ queue }) => queue.name, [
    ["Queue", ({ queue }) => h("a", { href: href("queue", { hub, name: queue.name }) }, queue.name), "wrap"],
    ["Held by", state],
    ["Backlog", ({ lanes }) => count(sum(lanes, (lane) => lane.waiting)), "number"],
    ["Oldest", ({ lanes }) => oldest(lanes), "number"],
    ["Handouts a second", ({ queue, handouts }) => against(recentRate(handouts), queue.actionsPerSecond), "number"],
    ["Activities running", (flow) => against(capped(flow), flow.queue.concurrency), "number"],
    ["Time limit", ({ queue }) => (queue.activityTimeout ? span(queue.activityTimeout) : none()), "number"],
    ["Eligible workers", ({ workers }) => against(workers, connected), "number"],
  ], shownQueues);
}

/** @param {api.Hub[]} hubs @param {Lane[]} lanes Those in no queue. @param {api.GetBacklogResponse_UnknownQueue[]} served */
function strayTags(hubs, lanes, served) {
  const names = [...new Set([...lanes.flatMap((lane) => lane.queue ?? []), ...served.flatMap((tag) => tag.name ?? [])])];
  const record = (/** @type {string} */ name) => served.find((tag) => tag.name === name);
  const cause = (/** @type {string} */ name) => {
    const owner = hubs.find((hub) => hub.queues?.some((queue) => sameName(queue.name, name)));
    return owner ? ["A queue of another hub: ", h("a", { href: href("queue", { hub: owner.path, name }) }, owner.path)] : "No such queue";
  };
  return names.length > 0 && card("Tags that name no queue", h("span.faint", {}, `${queueTag} selects only a queue of its own hub, so this work has no queue limit.`),
    table(names, (name) => name, [
      ["Tag", (name) => named(name), "wrap"],
      ["Cause", cause, "wrap"],
      ["Waiting", (name) => count(sum(lanes.filter((lane) => lane.queue === name), (lane) => lane.waiting)), "number"],
      ["Handed out", (name) => count(record(name)?.items), "number"],
      ["Last handout", (name) => time(record(name)?.lastSeen), "number"],
    ], shownTags));
}

/** @param {string} hub @param {api.Hub} settings */
function changeHub(hub, settings) {
  const read = async () => (await admin("GetHub", { hub })).hub;
  const update = (/** @type {api.UpdateHubRequest} */ changes) => admin("UpdateHub", { ...changes, hub });
  editSettings({ title: "Change the hub's limits", verb: "Save", scope: { hub } }, hubLimits, settings, read, (changes) => saveIfAny(changes, update));
}
