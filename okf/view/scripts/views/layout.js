// Where the graph's nodes go.

const LINK_LENGTH = 110;
const REPULSION = 420;
const GRAVITY = 0.05;
const COOLING = 0.97;
const ROW = 26; // pixels
const TIGHT_ROW = 21;
const NARROWEST_COLUMN = 180;
const LETTER_WIDTH = 7.5;

/** A force layout, for at most some hundred nodes. Keys that sort together start together. */
export function spread(nodes, edges) {
  const side = Math.ceil(Math.sqrt(nodes.length));
  nodes.forEach((node, at) => {
    const [x, y] = [(at % side) - side / 2, at / side - side / 2];
    Object.assign(node, { x: x * LINK_LENGTH, y: y * LINK_LENGTH, vx: 0, vy: 0 });
  });
  for (let heat = 1; heat > 0.01; heat *= COOLING) {
    for (const [one, other] of edges) attract(one, other, heat);
    for (const node of nodes) {
      for (const other of nodes) repel(node, other, heat);
      node.vx = (node.vx - node.x * GRAVITY * heat) * 0.6;
      node.vy = (node.vy - node.y * GRAVITY * heat) * 0.6;
      node.x += node.vx;
      node.y += node.vy;
    }
  }
}

function attract(one, other, heat) {
  const [dx, dy] = [other.x - one.x, other.y - one.y];
  const pull = ((1 - LINK_LENGTH / (Math.hypot(dx, dy) || 1)) * heat) / (2 * Math.max(one.degree, other.degree));
  one.vx += dx * pull;
  one.vy += dy * pull;
  other.vx -= dx * pull;
  other.vy -= dy * pull;
}

function repel(node, other, heat) {
  const [dx, dy] = [node.x - other.x, node.y - other.y];
  const force = (REPULSION * heat) / Math.max(dx * dx + dy * dy, 100);
  node.vx += dx * force;
  node.vy += dy * force;
}

/** Puts a memory's neighbours in columns, so that no label covers another. A narrow panel has room for one side only. */
export function around(centre, incoming, outgoing, { width, height }) {
  const isWide = width > 640;
  const columns = isWide ? [[incoming, -1], [outgoing, 1]] : [[[...outgoing, ...incoming], 1]];
  const tallest = Math.max(...columns.map(([nodes]) => nodes.length));
  if (tallest * ROW > height - 110) return inGrid(centre, [incoming, outgoing], width);
  Object.assign(centre, isWide ? { x: 0, y: 0 } : { x: 60 - width / 2, y: (-ROW * (tallest + 1)) / 2, side: 1 });
  for (const [nodes, side] of columns) {
    const x = isWide ? side * 130 : centre.x + 70;
    nodes.forEach((node, at) => Object.assign(node, { x, y: ROW * (at - (nodes.length - 1) / 2), side }));
  }
}

/** Puts many neighbours under a memory, in as many columns as fit. Only the first of each column gets an edge. */
function inGrid(centre, groups, width) {
  const count = Math.max(Math.floor(width / NARROWEST_COLUMN), 2);
  const columnWidth = width / count;
  const filled = groups.filter((nodes) => nodes.length);
  let rows = Math.ceil(groups.flat().length / count);
  while (filled.reduce((sum, nodes) => sum + Math.ceil(nodes.length / rows), 0) > count) rows++;
  let column = -1;
  for (const nodes of filled) {
    nodes.forEach((node, at) => {
      if (at % rows === 0) column++;
      const place = { x: column * columnWidth, y: 60 + (at % rows) * TIGHT_ROW, side: 1 };
      Object.assign(node, place, { isBelowAnother: at % rows > 0, length: Math.floor((columnWidth - 30) / LETTER_WIDTH) });
    });
  }
  Object.assign(centre, { x: (column * columnWidth) / 2, y: 0, side: 1 });
}
