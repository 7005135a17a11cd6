"""Search and list memories, in one vault or in several."""

import heapq
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from okf import call
from okf.core import documents, results
from okf.core.context import Context
from okf.core.routing import Failures, Registry, is_missing, root_of
from okf.debug import suppress
from okf.errors import InvalidInput, NotFound, OkfError, StorageError
from okf.search import service
from okf.search.values import MAX_HITS, Answer, Request, Selection
from okf.store import places
from okf.store.keys import PROJECT
from okf.types import Filters, Hit, Hits, Memory, Results

if TYPE_CHECKING:
    from okf.reports import Scoped, VaultInfo
    from okf.search.documents import DocumentNotes

# A keyword score is about the square of the share of the query that a memory has. Vectors add up to 1.4 to it.
_GOOD_KEYWORD_SCORE = 0.5  # seven tenths of the query
_GOOD_SCORE_WITH_VECTORS = 1.0


# Several vaults at once


def describe_vaults(registry: Registry) -> "list[VaultInfo]":
    """List the project's vault and each vault in the user's config, with the access that the caller has to it."""
    from okf.reports import VaultInfo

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
    """Return `read-write` or `read-only`, as the file system allows for a vault's folder."""
    return "read-write" if places.is_writable(folder) else "read-only"


def ask_each(contexts: list[Context], failures: Failures, ask: Callable[[str], Any]) -> "Scoped":
    """Call `ask` with the name of each vault, and collect the results.

    A vault for which it raises `NotFound` is left out. If that happens for every vault, the error is raised.
    """
    from okf.reports import Scoped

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
    """Join the warnings of several vaults. A warning that only some of them have starts with the vault's name."""
    pooled = [f"The vault {name!r} was left out: {error}" for name, error in failures.items()]
    for name, warnings in by_vault.items():
        for warning in warnings:
            is_shared = all(warning in others for others in by_vault.values())
            pooled.append(warning if is_shared else f"{name}: {warning}")
    return list(dict.fromkeys(pooled))


# Searching


class Part(NamedTuple):
    """One source's contribution to the hits of a search."""

    answer: Answer
    hits: list[Hit]  # best first
    quota: int = MAX_HITS  # Hits beyond this number compete for a place with half their score.
    warning_prefix: str = ""
    dropped: int = 0  # matches that gave no hit, and so do not count in the total


def search_vaults(contexts: list[Context], failures: Failures, request: Request, *, or_personal: bool = False) -> Hits:
    """Search some vaults and the project's adopted documents. `failures` are the vaults that could not be opened.

    With `or_personal`, the personal vault's hits come too if the others have no good one. A briefing shows personal
    memories, so a caller who names no scope expects to find them.
    """
    searches = searches_of(contexts, request)
    answers, failed = service.answer_request(searches, request)
    personal = _personal_search(contexts) if or_personal and _has_query(request) else None
    if personal and not any(_is_good(match.score, one.mode) for one in answers for match in one.matches[:1]):
        # All are asked again, since only scores from one request are on one scale.
        wider, failed_too = service.answer_request([*searches, personal], request)
        if failed_too or any(answer.total for answer in wider if answer.store is personal.store):
            answers, failed = wider, failed_too
    return to_hits(answers, failures | failed, request)


def has_good_hit(hits: Hits) -> bool:
    """Tell whether the best hit answers the query well enough that no other worktree need be searched."""
    return bool(hits) and _is_good(hits[0].score, hits.mode)


def _is_good(score: float, mode: str) -> bool:
    return score >= (_GOOD_KEYWORD_SCORE if mode == "keyword" else _GOOD_SCORE_WITH_VECTORS)


def _personal_search(contexts: list[Context]) -> service.Search | None:
    """Return the personal vault's index, if the caller may see it and it is not among these vaults."""
    with suppress(OkfError):
        personal = contexts[0].personal() if contexts else None
        if personal and all(personal.store.project != context.store.project for context in contexts):
            return personal.search
    return None


def _has_query(request: Request) -> bool:
    return isinstance(request.text, str) and request.text.strip() not in ("", "*")


def searches_of(contexts: list[Context], request: Request) -> list[service.Search]:
    """List the indexes that a request goes to: each vault's, and for a query that of the adopted documents."""
    searches = [context.search for context in contexts]
    for context in contexts:
        if _has_query(request) and context.vault is context.home and context.store.has_documents():
            try:
                adopted = context.search.documents()
            except StorageError as error:
                call.warn(f"The adopted documents were left out. {error}")
                continue
            for warning in adopted.warnings():
                call.warn(warning)
            searches += context.search.of_documents()
    return searches


