// The timeline, newest first.

import { byId, fill, make, setAttribute, setText } from "./dom.js";
import { clock } from "./format.js";
import { Listbox } from "./listbox.js";
import { selected } from "./selection.js";
import { cluster, store } from "./store.js";
import { passesFilter, toggle, view } from "./view.js";

/** @import {ClusterEvent} from "./store.js" */

/** @type {Listbox<ClusterEvent>} */
const timeline = new Listbox("events", {
  key: (event) => `${event.serial} ${event.time}`,
  choose(event) {
    if (event.id) toggle("owner", event.id);
    else if (event.node) toggle("node", event.node);
  },
  draw(row, event) {
    const time = make("time", "", clock(new Date(event.time)));
    time.title = event.time;
    const mark = make("span", `mark ${event.severity.toLowerCase()}`);
    mark.role = "img";
    setAttribute(mark, "aria-label", event.severity.toLowerCase());
    fill(row, time, mark, make("span", "message", event.message));
  },
});

export function drawEvents() {
  const narrowed = view.owner !== "" || view.node !== "";
  const all = narrowed ? (selected.events ?? []) : [...store.events.values()];
  const events = all.filter((event) => passesFilter(event.message)).sort((a, b) => b.serial - a.serial);
  timeline.show(events);
  setText(byId("events-note"), narrowed ? "of the selection" : "");
  setText(byId("events-empty"), events.length > 0 || !cluster()?.time_ms ? "" : all.length > 0 ? "No event matches the filter." : "No events.");
}
