// A Web PubSub instance: its connections, its bill and its live trace.
import { messageOf, pubSub } from "../api.js";
import { dailyChart, share } from "../charts.js";
import { h } from "../dom.js";
import { bytes, count, plural, sum, words } from "../format.js";
import { seldom } from "../live.js";
import { sameName } from "../session.js";
import { card, empty, heading, notice, table, tabs } from "../widgets.js";
import { traceCard } from "./trace.js";

/** @param {Visit} visit @returns {Loader} */
export function pubSubPage({ params, signal }) {
  let name = params.get("name") ?? "";
  const [usage, trace] = [seldom(() => pubSub("GetPubSubUsage", { name })), traceCard(signal)];
  return async () => {
    const { instances = [] } = await pubSub("ListPubSubs");
    if (!(name ||= instances[0]?.name)) {
      return () => [heading("Web PubSub"), h("section.card", {},
        empty("No Web PubSub instances yet", "This creates one and prints its connection string.", h("span.snippet", {}, h("code", {}, "perdure pubsub create chat"))))];
    }
    const instance = instances.find((each) => sameName(each.name, name));
    const { days = [], currency = "" } = await usage();
    return () => [
      heading("Web PubSub"),
      tabs("pubsub", instances, name),
      instance
        ? [card(`Connections of ${instance.name}`, false, instance.warnings?.map((warning) => notice("warn", messageOf(warning))),
          h("div.columns", {}, instance.replicas.map(occupancy))), trace(instance)]
        : notice("idle", `${name} has been deleted. Its bill remains.`),
      card("The last 31 days", h("span.faint", {}, "In UTC. Units and outbound traffic are billed."), days.length > 0 ? bill(days, currency) : empty("No usage yet")),
    ];
  };
}

/** @param {PubSubReplica} replica */
function occupancy({ name, region, capacity, currentUnits = 0, connections, connectionLimit = 0 }) {
  const label = [name, region, words(capacity.tier.replace("TIER_", "")), plural(currentUnits, "unit")].filter(Boolean).join(" · ");
  return connections === undefined ? notice("warn", `${label}: the metering shard does not answer.`) : share(label, connections, connectionLimit, count);
}

/** @param {PubSubUsage[]} days @param {string} currency */
function bill(days, currency) {
  const unitDays = (/** @type {PubSubUsage} */ day) => Number(day.unitSeconds ?? 0) / 86_400;
  const money = (/** @type {number} */ amount) => `${amount.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 })} ${currency}`;
  return [
    h("div.columns", {}, dailyChart("Unit days", days, unitDays), dailyChart("Messages", days, (day) => Number(day.messages ?? 0))),
    table(days.toReversed(), (day) => `${day.day} ${day.replica}`, [
      ["Day", (day) => day.day],
      ["Replica", (day) => day.replica],
      ["Unit days", (day) => count(unitDays(day)), "number"],
      ["Outbound", (day) => bytes(day.outboundBytes), "number"],
      ["Messages", (day) => count(day.messages), "number"],
      ["Free quota", (day) => count(day.freeMessages), "number"],
      ["Extra", (day) => count(day.extraMessages), "number"],
      ["Cost", (day) => h("span", { title: day.cost }, money(Number(day.cost ?? 0))), "number"],
    ]),
    h("footer.pager", {}, h("strong", {}, `Total ${money(sum(days.map((day) => Number(day.cost ?? 0))))}`)),
  ];
}
