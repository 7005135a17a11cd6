"""Answer the requests of the live page. `scripts/sources/live.js` sends them, through `server/page.py`."""

import sys
import threading
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from okf import call
from okf.core import guards, lookup
from okf.core.change import made
from okf.core.context import Context
from okf.curation import review
from okf.drift import report as drift
from okf.errors import NotFound
from okf.format import cues, meta
from okf.format.guards import active
from okf.format.note import Note
from okf.merge.timeline import Timeline
from okf.search import service
from okf.search.freshness import Freshness
from okf.search.snapshot import Snapshot
from okf.search.values import MAX_HITS, Request, Selection
from okf.store import git
from okf.store.keys import DOCUMENTS, Ref, is_inside
from okf.types import Filters
from okf.view import changes, data, decisions, documents, preview, undo, words
from okf.view.assembly import assemble

_PAGE = 200  # rows
_MAX_NODES = 150
_MOST_VERSIONS = 100  # in the history of one memory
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
        self._decisions = undo.Decisions(context)
        self._visits = changes.Visits(self._store, namespace)
        self._lock = threading.Lock()
        self._reviewing = threading.Lock()
        self._reviews: dict[bool, _Review] = {}  # with and without suggestions
        self._people: set[str] = set()  # authors and reviewers, as `overview` last found them
        with context.search.snapshot() as snapshot:
            data.require_namespace(snapshot, namespace)

    def html(self) -> str:
        """Return the page itself, which has no data until its script asks for it."""
        return assemble("live", {})

    def changed(self) -> None:
        """Note that the vault's files have changed, so that open pages load them again."""
        with self._lock:
            self._version += 1

    def version(self, request: Mapping[str, Any]) -> Answer:
        """Return a text that changes with the vault and with each commit, and what Undo would do. The page polls it."""
        head = git.head_signature(self._store.tracked.place)
        return Answer({"version": f"{self._version} {head}", "undo": self._decisions.last()})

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
        shelf = documents.Shelf(self._context, self._namespace)
        options["namespace"].update([DOCUMENTS] if shelf.paths else [])
        return Answer(
            {
                "name": data.page_title(self._store, self._namespace),
                "footer": f"Live, as {self._context.caller.actor}",
                "options": {name: sorted(values) for name, values in options.items()},
                "warnings": [*snapshot.warnings, *shelf.warnings],
            }
        )

    def changes(self, request: Mapping[str, Any]) -> Answer:
        """Return the latest changes, and which of them are new to the reader's `visit`."""
        limit = _limit_of(request)
        events = Timeline(self._store, self._namespace).recent(limit + 1)
        has_more = len(events) > limit
        events = events[:limit]
        are_new = self._visits.find_new(meta.text(request.get("visit")), events, is_complete=not has_more)
        described = changes.describe(self._store, events)
        for one, is_new in zip(described, are_new, strict=True):
            one["isNew"] = is_new and one["by"] != self._context.caller.actor
        return Answer({"changes": described, "hasMore": has_more})

    def history(self, request: Mapping[str, Any]) -> Answer:
        """Return the changes and reviews of one memory, newest first."""
        events = Timeline(self._store, self._namespace).of_memory(f"{request.get('id')}.md", _MOST_VERSIONS)
        return Answer(changes.describe(self._store, events))

    def memories(self, request: Mapping[str, Any]) -> Answer:
        """Return the first memories and adopted documents that match the query and the filters."""
        limit = _limit_of(request)
        shelf = documents.Shelf(self._context, self._namespace)
        is_plain = not any(request.get(name) for name in ("type", "tag", "trust", "status", "condition"))
        with_documents = is_plain and request.get("namespace") in (None, DOCUMENTS)
        if meta.text(request.get("q")):
            rows = self._hit_rows(request, shelf if with_documents else None, limit + 1)
            total = min(len(rows), limit)
            has_more = len(rows) > limit
        else:
            paths = self._matching_paths(request)
            adopted = shelf.paths if with_documents else []
            with self._context.search.snapshot() as snapshot:
                rows = self._describer(snapshot).rows(list(filter(None, map(snapshot.note, paths[:limit]))))
            rows += map(shelf.row, adopted[: limit - len(rows)])
            total = len(paths) + len(adopted)
            has_more = total > limit
        with self._context.search.snapshot() as snapshot:
            counts = {"all": snapshot.count(self._describer(snapshot).selection), "documents": len(shelf.paths)}
        return Answer({"rows": rows[:limit], "total": total, "hasMore": has_more} | counts)

    def _hit_rows(self, request: Mapping[str, Any], shelf: documents.Shelf | None, limit: int) -> list[dict[str, Any]]:
        """Search as `okf search` does, and return a row for each hit, with its snippet and the words to highlight."""
        query = meta.text(request.get("q"))
        filters = self._filters(request)
        due = self._due() if request.get("condition") == "needs review" else None
        wanted = Request(
            text=query, limit=min(limit, MAX_HITS) if due is None else MAX_HITS, filters=filters, signals=True
        )
        searches = lookup.searches_of([self._context], wanted) if shelf and shelf.paths else [self._context.search]
        hits = lookup.to_hits(*service.answer_request(searches, wanted), wanted)
        by_field = self._by_status_or_person(query, filters)[: wanted.limit]
        with self._context.search.snapshot() as snapshot:
            describer = self._describer(snapshot)
            rows = {row["id"]: row for row in describer.rows(list(filter(None, map(snapshot.note, by_field))))}
            misspelt = words.absent_words(query, (f"{hit.title} {hit.heading or ''} {hit.snippet}" for hit in hits))
            for hit in hits:
                note = snapshot.note(Ref(hit.namespace, hit.key).path)
                if hit.namespace == DOCUMENTS and shelf and shelf.has(hit.key):
                    row = shelf.row(hit.key)
                    row["marks"] += [f"replaces {hit.replaces}"] if hit.replaces else []
                elif note:
                    row = describer.row(note, hit)
                else:
                    continue
                snippet = data.without_inline_markup(hit.snippet)
                heading = data.without_inline_markup(hit.heading or "")
                marked = words.matching_words(query, f"{row['label']} {heading} {snippet}", misspelt)
                rows.setdefault(row["id"], row | {"snippet": snippet, "heading": heading, "words": marked})
        return [row for row in rows.values() if due is None or row["id"] in due][:limit]

    def _filters(self, request: Mapping[str, Any]) -> Filters:
        return Filters(
            namespace=self._namespace or request.get("namespace"),
            type=request.get("type"),
            tags=request.get("tag"),
            trust=request.get("trust"),
            status=request.get("status"),
            stale=True if request.get("condition") == "stale" else None,
        )

    def _due(self) -> set[str]:
        """Return the ids of the memories that need review."""
        return {id for finding in self._cached_findings(suggestions=False) for id in finding["memories"]}

    def _matching_paths(self, request: Mapping[str, Any]) -> list[str]:
        """Return the paths of the memories that match a request's query and filters."""
        filters = self._filters(request)
        query = meta.text(request.get("q"))
        if query:
            wanted = Request(text=query, limit=MAX_HITS, filters=filters, signals=True)
            (answer,), _ = service.answer_request([self._context.search], wanted)
            found = [match.note.path for match in answer.matches]
            paths = list(dict.fromkeys(self._by_status_or_person(query, filters) + found))
        else:
            with self._context.search.snapshot() as snapshot:
                paths = snapshot.paths(Selection(filters | {"include_deprecated": True}))
        if request.get("condition") == "needs review":
            due = self._due()
            paths = [path for path in paths if data.id_of(path) in due]
        return paths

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
        """Return a memory or an adopted document in full, with what a reviewer needs, or None if it is absent."""
        id = meta.text(request.get("id"))
        if id.startswith(documents.PREFIX):
            shelf = documents.Shelf(self._context, self._namespace)
            path = id.removeprefix(documents.PREFIX)
            return Answer(shelf.row(path) | shelf.detail(path) if shelf.has(path) else None)
        with self._context.search.snapshot() as snapshot:
            describer = self._describer(snapshot)
            note = snapshot.note(f"{id}.md")
            if note is None or not describer.shows(note.path):
                return Answer(None)
            (row,) = describer.rows([note])
            described = row | describer.detail(note, cues.of_note(note)) | self._links(snapshot, describer, note)
        code = review.code_state(self._store, note)  # First, so that it is never newer than the hunks.
        drifts = drift.of_memory(self._context, note)
        verified = guards.verified(self._store).get(note.path)
        return Answer(
            described
            | {
                "text": data.text_of(note),
                "code": code,
                "findings": [data.finding(*found) for found in review.of_memory(self._store, note)],
                "hunks": [[drift.cause, drift.commit, drift.hunk] for drift in drifts],
                "usage": {count.event: [count.times, count.note] for count in self._store.usage.counts([note.path])},
                "bindingGuards": [guard.entry() for guard in active(verified.fields)] if verified else [],
                "canBindGuards": self._context.caller.is_local_person,
                "areGuardsOutdated": bool(verified) and note.path in guards.changed_since_verified(self._store),
            }
        )

    def moved(self, request: Mapping[str, Any]) -> Answer:
        """Return the id to which a memory has lately been moved, or None."""
        path = f"{request.get('id')}.md"
        for event in reversed(Timeline(self._store, self._namespace).recent(_MOST_VERSIONS)):
            if event.kind == "moved" and event.is_here and event.detail == path:
                path = event.path
        return Answer(data.id_of(path) if data.id_of(path) != request.get("id") and self._store.find(path) else None)

    def sides(self, request: Mapping[str, Any]) -> Answer:
        """Return the texts of a finding's memories, with their differences."""
        with self._context.search.snapshot() as snapshot:
            paths = filter(self._describer(snapshot).shows, (f"{id}.md" for id in meta.texts(request.get("memories"))))
            notes = list(filter(None, map(snapshot.note, paths)))
        return Answer(data.sides(notes))

    def recall(self, request: Mapping[str, Any]) -> Answer:
        """Return what an agent would be given for a `task` and a `file`."""
        task, file = (meta.text(request.get(name)) for name in ("task", "file"))
        return Answer(preview.preview(self._context, self._namespace, task, file))

    def files(self, request: Mapping[str, Any]) -> Answer:
        """Return the project's files whose paths have the `typed` text."""
        return Answer(preview.matching_files(self._context, meta.text(request.get("typed"))))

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
        passing = set(map(data.id_of, self._matching_paths(request)))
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
        matching = self._matching_paths(request)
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
        """Return the bytes of an attachment or another file of the vault, or of an image in an adopted document."""
        if path.startswith(documents.PREFIX):
            found = documents.Shelf(self._context, self._namespace).image(path)
        else:
            is_shown = is_inside(path) and self._namespace in (None, path.partition("/")[0])
            found = self._store.read_exact(path) if is_shown else None
        if found is None:
            raise NotFound(f"The vault has no file {path!r:.80}.")
        return found

    def act(self, request: Mapping[str, Any]) -> Answer:
        """Carry out a reviewer's decision. Return its memory's id, and the decision that Undo would now take back."""
        with self._decisions.recording(decisions.memories_named(request)) as decision:
            decision.memory = data.id_of(decisions.decide(self._context, request, self._namespace).path)
            decision.action = meta.text(request.get("as") or request.get("action"))
        self.changed()
        inferred = [anchor for change in made() for named in change.inferred.values() for anchor in named]
        remarks = [f"It is about {', '.join(inferred)}, which its text names."] if inferred else []
        value = {"id": decision.memory, "isChanged": bool(decision.after), "undo": self._decisions.last()}
        return Answer(value, remarks=remarks)

    def undo(self, request: Mapping[str, Any]) -> Answer:
        """Undo the last decision, or with `skips` let it stand. Return the one before it."""
        number = int(request.get("number") or 0)
        if request.get("skips"):
            self._decisions.skip(number)
        else:
            self._decisions.undo(number)
        self.changed()
        return Answer(self._decisions.last())

    def _describer(self, snapshot: Snapshot) -> data.Describer:
        return data.Describer(snapshot, self._store, self._namespace)


def _limit_of(request: Mapping[str, Any]) -> int:
    """Return how many rows a request asks for."""
    return max(int(request.get("limit") or _PAGE), 1)
