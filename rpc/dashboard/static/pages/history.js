// An instance's events, a page at a time. Each opens to show its payload.
import { h } from "../dom.js";
import { filterBar, textFilter } from "../filters.js";
import { clip, count, duration, localTime, plural } from "../format.js";
import { redraw } from "../live.js";
import { few, footer, pageLink } from "../tables.js";
import { badge, card, empty, facts, failure, idLink, named, payload, relativeLink, time } from "../widgets.js";
import { nameOf, partiesOf, payloadOf, titleOf } from "./events.js";
import { tagLinks } from "./status.js";
import { noteList } from "./waits.js";

/** @import { Entry } from "./events.js" */

const pageSize = 100;

/** The events by which someone steered the instance. @type {EventKind[]} */
const steerings = ["executionSuspended", "executionResumed", "executionRewound", "executionTerminated"];

/** @param {Entry} entry @param {string} sought In lower case. */
function matches(entry, sought) {
  const cause = entry.body.failureDetails;
  const texts = [titleOf(entry), nameOf(entry), ...partiesOf(entry), payloadOf(entry), cause?.errorType, cause?.errorMessage];
  return texts.some((text) => text?.toLowerCase().includes(sought));
}

/**
 * @param {Visit} visit @param {Entry[]} entries @param {Set<number>} opened The indexes of those that the user has unfolded.
 * @param {api.Note[]} untaken What has come, and is not in the history.
 */
export function historyCard(visit, entries, opened, untaken) {
  const { params } = visit;
  const sought = params.get("find")?.toLowerCase();
  const found = sought ? entries.filter((entry) => matches(entry, sought)) : entries;
  const lastPage = Math.max(1, Math.ceil(found.length / pageSize));
  const page = params.get("page") === "last" ? lastPage : Math.min(lastPage, Math.max(1, Number.parseInt(params.get("page") ?? "") || 1));
  const shown = found.slice((page - 1) * pageSize, page * pageSize);
  const range = `${count((page - 1) * pageSize + 1)} to ${count((page - 1) * pageSize + shown.length)} of ${count(found.length)}`;
  const links = () => [
    page > 1 && [pageLink("First", ""), pageLink("Earlier", String(page - 1))],
    page < lastPage && [pageLink("Later", String(page + 1)), pageLink("Last", "last")],
  ];
  const nothing = sought ? empty("No event matches") : empty("No events yet", "The history begins when a worker has run the first turn.");
  return card("History", h("span.faint", {}, sought && `${count(found.length)} of `, plural(entries.length, "event")),
    (entries.length > 0 || sought) && filterBar(textFilter("find", "Find a kind, name, id, payload or error", "f"),
      lastPage > 1 && h("div.actions", {}, h("span.faint", {}, range), links())),
    shown.length > 0 ? shown.map((entry) => row(visit, entry, opened)) : nothing,
    lastPage > 1 && footer(range, links()),
    untaken.length > 0 && [h("h3", {}, "Not in the history"), noteList(untaken)]);
}

/** @param {Visit} visit @param {Entry} entry @param {Set<number>} opened */
function row({ hub, params }, entry, opened) {
  const ontoggle = (/** @type {{ target: HTMLDetailsElement }} */ { target }) => {
    if (target.open !== opened.has(entry.index)) {
      opened[target.open ? "add" : "delete"](entry.index);
      redraw();
    }
  };
  const cause = entry.body.failureDetails;
  return h(`details.event.${steerings.includes(entry.kind) ? "steering" : ""}`, { "data-key": entry.index, open: opened.has(entry.index), ontoggle },
    h("summary", {},
      h("time.faint", { title: entry.timestamp }, localTime(entry.timestamp).slice(11)),
      h(`span.${cause ? "bad" : ""}`, {}, titleOf(entry), entry.wasHeld && [" ", badge("warn", "Held")]),
      h("span.what", {}, named(nameOf(entry)), " ", few(partiesOf(entry), 2, (id) => relativeLink(hub, params.get("id") ?? "", id))),
      h("code.faint", {}, clip(cause?.errorMessage ?? payloadOf(entry) ?? "", 200))),
    opened.has(entry.index) && details(hub, entry));
}

/** @param {string} hub @param {Entry} entry */
function details(hub, entry) {
  const { body, question } = entry;
  const parties = partiesOf(entry);
  return h("div.padded", {},
    facts(
      ["Time", time(entry.timestamp)],
      question !== undefined && ["Took", duration(entry.at - question.at)],
      Boolean(body.fireAt) && ["Due", time(body.fireAt)],
      parties.length > 0 && ["With", few(parties, Infinity, (id) => idLink(hub, id))],
      Boolean(body.tags) && ["Tags", tagLinks(hub, body.tags)]),
    payload("Payload", payloadOf(entry)),
    body.failureDetails && failure(body.failureDetails));
}
