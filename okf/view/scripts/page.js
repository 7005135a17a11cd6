// Puts the parts together, and draws the page from its state.

import { describe, scrollToHeading, showDetail } from "./detail.js";
import { $, focusAfter, h, hash, number, turns } from "./dom.js";
import { forms } from "./forms.js";
import { setUpGraph, showNeighbourhood, showWholeGraph } from "./graph.js";
import { setUpKeys } from "./keys.js";
import { drawList, list, markCurrent } from "./list.js";
import { CLEARED, NARROWING, app, go, narrowing, noteFinding, readAddress, rememberScroll } from "./state.js";
import { onSingleClick, say, undo } from "./writes.js";

const FILTER_LABELS = {
  namespace: "All namespaces",
  type: "All types",
  tag: "All tags",
  trust: "Any trust",
  status: "Any status",
  condition: "Any condition",
};
const FIXED_OPTIONS = { trust: ["human-reviewed", "machine-confirmed", "unverified"], condition: ["needs review", "stale"] };
// Other findings of one memory come with the memory itself, which may be newer than the last review.
const NEED_THE_VAULT = ["broken_links", "oversized", "orphans"];
const renderTurn = turns();
const overviewTurn = turns();
// `openedIn` is the list in which the page opened the memory `id` by itself.
const shown = { listed: null, listing: null, id: null, openedIn: null, described: null, name: "", problems: [] };
const report = (error) => say(error.message, { isError: true });

function drawControls() {
  for (const name of NARROWING) {
    const control = $(`#${name}`);
    const value = app.state[name] ?? "";
    const option = control.options && [...control.options].find((one) => one.value.toLowerCase() === value.toLowerCase());
    if (control.options && !option) control.add(new Option(value, value));
    if (control.value !== (option?.value ?? value)) control.value = option?.value ?? value;
    control.classList.toggle("active", Boolean(value));
  }
  for (const tab of $("nav").children) tab.ariaCurrent = tab.dataset.view === (app.state.view ?? "");
  $("#clear").hidden = !Object.keys(narrowing()).length;
  $("#graph").hidden = app.state.view !== "graph";
  document.body.classList.toggle("reviewing", app.state.view === "review");
  document.body.classList.toggle("reading", Boolean(app.state.m));
}

async function drawDetail(memory, id) {
  const shared = [...shown.problems, ...list.findings].filter(({ memories }) => memories.includes(id));
  const ofOthers = shared.filter(({ memories, section }) => memories.length > 1 || NEED_THE_VAULT.includes(section));
  const findings = [...new Map([...(memory?.findings ?? []), ...ofOthers].map((one) => [one.id, one])).values()];
  findings.sort((a, b) => (b.id === app.state.finding) - (a.id === app.state.finding));
  const drawn = findings.find((finding) => finding.id === app.state.finding)?.id;
  const described = JSON.stringify([id, memory, drawn, findings.map((finding) => finding.id)]);
  if (described === shown.described) return null;
  const absent = [h("p", { className: "empty" }, id && `${id} is not in this page.`)];
  return { described, drawn, parts: memory ? await describe(memory, findings) : absent };
}

/** Picks the memory to show when none is named: the first, which then stays for as long as it is in the list. */
function unnamedMemory(listed) {
  const ids = list.rows.map((row) => row.entry.row.id);
  return shown.openedIn === listed && ids.includes(shown.id) ? shown.id : ids[0];
}

/** `scroll` is where the page was when it was left. `isFresh` says that the files have changed. */
async function render({ scroll = null, isFresh = false } = {}) {
  const isLatest = renderTurn();
  drawControls();
  if (isFresh) drawOverview().catch(report);
  const listed = JSON.stringify([app.state.view, app.state.suggestions, narrowing()]);
  const isSameList = listed === shown.listed;
  const listTop = scroll?.list ?? (isSameList ? $("#list").scrollTop : 0);
  if (!isSameList || isFresh) Object.assign(shown, { listed, listing: drawList(isSameList ? list.rows.length : 0) });
  if (!app.state.m) await shown.listing; // A memory that is named need not wait for a long review.
  const id = app.state.m ?? unnamedMemory(listed);
  const memory = id ? await app.source.memory({ id }) : null;
  const detail = await drawDetail(memory, id);
  if (!isLatest()) return;
  const detailTop = scroll?.detail ?? (id === shown.id ? $("#detail").scrollTop : 0);
  const staysAtForm = forms.get(id)?.isConnected;
  Object.assign(shown, { id, openedIn: app.state.m ? null : listed });
  if (detail) {
    shown.described = detail.described;
    noteFinding({ drawn: detail.drawn });
    await showDetail(id, detail.parts);
  }
  if (!staysAtForm) $("#detail").scrollTop = detailTop;
  if (app.state.heading && !scroll && !isFresh) scrollToHeading(app.state.heading);
  document.title = [app.state.m && memory?.title, shown.name, "okf"].filter(Boolean).join(" · ");
  await shown.listing;
  if (!isLatest()) return;
  $("#list").scrollTop = listTop;
  const current = markCurrent(id);
  if (!scroll && !isFresh) current?.scrollIntoView({ block: "nearest" });
  if (app.state.view === "graph") await drawGraph(app.state.m && memory, isLatest);
}

