// Deciding on a memory in the live page, and undoing it.

import { $, h } from "./dom.js";
import { app } from "./state.js";

const DONE = {
  approve: "Approved",
  correct: "Corrected",
  dismiss: "Dismissed",
  merge: "Merged",
  reject: "Rejected",
  retire: "Retired",
  verify: "Verified",
};

const LISTS = ["about", "checks"]; // one entry on each line, and sent only if edited

/** Open forms, by memory. One outlives every redrawing, so that nothing typed is lost. */
export const forms = new Map();
const undoable = [];

export function say(text, { isError = false } = {}) {
  $("#message").hidden = false;
  $("#message").classList.toggle("error", isError);
  $("#said").textContent = text;
  $("#undo").hidden = !undoable.length;
}

/** Throws what the server refused. */
async function send(memory, request) {
  const { value, warnings } = await app.source.act({ id: memory.id, revision: memory.revision, code: memory.code, ...request });
  undoable.push({ number: value, what: `${DONE[request.action]} ${memory.key}` });
  say([`${undoable.at(-1).what}.`, ...warnings].join(" "));
}

async function act(memory, request) {
  $("#detail").focus(); // Now, since by the time of the answer the reader may have moved on.
  await send(memory, request).catch((error) => say(error.message, { isError: true }));
  await app.render({ isFresh: true });
}

export async function undo() {
  const last = undoable.pop();
  if (!last) return;
  try {
    await app.source.undo(last.number);
    say(`Undone: ${last.what}.`);
  } catch (error) {
    say(error.message, { isError: true });
  }
  await app.render({ isFresh: true });
  if ($("#undo").hidden) $("#detail").focus();
}

function conflict({ key, text }) {
  return [`${key} has changed since you read it, so nothing was saved. Save again to replace its present text:`, h("pre", {}, text)];
}

/** It is guarded by the revisions that were on the screen when it opened. */
function openForm(memory, { action, title, fields, others = [] }) {
  if (forms.has(memory.id)) return forms.get(memory.id).querySelector("textarea, input").focus();
  let read = [memory, ...others];
  const problem = h("div", { className: "problem", role: "alert" });
  const inputs = fields.map(({ tag = "textarea", label, ...properties }) =>
    h("label", {}, label, h(tag, { dir: "auto", defaultValue: properties.value ?? "", ...properties })),
  );

  async function close() {
    forms.delete(memory.id);
    form.remove();
    $("#detail").focus();
    await app.render({ isFresh: true });
  }

  async function submit(event) {
    event.preventDefault();
    const typed = Object.fromEntries(new FormData(form));
    for (const name of LISTS.filter((one) => one in typed)) {
      typed[name] = typed[name] === form.elements[name].defaultValue ? undefined : typed[name].split("\n").filter(Boolean);
    }
    const revisions = Object.fromEntries(read.slice(1).map((other) => [other.id, other.revision]));
    try {
      await send(read[0], { action, others: revisions, ...typed });
      await close();
    } catch (error) {
      problem.textContent = error.message;
      if (!error.isConflict) return;
      const now = await Promise.all(read.map(({ id }) => app.source.memory({ id })));
      if (now.includes(null)) return;
      const changed = now.filter((one, at) => one.revision !== read[at].revision);
      read = now;
      if (changed.length) problem.replaceChildren(...changed.flatMap(conflict));
      await app.render({ isFresh: true });
    }
  }

  const buttons = [h("button", { className: "primary" }, title), h("button", { type: "button", onclick: close }, "Cancel")];
  const form = h("form", { onsubmit: submit, ariaLabel: title }, inputs, problem, h("div", { className: "buttons" }, buttons));
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  });
  forms.set(memory.id, form);
  $("#form").replaceChildren(form);
  form.querySelector("textarea, input").focus();
}

function button(label, key, onclick) {
  return h("button", { type: "button", onclick, ariaKeyShortcuts: key }, label, " ", h("kbd", { ariaHidden: true }, key));
}

export function memoryButtons(memory) {
  if (memory.status === "deprecated") return null;
  const text = { name: "text", label: "Text", value: memory.text, rows: 10, required: true };
  const reason = { tag: "input", name: "reason", label: "Reason", required: true };
  const about = { name: "about", label: "What it is about, one on each line", value: memory.about.join("\n"), rows: 2 };
  const checks = { name: "checks", label: "Its checks, one on each line", value: memory.checks.join("\n"), rows: 2 };
  const renewal = { tag: "input", type: "date", name: "stale_after", label: "It holds until", required: true };
  const corrections = [text, memory.about.length && about, memory.checks.length && checks, memory.stale && renewal];
  const opening = (action, title, ...fields) => () => openForm(memory, { action, title, fields });
  const verify = memory.stale ? opening("verify", "Renew it", renewal) : () => act(memory, { action: "verify" });
  const buttons = memory.status === "draft"
    ? [
        button("Approve", "a", () => act(memory, { action: "approve" })),
        button("Correct", "c", opening("approve", "Save and approve", text)),
        button("Reject", "r", opening("reject", "Reject it", reason)),
      ]
    : [
        button(memory.hunks.length ? "Still true" : "Verify", "v", verify),
        button("Correct", "c", opening("correct", "Save and verify", ...corrections.filter(Boolean))),
        button("Retire", "r", opening("retire", "Retire it", reason)),
      ];
  return h("div", { className: "buttons" }, buttons);
}

export function findingButtons(finding, memory, others) {
  const buttons = [];
  if (["duplicates", "contradictions"].includes(finding.section)) {
    const value = [...new Set([memory, ...others].map((one) => one.text.trim()))].join("\n\n");
    const fields = [{ name: "text", label: "The merged text. The others are deprecated.", value, rows: 10, required: true }];
    buttons.push(button("Merge into this", "m", () => openForm(memory, { action: "merge", title: "Merge them", fields, others })));
  }
  if (finding.section !== "drafts") {
    buttons.push(button("Dismiss", "d", () => act(memory, { action: "dismiss", finding: finding.id })));
  }
  return h("div", { className: "buttons" }, buttons);
}
