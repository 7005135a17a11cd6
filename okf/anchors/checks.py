"""Run a memory's checks: literal text that some file must contain, or that no file may contain."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from okf.anchors import code, shortlist
from okf.format import anchors, meta, schema
from okf.format.meta import Fields
from okf.format.text import unix_lines

_MAX_QUOTED = 60  # characters of a check's text


class Check(NamedTuple):
    """One condition on the project's files, under which a memory holds."""

    path: str  # a file, a folder or a glob
    text: str
    is_wanted: bool  # `contains`, as against `lacks`

    def __str__(self) -> str:
        return f"{self.path} {'contains' if self.is_wanted else 'lacks'} {self.quoted}"

    def entry(self) -> dict[str, str]:
        """Return the check as it is stored in frontmatter."""
        return {"path": self.path, "contains" if self.is_wanted else "lacks": self.text}

    @property
    def quoted(self) -> str:
        """Return the start of the check's text in quotation marks, for a message."""
        return f'"{self.text[:_MAX_QUOTED]}…"' if len(self.text) > _MAX_QUOTED else f'"{self.text}"'


class Failure(NamedTuple):
    """A check that does not hold, and why."""

    check: Check
    cause: str
    places: list[tuple[str, int]]  # each file that has the unwanted text, with its first such line


def of(fields: Fields) -> list[Check]:
    """Return the checks in a memory's frontmatter."""
    return [check for entry in meta.mappings(fields.get(schema.CHECKS)) for check in from_entry(entry)]


def from_entry(entry: Mapping[str, Any]) -> Iterator[Check]:
    """Yield the checks in one frontmatter entry, which may have both `contains` and `lacks`."""
    path = meta.text(entry.get("path"))
    for name in ("contains", "lacks"):
        if path and isinstance(entry.get(name), str) and entry[name]:
            yield Check(path, unix_lines(entry[name]), is_wanted=name == "contains")


def failures(project: Path, fields: Fields) -> list[Failure]:
    """Run all of a memory's checks, and return those that fail."""
    return list(filter(None, (failure(project, check) for check in of(fields))))


def failure(project: Path, check: Check) -> Failure | None:
    """Run one check. Return None if it holds, or if it cannot be run."""
    if names_ignored_file(project, check):
        return None
    places, examples = _search(project, check)
    if not check.is_wanted:
        return Failure(check, has_unwanted(check, places), places) if places else None
    if places or code.why_left_out(project, check.path):
        return None
    if len(examples) == 1:
        return Failure(check, f"{examples[0]} does not have {check.quoted}", [])
    cause = f"no file of {check.path} has {check.quoted}" if examples else f"{check.path}, with {check.quoted}, is gone"
    return Failure(check, cause, [])


def _search(project: Path, check: Check) -> tuple[list[tuple[str, int]], list[str]]:
    """Return each of the check's files that has its text, with the first such line, and up to two of all its files."""
    known = shortlist.load(project, check.path, check.text)
    if known:
        covered = (path for path in known.paths if anchors.covers(check.path, path))
        return _with_text({path: code.listed(project, path) for path in covered}, check.text), known.examples
    files = matching(project, check.path)
    examples = list(files)[:2]
    is_worth_saving = len(files) >= shortlist.MANY and anchors.covers(check.path, examples[0])
    taken = shortlist.snapshot(project) if is_worth_saving and not code.submodules_at(project, check.path) else None
    places = _with_text(files, check.text)
    if taken:
        shortlist.save(project, check.path, check.text, taken, examples=examples, with_text=dict(places))
    return places, examples


def _with_text(files: Mapping[str, code.File | None], text: str) -> list[tuple[str, int]]:
    """Return each file that has a text, with its first such line."""
    lines = ((path, first_line(file, text)) for path, file in files.items() if file)
    return [(path, line) for path, line in lines if line]


def fails_in(project: Path, check: Check, path: str) -> bool:
    """Tell whether one file is a reason why a check fails. Others are read only if it lacks a wanted text."""
    is_covered = anchors.covers(check.path, path)
    if not is_covered and anchors.before_glob(check.path) and not (project / anchors.before_glob(check.path)).exists():
        is_covered = anchors.covers(code.after_renames(project, anchors.Anchor(check.path)).path, path)
    file = code.readable(project, path) if is_covered else None
    has_text = bool(file and first_line(file, check.text))
    if not check.is_wanted:
        return has_text
    return is_covered and not has_text and failure(project, check) is not None


def names_ignored_file(project: Path, check: Check) -> bool:
    """Tell whether a check is on a file that git ignores. It is never run, since it could confirm a guessed secret."""
    return bool(code.find(project, check.path)) and not code.readable(project, check.path)


def has_unwanted(check: Check, places: list[tuple[str, int]]) -> str:
    """Describe where the text of a failed `lacks` check was found."""
    (path, line), *others = places
    return f"{path}:{line} has {check.quoted}" + (f", and {len(others)} more" if others else "")


def matching(project: Path, pattern: str) -> dict[str, code.File]:
    """Find the files of a check. A file or a folder is followed through renames."""
    present = code.after_renames(project, anchors.Anchor(pattern)).path
    if code.find(project, present):
        found = {present: code.readable(project, present)}
    else:
        paths = code.listing_for(project, present)
        found = {path: code.listed(project, path) for path in paths if anchors.covers(present, path)}
    return {path: file for path, file in found.items() if file}


@lru_cache(maxsize=100_000)
def first_line(file: code.File, text: str) -> int | None:
    """Return the number of the first line at which a file has some text, or None if it lacks the text."""
    content = code.text(file) or ""
    at = content.find(text)
    return None if at < 0 else content.count("\n", 0, at) + 1
