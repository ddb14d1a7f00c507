// A Web PubSub instance: its connections, its bill and its live trace.
import { messageOf, pubSub } from "../api.js";
import { dailyChart, share } from "../charts.js";
import { h } from "../dom.js";
import { bytes, count, enumWords, plural, sum } from "../format.js";
import { changed, redirect } from "../route.js";
import { sameName } from "../session.js";
import { table } from "../tables.js";
import { card, empty, heading, notice, tabs } from "../widgets.js";
import { traceCard } from "./trace.js";
import { seldom, usageCard } from "./usage.js";

/** @param {Visit} visit @returns {Loader} */
export function pubSubPage({ params, signal }) {
  const name = params.get("name") ?? "";
  const usage = seldom(() => pubSub("GetPubSubUsage", { name }));
  const trace = traceCard(signal);
  return async () => {
    const { instances = [] } = await pubSub("ListPubSubs");
    if (!name) {
      return instances.length > 0 ? redirect(changed({ name: instances[0].name }), signal) : () => [heading("Web PubSub"), h("section.card", {},
        empty("No Web PubSub instances yet", "This creates one and prints its connection string.", h("span.snippet", {}, h("code", {}, "perdure pubsub create chat"))))];
    }
    const instance = instances.find((each) => sameName(each.name, name));
    const { days = [], currency = "", readAt } = await usage();
    const today = days.filter(({ day }) => day === readAt.toJSON().slice(0, 10));
    return () => [
      heading("Web PubSub"),
      tabs(instances, name),
      instance
        ? [card(`Connections of ${instance.name}`, false, instance.warnings?.map((warning) => notice("warn", asSentence(warning, name))),
          h("div.columns", {}, instance.replicas?.map((replica) => occupancy(replica, today)))), trace(instance)]
        : notice("idle", `${name} has been deleted. Its bill remains.`),
      usageCard(readAt, "Units and outbound traffic are billed.", days.length > 0 && bill(days, currency)),
    ];
  };
}

/** @param {string} warning @param {string} name The instance's, whose first letter stays as it is. */
const asSentence = (warning, name) => (sameName(warning.split(" ")[0], name) ? `${warning}.` : messageOf(warning));

/** @param {api.PubSubReplica} replica @param {api.PubSubUsage[]} today */
function occupancy({ name, region, capacity, currentUnits = 0, connections, connectionLimit = 0 }, today) {
  const label = [name, region, enumWords(capacity?.tier, "TIER_"), plural(currentUnits, "unit")].filter(Boolean).join(" · ");
  const used = today.findLast((day) => day.replica === name);
  return [
    connections === undefined ? notice("warn", `${label}: the metering shard does not answer.`) : share(label, connections, connectionLimit, count),
    // Only this tier cannot buy more.
    capacity?.tier === "TIER_FREE" && used && share("Messages today", Number(used.messages ?? 0), Number(used.freeMessages ?? 0), count),
  ];
}

/** @param {api.PubSubUsage[]} days @param {string} currency */
function bill(days, currency) {
  const unitDays = (/** @type {api.PubSubUsage} */ day) => Number(day.unitSeconds ?? 0) / 86_400;
  const money = (/** @type {number} */ amount) => `${amount.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 })} ${currency}`;
  const lines = [...Map.groupBy(days.flatMap((day) => day.items ?? []), (line) => line.item).values()];
  return [
    h("div.columns", {}, dailyChart("Unit days", days, unitDays), dailyChart("Messages", days, (day) => day.messages)),
    h("h3", {}, `The bill: ${money(sum(days, (day) => day.cost))}`),
    table(lines, ([line]) => line.item, [
      ["Item", ([line]) => line.item],
      ["Quantity", (alike) => sum(alike, (line) => line.quantity).toLocaleString("en", { maximumFractionDigits: 6 }), "number"],
      ["Price", ([line]) => `${line.price ?? 0} ${currency}`, "number"],
      ["Amount", (alike) => money(sum(alike, (line) => line.amount)), "number"],
    ]),
    h("h3", {}, "By day"),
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
  ];
}
