"""Analyse a note into what the index holds of it: its passages, its terms, and the facets that filters match."""

import hashlib
import json
import math
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, filterfalse
from operator import attrgetter
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from okf.format import anchors, content, markdown, meta, ownership, schema, trust
from okf.format.links import StatedLink, last_name, stated_links
from okf.format.note import Note
from okf.format.text import lazy_pattern, nfc
from okf.search import languages
from okf.search.analysis import chunks_in, is_form
from okf.search.languages import STOP_WORDS
from okf.store.keys import Ref

# Passages

PASSAGE_SIZE = 500  # characters
_MAX_HEADING = 120

_BREAKS = [re.compile(rf"(?s:.*){pattern}") for pattern in (r"\n", r"[.!?;]\s", "[。！？；]", r"\s", r"\W")]


class Passage(NamedTuple):
    """A span of a note's searchable text, and the heading above it."""

    start: int
    end: int
    heading: str


def split_passages(body: str) -> list[Passage]:
    """Split a body into one or more passages. A heading starts a new one, and short paragraphs share one."""
    passages: list[Passage] = []
    heading = ""
    follows_heading = False
    for start, end, title, _ in markdown.paragraphs(body):
        if title is not None:
            heading = title[:_MAX_HEADING]
        fits_in_last = passages and title is None and end - passages[-1].start <= PASSAGE_SIZE
        if fits_in_last or follows_heading:
            start = passages.pop().start
        passages += [Passage(*span, heading) for span in _split_long_block(body, start, end)]
        follows_heading = title is not None
    return passages or [Passage(0, 0, "")]


