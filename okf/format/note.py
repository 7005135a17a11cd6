"""Parse a memory's file into a `Note`, the one form in which both the store and the index give it."""

import hashlib
from typing import Any, NamedTuple, Self

from okf.errors import printable
from okf.format import content, markers
from okf.format.document import Document
from okf.format.text import nfc


def revision_of(data: bytes) -> str:
    """Return the revision of a file, which is the start of the SHA-256 of its bytes."""
    return hashlib.sha256(data).hexdigest()[:12]


class Note(NamedTuple):
    """A parsed memory."""

    path: str  # in the vault, in Unicode's composed form
    fields: dict[str, Any]
    body: str
    revision: str
    problems: list[str]
    unparsed: str = ""  # damaged frontmatter
    attached: str = ""  # the text of its attachments, in the index
    spelling: str = ""  # the path on disk, where its Unicode form differs

    @property
    def file(self) -> str:
        """Return the path as it is spelt on disk."""
        return self.spelling or self.path

    @property
    def is_in_conflict(self) -> bool:
        """Tell whether the file has git's conflict markers.

        Those in a code block may be an example, and do not count.
        """
        return bool(self.problems) and any(markers.find(f"{self.unparsed}\n{self.body}\n"))

    @classmethod
    def parse(cls, file: str, data: bytes) -> Self:
        """Parse the bytes of the file at a path in the vault. What is wrong with them is listed in `problems`."""
        document = Document.parse(data)
        name = printable(file)
        problems = [f"{name}:{problem.line}: {problem.message}" for problem in document.problems if problem.error]
        if not problems and content.is_broken(document.fields, document.body):
            problems = [f"{name}:{document.line_at(0)}: the JSON block does not parse; mend it"]
        path = nfc(file)  # A name enters here as the file system spells it.
        return cls(
            path,
            document.fields,
            document.body,
            revision_of(data),
            problems,
            unparsed=document.header if document.damage else "",
            spelling="" if path == file else file,
        )
