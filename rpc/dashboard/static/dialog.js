// Asks before anything is changed.
import { codeOf, messageOf } from "./api.js";
import { h, patch, valuesOf } from "./dom.js";
import { isJSON } from "./format.js";
import { refresh } from "./live.js";
import { session } from "./session.js";
import { notice, toast } from "./widgets.js";

/** @param {string} label @param {string} name @param {Record<string, string | number | boolean | undefined>} [attributes] */
export function field(label, name, attributes = {}) {
  const all = { name, autocomplete: "off", spellcheck: "false", ...attributes };
  return h("label.field", {}, h("span", {}, label), attributes.rows ? h("textarea", all, String(attributes.value ?? "")) : h("input", all));
}

export const reasonField = () => field("Reason", "reason", { placeholder: "Optional" });

/** @param {string} label @param {string} name @param {[value: string, text: string][]} options @param {string} [chosen] */
export const choice = (label, name, options, chosen) => h("label.field", {}, h("span", {}, label),
  h("select", { name, "aria-label": label }, options.map(([value, text]) => h("option", { value, selected: value === chosen }, text))));

/** @param {string} label @param {string} name @param {boolean} [checked] */
export const checkbox = (label, name, checked) => h("label.check", {}, h("input", { type: "checkbox", name, checked }), label);

/** A field for a payload. SDKs expect JSON, so anything else has to be sent twice. @param {string} label */
export function payloadField(label) {
  let doubted = "";
  return {
    element: field(label, "input", { rows: 4, placeholder: "JSON, or nothing" }),
    /** @param {Record<string, string>} values */
    read({ input }) {
      if (input && !isJSON(input) && input !== doubted) {
        doubted = input;
        throw new Error("This is not JSON, which SDKs expect: text goes in double quotes. Submit again to send it as it is.");
      }
      return input || undefined;
    },
  };
}

/** @param {string} title @param {Child} content @returns {HTMLDialogElement} */
export function openDialog(title, content) {
  const dialog = /** @type {HTMLDialogElement} */ (h("dialog", { "aria-label": title }, h("h2", {}, title), content));
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** @typedef {{ hub: string, instanceId?: string } | { scheduler: string }} Scope What a dialog changes. */
/** @typedef {{ title: string, verb: string, scope?: Scope, text?: Child, fields?: Child, danger?: boolean }} Form */

/** @param {Scope} [scope] */
function describe(scope) {
  if (!scope) {
    return h("p.scope", {}, "The whole cluster");
  }
  if ("scheduler" in scope) {
    return h("p.scope", {}, "Scheduler ", h("strong", {}, scope.scheduler), ", with all its task hubs");
  }
  return h("p.scope", {}, "Task hub ", h("strong", {}, scope.hub), scope.instanceId && [", instance ", h("strong", {}, scope.instanceId)]);
}

/**
 * Shows a form until `submit` succeeds, so that a refusal loses nothing that was typed.
 * @param {Form} form
 * @param {(values: Record<string, string>) => Promise<string>} submit Returns what to tell the user.
 */
export function ask({ title, verb, scope, text, fields, danger }, submit) {
  const problem = h("div", { role: "alert" });
  const confirm = h(`button.button.primary.${danger ? "danger" : ""}`, {}, verb);
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    // A button that is disabled would lose the focus.
    if (confirm.ariaDisabled) {
      return;
    }
    confirm.ariaDisabled = "true";
    patch(problem, false);
    try {
      toast(await submit(valuesOf(/** @type {HTMLFormElement} */ (event.target))));
      dialog.close();
      refresh();
    } catch (error) {
      if (dialog.open) {
        patch(problem, notice("bad", messageOf(error)));
      } else {
        toast(messageOf(error), "bad");
      }
      if (codeOf(error) === "unauthenticated") {
        session.onRefused(error);
      }
    }
    confirm.ariaDisabled = null;
  }
  const cancel = h("button.button", { type: "button", onclick: () => dialog.close() }, "Cancel");
  const form = h("form", { onsubmit }, describe(scope), text && h("p", {}, text), fields, problem, h("div.actions", {}, cancel, confirm));
  const dialog = openDialog(title, form);
  return /** @type {HTMLFormElement} */ (form);
}
