// The fields of forms. Each has a place beside it for what is wrong with it.

import { h } from "./dom.js";

/** Wraps a control with its label, a hint, and the place for its fault. `read()` gives its value for the request. */
function framed({ name, label, hint }, control, read) {
  const fault = h("span", { className: "fault", id: `fault-${name}`, role: "alert" });
  const tag = control.matches("input, textarea") ? "label" : "div";
  control.setAttribute("aria-describedby", fault.id);
  const frame = h(tag, { className: `entry ${name}` }, h("span", {}, label), hint && h("small", {}, hint), control, fault);
  const first = JSON.stringify(read());
  return Object.assign(frame, { field: name, read, isEdited: () => JSON.stringify(read()) !== first });
}

/** Makes a field for a text. With `rows` it has several lines. */
export function textField({ name, label, hint, value = "", ...properties }) {
  const control = h(properties.rows ? "textarea" : "input", { name, dir: "auto", autocomplete: "off", defaultValue: value, ...properties });
  return framed({ name, label, hint }, control, () => control.value);
}

/** Makes a field for a list, with one entry on each line, or else with commas between them. */
export function listField({ name, label, hint, value = [], placeholder = "", isOneLine = false }) {
  const properties = { name, placeholder, dir: "auto", spellcheck: false, defaultValue: value.join(isOneLine ? ", " : "\n") };
  const control = isOneLine ? h("input", properties) : h("textarea", { ...properties, rows: Math.min(value.length + 1, 6) });
  const read = () => control.value.split(isOneLine ? "," : "\n").map((entry) => entry.trim()).filter(Boolean);
  return framed({ name, label, hint }, control, read);
}

/** Makes the field for a memory's checks, with a line for each. */
export function checksField({ value = [], ...naming }) {
  const lines = h("div", {});
  function addLine({ path = "", contains, lacks }) {
    const remove = () => {
      line.remove();
      adding.focus();
    };
    const line = h(
      "div",
      { className: "check" },
      h("input", { ariaLabel: "File or glob", placeholder: "src/db.py", spellcheck: false, value: path }),
      h("select", { ariaLabel: "Condition" }, new Option("contains"), new Option("lacks", "lacks", false, Boolean(lacks))),
      h("textarea", { ariaLabel: "Exact text", placeholder: "POOL_SIZE = 5", spellcheck: false, rows: 1, value: contains ?? lacks ?? "" }),
      h("button", { type: "button", ariaLabel: "Remove this check", onclick: remove }, "×"),
    );
    return lines.appendChild(line);
  }
  const adding = h("button", { type: "button", onclick: () => addLine({}).firstChild.focus() }, "Add a check");
  value.forEach(addLine);
  const read = () =>
    [...lines.children]
      .map(({ children: [path, condition, text] }) => ({ path: path.value.trim(), [condition.value]: text.value }))
      .filter((check) => Object.values(check).some(Boolean));
  return framed(naming, h("div", { role: "group", ariaLabel: naming.label }, lines, adding), read);
}

/** Offers the text of each memory. The chosen one goes into the form's text, and keeps the edits made there. */
export function claimChoice(memories) {
  function onchange({ target }) {
    const { text } = target.form.elements;
    Object.assign(text, { disabled: false, value: target.value, oninput: () => (target.value = text.value) });
  }
  const options = memories.map(({ key, text, status, trust }) => {
    const radio = h("input", { type: "radio", name: "claim", value: text.trim(), required: true, onchange });
    const mark = h("small", {}, `${key} · ${status === "stable" ? trust : status}`);
    return h("label", { className: "claim" }, radio, h("span", { dir: "auto" }, text.trim(), mark));
  });
  return h("fieldset", {}, h("legend", {}, "Which one is true?"), options);
}

export const fieldsIn = (form) => [...form.querySelectorAll(".entry")];

/** Shows each fault beside its field, and moves the focus to the first. Returns whether the form has any such field. */
export function showFaults(form, faults) {
  const controlOf = (frame) => frame.querySelector("input, textarea, button");
  for (const frame of fieldsIn(form)) {
    frame.querySelector(".fault").textContent = faults[frame.field] ?? "";
    controlOf(frame).ariaInvalid = frame.field in faults;
    if (frame.field in faults && frame.closest("details")) frame.closest("details").open = true;
  }
  const first = fieldsIn(form).find((frame) => frame.field in faults);
  if (first && form.contains(document.activeElement)) controlOf(first).focus({ preventScroll: true });
  first?.scrollIntoView({ block: "center" });
  return Boolean(first);
}
