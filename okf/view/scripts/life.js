// A memory's life: where and when it applies, how it has been used on this machine, and its earlier versions.

import { writeButton } from "./actions.js";
import { changeDetails, changeLine } from "./change.js";
import { counted, h } from "./dom.js";
import { aside, checkText, facts } from "./parts.js";
import { state } from "./state.js";
import { lockButtons } from "./writes.js";

const OUTCOMES = ["useful", "irrelevant", "misleading", "wrong", "stale"];

const codeList = (texts) => texts.map((text) => [h("code", {}, text), " "]);
const listedAs = (name, texts, ...more) => texts?.length && [name, codeList(texts), more];

export function conditions(memory) {
  const { about, named, when, errors, checks, importance, isStanding, isInferred, isDocument, status } = memory;
  const isMatched = !isDocument || memory.type === "Lesson";
  const pairs = [
    isStanding && ["Always", isDocument ? "It is a rule for every conversation." : "It opens every briefing."],
    listedAs("With the code of", about, isInferred && aside("taken from its text")),
    listedAs("With what it names", named),
    listedAs("On a trigger", when),
    listedAs("On an error", errors),
    isMatched && ["With a task", "When the words of a prompt match it."],
    !isMatched && !isStanding && !about.length && ["With a question", "When one of its passages clearly answers it."],
  ];
  const never = { draft: "A draft is not given to agents until it is approved.", deprecated: "It is retired, so agents are not given it." };
  const holding = [
    importance && ["Importance", `${importance} of 10`],
    listedAs("While", checks?.map(checkText)),
    memory.stale_after && ["Until", memory.stale_after],
  ];
  return facts("Where and when it applies", [Object.hasOwn(never, status) && ["Not now", never[status]], ...pairs, ...holding]);
}

/** Shows a memory's guards above its buttons, since verifying it makes them binding. */
export function guardsNotice(memory) {
  const { guard_commands: commands, guard_edits: edits, bindingGuards, canBindGuards, areGuardsOutdated, status } = memory;
  const stopped = (texts, what) => texts.length > 0 && h("div", {}, what, " ", codeList(texts));
  const binding = (bindingGuards ?? []).map(({ command, edit }) => command ?? edit);
  if (!commands.length && !edits.length && !binding.length) return null;
  const binds = canBindGuards ? "Once you verify this memory" : "Once you verify it on a page started from your own terminal";
  let force = `An agent is stopped once, and can pass by repeating the call. ${binds}, no agent can pass on this machine.`;
  if (status !== "stable") force = `They stop nothing while the memory is ${status === "draft" ? "a draft" : "retired"}.`;
  if (binding.length) force = "You verified them, so an agent cannot pass them on this machine.";
  if (areGuardsOutdated) force = ["The memory has changed since you verified it. What you verified stays in force: ", codeList(binding)];
  const lines = [stopped(commands, "Stops the command"), stopped(edits, "Stops edits of"), bindingGuards && h("small", {}, force)];
  return h("div", { className: "card guards" }, h("b", {}, "Guards"), lines);
}

export function trackRecord({ usage }) {
  if (!usage) return [];
  const times = (event) => (usage[event] ? counted(usage[event][0], "time") : "never");
  return facts("On this machine", [
    ["Arrived unasked", times("delivered")],
    ["Opened by its key", times("retrieved")],
    usage.reinforced && ["Stored again", times("reinforced")],
    ...OUTCOMES.map((outcome) => usage[outcome] && [`Reported ${outcome}`, times(outcome), aside(usage[outcome][1])]),
  ]);
}

/** Returns the element for a memory's history. It is kept while the memory is open, and `loadHistory` fills it. */
export function historyOf(id) {
  if (state.shown.history?.memoryId !== id) state.shown.history = h("div", { className: "history", memoryId: id });
  return state.shown.history;
}

/** Fills the history once the memory is on the screen, since git may take long over a large repository. */
export async function loadHistory() {
  const element = state.shown.history;
  if (!element?.isConnected) return;
  const { id, revision = "" } = state.shown.memory ?? { id: element.memoryId };
  const changes = await state.source.history({ id });
  const signature = JSON.stringify([revision, changes]);
  if (signature === element.signature || revision !== (state.shown.memory?.revision ?? "")) return;
  const versions = changes.map((change) => {
    const hasOtherVersion = change.earlier && !["moved", "verified", "dismissed"].includes(change.kind);
    const canRestore = state.source.isLive && hasOtherVersion && change.memory === id;
    const request = { action: "restore", version: change.earlier };
    const restore = canRestore && writeButton("Restore the version before this", null, { id, revision }, request);
    return h("details", {}, h("summary", {}, changeLine(change)), changeDetails(change), h("div", { className: "buttons" }, restore));
  });
  element.signature = signature;
  element.replaceChildren(...(changes.length ? [h("h3", {}, "History"), ...versions] : []));
  lockButtons();
}
