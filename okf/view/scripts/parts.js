// The small pieces that several views show: marks of trust, times, highlights and differences.

import { h, hash } from "./dom.js";

export const PROBLEMS = {
  failed_checks: "No longer holds",
  disputed: "Disputed",
  drafts: "Draft",
  drifted: "Code changed",
  bad_outcomes: "Bad outcomes",
  stale: "Stale",
  changed_since_review: "Changed since review",
  contradictions: "Possible contradiction",
  duplicates: "Duplicates",
  broken_links: "Broken link",
};
const SUGGESTIONS = {
  oversized: "Suggestion: split",
  clusters: "Suggestion: distil",
  link_candidates: "Suggestion: link",
  orphans: "Suggestion: unlinked",
};
// Scripts in which spaces do not separate the words, as in words.py.
export const UNSPACED = "\\u0e00-\\u0eff\\u1000-\\u109f\\u1780-\\u17ff\\u3040-\\u30ff\\u3400-\\u9fff\\uac00-\\ud7af";
const TIME_FORMAT = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "short" });

export const findingName = ({ section }) => PROBLEMS[section] ?? SUGGESTIONS[section];
export const checkText = ({ path, contains, lacks }) => `${path} ${contains ? "contains" : "lacks"} ${contains ?? lacks}`;
export const isCompared = ({ section }) => ["duplicates", "contradictions"].includes(section);

export function shapeClass(memory) {
  return `shape ${memory.trust}${memory.changed ? " changed" : ""}${memory.stale ? " stale" : ""}`;
}

export function shape(memory) {
  const [className, title] = memory.isDocument ? ["shape document", "adopted document"] : [shapeClass(memory), memory.trust];
  return h("i", { className, role: "img", ariaLabel: title, title });
}

export function badges({ marks }) {
  const harmless = /^((useful|reinforced|replaces) |(read-only|human-reviewed|machine-confirmed)$)/;
  const named = (mark) => (mark === "deprecated" ? "retired" : mark);
  return marks.map((mark) => h("span", { className: harmless.test(mark) ? "badge" : "badge caution" }, named(mark)));
}

export const mention = (other) => [shape(other), h("a", { href: hash({ m: other.id }), dir: "auto" }, other.label)];

/** Puts " · " between those of the parts that are there. */
export const dotted = (...parts) => parts.filter(Boolean).flatMap((part, at) => (at ? [" · ", part] : [part]));
export const aside = (...parts) => parts.some(Boolean) && h("small", {}, dotted(...parts));

/** Shows a stored time in the reader's time zone. One that is no time stays as it is written. */
export function moment(time, format = TIME_FORMAT) {
  const isTime = /^\d{4}-.*T.*Z$/.test(time) && !isNaN(new Date(time));
  return isTime ? h("time", { dateTime: time, title: time }, format.format(new Date(time))) : time;
}

/** Makes a heading and a list of names with their values, or nothing if there are no `pairs`. */
export function facts(title, pairs) {
  const entries = pairs.filter(Boolean).map(([name, ...value]) => [h("dt", {}, name), h("dd", { dir: "auto" }, value)]);
  return entries.length ? [h("h3", {}, title), h("dl", {}, entries)] : [];
}

export function hunk([cause, commit, lines]) {
  const kinds = { "+": "added", "-": "removed" };
  const marked = lines?.split("\n").map((line) => h("span", { className: kinds[line[0]] ?? "" }, `${line}\n`));
  const caption = h("div", {}, cause, " ", commit && h("small", {}, commit));
  return h("div", { className: "hunk" }, caption, marked && h("pre", { tabIndex: 0 }, marked));
}

/** Shows the pieces of a comparison from diffs.py. */
export function difference(pieces) {
  const tags = { removed: "del", added: "ins", gap: "small" };
  return pieces.map(([kind, text]) => (tags[kind] ? h(tags[kind], {}, text) : text));
}

/** Splits a text into plain parts and `<mark>` elements, which hold those of the `words` that it has. */
export function highlighted(text, words) {
  if (!words?.length) return [text];
  const edge = `[^\\P{L}${UNSPACED}]|\\d`;
  const whole = (word) => (new RegExp(`[${UNSPACED}]`, "u").test(word) ? word : `(?<!${edge})${word}(?!${edge})`);
  const choices = words.map((word) => whole(word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&")));
  return text.split(new RegExp(`((?:${choices.join("|")})+)`, "iu")).map((part, at) => (at % 2 ? h("mark", {}, part) : part));
}

/** Makes the lines of a row for a memory: its label, what is `beneath` that, and its marks. */
export function rowLines(row, beneath) {
  return [
    h("b", { dir: "auto" }, shape(row), highlighted(row.label, row.words)),
    beneath,
    h("span", { className: "badges" }, row.isDocument && h("span", { className: "badge" }, row.type), badges(row)),
  ];
}
