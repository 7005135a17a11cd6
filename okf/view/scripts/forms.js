// The form of a decision that needs a text, and what it shows when a memory has changed under it.

import { $, h, hunk, isConfirmation } from "./dom.js";
import { app, go } from "./state.js";
import { lockButtons, onSingleClick, send } from "./writes.js";

const LISTS = ["about", "checks"]; // one entry on each line, and sent only if edited
const ALSO_COMPARED = ["title", "description", ...LISTS];

/** Open forms, by memory. One outlives every redrawing, so that nothing typed is lost. */
export const forms = new Map();

function field({ tag = "textarea", label, ...properties }) {
  return h("label", {}, label, h(tag, { dir: "auto", defaultValue: properties.value ?? "", ...properties }));
}

/** Offers the text of each memory. The chosen one goes into the form's text, and keeps the edits made there. */
function claimChoice(memories) {
  function onchange({ target }) {
    const { text } = target.form.elements;
    Object.assign(text, { disabled: false, value: target.value, oninput: () => (target.value = text.value) });
  }
  const options = memories.map(({ key, text, status, trust }) => {
    const radio = h("input", { type: "radio", name: "claim", value: text.trim(), required: true, onchange });
    const standing = h("small", {}, `${key} · ${status === "stable" ? trust : status}`);
    return h("label", { className: "claim" }, radio, h("span", { dir: "auto" }, text.trim(), standing));
  });
  return h("fieldset", {}, h("legend", {}, "Which one is true?"), options);
}

function typedIn(form) {
  const typed = Object.fromEntries(new FormData(form));
  delete typed.claim;
  for (const name of LISTS.filter((one) => one in typed)) {
    typed[name] = typed[name] === form.elements[name].defaultValue ? undefined : typed[name].split("\n").filter(Boolean);
  }
  return typed;
}

const isEdited = (form) => [...form.querySelectorAll("textarea, input")].some((one) => one.value !== one.defaultValue);

/** Shows one part of a memory as it is `now`, with the lines marked that it did not have when it was `read`. */
function presentPart(name, read, now) {
  const lines = (memory) => [memory[name]].flat().join("\n").trim().split("\n");
  const known = new Set(lines(read));
  const marked = lines(now).map((line) => h("span", { className: known.has(line) ? "" : "added" }, `${line}\n`));
  return h("div", {}, `The present ${name} of ${now.key}`, h("pre", { dir: "auto", tabIndex: 0 }, marked));
}

/** Shows what has changed in a memory, or in its code, between `read` and `now`. */
function changesIn(read, now) {
  const differs = (name) => String(read[name]) !== String(now[name]);
  const ofMemory = differs("revision") ? ["text", ...ALSO_COMPARED.filter(differs)].map((name) => presentPart(name, read, now)) : [];
  const ofCode = now.hunks.length ? now.hunks.map(hunk) : [`The code is again as ${now.key} recorded it.`];
  return [...ofMemory, ...(differs("code") ? ofCode : [])];
}

/** Explains why a save was refused. If it could be made over the memories as they are now, a button calls `saveOver`. */
async function refusal(error, read, { label, saveOver }) {
  const now = await Promise.all(read.map(({ id }) => app.source.memory({ id }))).catch(() => read);
  const ended = read.findIndex((one, at) => one.status !== now[at]?.status);
  if (ended >= 0) {
    const fate = now[ended] ? `is now ${now[ended].status}` : "has been moved or deleted";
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

/**
 * Opens a form under the memory's buttons. Saving is always guarded by the revisions and the code that were on the
 * screen when it opened. With `isChoice`, its text starts from that of one of the memories.
 */
export function openForm(memory, { action, title, fields, others = [], isChoice = false }) {
  const memories = [memory, ...others];
  const wasNamed = Boolean(app.state.m);
  const problem = h("div", { className: "problem", role: "alert" });
  const focusField = () => form.querySelector("textarea, input").focus({ preventScroll: true });
  const label = (isRewritten) => (isRewritten && form.elements.text ? "Replace it with my text" : `${title} anyway`);

  function close() {
    if (form.contains(document.activeElement)) $("#detail").focus({ preventScroll: true });
    forms.delete(memory.id);
    form.remove();
    lockButtons();
  }

  async function save(read) {
    if (!form.reportValidity()) return;
    if (!document.activeElement.matches("textarea, input")) focusField(); // The rest is about to be disabled or removed.
    problem.replaceChildren();
    const revisions = Object.fromEntries(read.slice(1).map((other) => [other.id, other.revision]));
    try {
      await send(read[0], { action, others: revisions, ...typedIn(form) });
      close();
      if (!wasNamed && app.state.m === memory.id) go({ m: "" }, { replace: true });
    } catch (error) {
      problem.replaceChildren(...(await refusal(error, memories, { label, saveOver: save })));
      for (const line of problem.querySelectorAll(".added:nth-child(1 of .added)")) line.scrollIntoView({ block: "center" });
      form.scrollIntoView();
    }
    await app.render({ isFresh: true });
  }

  // Enter alone does not save, since it also ends what someone types in the wrong place.
  function onkeydown(event) {
    if (event.isComposing) return;
    if (isConfirmation(event)) {
      event.preventDefault();
      const isOnOtherButton = event.target.matches("button") && event.target !== saveButton;
      if (!event.repeat && !isOnOtherButton) saveButton.click();
    } else if (event.key === "Escape") {
      event.preventDefault();
      if (isEdited(form)) $("#detail").focus({ preventScroll: true });
      else close();
    }
  }

  const hint = h("kbd", { ariaHidden: true }, "Ctrl+Enter");
  const onclick = onSingleClick(() => save(memories));
  const saveButton = h("button", { type: "button", className: "primary", ariaKeyShortcuts: "Control+Enter", onclick }, title, " ", hint);
  const form = h(
    "form",
    { ariaLabel: title, onkeydown, onsubmit: (event) => event.preventDefault() },
    problem,
    isChoice && claimChoice(memories),
    fields.map(field),
    h("div", { className: "buttons" }, saveButton, h("button", { type: "button", onclick: close }, "Cancel")),
  );
  forms.set(memory.id, form);
  $("#form").after(form);
  focusField();
  form.scrollIntoView({ block: "nearest" });
  lockButtons();
  if (app.state.m !== memory.id) go({ m: memory.id }, { replace: true }); // Named, it stays whatever the list does.
}
