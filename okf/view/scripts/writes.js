// Sending decisions to the server one at a time, reporting them, and undoing them.

import { $, keyOf } from "./dom.js";
import { changeAddress, noteFinding, state } from "./state.js";

const DONE = {
  approve: "Approved",
  correct: "Corrected",
  dismiss: "Dismissed",
  keep: "Kept",
  merge: "Merged",
  reject: "Rejected",
  restore: "Restored",
  retire: "Retired",
  revert: "Reverted",
  revive: "Brought back",
  verify: "Verified",
  write: "Wrote",
};

const decisionName = ({ action, memory }) => `${DONE[action]} ${keyOf(memory)}`;

export function say(text, { isError = false } = {}) {
  $("#message").hidden = false;
  $("#message").classList.toggle("error", isError);
  $("#said").textContent = text;
  drawUndo();
}

/** Draws the buttons of the last decision. Undo names it, unless the message does. */
function drawUndo() {
  const name = state.undo && decisionName(state.undo);
  $("#undo").hidden = !name;
  $("#undo span").textContent = !name || $("#said").textContent.startsWith(`${name}.`) ? "Undo" : `Undo “${name}”`;
  $("#skip").hidden = !state.undo?.isRefused;
}

/** Takes over the server's last decision, which may be from before a reload, or from another tab. */
export function noteLastDecision(decision) {
  const isOther = decision && decision.number !== state.undo?.number;
  state.undo = decision;
  if (isOther) say(`${decisionName(decision)}.`);
  else drawUndo();
}

/** Wraps a handler to ignore the rest of a double click, by which time the button may stand for something else. */
export const onSingleClick = (handler) => (event) => (event.detail > 1 ? event.preventDefault() : handler(event));

/** Disables the decisions while one is being written, and those on a memory while its form is open or it is outdated. */
export function lockButtons() {
  const isLocked = state.isWriting || state.shown.isOutdated || Boolean($("#detail form"));
  for (const button of document.querySelectorAll("#detail .decision")) button.disabled = isLocked;
  for (const button of document.querySelectorAll("#undo, #skip, #detail form button")) button.disabled = state.isWriting;
}

/** Runs `write` with the buttons locked. It uses up the reader's choice of a row. */
async function writing(write) {
  noteFinding({ chosen: null });
  state.isWriting = true;
  lockButtons();
  try {
    const answer = await write();
    state.shown.isOutdated = true;
    return answer;
  } finally {
    state.writes++;
    state.isWriting = false;
    lockButtons();
  }
}

/** Sends a decision on `memory` as it was read, and returns the memory's id. Throws what the server refused. */
export async function send({ id, revision, code }, request) {
  const { value, warnings, remarks } = await writing(() => state.source.act({ id, revision, code, ...request }));
  state.undo = value.undo;
  say([value.isChanged ? `${decisionName(value.undo)}.` : "Nothing has changed.", ...warnings, ...remarks].join(" "));
  // The change that was open is no longer the memory's latest, and the reader wants to see the result.
  const isOnChange = state.list.rows.some(({ entry }) => entry.change && entry.id === state.address.item);
  if (isOnChange && state.address.m === id && request.action !== "verify") changeAddress({ item: "" }, { replace: true });
  return value.id;
}

/** Runs the write of a button, and draws its result. */
async function fromButton(write) {
  $("#detail").focus({ preventScroll: true }); // Now, since by the time of the answer the reader may have moved on.
  await write().catch((error) => {
    state.shown.signature = null; // What has changed may be another memory that the pane shows.
    say(error.message, { isError: true });
  });
  await state.render({ isFresh: true });
}

export const act = (memory, request) => fromButton(() => send(memory, request));

/** Undoes the last decision, or `skips` it. One that the server refuses stays the last, so no second click undoes another. */
export function undo({ skips = false } = {}) {
  const last = state.undo;
  return fromButton(async () => {
    state.undo = await writing(() => state.source.undo({ number: last.number, skips }));
    say(`${skips ? "Left as it is" : "Undone"}: ${decisionName(last)}.`);
  });
}
