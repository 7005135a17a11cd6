"""The live page's data, and the decisions that a person makes on it."""

import json
import sys
import threading
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from okf import call
from okf.core import change as changes
from okf.core.change import Change, apply, revise
from okf.core.context import Context
from okf.curation import drift, move, review, verify
from okf.errors import Conflict, InvalidInput, NotFound
from okf.format import anchors, content, meta, schema
from okf.format.document import Document
from okf.format.note import Note
from okf.search import service
from okf.search.freshness import Freshness
from okf.search.snapshot import Snapshot
from okf.search.values import MAX_HITS, Request, Selection
from okf.store.keys import Ref, is_inside, is_memory
from okf.types import Content, Filters
from okf.view import data, static
from okf.view.data import ref_of

# What a reviewer can do on the live page, and undoing it.

_REPAIRS = {"verify": "keep", "correct": "correct", "retire": "retire"}
_SIGNING = ("approve", "verify", "correct")


class Undo(NamedTuple):
    """The files of one decision. None stands for an absent one."""

    before: dict[str, bytes | None]
    after: dict[str, bytes | None]


def decide(context: Context, request: Mapping[str, Any], namespace: str | None) -> Undo:
    """`request` has the `action`, the memory's `id` and the `revision` that was read, and whatever was typed."""
    action = request.get("action")
    if action == "dismiss":
        review.dismiss(context, meta.text(request.get("finding")), namespace)
    else:
        _act_on_memory(context, str(action), ref_of(request.get("id")), request)
    (made,) = changes.made()  # Each action is one change, or undoing it would be partial.
    files = made.files
    return Undo({path: files.seen[path] for path in files.wanted}, dict(files.wanted))


def _act_on_memory(context: Context, action: str, ref: Ref, request: Mapping[str, Any]) -> None:
    revision = meta.text(request.get("revision"))
    if not revision:
        raise InvalidInput("Give the revision that was read.")
    text = _typed(context, ref, request.get("text"))
    reason = meta.text(request.get("reason"))
    if action in _SIGNING:
        _require_same_code(context, ref, request.get("code", []))
    if action == "approve":
        revise(context, ref, revision, lambda change: verify.approve(change, ref, text))
    elif action == "reject":
        revise(context, ref, revision, lambda change: verify.reject(change, ref, reason))
    elif action == "merge":
        others = {ref_of(id).name_from(ref.namespace): read for id, read in meta.mapping(request.get("others")).items()}
        move.merge(context, ref, list(others), text or "", revisions=others | {ref.key: revision}, delete=False)
    elif action in _REPAIRS:
        checks = request.get("checks")
        repair = {
            "key": ref.key,
            "action": _REPAIRS[action],
            "if_revision": revision,
            "content": text,
            "reason": reason,
            "about": request.get("about"),
            "checks": None if checks is None else [content.from_json(line) for line in meta.texts(checks)],
        }
        verify.repair(context, [repair], ref.namespace, request.get("stale_after") or None)
    else:
        raise InvalidInput(f"Unknown action {action!r:.40}.")


def _require_same_code(context: Context, ref: Ref, shown: object) -> None:
    """Refuse if the memory's code is not as it was shown, since a signature covers the code too."""
    note = Note.parse(ref.path, context.store.require(ref)[1])
    if shown != review.code_state(context.store, note):
        raise Conflict("The code has changed since you read it, so nothing was saved. Read the new change.")


def _typed(context: Context, ref: Ref, text: object) -> Content | None:
    if not isinstance(text, str):
        return None
    if not text.strip():
        raise InvalidInput("The text is empty. Type it, or retire the memory.")
    is_json = Document.parse(context.store.require(ref)[1]).fields.get(schema.CONTENT) == "json"
    return content.from_json(text) if is_json else text


def undo(context: Context, done: Undo) -> None:
    def plan(change: Change) -> None:
        for path, earlier in done.before.items():
            if change.files.read(path) != done.after[path]:
                name = Ref.of(path) if is_memory(path) else path
                raise Conflict(f"{name} has changed since, so nothing was undone. `okf history` has its versions.")
            change.files.write(path, earlier)

    apply(context, plan)


# The live page's questions and decisions. `scripts/live.js` asks them, through `server/page.py`.

_PAGE = 200  # rows
_MOST_NODES = 150
_MOST_UNDONE = 100
_REVIEW_SHARE = 0.1  # of the time that reviews may take while the vault stands still


@dataclass(frozen=True)
class Answer:
    value: Any
    warnings: list[str] = field(default_factory=list)


