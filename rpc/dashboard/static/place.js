// Brings the user back to where they were: Back and a reload restore the scroll, the focused link and what was unfolded.

/** @typedef {{ top: number, link?: string | null }} Place */

const rememberedPages = 5;

history.scrollRestoration = "manual";

/** Names the entry of the browser's history that is on screen. */
let entry = "";
/** @type {Map<string, unknown>} */
const memories = new Map();

function savePlace() {
  /** @type {Place} */
  const place = { top: scrollY, link: document.activeElement?.closest("main a")?.getAttribute("href") };
  if (entry && !document.querySelector("main > .loading")) {
    sessionStorage.setItem(entry, JSON.stringify(place));
  }
}
addEventListener("pagehide", savePlace);

/** Notes the place that is being left. Returns a function that restores the new address's, once that has been drawn. */
export function changePlace() {
  savePlace();
  entry = history.state?.entry ?? `perdure.place.${Date.now()}.${Math.random()}`;
  history.replaceState({ entry }, "");
  const saved = sessionStorage.getItem(entry);
  return () => {
    if (saved) {
      /** @type {Place} */
      const { top, link } = JSON.parse(saved);
      scrollTo(0, top);
      const links = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("main a")]);
      if (document.activeElement === document.body) {
        links.find((each) => each.getAttribute("href") === link)?.focus({ preventScroll: true });
      }
    }
  };
}

/** Returns what an earlier visit made under this key, if it was one of the last few. @template T @param {string} key @param {() => T} make */
export function remembered(key, make) {
  const memory = /** @type {T} */ (memories.get(key) ?? make());
  memories.delete(key);
  memories.set(key, memory);
  [...memories.keys()].slice(0, -rememberedPages).forEach((old) => memories.delete(old));
  return memory;
}
