// The answers of the static page, from the data in its own file. live.js gives the same from the server.

import { $, PROBLEMS, when } from "./dom.js";
import { createSearch } from "./search.js";

const ROWS = 200;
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
let search;

/** The end of a chain of replacements, if it is current. */
function current(row) {
  for (let steps = 0; row?.status === "deprecated" && steps < 100; steps++) row = rowOf(row.replacement);
  return row?.status === "deprecated" ? undefined : row;
}

function matching(wanted) {
  const same = (one, other) => one.toLowerCase() === other.toLowerCase();
  const active = Object.keys(FILTERS).filter((name) => wanted[name]);
  const passes = (row) => row && active.every((name) => FILTERS[name](row).some((one) => same(one, wanted[name])));
  if (!wanted.q?.trim()) return data.memories.filter(passes);
  search ??= createSearch(element("index"));
  const hits = [...search(wanted.q)].sort((a, b) => b[1] - a[1]).map(([place]) => data.memories[place]);
  const wantsOld = wanted.status || same(wanted.q.trim(), "deprecated");
  return [...new Set(wantsOld ? hits : hits.map(current))].filter(passes);
}

export const source = {
  isLive: false,

  async overview() {
    const values = (name) => [...new Set(data.memories.flatMap(FILTERS[name]))];
    const options = Object.fromEntries(["namespace", "type", "tag", "status"].map((name) => [name, values(name)]));
    return { name: data.name, footer: `Snapshot of ${when(data.built)}`, options, warnings: data.warnings };
  },

  async memories({ offset, ...wanted }) {
    const rows = matching(wanted);
    return { rows: rows.slice(offset, offset + ROWS), total: rows.length, all: data.memories.length };
  },

  async memory({ id }) {
    const place = placeOf.get(id);
    if (place === undefined) return null;
    const linked = (own, other) => data.links.filter((link) => link[own] === place).map((link) => [link[2], data.memories[link[other]]]);
    return {
      ...data.memories[place],
      ...element(`details-${Math.floor(place / data.chunk)}`)[place % data.chunk],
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
    const matches = matching(wanted).map((row) => placeOf.get(row.id));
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
