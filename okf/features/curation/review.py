"""A report of what in a vault needs a decision, and dismissing its findings."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from okf import call
from okf.anchors import states
from okf.core import results
from okf.core.change import Change, revise
from okf.core.context import Context
from okf.errors import InvalidInput, NotFound
from okf.features.curation.broken_links import BrokenLinks
from okf.features.curation.connections import Connections
from okf.format import meta, schema
from okf.format.note import Note
from okf.reports import Item, Review
from okf.search.values import Selection
from okf.store.keys import Ref
from okf.store.store import Store
from okf.store.usage import BAD_OUTCOMES
from okf.types import Scoped, Stored, Summary

# The worst first.
PROBLEMS = (
    "failed_checks",
    "disputed",
    "drafts",
    "drifted",
    "bad_outcomes",
    "stale",
    "changed_since_review",
    "contradictions",
    "duplicates",
    "broken_links",
)
SUGGESTIONS = ("oversized", "clusters", "link_candidates", "orphans", "links")
OVERSIZED = 8_000  # characters
_MARK = 4  # characters at the start of an id, which tell the dismissals of an earlier text
_IRRELEVANT_MARGIN = 3  # how many more reports of `irrelevant` than of `useful` make a finding


def review(
    context: Context, namespace: str | None, limit: int, *, suggestions: bool = False, with_links: bool = True
) -> Review:
    """`with_links` is for the suggestions, of which `links` has an item for every edge."""
    if not isinstance(limit, int) or limit < 1:
        raise InvalidInput(f"Invalid limit {limit!r}. Use a whole number from 1.")
    notes, findings, warnings = _survey(context, namespace, suggestions=suggestions, with_links=with_links)
    sections: dict[str, list[Item]] = {name: [] for name in (*PROBLEMS, *SUGGESTIONS)}
    dismissed = 0
    for name, item in findings:
        if is_dismissed(item, notes.get(_path(item))):
            dismissed += 1
        else:
            sections[name].append(item)
    counts = {name: len(items) for name, items in sections.items()}
    shown = {name: items[:limit] for name, items in sections.items()}
    return Review(len(notes), shown, counts, warnings, dismissed)


def joined(reviews: Scoped, limit: int) -> Review:
    """Several vaults' reviews as one."""
    each: list[Review] = list(reviews.vaults.values())
    names = (*PROBLEMS, *SUGGESTIONS)
    return Review(
        sum(one.memories for one in each),
        {name: [item for one in each for item in one.sections[name]][:limit] for name in names},
        {name: sum(one.counts[name] for one in each) for name in names},
        reviews.warnings,
        sum(one.dismissed for one in each),
    )


def dismiss(context: Context, id: str, namespace: str | None) -> Stored:
    """The id goes into the file of the finding's first memory, which drops those of its earlier texts."""
    context.require_writable()
    notes, findings, _ = _survey(context, namespace, suggestions=False)
    if all(item.id != id for _, item in findings):
        notes, findings, _ = _survey(context, namespace, suggestions=True)
    section, item = next((found for found in findings if found[1].id == id), (None, None))
    if item is None:
        raise NotFound(f"No finding {id!r:.40}. Its memories may have changed, so review again, in the same namespace.")
    if section == "drafts":
        raise InvalidInput(f"{item.key} is a draft. Approve it or reject it.")
    if _path(item) not in notes:
        raise InvalidInput(f"{item.key} is deprecated, and its replacement is gone. Restore that, or delete this.")
    ref = Ref(item.namespace, item.key)
    mark = _digest_of(notes[ref.path])[:_MARK]

    def plan(change: Change) -> None:
        with change.draft(ref) as draft:
            earlier = [one for one in meta.texts(draft.fields.get(schema.DISMISSED)) if one.startswith(mark)]
            draft.set_fields({schema.DISMISSED: [*earlier, id]})

    return revise(context, ref, notes[ref.path].revision, plan)


def of_memory(store: Store, note: Note) -> list[tuple[str, Item]]:
    """The findings that need no other memory."""
    notes = {note.path: note}
    found = ((name, _identified(store, name, item, notes)) for name, item in _standing(store, notes))
    return [(name, item) for name, item in found if name in PROBLEMS and not is_dismissed(item, note)]


def is_dismissed(item: Item, note: Note | None) -> bool:
    return note is not None and item.id in meta.texts(note.fields.get(schema.DISMISSED))


