// The link graph: the chosen memory's neighbourhood, or else the most linked memories. Each node is a link.

import { $, hash, number } from "../dom.js";
import { shapeClass } from "../parts.js";
import { narrowing, state } from "../state.js";
import { around, spread } from "./layout.js";
import { memoriesView } from "./memories.js";

const ALL_LABELLED = 45; // In a larger graph only the most linked are labelled, and the others on hover and focus.
const MOST_LINKED = 8;
const LABEL_LENGTH = 30;
const SMALLEST_SCALE = 0.85; // of a neighbourhood, at which its labels can still be read
const MARGIN = 45; // pixels above and below the drawing. The buttons stand in the upper one.
const { camera } = state.graph;

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function nodeElement({ row, x, y, side = 0, isQuiet, length = LABEL_LENGTH }) {
  const isRound = row.trust === "human-reviewed";
  const turn = row.trust === "unverified" ? "rotate(45)" : "";
  const mark = svg("rect", { class: shapeClass(row), x: -5, y: -5, width: 10, height: 10, rx: isRound ? 5 : 0, transform: turn });
  const end = Math.floor(length / 3); // Titles that begin alike often differ at the end.
  const text = row.title.length > length ? `${row.title.slice(0, length - end - 1)}…${row.title.slice(-end)}` : row.title;
  const anchor = ["end", "middle", "start"][side + 1];
  const label = svg("text", { x: side * 12, y: side ? 4 : 21, "text-anchor": anchor, class: isQuiet ? "quiet" : "" }, text);
  const link = svg("a", { href: hash({ m: row.id }), "aria-label": row.title }, svg("title", {}, row.title), mark, label);
  return svg("g", { transform: `translate(${x} ${y})`, class: row.id === state.graph.centre?.row.id ? "chosen" : "" }, link);
}

function edgeElement([from, to]) {
  const share = 1 - 10 / (Math.hypot(to.x - from.x, to.y - from.y) || 10); // The arrow ends before the node.
  const end = { x2: from.x + (to.x - from.x) * share, y2: from.y + (to.y - from.y) * share };
  return svg("line", { x1: from.x, y1: from.y, ...end, "marker-end": "url(#arrow)" });
}

