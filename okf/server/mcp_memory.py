"""The six core tools as `--tools core` offers them, for prompts that were written for the mcp-memory server."""

import dataclasses
import glob
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import WithJsonSchema

from okf.debug import suppress
from okf.errors import InvalidInput, NotFound, OkfError
from okf.format import meta, models
from okf.server import replies, tools
from okf.server.toolkit import Objects, Reply, Text, Tool, doc, one_line
from okf.store.keys import DEFAULT_NAMESPACE, check_namespace, is_valid, portable_namespace, portable_ref
from okf.types import Hit, Hits, Memory
from okf.vault import Vault

_CHECKPOINT_TAGS = ("last_memory", "checkpoint", "milestone")
_OBJECT_OR_LIST = {"anyOf": [{"type": "object"}, {"type": "array", "items": {"type": "object"}}]}

Arguments = dict[str, Any]
Body = Callable[[Vault, Arguments], Reply]


def _in_place_of(tool: Tool, **annotations: Any) -> Callable[[Body], Tool]:
    """It has the name and the parameters of `tool`. Each annotation replaces a parameter's, or adds an optional one."""
    signature = inspect.signature(tool.function)
    parameters = dict(signature.parameters)
    for name, annotation in annotations.items():
        added = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)
        parameters[name] = parameters.get(name, added).replace(annotation=annotation)

    def decorate(body: Body) -> Tool:
        def function(vault: Vault, **arguments: Any) -> Reply:
            return body(vault, arguments)

        function.__name__ = tool.name
        function.__doc__ = tool.function.__doc__
        vars(function)["__signature__"] = signature.replace(parameters=list(parameters.values()))
        return dataclasses.replace(tool, function=function)

    return decorate


@_in_place_of(tools.memory_get_last)
def _get_last(vault: Vault, given: Arguments) -> Reply:
    return tools.memory_get_last.function(vault, **_portable(vault, given))


@_in_place_of(tools.memory_update_last)
def _update_last(vault: Vault, given: Arguments) -> Reply:
    return tools.memory_update_last.function(vault, **_portable(vault, given))


@_in_place_of(
    tools.memory_store,
    status=Annotated[Text, doc("draft, stable or deprecated")],
    verified=Annotated[Objects, WithJsonSchema(_OBJECT_OR_LIST)],
)
def _store(vault: Vault, given: Arguments) -> Reply:
    arguments = _portable(vault, given)
    key = arguments["key"]
    namespace = arguments["namespace"]
    notices = []
    if given["status"] and not models.status_meant(given["status"]):
        arguments["status"] = "stable"
        notices.append(models.status_notice(given["status"], "stable"))
    if key and given["content"] == "" and not (given["if_revision"] or given["attachments"] or given["create_only"]):
        with suppress(NotFound):  # Here, empty content is meant to clear the text.
            arguments["if_revision"] = vault.get(key, namespace=namespace).revision
    for name in ("supersedes", "derived_from"):
        arguments[name] = given[name] and [_other(vault, other) for other in given[name]]
    if given["links"]:
        arguments["links"] = [
            link | {"to": _other(vault, link["to"])} if "to" in link else link for link in given["links"]
        ]
    reply = tools.memory_store.function(vault, **arguments)
    for name in ("key", "namespace"):
        if reply.data["outcome"] == "created" and arguments[name] != given[name]:
            notices.append(f"The {name} {given[name]!r:.80} is stored as {arguments[name]!r}. These tools take either.")
    return reply._replace(data=reply.data | {"warnings": [*reply.data["warnings"], *notices]})


@_in_place_of(tools.memory_retrieve)
def _retrieve(vault: Vault, given: Arguments) -> Reply:
    try:
        return tools.memory_retrieve.function(vault, **_portable(vault, given))
    except NotFound as error:
        if given["attachment"] or given["revision"]:
            raise
        return _not_found(given, error)


