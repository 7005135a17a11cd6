// The review queue: the findings that wait for a decision, the worst first.

import { counted, h, hash } from "../dom.js";
import { emptyNote } from "../list.js";
import { findingName, rowLines } from "../parts.js";
import { isNarrowed, narrowing, state } from "../state.js";

export const reviewView = {
  pageSize: 200,
  hasFilters: true,
  parameters: ["suggestions"],
  isSlow: true, // A memory that the address names does not wait for this list.

  async list(limit) {
    const suggestions = Boolean(state.address.suggestions);
    const findings = await state.source.findings({ ...narrowing(), suggestions });
    const entries = findings.map((finding) => ({ id: finding.id, memoryId: finding.row.id, section: findingName(finding), finding }));
    const sizes = {};
    for (const { section } of entries) sizes[section] = (sizes[section] ?? 0) + 1;
    const href = hash({ suggestions: suggestions ? "" : "1" });
    const notes = [h("a", { id: "suggest", href }, suggestions ? "Hide suggestions" : "Show suggestions")];
    if (!entries.length) notes.push(emptyNote(isNarrowed() ? "Nothing matches." : "Nothing needs review."));
    return { entries: entries.slice(0, limit), hasMore: entries.length > limit, count: counted(entries.length, "finding"), notes, sizes };
  },

  row({ finding: { row, text } }) {
    const isRepeat = text.startsWith(row.label.replace(/…$/, "").slice(0, 100));
    return rowLines(row, h("small", { dir: "auto" }, isRepeat ? row.key : text));
  },
};
