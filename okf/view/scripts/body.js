// A memory's rendered text: its callouts, its embedded notes, and the places that links and searches lead to.

import { h, hash } from "./dom.js";
import { highlighted } from "./parts.js";
import { state } from "./state.js";

const HEADINGS = "h1, h2, h3, h4, h5, h6";
const DEEPEST_EMBED = 3;
const MOST_EMBEDS = 60; // in one memory, at all depths
// The kinds of callout in Obsidian and on GitHub, by the look that they share. Any other looks like a note.
const CALLOUTS = {
  summary: ["abstract", "summary", "tldr"],
  tip: ["tip", "hint"],
  important: ["important"],
  success: ["success", "check", "done"],
  question: ["question", "help", "faq"],
  warning: ["warning", "attention"],
  failure: ["failure", "fail", "missing"],
  danger: ["danger", "error", "bug", "caution"],
  example: ["example"],
  quote: ["quote", "cite"],
};

const plainName = (text) => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
const ownParts = (body, selector) => [...body.querySelectorAll(selector)].filter((part) => part.closest(".body, .embedded") === body);

/** Makes the element for a memory's text, with the `words` of a search highlighted. */
export async function textOf(memory, words) {
  const body = parsedText(memory, "body");
  await fillEmbeds(body, [memory.id], { left: MOST_EMBEDS });
  const texts = document.createTreeWalker(body, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (words?.length && texts.nextNode()) nodes.push(texts.currentNode);
  for (const node of nodes) {
    const parts = highlighted(node.data, words);
    for (const part of parts) part.classList?.add("hit");
    node.replaceWith(...parts);
  }
  return body;
}

function parsedText(memory, className) {
  const body = h("div", { className, innerHTML: memory.html }); // The only markup in the data: see markup.py.
  for (const anchor of body.querySelectorAll("a[data-m], a[data-heading]")) {
    const { m = memory.id, heading } = anchor.dataset;
    Object.assign(anchor, { href: hash(heading ? { m, heading } : { m }), memoryId: m });
  }
  body.querySelectorAll("blockquote").forEach(makeCallout);
  body.querySelectorAll("p, li").forEach(takeBlockId);
  return body;
}

/** Turns a quotation that starts like `[!warning]- Title` into a callout. A sign after the bracket makes it fold. */
function makeCallout(quotation) {
  const first = quotation.firstElementChild;
  const opening = first?.matches("p") && first.firstChild?.data?.match(/^\[!([\w-]+)(?:\|[^\]]*)?\]([+-]?) */);
  if (!opening) return;
  const [written, type, fold] = opening;
  first.firstChild.deleteData(0, written.length);
  const title = h(fold ? "summary" : "div", { className: "callout-title" });
  while (first.firstChild && !first.firstChild.data?.startsWith("\n")) {
    const end = first.firstChild.data?.indexOf("\n") ?? -1;
    if (end > 0) first.firstChild.splitText(end);
    title.append(first.firstChild);
  }
  if (!title.textContent && !title.children.length) title.append(type[0].toUpperCase() + type.slice(1).toLowerCase());
  if (!first.firstChild) first.remove();
  const look = Object.keys(CALLOUTS).find((name) => CALLOUTS[name].includes(type.toLowerCase())) ?? "note";
  const properties = { className: `callout ${look}`, dir: "auto", open: fold === "+" };
  quotation.replaceWith(h(fold ? "details" : "div", properties, title, [...quotation.childNodes]));
}

/** Moves the `^id` at the end of a block into an attribute. One that stands alone names the block before it. */
function takeBlockId(block) {
  const last = [...block.childNodes].findLast((node) => !node.matches?.("ul, ol") && node.textContent.trim());
  const found = last?.data?.match(/(?:^|\s)\^([A-Za-z0-9-]+)\s*$/);
  if (!found) return;
  last.deleteData(found.index, last.length);
  const isAlone = !block.textContent.trim() && !block.children.length && block.previousElementSibling;
  (isAlone || block).dataset.block = found[1];
  if (isAlone) block.remove();
}

