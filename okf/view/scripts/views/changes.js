// The first view: what was added, changed, retired and deleted, newest first.

import { revertButton } from "../actions.js";
import { changeAuthor, changeDetails, changeLine, changeName, changeReason, changedField } from "../change.js";
import { counted, h } from "../dom.js";
import { emptyNote, warningNotes } from "../list.js";
import { difference, dotted, moment } from "../parts.js";
import { state } from "../state.js";

const DAY = 86_400_000; // milliseconds
const LEAD = 50; // characters before the first difference in a row
const LONG_TEXT = 400; // characters
const DAY_FORMAT = new Intl.DateTimeFormat("en-GB", { dateStyle: "full" });
const HOUR_FORMAT = new Intl.DateTimeFormat("en-GB", { timeStyle: "short" });

function dayOf({ at }) {
  if (!at) return "Undated";
  const day = DAY_FORMAT.format(new Date(at));
  return { [DAY_FORMAT.format(Date.now())]: "Today", [DAY_FORMAT.format(Date.now() - DAY)]: "Yesterday" }[day] ?? day;
}

/** Shows the hour alone under the heading of a day. */
const timeOf = ({ at, isNew }) => (isNew ? moment(at) : moment(at, HOUR_FORMAT));

function summaryOf(changes, hasMore) {
  const thisWeek = changes.filter(({ at }) => new Date(at) > Date.now() - 7 * DAY).length;
  const fresh = changes.filter(({ isNew }) => isNew).length;
  const least = hasMore && thisWeek === changes.length ? "At least " : "";
  return `${least}${counted(thisWeek, "change")} in 7 days${fresh ? `, ${fresh} new` : ""}`;
}

/** Shows in a few words what a change did, starting just before the first difference. */
function gist(change) {
  const { kind, pieces, fields, names } = change;
  if (["added", "deleted"].includes(kind)) return names.opening;
  if (changeReason(change)) return changeReason(change);
  if (!pieces.length) return fields.map((field) => [changedField(field), " "]);
  const first = pieces.findIndex(([part]) => ["added", "removed"].includes(part));
  const before = pieces[first - 1]?.[1] ?? "";
  const rest = pieces.slice(first, first + 12).map(([part, text]) => [part, text.slice(0, 200)]);
  return [before.length > LEAD ? `…${before.slice(-LEAD).replace(/^\S*/, "")}` : before, difference(rest)];
}

/** Names a change's memory. One that is listed by its text goes by its title above a difference, which repeats the text. */
function nameOf(change) {
  const { kind, pieces, names } = change;
  return kind === "changed" && pieces.length && !changeReason(change) ? names.title : names.label;
}

function standing({ isHere, isKept, isDraft, commit, branch }) {
  const badge = (text, tone = "") => h("span", { className: `badge ${tone}` }, text);
  return [
    isKept && badge("kept", "human-reviewed"),
    isDraft && badge("draft", "caution"),
    !isHere && badge("not in this checkout"),
    !commit && branch && badge("not committed"),
  ];
}

export const changesView = {
  pageSize: 50,
  hasFilters: false,
  parameters: [],

  async list(limit) {
    const { changes, hasMore, warnings } = await state.source.changes({ limit });
    // A pull brings changes of earlier days, which would be missed at their places.
    const ordered = changes.toSorted((a, b) => Boolean(b.isNew) - Boolean(a.isNew));
    const section = (change) => (change.isNew ? "New since your last visit" : dayOf(change));
    const entries = ordered.map((change) => ({ id: change.id, memoryId: change.memory, section: section(change), change }));
    const notes = [...warningNotes(warnings), !changes.length && emptyNote("No changes yet.")];
    return { entries, hasMore, count: summaryOf(changes, hasMore), notes };
  },

  row: ({ change }) => [
    h("b", { dir: "auto" }, nameOf(change)),
    h("span", { className: "excerpt", dir: "auto" }, gist(change)),
    h("small", {}, changeName(change), " ", dotted(changeAuthor(change), change.branch, timeOf(change))),
    h("span", { className: "badges" }, standing(change)),
  ],

  card({ change }, memory) {
    const { isHere, isCurrent, kind, pieces } = change;
    const isBelow = kind === "added" && isCurrent && memory && pieces[0]?.[1].length > LONG_TEXT; // and better read there
    const remark = !isHere ? "This change is not in your checkout. Merge its branch to act on it." : "The memory has changed again since.";
    return h(
      "section",
      { className: "card", ariaLabel: "The change" },
      h("div", {}, changeLine(change)),
      changeDetails(change, { withText: !isBelow }),
      !isCurrent && h("p", { className: "remark" }, remark),
      h("div", { className: "buttons" }, state.source.isLive && !memory && revertButton(change)),
    );
  },
};
