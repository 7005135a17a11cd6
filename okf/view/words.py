"""Build the index that the static page searches, and find the words to highlight in a hit of the live page.

`scripts/sources/search.js` reads the index, and splits a query as `words` does here.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from rapidfuzz.distance import OSA

from okf.format import meta
from okf.format.note import Note
from okf.search import service

_SHORTEST_MISSPELT = 5  # letters
_NAME_WEIGHT = 3
_LONGEST_WORD = 40
# Scripts in which spaces do not separate the words: Thai, Lao, Myanmar, Khmer, kana, Chinese characters and Hangul.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
# A word is anything but spaces and punctuation. That needs no Unicode tables, in which Python and a browser may differ.
_WORD = re.compile(f"[^\\s\0-/:-@\\[-`{{-\xbf\u060c\u061f\u0964\u2000-\u2bff\u3000-\u303f{_UNSPACED}]+")
_ACCENTS = re.compile("[\u0300-\u036f\u064b-\u065f]")  # Not those of kana: ガス is not カス.


def words(text: str) -> list[str]:
    """Split a text into words, in lower case and without accents.

    A script without spaces gives its single characters, and each pair of them.
    """
    if text.isascii():
        return _WORD.findall(text.lower())
    text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text))).lower()
    pieces = (
        run[at : at + size]
        for run in _UNSPACED_RUN.findall(text)
        for size in (1, 2)
        for at in range(len(run) - size + 1)
    )
    return [*_WORD.findall(text), *pieces]


def build_word_index(notes: list[Note]) -> dict[str, Any]:
    """Build the index in which each word leads to its stem, and each stem to its postings.

    The postings are pairs of numbers: how far a memory is in `notes` from the previous match, and how often it has the
    stem.
    """
    stems: dict[str, int] = {}
    places: dict[str, int] = {}  # of each word's stem; -1 for a stop word
    postings: dict[int, list[int]] = defaultdict(list)
    last: dict[int, int] = defaultdict(int)
    lengths = []
    for number, note in enumerate(notes):
        counts: dict[int, int] = defaultdict(int)
        for word, count in _word_counts(note).items():
            if word not in places:
                stem = _stem(word)
                places[word] = stems.setdefault(stem, len(stems)) if stem else -1
            counts[places[word]] += count
        for place, count in counts.items():
            postings[place] += (number - last[place], count)
            last[place] = number
        lengths.append(sum(counts.values()))
    stop_words, general = service.filler_words()
    return {
        "words": [word for word, place in places.items() if place >= 0],
        "stems": [place for place in places.values() if place >= 0],
        "postings": [postings[place] for place in range(len(stems))],
        "lengths": lengths,
        "stopWords": stop_words,
        "general": general,
    }


def _word_counts(note: Note) -> Counter[str]:
    """Count the words of a memory, with more weight for its key, title and tags.

    Its other fields count too, since a reviewer looks for work by status, author or reviewer.
    """
    fields = note.fields
    values = [str(value) for name, value in meta.leaves(fields) if not name.endswith(("hash", ".at", "syntax"))]
    counts = Counter(words("\n".join([note.body, note.attached, *values])))
    names = " ".join(
        [note.path.removeprefix("default/").removesuffix(".md"), meta.text(fields.get("title")), *meta.tags(fields)]
    )
    counts.update(words(names) * _NAME_WEIGHT)
    return counts


def _stem(word: str) -> str:
    """Return a word's stem, or "" for a stop word or one that is too long."""
    if len(word) > _LONGEST_WORD:
        return ""
    return word if _UNSPACED_RUN.match(word) else " ".join(service.significant_terms(word))


def absent_words(query: str, texts: Iterable[str]) -> list[str]:
    """List the longer words of a query that none of the texts has, and that may therefore be misspelt."""
    present = set(words(" ".join(texts)))
    long_words = (word for word in words(query) if len(word) >= _SHORTEST_MISSPELT and word.isalpha() and _stem(word))
    return [word for word in long_words if word not in present]


def matching_words(query: str, text: str, misspelt: list[str]) -> list[str]:
    """List the words of a text, as it spells them, that a query has in any form, or that are near a `misspelt` one."""
    terms = set(service.significant_terms(query))
    typed = words(query)
    prefixes = tuple(word for part in query.split() if part.endswith("*") for word in words(part)[-1:])

    def is_match(word: str) -> bool:
        folded = "".join(words(word))
        is_near = any(OSA.distance(folded, other, score_cutoff=1) <= 1 for other in misspelt)
        return is_near or folded.startswith(prefixes) or not terms.isdisjoint(service.significant_terms(word))

    unspaced = [piece for piece in typed if _UNSPACED_RUN.match(piece) and piece in text]
    pairs = [piece for piece in unspaced if len(piece) > 1]
    return [*filter(is_match, dict.fromkeys(_WORD.findall(text))), *(pairs or unspaced)]
