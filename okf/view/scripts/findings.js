// What a review has found about the open memory. Contradictions and duplicates stand side by side.

import { findingButtons, writeButton } from "./actions.js";
import { findingCommands } from "./commands.js";
import { h, hash } from "./dom.js";
import { aside, badges, difference, findingName, isCompared, mention, moment, shape } from "./parts.js";
import { state } from "./state.js";

// Other findings of one memory come with the memory itself, which may be newer than the last review.
const NEED_THE_VAULT = ["broken_links", "oversized", "orphans"];

/** Lists a memory's own findings and those that it shares with others. The one that the address names comes first. */
export function findingsOf(memory) {
  const listed = state.list.rows.map(({ entry }) => entry.finding).filter(Boolean);
  const shared = [...state.overview.problems, ...listed].filter(({ memories }) => memories.includes(memory.id));
  const ofOthers = shared.filter(({ memories, section }) => memories.length > 1 || NEED_THE_VAULT.includes(section));
  const findings = [...new Map([...(memory.findings ?? []), ...ofOthers].map((one) => [one.id, one])).values()];
  return findings.sort((a, b) => (b.id === state.address.item) - (a.id === state.address.item));
}

async function sideBySide(finding, memories) {
  const sides = await state.source.sides(finding);
  const revisions = (but) => Object.fromEntries(sides.filter((side) => side !== but).map(({ id, revision }) => [id, revision]));
  const columns = sides.map((side) => {
    const memory = memories.find(({ id }) => id === side.id);
    const request = { action: "keep", others: revisions(side) };
    const keep = state.source.isLive && sides.length > 1 && writeButton("Keep this one", null, side, request);
    const pieces = side.pieces.map(([kind, text]) => [kind === "same" ? kind : "added", text]);
    return memory && h(
      "div",
      { className: "side" },
      h("div", {}, shape(memory), h("a", { href: hash({ m: memory.id }), dir: "auto" }, memory.ownTitle || memory.key)),
      aside(memory.generated[0], moment(memory.generated[1]), memory.trust),
      h("span", { className: "badges" }, badges(memory)),
      h("div", { className: "diff", dir: "auto" }, difference(pieces)),
      h("div", { className: "buttons" }, keep),
    );
  });
  return [state.source.isLive && "Keeping one retires the rest in its favour.", h("div", { className: "sides" }, columns)];
}

export async function findingNotice(finding, memory) {
  const ids = finding.memories.filter((id) => id !== memory.id);
  const others = (await Promise.all(ids.map((id) => state.source.memory({ id })))).filter(Boolean);
  let content = finding.section === "drafts" ? "It waits to be approved or rejected." : finding.text;
  if (others.length) content = others.map((other) => h("div", {}, mention(other), " ", h("span", { dir: "auto" }, other.opening)));
  if (others.length && isCompared(finding)) content = await sideBySide(finding, [memory, ...others]);
  const deciding = (state.source.isLive ? findingButtons : findingCommands)(finding, memory, others);
  return h("div", { className: "notice" }, h("b", {}, findingName(finding), ": "), content, deciding);
}
