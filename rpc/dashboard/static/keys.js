// Keyboard shortcuts.
import { openDialog } from "./dialog.js";
import { h } from "./dom.js";

/** @param {string} selector */
const all = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);

let previous = "";

/** @param {KeyboardEvent} event */
export function onKey(event) {
  const typing = event.target instanceof HTMLElement && event.target.closest("input, textarea, select");
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) {
    return;
  }
  if (typing) {
    if (event.key === "Escape") {
      event.target.blur();
    }
    return;
  }
  const keys = previous === "g" ? `g ${event.key}` : event.key;
  previous = keys;
  const target = all("[data-shortcut]").find((element) => element.dataset.shortcut === keys);
  if (target) {
    event.preventDefault();
    target[target instanceof HTMLInputElement ? "focus" : "click"]();
  } else if (keys === "j" || keys === "k") {
    const rows = all("main tbody td:first-child a, main .event > summary");
    const at = rows.findIndex((row) => row === document.activeElement);
    rows[Math.max(0, at + (keys === "j" ? 1 : -1))]?.focus();
  }
}

export function showKeys() {
  const listed = all("[data-shortcut]").map((element) => [element.dataset.shortcut ?? "", element.getAttribute("aria-label") || element.title || element.textContent || ""]);
  openDialog("Keyboard shortcuts", [
    h("dl.keys", {}, [...listed, ["j k", "Next and previous row"], ["Enter", "Open the row"]].map(([keys, meaning]) =>
      [h("dt", {}, keys.split(" ").map((key) => h("kbd", {}, key))), h("dd", {}, meaning)])),
    h("form.actions", { method: "dialog" }, h("button.button", {}, "Close")),
  ]);
}
