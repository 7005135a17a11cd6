"""Gather a briefing's memories, and write them as sections."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from okf import render
from okf.core import owners, results
from okf.format import cues, escape, media, meta, ownership, rule_files
from okf.format.note import Note
from okf.format.ownership import PREFERENCE_NAMES
from okf.recall import rules
from okf.render import Entry, Section
from okf.reports import Gap
from okf.search.values import KNOWLEDGE, Rival, Selection, Traits
from okf.store import unmerged
from okf.store.conversations import DeliveryKey, Origin
from okf.store.keys import DEFAULT_NAMESPACE, Ref
from okf.store.store import Store
from okf.types import Memory, Summary

if TYPE_CHECKING:
    from okf.search.snapshot import Snapshot


# What a vault holds for a briefing, and how well that orients an agent.

# The points that each gives to the orientation score.
CRITERIA = {
    "identity": 20,
    "checkpoint": 20,
    "transcript": 20,
    "recent_memory": 20,
    "preference": 10,
    "project_fact": 10,
}
FIRST_STEP = "No lasting memories yet: when you learn a rule, a reason or a trap that the code does not show, store it."
RECENT = timedelta(days=7)
_MOST = 30  # memories of one kind
_MOST_IMPORTANT = 200
_MOST_COMPARED = 200
_MOST_IMPORTED = 2_000
_DRAFTS = Traits(statuses=("draft",))
PREFERENCES = Traits(types=PREFERENCE_NAMES, tags=PREFERENCE_NAMES, folders=PREFERENCE_NAMES)
_BOOKKEEPING = Traits(types=meta.RECORD_TYPES, folders=("system",))
# All that a form has before anyone fills it in: comments, headings, placeholders, labels and punctuation.
_UNFILLED = re.compile(r"(?im)<!--.*?-->|^#.*|<[^<>\n]*>|^[^:\n]{0,40}:|\b(?:todo|tbd|fixme)\b.*|\[[^\]\n]*\](?!\()|\W")


@dataclass(frozen=True)
class Group:
    """The newest memories of one kind, and how many there are in all."""

    newest: list[Memory]
    total: int

    @staticmethod
    def of(memory: Memory | None) -> "Group":
        return Group([memory], 1) if memory else Group([], 0)

    def joined(self, more: list[Memory]) -> "Group":
        return Group([*self.newest, *more], self.total + len(more))


class Doubted(NamedTuple):
    """The paths of the memories that may no longer hold."""

    contested: list[str]  # A reader has disputed them, or the code fails their check.
    outdated: list[str]  # drifted or stale
    is_all: bool


class Survey:
    """Answers a briefing's questions about one namespace, or all. Use it only while the snapshot is open."""

    def __init__(self, snapshot: "Snapshot", store: Store, namespace: str | None) -> None:
        self._snapshot = snapshot
        self._store = store
        self._namespace = namespace
        self._current = Selection({"namespace": namespace})
        self._own = self._current.having(Traits(owners=("", owners.person(store))))  # the team's and the caller's
        self._settled = self._own.without(_DRAFTS)
        # Earlier foci are work that is over, and no knowledge.
        self._knowledge = KNOWLEDGE.filtered({"namespace": namespace}).without(Traits(types=(ownership.FOCUS,)))
        self.identity = self._system_memory("system/identity")
        self.policy = self._system_memory("system/policy")

    def of_type(self, *types: str) -> Group:
        """Find the team's and the caller's memories of these types, drafts aside."""
        return self._group(self._settled.having(Traits(types=types)))

    def important(self) -> Group:
        """Find the memories that are important enough to be rules, the most important first."""
        lasting = self._settled.without(Traits(types=(*meta.RECORD_TYPES, ownership.FOCUS)))
        selection = lasting.filtered({"fields": {"importance": list(range(meta.RULE_IMPORTANCE, 11))}})
        notes = self._snapshot.newest(selection, limit=_MOST_IMPORTANT)
        notes.sort(key=lambda note: -meta.importance(note.fields))
        applying = [note for note in notes if owners.applies(self._store, note)]
        return Group(self.memories(applying), self._snapshot.count(selection) - len(notes) + len(applying))

    def unmerged(self) -> Group:
        """Find the memories that someone else's branch has brought, work state aside."""
        lasting = self._settled.without(Traits(types=(*meta.RECORD_TYPES, ownership.FOCUS)))
        notes = self._snapshot.find(lasting) if unmerged.is_possible(self._store) else []
        found = [note for note in notes if results.is_unmerged(note, self._store)]
        return Group(self.memories(found), len(found))

    def imported(self) -> list[Note]:
        """Find the rules that were imported from instructions files."""
        return self._snapshot.find(self._current.having(Traits(folders=("rules",))), limit=_MOST_IMPORTED)

    def displaced_rules(self) -> list[Note]:
        """Find the default branch's rules that someone's commits on this branch change or remove, shortest first."""
        rules = [
            note
            for note in unmerged.displaced(self._store)
            if meta.importance(note.fields) >= meta.RULE_IMPORTANCE or meta.concept_type(note.fields) in meta.RULE_TYPES
        ]
        return sorted((note for note in rules if cues.may_arrive(note.fields)), key=lambda note: len(note.body))

    def knowledge(self, *, besides: Collection[str], most: int) -> tuple[list[str], list[Note]]:
        """Return the paths of all lasting memories but those `besides`, and the first `most` as notes."""
        paths = [path for path in self._snapshot.paths(self._knowledge) if path not in besides]
        notes = self._snapshot.newest(self._knowledge, limit=most + len(besides))
        return paths, [note for note in notes if note.path not in besides][:most]

    def memories(self, notes: list[Note]) -> list[Memory]:
        """Convert notes to results."""
        return [results.memory(note, self._store) for note in notes]

    def preferences(self) -> Group:
        """Find the team's and the caller's preferences."""
        return self._group(self._settled.having(PREFERENCES))

    def latest_handoff(self) -> datetime | None:
        """Return when the last handoff arrived."""
        return self._snapshot.last_arrival(self._current.having(Traits(types=("Handoff",))))

    def doubted(self) -> Doubted:
        """Find the memories that the code or a reader speaks against, and the stale ones.

        Comparing a memory with its code takes time, so only the most important and newest are compared.
        """
        lasting = self._own.without(Traits(types=(ownership.LOOP, ownership.FOCUS)))
        checkable = lasting.having(Traits(is_about_code=True, is_disputed=True))
        notes = self._snapshot.newest(checkable, limit=_MOST_COMPARED)
        caveats = {note.path: results.caveats(note, self._store) for note in notes}
        contested = [path for path, found in caveats.items() if found.get("failed_checks") or found.get("disputes")]
        drifted = [path for path, found in caveats.items() if found["drifted"]]
        stale = self._snapshot.paths(lasting.filtered({"stale": True}))
        outdated = [path for path in dict.fromkeys([*drifted, *stale]) if path not in contested]
        return Doubted(contested, outdated, is_all=len(notes) < _MOST_COMPARED)

    def newest_of(self, paths: list[str], most: int) -> Group:
        """Read the most important and newest of some memories."""
        nothing = self._current.having(Traits())
        return Group(self.memories(self._snapshot.newest(nothing, limit=most, also=paths)), len(paths))

    def counts(self) -> dict[str, dict[str, int]]:
        """Count the current memories by type and namespace, and the drafts."""
        return {
            "type": dict(self._snapshot.count_by_type(self._current).most_common()),
            "namespace": dict(self._snapshot.count_by_namespace(self._current).most_common()),
            "status": {"draft": self._snapshot.count(self._current.having(_DRAFTS))},
        }

    def orientation(self, *, has_checkpoint: bool, has_captures: bool) -> tuple[dict[str, int], list[Gap]]:
        """Return the points earned for each criterion of the orientation score, and the gaps."""
        count = self._snapshot.count
        knowledge = self._current.without(_BOOKKEEPING)
        met = {
            "identity": bool(self.identity and _UNFILLED.sub("", str(self.identity.content)[:10_000])),
            "checkpoint": has_checkpoint,
            "transcript": has_captures,
            "recent_memory": count(knowledge.filtered({"since": self._store.clock() - RECENT})) > 0,
            "preference": count(self._own.without(_BOOKKEEPING).having(PREFERENCES)) > 0,
            "project_fact": count(knowledge.without(PREFERENCES)) > 0,
        }
        points = {name: worth if met[name] else 0 for name, worth in CRITERIA.items()}
        return points, self._gaps(met)

    def _gaps(self, met: dict[str, bool]) -> list[Gap]:
        """List a gap, with its remedy, for each criterion that is not met."""
        gaps = []
        remedy = "Store system/identity: what this project is, and who works on it how."
        if not self.identity:
            gaps.append(Gap("identity_missing", "high", f"No identity. {remedy}"))
        elif not met["identity"]:
            gaps.append(Gap("identity_unfilled", "medium", f"The identity is a blank form. {remedy}"))
        if not met["checkpoint"]:
            gaps.append(Gap("no_checkpoint", "high", "No checkpoint yet. Update it at the first milestone."))
        if not (met["preference"] or met["project_fact"]):
            gaps.append(Gap("empty_vault", "high", FIRST_STEP))
        elif not met["recent_memory"]:
            gaps.append(Gap("no_recent_memory", "medium", "Nothing was stored in 7 days."))
        if not met["transcript"]:
            gaps.append(Gap("no_transcript", "low", "No transcript is captured. `okf setup` adds the hooks."))
        return gaps

    def _group(self, selection: Selection) -> Group:
        """Read the newest memories of a selection."""
        notes = self._snapshot.newest(selection, limit=_MOST)
        return Group([results.memory(note, self._store) for note in notes], self._snapshot.count(selection))

    def _system_memory(self, key: str) -> Memory | None:
        """Read a memory such as `system/identity`, from this namespace or else the default one."""
        for namespace in (self._namespace or DEFAULT_NAMESPACE, DEFAULT_NAMESPACE):
            note = self._snapshot.note(Ref(namespace, key).path)
            if note:
                return None if meta.status(note.fields) == "deprecated" else results.memory(note, self._store)
        return None


