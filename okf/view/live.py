"""Answer the requests of the live page. `scripts/live.js` sends them, through `server/page.py`."""

import json
import sys
import threading
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from okf import call
from okf.core.change import made
from okf.core.context import Context
from okf.curation import review
from okf.drift import report as drift
from okf.errors import Conflict, NotFound
from okf.format import anchors, content, meta, schema
from okf.format.note import Note
from okf.render import describe_inferred
from okf.search import service
from okf.search.freshness import Freshness
from okf.search.snapshot import Snapshot
from okf.search.values import MAX_HITS, Request, Selection
from okf.store.keys import is_inside
from okf.types import Filters
from okf.view import data, decisions, static

_PAGE = 200  # rows
_MAX_NODES = 150
_MAX_UNDOS = 100
_REVIEW_SHARE = 0.1  # the share of the time that may go to reviews while no memory changes


@dataclass(frozen=True)
class Answer:
    """The reply to a request. `call.public` adds the warnings of the call."""

    value: Any
    warnings: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # what else a decision did


class _Review(NamedTuple):
    """The findings of a review, which are used again until the vault's version changes or they expire."""

    version: int
    expiry: float  # by `time.monotonic`
    findings: list[dict[str, Any]]


@call.public
class Board:
    """The live page of one namespace, or of all. Each method that takes a `request` answers the one of its name."""

    def __init__(self, context: Context, namespace: str | None) -> None:
        self._context = context
        self._store = context.store
        self._namespace = namespace
        self._version = 0
        self._undos: dict[int, decisions.Undo] = {}
        self._lock = threading.Lock()
        self._reviewing = threading.Lock()
        self._reviews: dict[bool, _Review] = {}  # with and without suggestions
        self._people: set[str] = set()  # authors and reviewers, as `overview` last found them
        with context.search.snapshot() as snapshot:
            data.require_namespace(snapshot, namespace)

    def html(self) -> str:
        """Return the page itself, which has no data until its script asks for it."""
        return static.assemble("live", {})

    def changed(self) -> None:
        """Note that the vault's files have changed, so that open pages load them again."""
        with self._lock:
            self._version += 1

    def version(self, request: Mapping[str, Any]) -> Answer:
        """Return a number that grows with each change of the vault. The page polls it."""
        return Answer(self._version)

    def overview(self, request: Mapping[str, Any]) -> Answer:
        """Return the page's title and the choices for its filters.

        This reads every memory, so the page asks for it only after it has shown the first rows.
        """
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
                "name": data.page_title(self._store, self._namespace),
                "footer": f"Live, as {self._context.caller.actor}",
                "options": {name: sorted(values) for name, values in options.items()},
                "warnings": snapshot.warnings,
            }
        )

    def memories(self, request: Mapping[str, Any]) -> Answer:
        """Return one page of the memories that match the query and the filters."""
        offset = int(request.get("offset") or 0)
        limit = offset + _PAGE + 1
        paths, warnings = self._matching_paths(request, limit=limit)
        with self._context.search.snapshot() as snapshot:
            describer = self._describer(snapshot)
            rows = describer.rows(list(filter(None, map(snapshot.note, paths[offset : offset + _PAGE]))))
            counts = {"total": len(paths), "all": snapshot.count(describer.selection)}
        has_more = bool(request.get("q")) and len(paths) >= limit  # A search stops at its limit.
        return Answer({"rows": rows, "hasMore": has_more, "warnings": warnings} | counts)

    def _matching_paths(self, request: Mapping[str, Any], *, limit: int) -> tuple[list[str], list[str]]:
        """Return the paths of the memories that match a request, and the search's warnings. Only a query is limited."""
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
            found = [match.note.path for match in answer.matches]
            paths = list(dict.fromkeys(self._by_status_or_person(query, filters) + found))
        else:
            with self._context.search.snapshot() as snapshot:
                paths = snapshot.paths(Selection(filters | {"include_deprecated": True}))
        if condition == "needs review":
            due = {id for finding in self._cached_findings(suggestions=False) for id in finding["memories"]}
            paths = [path for path in paths if data.id_of(path) in due]
        return paths, warnings

    def _by_status_or_person(self, query: str, filters: Filters) -> list[str]:
        """Return the memories whose status, author or reviewer is the query. Search does not look at those fields."""
        word = query.casefold()
        people = [name for name in self._people if word in (name.casefold(), *data.name_forms(name))]
        wanted: list[dict[str, Any]] = [{name: people} for name in ("verified.by", "generated.by") if people]
        if word in ("draft", "deprecated"):
            wanted.append({"status": word})
        with self._context.search.snapshot() as snapshot:
            return [path for fields in wanted for path in snapshot.paths(Selection(filters | {"fields": fields}))]

    def memory(self, request: Mapping[str, Any]) -> Answer:
        """Return a memory in full, with what a reviewer needs to decide on it, or None if there is no such memory."""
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
        """Return the links from and to a memory, each with the row of the memory at its other end."""
        edges = [edge for edge in snapshot.edges(note.path) if describer.shows(edge.other_end(note.path))]
        others = describer.rows(list(filter(None, (snapshot.note(edge.other_end(note.path)) for edge in edges))))
        linked = list(zip(edges, others, strict=True))
        return {
            "links": [[edge.type, other] for edge, other in linked if edge.source == note.path],
            "backlinks": [[edge.type, other] for edge, other in linked if edge.source != note.path],
        }

    def findings(self, request: Mapping[str, Any]) -> Answer:
        """Return the review's findings about the matching memories, each with the row of its first memory."""
        found = self._cached_findings(suggestions=bool(request.get("suggestions")))
        passing = set(map(data.id_of, self._matching_paths(request, limit=MAX_HITS)[0]))
        found = [finding for finding in found if passing.intersection(finding["memories"])]
        with self._context.search.snapshot() as snapshot:
            notes = filter(None, map(snapshot.note, {f"{finding['memories'][0]}.md" for finding in found}))
            rows = {row["id"]: row for row in self._describer(snapshot).rows(list(notes))}
        return Answer([one | {"row": rows[one["memories"][0]]} for one in found if one["memories"][0] in rows])

    def _cached_findings(self, *, suggestions: bool) -> list[dict[str, Any]]:
        """Return the findings of the last review, or of a new one if the vault has changed.

        The project's code is not watched, so a review also expires after a while.
        """
        with self._reviewing:
            last = self._reviews.get(suggestions)
            if last and last.version == self._version and time.monotonic() <= last.expiry:
                return last.findings
            version = self._version
            started = time.monotonic()
            report = review.review(
                self._context, self._namespace, sys.maxsize, suggestions=suggestions, with_links=False
            )
            found = data.findings(report.sections)
            ended = time.monotonic()
            self._reviews[suggestions] = _Review(version, ended + (ended - started) / _REVIEW_SHARE, found)
            return found

    def graph(self, request: Mapping[str, Any]) -> Answer:
        """Return the matching memories that have the most links, and the links among them."""
        matching, _ = self._matching_paths(request, limit=MAX_HITS)
        with self._context.search.snapshot() as snapshot:
            edges = snapshot.edges()
            degrees = Counter(path for edge in edges for path in (edge.source, edge.target))
            chosen = sorted(sorted(matching, key=lambda path: -degrees[path])[:_MAX_NODES])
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
        """Return the bytes of an attachment, an image or another file of the vault."""
        is_shown = is_inside(path) and self._namespace in (None, path.partition("/")[0])
        found = self._store.read_exact(path) if is_shown else None
        if found is None:
            raise NotFound(f"The vault has no file {path!r:.80}.")
        return found

    def act(self, request: Mapping[str, Any]) -> Answer:
        """Carry out a reviewer's decision, and return the number by which it can be undone."""
        done = decisions.decide(self._context, request, self._namespace)
        with self._lock:
            self._version += 1
            self._undos[self._version] = done
            if len(self._undos) > _MAX_UNDOS:
                del self._undos[min(self._undos)]
            inferred = [anchor for change in made() for named in change.inferred.values() for anchor in named]
            return Answer(self._version, remarks=describe_inferred(inferred))

    def undo(self, request: Mapping[str, Any]) -> Answer:
        """Undo the decision with the given number, if it is one of the latest."""
        done = self._undos.get(int(request.get("number") or 0))
        if done is None:
            raise Conflict("That can no longer be undone here. `okf history` has the earlier versions.")
        decisions.undo(self._context, done)
        self.changed()
        return Answer(None)

    def _describer(self, snapshot: Snapshot) -> data.Describer:
        return data.Describer(snapshot, self._store, self._namespace)
