// The list of memories and adopted documents, and of the hits of a search.

import { commandName } from "../commands.js";
import { counted, h, number } from "../dom.js";
import { emptyNote, warningNotes } from "../list.js";
import { highlighted, rowLines } from "../parts.js";
import { isNarrowed, narrowing, state } from "../state.js";

function countText({ total, all, documents, hasMore }) {
  const memories = counted(all, "memory", "memories");
  if (!isNarrowed()) return documents ? `${memories} and ${counted(documents, "document")}` : memories;
  const found = hasMore && state.address.q ? `${number(total)} or more` : number(total);
  return `${found} of ${documents ? `${number(all + documents)} memories and documents` : memories}`;
}

/** Shows the passage that a search found, unless the label has all of it. */
function snippetOf({ label, snippet, heading, words, opening }) {
  if (!snippet) return opening && label !== opening && state.address.q && h("span", { className: "excerpt" }, opening);
  const bare = snippet.replaceAll("`", "");
  const place = heading && heading !== label && [h("i", {}, highlighted(heading, words)), ": "];
  return !label.includes(bare) && h("span", { className: "excerpt", dir: "auto" }, place, highlighted(bare, words));
}

/**
 * A view has:
 * - `list(limit)`, which gives the `entries`, `hasMore`, the `count` in words, and any `notes` to stand above them.
 *   An entry has the `memoryId` that it opens, and may have an `id` of its own and a `section`.
 * - `row(entry)`, which gives the content of an entry's link.
 * - `pageSize`, `hasFilters`, and the `parameters` of the address on which its list depends, beside the filters.
 * It may have `card(entry, memory)` to say more of the open entry, `draw(memory)` for a pane of its own, and `setUp()`.
 */
export const memoriesView = {
  pageSize: 200,
  hasFilters: true,
  parameters: [],

  async list(limit) {
    const { rows, warnings, ...counts } = await state.source.memories({ ...narrowing(), limit });
    const section = (row) => (row.isDocument && !state.address.q ? "Adopted documents" : undefined);
    const notes = warningNotes(warnings);
    if (!rows.length) notes.push(emptyNote(isNarrowed() ? "Nothing matches." : "No memories yet."));
    const entries = rows.map((row) => ({ memoryId: row.id, section: section(row), row }));
    return { entries, notes, hasMore: counts.hasMore, count: countText(counts) };
  },

  row: ({ row }) => rowLines(row, [snippetOf(row), h("small", { dir: "auto" }, row.isDocument ? row.key : commandName(row))]),
};
