// The form of a decision that needs a text, and what it shows when a memory has changed under it.

import { $, h, isConfirmation, keyOf } from "./dom.js";
import { fieldsIn, showFaults } from "./fields.js";
import { checkText, hunk } from "./parts.js";
import { NEW_MEMORY, changeAddress, go, state } from "./state.js";
import { lockButtons, onSingleClick, send } from "./writes.js";

const ALWAYS_SENT = ["text", "reason"]; // Any other field is sent only if it was edited.
const ALSO_COMPARED = {
  ownTitle: "title",
  description: "description",
  type: "type",
  tags: "tags",
  importance: "importance",
  stale_after: "date",
  about: "anchors",
  when: "triggers",
  checks: "checks",
  guard_commands: "guards",
  guard_edits: "guards",
};

/** Returns the values of a form. If one of the fields that go `together` was edited, it has them all. */
function typedIn(form, together) {
  const edited = fieldsIn(form).filter((frame) => frame.isEdited()).map(({ field }) => field);
  const sent = [...ALWAYS_SENT, ...edited, ...(together.some((name) => edited.includes(name)) ? together : [])];
  return Object.fromEntries(fieldsIn(form).filter(({ field }) => sent.includes(field)).map((frame) => [frame.field, frame.read()]));
}

function linesOf(memory, name) {
  const entries = name === "checks" ? memory.checks.map(checkText) : [memory[name]].flat();
  return entries.join("\n").trim().split("\n");
}

/** Shows one part of a memory as it is `now`, with the lines marked that it did not have when it was `read`. */
function presentPart(name, read, now) {
  const known = new Set(linesOf(read, name));
  const marked = linesOf(now, name).map((line) => h("span", { className: known.has(line) ? "" : "added" }, `${line}\n`));
  return h("div", {}, `The present ${ALSO_COMPARED[name] ?? name} of ${now.key}`, h("pre", { dir: "auto", tabIndex: 0 }, marked));
}

/** Shows what has changed in a memory, or in its code, between `read` and `now`. */
function changesIn(read, now) {
  const differs = (name) => String(linesOf(read, name)) !== String(linesOf(now, name));
  const names = differs("revision") ? ["text", ...Object.keys(ALSO_COMPARED).filter(differs)] : [];
  const ofCode = now.hunks.length ? now.hunks.map(hunk) : [`The code is again as ${now.key} recorded it.`];
  return [...names.map((name) => presentPart(name, read, now)), ...(differs("code") ? ofCode : [])];
}

/** Explains why a save was refused. If it could be made over the memories as they are now, a button calls `saveOver`. */
async function refusal(error, read, { label, saveOver }) {
  if (!read[0].id) return [error.message];
  const now = await Promise.all(read.map(({ id }) => state.source.memory({ id }))).catch(() => read);
  const ended = read.findIndex((one, at) => one.status !== now[at]?.status);
  if (ended >= 0) {
    const statuses = { deprecated: "retired", stable: "approved", draft: "a draft" };
    const fate = now[ended] ? `is now ${statuses[now[ended].status] ?? now[ended].status}` : "has been moved or deleted";
    return [`${read[ended].key} ${fate}, so nothing was saved. Copy what you want to keep, and cancel.`];
  }
  const changes = error.isConflict ? read.flatMap((one, at) => changesIn(one, now[at])) : [];
  if (!changes.length) return [error.message];
  const changed = read.filter((one, at) => one.revision !== now[at].revision).map(({ key }) => key);
  const subjects = String(read[0].code) === String(now[0].code) ? changed : [...changed, `the code of ${read[0].key}`];
  const button = h("button", { type: "button", onclick: onSingleClick(() => saveOver(now)) }, label(changed.length > 0));
  return [
    h("b", {}, `Nothing was saved: ${subjects.join(" and ")} changed since you read it.`),
    h("div", { className: "present" }, changes),
    h("div", { className: "buttons" }, button),
  ];
}