def _split_long_block(body: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yield the spans of a block's passages.

    It is cut at a line end if possible, else at a sentence, else at a word.
    """
    while end - start > PASSAGE_SIZE * 1.5:
        breaks = (pattern.match(body, start + PASSAGE_SIZE // 2, start + PASSAGE_SIZE) for pattern in _BREAKS)
        cut = next((found.end() for found in breaks if found), start + PASSAGE_SIZE)
        yield start, cut
        start = cut
    yield start, end


# Terms and facets

_INLINE_DATA = lazy_pattern(r"(?<=data:)[\w/+.;=-]{0,100}?;base64,[\w+/=-]+")
LARGE_NOTE = 500_000  # characters; a watcher indexes such a note without holding up searches
_MOST_SAMPLED = 200  # passages of a note, for its languages
_MOST_LANGUAGES = 5
_LONGEST_CACHED = 40  # characters of a value. Most short ones recur.
_DEEPEST_TAG = 10
_YAML_KEY = lazy_pattern(r"^[\s-]*[\w-]+:( |$)")


def facet(name: str, value: Any) -> int:
    """Return a 64-bit hash of `name = value`, ignoring the value's case. Names that are not fields start with `@`."""
    text = value if isinstance(value, str) else json.dumps(value)
    return _facet(name, text) if len(text) > _LONGEST_CACHED else _cached_facet(name, text)


def _facet(name: str, text: str) -> int:
    """Hash a facet, bypassing the cache."""
    return digest(f"{name}\0{nfc(text).strip().casefold()}")


_cached_facet = lru_cache(maxsize=1_000)(_facet)


def namespace_facet(namespace: str) -> int:
    """Return a namespace's facet.

    The name is put in hexadecimal, since a facet ignores case and a namespace does not.
    """
    return facet("@namespace", namespace.encode().hex())


def digest(text: str) -> int:
    """Return a signed 64-bit hash of a text."""
    data = text.encode(errors="replace")  # A filter's value, or an escape in YAML or JSON, may be a lone surrogate.
    hashed = hashlib.blake2b(data, digest_size=8).digest()
    return int.from_bytes(hashed, "little", signed=True)


def names(note: Note) -> list[str]:
    """Return a note's key, title and tags."""
    return [Ref.of(note.path).key, meta.text(note.fields.get("title")), *meta.tags(note.fields)]


def embedding_text(note: Note, text: str, passage: Passage) -> str:
    """Return the text to embed for a passage of `text`. The key is left out, so that a rename needs no new vectors."""
    title = meta.text(note.fields.get("title"))
    description = meta.text(note.fields.get("description")) if passage.start == 0 else ""
    body = text[passage.start : passage.end]
    heading = "" if passage.heading in body else passage.heading
    joined = "\n".join(filter(None, (title[:200], description[:300], heading, body)))
    # An escape in YAML or JSON may be a lone surrogate, which a tokenizer refuses.
    encodable = joined.encode(errors="replace").decode()
    return encodable.strip() or Ref.of(note.path).key


def details(note: Note) -> list[str]:
    """Return the searchable values of the frontmatter other than the `names`, with the description first."""
    values = [meta.text(note.fields.get("description"))]
    values += [str(value) for name, value in meta.leaves(note.fields) if _is_searched(name, value)]
    values += [_YAML_KEY.sub("", line) for line in note.unparsed.splitlines()]
    return [value for value in dict.fromkeys(values) if value]


def _is_searched(dotted_name: str, value: Any) -> bool:
    """Tell whether a value in the frontmatter is searched. Booleans, the default type and some fields are not."""
    name, _, rest = dotted_name.partition(".")
    definition = schema.of(name)
    if not definition.is_searched or rest.partition(".")[0] in definition.unsearched_keys:
        return False
    is_default_type = dotted_name == "type" and value == meta.DEFAULT_TYPE
    return not is_default_type and not isinstance(value, bool)


def searchable_body(note: Note) -> str:
    """Return the body and the text of the attachments.

    For dict content, the body is its values without JSON's syntax.
    """
    value = content.from_body(note.fields, note.body)
    if isinstance(value, str):
        return _without_inline_data(value + note.attached)
    lines = [f"{name}: {leaf}" if name else str(leaf) for name, leaf in meta.leaves(value)]
    return _without_inline_data(("\n".join(lines) or note.body) + note.attached)


def _without_inline_data(text: str) -> str:
    """Remove the base64 of `data:` URLs, in which nearly every short word would match."""
    return _INLINE_DATA.sub("", text) if ";base64," in text else text


@dataclass(slots=True)
class Entry:
    """A note, analysed. Positions count from the note's start: first its names, then its details, then its passages."""

    note: Note
    signature: int
    modified: float
    text: str = ""
    terms: list[str] = field(default_factory=list)
    positions: "array[int]" = field(default_factory=lambda: array("I"))
    words: set[str] = field(default_factory=set)
    passages: list[Passage] = field(default_factory=list)
    links: list[StatedLink] = field(default_factory=list)
    passage_starts: list[int] = field(default_factory=list)
    length: int = 0
    details_start: int = 0
    named_terms: int = 0  # how many of `terms` are of its names
    codes: tuple[str, ...] = ()  # of the languages that were detected
    has_forms: bool = False  # among its terms
    foreign: float = 0.0  # the share of its text that is not in English

    def __post_init__(self) -> None:
        self.text = searchable_body(self.note)
        self.passages = split_passages(self.text)
        self._detect_languages()
        for name in names(self.note):
            self._add_text(name, gap=1)
        self.details_start = self.length
        self.named_terms = len(self.terms)
        for value in details(self.note):
            self._add_text(value, gap=1)
        self.links = stated_links(self.note.fields, self.note.body)
        for passage in self.passages:
            self.passage_starts.append(self.length)
            self._add_text(self.text[passage.start : passage.end], gap=0)
        self.length += 1  # a gap before the next note

    def _detect_languages(self) -> None:
        """Set `codes` and `foreign`, passage by passage, since a note may mix languages.

        A title is too short to judge alone, so it joins the first passage.
        """
        step = len(self.passages) // _MOST_SAMPLED + 1
        texts = [self.text[passage.start : passage.end] for passage in self.passages[::step]]
        texts[0] = f"{meta.text(self.note.fields.get('title'))[:200]}\n{texts[0]}"
        detected = [languages.detect(text) for text in texts]
        counts = Counter(code for one in detected for code in one.codes)
        self.codes = tuple(sorted(code for code, _ in counts.most_common(_MOST_LANGUAGES)))
        self.foreign = sum(one.foreign for one in detected) / len(detected)

    def _add_text(self, text: str, gap: int) -> None:
        """Add a text's terms, and then `gap` empty positions. A gap keeps a phrase from matching across two values."""
        chunks = chunks_in(self.codes).of(text.split())
        at = self.length
        for terms, extras, _, forms in chunks:
            if extras or forms:
                self.has_forms |= bool(forms)
                for offset, term in extras + forms:
                    self.terms.append(term)
                    self.positions.append(at + offset)
            at += len(terms)
        self.terms += chain.from_iterable(map(attrgetter("terms"), chunks))
        self.positions.extend(range(self.length, at))
        self.words.update(chain.from_iterable(map(attrgetter("words"), chunks)))
        self.length = at + gap

    def norm(self) -> float:
        """Return the length of the note's vector of `log(1 + count)` for each term, without stop words."""
        counts = Counter(self.terms)
        counts.update(self.terms[: self.named_terms])  # Names count twice.
        significant = counts.keys() - STOP_WORDS
        sizes = Counter(map(counts.__getitem__, filterfalse(is_form, significant) if self.has_forms else significant))
        return math.sqrt(math.fsum(terms * math.log1p(count) ** 2 for count, terms in sizes.items()))

    def facets(self) -> Iterator[int]:
        """Yield the facets by which filters and selections find the note."""
        fields = self.note.fields
        for name, value in meta.leaves(fields):
            yield facet(name, value)
        yield namespace_facet(Ref.of(self.note.path).namespace)
        for tag in meta.tags(fields):  # A tag covers those nested under it.
            parts = tag.split("/")[:_DEEPEST_TAG]
            yield from (facet("@tag", "/".join(parts[:depth])) for depth in range(1, len(parts)))
            yield facet("@tag", tag)
        yield from (facet("@language", code) for code in self.codes)
        yield facet("@type", meta.concept_type(fields))
        yield from (facet("@folder", folder) for folder in self.note.path.split("/")[1:-1])
        yield facet("@status", meta.status(fields))
        yield facet("@trust", trust.assess(self.note.path, fields, self.note.body)[0])
        yield from (facet("@text", text) for text in content.wordings_of_memory(self.note.body))
        yield facet("@owner", ownership.owner_of(self.note.path, fields))
        if ownership.is_private(self.note.path, fields):
            yield facet("@private", True)
        for anchor in anchors.of(fields):
            path = PurePosixPath(anchor.path)
            yield from (facet("@about", str(part)) for part in (path, *path.parents))
            yield facet("@about", str(anchor))
        if fields.get(schema.CHECKS):
            yield facet("@checks", True)
        if fields.get(schema.DISPUTES):
            yield facet("@disputed", True)
        yield from (facet("@wikilink", last_name(link.target)) for link in self.links if link.kind == "wiki")
        if self.links:
            yield facet("@links", True)
        if fields.get("superseded_by") and meta.status(fields) == "deprecated":
            yield facet("@superseded", True)
        if meta.is_bare_entity(fields, self.note.body):
            yield facet("@bare_entity", True)
        if self.note.problems:
            yield facet("@problems", True)


class ParsedNote(NamedTuple):
    """A note that is ready for analysis, with the signature and the time of its file."""

    note: Note
    signature: int
    modified: float

    @property
    def is_large(self) -> bool:
        """Tell whether analysing the note would hold up searches."""
        return len(self.note.body) + len(self.note.attached) >= LARGE_NOTE

    def analysed(self) -> Entry:
        return Entry(self.note, self.signature, self.modified)
