// Draws what an instance has asked for and been told, against time.
import { h } from "../dom.js";
import { count, duration } from "../format.js";
import { redraw } from "../live.js";
import { few, footer } from "../tables.js";
import { card, named, relativeLink } from "../widgets.js";
import { hasFailed, nameOf, partiesOf, questions } from "./events.js";
import { endOf, isFinished } from "./status.js";

/** @import { Entry } from "./events.js" */

export const firstRows = 25;

/** The kinds that take no time. @type {Partial<Record<EventKind, string>>} */
const moments = {
  eventRaised: "event", eventSent: "event sent", entityOperationSignaled: "signal", executionTerminated: "terminated", executionRewound: "rewound",
};

/** Where not all can be drawn, the lowest go first: failures and steering, then what is unanswered. @param {Entry} entry */
export function urgency(entry) {
  if (hasFailed(entry) || entry.kind.startsWith("execution")) {
    return 0;
  }
  return questions[entry.kind] && !entry.answer ? 1 : 2;
}

/** @param {string} hub @param {Instance} instance @param {Entry[]} entries @param {{ rows: number }} size How many to draw, which the user can raise. */
export function timelineCard(hub, instance, entries, size) {
  const all = entries.filter(({ kind }) => questions[kind] ?? moments[kind]);
  if (all.length === 0) {
    return false;
  }
  const shown = all.toSorted((a, b) => urgency(a) - urgency(b)).slice(0, size.rows).sort((a, b) => a.index - b.index);
  // The browser's clock may be behind the cluster's.
  const begin = Math.min(Date.parse(instance.createdTimestamp ?? ""), entries[0].at);
  const end = entries.reduce((latest, entry) => Math.max(latest, entry.at), Math.max(endOf(instance), begin + 1));
  const percent = (/** @type {number} */ ms) => `${((100 * ms) / (end - begin)).toFixed(2)}%`;

  /** @param {Entry} entry */
  function row(entry) {
    const { kind, answer, at } = entry;
    const length = moments[kind] ? 0 : Math.max(0, (answer?.at ?? end) - at);
    const [tone, outcome] = moments[kind] ? ["moment", ""]
      : hasFailed(entry) ? ["bad", "failed after "]
      : answer ? [kind === "timerCreated" || kind === "executionSuspended" ? "idle" : "good", ""]
      : isFinished(instance) ? ["idle.open", kind === "timerCreated" ? "did not fire in " : "unanswered for "] : ["busy.open", "waiting for "];
    return h("li", { "data-key": entry.index },
      h("span.what", {}, h("span.faint", {}, questions[kind] ?? moments[kind]), " ", named(nameOf(entry)), " ",
        few(partiesOf(entry), 2, (id) => relativeLink(hub, instance.instanceId ?? "", id))),
      h("span.track", {}, h(`span.${tone}`, { style: `left: ${percent(at - begin)}; width: ${percent(length)}`, title: `at ${duration(at - begin)}` })),
      h("span.took", {}, !moments[kind] && outcome + duration(length)));
  }
  const more = () => {
    size.rows *= 5;
    redraw();
  };
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((share) => h("span", {}, share ? duration(share * (end - begin)) : "0"));
  return card("Timeline", false,
    h("ol.timeline", {}, h("li.axis", { "aria-hidden": "true" }, h("span"), h("span.ticks", {}, ticks)), shown.map(row)),
    all.length > shown.length && footer(`These are ${count(shown.length)} of ${count(all.length)}. Failures come first, then what is unanswered.`,
      h("button.button", { onclick: more }, "Show more")));
}
