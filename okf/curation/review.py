"""Report what in a vault needs a decision, and dismiss findings."""

import hashlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from okf import call
from okf.anchors import code, marks
from okf.core import results
from okf.core.change import Change, revise
from okf.core.context import Context
from okf.errors import InvalidInput, NotFound
from okf.format import links, markdown, meta, ownership, schema
from okf.format.note import Note
from okf.format.text import fold_name
from okf.reports import Item, Review, Scoped
from okf.search.freshness import Freshness
from okf.search.snapshot import AT_ODDS, SAME, Comparison, Snapshot
from okf.search.values import EVERYTHING, Edge, Selection, Traits
from okf.store.files import scan
from okf.store.keys import Ref
from okf.store.store import Store
from okf.store.usage import BAD_OUTCOMES
from okf.types import Stored, Summary

# Links that lead to no memory, file or heading

_MAY_NAME_HEADING = re.compile(r"\.md#|\[\[[^\[\]#\n]{1,300}+#")
_STATED_ID = re.compile(r"""\{:? ?#([\w.-]+)|\b(?:id|name)=["']([^"'\n]+)|\^([\w-]+)[ \t]*$""", re.MULTILINE)
# A site's generator, or Obsidian, puts other text in its place.
_INCLUDES = re.compile(r"(?m)^(?:::: |--8<--|\{%|\{\{|!\[\[[^.\]\n]*+\]\])")
_PLACEHOLDER = re.compile(r"\{\{|<%")  # in a template
_MARKUP = re.compile(r"\]\([^()]*\)|<[^<>]*>|\{[^{}]*\}")


class _BrokenLinks:
    """Finds broken links. Use it only while the snapshot is open."""

    def __init__(self, snapshot: Snapshot, store: Store) -> None:
        self._snapshot = snapshot
        self._store = store
        self._headings: dict[str, set[str] | None] = {}

    def find(self, notes: dict[str, Note]) -> Iterator[tuple[str, str]]:
        """Yield each broken link, as its memory's path and a description.

        A deprecated memory counts only if its replacement is gone.
        """
        namespaces = {path.partition("/")[0] for path in notes}
        superseded = self._snapshot.find(EVERYTHING.having(Traits(is_superseded=True)))
        replacements = {note.path: meta.text(note.fields["superseded_by"]) for note in superseded}
        for path, target in dict.fromkeys(self._snapshot.broken_links()):
            reviewed = path in notes or (target == replacements.get(path) and Ref.of(path).namespace in namespaces)
            is_tag = path in notes and target in meta.tags(notes[path].fields)  # Logseq writes `#[[on call]]`.
            if reviewed and not is_tag and not _PLACEHOLDER.search(target) and not self._names_file(target):
                yield path, f"links to {target}"
        for path, note in notes.items():
            yield from ((path, detail) for detail in dict.fromkeys(self._missing_headings(note)))

    def _names_file(self, target: str) -> bool:
        """Tell whether a link names an image or another asset of the vault, or a file of the project."""
        name = fold_name(posixpath.basename(target.strip()))
        return name in self._file_names or bool(code.find(self._store.project, target.partition("#")[0]))

    @cached_property
    def _file_names(self) -> set[str]:
        paths = scan(self._store.folder, everything=True).files
        return {fold_name(posixpath.basename(path)) for path in paths if not path.endswith(".md")}

    def _missing_headings(self, note: Note) -> Iterator[str]:
        """Describe each link of a note to a heading that its target does not have."""
        missing = {}
        for link in links.even_in_code(note.body) if _MAY_NAME_HEADING.search(note.body) else ():
            heading = links.fragment(note.body, link)
            path = self._snapshot.locate(note.path, link.target, link.kind) if heading else None
            if path and self._lacks_heading(path, heading):
                name = Ref.of(path).name_from(Ref.of(note.path).namespace)
                missing[link] = f"links to the heading {heading}, which {name} does not have"
        if missing:
            yield from (missing[link] for link in links.in_body(note.body) if link in missing)

    def _lacks_heading(self, path: str, heading: str) -> bool:
        headings = self._headings_of(path)
        unnumbered = re.sub(r"[-_]\d+$", "", heading)  # A repeated heading gets a number after it.
        return headings is not None and not {_heading_key(heading), _heading_key(unnumbered)} & headings

    def _headings_of(self, path: str) -> set[str] | None:
        """Return the keys of the headings and ids that a link to this note may name.

        It is None if the note includes other text, which may have more.
        """
        if path not in self._headings:
            note = self._snapshot.note(path)
            body = note.body if note else ""
            titles = [paragraph.title for paragraph in markdown.paragraphs(body) if paragraph.title]
            stated = ["".join(groups) for groups in _STATED_ID.findall(body)]
            bare = [_MARKUP.sub("", title[:500]) for title in titles]
            is_known = markdown.without_comments(body).strip() and not _INCLUDES.search(body)
            self._headings[path] = set(map(_heading_key, [*titles, *bare, *stated, "top"])) if is_known else None
        return self._headings[path]


