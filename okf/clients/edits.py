"""Changes to a project's own files, all worked out before any is written."""

import os
import re
from collections.abc import Callable
from difflib import SequenceMatcher
from pathlib import Path
from typing import TypeVar

from okf.errors import InvalidInput
from okf.format.document import Document
from okf.format.text import unix_lines
from okf.reports import Edit
from okf.store import files

T = TypeVar("T")


class Edits:
    def __init__(self, project: Path) -> None:
        self.project = project
        self._before: dict[Path, bytes | None] = {}
        self._after: dict[Path, bytes | None] = {}

    def text(self, name: str) -> str:
        """Return a file's text as the edits so far leave it, or nothing if it is absent."""
        _, document = self._document(name)
        return unix_lines(document.text)

    def is_same_file(self, name: str, other: str) -> bool:
        return os.path.realpath(self.project / name) == os.path.realpath(self.project / other)

    def original(self, name: str) -> str | None:
        """Return a file's text before any edit, or None if it was absent."""
        path, _ = self._document(name)
        data = self._before[path]
        return None if data is None else Document.parse(data).text

    def read(self, name: str, reader: Callable[[str], T]) -> T:
        """Return what `reader` makes of a file's text. Its ValueError becomes InvalidInput, which names the file."""
        try:
            return reader(self.text(name))
        except (ValueError, RecursionError) as error:
            raise InvalidInput(
                f"Cannot read {name}: {error}. Mend it and run this again; nothing was changed."
            ) from None

    def keep(self, name: str, text: str) -> None:
        """If the edits would remove a file, leave it with this text, which may be empty."""
        path, _ = self._document(name)
        if self._before[path] is not None and self._after.get(path, b"") is None:
            self._after[path] = text.encode()

    def change(self, name: str, edit: Callable[[str], str]) -> None:
        """Plan a change.

        `edit` maps the old text to the new, with LF line ends. A file that is left empty is removed.
        """
        path, document = self._document(name)
        old = unix_lines(document.text)
        new = self.read(name, edit)
        self._after.setdefault(path, self._before[path])
        if new != old:
            written = Document(_with_line_ends(new, document), bom=document.bom)
            self._after[path] = written.to_bytes() if new else None

    def apply(self, *, dry_run: bool) -> list[Edit]:
        """Write the planned changes, unless this is a dry run, and report each file."""
        report = []
        for path, after in self._after.items():
            if after is None and self._before[path] is None:
                continue
            action = _action(self._before[path], after)
            report.append(Edit(path.relative_to(self.project).as_posix(), action))
            if dry_run or action == "unchanged":
                continue
            with files.explained("write", path):
                if after is None:
                    path.unlink()
                    files.prune(path.parent, self.project)
                else:
                    files.write(path, after)
        return report

    def _document(self, name: str) -> tuple[Path, Document]:
        """Return a file's real path and its planned contents. Refuse one that is outside the project, or damaged."""
        path = Path(os.path.realpath(self.project / name))
        if not path.is_relative_to(self.project) or ".git" in path.relative_to(self.project).parts:
            raise InvalidInput(f"{name} is a symlink out of the project's files. Make it a real file.")
        if path not in self._before:
            with files.explained("read", path):
                self._before[path] = files.read(path)[0] if path.exists() else None
        document = Document.parse(self._after.get(path, self._before[path]) or b"")
        if document.lossy and document.damage:
            raise InvalidInput(f"Cannot read {name}: {document.damage.message}. Nothing was changed.")
        return path, document


def _action(before: bytes | None, after: bytes | None) -> str:
    """Say whether a file is unchanged, removed, created or updated."""
    if after == before:
        return "unchanged"
    if after is None:
        return "removed"
    return "created" if before is None else "updated"


def _with_line_ends(text: str, original: Document) -> str:
    """Give each line that was there its old line end, and each new line the file's usual one."""
    old = original.text.splitlines(keepends=True)
    new = text.splitlines(keepends=True)
    matcher = SequenceMatcher(None, [unix_lines(line) for line in old], new)
    lines = []
    for kind, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        if kind == "equal":
            lines += old[old_start:old_end]
        else:
            lines += [line.replace("\n", original.newline) for line in new[new_start:new_end]]
    return "".join(lines)


def with_block(text: str, block: str, opening: str, closing: str) -> str:
    """Set the lines between two markers. Missing markers are added at the end, after a blank line."""
    _check_markers(text, opening, closing)
    if opening in text:
        return f"{text[: text.index(opening)]}{opening}\n{block}\n{text[text.index(closing) :]}"
    if text:
        text += "\n" if text.endswith("\n") else "\n\n"
    return f"{text}{opening}\n{block}\n{closing}\n"


def without_block(text: str, opening: str, closing: str) -> str:
    """Remove two markers, the lines between them and the blank line before them."""
    _check_markers(text, opening, closing)
    return re.sub(rf"(?s)(?:(?<=\n)\n)?{re.escape(opening)}.*{re.escape(closing)}\n?", "", text)


def _check_markers(text: str, opening: str, closing: str) -> None:
    """Raise ValueError unless the text has no markers, or one of each in the right order."""
    count = text.count(opening)
    if count > 1 or count != text.count(closing) or text.find(opening) > text.find(closing):
        raise ValueError(f"it should have one `{opening}` before one `{closing}`")
