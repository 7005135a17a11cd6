// Sending decisions to the server one at a time, reporting them, and undoing them.

import { $ } from "./dom.js";
import { app, noteFinding } from "./state.js";

const DONE = {
  approve: "Approved",
  correct: "Corrected",
  dismiss: "Dismissed",
  merge: "Merged",
  reject: "Rejected",
  retire: "Retired",
  verify: "Verified",
};

const undoable = [];
let isWriting = false;

/** Shows a message. Undo names its decision, unless the message does. */
export function say(text, { isError = false } = {}) {
  const last = undoable.at(-1);
  $("#message").hidden = false;
  $("#message").classList.toggle("error", isError);
  $("#said").textContent = text;
  $("#undo").hidden = !last;
  $("#undo span").textContent = !last || text.startsWith(last.what) ? "Undo" : `Undo “${last.what}”`;
}

/** Wraps a handler to ignore the rest of a double click, by which time the button may stand for something else. */
export const onSingleClick = (handler) => (event) => (event.detail > 1 ? event.preventDefault() : handler(event));

/** Disables the decisions while one is being written, and those on a memory while its form is open. */
export function lockButtons() {
  const isLocked = isWriting || Boolean($("#detail form"));
  for (const button of document.querySelectorAll("#detail .decision")) button.disabled = isLocked;
  for (const button of document.querySelectorAll("#undo, #detail form button")) button.disabled = isWriting;
}

/** Runs `write` with the buttons locked. It uses up the reader's choice of a row. */
async function writing(write) {
  noteFinding({ chosen: null });
  isWriting = true;
  lockButtons();
  try {
    return await write();
  } finally {
    isWriting = false;
    lockButtons();
  }
}

/** Sends a decision on `memory` as it was read. Throws what the server refused. */
export async function send({ id, key, revision, code }, request) {
  const { value, warnings, remarks } = await writing(() => app.source.act({ id, revision, code, ...request }));
  undoable.push({ number: value, what: `${DONE[request.action]} ${key}` });
  say([`${undoable.at(-1).what}.`, ...warnings, ...remarks].join(" "));
}

/** Runs the write of a button, and draws its result. */
async function fromButton(write) {
  $("#detail").focus({ preventScroll: true }); // Now, since by the time of the answer the reader may have moved on.
  await write().catch((error) => say(error.message, { isError: true }));
  await app.render({ isFresh: true });
}

export const act = (memory, request) => fromButton(() => send(memory, request));

export function undo() {
  return fromButton(async () => {
    const last = undoable.pop();
    await writing(() => app.source.undo(last.number));
    say(`Undone: ${last.what}.`);
  });
}
