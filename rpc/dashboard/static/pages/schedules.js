// A hub's cron schedules, and one of them.
import { admin } from "../api.js";
import { ask, field } from "../dialog.js";
import { h } from "../dom.js";
import { enumWords } from "../format.js";
import { go, href } from "../route.js";
import { editSettings, saveIfAny, settingFacts } from "../settings.js";
import { table } from "../tables.js";
import { badge, card, empty, facts, guarded, heading, idLink, named, none, payload, time } from "../widgets.js";
import { tagLinks } from "./status.js";

/** @type {import("../settings.js").Setting<api.Cron>[]} */
const settings = [
  { name: "orchestration", label: "Orchestration", kind: "text", unset: "Required" },
  { name: "version", label: "Version", kind: "text", unset: "None" },
  { name: "spec", label: "When", kind: "text", unset: "30 2 * * *, or @every 10s" },
  { name: "timeZone", label: "Time zone", kind: "text", unset: "UTC" },
  { name: "overlap", label: "If the last run goes on", kind: "text", options: [["OVERLAP_SKIP", "Skip"], ["OVERLAP_ALLOW", "Start anyway"], ["OVERLAP_REPLACE", "Replace it"]] },
  { name: "catchUp", label: "Catch up after downtime", kind: "flag" },
];
/** @type {typeof settings} */
const editable = [...settings, { name: "input", label: "Input", kind: "json", unset: "JSON, or nothing" }];

/** @type {Partial<Record<api.CronOutcome, Tone>>} */
const tones = { CRON_OUTCOME_STARTED: "good", CRON_OUTCOME_PENDING: "busy", CRON_OUTCOME_REFUSED: "bad" };

/** @param {api.CronRun} run */
const outcomeBadge = ({ outcome }) => badge((outcome && tones[outcome]) ?? "warn", enumWords(outcome, "CRON_OUTCOME_"));

/** @param {string} hub */
function create(hub) {
  const fields = field("Name", "name", { required: true, placeholder: "3 to 64 letters, digits or dashes" });
  /** @type {api.Cron} */
  const defaults = { overlap: "OVERLAP_SKIP", catchUp: true };
  editSettings({ title: "Create a schedule", verb: "Create", scope: { hub }, fields }, editable, defaults, async () => undefined, async (chosen, { name }) => {
    await admin("SetCron", { ...chosen, tags: undefined, hub, name: name.trim(), mode: "SET_MODE_CREATE_ONLY" });
    go(href("schedule", { hub, name: name.trim() }));
    return "Created.";
  });
}

/** @param {Visit} visit @returns {Loader} */
export function schedulesPage({ hub }) {
  return async () => {
    const { crons = [] } = await admin("ListCrons", { hub });
    return () => [
      heading("Schedules", guarded("Create…", "write", hub, () => create(hub), "primary")),
      h("section.card", {}, crons.length > 0
        ? table(crons, (cron) => cron.name, [
          ["Schedule", ({ name }) => h("a", { href: href("schedule", { hub, name }) }, name), "wrap"],
          ["Orchestration", (cron) => named(cron.orchestration), "wrap"],
          ["When", (cron) => [h("code", {}, cron.spec), " ", h("span.faint", {}, cron.timeZone)], "wrap"],
          ["Next", (cron) => (cron.paused ? badge("warn", "Paused") : time(cron.nextTimes?.[0]))],
          ["Last run", ({ runs }) => (runs ? [time(runs[0].due), " ", outcomeBadge(runs[0])] : none())],
        ])
        : empty("No schedules yet", "A schedule starts an orchestration at set times, once for each.")),
    ];
  };
}

/** @param {Visit} visit @returns {Loader} */
export function schedulePage({ hub, params }) {
  const name = params.get("name") ?? "";
  const read = async () => (await admin("GetCron", { hub, name })).cron ?? {};
  return async () => {
    const cron = await read();
    const { runs = [], nextTimes = [] } = cron;
    return () => [
      heading([`Schedule ${cron.name}`, cron.paused && badge("warn", "Paused")], controls(hub, cron, read)),
      h("section.card", { "aria-label": "Summary" }, settingFacts(settings, cron),
        facts(["Next", nextTimes.length > 0 ? h("span.times", {}, nextTimes.map(time)) : none()], Boolean(cron.tags) && ["Tags", tagLinks(hub, cron.tags)])),
      payload("Input", cron.input),
      card("The last runs", false, runs.length > 0
        ? table(runs, (run) => `${run.due} ${run.instanceId}`, [
          ["Instance", (run) => (run.outcome === "CRON_OUTCOME_STARTED" ? idLink(hub, run.instanceId) : none()), "wrap.wide"],
          ["Due", (run) => time(run.due)],
          ["Outcome", outcomeBadge],
          ["Note", (run) => [run.manual && "Asked for by hand. ", run.catchUp && "Catches up after downtime. ", run.cause], "wrap"],
        ])
        : empty("No runs yet")),
    ];
  };
}

/** @param {string} hub @param {api.Cron} cron @param {() => Promise<api.Cron>} read */
function controls(hub, cron, read) {
  const { name, paused } = cron;
  const scope = { hub };
  const set = (/** @type {api.Cron} */ changes) => admin("SetCron", { ...changes, tags: undefined, hub, name, mode: "SET_MODE_CHANGE_ONLY" });
  const change = () => editSettings({ title: `Change ${name}`, verb: "Save", scope }, editable, cron, read, (changes) => saveIfAny(changes, set));
  const run = () => ask({ title: `Run ${name} now`, verb: "Run", scope, text: "Its rule for a run that has not ended applies to this one too." }, async () => {
    await admin("RunCron", { hub, name });
    return "Asked for a run.";
  });
  const verb = paused ? "Resume" : "Pause";
  const effect = paused ? "It goes on from its next time." : "It starts nothing until it is resumed. What it has started goes on.";
  const toggle = () => ask({ title: `${verb} ${name}`, verb, scope, text: effect }, async () => {
    await set({ paused: !paused });
    return `${verb}d.`;
  });
  const remove = () => ask({ title: `Delete ${name}`, verb: "Delete", scope, text: "The instances that it has started stay.", danger: true }, async () => {
    await admin("DeleteCron", { hub, name });
    go(href("schedules", { hub }));
    return "Deleted.";
  });
  return [
    guarded("Run…", "write", hub, run), guarded("Change…", "write", hub, change), guarded(`${verb}…`, "write", hub, toggle), guarded("Delete…", "write", hub, remove, "danger"),
  ];
}
