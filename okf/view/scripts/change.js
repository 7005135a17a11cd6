// One change to a memory, as the recent changes and a memory's history both show it.

import { h, keyOf } from "./dom.js";
import { difference, dotted, moment } from "./parts.js";

const CHANGE_NAMES = {
  added: "Added",
  changed: "Changed",
  deleted: "Deleted",
  deprecated: "Retired",
  superseded: "Replaced",
  moved: "Moved",
  verified: "Verified",
  dismissed: "Finding dismissed",
};

export const changeName = ({ kind }) => h("span", { className: `kind ${kind}` }, CHANGE_NAMES[kind]);
export const changeAuthor = ({ by }) => by ?? "outside okf";

/** Says who made a change, when, and on which branch. */
export function changeLine(change) {
  const who = h("span", {}, change.by && "by ", h("b", {}, changeAuthor(change)));
  return [changeName(change), " ", dotted(who, moment(change.at), change.branch && h("span", {}, "on ", h("code", {}, change.branch)))];
}

/** Says why a memory was retired, what replaced it, where it came from, or what was reported of it. */
export function changeReason({ kind, detail }) {
  if (!detail || kind === "verified") return "";
  const reasons = { deprecated: `Reason: ${detail}`, superseded: `Replaced by ${detail}`, moved: `From ${keyOf(detail)}` };
  return reasons[kind] ?? detail;
}

export function changedField([name, old, now]) {
  return [h("span", { className: "field" }, name), " ", old && h("del", {}, old), " ", now && h("ins", {}, now)];
}

/** Shows all that a change did: its commit, its fields and, unless `withText` is false, its text. */
export function changeDetails(change, { withText = true } = {}) {
  const { commit, branch, fields, pieces } = change;
  const origin = commit ? `Commit ${commit.name} by ${commit.author}: ${commit.subject}` : branch && "Not committed yet";
  return [
    origin && h("small", { dir: "auto" }, origin),
    changeReason(change) && h("p", { dir: "auto" }, changeReason(change)),
    withText && pieces.length > 0 && h("div", { className: "diff", dir: "auto" }, difference(pieces)),
    fields.map((field) => h("div", {}, changedField(field))),
  ];
}
