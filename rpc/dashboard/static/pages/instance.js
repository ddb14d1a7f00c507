// One instance: its state, what it waits for, and what it has done.
import { admin, unlessMissing } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { remembered } from "../place.js";
import { href } from "../route.js";
import { few } from "../tables.js";
import { card, copyButton, empty, facts, failure, heading, idLink, payload, relativeLink, time } from "../widgets.js";
import { actionsOf } from "./actions.js";
import { auditTable } from "./audit.js";
import { hasFailed, historyReader } from "./events.js";
import { historyCard } from "./history.js";
import { isFinished, lifetime, statusBadge, tagLinks } from "./status.js";
import { firstRows, timelineCard, urgency } from "./timeline.js";
import { explanation, notesOf } from "./waits.js";

/** @import { Entry } from "./events.js" */

const shownChildren = 5;

/** @param {Visit} visit @returns {Loader} */
export function instancePage(visit) {
  const { hub, params } = visit;
  const id = params.get("id") ?? "";
  const target = { hub, instanceId: id };
  const { readHistory, opened, timelineSize } = remembered(JSON.stringify(target), () => ({
    readHistory: historyReader(target), opened: /** @type {Set<number>} */ (new Set()), timelineSize: { rows: firstRows },
  }));
  return async () => {
    const { instance } = (await admin("GetInstance", target).catch(unlessMissing)) ?? {};
    if (!instance) {
      return () => h("section.card", {}, empty("No such instance", `The hub ${hub} has no instance “${id}”. It may have been purged.`,
        h("a", { href: href("instances", { hub, prefix: id }) }, "Look for ids that start like this")));
    }
    const [{ entries, steered }, explained] = await Promise.all([readHistory(instance), admin("ExplainInstance", target).catch(unlessMissing)]);
    return () => [
      heading([h("span.id", {}, id), statusBadge(instance), copyButton(id)], actionsOf(target, instance, Boolean(explained?.waits))),
      h("section.card", { "aria-label": "Summary" }, summary(hub, instance, entries)),
      instance.failureDetails && card("Failure", false, h("div.padded", {}, failure(instance.failureDetails))),
      explanation(hub, explained, isFinished(instance) ? "Activities that it left running" : undefined),
      steered.length > 0 && card("Who steered it",
        h("span.faint", {}, "The latest times. ", h("a", { href: href("audit", { hub, instance: id }) }, "The audit has them all.")), auditTable(steered)),
      timelineCard(hub, instance, entries, timelineSize),
      h("div.payloads", {}, payload("Input", instance.input), payload("Custom status", instance.customStatus), payload("Output", instance.output)),
      historyCard(visit, entries, opened, notesOf(explained, "NOTE_KIND_SUSPENSION", "NOTE_KIND_UNTAKEN")),
    ];
  };
}

/** @param {string} hub @param {Instance} instance @param {Entry[]} entries */
function summary(hub, instance, entries) {
  const { name, version, parentInstanceId: parent, scheduledStartTimestamp: scheduled } = instance;
  return facts(
    ["Name", h("a", { href: href("instances", { hub, name }) }, name)],
    Boolean(version) && ["Version", version],
    ["Created", time(instance.createdTimestamp)],
    Boolean(scheduled) && ["Scheduled for", time(scheduled)],
    isFinished(instance) ? ["Finished", time(instance.completedTimestamp)] : ["Last change", time(instance.lastUpdatedTimestamp)],
    ["Duration", lifetime(instance)],
    parent !== undefined && ["Parent", idLink(hub, parent)],
    Boolean(instance.tags) && ["Tags", tagLinks(hub, instance.tags)],
    ...children(hub, instance.instanceId ?? "", entries));
}

/** @param {string} hub @param {string} parent @param {Entry[]} entries @returns {[string, Child][]} */
function children(hub, parent, entries) {
  // A child that was rewound has been asked for twice, and the later answer counts.
  const latest = new Map(entries.filter((entry) => entry.kind === "subOrchestrationInstanceCreated").map((entry) => [entry.body.instanceId, entry]));
  const sorted = [...latest.values()].sort((a, b) => urgency(a) - urgency(b));
  const byOutcome = Map.groupBy(sorted, (entry) => (hasFailed(entry) ? "Failed" : entry.answer ? "Completed" : "Unanswered"));
  return [...byOutcome].map(([outcome, alike]) =>
    [`${outcome} children: ${count(alike.length)}`, few(alike, shownChildren, (entry) => relativeLink(hub, parent, entry.body.instanceId))]);
}
