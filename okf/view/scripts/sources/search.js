// Search of the static page: BM25 over the index that words.py builds.

import { UNSPACED } from "../parts.js";

const RUN = new RegExp(`[${UNSPACED}]+`, "gu");
const WORD = new RegExp(`[^\\s\\0-/:-@\\[-\`{-\\xbf\\u060c\\u061f\\u0964\\u2000-\\u2bff\\u3000-\\u303f${UNSPACED}]+`, "gu");
const K1 = 1.2;
const B = 0.6;
const NEAR = 0.6; // what a word counts for that is only like the one typed
const MOST_NEAR = 30;
const SNIPPET_LENGTH = 200;

function wordsOf(query) {
  const bare = query.normalize("NFKD").replace(/[\u0300-\u036f]|[\u064b-\u065f]/g, "");
  const text = bare.normalize("NFC").toLowerCase();
  const pairs = (run) => (run.length < 2 ? [run] : [...run.slice(1)].map((_, at) => run.slice(at, at + 2)));
  return [...new Set([...(text.match(WORD) ?? []), ...(text.match(RUN) ?? []).flatMap(pairs)])];
}

/** Whether two words differ by at most `edits` letters that are added, dropped, changed or swapped. */
function isWithin(one, other, edits) {
  if (Math.abs(one.length - other.length) > edits) return false;
  let same = 0;
  while (same < one.length && one[same] === other[same]) same++;
  const [left, right] = [one.slice(same), other.slice(same)];
  if (!left || !right) return true;
  if (!edits) return false;
  const swapped = left[0] === right[1] && left[1] === right[0];
  const skips = [[1, 1], [1, 0], [0, 1], ...(swapped ? [[2, 2]] : [])];
  return skips.some(([a, b]) => isWithin(left.slice(a), right.slice(b), edits - 1));
}

/** Another form of it, a word that begins with it, or a slip of the keys. */
function isNear(typed, word) {
  if (typed.length >= 3 && word.startsWith(typed)) return true;
  if (typed.length < 4 || /\d/.test(typed)) return false;
  const root = typed.replace(/(?:ies|ied|ing|es|ed|s)$/, "");
  if (root.length >= 3 && root !== typed && word.startsWith(root) && word.length <= root.length + 3) return true;
  return typed.length > 4 && isWithin(typed, word, typed.length > 8 ? 2 : 1);
}

/** Cuts the passage of a text that has most of the words for which `isFound` holds, and lists those words. */
export function passageOf(text, isFound) {
  const pairsIn = ({ 0: run, index }) => [...run].map((_, at) => ({ 0: run.slice(at, at + 2), index: index + at }));
  const pairs = [...text.matchAll(RUN)].flatMap(pairsIn);
  const found = [...text.matchAll(WORD), ...pairs].filter(({ 0: word }) => isFound(word)).sort((a, b) => a.index - b.index);
  const within = ({ index }) => found.filter((other) => other.index >= index && other.index < index + SNIPPET_LENGTH - 50);
  const variety = (first) => new Set(within(first).map(({ 0: word }) => word.toLowerCase())).size;
  const best = found.slice(0, 40).sort((a, b) => variety(b) - variety(a))[0]?.index ?? 0;
  const start = best < 50 || text.length <= SNIPPET_LENGTH ? 0 : Math.min(text.indexOf(" ", best - 50) + 1 || best, best);
  const snippet = `${start ? "…" : ""}${text.slice(start, start + SNIPPET_LENGTH)}${start + SNIPPET_LENGTH < text.length ? "…" : ""}`;
  return { snippet, words: [...new Set(found.map(({ 0: word }) => word))] };
}

/** Returns a function from a query to the `scores` of the memories by their places, and `isFound`, which tests a word. */
export function createSearch({ words, stems, postings, lengths, stopWords, general }) {
  const stemOf = new Map(words.map((word, at) => [word, stems[at]]));
  const mean = lengths.reduce((sum, length) => sum + length, 0) / lengths.length;

  function scoresOf(typed, foundStems) {
    const isKnown = stemOf.has(typed);
    const found = isKnown ? [typed] : words.filter((word) => isNear(typed, word)).slice(0, MOST_NEAR);
    const counts = new Map();
    for (const stem of new Set(found.map((word) => stemOf.get(word)))) {
      foundStems.add(stem);
      const list = postings[stem];
      for (let at = 0, place = 0; at < list.length; at += 2) {
        place += list[at];
        counts.set(place, (counts.get(place) ?? 0) + list[at + 1]);
      }
    }
    const rarity = Math.log(1 + (lengths.length - counts.size + 0.5) / (counts.size + 0.5)) * (isKnown ? 1 : NEAR);
    const saturated = (place, count) => count / (count + K1 * (1 - B + (B * lengths[place]) / mean));
    return [...counts].map(([place, count]) => [place, rarity * saturated(place, count)]);
  }

  return (query) => {
    const typed = wordsOf(query).filter((word) => !stopWords.includes(word));
    const telling = typed.filter((word) => !general.includes(word));
    const scores = new Map();
    const foundStems = new Set();
    for (const word of [...telling, ...typed.filter((other) => general.includes(other))]) {
      const makesHits = !telling.length || telling.includes(word); // A word such as "use" only adds to a hit.
      for (const [place, score] of scoresOf(word, foundStems)) {
        if (makesHits || scores.has(place)) scores.set(place, (scores.get(place) ?? 0) + score);
      }
    }
    const folded = (word) => (/^\w+$/.test(word) ? word.toLowerCase() : wordsOf(word)[0]);
    return { scores, isFound: (word) => foundStems.has(stemOf.get(folded(word))) };
  };
}
