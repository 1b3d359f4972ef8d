// Building and updating the page. All text goes through printable, and none is ever parsed as markup.

/**
 * Writes out the characters that could hide or reorder text, as wording.Printable does for terminals.
 * @param {string} text
 */
export function printable(text) {
  return text.replace(/[^\P{Cc}\n\t]|[\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

/** @param {string} id */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function make(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.map((child) => (typeof child === "string" ? printable(child) : child)));
  return made;
}

/**
 * Leaves equal text alone, so that a selection in it survives.
 * @param {Element} element
 * @param {string} text
 */
export function setText(element, text) {
  const shown = printable(text);
  if (element.textContent !== shown) element.textContent = shown;
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {string} value
 */
export function setAttribute(element, name, value) {
  const shown = printable(value);
  if (element.getAttribute(name) !== shown) element.setAttribute(name, shown);
}

/**
 * Gives an element these children, and keeps those of its present ones that are the same.
 * @param {Element} element
 * @param {...Element} children
 */
export function fill(element, ...children) {
  children.forEach((child, i) => {
    const present = element.children[i];
    if (!present) element.append(child);
    else if (!present.isEqualNode(child)) present.replaceWith(child);
  });
  while (element.children.length > children.length) element.lastElementChild?.remove();
}

/**
 * Says why a panel is empty, perhaps with the command that would fill it. With no text it says nothing.
 * @param {string} id
 * @param {string} text
 */
export function explain(id, text, command = "") {
  fill(byId(id), ...(text ? [make("span", "", text)] : []), ...(text && command ? [make("code", "", command)] : []));
}

/**
 * Has a child for each item, in order. A child lasts as long as its key, and so do its focus and the scroll.
 * @template Item
 * @param {HTMLElement} parent
 * @param {Item[]} items
 * @param {(item: Item) => string} keyOf
 * @param {(child: HTMLElement, item: Item) => void} draw
 * @param {string} tag
 */
export function reconcile(parent, items, keyOf, draw, tag = "div") {
  const wanted = new Set(items.map(keyOf));
  const focused = document.activeElement;
  /** @type {Map<string, HTMLElement>} */
  const kept = new Map();
  for (const child of childrenOf(parent)) {
    const key = child.dataset.key ?? "";
    if (wanted.has(key)) kept.set(key, child);
    else child.remove();
  }
  let place = parent.firstElementChild;
  for (const item of items) {
    let child = kept.get(keyOf(item));
    if (!child) {
      child = make(tag);
      child.dataset.key = keyOf(item);
    }
    draw(child, item);
    if (child === place) place = child.nextElementSibling;
    else parent.insertBefore(child, place);
  }
  // Moving an element takes its focus away.
  if (focused instanceof HTMLElement && focused !== document.activeElement && parent.contains(focused)) focused.focus({ preventScroll: true });
}

/** @param {Element} parent */
export function childrenOf(parent) {
  return [...parent.children].filter((child) => child instanceof HTMLElement);
}
