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

# Put the style, the script and any data in one file that can load nothing else.

# Modules, each after those that it imports. They are joined, since a page from a file may load no other.
_FIRST = ("dom", "state", "layout")
_LAST = ("commands", "writes", "forms", "actions", "files", "detail", "graph", "list", "keys", "page")
_SOURCES = {"static": ("search", "static"), "live": ("live",)}
_IMPORT_OR_EXPORT = re.compile(r"(?m)^import .*;\n|^export ")


def assemble(kind: str, data: Mapping[str, Any]) -> str:
    """`kind` is `static` or `live`. Each item of `data` is an element that the script parses when it needs it."""
    style = _asset("page.css")
    script = _IMPORT_OR_EXPORT.sub(
        "", "\n".join(_asset(f"scripts/{name}.js") for name in (*_FIRST, *_SOURCES[kind], *_LAST))
    )
    script += "\nstart(source);\n"
    connections = "'self'" if kind == "live" else "'none'"
    policy = (
        f"default-src 'none'; script-src {_hashed(script)}; style-src {_hashed(style)}; img-src data:; "
        f"connect-src {connections}; base-uri 'none'; form-action 'none'"
    )
    elements = "\n".join(
        f'<script id="{name}" type="application/json">{_inert(value)}</script>' for name, value in data.items()
    )
    return _asset("page.html").format(policy=policy, style=style, script=script, data=elements)


def _inert(value: Any) -> str:
    """It can neither close its element nor open a comment."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode(errors="backslashreplace").decode()
    return text.replace("</", "<\\/").replace("<!--", "\\u003c!--")


def _asset(name: str) -> str:
    return resources.files("okf.view").joinpath(name).read_text(encoding="utf-8")


def _hashed(text: str) -> str:
    digest = hashlib.sha256(text.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"


# The index that the static page searches. `scripts/search.js` reads it, and splits a query as `words` does here.

_NAME_WEIGHT = 3
_LONGEST_WORD = 40
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_RUN = re.compile(f"[{_UNSPACED}]+")
# All but spaces and punctuation, so that it needs no tables on which Python and a browser could disagree.
_WORD = re.compile(f"[^\\s\0-/:-@\\[-`{{-\xbf\u060c\u061f\u0964\u2000-\u2bff\u3000-\u303f{_UNSPACED}]+")
_ACCENTS = re.compile("[\u0300-\u036f\u064b-\u065f]")  # Not those of kana: ガス is not カス.


def words(text: str) -> list[str]:
    """A script without spaces gives its single characters, and each pair of them."""
    if text.isascii():
        return _WORD.findall(text.lower())
    text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text))).lower()
    pieces = (run[at : at + size] for run in _RUN.findall(text) for size in (1, 2) for at in range(len(run) - size + 1))
    return [*_WORD.findall(text), *pieces]


def build_word_index(notes: list[Note]) -> dict[str, Any]:
    """Each word leads to its stem's postings: pairs of the gap to the last memory's place, and a count."""
    stems: dict[str, int] = {}
    places: dict[str, int] = {}  # of each word's stem; -1 for a stop word
    postings: dict[int, list[int]] = defaultdict(list)
    last: dict[int, int] = defaultdict(int)
    lengths = []
    for number, note in enumerate(notes):
        counts: dict[int, int] = defaultdict(int)
        for word, count in _counted(note).items():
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


def _counted(note: Note) -> Counter[str]:
    """Also its status, authors and reviewers, by which a reviewer looks for work."""
    fields = note.fields
    values = [str(value) for name, value in meta.leaves(fields) if not name.endswith(("hash", ".at", "syntax"))]
    counts = Counter(words("\n".join([note.body, note.attached, *values])))
    names = " ".join(
        [note.path.removeprefix("default/").removesuffix(".md"), meta.text(fields.get("title")), *meta.tags(fields)]
    )
    counts.update(words(names) * _NAME_WEIGHT)
    return counts


def _stem(word: str) -> str:
    if len(word) > _LONGEST_WORD:
        return ""
    return word if _RUN.match(word) else " ".join(service.telling_terms(word))


# The page as one file that works offline.

_CHUNK = 100  # memories whose details are parsed together
_LARGEST_FILE = 2 * 2**20
_ALL_FILES = 20 * 2**20


def build(context: Context, namespace: str | None) -> str:
    """The page for one namespace, or for all. Nothing is written, and no retrieval is counted."""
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
    elements["files"] = _embedded(store, sorted(describer.files))
    elements["data"] = {
        "name": data.name(store, namespace),
        "built": meta.format_time(store.clock()),
        "chunk": _CHUNK,
        "memories": rows,
        "links": [[places[edge.source], places[edge.target], edge.type] for edge in edges],
        "findings": data.findings(report.sections),
        "warnings": data.without_paths([*snapshot.warnings, *report.warnings], store),
    }
    progress("Writing the page", steps, steps)
    return assemble("static", elements)


def _embedded(store: Store, paths: list[str]) -> dict[str, str]:
    """In base64. The page says of any other that it is too large."""
    found = {}
    room = _ALL_FILES
    for path in paths:
        with suppress(StorageError, OSError):
            info = files.stat_inside(store.folder, path)
            if info and info.st_size <= min(_LARGEST_FILE, room):
                room -= info.st_size
                found[path] = base64.b64encode(store.read_exact(path) or b"").decode()
    return found


def save(context: Context, path: str | os.PathLike[str] | None, namespace: str | None) -> Path:
    """Without a path, the page goes to the cache folder, where only its owner can read it."""
    html = build(context, namespace).encode()
    target = Path(os.path.abspath(path)) if path else context.store.cache / "view.html"
    with files.explained("write", target):
        if not path:
            files.make_private_folder(target.parent)
        files.write(target, html, private=not path)
    return target
