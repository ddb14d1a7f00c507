// What surrounds every page: the menu, the choice of hub, the search box and the user's settings.
import { forgetToken } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { showKeys } from "./keys.js";
import { live } from "./live.js";
import { go, href, hrefOf } from "./route.js";
import { findHub, session } from "./session.js";

const themeKey = "perdure.theme";
const themes = ["system", "light", "dark"];
const hubPages = [["instances", "Instances", "i"], ["entities", "Entities", "e"], ["queues", "Queues", "q"], ["workers", "Workers", "w"]];
const clusterPages = [["capacity", "Capacity", "u"], ["pubsub", "Web PubSub", "p"], ["cluster", "Cluster", "c"]];

export const brand = () => h("a.brand", { href: "#/" }, h("img", { src: "dashboard/icon.svg", alt: "" }), "Perdure");

export function applyTheme() {
  return (document.documentElement.dataset.theme = localStorage.getItem(themeKey) ?? "system");
}

/** @param {string} section The menu's entry for the open page. @param {string} hub */
export function drawShell(section, hub) {
  const theme = applyTheme();
  const then = (/** @type {() => unknown} */ change) => () => {
    change();
    drawShell(section, hub);
  };
  const entry = (/** @type {string[]} */ [page, label, key], /** @type {string} */ within) =>
    h("a", { href: href(page, { hub: within }), "aria-current": page === section && "page", "data-shortcut": `g ${key}` }, label);
  const nextTheme = () => localStorage.setItem(themeKey, themes[(themes.indexOf(theme) + 1) % themes.length]);
  patch(byId("side"), [
    brand(),
    hubChoice(hubPages.some(([page]) => page === section) ? section : "instances", hub),
    h("nav", { "aria-label": "Pages" }, hubPages.map((page) => entry(page, hub)), h("hr"), clusterPages.map((page) => entry(page, ""))),
    h("footer", {},
      h("button.link", { onclick: then(nextTheme) }, `Theme: ${theme}`),
      h("button.link", { onclick: showKeys, "data-shortcut": "?" }, "Keyboard shortcuts")),
  ]);
  patch(byId("bar"), [
    searchBox(hub),
    h(`button.badge.${live.paused ? "idle" : "good"}`, {
      "data-shortcut": ".", "aria-label": live.paused ? "Resume updates" : "Pause updates", onclick: then(() => (live.paused = !live.paused)),
    }, live.paused ? "Paused" : "Live"),
    session.caller?.authenticationRequired && [
      h("span.user", { title: session.caller.roles?.join(", ") }, session.caller.subject),
      h("button.link", { onclick: signOut }, "Sign out"),
    ],
  ]);
}

function signOut() {
  forgetToken();
  location.reload();
}

/** @param {string} page @param {string} path */
function hubChoice(page, path) {
  const hubs = session.hubs ?? [];
  const chosen = findHub(hubs, path)?.path ?? path;
  const paths = [...new Set([...hubs.map((hub) => hub.path), chosen])].filter(Boolean).sort();
  const onchange = (/** @type {{ target: HTMLSelectElement }} */ { target }) => go(href(page, { hub: target.value }));
  return h("label.field", {}, h("span", {}, "Task hub"),
    h("select", { onchange }, paths.map((each) => h("option", { "data-key": each, selected: each === chosen }, each))));
}

/** @param {string} hub */
function searchBox(hub) {
  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  function onsubmit(event) {
    event.preventDefault();
    const input = /** @type {HTMLInputElement} */ (event.target.elements[0]);
    if (input.value.trim()) {
      go(hrefOf(hub, input.value.trim()));
      event.target.reset();
      input.blur();
    }
  }
  const label = "Go to an instance or an entity by its id";
  return h("form.search", { role: "search", onsubmit }, h("input", { placeholder: label, "aria-label": label, "data-shortcut": "/" }), h("kbd", {}, "/"));
}
