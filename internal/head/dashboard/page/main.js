// Logs in, follows the cluster while the page is visible, and draws it.

import { follow, hasKey, logIn, logOut } from "./api.js";
import { assignBadges } from "./badges.js";
import { drawDetail } from "./detail.js";
import { byId, setText } from "./dom.js";
import { drawEvents } from "./events.js";
import { drawHeader } from "./header.js";
import { drawMap } from "./map.js";
import { drawOwners } from "./owners.js";
import { followSelection } from "./selection.js";
import { apply } from "./store.js";
import { offerThemes } from "./theme.js";
import { drawTransfers } from "./transfers.js";
import { adjust, takeSecret, toggle, view, watchView } from "./view.js";

const filter = /** @type {HTMLInputElement} */ (byId("filter"));

let loggedIn = false;
/** @type {(() => void) | undefined} */
let stop;
/** @type {string | undefined} */
let lost;
let drawing = false;

function redraw() {
  if (drawing) return;
  drawing = true;
  requestAnimationFrame(() => {
    drawing = false;
    assignBadges();
    drawHeader(lost);
    drawOwners();
    drawDetail();
    drawTransfers();
    drawEvents();
    drawMap(); // Last, since it has the room that the others leave.
  });
}

/** A hidden tab holds no stream, so that it costs the head nothing, and takes none of the browser's few connections. */
function refresh() {
  const watching = loggedIn && !document.hidden;
  if (!watching) {
    stop?.();
    stop = undefined;
  }
  if (watching && !stop) {
    stop = follow("api/cluster", {
      /** @type {typeof apply} */
      message(changes, first) {
        apply(changes, first);
        lost = undefined;
        redraw();
      },
      lost(cause) {
        lost = cause;
        redraw();
      },
      refused: () => admit(false, "The session has ended: it has expired, or the head has restarted."),
    });
  }
  followSelection(watching, redraw);
  if (filter.value !== view.filter) filter.value = view.filter;
  redraw();
}

/**
 * @param {boolean} admitted
 * @param {string} cause
 */
function admit(admitted, cause = "") {
  loggedIn = admitted;
  byId("app").hidden = !admitted;
  byId("gate").hidden = admitted;
  setText(byId("gate-cause"), cause);
  refresh();
}

async function enter() {
  const secret = takeSecret();
  if (secret === null && loggedIn) return;
  const failure = secret === null ? "" : await logIn(secret);
  admit(hasKey(), failure);
}

function clearSelection() {
  // The focus must not vanish with the panel.
  if (byId("detail").contains(document.activeElement)) {
    const origin = document.querySelector("#map [aria-selected=true], .side [aria-selected=true]");
    (origin instanceof HTMLElement ? origin : filter).focus();
  }
  if (view.owner || view.node) toggle("owner", "");
  else adjust({ filter: "" });
}

addEventListener("hashchange", enter);
// Another tab has logged in or out.
addEventListener("storage", ({ key }) => key?.startsWith("muster-key") && admit(hasKey()));
addEventListener("visibilitychange", refresh);
addEventListener("keydown", (event) => {
  if (event.key === "Escape" && event.target !== filter) clearSelection();
  if (event.key === "/" && event.target !== filter && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    filter.select();
  }
});
filter.addEventListener("input", () => adjust({ filter: filter.value }));
byId("close").addEventListener("click", clearSelection);
byId("logout").addEventListener("click", async () => {
  admit(false);
  await logOut();
  location.replace(location.pathname); // Nothing of the cluster stays in the page.
});
offerThemes();
watchView(refresh);
await enter();
