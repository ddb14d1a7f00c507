// Asks for a token, on top of the page and of any dialog, so that neither loses what was typed.
import { codeOf, messageOf } from "./api.js";
import { checkbox, field } from "./dialog.js";
import { h, patch, valuesOf } from "./dom.js";
import { identify, session } from "./session.js";
import { brand } from "./shell.js";
import { forgetToken, savedToken, saveToken, shareToken } from "./token.js";
import { notice } from "./widgets.js";

/** @param {unknown} refusal @param {() => void} proceed */
export function signIn(refusal, proceed) {
  if (document.querySelector("dialog.signin")) {
    return;
  }
  const problem = h("div", { role: "alert" }, savedToken() && notice("bad", messageOf(refusal)));
  forgetToken();
  session.caller = undefined;

  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  async function onsubmit(event) {
    event.preventDefault();
    const values = valuesOf(event.target);
    try {
      await tryToken(values.token);
    } catch (error) {
      patch(problem, notice("bad", messageOf(error)));
      event.target.querySelector("input")?.select();
      return;
    }
    if ("remember" in values) {
      shareToken();
    }
    dialog.close();
    dialog.remove();
    proceed();
  }
  const form = h("form", { onsubmit },
    brand(),
    h("h1", {}, "Sign in"),
    h("p", {}, "Paste a token from your identity provider, or from ", h("code", {}, "perdure token create"), "."),
    field("Token", "token", { type: "password", required: true, autofocus: true }),
    checkbox("Stay signed in on this browser", "remember"),
    problem,
    h("button.button.primary", {}, "Sign in"));
  const dialog = /** @type {HTMLDialogElement} */ (h("dialog.signin", { "aria-label": "Sign in", oncancel: () => false, onclose: () => dialog.remove() }, form));
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {string} pasted */
async function tryToken(pasted) {
  // A terminal may have wrapped it, and people copy the header's first word, or quotes, with it.
  const token = pasted.replace(/^\s*Bearer\s|[\s"']/gi, "");
  if (!/^[!-~]+$/.test(token)) {
    throw new Error("This is not a token: it has characters that no token has.");
  }
  saveToken(token);
  await identify().catch((error) => {
    if (codeOf(error) === "unauthenticated") {
      forgetToken();
    }
    throw error;
  });
}
