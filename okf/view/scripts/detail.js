// One memory or adopted document in full.

import { memoryButtons } from "./actions.js";
import { textOf } from "./body.js";
import { commandName, memoryCommands } from "./commands.js";
import { $, h, hash, keyOf } from "./dom.js";
import { fileName, isImage, loadFiles } from "./files.js";
import { findingNotice } from "./findings.js";
import { conditions, guardsNotice, historyOf, trackRecord } from "./life.js";
import { aside, badges, facts, hunk, mention, moment } from "./parts.js";
import { CLEARED, state } from "./state.js";
import { lockButtons } from "./writes.js";

const LONGEST_CHAIN = 50; // of replacements

const spaced = (type) => type.replaceAll("_", " ");
const outgoingLink = ([type, other]) => [spaced(type), mention(other), aside(...other.marks)];
const backlink = ([type, other]) => ["from", mention(other), aside(`${spaced(type)} this`, ...other.marks)];
const backToListLink = () => h("a", { className: "back", href: hash({ m: "" }) }, "← List");

function outside(address, label = address) {
  const isAddress = /^(https?:\/\/|mailto:)\S+$/i.test(address);
  return isAddress ? h("a", { href: address, target: "_blank", rel: "noopener noreferrer" }, label) : label;
}

function cited([resource, title, id, author, modified, memory]) {
  const name = memory ? h("a", { href: hash({ m: memory }) }, title || resource) : outside(resource, title || resource);
  return ["Source", name, aside(id && `[${id}]`, title && typeof name === "string" && resource, author, moment(modified))];
}

function provenance({ generated: [by, at], verified, sources, retired, status }) {
  return [
    ["Written by", by || "author not recorded", aside(moment(at))],
    ...verified.map(([reviewer, time, relay]) => ["Verified by", reviewer, aside(moment(time), relay && `relayed by ${relay}`)]),
    status === "deprecated" && ["Retired by", retired[0] || "not recorded", aside(moment(retired[1]))],
    ...sources.map(cited),
  ];
}

function attachment([path, caption]) {
  const parts = [h("a", {}, fileName(path)), ...(isImage(path) ? [h("img", { alt: caption || fileName(path) })] : [])];
  for (const part of parts) part.dataset.file = path;
  return [parts[0], caption, parts[1]];
}

/** Says that a memory is retired, and follows the chain of its replacements to the end. */
async function retirement(memory) {
  if (memory.status !== "deprecated") return null;
  const chain = [memory];
  while (chain.at(-1).replacement && chain.length < LONGEST_CHAIN) {
    const next = await state.source.memory({ id: chain.at(-1).replacement });
    if (!next || chain.some(({ id }) => id === next.id)) break;
    chain.push(next);
  }
  const steps = chain.slice(1).map((next, at) => [at ? ", and that by " : "Replaced by ", mention(next)]);
  const end = steps.length > 0 && (chain.at(-1).status === "deprecated" ? ", which is retired too. " : ". ");
  return h("div", { className: "notice banner" }, h("b", {}, "Retired. "), steps, end, memory.reason);
}

function replacedNotices({ backlinks, status }) {
  const older = backlinks.filter(([type, other]) => type === "superseded_by" && other.status === "deprecated");
  const className = status === "draft" ? "notice" : "card";
  const opening = (other) => h("span", { dir: "auto" }, other.opening);
  return older.map(([, other]) => h("div", { className }, h("b", {}, "Replaces: "), mention(other), " ", opening(other)));
}

function headerOf(memory) {
  const withTag = (tag) => hash({ ...CLEARED, view: "memories", m: "", tag });
  const tags = memory.tags.map((tag) => h("a", { className: "badge", href: withTag(tag) }, `#${tag}`));
  const name = memory.isDocument ? memory.key : commandName(memory);
  const trust = !memory.isDocument && h("span", { className: `badge ${memory.trust}` }, memory.trust);
  return [
    backToListLink(),
    name !== memory.title && h("small", { title: memory.isDocument ? "" : "As commands take it" }, name),
    h("h2", { dir: "auto" }, memory.title),
    memory.description && h("p", { className: "description", dir: "auto" }, memory.description),
    h("div", { className: "badges" }, trust, badges(memory), h("span", { className: "badge" }, memory.type), tags),
  ];
}

