"""Describe the adopted documents for the page, which shows them beside the memories and never writes to them."""

import posixpath
from typing import Any
from urllib.parse import unquote

from okf.anchors import code
from okf.core import documents
from okf.core.context import Context
from okf.debug import suppress
from okf.errors import StorageError
from okf.format import meta, secrets
from okf.format.document import Document
from okf.format.note import Note
from okf.render import clip_words, labels
from okf.search.documents import Documents
from okf.store import files
from okf.store.keys import DOCUMENTS
from okf.types import Summary
from okf.view.markup import EXTERNAL, Target, is_image, render_markdown

PREFIX = f"{DOCUMENTS}/"  # of the id of a document, and of an image in the project
_LARGEST_IMAGE = 16 * 2**20  # bytes
_DESCRIPTION = 300  # characters


class Shelf:
    """The adopted documents as they are now. A page that shows one namespace has none."""

    def __init__(self, context: Context, namespace: str | None) -> None:
        self._project = context.store.project
        self._documents: Documents | None = None
        self.files: set[str] = set()  # the images that the documents described so far show
        self.warnings: list[str] = []
        if namespace is None and context.store.has_documents():
            try:
                self._documents = context.search.documents()
                self.warnings = self._documents.warnings()
            except StorageError as error:
                self.warnings = [f"The adopted documents were left out. {error}"]

    @property
    def paths(self) -> list[str]:
        """The documents' paths in the project."""
        return list(self._documents.adopted) if self._documents else []

    def has(self, path: str) -> bool:
        return self._documents is not None and path in self._documents.adopted

    def row(self, path: str) -> dict[str, Any]:
        """Return what a list on the page shows of a document, in the shape of a memory's row."""
        assert self._documents
        summary = Summary(**documents.summary_fields(self._documents, path))
        successor = self._documents.successor(path)
        plain = ("namespace", "key", "title", "tags", "status", "trust", "stale", "revision")
        return {name: getattr(summary, name) for name in plain} | {
            "id": PREFIX + path,
            "label": summary.title,
            "type": self._kind(path),
            "isDocument": True,
            "marks": ["read-only", *labels(summary)],
            "replacement": successor and PREFIX + successor,
        }

    def _kind(self, path: str) -> str:
        assert self._documents
        outline = self._documents.adopted[path].outline
        if outline.kind in ("lesson", "journal"):
            return "Lesson"
        return "Rule" if outline.always_applies or outline.cues else "Document"

    def note(self, path: str) -> Note:
        """Read a whole document with its secrets redacted. One that has just been deleted is empty."""
        assert self._documents
        document = Document("")
        with suppress(OSError):
            document = Document.parse(self._documents.data(path))
        fields = {"title": self.row(path)["title"], "tags": list(map(secrets.redact, meta.tags(document.fields)))}
        fields["details"] = [[name, secrets.redact(str(value))] for name, value in meta.leaves(document.fields)]
        return Note(f"{PREFIX}{path}.md", fields, secrets.redact(document.body), "", [])

    def detail(self, path: str) -> dict[str, Any]:
        """Return what the page shows of an open document, apart from what its row has."""
        assert self._documents
        note = self.note(path)
        outline = self._documents.adopted[path].outline
        cues = outline.cues.values()
        details = note.fields["details"]
        return {
            "description": clip_words(dict(details).get("description", ""), _DESCRIPTION),
            "html": render_markdown(note.body, lambda target, kind: self._resolve(path, target, kind)),
            "fields": [field for field in details if field[0] not in ("title", "description")],
            "isStanding": outline.always_applies,
            "about": list(dict.fromkeys(place for one in cues for place in (*one.places, *one.named_paths))),
            "when": list(dict.fromkeys(secrets.redact(text) for one in cues for text in (*one.triggers, *one.errors))),
        }

    def _resolve(self, source: str, target: str, kind: str) -> Target | None:
        """Return the adopted document or the project's image that a link in a document leads to."""
        if EXTERNAL.match(target) or target.startswith("//"):
            return None
        if kind == "wiki":
            named = (path for path in self.paths if f"/{path}".endswith((f"/{target}", f"/{target}.md")))
            path = next(named, posixpath.join(posixpath.dirname(source), target))
        else:
            path = posixpath.normpath(posixpath.join("/", posixpath.dirname(source), unquote(target))).lstrip("/")
        if self.has(path):
            return Target(PREFIX + path)
        if not (is_image(path) and code.readable(self._project, path)):
            return None
        self.files.add(PREFIX + path)
        return Target(PREFIX + path, is_file=True)

    def image(self, name: str, limit: int = _LARGEST_IMAGE) -> bytes | None:
        """Read an image of the project by its id on the page. Any other file is refused, as is one that git ignores."""
        path = name.removeprefix(PREFIX)
        if self._documents and is_image(path) and code.readable(self._project, path):
            with suppress(OSError):
                return files.read(self._project / path, limit)[0]
        return None
