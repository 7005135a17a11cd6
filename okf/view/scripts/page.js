// Puts the views together, and draws the page from its state.

import { goToAnswer, goToPlace } from "./body.js";
import { describeAbsent, describeDocument, describeMemory, describeNew, showDetail } from "./detail.js";
import { $, focusAfter, isNarrow, keyOf, turns } from "./dom.js";
import { prepareNewMemory } from "./editor.js";
import { findingsOf } from "./findings.js";
import { focusForm, moveForm } from "./forms.js";
import { drawControls, drawOverview, setUpFrame, showConnection } from "./frame.js";
import { setUpKeys } from "./keys.js";
import { loadHistory } from "./life.js";
import { drawList, focusList, markCurrent, rowOfMemory } from "./list.js";
import { NEW_MEMORY, changeAddress, currentView, go, narrowing, noteFinding, readAddress, rememberPlace, state } from "./state.js";
import { changesView } from "./views/changes.js";
import { graphView } from "./views/graph.js";
import { memoriesView } from "./views/memories.js";
import { recallView } from "./views/recall.js";
import { reviewView } from "./views/review.js";
import { noteLastDecision, say } from "./writes.js";

const POLL = 700; // milliseconds
const renderTurn = turns();
const report = (error) => (error.isOffline ? showConnection(error) : say(error.message, { isError: true }));

/** Starts drawing the list, if the address asks for another or the files have changed. Returns whether it is the same list. */
function refreshList(view, isFresh) {
  const { list } = state;
  const key = JSON.stringify([narrowing(), ["view", ...view.parameters].map((name) => state.address[name])]);
  const isSame = key === list.key;
  if (!isSame) Object.assign(list, { key, place: 0, scrollTop: 0, limit: view.pageSize });
  if (!isSame || isFresh) list.drawing = drawList(list.limit).catch(report);
  return isSame;
}

/** Picks the memory to show when none is named: the first, which then stays for as long as it is in the list. */
function unnamedMemory(isSameList) {
  const { list, shown } = state;
  const ids = list.rows.map(({ entry }) => entry.memoryId);
  const hasReturned = isNarrow() && isSameList; // from the memory to the list, which must stay where it was
  if ((shown.openedIn === list.key || hasReturned) && ids.includes(shown.id)) return shown.id;
  return ids[hasReturned ? Math.min(list.place, ids.length - 1) : 0];
}

/** Finds the new id of the open memory, if it has gone because it was moved. */
async function newIdOf(id) {
  const wasOpen = state.source.isLive && state.shown.id === id && (state.shown.memory || state.forms.has(id));
  return wasOpen ? state.source.moved({ id }) : null;
}

/** Makes the parts of the memory's pane, or returns null if they would be the same as those on the screen. */
async function nextDetail(id, memory, view) {
  const entry = view.isSlow ? undefined : rowOfMemory(id)?.entry;
  const findings = memory ? findingsOf(memory) : [];
  const drawn = findings.find((finding) => finding.id === state.address.item)?.id;
  const described = JSON.stringify([id, memory, drawn, findings.map((finding) => finding.id), view.card && entry, entry?.row?.words]);
  if (described === state.shown.described) return null;
  const card = entry && view.card?.(entry, memory);
  const extras = { entry, findings, card, words: entry?.row?.words };
  if (id === NEW_MEMORY && state.source.isLive) return { described, drawn, parts: describeNew(), isNew: true };
  if (!memory) return { described, drawn, parts: describeAbsent(id, extras) };
  return { described, drawn, parts: await (memory.isDocument ? describeDocument : describeMemory)(memory, extras) };
}