def to_hits(answers: list[Answer], failures: Failures, request: Request, extra: Sequence[Part] = ()) -> Hits:
    """Merge the answers of vaults and adopted documents, and any `extra` parts, into the result of a search."""
    of_vaults = [_vault_part(answer) for answer in answers if answer.source.kind == "memories"]
    of_others = [*(_documents_part(answer, request) for answer in answers if answer.source.kind != "memories"), *extra]
    for warning in _search_warnings(of_vaults, of_others, failures, request):
        call.warn(warning)

    parts = [*of_vaults, *of_others]
    total = sum(part.answer.total - part.dropped for part in parts)
    mode = next((part.answer.mode for part in parts if part.answer.mode != "keyword"), "keyword")
    hits = Hits(_merge(of_vaults, of_others, request.limit), [], total, mode=mode)
    hits.related = [neighbour for part in of_vaults for neighbour in part.answer.related][: request.limit]
    hits.is_partial = any(part.answer.is_partial for part in parts)
    return hits


def _vault_part(answer: Answer) -> Part:
    """Turn a vault's matches into hits."""
    records = answer.store.usage.records([match.note.path for match in answer.matches])
    hits = []
    for match in answer.matches:
        summary = results.summary_fields(match.note, answer.store, records.get(match.note.path))
        hits.append(results.hit(summary, match))
    return Part(answer, hits)


def _documents_part(answer: Answer, request: Request) -> Part:
    """Turn the matches among adopted documents into hits. Manuals have a quota of a third of the places."""
    hits = documents.hits(cast("DocumentNotes", answer.source).documents, answer.matches, request)
    quota = max(request.limit // 3, 1) if answer.source.kind == "manuals" else MAX_HITS
    return Part(answer, hits, quota=quota, dropped=len(answer.matches) - len(hits))


def _merge(of_vaults: list[Part], of_others: list[Part], limit: int) -> list[Hit]:
    """Choose the best hits of all parts, and sort them by score.

    Between vaults, a tie goes to the newer memory. Otherwise it goes to the earlier part.
    """

    def vault_order(hit: Hit) -> tuple[float, float]:
        return -hit.score, -(hit.updated.timestamp() if hit.updated else 0)

    candidates = [(hit.score, hit) for hit in heapq.merge(*(part.hits for part in of_vaults), key=vault_order)]
    for part in of_others:
        candidates += [(hit.score if rank < part.quota else hit.score / 2, hit) for rank, hit in enumerate(part.hits)]
    chosen = [hit for _, hit in sorted(candidates, key=lambda pair: -pair[0])[:limit]]
    return sorted(chosen, key=lambda hit: -hit.score)


def _search_warnings(of_vaults: list[Part], of_others: list[Part], failures: Failures, request: Request) -> list[str]:
    """List the warnings of all parts, each once.

    A namespace that a vault lacks is not reported if the documents or another branch have it.
    """
    elsewhere = {namespace for part in of_others for namespace in part.answer.namespaces}
    by_vault = {
        answer.store.name: [*answer.warnings, *answer.namespace_warnings(request.filters, also=elsewhere)]
        for answer in (part.answer for part in of_vaults)
    }
    warnings = pooled_warnings(by_vault, failures)
    for part in of_others:
        warnings += [part.warning_prefix + warning for warning in part.answer.warnings if warning not in warnings]
    return warnings


# Listing


def memories(context: Context, filters: Filters, limit: int | None = None, offset: int = 0) -> Results[Memory]:
    """List the memories that pass the filters, in full, sorted by namespace and key."""
    _check_page(limit, offset)
    with context.search.snapshot() as snapshot:
        notes = snapshot.find(Selection(filters), limit=limit, offset=offset)
        total = snapshot.count(Selection(filters))
    return Results([results.memory(note, context.store) for note in notes], snapshot.warnings, total)


def page_of(lists: "Scoped", limit: int | None, offset: int) -> Results[Memory]:
    """Join the lists of several vaults, and return one page of the result."""
    _check_page(limit, offset)
    found = [memory for memories in lists.vaults.values() for memory in memories]
    return Results(found[offset:][:limit], lists.warnings, len(found))


def _check_page(limit: int | None, offset: int) -> None:
    """Raise `InvalidInput` unless the limit and the offset are valid."""
    if limit is not None and (not isinstance(limit, int) or limit < 1):
        raise InvalidInput(f"Invalid limit {limit!r}. Use a whole number from 1.")
    if not isinstance(offset, int) or offset < 0:
        raise InvalidInput(f"Invalid offset {offset!r}. Use a whole number from 0.")
