// The keyboard. No letter writes: it opens a form or points at a button, and Ctrl+Enter then decides.

import { $, focusAfter, isConfirmation, isNarrow } from "./dom.js";
import { focusList, step } from "./list.js";
import { go, isChosen, state } from "./state.js";

const MODIFIERS = ["Shift", "Control", "Alt", "AltGraph", "Meta"];
const ENDS_TYPING = ["Escape", "Tab", "ArrowUp", "ArrowDown", "Home", "End"];

function setTyping(value) {
  state.isTyping = value;
  document.body.classList.toggle("typing", value);
}

async function openFirst() {
  await state.render();
  if (!state.list.rows.length) return;
  await focusAfter(go({ m: state.address.m ?? state.list.rows[0].entry.memoryId }), () => $("#detail").focus());
}

async function backToList() {
  if (isNarrow() && state.address.m) await focusAfter(go({ m: "" }), focusList);
  else focusList();
}

function focusSearch() {
  $("#q").focus();
  $("#q").select();
}

/** Finds the button that a letter stands for, if letters work here and now. */
function buttonFor({ key, target }) {
  if (state.isTyping || state.address.view !== "review") return undefined;
  const isOnChoice = isChosen() && ($("#detail").contains(target) || target.entry?.id === state.address.item);
  const buttons = document.querySelectorAll(isOnChoice ? ".decision:enabled" : "#undo:enabled");
  return [...buttons].find((button) => button.ariaKeyShortcuts === key && button.checkVisibility());
}

/** What a key does where it is pressed, if anything. */
function commandFor(event) {
  const { key, target } = event;
  if (isConfirmation(event)) return target.matches(".at-once") ? () => target.click() : undefined;
  if (event.ctrlKey || event.metaKey || event.altKey) return undefined;
  const stop = () => step(Math.max(state.list.rows.findIndex((row) => row.tabIndex === 0), 0));
  if (target === $("#q")) {
    const clear = () => go({ q: "" }, { replace: true });
    return { Escape: state.address.q ? clear : backToList, Enter: openFirst, ArrowDown: stop }[key];
  }
  if (target.closest("form, #asking")) return undefined;
  if (target.closest("select")) return key === "Escape" ? () => $("#detail").focus() : undefined;
  const at = state.list.rows.indexOf(target);
  const moves = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: state.list.rows.length - 1 };
  if (at >= 0 && key in moves) return () => step(moves[key]);
  const isSettled = state.address.item && !isNarrow() && !state.list.rows.some(({ entry }) => entry.id === state.address.item);
  if (key === "ArrowDown" && (target === document.body || (target === $("#detail") && isSettled))) return stop;
  const button = buttonFor(event);
  if (button) return () => (button.matches(".at-once") ? button.focus({ focusVisible: true }) : button.click());
  return { "/": focusSearch, Escape: backToList }[key];
}

/** Tells whether a key starts a text. A space does not, since it also scrolls and presses buttons. */
function startsText(event) {
  const isShortcut = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
  return !isShortcut && /^(\S|Dead|Process)$/u.test(event.key);
}

/** Takes the focus off a button that is typed on, so that no space or Enter of the text presses it. */
function leaveButton(event) {
  event.preventDefault();
  event.target.blur();
  $("#detail").focus({ preventScroll: true });
}

function onKey(event) {
  if (event.isComposing || MODIFIERS.includes(event.key)) return;
  const endsText = ENDS_TYPING.includes(event.key) || isConfirmation(event);
  const isText = startsText(event) || (state.isTyping && !endsText);
  const leavesButton = (isText || state.isTyping) && event.key !== "Tab" && event.target.matches("#detail button, #undo, #skip");
  const command = event.defaultPrevented ? undefined : commandFor(event);
  setTyping(isText);
  if (command) {
    event.preventDefault();
    command();
  } else if (leavesButton) {
    leaveButton(event);
  }
}

export function setUpKeys() {
  document.addEventListener("keydown", onKey);
  document.addEventListener("pointerdown", () => setTyping(false));
}
