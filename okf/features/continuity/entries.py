"""Memories and times as a briefing writes them."""

import json
from collections.abc import Callable, Sequence
from datetime import datetime

from okf.features.continuity.budget import CUT, Section
from okf.features.continuity.survey import Group
from okf.features.recall import rules
from okf.format import escape, media, meta
from okf.format.note import Note
from okf.render import label_details, labels
from okf.search.values import Rival
from okf.store.keys import Ref
from okf.types import Memory, Summary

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
