// Bulk jobs: making one from a filter, confirming it once it has its count, and watching it.
import { admin } from "../api.js";
import { gauge } from "../charts.js";
import { ask, checkbox, choice, field, reasonField } from "../dialog.js";
import { h } from "../dom.js";
import { count, enumWords, plural, sum } from "../format.js";
import { go, here, href } from "../route.js";
import { parseCount } from "../settings.js";
import { pager, table } from "../tables.js";
import { badge, card, empty, facts, guarded, heading, idLink, named, notice, time } from "../widgets.js";
import { describeFilter, filterOf } from "./search.js";

const problemsPerPage = 50;

/** @type {api.JobAction[]} */
const actions = ["JOB_ACTION_REWIND", "JOB_ACTION_RESTART", "JOB_ACTION_SUSPEND", "JOB_ACTION_RESUME", "JOB_ACTION_TERMINATE", "JOB_ACTION_PURGE"];

/** @param {api.JobAction} [action] */
const verbOf = (action) => enumWords(action, "JOB_ACTION_");

/** @param {api.JobAction} [action] */
const isDestructive = (action) => action === "JOB_ACTION_TERMINATE" || action === "JOB_ACTION_PURGE";

/** Whether its instances are left with a record of it. @param {api.Job} job */
const steers = ({ action }) => action !== "JOB_ACTION_PURGE";

/** @param {api.Job} job */
const settled = (job) => sum([job.done, job.skipped, job.failed]);

/** Makes a job for the instances that the address selects. @param {string} hub */
export function createJob(hub) {
  const filter = filterOf(here().params);
  const text = ["For the instances with ", describeFilter(filter), ". They are counted first, and nothing is done until you confirm."];
  const recursive = h("div", { hidden: true }, checkbox("Their children too", "recursive", true));
  const newId = h("div", { hidden: true }, checkbox("Use new ids", "newId", true));
  const action = choice("Action", "action", actions.map((each) => [each, verbOf(each)]));
  action.addEventListener("change", ({ target }) => {
    const chosen = /** @type {api.JobAction} */ (/** @type {HTMLSelectElement} */ (target).value);
    recursive.hidden = !isDestructive(chosen);
    newId.hidden = chosen !== "JOB_ACTION_RESTART";
  });
  const fields = [h("div.pair", {}, action, field("Instances a second", "rate", { placeholder: "1000" })), reasonField(), recursive, newId];
  ask({ title: "Act on all that match", verb: "Count them", scope: { hub }, text, fields }, async (values) => {
    const { job } = await admin("CreateJob", {
      hub, filter, action: /** @type {api.JobAction} */ (values.action), reason: values.reason, rate: parseCount(values.rate.trim(), "Instances a second"),
      recursive: !recursive.hidden && "recursive" in values, newId: !newId.hidden && "newId" in values,
    });
    go(href("job", { hub, id: job?.id }));
    return `Job ${job?.id} is counting.`;
  });
}

/** @param {api.Job} job */
function stateBadge({ state, failed, untried }) {
  if (state === "JOB_STATE_DONE" && untried && !failed) {
    return badge("warn", `Done, ${count(untried)} untried`);
  }
  switch (state) {
    case "JOB_STATE_LISTING": return badge("busy", "Counting");
    case "JOB_STATE_READY": return badge("warn", "Not confirmed");
    case "JOB_STATE_DONE": return failed ? badge("bad", `Done, ${count(failed)} refused`) : badge("good", "Done");
    default: return badge(state === "JOB_STATE_RUNNING" ? "busy" : "idle", enumWords(state, "JOB_STATE_"));
  }
}

/** @param {api.Job} job */
const progress = (job) => h("div.slots", {}, `${count(settled(job))} of ${count(job.matched)}`, gauge("Progress", settled(job), job.matched ?? 0));

/** @param {Visit} visit @returns {Loader} */
export function jobsPage({ hub }) {
  return async () => {
    const { jobs = [] } = await admin("ListJobs", { hub });
    return () => [
      heading("Jobs"),
      h("section.card", {}, jobs.length > 0
        ? table(jobs, (job) => job.id, [
          ["Job", (job) => h("a", { href: href("job", { hub, id: job.id }) }, `${job.id}: ${verbOf(job.action)}`)],
          ["State", stateBadge],
          ["Progress", progress],
          ["Filter", (job) => describeFilter(job.filter), "wrap"],
          ["By", (job) => [named(job.subject), h("div.small.faint", {}, job.reason)], "wrap"],
          ["Created", (job) => time(job.created), "number"],
        ])
        : empty("No jobs yet", ["A job rewinds, restarts, suspends, resumes, terminates or purges many instances. Filter the ",
          h("a", { href: href("instances", { hub }) }, "instances"), ", and choose Act on all."])),
    ];
  };
}

