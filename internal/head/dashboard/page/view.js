// What the user has chosen to look at. It lives in the URL's fragment, so that it can be shared and gone back to.

const nothing = { owner: "", node: "", worker: "", filter: "", dense: "" };

/** At most one of owner and node is set. Dense is "on", "off", or empty to go by the cluster's size. */
export const view = { ...nothing };

/** @type {() => void} */
let changed = () => {};

/** @param {() => void} listener is called now, and after each change. */
export function watchView(listener) {
  changed = listener;
  addEventListener("hashchange", read);
  read();
}

function read() {
  const stored = new URLSearchParams(location.hash.slice(1));
  for (const name of /** @type {(keyof typeof view)[]} */ (Object.keys(view))) view[name] = stored.get(name) ?? "";
  if (view.owner) view.node = "";
  changed();
}

/**
 * @param {Partial<typeof view>} change
 * @param {"pushState" | "replaceState"} step
 */
export function adjust(change, step = "replaceState") {
  Object.assign(view, change);
  const fragment = new URLSearchParams(Object.entries(view).filter(([, value]) => value)).toString();
  history[step](null, "", fragment ? `#${fragment}` : location.pathname);
  changed();
}

/**
 * Selects an owner or a node, or nothing if it is selected already.
 * @param {"owner" | "node"} kind
 * @param {string} key
 */
export function toggle(kind, key) {
  adjust({ owner: "", node: "", worker: "", [kind]: view[kind] === key ? "" : key }, "pushState");
}

/** @param {...(string | undefined)} texts */
export function passesFilter(...texts) {
  const wanted = view.filter.trim().toLowerCase();
  return wanted === "" || texts.some((text) => text?.toLowerCase().includes(wanted));
}

/** Takes the secret of a login link out of the address bar and the tab's history, and returns it. */
export function takeSecret() {
  const secret = new URLSearchParams(location.hash.slice(1)).get("login");
  if (secret !== null) history.replaceState(null, "", location.pathname);
  return secret;
}
