"""Adopted documents as hits and memories. okf only reads them."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from okf.core import results
from okf.core.context import OpenVault
from okf.debug import suppress
from okf.errors import InvalidInput, NotFound, StorageError
from okf.format.document import Document
from okf.format.note import revision_of
from okf.format.text import nfc
from okf.store import files
from okf.store.keys import DOCUMENTS, Ref
from okf.types import Hit, Memory

if TYPE_CHECKING:
    from okf.search.documents import Documents
    from okf.search.values import Match, Request

_WEIGHT = 0.8  # A memory was written for the agent, so it comes first where a document is as good.
_SNIPPET = 200  # characters


def named(vault: OpenVault, key: object, namespace: str | None) -> str | None:
    """The path of the adopted document that a call means, if it means one."""
    if namespace not in (None, DOCUMENTS) or not isinstance(key, str) or not vault.store.has_documents():
        return None
    from okf.format.project_documents import SUFFIXES

    path, _, line = nfc(key).removeprefix(f"{DOCUMENTS}:").rpartition(":")
    path = path if line.isdigit() and path else nfc(key).removeprefix(f"{DOCUMENTS}:")
    if namespace is None and not path.lower().endswith(SUFFIXES):
        return None
    try:
        documents, _ = vault.search.documents()
    except StorageError:
        if namespace:
            raise
        return None  # A faulty list must not keep anyone from their memories.
    found = next((other for other in documents.adopted if nfc(other) == path), None)
    if namespace == DOCUMENTS and not found:
        raise NotFound(f"No adopted document is {path!r:.80}. `okf adopt --dry-run` lists the globs.")
    if found and namespace is None:
        with suppress(InvalidInput):  # A path such as docs/index.md can be no key.
            if vault.store.find(Ref.parse(path).path):
                return None  # A memory has that key.
    return found


def refuse_write(vault: OpenVault, key: object, namespace: str | None) -> None:
    path = named(vault, key, namespace)
    if path:
        raise InvalidInput(f"{path} is a document of the project, which okf only reads. Edit that file itself.")
    if namespace == DOCUMENTS:
        raise InvalidInput(f"The namespace {DOCUMENTS} is for adopted documents. Choose another.")


def get(vault: OpenVault, path: str) -> Memory:
    documents, _ = vault.search.documents()
    with files.explained("read", documents.project / path):
        data = documents.data(path)
    summary = summary_fields(documents, path)
    summary["revision"] = revision_of(data)
    return Memory(
        **summary,
        content=_redacted(Document.parse(data).body),
        frontmatter={},
        path=documents.project / path,
        warnings=[],
    )


def summary_fields(documents: "Documents", path: str) -> dict[str, Any]:
    title = _redacted(documents.adopted[path].outline.title)
    return results.document_summary_fields(documents.home, path, title=title, status=documents.status(path))


def hits(documents: "Documents", matches: list["Match"], request: "Request") -> list[Hit]:
    """A superseded decision record yields to its replacement."""
    wants_old = request.filters.get("include_deprecated")
    found: dict[tuple[str, int | None], Hit] = {}
    for match in matches:
        one = _section_hit(documents, match)
        if one and one.status == "deprecated" and not wants_old:
            one = _replacement(documents, one, [other for other, _ in found])
        if one and one.key not in (other.key for other in found.values() if other.replaces):
            found.setdefault((one.key, one.line), one)
    return list(found.values())


def _section_hit(documents: "Documents", match: "Match") -> Hit | None:
    """None if the file has changed this instant."""
    from okf.search.documents import document_of

    path, number = document_of(match.note.file)
    try:
        section = documents.sections(path)[number]
        summary = summary_fields(documents, path)
    except (OSError, LookupError):
        return None
    return results.hit(
        summary,
        match,
        heading=_redacted(section.heading),
        score=round(match.score * _WEIGHT, 4),
        explanation=match.explanation and {name: round(part * _WEIGHT, 4) for name, part in match.explanation.items()},
        line=section.line + match.note.body.count("\n", 0, match.offset),
    )


def _replacement(documents: "Documents", old: Hit, shown: list[str]) -> Hit | None:
    path = documents.successor(next(other for other in documents.adopted if nfc(other) == old.key))
    if path is None or path in shown or documents.status(path) == "deprecated":
        return None
    sections = documents.sections(path)
    section = next((one for one in sections if one.heading.lower().startswith("decision")), sections[0])
    text = " ".join(_redacted(section.text).split())
    return replace(
        old,
        **summary_fields(documents, path),
        snippet=text if len(text) <= _SNIPPET else text[:_SNIPPET] + "…",
        heading=_redacted(section.heading),
        line=section.line,
        replaces=old.key,
    )


def _redacted(text: str) -> str:
    from okf.format import secrets  # Every read loads this module, and few meet a document.

    return secrets.redact(text)
