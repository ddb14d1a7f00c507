// Asks for a token.
import { saveToken } from "../api.js";
import { checkbox, field } from "../dialog.js";
import { byId, h, patch, valuesOf } from "../dom.js";
import { brand } from "../shell.js";
import { notice } from "../widgets.js";

/** @param {string} problem What was wrong with the last token. @param {() => void} proceed */
export function signIn(problem, proceed) {
  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  function onsubmit(event) {
    event.preventDefault();
    const values = valuesOf(event.target);
    // A terminal may have wrapped it, and people copy the header's first word, or quotes, with it.
    const token = values.token.replace(/^\s*Bearer\s|[\s"']/gi, "");
    if (/^[!-~]+$/.test(token)) {
      saveToken(token, "remember" in values);
      proceed();
    } else {
      signIn("This is not a token: it has characters that no token has.", proceed);
    }
  }
  document.title = "Sign in · Perdure";
  document.body.classList.add("signed-out");
  patch(byId("side"), []);
  patch(byId("bar"), []);
  patch(byId("page"), h("form.signin.card", { onsubmit },
    brand(),
    h("h1", {}, "Sign in"),
    h("p", {}, "Paste a token from your identity provider, or from ", h("code", {}, "perdure token create"), "."),
    field("Token", "token", { type: "password", required: true }),
    checkbox("Stay signed in on this browser", "remember"),
    h("div", { role: "alert" }, problem && notice("bad", problem)),
    h("button.button.primary", {}, "Sign in")));
  document.querySelector("input")?.focus();
}
