// The form in which a person writes a new memory, or corrects all of an existing one.

import { h } from "./dom.js";
import { checksField, listField, textField } from "./fields.js";
import { createForm, openForm } from "./forms.js";
import { NEW_MEMORY, state } from "./state.js";

const GUARD_FIELDS = ["guard_commands", "guard_edits"];

function memoryFields(memory) {
  const of = (name) => ({ name, value: memory[name] });
  const hasConditions = ["about", "when", "checks", ...GUARD_FIELDS].some((name) => memory[name]?.length) || memory.stale;
  return [
    textField({ ...of("text"), label: "Text", rows: Math.min(Math.max((memory.text ?? "").split("\n").length + 2, 5), 16) }),
    textField({ name: "title", value: memory.ownTitle, label: "Title" }),
    textField({ ...of("description"), label: "Description", hint: "One sentence. Agents get it in place of a long text." }),
    h(
      "div",
      { className: "columns" },
      listField({ ...of("tags"), label: "Tags", placeholder: "db, deploy", isOneLine: true }),
      textField({ ...of("type"), label: "Type", placeholder: "Decision" }),
      textField({ ...of("importance"), label: "Importance", hint: "1 to 10", inputMode: "numeric", placeholder: "5" }),
    ),
    !memory.id && textField({ name: "key", label: "Key", hint: "If empty, it is made from the text.", placeholder: "db/engine" }),
    h(
      "details",
      { open: hasConditions },
      h("summary", {}, "Anchors, triggers, checks and guards"),
      listField({ ...of("about"), label: "Anchors", hint: "What it is about, one on each line.", placeholder: "src/db.py#connect" }),
      listField({ ...of("when"), label: "Triggers", hint: "Texts that bring it up, one on each line.", placeholder: "ECONNREFUSED" }),
      checksField({ ...of("checks"), label: "Checks", hint: "It holds while each of these does." }),
      listField({ ...of("guard_commands"), label: "Commands to stop", hint: "One on each line.", placeholder: "git push * main" }),
      listField({ ...of("guard_edits"), label: "Edits to stop", hint: "Files, folders or symbols.", placeholder: "migrations/" }),
      textField({ ...of("stale_after"), label: "It holds until", type: "date" }),
    ),
  ];
}

/** The two fields of guards are one list in the file, so they are sent together. */
const editorOptions = (memory) => ({ fields: memoryFields(memory), together: GUARD_FIELDS });

export function openEditor(memory) {
  const saves = memory.status === "draft"
    ? [["Save and approve", { signs: true, as: "approve" }], ["Save as a draft", {}]]
    : [["Save and verify", { signs: true }], ["Save only", {}]];
  openForm(memory, { action: "correct", saves, ...editorOptions(memory) });
}

/** Makes the form for a new memory, unless it is open already. Returns whether it made one. */
export function prepareNewMemory() {
  if (state.forms.has(NEW_MEMORY)) return false;
  createForm({}, { action: "write", saves: [["Save and verify", { signs: true }], ["Save only", {}]], ...editorOptions({}) });
  return true;
}