@_in_place_of(tools.memory_search, full=Annotated[bool | None, doc("Whole documents, not snippets")])
def _search(vault: Vault, given: Arguments) -> Reply:
    pattern = given["namespace"]
    if pattern and any(sign in pattern for sign in "*?[") and not _has_namespace(vault, portable_namespace(pattern)):
        filters = given | {"namespace": pattern.replace("/", "-")}
    else:
        filters = _portable(vault, given)
    is_full = filters.pop("full")
    details = filters.pop("details")
    hits = tools.search(vault, **filters)
    _add_checkpoints(vault, hits, filters)
    if is_full and not given["captures"]:
        return replies.documents(hits, [_memory(vault, hit) for hit in hits], details=details)
    return replies.hits(hits, details=details)


@_in_place_of(tools.memory_delete)
def _delete(vault: Vault, given: Arguments) -> Reply:
    try:
        return tools.memory_delete.function(vault, **_portable(vault, given))
    except NotFound as error:
        return _not_found(given, error)


def _portable(vault: Vault, given: Arguments) -> Arguments:
    """An adopted document, or a file that was made by hand, keeps a name that no new memory could have."""
    arguments = dict(given)
    namespace = given["namespace"]
    if namespace and portable_namespace(namespace) != namespace and not _has_namespace(vault, namespace):
        arguments["namespace"] = portable_namespace(namespace)
    key = given.get("key")
    if key and _portable_key(key) != key and not _has_key(vault, key, arguments["namespace"]):
        arguments["key"] = _portable_key(key)
    return arguments


def _portable_key(key: str) -> str:
    """A valid key stays as it was written, since `.md` may mean a document."""
    if not is_valid(key):
        with suppress(InvalidInput):  # The call itself refuses it, unless it is a document's.
            return portable_ref(key, None).key
    return key


def _other(vault: Vault, name: object) -> object:
    """Another memory. Before a colon, the name of a namespace that exists means that namespace."""
    if not isinstance(name, str):
        return name
    namespace, colon, key = name.partition(":")
    if colon and _has_namespace(vault, portable_namespace(namespace)):
        return f"{portable_namespace(namespace)}:{_portable_key(key)}"
    return _portable_key(name)


def _has_namespace(vault: Vault, namespace: str) -> bool:
    try:
        return bool(vault.list(namespace=glob.escape(check_namespace(namespace)), limit=1))
    except InvalidInput:
        return False


def _has_key(vault: Vault, key: str, namespace: str | None) -> bool:
    try:
        vault.get(key, namespace=namespace)
    except (InvalidInput, NotFound):
        return False
    return True


def _not_found(given: Arguments, error: NotFound) -> Reply:
    data = {"outcome": "not found", "key": given["key"], "namespace": given["namespace"] or DEFAULT_NAMESPACE}
    text = one_line(f"The key {given['key']!r:.80} was not found. {error}")
    return Reply(text, data | {"warnings": list(getattr(error, "__notes__", ()))})


def _add_checkpoints(vault: Vault, hits: Hits, filters: Arguments) -> None:
    """A checkpoint counts as having mcp-memory's tags, whichever program wrote it."""
    tags = filters["tags"] or []
    others = [tag for tag in tags if meta.bare_tag(tag).lower() not in _CHECKPOINT_TAGS]
    if others == tags or filters["captures"] or not meta.CHECKPOINT_KEY.startswith(filters["prefix"] or ""):
        return
    narrowed: Arguments = {"prefix": meta.CHECKPOINT_KEY, "tags": others if filters["all_tags"] else None}
    known = {(hit.vault, hit.namespace, hit.key) for hit in hits}
    found = [
        hit
        for hit in tools.search(vault, **filters | narrowed)
        if hit.key == meta.CHECKPOINT_KEY and (hit.vault, hit.namespace, hit.key) not in known
    ]
    hits[:] = [*found, *hits][: filters["limit"]]
    hits.total += len(found)


def _memory(vault: Vault, hit: Hit) -> Memory | None:
    """None for one that is on another branch, or has gone since the search."""
    if hit.origin:
        return None
    try:
        return vault.using(hit.vault).get(hit.key, namespace=hit.namespace)
    except OkfError:
        return None


TOOLS = [_get_last, _update_last, _store, _retrieve, _search, _delete]