# Memories and times as a briefing writes them.

_ITEM_LENGTH = 800


class SectionBuilder:
    """Builds sections out of one vault's memories, in such a way that no memory comes twice."""

    def __init__(
        self, namespace: str, exported: str, rivals: Callable[[str], list[Rival]], origin: Origin = Origin.VAULT
    ) -> None:
        """`exported` is the text of the rule files that the model has. A memory that is in it gets no entry."""
        self._namespace = namespace
        self._exported = exported
        self._rivals = rivals
        self._origin = origin
        self.taken: set[str] = set()  # the paths of the memories that get no further entry
        self.entries: list[Entry] = []  # all that were built, in that order
        self.drifted: set[str] = set()  # the paths of those that have drifted
        self.remarks: dict[str, str] = {}  # a line to add to an entry, by path

    def section(
        self,
        title: str,
        group: Group,
        *,
        share: float,
        most: int | None = None,
        length: int = _ITEM_LENGTH,
        named: bool = False,
    ) -> Section:
        """Build a section of at most `most` memories, each cut to `length`. With `named`, missing ones are named."""
        new = [memory for memory in group.newest if path_of(memory) not in self.taken and not self._is_exported(memory)]
        by_path = {path_of(memory): memory for memory in new[:most]}
        entries = [self._entry(memory, length, named=named) for memory in by_path.values()]
        self.taken.update(by_path)
        self.entries += entries
        return Section(title, entries, share=share, total=group.total - len(group.newest) + len(new))

    def rules(self, title: str, group: Group, *, share: float, length: int = _ITEM_LENGTH) -> Section:
        """Build a section in which no long memory pushes out a short one, and each that is cut is named."""
        ordered = Group(sorted(group.newest, key=_rule_order), group.total)
        return self.section(title, ordered, share=share, length=length, named=True)

    def displaced(self, title: str, notes: list[Note], *, share: float) -> Section:
        """Build a section of versions that git has, and this checkout does not."""
        entries = [quoted_entry(note.body, _ITEM_LENGTH, self.name(note.path)) for note in notes]
        return Section(title, entries, share=share)

    def lines(self, notes: list[Note], memories: list[Memory], lengths: Sequence[int], room: int) -> list[Entry] | None:
        """Write each memory whole, or as a pointer if it is longer than a line. Return None if they cannot all fit.

        A line has the first of the `lengths` with which they do.
        """
        pairs = [(note, memory) for note, memory in zip(notes, memories, strict=True) if not self._is_exported(memory)]
        whole = [self._entry(memory, meta.SHORT_TEXT) for _, memory in pairs]
        for length in lengths:
            entries = [
                entry if len(text_of(memory)) <= length else self._pointer(note, memory, length)
                for entry, (note, memory) in zip(whole, pairs, strict=True)
            ]
            if sum(len(entry.text) + 1 for entry in entries) <= room:
                self.taken.update(note.path for note in notes)
                self.entries += entries
                return entries
        return None

    def _pointer(self, note: Note, memory: Memory, length: int) -> Entry:
        """Write one line that says what a memory is about, after its name and labels."""
        label = ", ".join([self.name(note.path), *render.labels(memory), *self._conflicts(memory)])
        line = render.clip_words(render.pointer_text(note), min(length, render.POINTER_LENGTH))
        line += "" if line.endswith("…") else render.CUT
        return Entry(escape.quotation(line, f"[{label}]"), DeliveryKey(note.path, self._origin), is_cut=True)

    def name(self, path: str) -> str:
        """Return a memory's key for a label, with its namespace unless that is the briefing's."""
        return escape.mark_value(Ref.of(path).name_from(self._namespace))

    def _entry(self, memory: Memory, length: int, *, named: bool = False) -> Entry:
        """Quote a memory after its name and labels, and add the details of the labels and any remark."""
        path = path_of(memory)
        label = ", ".join([self.name(path), *render.labels(memory), *self._conflicts(memory)])
        entry = quoted_entry(text_of(memory), length, label, after=render.label_details(memory))
        if path in self.remarks:
            entry = entry._replace(text=f"{entry.text}\n{self.remarks[path]}", ends_at_cut=False)
        if memory.drifted:  # It is to come again when the agent opens its code, where the label matters.
            self.drifted.add(path)
        return entry._replace(key=DeliveryKey(path, self._origin), name=self.name(path) if named else "")

    def _conflicts(self, memory: Memory) -> list[str]:
        """Name the decisions that may reverse this one, or that it may reverse.

        They go into the label, so that no cut can leave a reversed decision looking current.
        """
        found: dict[str, str] = {}
        for rival in self._rivals(path_of(memory)) if memory.type.lower() == "decision" else ():
            relation = "may be reversed by" if rival.is_later else "may reverse"
            found.setdefault(relation, self.name(Ref(rival.memory.namespace, rival.memory.key).path))
        return [f"{relation} {name}" for relation, name in found.items()]

    def _is_exported(self, memory: Memory) -> bool:
        """Tell whether the rule files say all there is to say of a memory. They never show what speaks against one."""
        if not self._exported.strip() or memory.drifted or memory.failed_checks or memory.disputes or memory.stale:
            return False
        if memory.unmerged or memory.in_conflict:
            return False
        if self._conflicts(memory) or not memory.path.is_file():
            return False
        return rules.has(self._exported, Note.parse(path_of(memory), memory.path.read_bytes()))


