// What surrounds every page: the menu, the choice of hub, the search box and the user's settings.
import { byId, h, patch } from "./dom.js";
import { showKeys } from "./keys.js";
import { go, href, hrefOf } from "./route.js";
import { findHub, session } from "./session.js";
import { forgetToken } from "./token.js";

const themeKey = "perdure.theme";
const themes = ["system", "light", "dark"];
const hubPages = [
  ["instances", "Instances", "i"], ["entities", "Entities", "e"], ["queues", "Queues", "q"], ["workers", "Workers", "w"],
  ["schedules", "Schedules", "s"], ["jobs", "Jobs", "j"], ["audit", "Audit", "a"],
];
const clusterPages = [["capacity", "Capacity", "u"], ["pubsub", "Web PubSub", "p"], ["cluster", "Cluster", "c"]];

/** @param {string} [hub] */
export const brand = (hub) => h("a.brand", { href: href("", { hub }) }, h("img", { src: "dashboard/icon.svg", alt: "" }), "Perdure");

/** @param {string} section The menu's entry for the open page. @param {string} hub The one in the address, if any. */
export function drawShell(section, hub) {
  const theme = localStorage.getItem(themeKey) ?? "system";
  document.documentElement.dataset.theme = theme;
  const nextTheme = () => {
    localStorage.setItem(themeKey, themes[(themes.indexOf(theme) + 1) % themes.length]);
    drawShell(section, hub);
  };
  const entry = (/** @type {string[]} */ [page, label, key]) =>
    h("a", { href: href(page, { hub }), "aria-current": page === section && "page", "data-shortcut": `g ${key}` }, label);
  patch(byId("side"), [
    brand(hub),
    hubChoice(section, hub),
    h("nav", { "aria-label": "Pages" }, hubPages.map(entry), h("hr"), clusterPages.map(entry)),
    h("footer", {},
      h("button.link", { onclick: nextTheme }, `Theme: ${theme}`),
      h("button.link", { onclick: showKeys, "data-shortcut": "?" }, "Keyboard shortcuts")),
  ]);
  patch(byId("search"), searchBox(hub));
  patch(byId("user"), session.caller?.authenticationRequired && [
    h("span.user", { title: session.caller.roles?.join(", ") }, session.caller.subject),
    h("button.link", { onclick: signOut }, "Sign out"),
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
  const paths = [...new Set([...hubs.map((hub) => hub.path ?? ""), chosen])].sort();
  const onchange = (/** @type {{ target: HTMLSelectElement }} */ { target }) => go(href(page, { hub: target.value }));
  return h("label.field", {}, h("span", {}, "Task hub"),
    h("select", { onchange }, paths.map((each) => h("option", { "data-key": each, value: each, selected: each === chosen }, each || "Choose…"))));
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
