// Signs the user in, and opens the page that the address names.
import { admin, codeOf, forgetToken, messageOf, savedToken } from "./api.js";
import { visible } from "./dom.js";
import { words } from "./format.js";
import { onKey } from "./keys.js";
import { close, live, show } from "./live.js";
import { capacityPage } from "./pages/capacity.js";
import { clusterPage } from "./pages/cluster.js";
import { entitiesPage, entityPage } from "./pages/entities.js";
import { instancePage } from "./pages/instance.js";
import { instancesPage } from "./pages/instances.js";
import { pubSubPage } from "./pages/pubsub.js";
import { queuesPage } from "./pages/queues.js";
import { signIn } from "./pages/signin.js";
import { workersPage } from "./pages/workers.js";
import { here, href } from "./route.js";
import { findHub, loadHubs, may, session } from "./session.js";
import { applyTheme, drawShell } from "./shell.js";
import { empty } from "./widgets.js";

const hubKey = "perdure.hub";

/** @type {Map<string, { open: (visit: Visit) => Loader, section?: string, hubless?: boolean }>} */
const pages = new Map(Object.entries({
  instances: { open: instancesPage },
  instance: { open: instancePage, section: "instances" },
  entities: { open: entitiesPage },
  entity: { open: entityPage, section: "entities" },
  queues: { open: queuesPage },
  workers: { open: workersPage },
  capacity: { open: capacityPage, hubless: true },
  pubsub: { open: pubSubPage, hubless: true },
  cluster: { open: clusterPage, hubless: true },
}));

let stay = new AbortController();

function leave() {
  stay.abort();
  stay = new AbortController();
  document.querySelector("dialog")?.close();
  close();
}

/** Completes a link that lacks a page or a hub, so that what the user shares names both. @type {Loader} */
async function complete() {
  const { signal } = stay;
  const { page, params } = here();
  const hubs = await loadHubs();
  const hub = params.get("hub") || (findHub(hubs, localStorage.getItem(hubKey) ?? "default") ?? hubs[0])?.path;
  if (hub && !signal.aborted) {
    location.replace(href(pages.has(page) ? page : may("read", hub) ? "instances" : "queues", { ...Object.fromEntries(params), hub }));
  }
  return () => !hub && empty("No task hub to show", "There is none, or your roles cover none. `perdure hub create NAME` makes one.");
}

/** @type {Loader} */
async function identify() {
  session.caller = await admin("GetCaller");
  navigate();
  return () => false;
}

function navigate() {
  leave();
  if (!session.caller) {
    show("", identify);
    return;
  }
  const { signal } = stay;
  const { page, params } = here();
  const [found, named, subject] = [pages.get(page), params.get("hub"), params.get("id") ?? params.get("name")];
  const [hub, section] = [named || (localStorage.getItem(hubKey) ?? ""), found?.section ?? page];
  document.body.classList.remove("signed-out");
  document.title = visible([subject, found && (page === "pubsub" ? "Web PubSub" : words(section)), named, "Perdure"].filter(Boolean).join(" · "));
  drawShell(section, hub);
  if (!found || (!found.hubless && !named)) {
    show("", complete);
    return;
  }
  show(found.section ? location.hash : `${page} ${hub}`, found.open({ hub, params, signal }));
  // The menu can wait, and without a quorum it stays as it is.
  loadHubs().then((hubs) => {
    if (!signal.aborted) {
      const known = findHub(hubs, hub) ?? findHub(hubs, "default") ?? hubs[0];
      localStorage.setItem(hubKey, known?.path ?? "");
      drawShell(section, named || (known?.path ?? ""));
    }
  }, (error) => codeOf(error) || reportError(error));
}

live.onSignedOut = (error) => {
  const problem = savedToken() ? messageOf(error) : "";
  forgetToken();
  leave();
  session.caller = session.hubs = undefined;
  signIn(problem, navigate);
};

applyTheme();
addEventListener("hashchange", navigate);
addEventListener("keydown", onKey);
navigate();