def _heading_key(heading: str) -> str:
    """Reduce a heading or a link's fragment to its letters and digits, which the two share whichever tool made the
    link.
    """
    return re.sub(r"[\W_]", "", fold_name(heading))


# Findings that come from how similar memories are, and how they are linked

_RECORD_TYPES = (*meta.RECORD_TYPES, ownership.FOCUS)
_NEIGHBOURS = 3
_LARGEST_DISPUTE = 3  # More statements that differ only in a word or two are a table, or come from a template.
_MOST_NAMED = 8
_SMALLEST_CLUSTER = 3
_LARGEST_CLUSTER = 12


class _Pair(NamedTuple):
    one: str
    two: str
    similarity: float


class _Connections:
    """Finds duplicates, contradictions and missing links.

    Memories are named by their paths, and records such as handoffs are left out.
    """

    def __init__(self, edges: list[Edge], comparison: Comparison, rivals: list[tuple[str, str]]) -> None:
        """`rivals` are the pairs of decisions that the briefing marks as reversing each other."""
        self._edges = edges
        self._rivals = rivals
        self._loops = {note.path for note in comparison.notes if meta.concept_type(note.fields) == ownership.LOOP}
        self._comparison = comparison
        rows = {note.path: row for row, note in enumerate(comparison.notes)}
        types = {note.path: meta.concept_type(note.fields) for note in comparison.notes}
        self._rows = {path: rows[path] for path in sorted(rows) if types[path] not in _RECORD_TYPES}
        self._owners = {note.path: ownership.owner_of(note.path, note.fields) for note in comparison.notes}
        self._linked = {frozenset((edge.source, edge.target)) for edge in edges}
        self._distilled: set[str] = set()  # conventions, and the memories that they came from
        for edge in edges:
            if edge.type == "derived_from" and types.get(edge.source) == "Convention":
                self._distilled.update((edge.source, edge.target))

    def problems(self) -> Iterator[tuple[str, Item]]:
        """Yield the duplicates and the contradictions, each with the name of its section."""
        first_of = {}  # One memory stands for its duplicates.
        for group in _connected_groups(self._related[SAME]):
            first_of.update(dict.fromkeys(group, group[0]))
            yield "duplicates", self._group_item(group, "may duplicate {}")

        def between_groups(pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
            firsts = ((first_of.get(one, one), first_of.get(two, two)) for one, two in pairs)
            return [(one, two) for one, two in firsts if one != two]

        claims = [pair for pair in self._related[AT_ODDS] if self._loops.isdisjoint(pair)]  # A task claims nothing.
        disputes = [group for group in _connected_groups(between_groups(claims)) if len(group) <= _LARGEST_DISPUTE]
        pairs = [(group[0], other) for group in disputes for other in group[1:]]
        for group in _connected_groups(pairs + between_groups(self._rivals)):
            yield "contradictions", self._group_item(group, "may contradict {}")

    def suggestions(self, *, with_links: bool) -> Iterator[tuple[str, Item]]:
        """Yield possible links, clusters and orphans, each with the name of its section."""
        pairs = [_Pair(one, two, self._similarity(one, two)) for one, two in self._nearest]
        pairs.sort(key=lambda pair: (-pair.similarity, pair.one, pair.two))
        found = {*self._related[SAME], *self._related[AT_ODDS], *self._rivals}
        for one, two, similarity in pairs:
            is_new = frozenset((one, two)) not in self._linked and (one, two) not in found
            if similarity >= self._comparison.related and is_new:
                yield "link_candidates", _connection_item(one, "could link to {}", two, similarity=similarity)
        yield from self._clusters(pairs)
        yield from self._orphans(pairs)
        if with_links:
            yield from self._doubtful_links()

    def _similarity(self, one: str, two: str) -> float:
        return self._comparison.between(self._rows[one], self._rows[two])

    @cached_property
    def _nearest(self) -> list[tuple[str, str]]:
        """The pairs of each memory with its nearest neighbours."""
        paths = {row: path for path, row in self._rows.items()}
        nearest = ((paths[one], paths[two]) for one, two in self._comparison.nearest(list(paths), _NEIGHBOURS))
        return sorted({(min(pair), max(pair)) for pair in nearest})

    @cached_property
    def _related(self) -> dict[str | None, list[tuple[str, str]]]:
        """The nearest pairs by their relation, such as `SAME`.

        Pairs with different owners are left out, since two people may each hold their own preference. So are a
        convention and its sources, which it repeats on purpose.
        """
        related = defaultdict(list)
        for one, two in self._nearest:
            call.stop_if_cancelled()
            if self._owners[one] == self._owners[two] and not {one, two} <= self._distilled:
                related[self._comparison.relation(self._rows[one], self._rows[two])].append((one, two))
        return related

    def _group_item(self, group: list[str], detail: str) -> Item:
        return _connection_item(
            group[0], detail, *group[1:], similarity=min(self._similarity(group[0], two) for two in group[1:])
        )

    def _clusters(self, pairs: list[_Pair]) -> Iterator[tuple[str, Item]]:
        """Yield groups of a memory and those close to it, the largest first. Each memory is in one group at most."""
        close: dict[str, list[str]] = defaultdict(list)
        for one, two, similarity in pairs:
            if similarity >= self._comparison.related and self._distilled.isdisjoint((one, two)):
                close[one].append(two)
                close[two].append(one)
        taken: set[str] = set()
        for centre in sorted(close, key=lambda path: (-len(close[path]), path)):
            if centre in taken:
                continue
            members = [path for path in (centre, *close[centre]) if path not in taken][:_LARGEST_CLUSTER]
            if len(members) >= _SMALLEST_CLUSTER:
                taken.update(members)
                yield "clusters", _connection_item(centre, "could be distilled with {}", *members[1:])

    def _orphans(self, pairs: list[_Pair]) -> Iterator[tuple[str, Item]]:
        """Yield the memories with no links. Those with the closest neighbour come first, as the easiest to link."""
        nearest: dict[str, _Pair] = {}
        for one, two, similarity in pairs:
            nearest.setdefault(one, _Pair(one, two, similarity))
            nearest.setdefault(two, _Pair(two, one, similarity))
        linked = {path for ends in self._linked for path in ends}
        orphans = [nearest.get(path, _Pair(path, "", 0)) for path in self._rows if path not in linked]
        for path, neighbour, similarity in sorted(orphans, key=lambda pair: (-pair.similarity, pair.one)):
            if similarity:
                yield "orphans", _connection_item(path, "no links; nearest is {}", neighbour, similarity=similarity)
            else:
                yield "orphans", _connection_item(path, "no links")

    def _doubtful_links(self) -> Iterator[tuple[str, Item]]:
        """Yield every link, starting with strong links between memories that have little in common."""
        edges = [edge for edge in self._edges if edge.source in self._rows and edge.target in self._rows]
        similarities = {edge: self._similarity(edge.source, edge.target) for edge in edges}
        for edge in sorted(edges, key=lambda edge: similarities[edge] - edge.strength):
            detail = f"--{edge.type}--> {{}}, strength {edge.strength:g}"
            yield (
                "links",
                _connection_item(
                    edge.source, detail, edge.target, similarity=similarities[edge], strength=edge.strength
                ),
            )


def _connected_groups(pairs: list[tuple[str, str]]) -> list[list[str]]:
    """Return the groups that chains of these pairs join, the largest first."""
    joined = defaultdict(list)
    for one, two in pairs:
        joined[one].append(two)
        joined[two].append(one)
    groups = []
    for start in list(joined):
        if start not in joined:
            continue
        group = set()
        pending = [start]
        while pending:
            group.add(pending[-1])
            pending += joined.pop(pending.pop(), ())
        groups.append(sorted(group))
    return sorted(groups, key=lambda group: (-len(group), group))


def _connection_item(
    path: str, detail: str, *others: str, similarity: float | None = None, strength: float | None = None
) -> Item:
    """Build a finding about several memories. The names of the others take the place of `{}` in the detail."""
    namespace, key = Ref.of(path)
    # A key with a colon, as a file may have, needs its namespace before it.
    names = [Ref.of(other).name_from("" if ":" in other else namespace) for other in others]
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    detail = detail.replace("{}", ", ".join(names[:_MOST_NAMED]) + more, 1)
    if similarity is not None:
        detail += f" (similarity {similarity:.2f})"
    return Item(key=key, namespace=namespace, detail=detail, others=names, similarity=similarity, strength=strength)


# The review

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
_ID_PREFIX = 4  # characters of an id that hash the memory's text, so that dismissals of an earlier text can be dropped
_IRRELEVANT_MARGIN = 3  # how many more reports of `irrelevant` than of `useful` make a finding


def review(
    context: Context, namespace: str | None, limit: int, *, suggestions: bool = False, with_links: bool = True
) -> Review:
    """Report a vault's problems, and on request its suggestions.

    `with_links` adds the suggestion `links`, which has an item for every edge.
    """
    if not isinstance(limit, int) or limit < 1:
        raise InvalidInput(f"Invalid limit {limit!r}. Use a whole number from 1.")
    notes, findings, warnings = _find_all(context, namespace, suggestions=suggestions, with_links=with_links)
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
    """Join the reviews of several vaults into one."""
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
    """Dismiss a finding by writing its id into the file of its first memory.

    Ids that were of earlier texts are dropped.
    """
    context.require_writable()
    notes, findings, _ = _find_all(context, namespace, suggestions=False)
    if all(item.id != id for _, item in findings):
        notes, findings, _ = _find_all(context, namespace, suggestions=True)
    section, item = next((found for found in findings if found[1].id == id), (None, None))
    if item is None:
        raise NotFound(f"No finding {id!r:.40}. Its memories may have changed, so review again, in the same namespace.")
    if section == "drafts":
        raise InvalidInput(f"{item.key} is a draft. Approve it or reject it.")
    if _path(item) not in notes:
        raise InvalidInput(f"{item.key} is deprecated, and its replacement is gone. Restore that, or delete this.")
    ref = Ref(item.namespace, item.key)
    prefix = _body_digest(notes[ref.path])[:_ID_PREFIX]

    def plan(change: Change) -> None:
        with change.draft(ref) as draft:
            earlier = [one for one in meta.texts(draft.fields.get(schema.DISMISSED)) if one.startswith(prefix)]
            draft.set_fields({schema.DISMISSED: [*earlier, id]})

    return revise(context, ref, notes[ref.path].revision, plan)


def of_memory(store: Store, note: Note) -> list[tuple[str, Item]]:
    """Return the problems of one memory that need no comparison with others."""
    notes = {note.path: note}
    found = ((name, _with_id(store, name, item, notes)) for name, item in _own_findings(store, notes))
    return [(name, item) for name, item in found if name in PROBLEMS and not is_dismissed(item, note)]


def is_dismissed(item: Item, note: Note | None) -> bool:
    return note is not None and item.id in meta.texts(note.fields.get(schema.DISMISSED))


def _find_all(
    context: Context, namespace: str | None, *, suggestions: bool, with_links: bool = True
) -> tuple[dict[str, Note], list[tuple[str, Item]], list[str]]:
    """Return the memories by path, every finding with the name of its section, and the index's warnings."""
    with context.search.snapshot(vectors="soon") as snapshot:
        compare = snapshot.compare_later(Selection({"namespace": namespace}))
        edges = snapshot.edges()
        warnings = snapshot.warnings
    comparison = compare()
    notes = {note.path: note for note in sorted(comparison.notes, key=lambda note: note.path)}
    with context.search.snapshot(freshness=Freshness.MAY_LAG) as snapshot:
        broken = [("broken_links", _item(*link)) for link in _BrokenLinks(snapshot, context.store).find(notes)]
        rivals = _rival_decisions(snapshot, notes)
    connections = _Connections(edges, comparison, rivals)
    found = chain(
        _own_findings(context.store, notes),
        broken,
        connections.problems(),
        connections.suggestions(with_links=with_links) if suggestions else (),
    )
    findings = []
    for name, item in found:
        call.stop_if_cancelled()
        if suggestions or name in PROBLEMS:
            findings.append((name, _with_id(context.store, name, item, notes)))
    return notes, findings, warnings


def _rival_decisions(snapshot: Snapshot, notes: dict[str, Note]) -> list[tuple[str, str]]:
    """List the pairs of decisions among the notes of which one may reverse the other."""
    pairs: set[tuple[str, str]] = set()
    for path in notes:
        call.stop_if_cancelled()
        others = (Ref(rival.memory.namespace, rival.memory.key).path for rival in snapshot.rivals(path))
        pairs.update((min(path, other), max(path, other)) for other in others if other in notes)
    return sorted(pairs)


def _is_of_merged_branch(store: Store, note: Note) -> bool:
    """Tell whether a memory is shared work that a merge has brought to the default branch."""
    if not ownership.is_shared_work(note.path, note.fields):
        return False
    return store.tracked.is_on_default_branch() and ownership.branch_of(note.fields) != store.tracked.branch()


def _with_id(store: Store, section: str, item: Item, notes: dict[str, Note]) -> Item:
    """Give a finding its id. It is the same in every clone, and lasts until the text of one of its memories changes."""
    paths = paths_of(item)
    texts = [_body_digest(notes[path]) if path in notes else "" for path in paths]
    parts = [section, *paths, *texts]
    if not item.others and section != "orphans":  # Other details have a similarity, which depends on the model.
        parts.append(item.detail)
    if section == "drifted":  # A further change to the code is news.
        parts += code_state(store, notes[paths[0]])
    whole = _digest("\0".join(parts))
    return replace(item, id=f"{texts[0][:_ID_PREFIX]}-{whole[:8]}", vault=store.name)


def code_state(store: Store, note: Note) -> list[str]:
    """Return a value that changes whenever the drifted code of a memory does."""
    return [str(mark.state.now and mark.state.now.hash) for mark in marks.of(store, note)]


def _body_digest(note: Note) -> str:
    """Hash a memory's text, once in a call, since a memory may have thousands of findings."""
    return call.remembered(("digest", note.revision), lambda: _digest(note.body))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _path(item: Item) -> str:
    """Return the path of a finding's first memory."""
    return Ref(item.namespace, item.key).path


def paths_of(item: Item) -> list[str]:
    """Return the paths of a finding's memories, starting with its own."""
    others = (name.split(":", 1) if ":" in name else (item.namespace, name) for name in item.others)
    return [_path(item), *(Ref(*names).path for names in others)]


def _item(path: str, detail: str) -> Item:
    """Build a finding about one memory."""
    namespace, key = Ref.of(path)
    return Item(key=key, namespace=namespace, detail=detail, others=[], similarity=None, strength=None)


def _own_findings(store: Store, notes: dict[str, Note]) -> Iterator[tuple[str, Item]]:
    """Yield what is wrong with each memory by itself, with the name of its section."""
    judged = store.usage.judged()
    for path, note in notes.items():
        memory = Summary(**results.summary_fields(note, store, judged.get(path)))
        if memory.status == "draft":
            yield "drafts", _item(path, " ".join(note.body[:120].split()) + ("…" if note.body[120:].strip() else ""))
        if memory.stale:
            yield "stale", _item(path, f"stale since {note.fields['stale_after']}")
        elif _is_of_merged_branch(store, note):
            yield "stale", _item(path, "shared work of a branch that is merged; delete it")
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
    """Return the reported outcomes that make a finding."""
    bad = [name for name in BAD_OUTCOMES if name in record]
    if record.get("irrelevant", 0) >= record.get("useful", 0) + _IRRELEVANT_MARGIN:
        bad.append("irrelevant")
    return bad
