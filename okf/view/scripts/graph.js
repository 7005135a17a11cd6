// The link graph: the chosen memory's neighbourhood, or else the most linked memories. Each node is a link.

import { $, hash, number, shapeClass } from "./dom.js";
import { around, spread } from "./layout.js";

const ALL_LABELLED = 45; // In a larger graph only the most linked are labelled, and the others on hover and focus.
const MOST_LINKED = 8;
const LABEL_LENGTH = 30;
const camera = { x: 0, y: 0, scale: 1 };
let drawn = [];
let chosen = null;

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

function nodeElement({ row, x, y, side = 0, isQuiet }) {
  const isRound = row.trust === "human-reviewed";
  const turn = row.trust === "unverified" ? "rotate(45)" : "";
  const mark = svg("rect", { class: shapeClass(row), x: -5, y: -5, width: 10, height: 10, rx: isRound ? 5 : 0, transform: turn });
  const text = row.title.length > LABEL_LENGTH ? `${row.title.slice(0, LABEL_LENGTH - 1)}…` : row.title;
  const anchor = ["end", "middle", "start"][side + 1];
  const label = svg("text", { x: side * 12, y: side ? 4 : 21, "text-anchor": anchor, class: isQuiet ? "quiet" : "" }, text);
  const link = svg("a", { href: hash({ m: row.id }), "aria-label": row.title }, svg("title", {}, row.title), mark, label);
  return svg("g", { transform: `translate(${x} ${y})`, class: row.id === chosen?.row.id ? "chosen" : "" }, link);
}

function edgeElement([from, to]) {
  const share = 1 - 10 / (Math.hypot(to.x - from.x, to.y - from.y) || 10); // The arrow ends before the node.
  const end = { x2: from.x + (to.x - from.x) * share, y2: from.y + (to.y - from.y) * share };
  return svg("line", { x1: from.x, y1: from.y, ...end, "marker-end": "url(#arrow)" });
}

function draw(nodes, edges, caption) {
  drawn = nodes;
  $("#drawing").replaceChildren(...edges.map(edgeElement), ...nodes.map(nodeElement));
  $("#caption").textContent = caption;
  $("#whole").hidden = !chosen;
  fit();
}

export function showNeighbourhood(memory) {
  const nodes = new Map();
  const nodeOf = ([, row]) => nodes.get(row.id) ?? nodes.set(row.id, { row }).get(row.id);
  const outgoing = [...new Set(memory.links.map(nodeOf))];
  const incoming = [...new Set(memory.backlinks.map(nodeOf))];
  chosen = { row: memory };
  around(chosen, incoming.filter((node) => !outgoing.includes(node)), outgoing, $("#picture").clientWidth);
  const edges = [...outgoing.map((node) => [chosen, node]), ...incoming.map((node) => [node, chosen])];
  draw([chosen, ...nodes.values()], edges, `Neighbours: ${number(nodes.size)}`);
}

export function showWholeGraph({ rows, links, total }) {
  const nodes = rows.map((row) => ({ row, degree: 0 }));
  const edges = links.map((link) => link.map((place) => nodes[place]));
  for (const node of edges.flat()) node.degree++;
  for (const node of nodes.toSorted((a, b) => b.degree - a.degree).slice(MOST_LINKED)) node.isQuiet = nodes.length > ALL_LABELLED;
  chosen = null;
  spread(nodes, edges);
  draw(nodes, edges, total > rows.length ? `The ${rows.length} most linked of ${number(total)}` : "");
}

function look() {
  $("#drawing").style.setProperty("--size", chosen ? 1 : Math.max(0.8 / camera.scale, 1)); // Labels stay readable.
  const [width, height] = [$("#picture").clientWidth / camera.scale, $("#picture").clientHeight / camera.scale];
  $("#picture").setAttribute("viewBox", `${camera.x - width / 2} ${camera.y - height / 2} ${width} ${height}`);
}

function fit() {
  if (!drawn.length || $("#graph").hidden) return;
  $("#drawing").style.setProperty("--size", 1);
  const box = $("#drawing").getBBox();
  const room = Math.min(($("#picture").clientWidth - 20) / box.width, ($("#picture").clientHeight - 110) / box.height);
  Object.assign(camera, { x: box.x + box.width / 2, y: box.y + box.height / 2, scale: Math.max(Math.min(room, 1.3), 0.1) });
  look();
}

function pan(dx, dy) {
  camera.x += dx / camera.scale;
  camera.y += dy / camera.scale;
  look();
}

/** The chosen memory stays where it is on the screen. */
function zoom(factor) {
  const scale = Math.min(Math.max(camera.scale * factor, 0.05), 8);
  const fixed = chosen ?? camera;
  const moved = (axis) => fixed[axis] + ((camera[axis] - fixed[axis]) * camera.scale) / scale;
  Object.assign(camera, { x: moved("x"), y: moved("y"), scale });
  look();
}

export function setUpGraph() {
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
  new ResizeObserver(fit).observe($("#graph"));
}
