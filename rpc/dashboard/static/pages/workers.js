// The workers that are connected to a hub, on any node.
import { admin } from "../api.js";
import { gauge } from "../charts.js";
import { h } from "../dom.js";
import { count, since, sum } from "../format.js";
import { few, footer, table } from "../tables.js";
import { badge, card, connectionString, empty, heading, idLink, named, none } from "../widgets.js";

const shownWorkers = 200;
const shownItems = 25;
const shownFilters = 8;

/** @param {api.Worker} worker */
const nameOf = ({ id, address }) => h("span.id", {}, named(id ?? address ?? "unnamed"));

/** @param {api.Worker} worker */
const keyOf = (worker) => `${worker.node} ${worker.connected}`;

/** @param {string} kind @param {api.Worker_Slots} [slots] */
function freeSlots(kind, { limit = 0, busy = 0 } = {}) {
  return limit
    ? h("div.slots", {}, `${count(Math.max(0, limit - busy))} of ${count(limit)} free`, gauge(`Busy ${kind} slots`, busy, limit))
    : h("span.faint", {}, "Takes none");
}

/** @param {api.Worker} worker */
function takes({ filters }) {
  if (!filters) {
    return "Everything";
  }
  /** @type {[string, api.ActivityFilter[]][]} */
  const kinds = Object.entries(filters);
  return kinds.map(([kind, listed]) =>
    h("div.small", {}, h("span.faint", {}, `${kind} `), few(listed, shownFilters, ({ name, versions }) => h("span.tag", {}, named(name, versions?.map((version) => version || "unversioned").join(", "))))));
}

/** @param {api.Worker} worker */
function lastHeard({ lastHeard: heard, state = "active" }) {
  return [heard ? `${since(heard)} ago` : none(), state !== "active" && h("div", {}, badge("warn", `Gets no work: ${state}`))];
}

/** The items that workers have had longest. @param {string} hub @param {api.Worker[]} workers */
function heldItems(hub, workers) {
  const held = workers.flatMap((worker) => (worker.items ?? []).map((item, place) => ({ worker, item, place })));
  const oldest = held.toSorted((a, b) => Date.parse(a.item.since ?? "") - Date.parse(b.item.since ?? "")).slice(0, shownItems);
  const busy = sum(workers.flatMap((worker) => [worker.orchestrations, worker.activities, worker.entities]), (slots) => slots?.busy);
  return oldest.length > 0 && card("Held longest", false,
    table(oldest, ({ worker, place }) => `${keyOf(worker)} ${place}`, [
      ["Instance", ({ item }) => idLink(hub, item.instanceId), "wrap.wide"],
      ["Work", ({ item }) => [h("span.faint", {}, item.kind), " ", named(item.name)], "wrap"],
      ["Worker", ({ worker }) => nameOf(worker), "wrap"],
      ["Held for", ({ item }) => since(item.since), "number"],
    ]),
    held.length > oldest.length && footer(`These are the first ${count(oldest.length)} of ${count(Math.max(busy, held.length))}.`));
}

/** @param {Visit} visit @returns {Loader} */
export function workersPage({ hub }) {
  return async () => {
    const { workers = [] } = await admin("ListWorkers", { hub });
    const troubledFirst = workers.toSorted((a, b) => Number(a.state === "active") - Number(b.state === "active"));
    return () => [
      heading("Workers"),
      h("section.card", { "aria-label": "Workers" }, workers.length > 0
        ? table(troubledFirst, keyOf, [
          ["Worker", (worker) => [nameOf(worker), h("div.small.faint", {}, worker.id && worker.address, " ", named(worker.userAgent))], "wrap"],
          ["Takes", takes, "wrap.roomy"],
          ["Orchestrations", (worker) => freeSlots("orchestration", worker.orchestrations)],
          ["Activities", (worker) => freeSlots("activity", worker.activities)],
          ["Entities", (worker) => freeSlots("entity", worker.entities)],
          ["Connected", (worker) => [since(worker.connected), h("div.small.faint", {}, "to ", worker.node)], "number"],
          ["Last heard", lastHeard, "number"],
        ], shownWorkers)
        : empty("No worker is connected", "Work waits until one is. Give a Durable Task worker this connection string.", connectionString(hub))),
      heldItems(hub, workers),
    ];
  };
}
