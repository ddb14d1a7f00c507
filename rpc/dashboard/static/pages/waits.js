// The server's explanation of an instance or an entity.
import { h } from "../dom.js";
import { count, duration } from "../format.js";
import { badge, card, idLink, notice, time, withCode } from "../widgets.js";

/** @type {(api.WaitReason | undefined)[]} */
const expected = [
  "WAIT_REASON_RUNNING", "WAIT_REASON_TIMER", "WAIT_REASON_EVENT", "WAIT_REASON_POSSIBLE_EVENT", "WAIT_REASON_CHILD", "WAIT_REASON_ENTITY_CALL",
];

/** @param {api.ExplainInstanceResponse | undefined} explained @param {...api.NoteKind} kinds */
export const notesOf = (explained, ...kinds) => explained?.notes?.filter((note) => note.kind && kinds.includes(note.kind)) ?? [];

/** @param {api.Note[]} notes */
export const noteList = (notes) => notes.length > 0 &&
  h("ul.waits", {}, notes.map((note) => h("li", {}, note.time && h("span.faint", {}, time(note.time)), h("span", {}, note.text))));

/** @param {string} hub @param {api.Wait} wait */
function waitItem(hub, { reason, subject, detail, count: alike = 1, instanceIds = [], until, attempts, lastCause }) {
  return h("li", {},
    badge(expected.includes(reason) ? "busy" : "warn", `${subject}${alike > 1 ? ` × ${count(alike)}` : ""}`),
    h("span", {}, withCode(detail),
      until && [alike > 1 ? " The first until " : " Until ", time(until), `, in ${duration(Date.parse(until) - Date.now())}.`],
      attempts && ` Deliveries without a result: ${attempts}. The last: ${lastCause ?? "unknown"}.`),
    instanceIds.map((id) => idLink(hub, id)));
}

/** @param {string} hub @param {api.ExplainInstanceResponse | undefined} explained */
export function explanation(hub, explained, title = "Why is this waiting?") {
  const { waits = [], notices = [] } = explained ?? {};
  const events = notesOf(explained, "NOTE_KIND_EVENT");
  const record = notesOf(explained, "NOTE_KIND_REWIND", "NOTE_KIND_FAILED_SIGNAL");
  return [
    waits.length > 0 && card(title, false,
      notices.map((text) => notice("warn", text)),
      h("ul.waits", {}, waits.map((wait) => waitItem(hub, wait))),
      events.length > 0 && [h("h3", {}, "Events that came"), noteList(events)]),
    record.length > 0 && card("On record", false, noteList(record)),
  ];
}