/** Draws the page. `scroll` is where it was when it was left. `isFresh` says that the files have changed. */
async function render({ scroll = null, isFresh = false } = {}) {
  const { list, shown } = state;
  const isLatest = renderTurn();
  const view = currentView();
  const wasListHidden = !$("#list").checkVisibility();
  drawControls();
  if (isFresh) drawOverview().catch(report);
  const isSameList = refreshList(view, isFresh);
  if (!state.address.m || !view.isSlow) await list.drawing;
  if (!isLatest()) return;
  const id = state.address.m ?? unnamedMemory(isSameList);
  const memory = id && id !== NEW_MEMORY ? await state.source.memory({ id }) : null;
  const newId = id && !memory && (await newIdOf(id));
  const detail = !newId && (await nextDetail(id, memory, view));
  if (!isLatest()) return;
  if (newId) return followMove(id, newId);

  const isSameMemory = id === shown.id;
  const detailTop = scroll?.detail ?? (isSameMemory && (isFresh || !view.card) ? $("#detail").scrollTop : 0);
  const staysAtForm = state.forms.get(id)?.isConnected;
  Object.assign(shown, { id, memory, openedIn: state.address.m ? null : list.key });
  if (detail) {
    const hasNewForm = detail.isNew && prepareNewMemory();
    shown.described = detail.described;
    noteFinding({ drawn: detail.drawn });
    await showDetail(id, detail.parts);
    if (hasNewForm) focusForm(state.forms.get(NEW_MEMORY));
  }
  if (detail || isFresh) loadHistory().catch(report);
  if (!staysAtForm && (detail || scroll)) $("#detail").scrollTop = detailTop;
  if (!scroll && !isFresh && !staysAtForm) goToTarget(id);
  document.title = [state.address.m && memory?.title, state.overview.name, "okf"].filter(Boolean).join(" · ");

  await list.drawing;
  if (!isLatest()) return;
  if (scroll || !isSameList || wasListHidden) $("#list").scrollTop = scroll?.list ?? list.scrollTop;
  const current = markCurrent(id);
  if (!scroll && !isFresh) current?.scrollIntoView({ block: "nearest" });
  await view.draw?.(state.address.m && memory, isLatest);
}

/** Scrolls to the heading that the address names, or else to the passage that a search found. */
function goToTarget(id) {
  const snippet = rowOfMemory(id)?.entry.row?.snippet;
  if (state.address.heading) goToPlace(state.address.heading);
  else if (snippet) goToAnswer(snippet);
}

function followMove(oldId, newId) {
  moveForm(oldId, newId);
  state.shown.id = newId; // So that it stays where it is scrolled to.
  if (state.address.m) changeAddress({ m: newId }, { replace: true });
  if (state.undo?.memory !== oldId) say(`${keyOf(oldId)} has been moved to ${keyOf(newId)}.`);
  return render({ isFresh: true });
}

async function onClick(event) {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const changes = Object.fromEntries(new URLSearchParams(link.getAttribute("href").slice(1)));
  const isByKey = event.pointerType === "" || !event.detail; // Firefox gives Enter a click count.
  const takesFocus = !$("#list").contains(link) || isByKey || isNarrow();
  const drawing = go(changes);
  noteFinding({ chosen: link.entry?.id });
  await focusAfter(drawing, () => {
    if (changes.m && takesFocus) $("#detail").focus({ preventScroll: true });
    else if (changes.view === "recall") $("#task").focus();
    else if (!link.isConnected || !link.checkVisibility()) focusList();
  });
}

/** Polls the server, and draws the page again whenever the files have changed. A failure only pauses that. */
async function followServer() {
  for (let known; ; await new Promise((resolve) => setTimeout(resolve, POLL))) {
    const { writes } = state;
    try {
      const { version, undo } = await state.source.version();
      const wasOffline = showConnection(null);
      if (writes === state.writes && !state.isWriting) noteLastDecision(undo);
      if (wasOffline || (known && version !== known)) state.render({ isFresh: true });
      known = version;
    } catch (error) {
      showConnection(error);
    }
  }
}

export async function start(source) {
  state.source = source;
  state.render = (options) => render(options).catch(report);
  state.views = { changes: changesView, memories: memoriesView, review: reviewView, graph: graphView };
  if (source.isLive) state.views.recall = recallView;
  for (const view of Object.values(state.views)) view.setUp?.();
  setUpFrame();
  setUpKeys();
  document.onclick = onClick;
  window.onhashchange = readAddress;
  window.onbeforeunload = (event) => (state.forms.size ? event.preventDefault() : rememberPlace());
  $("#detail").onscrollend = rememberPlace;
  if (source.isLive) {
    window.onfocus = () => state.render({ isFresh: true }); // The code may have been edited meanwhile.
    followServer();
  }
  await readAddress();
  await drawOverview().catch(report);
}
