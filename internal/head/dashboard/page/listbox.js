// A list or grid that is one stop for Tab, and is walked with the arrow keys.

import { byId, childrenOf, reconcile, setAttribute } from "./dom.js";

/** @template Item */
export class Listbox {
  /** @type {Map<string, Item>} */
  #items = new Map();
  /** @type {HTMLElement | undefined} The option that Tab reaches. */
  #stop;

  /**
   * @param {string} id
   * @param {object} how
   * @param {(item: Item) => string} how.key
   * @param {(option: HTMLElement, item: Item) => void} how.draw
   * @param {(item: Item, target: Element) => void} how.choose Target is what was clicked, or else the option.
   * @param {(item: Item) => boolean} [how.selected]
   */
  constructor(id, how) {
    this.element = byId(id);
    this.how = how;
    this.element.addEventListener("focusin", ({ target }) => this.#stopAt(this.optionOf(target)));
    this.element.addEventListener("click", ({ target }) => {
      // A drag that selects text is not a choice.
      if (target instanceof Element && !getSelection()?.toString()) this.#choose(target);
    });
    this.element.addEventListener("keydown", (event) => this.#press(event));
  }

  /** @param {Item[]} items */
  show(items) {
    const { key, draw, selected } = this.how;
    const hadFocus = this.element.contains(document.activeElement);
    const place = this.#stop ? childrenOf(this.element).indexOf(this.#stop) : 0;
    this.#items = new Map(items.map((item) => [key(item), item]));
    reconcile(this.element, items, key, (option, item) => {
      if (!option.role) Object.assign(option, { role: "option", tabIndex: -1 });
      setAttribute(option, "aria-selected", String(selected?.(item) ?? false));
      draw(option, item);
    });
    this.element.hidden = items.length === 0;
    if (!this.#stop?.isConnected) {
      const options = childrenOf(this.element);
      this.#stopAt(options[hadFocus ? Math.min(place, options.length - 1) : 0]);
      if (hadFocus) this.#stop?.focus({ preventScroll: true });
    }
  }

  /** @param {EventTarget | null} target */
  optionOf(target) {
    const option = target instanceof Element ? target.closest("[role=option]") : null;
    return option instanceof HTMLElement ? option : undefined;
  }

  /** @param {HTMLElement | undefined} option */
  #stopAt(option) {
    if (!option) return;
    if (this.#stop) this.#stop.tabIndex = -1;
    this.#stop = option;
    option.tabIndex = 0;
  }

  /** @param {Element} target */
  #choose(target) {
    const item = this.#items.get(this.optionOf(target)?.dataset.key ?? "");
    if (item !== undefined) this.how.choose(item, target);
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const from = this.optionOf(event.target);
    if (!from || event.altKey || event.ctrlKey || event.metaKey) return;
    if (event.key === "Enter" || event.key === " ") {
      event.preventDefault();
      this.#choose(from);
      return;
    }
    const options = childrenOf(this.element);
    const at = options.indexOf(from);
    const page = this.element.clientHeight;
    /** @type {Record<string, () => HTMLElement | undefined>} */
    const moves = {
      ArrowLeft: () => options[at - 1],
      ArrowRight: () => options[at + 1],
      ArrowUp: () => nearest(options.slice(0, at), from, 0),
      ArrowDown: () => nearest(options.slice(at + 1), from, 0),
      PageUp: () => nearest(options.slice(0, at), from, -page),
      PageDown: () => nearest(options.slice(at + 1), from, page),
      Home: () => options[0],
      End: () => options.at(-1),
    };
    const move = moves[event.key];
    if (move) {
      event.preventDefault();
      move()?.focus();
    }
  }
}

/**
 * Finds the option on another row that is nearest to a point so far below from.
 * @param {HTMLElement[]} options
 * @param {HTMLElement} from
 * @param {number} below
 */
function nearest(options, from, below) {
  /** @param {HTMLElement} option */
  const distance = (option) => Math.abs(option.offsetTop - from.offsetTop - below) * 1e4 + Math.abs(option.offsetLeft - from.offsetLeft);
  const others = options.filter((option) => option.offsetTop !== from.offsetTop);
  return others.length > 0 ? others.reduce((best, option) => (distance(option) < distance(best) ? option : best)) : undefined;
}
