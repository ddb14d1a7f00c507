// Who the user is. Roles only decide what is offered here; the server decides what is allowed.
import { admin, codeOf } from "./api.js";

/** @type {Record<Action, string[]>} */
export const rolesFor = {
  manage: ["contributor"],
  observe: ["reader", "data-contributor", "contributor"],
  read: ["reader", "data-contributor"],
  write: ["data-contributor"],
};

/** @type {{ caller?: api.GetCallerResponse, hubs?: api.Hub[], onRefused: (refusal: unknown) => void }} */
export const session = { onRefused: reportError };

/** A node that has not caught up accepts a token for the cluster's status, but does not say whose it is. The caller then stays unknown. */
export async function identify() {
  session.caller = await admin("GetCaller").catch((error) => {
    if (codeOf(error) !== "unavailable") {
      throw error;
    }
    return undefined;
  });
}

/** @param {Action} action @param {string} [scope] A hub's path, "scheduler/*", or nothing for the whole cluster. */
export function may(action, scope = "") {
  const path = (scope && !scope.includes("/") ? `default/${scope}` : scope).toLowerCase();
  return (session.caller?.roles ?? []).some((grant) => {
    const [role, within] = grant.split(":");
    return rolesFor[action].includes(role) && (!within || within === path || (within.endsWith("/*") && path.startsWith(within.slice(0, -1))));
  });
}

export async function loadHubs() {
  const { hubs = [] } = await admin("ListHubs");
  session.hubs = hubs;
  return hubs;
}

/** Names of hubs and queues ignore case. @param {string} [a] @param {string} [b] */
export const sameName = (a = "", b = "") => a.toLowerCase() === b.toLowerCase();

/** @param {api.Hub[]} hubs @param {string} path */
export const findHub = (hubs, path) => hubs.find((hub) => sameName(hub.path, path) || sameName(`${hub.scheduler}/${hub.name}`, path));