def _survey(
    context: Context, namespace: str | None, *, suggestions: bool, with_links: bool = True
) -> tuple[dict[str, Note], list[tuple[str, Item]], list[str]]:
    """The memories by path, each finding after the name of its section, and warnings."""
    with context.search.snapshot(vectors="soon") as snapshot:
        compare = snapshot.compare_later(Selection({"namespace": namespace}))
        edges = snapshot.edges()
        warnings = snapshot.warnings
    comparison = compare()
    notes = {note.path: note for note in sorted(comparison.notes, key=lambda note: note.path)}
    with context.search.snapshot(may_lag=True) as snapshot:
        broken = [("broken_links", _item(*link)) for link in BrokenLinks(snapshot, context.store).find(notes)]
    connections = Connections(edges, comparison)
    found = chain(
        _standing(context.store, notes),
        broken,
        connections.problems(),
        connections.suggestions(with_links=with_links) if suggestions else (),
    )
    findings = []
    for name, item in found:
        call.stop_if_cancelled()
        if suggestions or name in PROBLEMS:
            findings.append((name, _identified(context.store, name, item, notes)))
    return notes, findings, warnings


def _identified(store: Store, section: str, item: Item, notes: dict[str, Note]) -> Item:
    """Its id lasts until the text of one of its memories changes, and is the same in every clone."""
    paths = paths_of(item)
    texts = [_digest_of(notes[path]) if path in notes else "" for path in paths]
    parts = [section, *paths, *texts]
    if not item.others and section != "orphans":  # Other details have a similarity, which depends on the model.
        parts.append(item.detail)
    if section == "drifted":  # A further change to the code is news.
        parts += code_state(store, notes[paths[0]])
    whole = _digest("\0".join(parts))
    return replace(item, id=f"{texts[0][:_MARK]}-{whole[:8]}", vault=store.name)


def code_state(store: Store, note: Note) -> list[str]:
    """It differs whenever the drifted code of a memory does."""
    return [str(state.now and state.now.hash) for state in states.drifted_anchors(store.project, note.fields)]


def _digest_of(note: Note) -> str:
    """Once, since a memory may have thousands of findings."""
    return call.remembered(("digest", note.revision), lambda: _digest(note.body))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _path(item: Item) -> str:
    return Ref(item.namespace, item.key).path


def paths_of(item: Item) -> list[str]:
    """Its own memory first."""
    others = (name.split(":", 1) if ":" in name else (item.namespace, name) for name in item.others)
    return [_path(item), *(Ref(*names).path for names in others)]


def _item(path: str, detail: str) -> Item:
    namespace, key = Ref.of(path)
    return Item(key=key, namespace=namespace, detail=detail, others=[], similarity=None, strength=None)


def _standing(store: Store, notes: dict[str, Note]) -> Iterator[tuple[str, Item]]:
    """What is wrong with each memory by itself."""
    judged = store.usage.judged()
    for path, note in notes.items():
        memory = Summary(**results.summary_fields(note, store, judged.get(path)))
        if memory.status == "draft":
            yield "drafts", _item(path, " ".join(note.body[:120].split()) + ("…" if note.body[120:].strip() else ""))
        if memory.stale:
            yield "stale", _item(path, f"stale since {note.fields['stale_after']}")
        if memory.failed_checks:
            yield "failed_checks", _item(path, f"no longer holds: {'; '.join(memory.failed_checks)}")
        if memory.disputes:
            yield "disputed", _item(path, "; ".join(memory.disputes))
        if memory.drifted:
            yield "drifted", _item(path, f"{', '.join(memory.drifted)} changed or went")
        if memory.changed_since_review:
            yield "changed_since_review", _item(path, "changed since it was verified")
        if len(note.body) > OVERSIZED:
            yield "oversized", _item(path, f"{len(note.body):,} characters")
        bad = _bad_outcomes(memory.record)
        if bad:
            said = store.usage.notes(path)
            reports = []
            for name in bad:
                count = f"{name} x{memory.record[name]}"
                reports.append(f"{count}: {said[name]}" if name in said else count)
            yield "bad_outcomes", _item(path, "; ".join(reports))


def _bad_outcomes(record: dict[str, int]) -> list[str]:
    bad = [name for name in BAD_OUTCOMES if name in record]
    if record.get("irrelevant", 0) >= record.get("useful", 0) + _IRRELEVANT_MARGIN:
        bad.append("irrelevant")
    return bad
