"""Fit sections of text into a number of characters, the most important first."""

from dataclasses import dataclass, field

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
