"""Read a memory's guards, which name the commands and edits that an agent is stopped from making."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from okf.format import anchors, meta, schema
from okf.format.meta import Fields

_OPERATORS = frozenset({"&&", "||", "|", ";", "&", ">", ">>", "<"})
_LONGEST = 500  # characters


class Guard(NamedTuple):
    """One kind of call that a memory stops."""

    kind: str  # `command` or `edit`
    target: str  # a pattern of words; or a file, a folder, a glob or `file#symbol`

    def entry(self) -> dict[str, str]:
        """Return the guard as it is stored in frontmatter."""
        return {self.kind: self.target}

    def fault(self) -> str | None:
        """Say why the guard cannot be used, in words that can follow "it". Return None if it can be."""
        if not any(map(str.isalnum, self.target)):
            return "should name a command or a path, since wildcards alone would stop everything"
        if len(self.target) > _LONGEST:
            return f"should be at most {_LONGEST} characters long"
        if self.kind == "edit":
            return "should name a symbol in place of lines" if anchors.parse(self.target).lines else None
        import shlex  # Every read loads this module, and few memories have guards.

        try:
            words = shlex.split(self.target)
        except ValueError:
            return "should close its quotation marks"
        if _OPERATORS.intersection(words) or re.match(r"\w+=", self.target):
            return "should be the words of one command, with no variables, pipes or redirections"
        return None


def from_entry(entry: Mapping[str, Any]) -> list[Guard]:
    """Return the guards in one frontmatter entry, usable or not. An entry may have both `command` and `edit`."""
    return [Guard(kind, meta.text(entry.get(kind))) for kind in ("command", "edit") if meta.text(entry.get(kind))]


def of(fields: Fields) -> list[Guard]:
    """Return the usable guards in a memory's frontmatter."""
    entries = meta.mappings(fields.get(schema.GUARDS))
    return [guard for entry in entries for guard in from_entry(entry) if not guard.fault()]


def active(fields: Fields) -> list[Guard]:
    """Return the guards that may stop a call. A draft and a deprecated memory have none."""
    return of(fields) if meta.is_claim(fields) and meta.status(fields) != "draft" else []
