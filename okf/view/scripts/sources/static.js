// The answers of the static page, from the data in its own file. live.js gives the same from the server.

import { $ } from "../dom.js";
import { PROBLEMS, moment } from "../parts.js";
import { createSearch, passageOf } from "./search.js";

const MOST_NODES = 150;

const parsed = new Map();

/** Each element of data is parsed only when it is first needed. */
function element(id) {
  if (!parsed.has(id)) parsed.set(id, JSON.parse($(`#${id}`).textContent));
  return parsed.get(id);
}

const data = element("data");
const placeOf = new Map(data.memories.map((row, place) => [row.id, place]));
const rowOf = (id) => data.memories[placeOf.get(id)];
const problems = data.findings.filter((finding) => finding.section in PROBLEMS);
const due = new Set(problems.flatMap((finding) => finding.memories));
const FILTERS = {
  namespace: (row) => [row.namespace],
  type: (row) => [row.type],
  tag: (row) => row.tags.flatMap((tag) => tag.split("/").map((_, at, parts) => parts.slice(0, at + 1).join("/"))),
  trust: (row) => [row.trust],
  status: (row) => [row.status],
  condition: (row) => [row.stale ? "stale" : "", due.has(row.id) ? "needs review" : ""],
};
// Only the filter of namespaces applies to adopted documents.
const valuesOf = (row, name) => (row.isDocument && name !== "namespace" ? [] : FILTERS[name](row));
const detailsOf = (id) => element(`details-${Math.floor(placeOf.get(id) / data.chunk)}`)[placeOf.get(id) % data.chunk];
let search;

/** Finds the end of a chain of replacements, if it is current. */
function currentRow(row) {
  for (let steps = 0; row?.status === "deprecated" && steps < 100; steps++) row = rowOf(row.replacement);
  return row?.status === "deprecated" ? undefined : row;
}

/** Lists the rows that pass the filters, and match the query. A replacement stands for a retired memory that matches. */
function matching(wanted) {
  const same = (one, other) => one.toLowerCase() === other.toLowerCase();
  const active = Object.keys(FILTERS).filter((name) => wanted[name]);
  const passes = (row) => row && active.every((name) => valuesOf(row, name).some((one) => same(one, wanted[name])));
  if (!wanted.q?.trim()) return data.memories.filter(passes);
  search ??= createSearch(element("index"));
  const { scores, isFound } = search(wanted.q);
  const wantsOld = wanted.status || same(wanted.q.trim(), "deprecated");
  const hits = new Map();
  for (const [place] of [...scores].sort((a, b) => b[1] - a[1])) {
    const matched = data.memories[place];
    const row = wantsOld ? matched : currentRow(matched);
    if (!passes(row) || hits.has(row.id)) continue;
    hits.set(row.id, { ...row, isFound, marks: row === matched ? row.marks : [...row.marks, `replaces ${matched.key}`] });
  }
  return [...hits.values()];
}

function withPassage({ isFound, ...row }) {
  if (!isFound) return row;
  const entities = { "&lt;": "<", "&gt;": ">", "&quot;": '"', "&amp;": "&" };
  const bare = detailsOf(row.id).html.replace(/<[^>]*>/g, "").replace(/&\w+;/g, (entity) => entities[entity] ?? entity);
  const { snippet, words } = passageOf(bare.replace(/\s+/g, " ").trim(), isFound);
  return { ...row, snippet, words: [...words, ...passageOf(row.label, isFound).words] };
}

export const source = {
  isLive: false,

  async overview() {
    const values = (name) => [...new Set(data.memories.flatMap((row) => valuesOf(row, name)))];
    const options = Object.fromEntries(["namespace", "type", "tag", "status"].map((name) => [name, values(name)]));
    return { name: data.name, footer: ["Snapshot of ", moment(data.built)], options, warnings: data.warnings };
  },

  async changes({ limit }) {
    const changes = element("changes");
    return { changes: changes.slice(0, limit), hasMore: changes.length > limit, warnings: [] };
  },

  history: async ({ id }) => element("changes").filter(({ memory }) => memory === id),
  sides: async ({ id }) => element("sides")[id] ?? [],

  async memories({ limit, ...wanted }) {
    const rows = matching(wanted);
    const documents = data.memories.filter(({ isDocument }) => isDocument).length;
    const counts = { total: rows.length, all: data.memories.length - documents, documents, hasMore: rows.length > limit };
    return { rows: rows.slice(0, limit).map(withPassage), warnings: [], ...counts };
  },

  async memory({ id }) {
    const place = placeOf.get(id);
    if (place === undefined) return null;
    const linked = (own, other) => data.links.filter((link) => link[own] === place).map((link) => [link[2], data.memories[link[other]]]);
    return {
      ...data.memories[place],
      ...detailsOf(id),
      links: linked(0, 1),
      backlinks: linked(1, 0),
      findings: problems.filter((finding) => finding.memories.includes(id)),
      hunks: [],
    };
  },

  async findings({ suggestions, ...wanted }) {
    const passing = new Set(matching(wanted).map((row) => row.id));
    const found = (suggestions ? data.findings : problems).filter(({ memories }) => memories.some((id) => passing.has(id)));
    return found.map((finding) => ({ ...finding, row: rowOf(finding.memories[0]) })).filter(({ row }) => row);
  },

  async graph(wanted) {
    const degrees = data.memories.map(() => 0);
    for (const place of data.links.flatMap((link) => link.slice(0, 2))) degrees[place]++;
    const matches = matching(wanted).filter((row) => !row.isDocument).map((row) => placeOf.get(row.id));
    const places = matches.toSorted((a, b) => degrees[b] - degrees[a]).slice(0, MOST_NODES).sort((a, b) => a - b);
    const nodeOf = new Map(places.map((place, node) => [place, node]));
    const links = data.links.map(([from, to]) => [nodeOf.get(from), nodeOf.get(to)]);
    return {
      rows: places.map((place) => data.memories[place]),
      links: links.filter((link) => !link.includes(undefined)),
      total: matches.length,
    };
  },

  async file({ path }) {
    if (!Object.hasOwn(element("files"), path)) throw new Error("It is missing, or too large for this page.");
    return element("files")[path];
  },
};
