// Opens the page that the address names.
import { codeOf } from "./api.js";
import { visible } from "./dom.js";
import { words } from "./format.js";
import { onKey } from "./keys.js";
import { refresh, show } from "./live.js";
import { auditPage } from "./pages/audit.js";
import { capacityPage } from "./pages/capacity.js";
import { clusterPage } from "./pages/cluster.js";
import { entitiesPage, entityPage } from "./pages/entities.js";
import { instancePage } from "./pages/instance.js";
import { instancesPage } from "./pages/instances.js";
import { jobPage, jobsPage } from "./pages/jobs.js";
import { pubSubPage } from "./pages/pubsub.js";
import { queuePage } from "./pages/queue.js";
import { queuesPage } from "./pages/queues.js";
import { schedulePage, schedulesPage } from "./pages/schedules.js";
import { workersPage } from "./pages/workers.js";
import { changePlace } from "./place.js";
import { here, href, redirect, requireOneOf } from "./route.js";
import { findHub, identify, loadHubs, may, session } from "./session.js";
import { drawShell } from "./shell.js";
import { signIn } from "./signin.js";
import { empty } from "./widgets.js";

/**
 * `subject` is the parameter that says what the page is about. The others only filter it. `section` is its entry in the menu.
 * @type {Map<string, { open: (visit: Visit) => Loader, subject?: string, section?: string, hubless?: boolean }>}
 */
const pages = new Map(Object.entries({
  instances: { open: instancesPage },
  instance: { open: instancePage, subject: "id", section: "instances" },
  entities: { open: entitiesPage },
  entity: { open: entityPage, subject: "id", section: "entities" },
  queues: { open: queuesPage },
  queue: { open: queuePage, subject: "name", section: "queues" },
  workers: { open: workersPage },
  schedules: { open: schedulesPage },
  schedule: { open: schedulePage, subject: "name", section: "schedules" },
  jobs: { open: jobsPage },
  job: { open: jobPage, subject: "id", section: "jobs" },
  audit: { open: auditPage },
  capacity: { open: capacityPage, subject: "name", hubless: true },
  pubsub: { open: pubSubPage, subject: "name", hubless: true },
  cluster: { open: clusterPage, hubless: true },
}));

let visit = new AbortController();
let openKey = "";

/** Completes a link that lacks a page or a hub, so that what the user shares names both. @param {Visit} visit @returns {Loader} */
function completeLink({ hub: named, params, signal }) {
  const { page } = here();
  return async () => {
    if (page) {
      requireOneOf("a page", page, [...pages.keys()]);
    }
    const hubs = await loadHubs();
    const hub = named || (findHub(hubs, "default") ?? hubs[0])?.path;
    if (!hub) {
      return () => empty("No task hub to show", "There is none, or your roles cover none. `perdure hub create NAME` makes one.");
    }
    const first = may("read", hub) ? "instances" : "queues";
    return redirect(href(page || first, { ...Object.fromEntries(params), hub }), signal);
  };
}

/** The menu can wait, and without a quorum it stays as it is. */
function updateMenu() {
  loadHubs().then(redrawShell, (error) => codeOf(error) || reportError(error));
}

function redrawShell() {
  const { page, params } = here();
  drawShell(pages.get(page)?.section ?? page, params.get("hub") ?? "");
}

function navigate() {
  visit.abort();
  visit = new AbortController();
  const restorePlace = changePlace();
  const { page, params } = here();
  const found = pages.get(page);
  const hub = params.get("hub") ?? "";
  const subject = found?.subject && params.get(found.subject);
  const section = found && (page === "pubsub" ? "Web PubSub" : words(found.section ?? page));
  document.title = visible([subject, section, hub, "Perdure"].filter(Boolean).join(" · "));
  redrawShell();

  const key = JSON.stringify([page, hub, subject]);
  if (key !== openKey) {
    openKey = key;
    document.querySelectorAll("dialog").forEach((dialog) => dialog.matches(".signin") || dialog.close());
    updateMenu();
  }
  const open = found && (hub || found.hubless) ? found.open : completeLink;
  const load = open({ hub, params, signal: visit.signal });
  show(key, async () => {
    if (!session.caller) {
      await identify();
      redrawShell();
    }
    return load();
  }, restorePlace);
}

session.onRefused = (refusal) => signIn(refusal, () => {
  session.hubs = undefined;
  redrawShell();
  updateMenu();
  refresh();
});

addEventListener("hashchange", navigate);
addEventListener("keydown", onKey);
navigate();
