// The buttons that decide on a memory or a finding in the live page.

import { h } from "./dom.js";
import { openEditor } from "./editor.js";
import { claimChoice, textField } from "./fields.js";
import { openForm } from "./forms.js";
import { isCompared } from "./parts.js";
import { state } from "./state.js";
import { act, onSingleClick } from "./writes.js";

const REVERTS = { delete: "deletes the memory", move: "moves it back", restore: "brings back the version from before" };

function decisionButton(label, key, onclick, className = "decision") {
  const properties = { type: "button", className, ariaKeyShortcuts: key, onclick: onSingleClick(onclick) };
  return h("button", properties, label, " ", key && h("kbd", { ariaHidden: true }, key));
}

/** Makes a button that decides at once, on a memory as it was read. */
export const writeButton = (label, key, memory, request) => decisionButton(label, key, () => act(memory, request), "decision at-once");

/** Makes a button that opens a form with one field, and one way to save it. */
function askingButton(label, key, memory, { action, title, field }) {
  return decisionButton(label, key, () => openForm(memory, { action, saves: [[title, {}]], fields: [textField(field)] }));
}

/** Makes the button that takes a change back, with a word on what that does, if it can be taken back. */
export function revertButton({ revert }) {
  return revert && [writeButton("Revert", null, revert, { ...revert, as: "revert" }), h("small", {}, `Revert ${REVERTS[revert.action]}.`)];
}

/** Makes the buttons of a memory. It may be shown for a `change`, which verifying keeps if it is the latest. */
export function memoryButtons(memory, change) {
  const reason = { name: "reason", label: "Reason" };
  const renewal = { action: "verify", title: "Renew it", field: { type: "date", name: "stale_after", label: "It holds until" } };
  // Verifying clears a report that the memory is wrong, which "Keep" would seem to accept.
  const isInDoubt = memory.hunks.length > 0 || memory.findings?.some(({ section }) => section === "disputed");
  const verify = isInDoubt ? "Still true" : change?.isCurrent ? "Keep" : "Verify";
  const correct = decisionButton("Correct", "c", () => openEditor(memory));
  let buttons = [
    memory.stale ? askingButton(verify, "v", memory, renewal) : writeButton(verify, "v", memory, { action: "verify" }),
    correct,
    askingButton("Retire", "r", memory, { action: "retire", title: "Retire it", field: reason }),
  ];
  if (memory.status === "draft") {
    const reject = askingButton("Reject", "r", memory, { action: "reject", title: "Reject it", field: reason });
    buttons = [writeButton("Approve", "a", memory, { action: "approve" }), correct, reject];
  }
  if (memory.status === "deprecated") buttons = [writeButton("Bring it back", null, memory, { action: "revive" })];
  return h("div", { className: "buttons" }, buttons, change && revertButton(change));
}

/** Opens the form for a merge. Of a contradiction, one statement must be chosen to start from. */
function openMerge(finding, memory, others) {
  const isChoice = finding.section === "contradictions";
  const value = isChoice ? "" : [...new Set([memory, ...others].map((one) => one.text.trim()))].join("\n\n");
  const label = "The merged text. The others are retired.";
  const text = textField({ name: "text", label, value, rows: isChoice ? 4 : 10, disabled: isChoice });
  openForm(memory, { action: "merge", saves: [["Merge them", {}]], fields: [isChoice && claimChoice([memory, ...others]), text], others });
}

/** Makes the buttons of a finding. They have keys only if it is the one that is open. */
export function findingButtons(finding, memory, others) {
  const key = (letter) => (finding.id === state.address.item ? letter : null);
  return h(
    "div",
    { className: "buttons" },
    isCompared(finding) && decisionButton("Merge into this", key("m"), () => openMerge(finding, memory, others)),
    finding.section !== "drafts" && writeButton("Dismiss", key("d"), memory, { action: "dismiss", finding: finding.id }),
  );
}
