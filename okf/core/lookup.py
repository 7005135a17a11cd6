"""Search and list memories, in one vault or in several."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from okf import call
from okf.core import documents, results
from okf.core.context import Context
from okf.core.routing import Failures, Registry, is_missing, root_of
from okf.debug import suppress
from okf.errors import InvalidInput, NotFound, OkfError, StorageError
from okf.search import service
from okf.search.values import Answer, Request, Selection
from okf.store import places
from okf.store.keys import DOCUMENTS, PROJECT, Ref
from okf.types import Filters, Hit, Hits, Memory, Results, Scoped, VaultInfo

if TYPE_CHECKING:
    from okf.search.documents import Documents


# What concerns several vaults at once: the list of them, and one question put to each.


def describe_vaults(registry: Registry) -> list[VaultInfo]:
    home = registry.home
    access = "read-only" if home.read_only else _access(home.store.folder)
    found = [VaultInfo(PROJECT, home.store.project, "This project", access)]
    for name, named in registry.sharing.vaults.items():
        root = root_of(named)
        if named.disabled:
            access = "disabled"
        elif is_missing(root):
            access = "missing"
        elif named.read_only or home.read_only:
            access = "read-only"
        else:
            access = _access(root / places.VAULT_FOLDER)
        found.append(VaultInfo(name, root, named.description, access))
    return found


def _access(folder: Path) -> str:
    return "read-write" if places.is_writable(folder) else "read-only"


def ask_each(contexts: list[Context], failures: Failures, ask: Callable[[str], Any]) -> Scoped:
    """`ask` gets a vault's name. A vault that lacks what was asked for is passed over, unless all do."""
    results = {}
    failures = dict(failures)
    absent: list[NotFound] = []
    for context in contexts:
        name = context.store.name
        try:
            results[name] = ask(name)
        except NotFound as error:
            absent.append(error)
        except (StorageError, OSError) as error:
            failures[name] = error
    if absent and not results:
        raise absent[0]
    return Scoped(results, pooled_warnings({name: result.warnings for name, result in results.items()}, failures))


def pooled_warnings(by_vault: Mapping[str, list[str]], failures: Failures) -> list[str]:
    """A warning that not every vault has says whose it is."""
    pooled = [f"The vault {name!r} was left out: {error}" for name, error in failures.items()]
    for name, warnings in by_vault.items():
        for warning in warnings:
            is_shared = all(warning in others for others in by_vault.values())
            pooled.append(warning if is_shared else f"{name}: {warning}")
    return list(dict.fromkeys(pooled))


# Searching and listing: from what the index answers to hits and memories.


def search(contexts: list[Context], failures: Failures, request: Request) -> Hits:
    answers, failed = service.search(searches_of(contexts, request), request)
    hits = to_hits(answers, failures | failed, request)
    if not hits and contexts:
        _point_to_personal(contexts, request)
    return hits


def _point_to_personal(contexts: list[Context], request: Request) -> None:
    """For a search that found nothing, since a briefing shows what the default scope leaves out."""
    own = contexts[0].personal()
    if own and request.text and all(own.vault is not context.vault for context in contexts):
        with suppress(OkfError):
            (answer,), _ = service.search([own.search], replace(request, mode="keyword"))
            if answer.total:
                call.warn("The personal vault has matches. Search with the scope project,personal.")


def searches_of(contexts: list[Context], request: Request) -> list[service.Search]:
    """Each vault's own, and that of the project's adopted documents."""
    searches = [context.search for context in contexts]
    has_query = isinstance(request.text, str) and request.text.strip() not in ("", "*")
    for context in contexts:
        if has_query and context.vault is context.home and context.store.has_documents():
            try:
                adopted, search = context.search.documents()
            except StorageError as error:
                call.warn(f"The adopted documents were left out. {error}")
                continue
            for warning in adopted.warnings():
                call.warn(warning)
            searches.append(search)
    return searches


def to_hits(answers: list[Answer], failures: Failures, request: Request) -> Hits:
    limit = request.limit
    of_documents = next((answer for answer in answers if answer.store.is_in_sections), None)
    answers = [answer for answer in answers if answer is not of_documents]
    found = [hit for answer in answers for hit in _hits(answer)]
    if len(answers) > 1:
        found.sort(key=lambda hit: (-hit.score, -(hit.updated.timestamp() if hit.updated else 0)))
    warnings = pooled_warnings({answer.store.name: answer.warnings for answer in answers}, failures)
    mode = next((answer.mode for answer in answers if answer.mode != "keyword"), "keyword")
    hits = Hits(found[:limit], warnings, sum(answer.total for answer in answers), mode=mode)
    hits.related = [neighbour for answer in answers for neighbour in answer.related][:limit]
    hits.is_partial = any(answer.is_partial for answer in answers)
    if of_documents:
        _add_documents(hits, of_documents, request)
    return hits


def _add_documents(hits: Hits, answer: Answer, request: Request) -> None:
    found = documents.hits(cast("Documents", answer.store), answer.matches, request)
    hits[:] = documents.mixed(hits, found, request.limit)
    hits.total += answer.total - len(answer.matches) + len(found)
    hits.is_partial |= answer.is_partial
    if answer.mode != "keyword":
        hits.mode = answer.mode
    own = [warning for warning in hits.warnings if not warning.startswith(f"No namespace matches {DOCUMENTS!r}")]
    theirs = [warning for warning in answer.warnings if not warning.startswith("No namespace")]
    hits.warnings = list(dict.fromkeys(own + theirs))


def _hits(answer: Answer) -> list[Hit]:
    records = answer.store.usage.records([match.note.path for match in answer.matches])
    hits = []
    for match in answer.matches:
        summary = results.summary_fields(match.note, answer.store, records.get(match.note.path))
        replaces = Ref.of(match.replaces).name_from(summary["namespace"]) if match.replaces else None
        hit = Hit(
            **summary,
            snippet=match.snippet,
            heading=match.heading,
            score=match.score,
            explanation=match.explanation,
            replaces=replaces,
        )
        hits.append(hit)
    return hits


def memories(context: Context, filters: Filters, limit: int | None = None, offset: int = 0) -> Results[Memory]:
    """In full, by namespace and key."""
    _check_page(limit, offset)
    with context.search.snapshot() as snapshot:
        notes = snapshot.find(Selection(filters), limit=limit, offset=offset)
        total = snapshot.count(Selection(filters))
    return Results([results.memory(note, context.store) for note in notes], snapshot.warnings, total)


def page_of(lists: Scoped, limit: int | None, offset: int) -> Results[Memory]:
    """Of several vaults' lists, one after another."""
    _check_page(limit, offset)
    found = [memory for memories in lists.vaults.values() for memory in memories]
    return Results(found[offset:][:limit], lists.warnings, len(found))


def _check_page(limit: int | None, offset: int) -> None:
    if limit is not None and (not isinstance(limit, int) or limit < 1):
        raise InvalidInput(f"Invalid limit {limit!r}. Use a whole number from 1.")
    if not isinstance(offset, int) or offset < 0:
        raise InvalidInput(f"Invalid offset {offset!r}. Use a whole number from 0.")