def _rule_order(memory: Memory) -> tuple[int, int]:
    """Return a sort key that puts rules of a sentence or two first, by importance, and then the rest by length."""
    length = len(render.unindented_text(memory.content))
    return 0 if length <= meta.SHORT_TEXT else length, -memory.importance


def path_of(memory: Summary) -> str:
    """Return a memory's path in its vault."""
    return Ref(memory.namespace, memory.key).path


def text_of(memory: Memory) -> str:
    """Return a memory's content as text. Its attachments, or else its title, stand in for an empty one.

    An imported rule follows its title, since it may have stood under a heading such as "Never".
    """
    text = render.unindented_text(memory.content).strip() or media.summary(memory.frontmatter) or memory.title[:80]
    has_heading = render.has_own_title(memory) and rule_files.imported_from(memory.frontmatter)
    return f"{memory.title}: {text}" if has_heading else text


def quoted_entry(
    text: str, length: int, label: str = "", *, before: Sequence[str] = (), after: Sequence[str] = ()
) -> Entry:
    """Quote a text after its label, cut to `length`. The lines `before` and `after` it are never cut."""
    lines = [*before, render.cut(text, length), *after]
    quotation = escape.quotation("\n".join(lines), f"[{label}]" if label else "")
    is_cut = len(text) > length
    return Entry(quotation, is_cut=is_cut, ends_at_cut=is_cut and not after)
