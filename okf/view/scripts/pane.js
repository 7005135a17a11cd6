// The pane beside the list: which memory it shows, when it is drawn anew, and where it is then scrolled to.

import { goToAnswer, goToPlace } from "./body.js";
import { describeAbsent, describeDocument, describeMemory, describeNew, showDetail } from "./detail.js";
import { $, isNarrow } from "./dom.js";
import { prepareNewMemory } from "./editor.js";
import { findingsOf } from "./findings.js";
import { focusForm } from "./forms.js";
import { reportError } from "./frame.js";
import { loadHistory } from "./life.js";
import { rowOfMemory } from "./list.js";
import { NEW_MEMORY, currentView, noteFinding, state } from "./state.js";
import { lockButtons } from "./writes.js";

/** Returns the id of the memory that the address names, or else of the list's first, which stays while it is listed. */
export function idToShow(isSameList) {
  const { address, list, shown } = state;
  if (address.m) return address.m;
  const ids = list.rows.map(({ entry }) => entry.memoryId);
  const hasReturned = isNarrow() && isSameList; // from the memory to the list, which must stay where it was
  if ((shown.openedIn === list.key || hasReturned) && ids.includes(shown.id)) return shown.id;
  return ids[hasReturned ? Math.min(list.place, ids.length - 1) : 0];
}

/** Loads all that the pane needs, and changes nothing on the screen. Returns only `movedTo` if the memory was moved. */
export async function loadPane(id, view) {
  const memory = id && id !== NEW_MEMORY ? await state.source.memory({ id }) : null;
  const movedTo = id && !memory && (await newIdOf(id));
  return movedTo ? { movedTo } : { id, memory, content: await changedContent(id, memory, view) };
}

/** Finds the new id of the open memory, if it has gone because it was moved. */
async function newIdOf(id) {
  const wasOpen = state.source.isLive && state.shown.id === id && (state.shown.memory || state.forms.has(id));
  return wasOpen ? state.source.moved({ id }) : null;
}

/** Makes the pane's `parts`, or returns null if they would be the same as those on the screen. */
async function changedContent(id, memory, view) {
  const entry = view.isSlow ? undefined : rowOfMemory(id)?.entry;
  const words = entry?.row?.words;
  const findings = memory ? findingsOf(memory) : [];
  const findingIds = findings.map((finding) => finding.id);
  const openFinding = findingIds.find((findingId) => findingId === state.address.item);
  const signature = JSON.stringify([id, memory, openFinding, findingIds, view.card && entry, words]);
  if (signature === state.shown.signature) return null;
  const card = entry && view.card?.(entry, memory);
  return { signature, openFinding, parts: await partsOf(id, memory, { entry, findings, card, words }) };
}

const isNewMemory = (id) => id === NEW_MEMORY && state.source.isLive;

function partsOf(id, memory, extras) {
  if (isNewMemory(id)) return describeNew();
  if (!memory) return describeAbsent(id, extras);
  return memory.isDocument ? describeDocument(memory, extras) : describeMemory(memory, extras);
}

/** Puts what `loadPane` returned on the screen, and scrolls it. The options are those of `render`. */
export async function drawPane({ id, memory, content }, { scroll, isFresh }) {
  const { address, list, shown } = state;
  const hasOpenForm = state.forms.get(id)?.isConnected;
  // In a view with cards, another row may have the same memory, and its card is at the top.
  const keepsPlace = id === shown.id && (isFresh || !currentView().card);
  const top = scroll?.detail ?? (keepsPlace ? $("#detail").scrollTop : 0);
  Object.assign(shown, { id, memory, openedIn: address.m ? null : list.key, isOutdated: false });
  lockButtons();
  document.title = [address.m && memory?.title, state.overview.name, "okf"].filter(Boolean).join(" · ");
  if (content) await replaceContent(id, content);
  if (content || isFresh) loadHistory().catch(reportError);
  if (hasOpenForm) return; // The reader is typing, so nothing may move.
  if (content || scroll) $("#detail").scrollTop = top;
  if (!scroll && !isFresh) goToTarget(id);
}

async function replaceContent(id, { signature, openFinding, parts }) {
  const hasNewForm = isNewMemory(id) && prepareNewMemory();
  state.shown.signature = signature;
  noteFinding({ drawn: openFinding });
  await showDetail(id, parts);
  if (hasNewForm) focusForm(state.forms.get(NEW_MEMORY));
}

/** Scrolls to the heading that the address names, or else to the passage that a search found. */
function goToTarget(id) {
  const snippet = rowOfMemory(id)?.entry.row?.snippet;
  if (state.address.heading) goToPlace(state.address.heading);
  else if (snippet) goToAnswer(snippet);
}
