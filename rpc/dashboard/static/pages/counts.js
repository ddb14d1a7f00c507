// How many instances pass a filter, by name and status, and their failures by error.
import { admin } from "../api.js";
import { h } from "../dom.js";
import { changeLink } from "../filters.js";
import { count, plural, sum, words } from "../format.js";
import { footer, table } from "../tables.js";
import { named, none, time } from "../widgets.js";
import { filterOf } from "./search.js";
import { statuses, statusName } from "./status.js";

/** @typedef {api.CountInstancesResponse_Group} Group */
/** @typedef {{ groups: Group[], began: Date, filter: api.InstanceFilter, next?: string, dueAt: number }} Tally */

const shownRows = 100;
/** A count reads every instance that it covers, so it is followed by a rest this many times as long as it took. */
const restFactor = 10;

/**
 * Returns a function that counts on for a moment. It gives the last whole count or, until there is one, the part so far.
 * @param {Visit} visit
 */
export function counter({ hub, params }) {
  /** @type {Tally | undefined} */
  let whole;
  /** @type {Tally | undefined} */
  let part;
  return async () => {
    if (whole && !part && Date.now() < whole.dueAt) {
      return whole;
    }
    const before = part ?? { groups: [], began: new Date(), filter: filterOf(params), next: "" };
    const { groups = [], nextPageToken } = await admin("CountInstances", {
      hub, filter: before.filter, by: ["GROUPING_NAME", "GROUPING_STATUS", "GROUPING_ERROR_TYPE"], pageToken: before.next,
    });
    const dueAt = Date.now() + restFactor * (Date.now() - Number(before.began));
    const tally = { ...before, groups: [...before.groups, ...groups], next: nextPageToken, dueAt };
    part = nextPageToken ? tally : undefined;
    whole = nextPageToken ? whole : tally;
    return whole ?? tally;
  };
}

/** @param {Group[]} groups */
const total = (groups) => sum(groups, (group) => group.count);

/** @param {Group[]} groups @param {(group: Group) => string} keyOf */
const largestFirst = (groups, keyOf) => [...Map.groupBy(groups, keyOf)].sort(([, a], [, b]) => total(b) - total(a));

/** @param {Group[]} groups @param {import("../route.js").Query} narrowed The filters that list them. */
const linkTo = (groups, narrowed) => (groups.length > 0 ? changeLink(count(total(groups)), { ...narrowed, view: "" }) : none());

/** @param {Tally} tally */
export function countTables({ groups, began, next }) {
  // Names and error types match in any letter case, so they are counted so.
  const byName = largestFirst(groups, ({ name = "" }) => name.toLowerCase());
  const failures = groups.filter((group) => group.status === "ORCHESTRATION_STATUS_FAILED");
  const byError = largestFirst(failures, ({ errorType, name }) => JSON.stringify([errorType, name]).toLowerCase());
  /** @type {Column<[string, Group[]]>[]} */
  const byStatus = Object.keys(statuses).map((status) =>
    [words(status), ([, alike]) => linkTo(alike.filter((group) => statusName(group.status) === status), { name: alike[0].name, status }), "number"]);
  return [
    groups.length > 0 && table(byName, ([key]) => key, [
      ["Name", ([, [{ name }]]) => named(name), "wrap"],
      ["All", ([, alike]) => linkTo(alike, { name: alike[0].name }), "number"],
      ...byStatus,
    ], shownRows),
    failures.length > 0 && [h("h3", {}, "Failures by error"), table(byError, ([key]) => key, [
      ["Error type", ([, [{ errorType }]]) => (errorType ? named(errorType) : none()), "wrap"],
      ["Name", ([, [{ name }]]) => named(name), "wrap"],
      ["Failed", ([, alike]) => linkTo(alike, { name: alike[0].name, status: "failed", error: alike[0].errorType }), "number"],
    ], shownRows)],
    footer(next
      ? h("strong", {}, `Still counting. These are the newest ${count(total(groups))}.`)
      : [`${plural(total(groups), "instance")}, as of `, time(began.toJSON()), "."]),
  ];
}