/** Draws a graph. The camera stays where the reader has put it, for as long as the `subject` is the same. */
function drawNodes(nodes, edges, { subject, caption }) {
  const focused = $("#drawing a:focus")?.getAttribute("href");
  const isSame = subject === state.graph.subject;
  state.graph.subject = subject;
  $("#drawing").replaceChildren(...edges.map(edgeElement), ...nodes.map(nodeElement));
  [...$("#drawing").querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
  $("#caption").textContent = caption;
  $("#whole").hidden = !state.graph.centre;
  if (!isSame || state.graph.isFitted) fit();
}

function showNeighbourhood(memory) {
  const nodes = new Map();
  const nodeOf = ([, row]) => nodes.get(row.id) ?? nodes.set(row.id, { row }).get(row.id);
  const outgoing = [...new Set((memory.links ?? []).map(nodeOf))];
  const incoming = [...new Set((memory.backlinks ?? []).map(nodeOf))];
  const centre = (state.graph.centre = { row: memory });
  const { clientWidth: width, clientHeight: height } = $("#picture");
  around(centre, incoming.filter((node) => !outgoing.includes(node)), outgoing, { width, height });
  const edges = [...outgoing.map((node) => [centre, node]), ...incoming.map((node) => [node, centre])];
  const caption = `Links to ${number(outgoing.length)}, from ${number(incoming.length)}`;
  const drawnEdges = edges.filter((ends) => !ends.some((node) => node.isBelowAnother));
  drawNodes([centre, ...nodes.values()], drawnEdges, { subject: memory.id, caption });
}

function showWholeGraph({ rows, links, total }) {
  const nodes = rows.map((row) => ({ row, degree: 0 }));
  const edges = links.map((link) => link.map((place) => nodes[place]));
  for (const node of edges.flat()) node.degree++;
  for (const node of nodes.toSorted((a, b) => b.degree - a.degree).slice(MOST_LINKED)) node.isQuiet = nodes.length > ALL_LABELLED;
  state.graph.centre = null;
  spread(nodes, edges);
  const caption = total > rows.length ? `The ${rows.length} most linked of ${number(total)}` : "";
  drawNodes(nodes, edges, { subject: hash(narrowing()), caption });
}

function look({ isFitted = false } = {}) {
  state.graph.isFitted = isFitted;
  $("#drawing").style.setProperty("--size", state.graph.centre ? 1 : Math.max(0.8 / camera.scale, 1)); // Labels stay readable.
  const [width, height] = [$("#picture").clientWidth / camera.scale, $("#picture").clientHeight / camera.scale];
  $("#picture").setAttribute("viewBox", `${camera.x - width / 2} ${camera.y - height / 2} ${width} ${height}`);
}

/** Shows the whole drawing. A neighbourhood that would be too small to read is shown from its top instead. */
function fit() {
  if (!$("#drawing").firstChild || $("#graph").hidden) return;
  $("#drawing").style.setProperty("--size", 1);
  const box = $("#drawing").getBBox();
  const height = $("#picture").clientHeight - 2 * MARGIN;
  const room = Math.min(($("#picture").clientWidth - 20) / box.width, height / box.height);
  const scale = Math.max(Math.min(room, 1.3), state.graph.centre ? SMALLEST_SCALE : 0.1);
  Object.assign(camera, { x: box.x + box.width / 2, y: box.y + Math.min(box.height, Math.max(height, 0) / scale) / 2, scale });
  look({ isFitted: true });
}

/** Pans to a node that has the focus, if it is out of sight. */
function panToFocus({ target }) {
  const node = target.getBoundingClientRect();
  const frame = $("#picture").getBoundingClientRect();
  const isInSight = node.top >= frame.top && node.bottom <= frame.bottom && node.right >= frame.left && node.left <= frame.right;
  if (!isInSight) pan((node.left + node.right - frame.left - frame.right) / 2, (node.top + node.bottom - frame.top - frame.bottom) / 2);
}

function pan(dx, dy) {
  camera.x += dx / camera.scale;
  camera.y += dy / camera.scale;
  look();
}

/** Zooms in or out. The memory at the centre stays where it is on the screen. */
function zoom(factor) {
  const scale = Math.min(Math.max(camera.scale * factor, 0.05), 8);
  const fixed = state.graph.centre ?? camera;
  const moved = (axis) => fixed[axis] + ((camera[axis] - fixed[axis]) * camera.scale) / scale;
  Object.assign(camera, { x: moved("x"), y: moved("y"), scale });
  look();
}

function setUpGraph() {
  const picture = $("#picture");
  const commands = {
    ArrowLeft: () => pan(-60, 0),
    ArrowRight: () => pan(60, 0),
    ArrowUp: () => pan(0, -60),
    ArrowDown: () => pan(0, 60),
    "+": () => zoom(1.5),
    "=": () => zoom(1.5),
    "-": () => zoom(1 / 1.5),
    0: fit,
  };
  for (const button of document.querySelectorAll(".zoom button")) button.onclick = commands[button.value];
  picture.onkeydown = (event) => {
    if (!Object.hasOwn(commands, event.key) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    commands[event.key]();
  };
  picture.onwheel = (event) => {
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / 400));
  };
  picture.onpointermove = (event) => event.buttons === 1 && pan(-event.movementX, -event.movementY);
  $("#drawing").addEventListener("focus", panToFocus, { capture: true });
  new ResizeObserver(() => (state.graph.isFitted ? fit() : look())).observe($("#graph"));
}

export const graphView = {
  ...memoriesView,
  setUp: setUpGraph,

  async draw(memory, isLatest) {
    if (memory) return showNeighbourhood(memory);
    const graph = await state.source.graph(narrowing());
    if (isLatest()) showWholeGraph(graph);
  },
};
