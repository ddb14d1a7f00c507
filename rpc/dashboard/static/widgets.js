// The parts that pages are made of.
import { byId, h } from "./dom.js";
import { bytes, clip, clipMiddle, indented, localTime } from "./format.js";
import { changed, hrefOf } from "./route.js";
import { may, rolesFor, sameName, session } from "./session.js";

const shownCharacters = 20_000;
const nameCharacters = 48;
const shortIdCharacters = 20;
const toastMs = 5000;

export const none = () => h("span.faint", {}, "–");

/** @param {Child} title @param {...Child} actions */
export const heading = (title, ...actions) => h("div.heading", {}, h("h1", {}, title), h("div.actions", {}, actions));

/** @param {string} title @param {Child} aside @param {...Child} body */
export const card = (title, aside, ...body) =>
  h("section.card", { "aria-label": title, "data-key": title }, h("header", {}, h("h2", {}, title), aside), body);

/** @param {string} title @param {...Child} lines */
export const empty = (title, ...lines) => h("div.empty", {}, h("h2", {}, title), lines.map((line) => line && h("p", {}, withCode(line))));

/** @param {Tone} tone @param {...Child} text */
export const notice = (tone, ...text) => h(`p.notice.${tone}`, {}, text.map(withCode));

/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) => h(`span.badge.${tone}`, {}, text);

/** A long id wraps, since any part of it may be the one that differs. @param {string} hub @param {string} [id] */
export const idLink = (hub, id = "") => h("a.id", { href: hrefOf(hub, id) }, id);

/** Children's ids often begin with their parent's, which is left out where it is long. @param {string} hub @param {string} parent @param {string} [id] */
export function relativeLink(hub, parent, id = "") {
  const isDerived = parent.length > shortIdCharacters && id.length > parent.length && id.startsWith(parent);
  return isDerived ? h("a.id", { href: hrefOf(hub, id), title: id }, `…${id.slice(parent.length)}`) : idLink(hub, id);
}

/** A user's name for something, which pointing at gives whole. @param {string} [name] @param {string} [version] */
export function named(name = "", version = "") {
  return h("span", { title: `${name} ${version}`.trim() },
    clipMiddle(name, nameCharacters), version && h("span.faint", {}, ` ${clipMiddle(version, nameCharacters / 2)}`));
}

/** @param {string} [at] */
export const time = (at) => (at ? h("time", { datetime: at, title: at }, localTime(at).slice(0, -4).replace("T", " ")) : none());

/** @param {...([string, Child] | false)} pairs */
export const facts = (...pairs) => h("dl.facts", {}, pairs.map((pair) => pair && h("div", {}, h("dt", {}, pair[0]), h("dd", {}, pair[1]))));

/** Links to the others of a kind, if there are any. @param {{ name?: string }[]} all @param {string} chosen */
export const tabs = (all, chosen) => all.length > 1 &&
  h("nav.tabs", {}, all.map(({ name }) => h("a", { href: changed({ name }), "aria-current": sameName(name, chosen) && "page" }, name)));

/**
 * A button that is off, and says why, for a user who lacks the role.
 * @param {string} label @param {Action} action @param {string} scope @param {() => unknown} onclick @param {string} [classes]
 */
export function guarded(label, action, scope, onclick, classes = "") {
  const allowed = may(action, scope);
  const title = allowed ? undefined : `Needs the role ${rolesFor[action][0]}`;
  return h(`button.button.${classes}`, { type: "button", "data-key": label, disabled: !allowed, title, onclick }, label);
}

/** @param {string} text @param {Tone} [tone] */
export function toast(text, tone = "good") {
  const shown = notice(tone, text);
  byId("toasts").replaceChildren(shown);
  setTimeout(() => shown.remove(), toastMs);
}

/** Browsers keep the clipboard from a page that is neither on HTTPS nor on localhost. @param {string} text */
export function copyButton(text) {
  const copy = () => navigator.clipboard.writeText(text).then(() => toast("Copied."), () => toast("The browser refused to copy.", "bad"));
  return isSecureContext && h("button.link", { type: "button", onclick: copy }, "Copy");
}

/** @param {string} hub */
export function connectionString(hub) {
  const text = `Endpoint=${location.origin};TaskHub=${hub};Authentication=${session.caller?.authenticationRequired ? "ManagedIdentity" : "None"}`;
  return h("span.snippet", {}, h("code", {}, text), copyButton(text));
}

/** @param {string} name @param {string} text */
function download(name, text) {
  const url = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), toastMs);
}

/** @param {string} title @param {string | undefined} text */
export function payload(title, text) {
  if (text === undefined) {
    return false;
  }
  const large = text.length > shownCharacters;
  const save = () => download(`${title.toLowerCase()}.txt`, text);
  return h("figure.payload", { "aria-label": title, "data-key": title },
    h("figcaption", {}, h("span", {}, title), large && h("button.link", { onclick: save }, `Save all ${bytes(new Blob([text]).size)}`), copyButton(text)),
    h("pre", { tabindex: 0 }, text ? (large ? clip(text, shownCharacters) : indented(text)) : h("span.faint", {}, "empty")));
}

/** @param {api.TaskFailureDetails} cause @returns {Child} */
export function failure(cause) {
  return h("div.failure", {},
    h("p", {}, h("strong", {}, cause.errorType ?? "Error"), " ", clip(cause.errorMessage ?? "", shownCharacters)),
    cause.stackTrace && h("details", {}, h("summary", {}, "Stack trace"), h("pre", {}, clip(cause.stackTrace, shownCharacters))),
    cause.innerFailure && [h("p.faint", {}, "Caused by"), failure(cause.innerFailure)]);
}

/** Sets off the commands that the server's messages have between backticks. @param {Child} text */
export function withCode(text) {
  return typeof text === "string" ? text.split(/`(perdure [^`]+)`/).map((part, i) => (i % 2 ? h("code", {}, part) : part)) : text;
}
