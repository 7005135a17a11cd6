// All that surrounds the list and the memory: the tabs, the search box, the filters, and the state of the connection.

import { $, focusAfter, h, hash, number, turns } from "./dom.js";
import { CLEARED, NARROWING, NEW_MEMORY, currentView, go, isNarrowed, listTop, state } from "./state.js";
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
const OPTION_NAMES = { namespace: new Map([["@docs", "Adopted documents"]]), status: new Map([["deprecated", "retired"]]) };
const overviewTurn = turns();

const filterOption = (name, value) => new Option(OPTION_NAMES[name]?.get(value) ?? value, value);

export function drawControls() {
  const view = currentView();
  for (const name of NARROWING) {
    const control = $(`#${name}`);
    const value = state.address[name] ?? "";
    const option = control.options && [...control.options].find((one) => one.value.toLowerCase() === value.toLowerCase());
    if (control.options && !option) control.add(filterOption(name, value));
    if (control.value !== (option?.value ?? value)) control.value = option?.value ?? value;
    control.classList.toggle("active", Boolean(value));
  }
  for (const tab of $("nav").children) tab.ariaCurrent = state.views[tab.dataset.view] === view;
  $("#clear").hidden = !isNarrowed();
  $("#filters").hidden = !view.hasFilters;
  $("#graph").hidden = view !== state.views.graph;
  $("#asking").hidden = view !== state.views.recall;
  document.body.dataset.view = Object.keys(state.views).find((name) => state.views[name] === view);
  document.body.classList.toggle("reading", Boolean(state.address.m));
}

/** Draws all that takes a look at every memory, after the page has opened. */
export async function drawOverview() {
  const { overview, shown } = state;
  const isLatest = overviewTurn();
  const { name, footer, options, warnings } = await state.source.overview();
  if (!isLatest()) return;
  for (const [filter, values] of Object.entries({ ...options, ...FIXED_OPTIONS })) {
    const distinct = new Map(values.toSorted().reverse().map((value) => [value.toLowerCase(), value]));
    const known = [...distinct.values()].sort((a, b) => a.localeCompare(b));
    $(`#${filter}`).replaceChildren(new Option(FILTER_LABELS[filter], ""), ...known.map((value) => filterOption(filter, value)));
  }
  drawControls();
  overview.name = name;
  $("#name").textContent = name;
  $("#built").replaceChildren(...[footer].flat());
  $("#warnings").hidden = !warnings.length;
  $("#warnings").replaceChildren(h("summary", {}, `Warnings (${warnings.length})`), ...warnings.map((text) => h("div", {}, text)));
  const problems = await state.source.findings({});
  if (!isLatest()) return;
  const concerning = (findings) => findings.filter(({ memories }) => memories.includes(shown.id)).map(({ id }) => id).join();
  const isNews = concerning(problems) !== concerning(overview.problems);
  overview.problems = problems;
  $("#due").textContent = number(problems.length);
  if (isNews) await state.render({ scroll: { list: listTop(), detail: $("#detail").scrollTop } });
}

/** Shows why the server does not answer, or with null that it does. Returns whether it had been out of reach. */
export function showConnection(error) {
  const wasOffline = !$("#offline").hidden;
  const text = error ? `Not connected. ${error.message}` : "";
  if ($("#offline").textContent !== text) $("#offline").textContent = text; // A screen reader announces each change.
  $("#offline").hidden = !error;
  $("#built").hidden = Boolean(error);
  return wasOffline;
}

export const reportError = (error) => (error.isOffline ? showConnection(error) : say(error.message, { isError: true }));

function onSearch({ target }) {
  const view = currentView().hasFilters ? state.address.view : "";
  // The first letter makes a new history entry, so that Back returns to what was open before the search.
  go({ q: target.value, m: "", view }, { replace: Boolean(state.address.q && !state.address.m) });
}

export function setUpFrame() {
  for (const [name, label] of Object.entries(FILTER_LABELS)) {
    const onchange = ({ target }) => go({ [name]: target.value, m: "", view: state.address.view ?? "memories" });
    $("#clear").before(h("select", { id: name, ariaLabel: `Filter by ${name}`, onchange }, new Option(label, "")));
  }
  for (const tab of [...$("nav").children]) {
    const { view } = tab.dataset;
    // The graph shows the open memory, and both it and the memories keep the filters.
    tab.href = hash({ graph: { view }, memories: { view, m: "" } }[view] ?? { ...CLEARED, view, m: "" });
    if (!state.views[view]) tab.remove();
  }
  Object.assign($("#new"), { href: hash({ m: NEW_MEMORY }), hidden: !state.source.isLive });
  $("#q").oninput = onSearch;
  $("#clear").onclick = () => focusAfter(go({ ...CLEARED, view: state.address.view ?? "memories" }), () => $("#q").focus());
  $("#undo").onclick = onSingleClick(() => undo());
  $("#skip").onclick = onSingleClick(() => undo({ skips: true }));
  $("#close").onclick = () => ($("#message").hidden = true);
}
