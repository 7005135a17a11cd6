// The list at the side, whose entries the current view supplies.

import { $, h, hash, isNarrow, number, turns } from "./dom.js";
import { currentView, go, noteFinding, state } from "./state.js";

const listTurn = turns();

const addressOf = ({ memoryId, id }) => (id ? { m: memoryId, item: id } : { m: memoryId });

/** Draws up to `limit` entries. The same list is not drawn again, since a row that is replaced under a click loses it. */
export async function drawList(limit) {
  const { list } = state;
  const view = currentView();
  const isLatest = listTurn();
  list.limit = limit;
  $("#list").ariaBusy = true;
  const { notes = [], ...content } = await view.list(limit);
  if (!isLatest()) return;
  const signature = JSON.stringify([list.key, content, notes.map((note) => note.textContent)]);
  if (signature !== list.signature) replaceRows(view, content, notes);
  list.signature = signature;
  $("#list").ariaBusy = false;
}

/** Puts new rows in the list, and keeps the focus on the same row, or on the one that has taken its place. */
function replaceRows(view, { entries, hasMore, count, sizes }, notes) {
  const { list } = state;
  const focusedAt = list.rows.indexOf(document.activeElement);
  const focused = list.rows[focusedAt]?.entry;
  const link = (entry) => h("a", { className: "row", href: hash(addressOf(entry)), tabIndex: -1, entry }, view.row(entry));
  Object.assign(list, { rows: entries.map(link), hasMore });
  const heading = ({ section }) => h("h2", {}, section, sizes && [" ", h("span", { className: "number" }, number(sizes[section]))]);
  const parts = entries.map((entry, at) => [entry.section !== entries[at - 1]?.section && heading(entry), list.rows[at]]);
  const more = hasMore && h("button", { id: "more", onclick: () => step(list.rows.length) }, "Show more");
  const { scrollTop } = $("#list");
  $("#list").replaceChildren(...[notes, parts, more].flat(2).filter(Boolean));
  $("#list").scrollTop = scrollTop;
  $("#count").textContent = count;
  markCurrent(state.shown.id); // At once, since Esc and the arrows go to the marked row.
  if (focused && document.activeElement === document.body) rowLike(focused, focusedAt)?.focus({ preventScroll: true });
}

export const emptyNote = (...text) => h("p", { className: "empty" }, text);
export const warningNotes = (warnings) => warnings.map((warning) => h("p", { className: "notice" }, warning));

function rowLike({ id, memoryId }, place) {
  const { rows } = state.list;
  return rows.find(({ entry }) => entry.id === id && entry.memoryId === memoryId) ?? rows[place] ?? rows.at(-1);
}

/** Finds the row of a memory: the one that the address names, or else its first. */
export function rowOfMemory(id) {
  const { rows, place } = state.list;
  const ofMemory = rows.filter(({ entry }) => entry.memoryId === id);
  const left = isNarrow() && !state.address.m && ofMemory.includes(rows[place]) && rows[place];
  return ofMemory.find(({ entry }) => entry.id === state.address.item) || left || ofMemory[0];
}

export function markCurrent(id) {
  const { list } = state;
  const current = rowOfMemory(id);
  if (current) list.place = list.rows.indexOf(current);
  const stop = list.rows[list.place] ?? list.rows.at(-1); // After a decision, the next finding has that place.
  for (const row of list.rows) {
    row.ariaCurrent = row === current;
    row.tabIndex = row === stop ? 0 : -1;
  }
  return current;
}

/** Moves the focus to the row at which Tab enters the list. */
export const focusList = () => (state.list.rows.find((row) => row.tabIndex === 0) ?? $("#q")).focus();

/** Moves to a row. On a narrow screen a memory takes the list's place, so there it opens only on Enter. */
export async function step(at) {
  const { list } = state;
  if (at === list.rows.length && list.hasMore) await drawList(list.limit + currentView().pageSize);
  if (at < 0) return $("#q").focus();
  list.rows[at]?.focus();
  if (!list.rows[at] || isNarrow()) return;
  noteFinding({ chosen: list.rows[at].entry.id });
  await go(addressOf(list.rows[at].entry), { replace: true });
}