@call.public
class Board:
    def __init__(self, context: Context, namespace: str | None) -> None:
        self._context = context
        self._store = context.store
        self._namespace = namespace
        self._version = 0
        self._undos: dict[int, Undo] = {}
        self._lock = threading.Lock()
        self._reviewing = threading.Lock()
        self._reviews: dict[bool, tuple[int, float, list[dict[str, Any]]]] = {}  # with its version, and its expiry
        self._people: set[str] = set()
        with context.search.snapshot() as snapshot:
            data.require_namespace(snapshot, namespace)

    def html(self) -> str:
        return static.assemble("live", {})

    def changed(self) -> None:
        """Call it whenever the files change."""
        with self._lock:
            self._version += 1

    def version(self, request: Mapping[str, Any]) -> Answer:
        return Answer(self._version)

    def overview(self, request: Mapping[str, Any]) -> Answer:
        """It reads every memory, so the page asks for it after it has shown the first."""
        with self._context.search.snapshot() as snapshot:
            paths = snapshot.paths(self._describer(snapshot).selection)
        options: dict[str, set[str]] = {"namespace": set(), "type": set(), "tag": set(), "status": set()}
        people: set[str] = set()
        for first in range(0, len(paths), _PAGE):
            with self._context.search.snapshot(freshness=Freshness.MAY_LAG) as snapshot:  # Searches go on in between.
                notes = list(filter(None, map(snapshot.note, paths[first : first + _PAGE])))
            for note in notes:
                options["namespace"].add(note.path.partition("/")[0])
                options["type"].add(meta.concept_type(note.fields))
                options["tag"].update(meta.tags(note.fields))
                options["status"].add(meta.status(note.fields))
                people.update(meta.text(event.get("by")) for event in meta.mappings(note.fields.get("verified")))
                people.add(meta.author(note.fields))
        self._people = people - {""}
        return Answer(
            {
                "name": data.name(self._store, self._namespace),
                "footer": f"Live, as {self._context.caller.actor}",
                "options": {name: sorted(values) for name, values in options.items()},
                "warnings": snapshot.warnings,
            }
        )

    def memories(self, request: Mapping[str, Any]) -> Answer:
        """One page of those that match the query and the filters."""
        offset = int(request.get("offset") or 0)
        limit = offset + _PAGE + 1
        paths, warnings = self._matching(request, limit=limit)
        with self._context.search.snapshot() as snapshot:
            describer = self._describer(snapshot)
            rows = describer.rows(list(filter(None, map(snapshot.note, paths[offset : offset + _PAGE]))))
            counts = {"total": len(paths), "all": snapshot.count(describer.selection)}
        has_more = bool(request.get("q")) and len(paths) >= limit  # A search stops at its limit.
        return Answer({"rows": rows, "hasMore": has_more, "warnings": warnings} | counts)

    def _matching(self, request: Mapping[str, Any], *, limit: int) -> tuple[list[str], list[str]]:
        """Paths, and what the search says of the query."""
        warnings = []
        condition = request.get("condition")
        filters = Filters(
            namespace=self._namespace or request.get("namespace"),
            type=request.get("type"),
            tags=request.get("tag"),
            trust=request.get("trust"),
            status=request.get("status"),
            stale=True if condition == "stale" else None,
        )
        query = meta.text(request.get("q"))
        if query:
            wanted = Request(text=query, limit=min(limit, MAX_HITS), filters=filters, signals=True)
            (answer,), _ = service.answer_request([self._context.search], wanted)
            warnings = [*answer.warnings, *answer.namespace_warnings(filters)]
            paths = list(
                dict.fromkeys([*self._by_standing(query, filters), *(one.note.path for one in answer.matches)])
            )
        else:
            with self._context.search.snapshot() as snapshot:
                paths = snapshot.paths(Selection(filters | {"include_deprecated": True}))
        if condition == "needs review":
            due = {id for finding in self._findings(suggestions=False) for id in finding["memories"]}
            paths = [path for path in paths if data.id_of(path) in due]
        return paths, warnings

    def _by_standing(self, query: str, filters: Filters) -> list[str]:
        """A reviewer also types a status, or the name of an author or a reviewer. Search knows neither."""
        word = query.casefold()
        people = [name for name in self._people if word in (name.casefold(), *data.name_forms(name))]
        wanted: list[dict[str, Any]] = [{name: people} for name in ("verified.by", "generated.by") if people]
        if word in ("draft", "deprecated"):
            wanted.append({"status": word})
        with self._context.search.snapshot() as snapshot:
            return [path for fields in wanted for path in snapshot.paths(Selection(filters | {"fields": fields}))]

    def memory(self, request: Mapping[str, Any]) -> Answer:
        """In full, with what is needed to decide on it. None if there is no such memory."""
        with self._context.search.snapshot() as snapshot:
            describer = self._describer(snapshot)
            note = snapshot.note(f"{request.get('id')}.md")
            if note is None or not describer.shows(note.path):
                return Answer(None)
            (row,) = describer.rows([note])
            described = row | describer.detail(note) | self._links(snapshot, describer, note)
        value = content.from_body(note.fields, note.body)
        code = review.code_state(self._store, note)  # First, so that it is never newer than the hunks.
        drifts = drift.of_memory(self._context, note)
        return Answer(
            described
            | {
                "text": value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False),
                "about": list(map(str, anchors.of(note.fields))),
                "checks": [
                    json.dumps(one, ensure_ascii=False) for one in meta.mappings(note.fields.get(schema.CHECKS))
                ],
                "code": code,
                "findings": [data.finding(*found) for found in review.of_memory(self._store, note)],
                "hunks": [[drift.cause, drift.commit, drift.hunk] for drift in drifts],
            }
        )

    def _links(self, snapshot: Snapshot, describer: data.Describer, note: Note) -> dict[str, Any]:
        edges = [edge for edge in snapshot.edges(note.path) if describer.shows(edge.other_end(note.path))]
        others = describer.rows(list(filter(None, (snapshot.note(edge.other_end(note.path)) for edge in edges))))
        linked = list(zip(edges, others, strict=True))
        return {
            "links": [[edge.type, other] for edge, other in linked if edge.source == note.path],
            "backlinks": [[edge.type, other] for edge, other in linked if edge.source != note.path],
        }

    def findings(self, request: Mapping[str, Any]) -> Answer:
        """With the rows of their first memories."""
        found = self._findings(suggestions=bool(request.get("suggestions")))
        passing = set(map(data.id_of, self._matching(request, limit=MAX_HITS)[0]))
        found = [finding for finding in found if passing.intersection(finding["memories"])]
        with self._context.search.snapshot() as snapshot:
            notes = filter(None, map(snapshot.note, {f"{finding['memories'][0]}.md" for finding in found}))
            rows = {row["id"]: row for row in self._describer(snapshot).rows(list(notes))}
        return Answer([one | {"row": rows[one["memories"][0]]} for one in found if one["memories"][0] in rows])

    def _findings(self, *, suggestions: bool) -> list[dict[str, Any]]:
        """The code is not watched, so they are also looked for again after a while."""
        with self._reviewing:
            version, expiry, found = self._reviews.get(suggestions, (-1, 0.0, []))
            if version != self._version or time.monotonic() > expiry:
                version = self._version
                started = time.monotonic()
                found = data.findings(
                    review.review(
                        self._context, self._namespace, sys.maxsize, suggestions=suggestions, with_links=False
                    ).sections
                )
                ended = time.monotonic()
                self._reviews[suggestions] = version, ended + (ended - started) / _REVIEW_SHARE, found
            return found

    def graph(self, request: Mapping[str, Any]) -> Answer:
        """The most linked of those that match."""
        matching, _ = self._matching(request, limit=MAX_HITS)
        with self._context.search.snapshot() as snapshot:
            edges = snapshot.edges()
            degrees = Counter(path for edge in edges for path in (edge.source, edge.target))
            chosen = sorted(sorted(matching, key=lambda path: -degrees[path])[:_MOST_NODES])
            notes = list(filter(None, map(snapshot.note, chosen)))
            rows = self._describer(snapshot).rows(notes)
        places = {note.path: place for place, note in enumerate(notes)}
        links = [
            [places[edge.source], places[edge.target]]
            for edge in edges
            if edge.source in places and edge.target in places
        ]
        return Answer({"rows": rows, "links": links, "total": len(matching)})

    def file(self, path: str) -> bytes:
        """An attachment, an image or another file of the vault."""
        is_shown = is_inside(path) and self._namespace in (None, path.partition("/")[0])
        found = self._store.read_exact(path) if is_shown else None
        if found is None:
            raise NotFound(f"The vault has no file {path!r:.80}.")
        return found

    def act(self, request: Mapping[str, Any]) -> Answer:
        """Returns the number by which it can be undone."""
        done = decide(self._context, request, self._namespace)
        with self._lock:
            self._version += 1
            self._undos[self._version] = done
            if len(self._undos) > _MOST_UNDONE:
                del self._undos[min(self._undos)]
            return Answer(self._version)

    def undo(self, request: Mapping[str, Any]) -> Answer:
        done = self._undos.get(int(request.get("number") or 0))
        if done is None:
            raise Conflict("That can no longer be undone here. `okf history` has the earlier versions.")
        undo(self._context, done)
        self.changed()
        return Answer(None)

    def _describer(self, snapshot: Snapshot) -> data.Describer:
        return data.Describer(snapshot, self._store, self._namespace)
