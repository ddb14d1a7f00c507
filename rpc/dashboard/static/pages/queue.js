// One task queue, and what a user can do to it.
import { admin } from "../api.js";
import { ask, field, reasonField } from "../dialog.js";
import { h } from "../dom.js";
import { go, href } from "../route.js";
import { sameName } from "../session.js";
import { editSettings, saveIfAny, settingFacts } from "../settings.js";
import { badge, card, empty, guarded, heading } from "../widgets.js";
import { flowDetail, loadFlows } from "./flow.js";

/** @import { Setting } from "../settings.js" */

/** @type {Setting<api.Queue>[]} */
const limits = [
  { name: "actionsPerSecond", label: "Handouts a second", kind: "count" },
  { name: "burst", label: "Burst", kind: "count", unset: "An even rate" },
  { name: "concurrency", label: "Concurrency", kind: "count" },
  { name: "keyConcurrency", label: "Concurrency of each key", kind: "count" },
  { name: "keyRate", label: "Rate of each key", kind: "count" },
  { name: "activityTimeout", label: "Activity time limit", kind: "span", unset: "As the hub" },
  { name: "maxDeliveries", label: "Most deliveries", kind: "count", unset: "As the hub" },
  { name: "filteredWorkers", label: "Filtered workers", kind: "flag" },
];

/** @param {Visit} visit @returns {Loader} */
export function queuePage({ hub, params }) {
  const name = params.get("name") ?? "";
  return async () => {
    const { queued, connected } = await loadFlows(hub);
    const flow = queued.find(({ queue }) => sameName(queue.name, name));
    if (!flow) {
      return () => h("section.card", {}, empty("No such queue", `The hub ${hub} has no queue “${name}”.`, h("a", { href: href("queues", { hub }) }, "See its queues")));
    }
    const { queue } = flow;
    return () => [
      heading([`Queue ${queue.name}`, queue.paused && badge("warn", "Paused")], controls(hub, queue)),
      h("section.card", { "aria-label": "Limits" }, settingFacts(limits, queue)),
      card("Work", false, flowDetail(hub, flow, connected)),
    ];
  };
}

/** @param {string} hub */
export function createQueue(hub) {
  const fields = field("Name", "name", { required: true, placeholder: "3 to 64 letters, digits or dashes" });
  editSettings({ title: "Create a queue", verb: "Create", scope: { hub }, fields }, limits, {}, async () => undefined, async (chosen, { name }) => {
    await admin("SetQueue", { ...chosen, hub, mode: "SET_MODE_CREATE_ONLY", queue: name.trim() });
    go(href("queue", { hub, name: name.trim() }));
    return "Created.";
  });
}

/** @param {string} hub @param {api.Queue} queue */
function controls(hub, queue) {
  const set = (/** @type {api.SetQueueRequest} */ changes, reason = "") =>
    admin("SetQueue", { ...changes, hub, mode: "SET_MODE_CHANGE_ONLY", queue: queue.name }, reason);
  const read = async () => (await admin("GetHub", { hub })).hub?.queues?.find((each) => each.name === queue.name);
  const change = () => editSettings({ title: `Change ${queue.name}`, verb: "Save", scope: { hub } }, limits, queue, read, (changes) => saveIfAny(changes, set));

  const verb = queue.paused ? "Resume" : "Pause";
  const effect = queue.paused ? "Its work is handed out again." : "None of its work is handed out until it is resumed. What is running may finish.";
  const toggle = () => ask({ title: `${verb} ${queue.name}`, verb, scope: { hub }, text: effect, fields: reasonField() }, async ({ reason }) => {
    await set({ paused: !queue.paused }, reason);
    return `${verb}d.`;
  });

  const text = "No work is lost: all that waits in it is handed out at once, with no limit.";
  const remove = () => ask({ title: `Delete ${queue.name}`, verb: "Delete", scope: { hub }, text, fields: reasonField(), danger: true }, async ({ reason }) => {
    await admin("DeleteQueue", { hub, queue: queue.name }, reason);
    go(href("queues", { hub }));
    return "Deleted.";
  });
  return [guarded("Change…", "manage", hub, change), guarded(`${verb}…`, "manage", hub, toggle), guarded("Delete…", "manage", hub, remove, "danger")];
}