const otherFields = ({ fields }) => facts("Other fields", fields.map(([name, value]) => [name, outside(value)]));

/** Makes the parts of a memory's pane. `card` is what the view says of it, and `words` are those of a search. */
export async function describeMemory(memory, { findings, card, words, entry }) {
  const isCommandsFirst = memory.status === "draft" || state.source.isLive;
  const deciding = state.source.isLive ? memoryButtons(memory, entry?.change) : memoryCommands(memory);
  return [
    headerOf(memory),
    card,
    await retirement(memory),
    memory.warnings.map((warning) => h("div", { className: "notice" }, h("b", {}, "Fault: "), warning)),
    await Promise.all(findings.map((finding) => findingNotice(finding, memory))),
    replacedNotices(memory),
    memory.hunks.map(hunk),
    guardsNotice(memory),
    isCommandsFirst && deciding,
    h("div", { id: "form" }),
    await textOf(memory, words),
    conditions(memory),
    trackRecord(memory),
    facts("Provenance", provenance(memory)),
    facts("Links", memory.links.map(outgoingLink)),
    facts("Backlinks", memory.backlinks.map(backlink)),
    facts("Attachments", memory.attachments.map(attachment)),
    otherFields(memory),
    historyOf(memory.id),
    !isCommandsFirst && [h("h3", {}, "Commands"), deciding],
  ];
}

export async function describeDocument(adopted, { card, words }) {
  const remark = h("p", { className: "remark" }, "An adopted document of the project. okf only reads it, so edit the file itself.");
  const text = await textOf(adopted, words);
  return [headerOf(adopted), remark, card, await retirement(adopted), text, conditions(adopted), otherFields(adopted)];
}

/** Makes the pane for something that the page does not have. The list's `entry` may still know it, as after a deletion. */
export function describeAbsent(id, { card, entry }) {
  if (!card) return [id && backToListLink(), h("p", { className: "empty" }, id && `${id} is not in this page.`)];
  const title = entry.change?.names.title ?? entry.item.label;
  const key = title !== keyOf(id) && h("small", {}, keyOf(id));
  return [backToListLink(), key, h("h2", { dir: "auto" }, title), card, entry.change?.isHere && historyOf(id)];
}

export const describeNew = () => [backToListLink(), h("h2", {}, "New memory")];

/** Puts `parts` in the pane, with the memory's open form after the part `#form`, or else last. */
export function showDetail(id, parts) {
  const detail = $("#detail");
  const focused = detail.contains(document.activeElement) && document.activeElement;
  const elements = parts.flat(Infinity).filter(Boolean);
  const form = state.forms.get(id);
  const place = elements.findIndex((element) => element.id === "form") + 1 || elements.length;
  if (form?.isConnected) redrawAround(form, elements.slice(0, place), elements.slice(place));
  else detail.replaceChildren(...elements.toSpliced(place, 0, form ?? ""));
  lockButtons();
  // The history is kept from one drawing to the next, but moving it takes its focus away.
  if (focused && detail.contains(focused)) focused.focus({ preventScroll: true });
  if (focused && !detail.contains(document.activeElement)) detail.focus({ preventScroll: true });
  return loadFiles(detail);
}

/** Replaces all but the form, which so keeps its focus, its undo history and any half-composed character. */
function redrawAround(form, before, after) {
  const { top } = form.getBoundingClientRect();
  for (const node of [...$("#detail").childNodes]) if (node !== form) node.remove();
  form.before(...before);
  form.after(...after);
  $("#detail").scrollTop += form.getBoundingClientRect().top - top;
}
