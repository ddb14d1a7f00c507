// A hub's entities, and one of them.
import { admin, unlessMissing } from "../api.js";
import { ask, field, payloadField } from "../dialog.js";
import { h } from "../dom.js";
import { filterBar, textFilter } from "../filters.js";
import { count } from "../format.js";
import { go, hrefOf } from "../route.js";
import { pager, table } from "../tables.js";
import { copyButton, empty, facts, guarded, heading, idLink, none, payload, time } from "../widgets.js";
import { explanation } from "./waits.js";

/** @param {string} hub @param {string} [known] The entity's id. */
function signal(hub, known) {
  const input = payloadField("Input");
  const fields = [!known && field("Entity id", "id", { required: true, placeholder: "@name@key" }), field("Operation", "operation", { required: true }), input.element];
  ask({ title: "Signal an entity", verb: "Signal", scope: { hub }, fields }, async (values) => {
    const entityId = known ?? values.id.trim();
    await admin("SignalEntity", { hub, entityId, operation: values.operation.trim(), input: input.read(values) });
    go(hrefOf(hub, entityId));
    return "Signaled.";
  });
}

/** @param {string} hub @param {api.EntityMetadata} [entity] */
const lockHolder = (hub, entity) => (entity?.lockedBy ? idLink(hub, entity.lockedBy) : none());

/** @param {Visit} visit @returns {Loader} */
export function entitiesPage({ hub, params }) {
  const prefix = params.get("prefix") ?? "";
  return async () => {
    const idPrefix = prefix && prefix.replace(/^@?/, "@");
    const { entities = [], nextPageToken } = await admin("ListEntities", { hub, idPrefix, pageSize: 50, pageToken: params.get("page") ?? "" });
    return () => [
      heading("Entities", guarded("Signal…", "write", hub, () => signal(hub), "primary")),
      h("section.card", {},
        filterBar(textFilter("prefix", "Id starts with, such as @counter@", "f")),
        entities.length > 0
          ? table(entities, (entity) => entity.instanceId, [
            ["Entity", (entity) => idLink(hub, entity.instanceId), "wrap.wide"],
            ["Backlog", (entity) => count(entity.backlogQueueSize), "number"],
            ["Locked by", (entity) => lockHolder(hub, entity), "wrap"],
            ["Last change", (entity) => time(entity.lastModifiedTime), "number"],
          ])
          : empty(prefix ? "No entity matches" : "No entities yet", "An entity's id is @name@key. It appears here with its first signal or call."),
        pager(params, nextPageToken)),
    ];
  };
}

/** @param {Visit} visit @returns {Loader} */
export function entityPage({ hub, params }) {
  const id = params.get("id") ?? "";
  return async () => {
    // One that has no state yet may still have something to wait for.
    const [found, explained] = await Promise.all([
      admin("GetEntity", { hub, entityId: id }).catch(unlessMissing), admin("ExplainInstance", { hub, instanceId: id }).catch(unlessMissing),
    ]);
    const entity = found?.entity;
    return () => [
      heading([h("span.id", {}, id), copyButton(id)], guarded("Signal…", "write", hub, () => signal(hub, id), "primary")),
      h("section.card", { "aria-label": "Summary" }, entity
        ? facts(["Last change", time(entity.lastModifiedTime)], ["Backlog", count(entity.backlogQueueSize)], ["Locked by", lockHolder(hub, entity)])
        : empty("This entity has no state", "It gets one when a worker runs an operation that sets it.")),
      explanation(hub, explained),
      payload("State", entity?.serializedState),
    ];
  };
}
