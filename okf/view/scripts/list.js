// The list of memories, or of findings.

import { commandName } from "./commands.js";
import { $, PROBLEMS, SUGGESTIONS, badges, h, hash, number, shape, turns } from "./dom.js";
import { app, go, narrowing, noteFinding } from "./state.js";

const FINDINGS_AT_ONCE = 200;
const listTurn = turns();

/** `rows` are the links that are drawn, each with its `entry`. `id` is the open memory, and `place` that of its last row. */
export const list = { rows: [], total: 0, findings: [], id: null, place: 0 };

/** What opens an entry. Only a finding has an id. */
const address = ({ row, id }) => (id ? { m: row.id, finding: id } : { m: row.id });

function append(entries) {
  $("#more")?.remove();
  for (const entry of entries) {
    const { row, section } = entry;
    if (section !== list.rows.at(-1)?.entry.section) {
      const count = list.findings.filter((finding) => finding.section === section).length;
      $("#list").append(h("h2", {}, PROBLEMS[section] ?? SUGGESTIONS[section], " ", h("span", { className: "number" }, number(count))));
    }
    const link = h(
      "a",
      { className: "row", href: hash(address(entry)), tabIndex: -1, entry },
      h("b", { dir: "auto" }, shape(row), row.title),
      h("small", { dir: "auto" }, entry.text ?? commandName(row)),
      h("span", { className: "badges" }, badges(row)),
    );
    list.rows.push($("#list").appendChild(link));
  }
  const left = list.total - list.rows.length;
  if (left > 0) $("#list").append(h("button", { id: "more", onclick: () => step(list.rows.length) }, "Show more"));
}

async function entriesFrom(offset) {
  if (app.state.view === "review") {
    const suggestions = Boolean(app.state.suggestions);
    const findings = offset ? list.findings : await app.source.findings({ ...narrowing(), suggestions });
    return { entries: findings.slice(offset, offset + FINDINGS_AT_ONCE), total: findings.length, findings };
  }
  const { rows, ...counts } = await app.source.memories({ ...narrowing(), offset });
  return { entries: rows.map((row) => ({ row })), findings: [], ...counts };
}

function countText({ total, all, hasMore }, isNarrowed) {
  if (all === undefined) return `${number(total)} ${total === 1 ? "finding" : "findings"}`;
  return `${isNarrowed ? `${number(total)}${hasMore ? " or more" : ""} of ` : ""}${number(all)} ${all === 1 ? "memory" : "memories"}`;
}

/** At least `count` rows, so that a list which is drawn again keeps its length. */
export async function drawList(count) {
  const isLatest = listTurn();
  $("#list").ariaBusy = true;
  const answer = await entriesFrom(0);
  if (!isLatest()) return;
  const isNarrowed = Object.keys(narrowing()).length > 0;
  const isReview = app.state.view === "review";
  const nothing = isNarrowed ? "Nothing matches." : isReview ? "Nothing needs review." : "No memories yet.";
  const suggestions = app.state.suggestions ? "" : "1";
  const toggle = h("a", { id: "suggest", href: hash({ suggestions }) }, suggestions ? "Show suggestions" : "Hide suggestions");
  const focusedAt = list.rows.indexOf(document.activeElement);
  const focused = list.rows[focusedAt]?.entry;
  Object.assign(list, { rows: [], total: answer.total, findings: answer.findings, place: count && list.place });
  $("#list").replaceChildren(isReview ? toggle : "", answer.total ? "" : h("p", { className: "empty" }, nothing));
  $("#count").textContent = countText(answer, isNarrowed);
  for (const warning of answer.warnings ?? []) $("#list").append(h("p", { className: "notice" }, warning));
  append(answer.entries);
  while (list.rows.length < Math.min(count, list.total) && (await drawMore()));
  if (count) markCurrent(list.id); // At once, since Esc and the arrows go to the marked row.
  if (focused && document.activeElement === document.body) rowLike(focused, focusedAt)?.focus({ preventScroll: true });
  $("#list").ariaBusy = false;
}

/** Finds the row of the same finding or memory as `entry`, or else the one that has taken its `place`. */
function rowLike(entry, place) {
  const same = list.rows.find((row) => row.entry.id === entry.id && row.entry.row.id === entry.row.id);
  return same ?? list.rows[place] ?? list.rows.at(-1);
}

async function drawMore() {
  const { rows } = list;
  const offset = rows.length;
  const { entries, total } = await entriesFrom(offset);
  if (rows !== list.rows || offset !== rows.length) return false;
  list.total = total;
  append(entries);
  return entries.length > 0;
}

export function markCurrent(id) {
  list.id = id;
  const ofMemory = list.rows.filter((row) => row.entry.row.id === id);
  const current = ofMemory.find((row) => row.entry.id === app.state.finding) ?? ofMemory[0];
  if (current) list.place = list.rows.indexOf(current);
  const stop = list.rows[list.place] ?? list.rows.at(-1); // After a decision, the next finding has that place.
  for (const row of list.rows) {
    row.ariaCurrent = row === current;
    row.tabIndex = row === stop ? 0 : -1;
  }
  return current;
}

/** On a narrow screen a memory takes the list's place, so there it opens only on Enter. */
export async function step(at) {
  if (at === list.rows.length && at < list.total) await drawMore();
  if (at < 0) return $("#q").focus();
  list.rows[at]?.focus();
  if (!list.rows[at] || isNarrow()) return;
  noteFinding({ chosen: list.rows[at].entry.id });
  await go(address(list.rows[at].entry), { replace: true });
}

export const isNarrow = () => matchMedia("(max-width: 900px)").matches;
