// How work flows through one queue, or through none: its handouts, its lanes and its busiest keys.
import { admin } from "../api.js";
import { liveChart } from "../charts.js";
import { h } from "../dom.js";
import { count, plural, recentRate, since, sum, words } from "../format.js";
import { href } from "../route.js";
import { findHub, loadHubs, sameName } from "../session.js";
import { table } from "../tables.js";
import { badge, facts, named, none, notice } from "../widgets.js";

export const queueTag = "DTS_TaskQueue";

const shownLanes = 30;

/**
 * @typedef {object} Flow
 * @property {api.Queue} queue For the work in none, it is empty.
 * @property {Lane[]} lanes @property {api.GetBacklogResponse_Key[]} keys @property {number[]} handouts
 * @property {number} workers How many may take its work.
 */

/** Fetches the flow of each of a hub's queues, and of the work that is in none. @param {string} hub */
export async function loadFlows(hub) {
  const [hubs, { lanes = [], busiestKeys = [], unknownQueues = [] }, { workers = [], eligibleWorkers = {} }, { queues: rates = [] }] = await Promise.all([
    loadHubs(), admin("GetBacklog", { hub }), admin("ListWorkers", { hub }), admin("GetQueueRates", { hub }),
  ]);
  const settings = findHub(hubs, hub) ?? {};
  const queues = settings.queues ?? [];
  const lanesOf = Map.groupBy(lanes, (lane) => queues.find((queue) => sameName(queue.name, lane.queue))?.name);
  /** @param {api.Queue} queue @returns {Flow} */
  const flowOf = (queue) => ({
    queue,
    lanes: lanesOf.get(queue.name) ?? [],
    keys: busiestKeys.filter((key) => sameName(key.queue, queue.name)),
    handouts: rates.find((each) => sameName(each.name, queue.name))?.handouts ?? [0],
    workers: queue.name ? (eligibleWorkers[queue.name] ?? 0) : workers.length,
  });
  return { hubs, settings, queued: queues.map(flowOf), unqueued: flowOf({}), unknownQueues, connected: workers.length };
}

/** @param {Lane[]} lanes */
export function oldest(lanes) {
  const [first] = lanes.flatMap((lane) => lane.oldest ?? []).sort((a, b) => Date.parse(a) - Date.parse(b));
  return first ? since(first) : none();
}

/** @param {number} used @param {number | undefined} limit @returns {Child} */
export const against = (used, limit) => [count(used), limit ? h("span.faint", {}, ` of ${count(limit)}`) : false];

/** A cap counts the activities that are still awaited. @param {Flow} flow */
export const capped = ({ lanes }) => sum(lanes.filter((lane) => lane.kind === "activity"), (lane) => (lane.running ?? 0) - (lane.unawaited ?? 0));

/** What holds any of these lanes back. @param {Lane[]} lanes */
export function holdups(lanes) {
  const limits = new Set(lanes.flatMap((lane) => lane.heldBy ?? []));
  return [lanes.some((lane) => lane.noWorker) && badge("bad", "No worker"), [...limits].map((limit) => badge("warn", words(limit.replace("-", " "))))];
}

/** @param {string} hub @param {Flow} flow */
function notices(hub, { queue, lanes, workers }) {
  const toWorkers = h("a", { href: href("workers", { hub }) }, "See the workers");
  const stuck = Map.groupBy(lanes.filter((lane) => lane.noWorker), (lane) => lane.noWorker);
  const lacksWorker = queue.name && !queue.filteredWorkers && workers === 0;
  return [
    queue.name && !queue.inForce && notice("warn", h("strong", {}, "Provisioning has not finished. "), `Some shards do not yet obey the latest settings of ${queue.name}.`),
    lacksWorker
      ? notice("warn", h("strong", {}, "No unfiltered worker. "), `The work of ${queue.name} waits until a worker with no work-item filters connects. `, toWorkers)
      : [...stuck].map(([cause, alike]) => notice("warn", h("strong", {}, `No worker for ${plural(sum(alike, (lane) => lane.waiting), "item")}. `), cause, " ", toWorkers)),
  ];
}

/** @param {string} hub @param {Flow} flow @param {number} connected How many workers the hub has. */
export function flowDetail(hub, flow, connected) {
  const { queue, lanes, keys, handouts, workers } = flow;
  const stuckThenLongest = lanes.toSorted((a, b) => Number(Boolean(b.noWorker)) - Number(Boolean(a.noWorker)) || (b.waiting ?? 0) - (a.waiting ?? 0));
  return [
    notices(hub, flow),
    h("div.flow", {},
      liveChart("Handouts a second", count(recentRate(handouts)), handouts, queue.actionsPerSecond),
      facts(
        ["Backlog", count(sum(lanes, (lane) => lane.waiting))], ["Oldest", oldest(lanes)],
        ["Running", queue.concurrency ? against(capped(flow), queue.concurrency) : count(sum(lanes, (lane) => lane.running))],
        [queue.name ? "Eligible workers" : "Workers", h("a", { href: href("workers", { hub }) }, against(workers, queue.name ? connected : undefined))])),
    lanes.length > 0 && table(stuckThenLongest, (lane) => JSON.stringify([lane.kind, lane.name, lane.version, lane.queue, lane.priority]), [
      ["Work", (lane) => [h("span.faint", {}, lane.kind), " ", named(lane.name, lane.version),
        !queue.name && lane.queue && h("div.small.faint", {}, "tagged ", named(lane.queue))], "wrap"],
      ["Priority", (lane) => count(lane.priority), "number"],
      ["Waiting", (lane) => count(lane.waiting), "number"],
      ["In back-off", (lane) => count(lane.backingOff), "number"],
      ["Oldest", (lane) => oldest([lane]), "number"],
      ["Running", (lane) => [count(lane.running), lane.unawaited && h("div.small.faint", {}, `${count(lane.unawaited)} timed out or dropped`)], "number"],
      ["Held by", (lane) => h("span.tags", {}, holdups([lane]))],
    ], shownLanes),
    keys.length > 0 && [h("h3", {}, "Busiest keys ", h("span.faint", {}, "Up to ten. Each has at least this much work.")), table(keys, (key) => key.key, [
      ["Key", (key) => named(key.key), "wrap"],
      ["Waiting", (key) => count(key.waiting), "number"],
      ["Running", (key) => count(key.running), "number"],
    ])],
  ];
}
