// Puts the views together, and draws the page from its state.

import { $, focusAfter, isNarrow, keyOf, turns } from "./dom.js";
import { moveForm } from "./forms.js";
import { drawControls, drawOverview, reportError, setUpFrame, showConnection } from "./frame.js";
import { setUpKeys } from "./keys.js";
import { drawList, focusList, markCurrent } from "./list.js";
import { drawPane, idToShow, loadPane } from "./pane.js";
import { changeAddress, currentView, go, narrowing, noteFinding, readAddress, rememberPlace, state } from "./state.js";
import { changesView } from "./views/changes.js";
import { graphView } from "./views/graph.js";
import { memoriesView } from "./views/memories.js";
import { recallView } from "./views/recall.js";
import { reviewView } from "./views/review.js";
import { noteLastDecision, say } from "./writes.js";

const POLL = 700; // milliseconds
const renderTurn = turns();

/**
 * Draws the page: first the list, then the memory's pane, and last any pane of the view's own.
 * `scroll` is where the page was when it was left. `isFresh` says that the files have changed.
 * A newer call may start during any wait, and this one then stops.
 */
async function render({ scroll = null, isFresh = false } = {}) {
  const isLatest = renderTurn();
  const view = currentView();
  const wasListHidden = !$("#list").checkVisibility();
  drawControls();
  if (isFresh) drawOverview().catch(reportError);
  const isSameList = refreshList(view, isFresh);
  const paneNeedsList = !state.address.m || !view.isSlow;
  if (paneNeedsList) await state.list.drawing;
  if (!isLatest()) return;

  const id = idToShow(isSameList);
  const pane = await loadPane(id, view);
  if (!isLatest()) return;
  if (pane.movedTo) return followMove(id, pane.movedTo);
  await drawPane(pane, { scroll, isFresh });

  await state.list.drawing;
  if (!isLatest()) return;
  if (scroll || !isSameList || wasListHidden) $("#list").scrollTop = scroll?.list ?? state.list.scrollTop;
  const currentRow = markCurrent(id);
  if (!scroll && !isFresh) currentRow?.scrollIntoView({ block: "nearest" });
  await view.draw?.(state.address.m && pane.memory, isLatest);
}

/** Starts drawing the list, if the address asks for another or the files have changed. Returns whether it is the same list. */
function refreshList(view, isFresh) {
  const { list } = state;
  const key = JSON.stringify([narrowing(), ["view", ...view.parameters].map((name) => state.address[name])]);
  const isSame = key === list.key;
  if (!isSame) Object.assign(list, { key, place: 0, scrollTop: 0, limit: view.pageSize });
  if (!isSame || isFresh) list.drawing = drawList(list.limit).catch(reportError);
  return isSame;
}

/** Shows the open memory under its new id, with any form that was open. */
function followMove(oldId, newId) {
  moveForm(oldId, newId);
  state.shown.id = newId; // So that it stays where it is scrolled to.
  if (state.address.m) changeAddress({ m: newId }, { replace: true });
  if (state.undo?.memory !== oldId) say(`${keyOf(oldId)} has been moved to ${keyOf(newId)}.`);
  return render({ isFresh: true });
}

/** Follows a link within the page. Its address holds only what changes, so the browser must not follow it. */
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
  let known;
  while (true) {
    const { writes } = state;
    try {
      const { version, undo } = await state.source.version();
      const wasOffline = showConnection(null);
      const hasWrittenSince = writes !== state.writes || state.isWriting; // The answer's last decision is then an old one.
      if (!hasWrittenSince) noteLastDecision(undo);
      if (wasOffline || (known && version !== known)) state.render({ isFresh: true });
      known = version;
    } catch (error) {
      showConnection(error);
    }
    await new Promise((resolve) => setTimeout(resolve, POLL));
  }
}

export async function start(source) {
  state.source = source;
  state.render = (options) => render(options).catch(reportError);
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
  await drawOverview().catch(reportError);
}
