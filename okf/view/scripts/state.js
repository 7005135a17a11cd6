// All that the page knows at one moment, and the address, which holds the part of it that a link can carry.

import { $, hash } from "./dom.js";

export const NARROWING = ["q", "namespace", "type", "tag", "trust", "status", "condition"];
export const CLEARED = Object.fromEntries(NARROWING.map((name) => [name, ""]));
export const NEW_MEMORY = "new"; // No memory has this id, since it lacks a namespace.

export const state = {
  // Set once, at the start.
  source: null, // answers the page's questions, from the file or from the server
  views: {}, // by name. views/memories.js says what a view has.
  render: null, // draws the page from this state

  // The URL's hash: the `view`, the memory `m`, the list's `item` that opened it, a `heading` in it, and the filters.
  address: {},
  // `rows` are the list's links, each with its `entry`. `key` tells lists apart. `place` is that of the last current row.
  list: { key: null, signature: null, drawing: null, rows: [], limit: 0, hasMore: false, place: 0, scrollTop: 0 },
  // The open memory. `openedIn` is the key of the list in which the page opened it by itself.
  // It `isOutdated` from a write until it is loaded again. A decision on it would be refused meanwhile.
  // Here and in the list, `signature` is the JSON of what is on the screen, so that the same is not drawn again.
  shown: { id: null, memory: null, openedIn: null, signature: null, history: null, isOutdated: false },
  overview: { name: "", problems: [] },
  // The ids of the finding whose row the reader chose, and of the one that is drawn. A link or a reload chooses none.
  finding: { chosen: null, drawn: null },
  graph: { subject: null, centre: null, camera: { x: 0, y: 0, scale: 1 }, isFitted: true },
  forms: new Map(), // by memory. An open form outlives every redrawing, so that nothing typed is lost.
  undo: null, // the decision that Undo would take back
  writes: 0, // how many have been sent
  isWriting: false,
  isTyping: false, // from a character until a click or a move. All that is pressed meanwhile is the rest of a text.
};

export function narrowing() {
  return Object.fromEntries(NARROWING.filter((name) => state.address[name]).map((name) => [name, state.address[name]]));
}

export const isNarrowed = () => Object.keys(narrowing()).length > 0;

/** Returns the view that the address names. With none, that is the recent changes, or the memories during a search. */
export function currentView() {
  const { view } = state.address;
  return state.views[Object.hasOwn(state.views, view) ? view : isNarrowed() ? "memories" : "changes"];
}

/** Tells whether the memory on the screen is that of a row which the reader chose in the review queue. */
export function isChosen() {
  const { chosen, drawn } = state.finding;
  return Boolean(chosen) && chosen === drawn && chosen === state.address.item && state.address.view === "review";
}

/** Records which finding is `chosen` or `drawn`. The style sheet shows the buttons' keys only while they work. */
export function noteFinding(changes) {
  const { chosen, drawn } = Object.assign(state.finding, changes);
  document.body.classList.toggle("has-choice", Boolean(chosen) && chosen === drawn);
}

/** Changes the address. Typing on and arrows `replace` the history entry, so that Back returns to the last thing opened. */
export function changeAddress(changes, { replace = false } = {}) {
  const merged = Object.entries({ ...state.address, heading: "", ...("m" in changes && { item: "" }), ...changes });
  state.address = Object.fromEntries(merged.filter(([, value]) => value));
  listTop(); // The list may be about to be hidden.
  if (hash(state.address) === (location.hash || "#")) return;
  if (!replace) rememberPlace();
  history[replace ? "replaceState" : "pushState"](null, "", hash(state.address));
}

export function go(changes, options) {
  changeAddress(changes, options);
  return state.render();
}

/** Notes and returns how far the list is scrolled. A narrow screen may hide it, and it then forgets that itself. */
export function listTop() {
  if ($("#list").checkVisibility()) state.list.scrollTop = $("#list").scrollTop;
  return state.list.scrollTop;
}

/** Saves in the history entry where the page is scrolled to, and which link has the focus. */
export function rememberPlace() {
  const link = document.activeElement?.closest("main a[href]");
  const pane = link?.closest("main > *");
  const focus = link && { pane: pane.id, at: [...pane.querySelectorAll("a[href]")].indexOf(link) };
  history.replaceState({ list: listTop(), detail: $("#detail").scrollTop, focus }, "");
}

export async function readAddress() {
  const place = history.state;
  state.address = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  await state.render({ scroll: place });
  if (!place?.focus || document.activeElement.matches("input, textarea, select")) return;
  document.getElementById(place.focus.pane).querySelectorAll("a[href]")[place.focus.at]?.focus({ preventScroll: true });
}