async function drawGraph(memory, isLatest) {
  if (memory) return showNeighbourhood(memory);
  const graph = await app.source.graph(narrowing());
  if (isLatest()) showWholeGraph(graph);
}

/** All that takes a look at every memory, after the page has opened. */
async function drawOverview() {
  const isLatest = overviewTurn();
  const { name, footer, options, warnings } = await app.source.overview();
  if (!isLatest()) return;
  for (const [filter, values] of Object.entries({ ...options, ...FIXED_OPTIONS })) {
    const distinct = new Map(values.toSorted().reverse().map((value) => [value.toLowerCase(), value]));
    const known = [...distinct.values()].sort((a, b) => a.localeCompare(b));
    $(`#${filter}`).replaceChildren(new Option(FILTER_LABELS[filter], ""), ...known.map((value) => new Option(value, value)));
  }
  drawControls();
  shown.name = name;
  $("#name").textContent = name;
  $("#built").textContent = footer;
  $("#warnings").hidden = !warnings.length;
  $("#warnings").replaceChildren(h("summary", {}, `Warnings (${warnings.length})`), ...warnings.map((text) => h("div", {}, text)));
  const problems = await app.source.findings({});
  if (!isLatest()) return;
  const concerning = (findings) => findings.filter(({ memories }) => memories.includes(shown.id)).map(({ id }) => id).join();
  const isNews = concerning(problems) !== concerning(shown.problems);
  shown.problems = problems;
  $("#due").textContent = number(problems.length);
  if (isNews) await app.render({ scroll: { list: $("#list").scrollTop, detail: $("#detail").scrollTop } });
}

async function onClick(event) {
  const link = event.target.closest('a[href^="#"]');
  if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const changes = Object.fromEntries(new URLSearchParams(link.getAttribute("href").slice(1)));
  const takesFocus = !$("#list").contains(link) || !event.detail; // No click count means Enter.
  if (link.dataset.view === "review") Object.assign(changes, CLEARED, { m: "" });
  else if (link.dataset.view === "") changes.m = "";
  const drawing = go(changes);
  noteFinding({ chosen: link.entry?.id });
  await focusAfter(drawing, () => {
    if (changes.m && takesFocus) $("#detail").focus({ preventScroll: true });
    else if (!link.isConnected || !link.checkVisibility()) (list.rows[0] ?? $("#q")).focus();
  });
}

export async function start(source) {
  Object.assign(app, { source, render: (options) => render(options).catch(report) });
  for (const [name, label] of Object.entries(FILTER_LABELS)) {
    const onchange = ({ target }) => go({ [name]: target.value, m: "" });
    $("#clear").before(h("select", { id: name, ariaLabel: `Filter by ${name}`, onchange }, new Option(label, "")));
  }
  for (const tab of $("nav").children) tab.href = hash({ view: tab.dataset.view });
  // The first letter makes a new history entry, so that Back returns to what was open before the search.
  $("#q").oninput = ({ target }) => go({ q: target.value, m: "" }, { replace: Boolean(app.state.q && !app.state.m) });
  $("#clear").onclick = () => focusAfter(go(CLEARED), () => $("#q").focus());
  $("#undo").onclick = onSingleClick(undo);
  $("#close").onclick = () => ($("#message").hidden = true);
  document.onclick = onClick;
  window.onhashchange = readAddress;
  window.onbeforeunload = (event) => (forms.size ? event.preventDefault() : rememberScroll());
  $("#detail").onscrollend = rememberScroll;
  setUpKeys();
  setUpGraph();
  if (source.isLive) {
    const refresh = () => app.render({ isFresh: true });
    window.onfocus = refresh; // The code may have been edited meanwhile.
    source.follow(refresh).catch(report);
  }
  await readAddress();
  await drawOverview().catch(report);
}
