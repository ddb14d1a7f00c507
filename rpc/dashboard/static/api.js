// Calls the admin services, over Connect's JSON protocol, with the user's token.

const tokenKey = "perdure.token";
const patienceMs = 30_000;

export class CallError extends Error {
  /** @param {string} code Such as "not_found". @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @param {unknown} error */
export const codeOf = (error) => (error instanceof CallError ? error.code : "");

/** @param {unknown} error */
export function messageOf(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text.charAt(0).toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
}

export const savedToken = () => sessionStorage.getItem(tokenKey) ?? localStorage.getItem(tokenKey);

/** @param {string} token @param {boolean} lasting Whether it outlives the tab. */
export function saveToken(token, lasting) {
  (lasting ? localStorage : sessionStorage).setItem(tokenKey, token);
}

export function forgetToken() {
  sessionStorage.removeItem(tokenKey);
  localStorage.removeItem(tokenKey);
}

/** @param {string} procedure @param {object} request */
async function call(procedure, request) {
  const token = savedToken();
  const response = await fetch(`perdure.admin.v1.${procedure}`, {
    method: "POST",
    headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) },
    body: JSON.stringify(request),
    signal: AbortSignal.timeout(patienceMs),
  }).catch(() => {
    throw new CallError("unreachable", `The node at ${location.host} does not answer.`);
  });
  const isJSON = response.headers.get("Content-Type")?.includes("json");
  if (response.ok && isJSON) {
    return response.json();
  }
  // A proxy, or the check of the page's origin, answers in plain text.
  const refusal = isJSON ? await response.json() : { message: (await response.text()).trim().slice(0, 300) };
  throw new CallError(refusal.code ?? "unknown", refusal.message || `The answer was HTTP ${response.status}.`);
}

/** @template {keyof Answers} M @param {M} method @param {object} [request] @returns {Promise<Answers[M]>} */
export const admin = (method, request = {}) => call(`AdminService/${method}`, request);

/** @template {keyof PubSubAnswers} M @param {M} method @param {object} [request] @returns {Promise<PubSubAnswers[M]>} */
export const pubSub = (method, request = {}) => call(`PubSubService/${method}`, request);

/** Stands for the answer where what was asked for does not exist. @param {unknown} error */
export function unlessMissing(error) {
  if (codeOf(error) !== "not_found") {
    throw error;
  }
  return undefined;
}
