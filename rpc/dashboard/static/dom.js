// Builds elements, and brings the page up to date with them. A string only ever becomes a text node or an attribute.

const svgTags = new Set(["svg", "path", "rect", "title"]);
const handlers = ["onclick", "onchange", "onsubmit", "ontoggle"];
// Controls, and the marks that reorder the text around them.
const unprintable = /(?![\t\n]|\r\n)[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu;

/** @param {string} text */
export function visible(text) {
  return text.replace(unprintable, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/**
 * @param {string} name A tag and its classes, such as "span.badge.good".
 * @param {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} [attributes]
 * @param {...Child} children
 */
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = /** @type {HTMLElement} */ (
    svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag)
  );
  element.classList.add(...classes.filter(Boolean));
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      Reflect.set(element, key, value);
    } else if (value !== undefined && value !== false) {
      setAttribute(element, key, value === true ? "" : String(value));
    }
  }
  element.append(...nodesOf(children));
  return element;
}

/** @param {HTMLElement} element @param {string} name @param {string} value */
function setAttribute(element, name, value) {
  if (name === "style") {
    element.style.cssText = value; // The policy forbids the attribute, and allows this.
  } else {
    element.setAttribute(name, value);
  }
}

/** @param {Child} child @returns {Node[]} */
function nodesOf(child) {
  if (Array.isArray(child)) {
    return child.flatMap(nodesOf);
  }
  if (child instanceof Node) {
    return [child];
  }
  return child || child === 0 ? [document.createTextNode(visible(String(child)))] : [];
}

/**
 * Makes an element's children match, with the least change, so that focus, scrolling and typing survive a refresh.
 * Children are paired by tag, first class and data-key, in order.
 * @param {Element} parent @param {Child} children
 */
export function patch(parent, children) {
  /** @type {Map<string, ChildNode[]>} */
  const unused = new Map();
  for (const old of [...parent.childNodes].reverse()) {
    const key = keyOf(old);
    (unused.get(key) ?? unused.set(key, []).get(key))?.push(old);
  }
  const wanted = nodesOf(children).map((fresh) => {
    const old = unused.get(keyOf(fresh))?.pop();
    return old ? update(old, fresh) : fresh;
  });
  unused.forEach((rest) => rest.forEach((old) => old.remove()));
  let next = parent.firstChild;
  for (const node of wanted) {
    // An element that is moved loses the focus, so those before it move instead.
    while (next && next !== node && node.contains(document.activeElement)) {
      const passed = next;
      next = next.nextSibling;
      passed.remove();
    }
    if (node === next) {
      next = next.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  }
}

/** @param {Node} node */
function keyOf(node) {
  return node instanceof Element ? `${node.nodeName} ${node.classList[0]} ${node.getAttribute("data-key")}` : "";
}

/** @param {Node} oldNode @param {Node} freshNode */
function update(oldNode, freshNode) {
  if (!(oldNode instanceof Element)) {
    if (oldNode.nodeValue !== freshNode.nodeValue) {
      oldNode.nodeValue = freshNode.nodeValue;
    }
    return oldNode;
  }
  const [old, fresh] = /** @type {HTMLElement[]} */ ([oldNode, freshNode]);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // Whether a section is open is the user's to say.
    if (value === old.getAttribute(name) || name === "open") {
      continue;
    }
    if (value === null) {
      old.removeAttribute(name);
    } else {
      setAttribute(old, name, value);
    }
  }
  handlers.forEach((name) => Reflect.set(old, name, Reflect.get(fresh, name)));
  // Moving options from one list to another changes which is selected, so the choice is read first and set last.
  const choice = fresh instanceof HTMLSelectElement ? fresh.value : "";
  patch(old, [...fresh.childNodes]);
  if (old instanceof HTMLSelectElement && old.value !== choice) {
    old.value = choice;
  }
  return old;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {HTMLFormElement} form @returns {Record<string, string>} */
export function valuesOf(form) {
  return Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value)]));
}
