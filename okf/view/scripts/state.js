// The state of the page lives in the URL's hash, and where it was scrolled to in the history entry.

import { $, hash } from "./dom.js";

export const NARROWING = ["q", "namespace", "type", "tag", "trust", "status", "condition"];
export const CLEARED = Object.fromEntries(NARROWING.map((name) => [name, ""]));

/** `source` answers the page's questions, from the file or from the server. */
export const app = { state: {}, source: null, render: null };

/** The ids of the finding whose row the reader chose, and of the one that is drawn. A link or a reload chooses none. */
const finding = { chosen: null, drawn: null };

/** Tells whether the memory on the screen is that of a row which the reader chose in the review queue. */
export function isChosen() {
  const { chosen, drawn } = finding;
  return Boolean(chosen) && chosen === drawn && chosen === app.state.finding && app.state.view === "review";
}

/** Records which finding is `chosen` or `drawn`. The style sheet shows the buttons' keys only while they work. */
export function noteFinding(changes) {
  Object.assign(finding, changes);
  document.body.classList.toggle("has-choice", Boolean(finding.chosen) && finding.chosen === finding.drawn);
}

export function narrowing() {
  return Object.fromEntries(NARROWING.filter((name) => app.state[name]).map((name) => [name, app.state[name]]));
}

/** Typing on and arrows `replace` the history entry, so that Back returns to the last thing opened. */
export function go(changes, { replace = false } = {}) {
  const merged = Object.entries({ ...app.state, heading: "", ...("m" in changes && { finding: "" }), ...changes });
  app.state = Object.fromEntries(merged.filter(([, value]) => value));
  if (hash(app.state) !== (location.hash || "#")) {
    rememberScroll();
    history[replace ? "replaceState" : "pushState"](null, "", hash(app.state));
  }
  return app.render();
}

export function rememberScroll() {
  history.replaceState({ list: $("#list").scrollTop, detail: $("#detail").scrollTop }, "");
}

export function readAddress() {
  app.state = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return app.render({ scroll: history.state });
}