export const focusForm = (form) => form.querySelector("textarea, input").focus({ preventScroll: true });

/**
 * Makes a form for a memory, or for a new one if that has no id. Saving is always guarded by the revisions and the code
 * that were on the screen when it opened. `saves` has the label and the request of each way to save, the usual one first.
 */
export function createForm(memory, { action, saves, fields, others = [], together = [] }) {
  const wasNamed = Boolean(state.address.m);
  const problem = h("div", { className: "problem", role: "alert" });
  const owner = () => form.read[0].id ?? NEW_MEMORY;

  function close(savedId) {
    if (form.contains(document.activeElement)) $("#detail").focus({ preventScroll: true });
    state.forms.delete(owner());
    form.remove();
    lockButtons();
    const isShown = state.address.m === owner();
    if (isShown && !memory.id) go({ m: savedId ?? "" }, { replace: true });
    else if (isShown && savedId && !wasNamed) changeAddress({ m: "" }, { replace: true });
  }

  async function save(read, [title, request]) {
    if (!form.reportValidity()) return;
    if (!document.activeElement.matches("textarea, input")) focusForm(form); // The rest is about to be disabled or removed.
    problem.replaceChildren();
    showFaults(form, {});
    const revisions = Object.fromEntries(read.slice(1).map((other) => [other.id, other.revision]));
    try {
      close(await send(read[0], { action, others: revisions, ...request, ...typedIn(form, together) }));
    } catch (error) {
      if (!showFaults(form, error.fields ?? {})) await explain(error, [title, request]);
    }
    await state.render({ isFresh: true });
  }

  async function explain(error, [title, request]) {
    const label = (isRewritten) => (isRewritten && form.elements.text ? "Replace it with my text" : `${title} anyway`);
    problem.replaceChildren(...(await refusal(error, form.read, { label, saveOver: (now) => save(now, [title, request]) })));
    for (const line of problem.querySelectorAll(".added:nth-child(1 of .added)")) line.scrollIntoView({ block: "center" });
    form.scrollIntoView();
  }

  // Enter alone does not save, since it also ends what someone types in the wrong place.
  function onkeydown(event) {
    if (event.isComposing) return;
    if (isConfirmation(event)) {
      event.preventDefault();
      const button = event.target.matches("button") ? saveButtons.find((one) => one === event.target) : saveButtons[0];
      if (!event.repeat) button?.click();
    } else if (event.key === "Escape") {
      event.preventDefault();
      if (fieldsIn(form).some((frame) => frame.isEdited())) $("#detail").focus({ preventScroll: true });
      else close();
    }
  }

  const saveButtons = saves.map((way) => h("button", { type: "button", onclick: onSingleClick(() => save(form.read, way)) }, way[0]));
  Object.assign(saveButtons[0], { className: "primary", ariaKeyShortcuts: "Control+Enter" });
  saveButtons[0].append(" ", h("kbd", { ariaHidden: true }, "Ctrl+Enter"));
  const form = h(
    "form",
    { ariaLabel: saves[0][0], read: [memory, ...others], onkeydown, onsubmit: (event) => event.preventDefault() },
    problem,
    fields,
    h("div", { className: "buttons" }, saveButtons, h("button", { type: "button", onclick: () => close() }, "Cancel")),
  );
  state.forms.set(owner(), form);
  return form;
}

/** Opens a form under the memory's buttons. */
export function openForm(memory, options) {
  const form = createForm(memory, options);
  $("#form").after(form);
  focusForm(form);
  form.scrollIntoView({ block: "nearest" });
  lockButtons();
  if (state.address.m !== memory.id) go({ m: memory.id }, { replace: true }); // Named, it stays whatever the list does.
}

/** Takes an open form along when its memory has been moved. */
export function moveForm(oldId, newId) {
  const form = state.forms.get(oldId);
  if (!form) return;
  form.read[0] = { ...form.read[0], id: newId, key: keyOf(newId) };
  state.forms.delete(oldId);
  state.forms.set(newId, form);
}
