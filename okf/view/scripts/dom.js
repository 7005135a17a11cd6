// Small elements that every part of the page uses.

export const $ = (selector) => document.querySelector(selector);
export const number = (value) => value.toLocaleString("en");
export const when = (time) => time.replace(/T(\d\d:\d\d):\d\dZ$/, " $1 UTC");
export const hash = (values) => "#" + String(new URLSearchParams(values)).replaceAll("%2F", "/");
export const isConfirmation = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey);

/** Strings become text, never markup. Empty children are left out. */
export function h(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat(3)) if (child) element.append(child);
  return element;
}

export function shapeClass(memory) {
  return `shape ${memory.trust}${memory.changed ? " changed" : ""}${memory.stale ? " stale" : ""}`;
}

export function shape(memory) {
  return h("i", { className: shapeClass(memory), role: "img", ariaLabel: memory.trust, title: memory.trust });
}

export function badges(memory) {
  const good = /^(useful|reinforced) /;
  return memory.marks.map((mark) => h("span", { className: good.test(mark) ? "badge" : "badge caution" }, mark));
}

export function hunk([cause, commit, lines]) {
  const kinds = { "+": "added", "-": "removed" };
  const marked = lines?.split("\n").map((line) => h("span", { className: kinds[line[0]] ?? "" }, `${line}\n`));
  const caption = h("div", {}, cause, " ", commit && h("small", {}, commit));
  return h("div", { className: "hunk" }, caption, marked && h("pre", { tabIndex: 0 }, marked));
}

/** Calls `moveFocus` once `drawing` is done, unless the reader has put the focus somewhere meanwhile. */
export async function focusAfter(drawing, moveFocus) {
  const before = document.activeElement;
  await drawing;
  const now = document.activeElement;
  const isRedrawnLink = before.href && before.href === now.href;
  if (isRedrawnLink || [before, document.body, $("#detail")].includes(now)) moveFocus();
}

/** Of an answer that comes late, tells whether no newer question has been asked since. */
export function turns() {
  let latest = 0;
  return () => {
    const own = ++latest;
    return () => own === latest;
  };
}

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
export const SUGGESTIONS = {
  oversized: "Suggestion: split",
  clusters: "Suggestion: distil",
  link_candidates: "Suggestion: link",
  orphans: "Suggestion: unlinked",
};
