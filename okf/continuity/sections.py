"""Gather a briefing's memories, write them as sections, and fit those to a budget."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from okf.core import owners, results
from okf.format import anchors, escape, media, meta, ownership
from okf.format.note import Note
from okf.format.ownership import PREFERENCE_NAMES
from okf.recall import rules
from okf.render import label_details, labels
from okf.reports import Gap
from okf.search.values import KNOWLEDGE, Rival, Selection, Traits
from okf.store import unmerged
from okf.store.keys import DEFAULT_NAMESPACE, Ref
from okf.store.store import Store
from okf.types import Memory, Summary

if TYPE_CHECKING:
    from okf.search.snapshot import Snapshot


# Fit sections of text into a number of characters, the most important first.

CUT = " […]"
NOTE_ROOM = 260  # for the line that says what was left out
_SHORTEST_CUT = 90  # An entry is not cut shorter than this.


@dataclass
class Section:
    """`share` is the part of the budget that it may take before the later sections have had theirs."""

    title: str
    entries: list[str]
    share: float
    total: int = 0  # how many entries there could be, if that is more than it has
    names: list[str] = field(default_factory=list)  # of the entries, if each that is cut or left out must be named

    @property
    def size(self) -> int:
        return _size(self.title, self.entries)

    def missing_from(self, shown: list[str]) -> int:
        """How many entries are absent or cut short."""
        whole = [entry for entry in shown if not entry.endswith(CUT)]
        return max(self.total, len(self.entries)) - len(whole)


def fit(opening: str, sections: list[Section], budget: int) -> tuple[str, dict[str, int]]:
    """The text, and how many entries of each section are missing from it or cut short."""
    sections = [section for section in sections if section.entries]
    room = budget - len(opening)
    too_long = sum(section.size for section in sections) > room
    if too_long or any(section.missing_from(section.entries) for section in sections):
        room -= min(NOTE_ROOM, budget // 5)
    allowances = _allot(sections, max(room, 0), budget)

    lines = [opening]
    left_out = {}
    spare = 0  # what the earlier sections did not use
    for section, allowance in zip(sections, allowances, strict=True):
        spare += allowance
        shown, naming = _take_and_name(section, spare - _size(section.title, []))
        if shown or naming:
            lines += [f"## {section.title}", *shown, *naming]
            spare -= _size(section.title, [*shown, *naming])
        missing = section.missing_from(shown)
        if missing:
            left_out[section.title] = missing
    if left_out:
        lines.append("Left out or cut: " + ", ".join(f"{title} ({count})" for title, count in left_out.items()))
    text = "\n".join(lines)
    if len(text) > budget:
        text = text[: budget - 1] + "…"
    return text, left_out


def _size(title: str, entries: list[str]) -> int:
    return len(f"\n## {title}") + sum(len(entry) + 1 for entry in entries)


def _allot(sections: list[Section], room: int, budget: int) -> list[int]:
    """Each section in turn gets up to its share, and then each in turn what else it needs."""
    allowances = []
    for section in sections:
        share = max(int(section.share * budget), 3 * _SHORTEST_CUT)
        allowance = min(section.size, share, room)
        allowances.append(allowance)
        room -= allowance
    for index, section in enumerate(sections):
        extra = min(section.size - allowances[index], room)
        allowances[index] += extra
        room -= extra
    return allowances


def _take_and_name(section: Section, room: int) -> tuple[list[str], list[str]]:
    """Return the entries that fit, and a line that names the others if the section wants one."""
    reserved = 0
    while True:
        shown = _take(section.entries, room - reserved)
        whole = {entry for entry in shown if CUT not in entry}
        missing = [name for name, entry in zip(section.names, section.entries, strict=False) if entry not in whole]
        line = _naming(missing, room // 2 if whole else room)
        if len(line) + 1 <= reserved or not line:
            return shown, [line] if line else []
        reserved = len(line) + 1


def _naming(names: list[str], room: int) -> str:
    """Name as many as there is room for, and count the rest."""
    for count in range(len(names), 0, -1):
        more = f", and {len(names) - count} more" if count < len(names) else ""
        line = f"> Not shown whole, so read each by its key: {', '.join(names[:count])}{more}"
        if len(line) < room:
            return line
    return ""


def _take(entries: list[str], room: int) -> list[str]:
    shown = []
    for entry in entries:
        if len(entry) + 1 > room:
            if room >= _SHORTEST_CUT:
                shown.append(entry[: room - len(CUT) - 1].rstrip("\n> ") + CUT)
            break
        shown.append(entry)
        room -= len(entry) + 1
    return shown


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
RECENT = timedelta(days=7)
_MOST = 30  # memories of one kind
_MOST_IMPORTANT = 200
_DRAFTS = Traits(statuses=("draft",))
PREFERENCES = Traits(types=PREFERENCE_NAMES, tags=PREFERENCE_NAMES, folders=PREFERENCE_NAMES)
_BOOKKEEPING = Traits(types=meta.RECORD_TYPES, folders=("system",))
# All that a form has before anyone fills it in: comments, headings, placeholders, labels and punctuation.
_UNFILLED = re.compile(r"(?im)<!--.*?-->|^#.*|<[^<>\n]*>|^[^:\n]{0,40}:|\b(?:todo|tbd|fixme)\b.*|\[[^\]\n]*\](?!\()|\W")


@dataclass(frozen=True)
class Group:
    newest: list[Memory]
    total: int

    @staticmethod
    def of(memory: Memory | None) -> "Group":
        return Group([memory], 1) if memory else Group([], 0)

    def joined(self, more: list[Memory]) -> "Group":
        return Group([*self.newest, *more], self.total + len(more))


class Survey:
    """Use it while the snapshot is open. Without a namespace it covers them all."""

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
        return self._group(self._settled.having(Traits(types=types)))

    def important(self) -> Group:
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

    def displaced_rules(self) -> list[Note]:
        """Find the default branch's rules that someone's commits on this branch change or remove, shortest first."""
        rules = [
            note
            for note in unmerged.displaced(self._store)
            if meta.importance(note.fields) >= meta.RULE_IMPORTANCE or meta.concept_type(note.fields) in meta.RULE_TYPES
        ]
        return sorted((note for note in rules if anchors.may_arrive(note.fields)), key=lambda note: len(note.body))

    def knowledge(self, *, besides: Collection[str], most: int) -> tuple[list[str], list[Note]]:
        """The paths of all, and the most important and newest in full."""
        paths = [path for path in self._snapshot.paths(self._knowledge) if path not in besides]
        notes = self._snapshot.newest(self._knowledge, limit=most + len(besides))
        return paths, [note for note in notes if note.path not in besides][:most]

    def memories(self, notes: list[Note]) -> list[Memory]:
        return [results.memory(note, self._store) for note in notes]

    def preferences(self) -> Group:
        return self._group(self._settled.having(PREFERENCES))

    def latest_handoff(self) -> datetime | None:
        return self._snapshot.last_arrival(self._current.having(Traits(types=("Handoff",))))

    def doubtful(self) -> Group:
        """Stale memories, and those that the code or a reader speaks against."""
        either = Traits(is_about_code=True, is_disputed=True)
        lasting = self._own.without(Traits(types=(ownership.LOOP, ownership.FOCUS)))
        anchored = self._snapshot.find(lasting.filtered({"stale": False}).having(either))
        drifted = [note.path for note in anchored if any(results.doubts(note, self._store).values())]
        stale = lasting.filtered({"stale": True})
        notes = self._snapshot.newest(stale, limit=_MOST, also=drifted)
        return Group([results.memory(note, self._store) for note in notes], self._snapshot.count(stale) + len(drifted))

    def counts(self) -> dict[str, dict[str, int]]:
        return {
            "type": dict(self._snapshot.count_by_type(self._current).most_common()),
            "namespace": dict(self._snapshot.count_by_namespace(self._current).most_common()),
            "status": {"draft": self._snapshot.count(self._current.having(_DRAFTS))},
        }

    def orientation(self, *, has_checkpoint: bool, has_captures: bool) -> tuple[dict[str, int], list[Gap]]:
        """The points for each criterion, and the gaps."""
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
        gaps = []
        remedy = "Store system/identity: what this project is, and who works on it how."
        if not self.identity:
            gaps.append(Gap("identity_missing", "high", f"No identity. {remedy}"))
        elif not met["identity"]:
            gaps.append(Gap("identity_unfilled", "medium", f"The identity is a blank form. {remedy}"))
        if not met["checkpoint"]:
            gaps.append(Gap("no_checkpoint", "high", "No checkpoint yet. Update it at the first milestone."))
        if not (met["preference"] or met["project_fact"]):
            gaps.append(Gap("empty_vault", "high", "No memories yet. Store decisions as they are made."))
        elif not met["recent_memory"]:
            gaps.append(Gap("no_recent_memory", "medium", "Nothing was stored in 7 days."))
        if not met["transcript"]:
            gaps.append(Gap("no_transcript", "low", "No transcript is captured. `okf setup` adds the hooks."))
        return gaps

    def _group(self, selection: Selection) -> Group:
        notes = self._snapshot.newest(selection, limit=_MOST)
        return Group([results.memory(note, self._store) for note in notes], self._snapshot.count(selection))

    def _system_memory(self, key: str) -> Memory | None:
        for namespace in (self._namespace or DEFAULT_NAMESPACE, DEFAULT_NAMESPACE):
            note = self._snapshot.note(Ref(namespace, key).path)
            if note:
                return None if meta.status(note.fields) == "deprecated" else results.memory(note, self._store)
        return None


# Memories and times as a briefing writes them.

_ITEM_LENGTH = 800


class Entries:
    """Makes sections, in which no memory comes twice."""

    def __init__(self, namespace: str, exported: str, rivals: Callable[[str], list[Rival]]) -> None:
        self._namespace = namespace
        self._exported = exported
        self._rivals = rivals
        self.taken: set[str] = set()  # paths
        self.whole: dict[str, str] = {}  # the entries that are not cut, by path
        self.remarks: dict[str, str] = {}  # a line to add to an entry, by path

    def section(
        self, title: str, group: Group, *, share: float, most: int | None = None, length: int = _ITEM_LENGTH
    ) -> Section:
        new = [memory for memory in group.newest if path_of(memory) not in self.taken and not self._is_exported(memory)]
        entries = {path_of(memory): self._entry(memory, length) for memory in new[:most]}
        self.taken.update(entries)
        self.whole |= {path: entry for path, entry in entries.items() if CUT not in entry}
        return Section(title, list(entries.values()), share=share, total=group.total - len(group.newest) + len(new))

    def rules(self, title: str, group: Group, *, share: float, length: int = _ITEM_LENGTH) -> Section:
        """Make a section in which no long memory pushes out a short one, and each that is cut is named."""
        ordered = sorted(group.newest, key=_rule_order)
        new = {path_of(memory) for memory in ordered} - self.taken
        section = self.section(title, Group(ordered, group.total), share=share, length=length)
        section.names = [self.name(path) for path in map(path_of, ordered) if path in new and path in self.taken]
        return section

    def displaced(self, title: str, notes: list[Note], *, share: float) -> Section:
        """Make a section of versions that git has, and this checkout does not."""
        quoted = [escape.quotation(cut(note.body, _ITEM_LENGTH), f"[{self.name(note.path)}]") for note in notes]
        return Section(title, quoted, share=share)

    def size(self, memories: Sequence[Memory]) -> int:
        return sum(len(self._entry(memory, 10**9)) + 1 for memory in memories)

    def name(self, path: str) -> str:
        return escape.mark_value(Ref.of(path).name_from(self._namespace))

    def _entry(self, memory: Memory, length: int) -> str:
        path = path_of(memory)
        label = ", ".join([self.name(path), standing(memory), *self._conflicts(memory)])
        entry = escape.quotation("\n".join([text_of(memory, length), *label_details(memory)]), f"[{label}]")
        return f"{entry}\n{self.remarks[path]}" if path in self.remarks else entry

    def _conflicts(self, memory: Memory) -> list[str]:
        """They are in the label, so that no cut can leave a reversed decision looking current."""
        found: dict[str, str] = {}
        for rival in self._rivals(path_of(memory)) if memory.type.lower() == "decision" else ():
            relation = "may be reversed by" if rival.is_later else "may reverse"
            found.setdefault(relation, self.name(Ref(rival.memory.namespace, rival.memory.key).path))
        return [f"{relation} {name}" for relation, name in found.items()]

    def _is_exported(self, memory: Memory) -> bool:
        """A rule file does not show what speaks against a memory."""
        if not self._exported.strip() or memory.drifted or memory.failed_checks or memory.disputes or memory.stale:
            return False
        if memory.unmerged or memory.in_conflict:
            return False
        if self._conflicts(memory) or not memory.path.is_file():
            return False
        return rules.has(self._exported, Note.parse(path_of(memory), memory.path.read_bytes()))


def _rule_order(memory: Memory) -> tuple[int, int]:
    """Those of a sentence or two come first, the most important before the others. Then the shortest is next."""
    length = len(whole_text(memory))
    return 0 if length <= meta.SHORT_TEXT else length, -memory.importance


def path_of(memory: Summary) -> str:
    return Ref(memory.namespace, memory.key).path


def whole_text(memory: Memory) -> str:
    return memory.content if isinstance(memory.content, str) else json.dumps(memory.content, ensure_ascii=False)


def text_of(memory: Memory, length: int) -> str:
    text = whole_text(memory).strip()
    return cut(text, length) if text else cut(media.summary(memory.frontmatter), length) or memory.title[:80]


def cut(text: str, length: int) -> str:
    return text[:length] + CUT if len(text) > length else text


def standing(memory: Memory) -> str:
    return ", ".join(dict.fromkeys([memory.trust, *labels(memory)]))


def age(moment: datetime | None, now: datetime) -> str:
    if moment is None:
        return "undated"
    minutes = int((now - moment).total_seconds() // 60)
    for unit, size in (("day", 1_440), ("hour", 60), ("minute", 1)):
        count = minutes // size
        if count == 1:
            return f"1 {unit} ago"
        if count > 1:
            return f"{count} {unit}s ago"
    return "just now"
