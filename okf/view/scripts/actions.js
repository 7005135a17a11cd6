// The buttons that decide on a memory or a finding in the live page.

import { h } from "./dom.js";
import { openForm } from "./forms.js";
import { app } from "./state.js";
import { act, onSingleClick } from "./writes.js";

function button(label, key, className, onclick) {
  const properties = { type: "button", className, ariaKeyShortcuts: key, onclick: onSingleClick(onclick) };
  return h("button", properties, label, " ", key && h("kbd", { ariaHidden: true }, key));
}

const writeButton = (label, key, memory, request) => button(label, key, "decision at-once", () => act(memory, request));
const formButton = (label, key, memory, form) => button(label, key, "decision", () => openForm(memory, form));

export function memoryButtons(memory) {
  if (memory.status === "deprecated") return null;
  const text = { name: "text", label: "Text", value: memory.text, rows: 10, required: true };
  const reason = { tag: "input", name: "reason", label: "Reason", required: true };
  const about = { name: "about", label: "What it is about, one on each line", value: memory.about.join("\n"), rows: 2 };
  const checks = { name: "checks", label: "Its checks, one on each line", value: memory.checks.join("\n"), rows: 2 };
  const renewal = { tag: "input", type: "date", name: "stale_after", label: "It holds until", required: true };
  const corrections = [text, memory.about.length && about, memory.checks.length && checks, memory.stale && renewal].filter(Boolean);
  const verify = memory.hunks.length ? "Still true" : "Verify";
  const buttons = memory.status === "draft"
    ? [
        writeButton("Approve", "a", memory, { action: "approve" }),
        formButton("Correct", "c", memory, { action: "approve", title: "Save and approve", fields: [text] }),
        formButton("Reject", "r", memory, { action: "reject", title: "Reject it", fields: [reason] }),
      ]
    : [
        memory.stale
          ? formButton(verify, "v", memory, { action: "verify", title: "Renew it", fields: [renewal] })
          : writeButton(verify, "v", memory, { action: "verify" }),
        formButton("Correct", "c", memory, { action: "correct", title: "Save and verify", fields: corrections }),
        formButton("Retire", "r", memory, { action: "retire", title: "Retire it", fields: [reason] }),
      ];
  return h("div", { className: "buttons" }, buttons);
}

/** Makes the buttons of a finding. They have keys only if it is the one that is open. */
export function findingButtons(finding, memory, others) {
  const key = (letter) => (finding.id === app.state.finding ? letter : null);
  const buttons = [];
  if (["duplicates", "contradictions"].includes(finding.section)) {
    const isChoice = finding.section === "contradictions";
    const value = isChoice ? "" : [...new Set([memory, ...others].map((one) => one.text.trim()))].join("\n\n");
    const label = "The merged text. The others are deprecated.";
    const fields = [{ name: "text", label, value, rows: isChoice ? 4 : 10, required: true, disabled: isChoice }];
    buttons.push(formButton("Merge into this", key("m"), memory, { action: "merge", title: "Merge them", fields, others, isChoice }));
  }
  if (finding.section !== "drafts") {
    buttons.push(writeButton("Dismiss", key("d"), memory, { action: "dismiss", finding: finding.id }));
  }
  return h("div", { className: "buttons" }, buttons);
}
