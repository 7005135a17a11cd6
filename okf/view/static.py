"""Write the page as one file that works offline."""

import base64
import hashlib
import json
import os
import re
import sys
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from okf.core.context import Context
from okf.curation.review import review
from okf.debug import suppress
from okf.errors import StorageError
from okf.format import meta
from okf.format.note import Note
from okf.search import service
from okf.store import files
from okf.store.store import Store
from okf.view import data

# Assembling a page, static or live

# The script's modules, each after those that it imports. They are joined, since a page may load no other file.
_FIRST_MODULES = ("dom", "state", "layout")
_LAST_MODULES = ("commands", "writes", "forms", "actions", "files", "detail", "graph", "list", "keys", "page")
_SOURCE_MODULES = {"static": ("search", "static"), "live": ("live",)}
_IMPORT_OR_EXPORT = re.compile(r"(?m)^import .*;\n|^export ")


def assemble(kind: str, values: Mapping[str, Any]) -> str:
    """Put the style, the script and some data in one HTML file whose policy lets it load nothing else.

    `kind` is `static` or `live`. Each of `values` becomes an element of JSON, which the script parses when it needs it.
    """
    style = _read_asset("page.css")
    names = (*_FIRST_MODULES, *_SOURCE_MODULES[kind], *_LAST_MODULES)
    modules = "\n".join(_read_asset(f"scripts/{name}.js") for name in names)
    script = _IMPORT_OR_EXPORT.sub("", modules) + "\nstart(source);\n"
    connections = "'self'" if kind == "live" else "'none'"
    policy = (
        f"default-src 'none'; script-src {_policy_hash(script)}; style-src {_policy_hash(style)}; img-src data:; "
        f"connect-src {connections}; base-uri 'none'; form-action 'none'"
    )
    elements = "\n".join(
        f'<script id="{name}" type="application/json">{_json_for_html(value)}</script>'
        for name, value in values.items()
    )
    return _read_asset("page.html").format(policy=policy, style=style, script=script, data=elements)


def _json_for_html(value: Any) -> str:
    """Encode a value as JSON that can neither close its `<script>` element nor open a comment."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode(errors="backslashreplace").decode()
    return text.replace("</", "<\\/").replace("<!--", "\\u003c!--")


def _read_asset(name: str) -> str:
    return resources.files("okf.view").joinpath(name).read_text(encoding="utf-8")


def _policy_hash(text: str) -> str:
    """Return the hash by which a content security policy allows an inline script or style."""
    digest = hashlib.sha256(text.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"


# The index that the static page searches. `scripts/search.js` reads it, and splits a query as `words` does here.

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


# Building and saving the static page

_CHUNK = 100  # memories whose details are parsed together
_LARGEST_FILE = 2 * 2**20  # bytes
_MAX_EMBEDDED = 20 * 2**20  # bytes of all files together


def build(context: Context, namespace: str | None) -> str:
    """Build the page for one namespace, or for all. Nothing is written, and no retrieval is counted."""
    store = context.store
    progress = context.search.progress
    with context.search.snapshot() as snapshot:
        data.require_namespace(snapshot, namespace)
        describer = data.Describer(snapshot, store, namespace)
        notes = snapshot.find(describer.selection)
        steps = 3 * len(notes) + 1  # The review and the index each take about as long as the details.
        elements: dict[str, Any] = {}
        for first in range(0, len(notes), _CHUNK):
            progress("Writing the page", first, steps)
            elements[f"details-{first // _CHUNK}"] = list(map(describer.detail, notes[first : first + _CHUNK]))
        rows = describer.rows(notes)
        places = {note.path: place for place, note in enumerate(notes)}
        edges = [edge for edge in snapshot.edges() if edge.source in places and edge.target in places]
    report = review(context, namespace, sys.maxsize, suggestions=True, with_links=False)
    progress("Writing the page", 2 * len(notes), steps)
    elements["index"] = build_word_index(notes)
    elements["files"] = _embedded_files(store, sorted(describer.files))
    elements["data"] = {
        "name": data.page_title(store, namespace),
        "built": meta.format_time(store.clock()),
        "chunk": _CHUNK,
        "memories": rows,
        "links": [[places[edge.source], places[edge.target], edge.type] for edge in edges],
        "findings": data.findings(report.sections),
        "warnings": data.without_paths([*snapshot.warnings, *report.warnings], store),
    }
    progress("Writing the page", steps, steps)
    return assemble("static", elements)


def _embedded_files(store: Store, paths: list[str]) -> dict[str, str]:
    """Return the files that fit in the page, in base64. The page says of any other that it is too large."""
    found = {}
    room = _MAX_EMBEDDED
    for path in paths:
        with suppress(StorageError, OSError):
            info = files.stat_inside(store.folder, path)
            if info and info.st_size <= min(_LARGEST_FILE, room):
                room -= info.st_size
                found[path] = base64.b64encode(store.read_exact(path) or b"").decode()
    return found


def save(context: Context, path: str | os.PathLike[str] | None, namespace: str | None) -> Path:
    """Write the page and return its path. By default it goes to the cache folder, where only its owner can read it."""
    html = build(context, namespace).encode()
    target = Path(os.path.abspath(path)) if path else context.store.cache / "view.html"
    with files.explained("write", target):
        if not path:
            files.make_private_folder(target.parent)
        files.write(target, html, private=not path)
    return target
