// What a scheduler uses of its capacity units, now and day by day.
import { admin } from "../api.js";
import { dailyChart, liveChart, share } from "../charts.js";
import { h } from "../dom.js";
import { bytes, count, plural, recentRate, sum } from "../format.js";
import { changed, redirect } from "../route.js";
import { may, sameName } from "../session.js";
import { editSettings, saveIfAny } from "../settings.js";
import { table } from "../tables.js";
import { badge, card, empty, guarded, heading, notice, tabs } from "../widgets.js";
import { seldom, usageCard } from "./usage.js";

/** @param {Visit} visit @returns {Loader} */
export function capacityPage({ hub, params, signal }) {
  const scheduler = params.get("name") ?? "";
  const usage = seldom(() => admin("GetTaskUsage", { scheduler }));
  return async () => {
    const all = ((await admin("ListSchedulers")).schedulers ?? []).filter(({ name }) => may("observe", `${name}/*`));
    if (!scheduler) {
      const ofHub = hub.includes("/") ? hub.split("/")[0] : "default";
      // Another scheduler must not stand in for that of the hub in the address.
      const chosen = all.find(({ name }) => sameName(name, ofHub))?.name ?? (hub ? ofHub : all[0]?.name);
      return all.length > 0 ? redirect(changed({ name: chosen }), signal) : () =>
        [heading("Capacity"), h("section.card", {}, empty("No scheduler to show", "This page needs a role on a whole scheduler, not only on its hubs."))];
    }
    const [load, { days = [], readAt }] = await Promise.all([admin("GetLoad", { scheduler }), usage()]);
    const { workItems = [], starts = [], refusedStarts = [] } = load;
    const settings = all.find(({ name }) => sameName(name, scheduler)) ?? {};
    const refused = sum(refusedStarts);
    return () => [
      heading("Capacity"),
      tabs(all, scheduler),
      card(`Scheduler ${scheduler}`,
        [badge("idle", settings.capacityUnits ? plural(settings.capacityUnits, "capacity unit") : "No limit"),
          h("div.actions", {}, guarded("Change…", "manage", `${scheduler}/*`, () => resize(scheduler, settings)))],
        refused > 0 && notice("bad", `Refused in the last two minutes: ${plural(refused, "start")}. The start rate or the storage is used up.`),
        h("div.columns", {},
          share("Work items a second", recentRate(workItems), Number(load.workItemLimit ?? 0), count),
          share("Starts a second", recentRate(starts), Number(load.startLimit ?? 0), count),
          share("Storage", Number(load.storedBytes ?? 0), Number(load.storageLimit ?? 0), bytes)),
        h("div.columns", {}, liveChart("Work items a second", false, workItems), liveChart("Starts a second", false, starts))),
      usageCard(readAt, "The bill follows the units held, not the work done.", days.length > 0 && daily(days)),
    ];
  };
}

/** @param {api.TaskUsage[]} days */
function daily(days) {
  return [
    h("div.columns", {}, dailyChart("CU hours, billed", days, (day) => day.capacityUnitHours), dailyChart("Work items", days, (day) => day.workItems)),
    table(days.toReversed(), (day) => day.day, [
      ["Day", (day) => day.day],
      ["CU hours", (day) => count(day.capacityUnitHours), "number"],
      ["Work items", (day) => count(day.workItems), "number"],
      ["Starts", (day) => count(day.starts), "number"],
      ["Refused", (day) => count(day.refusedStarts), "number"],
      ["Peak items a second", (day) => count(day.peakWorkItemsPerSecond), "number"],
      ["Peak storage", (day) => bytes(day.peakStoredBytes), "number"],
      ["CUs needed", (day) => count(day.capacityUnitsNeeded), "number"],
    ]),
  ];
}

/** @param {string} scheduler @param {{ capacityUnits?: number }} settings */
function resize(scheduler, settings) {
  const text = "Each unit allows 2,000 work items and 200 starts a second, over all of the scheduler's hubs.";
  const read = async () => (await admin("GetScheduler", { scheduler })).scheduler;
  const set = (/** @type {api.SetSchedulerRequest} */ changes) => admin("SetScheduler", { ...changes, scheduler, mode: "SET_MODE_CHANGE_ONLY" });
  editSettings({ title: `Change the capacity of ${scheduler}`, verb: "Save", scope: { scheduler }, text },
    [{ name: "capacityUnits", label: "Capacity units", kind: "count" }], settings, read, (changes) => saveIfAny(changes, set));
}
