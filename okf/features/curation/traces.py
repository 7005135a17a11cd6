"""The texts that a memory has had, and whether another text is one of them, repeats one, or quotes one."""

from collections import Counter

from okf.format import links, media, meta, schema, secrets
from okf.format.document import Document
from okf.format.note import revision_of
from okf.format.yaml12 import splice

_TEMPLATE_USES = 5
_TELLING_LENGTH = 12  # characters; a shorter line may stand in any text


class Traces:
    def __init__(self) -> None:
        self.attachment_names: set[str] = set()
        self.attachment_revisions: set[str] = set()
        self._bodies: set[str] = set()
        self._lines: set[str] = set()
        self._revisions: set[str] = set()
        self._identities: set[tuple[str, ...]] = set()

    def add(self, data: bytes) -> None:
        document = Document.parse(data)
        self._revisions.add(revision_of(data))
        if meta.updated(document.fields):  # Two undated notes may differ in nothing but their links.
            self._identities.add(_identity(document))
        self.attachment_names.update(media.entries(document.fields))
        self.attachment_revisions.update(attachment_revisions(document))
        if document.body.strip():
            self._bodies.add(_words(document.body))
        lines = (_words(line) for line in document.body.split("\n") if not line.startswith("#"))
        self._lines.update(line for line in lines if len(line) >= _TELLING_LENGTH)

    def is_exact_version(self, data: bytes) -> bool:
        return revision_of(data) in self._revisions

    def is_version(self, data: bytes) -> bool:
        """Perhaps with its links repaired by a move."""
        return self.is_exact_version(data) or _identity(Document.parse(data)) in self._identities

    def found_in(self, document: Document) -> set[str]:
        """The whole versions and the lines that another memory holds."""
        carried = meta.mappings(document.fields.get(schema.UNSEEN))  # checkpoints that it replaced unseen
        words = _words("\n".join([document.body, *(meta.text(entry.get("text")) for entry in carried)])).casefold()
        telling = (piece for piece in self._lines | self._bodies if len(piece) >= _TELLING_LENGTH)
        found = {piece for piece in telling if piece.casefold() in words}
        return found | {body for body in self._bodies if body.casefold() == words}

    def holders(self, found: dict[str, set[str]]) -> list[str]:
        """Of the answers of `found_in`, by name, those that hold more than the lines of a common template."""
        counts = Counter(piece for pieces in found.values() for piece in pieces)
        own = {piece for piece, count in counts.items() if piece in self._bodies or count < _TEMPLATE_USES}
        return [name for name, pieces in found.items() if pieces & own]

    def is_quoted_in(self, text: str) -> bool:
        """Whether a capture holds a line of it, with or without its secrets."""
        words = _words(text)
        return any(piece in words or secrets.redact(piece) in words for piece in self._lines | self._bodies)


def attachment_revisions(document: Document) -> set[str]:
    return {meta.text(entry.get(schema.HASH)) for entry in media.entries(document.fields).values()}


def _words(text: str) -> str:
    return " ".join(text.split())


def _identity(document: Document) -> tuple[str, ...]:
    fields = document.fields
    body = splice(document.body, [(link.start, link.end, "") for link in links.in_body(document.body)])
    return body.strip(), meta.text(fields.get("title")), meta.author(fields), str(meta.updated(fields))
