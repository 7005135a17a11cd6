"""Return adopted documents as hits and memories, and refuse to write to them."""

import re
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

_SNIPPET_LENGTH = 200  # characters


def named(vault: OpenVault, key: object, namespace: str | None) -> str | None:
    """Return the path of the adopted document that a key names, or None if the key is a memory's.

    The key may start with `@docs:` and end with a line number, and be quoted, as recall shows it. If the namespace is
    `@docs` and there is no such document, raise `NotFound`.
    """
    if namespace not in (None, DOCUMENTS) or not isinstance(key, str) or not vault.store.has_documents():
        return None
    from okf.format.project_documents import SUFFIXES

    name = re.sub(r"\\(?=[\[\]])", "", nfc(key).strip('"')).removeprefix(f"{DOCUMENTS}:")
    path, _, line = name.rpartition(":")
    path = path if line.isdigit() and path else name
    if namespace is None and not path.lower().endswith(SUFFIXES):
        return None
    try:
        documents = vault.search.documents()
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
    """Raise `InvalidInput` if a write is aimed at an adopted document, or at the documents' namespace."""
    path = named(vault, key, namespace)
    if path:
        raise InvalidInput(f"{path} is a document of the project, which okf only reads. Edit that file itself.")
    if namespace == DOCUMENTS:
        raise InvalidInput(f"The namespace {DOCUMENTS} is for adopted documents. Choose another.")


def get(vault: OpenVault, path: str) -> Memory:
    """Read an adopted document in full, as a `Memory` with its secrets redacted."""
    documents = vault.search.documents()
    with files.explained("read", documents.project / path):
        data = documents.data(path)
    summary = summary_fields(documents, path)
    summary["revision"] = revision_of(data)
    return Memory(
        **summary,
        content=_redact_secrets(Document.parse(data).body),
        frontmatter={},
        path=documents.project / path,
        warnings=[],
    )


def summary_fields(documents: "Documents", path: str) -> dict[str, Any]:
    """Return the fields of an adopted document's `Summary`."""
    title = _redact_secrets(documents.adopted[path].outline.title)
    return results.document_summary_fields(documents.home, path, title=title, status=documents.status(path))


def hits(documents: "Documents", matches: list["Match"], request: "Request") -> list[Hit]:
    """Turn matching sections into hits. A superseded decision record gives its place to the one that replaces it."""
    wants_old = request.filters.get("include_deprecated")
    found: dict[tuple[str, int | None], Hit] = {}
    for match in matches:
        one = _section_hit(documents, match)
        if one and one.status == "deprecated" and not wants_old:
            one = _replacement_hit(documents, one, [other for other, _ in found])
        if one and one.key not in (other.key for other in found.values() if other.replaces):
            found.setdefault((one.key, one.line), one)
    return list(found.values())


def _section_hit(documents: "Documents", match: "Match") -> Hit | None:
    """Build the hit for a matching section. Return None if its file has changed since it was indexed."""
    from okf.search.documents import document_of

    path, number = document_of(match.note.file)
    try:
        section = documents.sections(path)[number]
        summary = summary_fields(documents, path)
    except (OSError, LookupError):
        return None
    is_whole = documents.adopted[path].outline.kind == "lesson"
    heading = match.heading if is_whole else _redact_secrets(section.heading)
    line = section.line + match.note.body.count("\n", 0, match.offset)
    return results.hit(summary, match, heading=heading, line=line)


def _replacement_hit(documents: "Documents", old: Hit, shown: list[str]) -> Hit | None:
    """Build the hit for the decision record that supersedes `old`, with the same score.

    Return None if there is no current one, or if its path is among those already `shown`.
    """
    path = documents.successor(next(other for other in documents.adopted if nfc(other) == old.key))
    if path is None or path in shown or documents.status(path) == "deprecated":
        return None
    from okf.format import lessons

    _, fields, sections = documents.parsed(path)
    section = next((one for one in sections if one.heading.lower().startswith("decision")), sections[0])
    text = " ".join(_redact_secrets(lessons.rule(fields, section.text) or section.text).split())
    return replace(
        old,
        **summary_fields(documents, path),
        snippet=text if len(text) <= _SNIPPET_LENGTH else text[:_SNIPPET_LENGTH] + "…",
        heading=_redact_secrets(section.heading),
        line=section.line,
        replaces=old.key,
    )


def _redact_secrets(text: str) -> str:
    from okf.format import secrets  # Every read loads this module, and few meet a document.

    return secrets.redact(text)