/** Puts the text of each embedded note, section or block beside its link. `above` are the embeds that led here. */
async function fillEmbeds(body, above, budget) {
  if (above.length > DEEPEST_EMBED) return;
  for (const link of body.querySelectorAll("a[data-embed][href^='#']")) {
    const { heading } = link.dataset;
    const name = heading ? `${link.memoryId}#${heading}` : link.memoryId;
    const memory = !above.includes(name) && budget.left-- > 0 && (await state.source.memory({ id: link.memoryId }));
    const text = memory && parsedText(memory, "embedded");
    const place = text && heading && findPlace(text, heading);
    if (!text || (heading && !place)) continue;
    if (place) text.replaceChildren(...partAt(place));
    await fillEmbeds(text, [...above, name], budget);
    const frame = h("div", { className: "embed" });
    link.replaceWith(frame);
    frame.append(link, text);
  }
}

/** Returns a block, or a heading with all that stands under it. */
function partAt(place) {
  if (place.matches("li")) return [h(place.parentElement.tagName, {}, place)];
  const parts = [place];
  const endsSection = (next) => next.matches(HEADINGS) && next.tagName <= place.tagName;
  for (let next = place.nextElementSibling; place.matches(HEADINGS) && next && !endsSection(next); next = next.nextElementSibling) {
    parts.push(next);
  }
  return parts;
}

/** Finds what follows a link's `#`: a block, a footnote, a heading as GitHub names it, or a path of headings. */
function findPlace(body, name) {
  const marked = ownParts(body, "[id], [data-block]").find((part) => part.id === name || `^${part.dataset.block}` === name);
  if (marked) return marked;
  const headings = ownParts(body, HEADINGS);
  const counts = new Map();
  const slugs = headings.map(({ textContent }) => {
    const slug = textContent.toLowerCase().replace(/[^\p{L}\p{M}\p{N}_ -]/gu, "").replaceAll(" ", "-");
    const count = counts.get(slug) ?? 0;
    counts.set(slug, count + 1);
    return count ? `${slug}-${count}` : slug;
  });
  const after = (start, title) => headings.findIndex((one, at) => at > start && plainName(one.textContent) === plainName(title));
  const byPath = name.split("#").reduce(after, -1);
  return headings[slugs.indexOf(name)] ?? headings[after(-1, name)] ?? headings[byPath];
}

function reveal(place, block) {
  for (let fold = place.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  place.scrollIntoView({ block });
}

/** Scrolls to the place that a link names, and moves the focus there so that Tab goes on from it. */
export function goToPlace(name) {
  const body = document.querySelector(".body");
  const place = body && findPlace(body, name);
  if (!place) return;
  reveal(place, place.matches(HEADINGS) ? "start" : "center");
  if (!place.matches("a[href]")) place.tabIndex = -1;
  place.focus({ preventScroll: true });
}

/** Scrolls to the passage that a search found, if it is out of sight. That is the one most like the hit's snippet. */
export function goToAnswer(snippet) {
  const wordsIn = (text) => text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];
  const pairsOf = (text) => wordsIn(text).flatMap((word, at, all) => [word, `${all[at - 1]} ${word}`]);
  const wanted = new Set(pairsOf(snippet));
  const score = (block) => new Set(pairsOf(block.textContent).filter((pair) => wanted.has(pair))).size;
  const marks = [...document.querySelectorAll(".body .hit")];
  const blockOf = (mark) => mark.closest(`p, li, tr, pre, summary, ${HEADINGS}, div`);
  const blocks = [...new Set(marks.length ? marks.map(blockOf) : document.querySelectorAll(".body :is(p, li, tr, pre)"))];
  const [best] = blocks.map((block) => [block, score(block)]).sort((a, b) => b[1] - a[1])[0] ?? [];
  const place = best?.querySelector(".hit") ?? best;
  const isInSight = place?.checkVisibility() && place.getBoundingClientRect().bottom < 0.75 * innerHeight;
  if (place && !isInSight) reveal(place, "center");
}
