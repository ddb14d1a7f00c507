// Reads a history, and works out what each event is about.
import { admin, codeOf } from "../api.js";
import { words } from "../format.js";
import { statusOf } from "./status.js";

/**
 * @typedef {object} Entry
 * @property {EventKind} kind @property {EventBody} body @property {number} index @property {string} timestamp @property {number} at
 * @property {boolean} wasHeld It came during a suspension.
 * @property {Entry} [question] @property {Entry} [answer]
 */

/** The kinds that are answered later, and what a timeline calls them. @type {Partial<Record<EventKind, string>>} */
export const questions = {
  taskScheduled: "activity", subOrchestrationInstanceCreated: "child", timerCreated: "timer",
  entityOperationCalled: "entity call", entityLockRequested: "lock", executionSuspended: "suspended",
};
const answers = /^(task|subOrchestrationInstance|entityOperation)(Completed|Failed)$|^(timerFired|entityLockGranted|executionResumed)$/;

/** Returns a function that fetches only the events that are new, and who has steered the instance. @param {{ hub: string, instanceId: string }} target */
export function historyReader(target) {
  let known = { run: "", events: /** @type {api.HistoryEvent[]} */ ([]) };
  return async (/** @type {Instance} */ instance) => {
    // A rewind that is undone takes its events back. The status changes with it.
    const run = `${instance.executionId} ${statusOf(instance)} ${instance.completedTimestamp}`;
    let events = run === known.run ? known.events : [];
    /** @type {api.AuditRecord[]} */
    let steered = [];
    try {
      for (let more = true; more; ) {
        const page = await admin("GetHistory", { ...target, executionId: instance.executionId, skip: events.length });
        events = events.concat(page.events ?? []);
        steered = page.steered ?? [];
        more = page.more ?? false;
      }
    } catch (error) {
      // It has continued as new, or has been purged, which the next refresh shows.
      if (!["failed_precondition", "not_found"].includes(codeOf(error))) {
        throw error;
      }
    }
    known = { run, events };
    return { entries: entriesOf(events), steered };
  };
}

/** Pairs each answer with its question, and leaves out the marks between turns. @param {api.HistoryEvent[]} events */
function entriesOf(events) {
  /** @type {Map<string | number, Entry>} */
  const asked = new Map();
  let isSuspended = false;
  return events.flatMap(({ eventId = 0, timestamp = "", ...rest }, index) => {
    const [kind, body] = /** @type {[EventKind, EventBody]} */ (Object.entries(rest)[0] ?? ["genericEvent", {}]);
    const isOfExecution = kind.startsWith("execution");
    const isFromOutside = !isOfExecution && (kind === "eventRaised" || answers.test(kind));
    /** @type {Entry} */
    const entry = { kind, body, index, timestamp, at: Date.parse(timestamp), wasHeld: isSuspended && isFromOutside };
    const name = isOfExecution ? "suspension" : (body.requestId ?? body.criticalSectionId);
    if (isOfExecution) {
      isSuspended = kind === "executionSuspended";
    }
    if (questions[kind]) {
      asked.set(name ?? eventId, entry);
    } else if (answers.test(kind)) {
      entry.question = asked.get(name ?? body.taskScheduledId ?? body.timerId ?? 0);
    }
    if (entry.question) {
      entry.question.answer = entry;
    }
    return kind.startsWith("orchestrator") ? [] : [entry];
  });
}

/** @param {Entry} entry */
export function titleOf({ kind, body }) {
  const ending = body.orchestrationStatus?.replace("ORCHESTRATION_STATUS", "execution");
  return words(ending ?? kind.replace("task", "activity").replace("subOrchestrationInstance", "child"));
}

/** The name of the activity, child, event or operation. @param {Entry} entry */
export function nameOf(entry) {
  const { body } = entry.question ?? entry;
  return body.name ?? body.operation ?? "";
}

/** The other instances and entities that an event concerns. @param {Entry} entry */
export function partiesOf(entry) {
  const { kind, body } = entry.question ?? entry;
  const other = kind === "executionRewound" ? undefined : (body.instanceId ?? body.targetInstanceId);
  return body.lockSet ?? (other ? [other] : []);
}

/** @param {Entry} entry */
export const payloadOf = ({ body }) => body.input ?? body.result ?? body.output ?? body.reason ?? body.data;

/** @param {Entry} entry */
export const hasFailed = (entry) => entry.answer?.body.failureDetails !== undefined;
