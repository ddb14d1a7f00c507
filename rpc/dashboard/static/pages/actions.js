// What a user can do to instances.
import { admin } from "../api.js";
import { ask, checkbox, field, payloadField, reasonField } from "../dialog.js";
import { h } from "../dom.js";
import { plural } from "../format.js";
import { go, href, hrefOf } from "../route.js";
import { guarded } from "../widgets.js";
import { isFinished, parseTag, statusOf } from "./status.js";

/** @typedef {{ hub: string, instanceId: string }} Target */

/** @param {string} hub */
export function start(hub) {
  const input = payloadField("Input");
  const fields = [
    field("Orchestration name", "name", { required: true }),
    h("div.pair", {}, field("Instance id", "id", { placeholder: "A new one" }), field("Version", "version", { placeholder: "None" })),
    input.element,
    field("Tags", "tags", { rows: 2, placeholder: "key=value, one on each line" }),
  ];
  ask({ title: "Start an orchestration", verb: "Start", scope: { hub }, fields }, async (values) => {
    const { instanceId } = await admin("StartInstance", {
      hub, name: values.name.trim(), instanceId: values.id.trim(), version: values.version.trim() || undefined, input: input.read(values),
      tags: Object.fromEntries(values.tags.split("\n").filter((line) => line.trim()).map(parseTag)),
    });
    go(hrefOf(hub, instanceId));
    return "Started.";
  });
}

/** @param {Target} target */
function raise(target) {
  const input = payloadField("Data");
  ask({ title: "Raise an event", verb: "Raise", scope: target, fields: [field("Event name", "name", { required: true }), input.element] }, async (values) => {
    await admin("RaiseEvent", { ...target, name: values.name.trim(), input: input.read(values) });
    return "Raised.";
  });
}

const steerings = {
  Suspend: ["Suspended.", "Its events and results are held until it is resumed. Activities that are running go on."],
  Resume: ["Resumed.", "It takes up the events and results that were held."],
  Terminate: ["Terminated.", "It ends at once and cannot go on. Activities that are running are not stopped."],
  Rewind: ["Rewound.", "What failed runs again, and what succeeded is kept. Fix the cause first. If it cannot go on safely, it stays as it is."],
};

/** @param {Target} target @param {keyof steerings} verb */
function steer(target, verb) {
  const [done, text] = steerings[verb];
  const danger = verb === "Terminate";
  const fields = [reasonField(), danger && checkbox("Terminate its children too", "recursive", true)];
  ask({ title: `${verb} this instance`, verb, scope: target, text, fields, danger }, async ({ reason, recursive }) => {
    // A termination's reason is the instance's output, which SDKs decode as JSON.
    const sent = reason && (danger ? JSON.stringify(reason) : reason);
    const steering = /** @type {api.Steering} */ (`STEERING_${verb.toUpperCase()}`);
    await admin("SteerInstance", { ...target, steering, reason: sent || undefined, recursive: Boolean(recursive) });
    return done;
  });
}

/** @param {Target} target */
function dropActivities(target) {
  const text = "Its status stays as it is. Its activities are not handed out again, but a worker that is running one is not stopped.";
  ask({ title: "Drop the activities that this instance left", verb: "Drop", scope: target, text, danger: true }, async () => {
    await admin("SteerInstance", { ...target, steering: "STEERING_TERMINATE" });
    return "Dropped.";
  });
}

/** @param {Target} target */
function restart(target) {
  const text = "It starts again from its input. Under the same id, the new run replaces this one and its history.";
  const fields = [reasonField(), checkbox("Use a new id", "newId", true)];
  ask({ title: "Restart this instance", verb: "Restart", scope: target, text, fields }, async ({ newId, reason }) => {
    const { instanceId } = await admin("RestartInstance", { ...target, newId: Boolean(newId) }, reason);
    go(hrefOf(target.hub, instanceId));
    return "Restarted.";
  });
}

/** @param {Target} target */
function purge(target) {
  const text = "This deletes it, with its history, for good.";
  const fields = [reasonField(), checkbox("Purge its children too", "recursive", true)];
  ask({ title: "Purge this instance", verb: "Purge", scope: target, text, fields, danger: true }, async ({ recursive, reason }) => {
    const { purged = 0 } = await admin("PurgeInstances", { ...target, recursive: Boolean(recursive) }, reason);
    go(href("instances", { hub: target.hub }));
    return `Purged ${plural(purged, "instance")}.`;
  });
}

/** The buttons that suit an instance's status. @param {Target} target @param {Instance} instance @param {boolean} hasWork */
export function actionsOf(target, instance, hasWork) {
  const status = statusOf(instance);
  const button = (/** @type {string} */ label, /** @type {(target: Target) => void} */ act, classes = "") =>
    guarded(`${label}…`, "write", target.hub, () => act(target), classes);
  const steering = (/** @type {keyof steerings} */ verb, classes = "") => button(verb, () => steer(target, verb), classes);
  return isFinished(instance)
    ? [status === "failed" && steering("Rewind"), button("Restart", restart),
      hasWork && button("Drop activities", dropActivities, "danger"), button("Purge", purge, "danger")]
    : [button("Raise event", raise), steering(status === "suspended" ? "Resume" : "Suspend"), steering("Terminate", "danger")];
}