/** @param {Visit} visit @returns {Loader} */
export function jobPage({ hub, params }) {
  const id = params.get("id") ?? "";
  return async () => {
    const { job = {}, problems = [], nextPageToken } = await admin("GetJob", { hub, id, pageSize: problemsPerPage, pageToken: params.get("page") ?? "" });
    return () => [
      heading([`Job ${id}: ${verbOf(job.action)}`, stateBadge(job)], controls(hub, job)),
      notices(job),
      h("section.card", { "aria-label": "Summary" },
        facts(["Progress", progress(job)], ["Done", count(job.done)], ["Skipped", count(job.skipped)], ["Refused", count(job.failed)], ["Rate", `${count(job.rate)} a second`],
          Boolean(job.done) && steers(job) && ["Instances", h("a", { href: href("instances", { hub, job: id }) }, "Those that it was the last to steer")]),
        facts(["Filter", describeFilter(job.filter)], Boolean(job.children) && ["Sub-orchestrations among them", count(job.children)],
          Boolean(job.recursive) && ["Children", "Included"], Boolean(job.newId) && ["Ids", "New ones"],
          ["By", job.subject], Boolean(job.reason) && ["Reason", job.reason], ["Created", time(job.created)], Boolean(job.ended) && ["Ended", time(job.ended)])),
      problems.length > 0 && card("Left alone", false,
        table(problems, (problem) => problem.instanceId, [
          ["Instance", (problem) => idLink(hub, problem.instanceId), "wrap.wide"],
          ["Outcome", (problem) => (problem.skipped ? badge("idle", "Skipped") : badge("bad", "Refused"))],
          ["Cause", (problem) => problem.cause, "wrap"],
        ]),
        pager(params, nextPageToken)),
    ];
  };
}

/** What to know of sub-orchestrations before a job is confirmed. @param {api.Job} job */
function aboutChildren({ action, children }) {
  if (action === "JOB_ACTION_RESTART") {
    return " Sub-orchestrations are left to their parents.";
  }
  const caveat = action === "JOB_ACTION_REWIND" && " A parent that has failed stays so unless it is rewound too.";
  return Boolean(children) && [` Sub-orchestrations among them: ${count(children)}.`, caveat];
}

/** @param {api.Job} job */
function notices(job) {
  const { state, matched, untried, cause } = job;
  const found = matched ? [`It has found ${plural(matched, "instance")}, and does nothing until it is confirmed.`, aboutChildren(job)] : "No instance matches, so it has nothing to do.";
  return [
    state === "JOB_STATE_READY" && notice("warn", found),
    Boolean(untried) && notice("warn", `No worker had tried ${count(untried)} of the rewinds. Those that their code refuses will be failed again.`),
    cause && notice("warn", job.ended ? "It was given up: " : "It is waiting: ", cause),
  ];
}

/** @param {string} hub @param {api.Job} job */
function controls(hub, job) {
  const { id, action, state } = job;
  const title = `${verbOf(action)} ${plural(job.matched ?? 0, "instance")}`;
  const effect = [
    "For those with ", describeFilter(job.filter), ". ", isDestructive(action) && "This cannot be undone. ",
    "Those that have changed since they were counted are skipped.", aboutChildren(job),
  ];
  const confirm = () => ask({ title, verb: verbOf(action), scope: { hub }, text: effect, danger: isDestructive(action) }, async () => {
    await admin("ConfirmJob", { hub, id });
    return "Confirmed.";
  });
  const cancel = () => ask({ title: `Stop job ${id}`, verb: "Stop", scope: { hub }, text: "What it has done stays done." }, async () => {
    await admin("CancelJob", { hub, id });
    // One that was never confirmed is gone.
    go(href("jobs", { hub }));
    return "Stopped.";
  });
  return [
    (state === "JOB_STATE_LISTING" || state === "JOB_STATE_READY" || state === "JOB_STATE_RUNNING") && guarded("Stop…", "write", hub, cancel),
    state === "JOB_STATE_READY" && Boolean(job.matched) && guarded("Confirm…", "write", hub, confirm, "primary"),
  ];
}
