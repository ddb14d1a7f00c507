// An instance's events, each of which opens to show its payload.
import { h } from "../dom.js";
import { clip, count, duration, localTime, plural, words } from "../format.js";
import { redraw } from "../live.js";
import { card, empty, facts, failure, idLink, payload, time } from "../widgets.js";
import { tagLinks } from "./status.js";

/** @typedef {{ kind: string, body: EventBody, index: number, timestamp: string, at: number, question?: Entry, answer?: Entry }} Entry */

const step = 200;

/** The kinds that are answered later, and what a timeline calls them. @type {Record<string, string | undefined>} */
export const questions = {
  taskScheduled: "activity", subOrchestrationInstanceCreated: "child", timerCreated: "timer",
  entityOperationCalled: "entity call", entityLockRequested: "lock", executionSuspended: "suspended",
};
const answers = /^(task|subOrchestrationInstance|entityOperation)(Completed|Failed)$|^(timerFired|entityLockGranted|executionResumed)$/;

/** Pairs each answer with its question, and leaves out the marks between turns. @param {HistoryEvent[]} events */
export function entriesOf(events) {
  /** @type {Map<string | number, Entry>} */
  const asked = new Map();
  return events.flatMap(({ eventId = 0, timestamp, ...rest }, index) => {
    const [kind, body] = /** @type {[string, EventBody]} */ (Object.entries(rest)[0] ?? ["unknown", {}]);
    /** @type {Entry} */
    const entry = { kind, body, index, timestamp, at: Date.parse(timestamp) };
    const name = kind.startsWith("execution") ? "suspension" : (body.requestId ?? body.criticalSectionId);
    if (questions[kind]) {
      asked.set(name ?? eventId, entry);
    } else if (answers.test(kind) && (entry.question = asked.get(name ?? body.taskScheduledId ?? body.timerId ?? 0))) {
      entry.question.answer = entry;
    }
    return kind.startsWith("orchestrator") ? [] : [entry];
  });
}

/** What an event is about. @param {Entry} entry @returns {string} */
export function subjectOf({ body, question }) {
  return question ? subjectOf(question) : (body.name ?? [body.targetInstanceId, body.operation, body.lockSet?.join(", ")].filter(Boolean).join(" "));
}

/** @param {Entry} entry */
function titleOf({ kind, body }) {
  const ending = body.orchestrationStatus?.replace("ORCHESTRATION_STATUS", "execution");
  return words(ending ?? kind.replace("task", "activity").replace("subOrchestrationInstance", "child"));
}

/** @param {Entry} entry */
const payloadOf = ({ body }) => body.input ?? body.result ?? body.output ?? body.reason ?? body.data;

/** @param {string} hub */
export function historyCard(hub) {
  const opened = new Set();
  let shown = step;
  /** @param {Entry} entry */
  function row(entry) {
    const ontoggle = (/** @type {{ target: HTMLDetailsElement }} */ { target }) => {
      opened[target.open ? "add" : "delete"](entry.index);
      redraw();
    };
    const cause = entry.body.failureDetails;
    return h("details.event", { "data-key": entry.index, ontoggle },
      h("summary", {},
        h("time.faint", { title: entry.timestamp }, localTime(entry.timestamp).slice(11)),
        h(`span.${cause ? "bad" : ""}`, {}, titleOf(entry)),
        h("span", {}, subjectOf(entry)),
        h("code.faint", {}, clip(cause?.errorMessage ?? payloadOf(entry) ?? "", 200))),
      opened.has(entry.index) && details(hub, entry));
  }
  const more = () => {
    shown *= 5;
    redraw();
  };
  return (/** @type {Entry[]} */ entries) => card("History", h("span.faint", {}, plural(entries.length, "event")),
    entries.length > 0 ? entries.slice(0, shown).map(row) : empty("No events yet", "The history begins when a worker has run the first turn."),
    entries.length > shown && h("footer.pager", {}, h("button.button", { onclick: more }, `Show more of the other ${count(entries.length - shown)}`)));
}

/** @param {string} hub @param {Entry} entry */
function details(hub, entry) {
  const { body, question } = entry;
  const other = (question ?? entry).body.instanceId ?? (question ?? entry).body.targetInstanceId;
  return h("div.padded", {},
    facts(
      ["Time", time(entry.timestamp)],
      question !== undefined && ["Took", duration(entry.at - question.at)],
      Boolean(body.fireAt) && ["Due", time(body.fireAt)],
      other !== undefined && ["With", idLink(hub, other)],
      Boolean(body.tags) && ["Tags", tagLinks(hub, body.tags)]),
    payload("Payload", payloadOf(entry)),
    body.failureDetails && failure(body.failureDetails));
}
