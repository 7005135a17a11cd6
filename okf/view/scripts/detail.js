// One memory in full.

import { findingButtons, memoryButtons } from "./actions.js";
import { commandName, findingCommands, memoryCommands } from "./commands.js";
import { $, PROBLEMS, SUGGESTIONS, badges, h, hash, hunk, shape, when } from "./dom.js";
import { fileName, isImage, loadFiles } from "./files.js";
import { forms } from "./forms.js";
import { CLEARED, app } from "./state.js";
import { lockButtons } from "./writes.js";

const aside = (...parts) => parts.some(Boolean) && h("small", {}, parts.filter(Boolean).join(" · "));
const spaced = (type) => type.replaceAll("_", " ");
const mention = (other) => [shape(other), h("a", { href: hash({ m: other.id }), dir: "auto" }, other.title)];
const link = ([type, other]) => [spaced(type), mention(other), aside(...other.marks)];
const backlink = ([type, other]) => ["from", mention(other), aside(`${spaced(type)} this`, ...other.marks)];

function section(title, pairs) {
  const entries = pairs.map(([name, ...value]) => [h("dt", {}, name), h("dd", { dir: "auto" }, value)]);
  return pairs.length ? [h("h3", {}, title), h("dl", {}, entries)] : [];
}

function outside(address, label = address) {
  const isAddress = /^(https?:\/\/|mailto:)\S+$/i.test(address);
  return isAddress ? h("a", { href: address, target: "_blank", rel: "noopener noreferrer" }, label) : label;
}

function cited([resource, title, id, author, modified, memory]) {
  const name = memory ? h("a", { href: hash({ m: memory }) }, title || resource) : outside(resource, title || resource);
  return ["Source", name, aside(id && `[${id}]`, title && typeof name === "string" && resource, author, when(modified))];
}

function provenance({ generated: [by, at], verified, sources }) {
  return [
    ["Generated", by || "author not recorded", aside(when(at))],
    ...verified.map(([reviewer, time, relay]) => ["Verified", reviewer, aside(when(time), relay && `relayed by ${relay}`)]),
    ...sources.map(cited),
  ];
}

function attachment([path, caption]) {
  const parts = [h("a", {}, fileName(path)), ...(isImage(path) ? [h("img", { alt: caption || fileName(path) })] : [])];
  for (const part of parts) part.dataset.file = path;
  return [parts[0], caption, parts[1]];
}

function deprecation(memory) {
  const replacement = memory.links.find(([, other]) => other.id === memory.replacement)?.[1];
  const parts = [h("b", {}, "Deprecated. "), replacement && ["Replaced by ", mention(replacement), ". "], memory.reason];
  return memory.status === "deprecated" && h("div", { className: "notice banner" }, parts);
}

function replaced(memory) {
  const older = memory.backlinks.filter(([type]) => type === "superseded_by").map(([, other]) => other);
  const entries = memory.status === "draft" ? older : [];
  return Promise.all(entries.map(async (other) => {
    const { opening } = (await app.source.memory({ id: other.id })) ?? {};
    return h("div", { className: "notice" }, h("b", {}, "Replaces: "), mention(other), " ", h("span", { dir: "auto" }, opening));
  }));
}

async function notice(finding, memory) {
  const ids = finding.memories.filter((id) => id !== memory.id);
  const others = (await Promise.all(ids.map((id) => app.source.memory({ id })))).filter(Boolean);
  const text = finding.section === "drafts" ? "It waits to be approved or rejected." : finding.text;
  const compared = others.map((other) => h("div", {}, mention(other), " ", h("span", { dir: "auto" }, other.opening)));
  return h(
    "div",
    { className: "notice" },
    h("b", {}, PROBLEMS[finding.section] ?? SUGGESTIONS[finding.section], ": "),
    others.length ? compared : text,
    (app.source.isLive ? findingButtons : findingCommands)(finding, memory, others),
  );
}

function body(memory) {
  const element = h("div", { className: "body", innerHTML: memory.html }); // The only markup in the data: see markup.py.
  for (const anchor of element.querySelectorAll("a[data-m], a[data-heading]")) {
    const { m = memory.id, heading } = anchor.dataset;
    anchor.href = hash(heading ? { m, heading } : { m });
  }
  return element;
}

/** `findings` are the memory's own, and those that it shares with others. */
export async function describe(memory, findings) {
  const tags = memory.tags.map((tag) => h("a", { className: "badge", href: hash({ ...CLEARED, view: "", m: "", tag }) }, `#${tag}`));
  const needsDeciding = memory.status === "draft" || app.source.isLive;
  const deciding = app.source.isLive ? memoryButtons(memory) : memoryCommands(memory);
  return [
    h("a", { className: "back", href: hash({ m: "" }) }, "← List"),
    h("small", { title: "As commands take it" }, commandName(memory)),
    h("h2", { dir: "auto" }, memory.title),
    memory.description && h("p", { className: "description", dir: "auto" }, memory.description),
    h(
      "div",
      { className: "badges" },
      h("span", { className: `badge ${memory.trust}` }, memory.trust),
      badges(memory),
      h("span", { className: "badge" }, memory.type),
      tags,
    ),
    deprecation(memory),
    memory.warnings.map((warning) => h("div", { className: "notice" }, h("b", {}, "Fault: "), warning)),
    await Promise.all(findings.map((finding) => notice(finding, memory))),
    await replaced(memory),
    memory.hunks.map(hunk),
    needsDeciding && deciding,
    h("div", { id: "form" }),
    body(memory),
    section("Provenance", provenance(memory)),
    section("Links", memory.links.map(link)),
    section("Backlinks", memory.backlinks.map(backlink)),
    section("Attachments", memory.attachments.map(attachment)),
    section("Other fields", memory.fields.map(([name, value]) => [name, outside(value)])),
    !needsDeciding && [h("h3", {}, "Commands"), deciding],
  ];
}

/** Puts `parts` in the pane, with the memory's open form after the part `#form`, or else last. */
export function showDetail(id, parts) {
  const detail = $("#detail");
  const hadFocus = detail.contains(document.activeElement);
  const elements = parts.flat(2).filter(Boolean);
  const form = forms.get(id);
  const place = elements.findIndex((element) => element.id === "form") + 1 || elements.length;
  if (form?.isConnected) redrawAround(form, elements.slice(0, place), elements.slice(place));
  else detail.replaceChildren(...elements.toSpliced(place, 0, form ?? ""));
  if (hadFocus && !detail.contains(document.activeElement)) detail.focus({ preventScroll: true });
  lockButtons();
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

export function scrollToHeading(heading) {
  const plain = (text) => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
  const places = [...document.querySelectorAll(".body :is(h1, h2, h3, h4, h5, h6, [id])")];
  const named = (name) => places.find((place) => place.id === name || plain(place.textContent) === plain(name));
  (named(heading) ?? named(heading.replace(/-\d+$/, "")))?.scrollIntoView();
}
