// The address alone decides what a page shows: #/instances?hub=orders&status=failed

/** @typedef {Record<string, string | undefined>} Query */

export function here() {
  const [page, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { page, params: new URLSearchParams(query.join("?")) };
}

/** @param {string} page @param {Query} [query] Empty values are left out. */
export function href(page, query = {}) {
  const params = String(new URLSearchParams(Object.entries(query).flatMap(([name, value]) => (value ? [[name, value]] : []))));
  return `#/${page}${params && "?"}${params}`;
}

/** A link to this page with some of its parameters changed. @param {Query} changes */
export function changed(changes) {
  const { page, params } = here();
  return href(page, { ...Object.fromEntries(params), ...changes });
}

/** @param {string} hub @param {string} [id] An instance's or an entity's. */
export const hrefOf = (hub, id = "") => href(id.startsWith("@") ? "entity" : "instance", { hub, id });

// The browser would announce a change only later, perhaps after the user's next keystroke.
const announce = () => dispatchEvent(new HashChangeEvent("hashchange"));

/** @param {string} link */
export function go(link) {
  if (link !== location.hash) {
    history.pushState(null, "", link);
    announce();
  }
}

/** Puts a link that names everything in place of one that left a choice open. @param {string} link @param {AbortSignal} signal The visit's. @returns {() => Child} */
export function redirect(link, signal) {
  if (!signal.aborted) {
    history.replaceState(history.state, "", link);
    announce();
  }
  return () => false;
}

/** A slip in an address. To pass over it would show, and offer to act on, more than the user asked for. */
export class LinkError extends Error {}

/** @param {string} what @param {string} value @param {string[]} known */
export function requireOneOf(what, value, known) {
  if (!known.includes(value)) {
    throw new LinkError(`“${value}” is not ${what}. There are: ${known.join(", ")}.`);
  }
}

/** @param {URLSearchParams} params @param {string[]} known */
export function requireKnown(params, known) {
  for (const name of params.keys()) {
    requireOneOf("a parameter of this page", name, ["hub", ...known]);
    if (params.getAll(name).length > 1) {
      throw new LinkError(`It gives “${name}” more than once.`);
    }
  }
}
