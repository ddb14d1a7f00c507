// Calls the admin services, over Connect's JSON protocol, with the user's token.
import { savedToken } from "./token.js";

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

/** @param {string} procedure @param {object} request @param {string} [reason] */
async function call(procedure, request, reason) {
  const token = savedToken();
  const response = await fetch(`perdure.admin.v1.${procedure}`, {
    method: "POST",
    headers: {
      "Content-Type": "application/json",
      ...(token && { Authorization: `Bearer ${token}` }),
      ...(reason && { "Perdure-Reason": encodeURIComponent(reason.toWellFormed()) }),
    },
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

/**
 * @template {keyof api.AdminService} M
 * @param {M} method @param {api.AdminService[M]["request"]} [request] @param {string} [reason] For the audit.
 * @returns {Promise<api.AdminService[M]["response"]>}
 */
export const admin = (method, request = {}, reason = "") => call(`AdminService/${method}`, request, reason);

/**
 * @template {keyof api.PubSubService} M
 * @param {M} method @param {api.PubSubService[M]["request"]} [request] @returns {Promise<api.PubSubService[M]["response"]>}
 */
export const pubSub = (method, request = {}) => call(`PubSubService/${method}`, request);

/** Stands for the answer where what was asked for does not exist. @param {unknown} error */
export function unlessMissing(error) {
  if (codeOf(error) !== "not_found") {
    throw error;
  }
  return undefined;
}
