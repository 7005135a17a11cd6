"""The six core tools as `--tools core` offers them, for prompts that were written for the mcp-memory server.

Each wraps the tool of the same name in `tools`, and accepts the names and values that mcp-memory allows and okf does
not.
"""

import dataclasses
import glob
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import WithJsonSchema

from okf.debug import suppress
from okf.errors import InvalidInput, NotFound, OkfError
from okf.format import meta, models
from okf.server import replies, tools
from okf.server.toolkit import Arguments, Objects, Parameter, Reply, Text, Tool, doc, one_line
from okf.store.keys import DEFAULT_NAMESPACE, check_namespace, is_valid, portable_namespace, portable_ref
from okf.types import Hit, Hits, Memory
from okf.vault import Vault

_CHECKPOINT_TAGS = ("last_memory", "checkpoint", "milestone")
_OBJECT_OR_LIST = {"anyOf": [{"type": "object"}, {"type": "array", "items": {"type": "object"}}]}

Run = Callable[[Vault, Arguments], Reply]


def _in_place_of(tool: Tool, **annotations: Any) -> Callable[[Run], Tool]:
    """Decorate a function to run in place of `tool`, under the same name, description and parameters.

    Each of `annotations` changes the type of an optional parameter, or adds one.
    """
    parameters = tool.parameters | {name: Parameter(annotation) for name, annotation in annotations.items()}
    return lambda run: dataclasses.replace(tool, parameters=parameters, run=run)


@_in_place_of(tools.memory_get_last)
def _get_last(vault: Vault, given: Arguments) -> Reply:
    return tools.memory_get_last.run(vault, _with_portable_names(vault, given))


@_in_place_of(tools.memory_update_last)
def _update_last(vault: Vault, given: Arguments) -> Reply:
    return tools.memory_update_last.run(vault, _with_portable_names(vault, given))


@_in_place_of(
    tools.memory_store,
    status=Annotated[Text, doc("draft, stable or deprecated")],
    verified=Annotated[Objects, WithJsonSchema(_OBJECT_OR_LIST), doc("{by, at}")],
)
def _store(vault: Vault, given: Arguments) -> Reply:
    """Store a memory, accepting any key and status, and taking empty content as a wish to clear the text."""
    arguments = _with_portable_names(vault, given)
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
        arguments[name] = given[name] and [_portable_reference(vault, other) for other in given[name]]
    if given["links"]:
        arguments["links"] = [
            link | {"to": _portable_reference(vault, link["to"])} if "to" in link else link for link in given["links"]
        ]
    reply = tools.memory_store.run(vault, arguments)
    for name in ("key", "namespace"):
        if reply.data["outcome"] == "created" and arguments[name] != given[name]:
            notices.append(f"The {name} {given[name]!r:.80} is stored as {arguments[name]!r}. These tools take either.")
    return reply._replace(data=reply.data | {"warnings": [*reply.data["warnings"], *notices]})


@_in_place_of(tools.memory_retrieve)
def _retrieve(vault: Vault, given: Arguments) -> Reply:
    """Read a memory. A missing key gives an ordinary reply and no error, as in mcp-memory."""
    try:
        return tools.memory_retrieve.run(vault, _with_portable_names(vault, given))
    except NotFound as error:
        if given["attachment"] or given["revision"]:
            raise
        return _not_found_reply(given, error)


@_in_place_of(tools.memory_search, full=Annotated[bool | None, doc("Whole documents, not snippets")])
def _search(vault: Vault, given: Arguments) -> Reply:
    """Search, finding checkpoints by mcp-memory's tags too. With `full`, return whole memories."""
    pattern = given["namespace"]
    if pattern and any(sign in pattern for sign in "*?[") and not _has_namespace(vault, portable_namespace(pattern)):
        filters = given | {"namespace": pattern.replace("/", "-")}
    else:
        filters = _with_portable_names(vault, given)
    is_full = filters.pop("full")
    details = filters.pop("details")
    query = filters.pop("query")
    captures = filters.pop("captures")
    options = tools.SearchOptions(**filters)
    hits = tools.search(vault, query, options, captures=captures)
    if not captures:
        _add_checkpoints(vault, hits, query, options)
    if is_full and not captures:
        return replies.documents(hits, [_whole_memory(vault, hit) for hit in hits], details=details)
    return replies.hits(hits, details=details)


@_in_place_of(tools.memory_delete)
def _delete(vault: Vault, given: Arguments) -> Reply:
    """Delete a memory. A missing key gives an ordinary reply and no error, as in mcp-memory."""
    try:
        return tools.memory_delete.run(vault, _with_portable_names(vault, given))
    except NotFound as error:
        return _not_found_reply(given, error)


def _with_portable_names(vault: Vault, given: Arguments) -> Arguments:
    """Return the arguments with a key and a namespace that are valid on every file system.

    A name that already exists stays as it is: an adopted document, or a file made by hand, can have a name that no new
    memory could.
    """
    arguments = dict(given)
    namespace = given["namespace"]
    if namespace and portable_namespace(namespace) != namespace and not _has_namespace(vault, namespace):
        arguments["namespace"] = portable_namespace(namespace)
    key = given.get("key")
    if key and _portable_key(key) != key and not _has_key(vault, key, arguments["namespace"]):
        arguments["key"] = _portable_key(key)
    return arguments


def _portable_key(key: str) -> str:
    """Return a valid key for any name. One that is valid already stays as written, since `.md` may mean a document."""
    if not is_valid(key):
        with suppress(InvalidInput):  # The call itself refuses it, unless it is a document's.
            return portable_ref(key, None).key
    return key


def _portable_reference(vault: Vault, name: object) -> object:
    """Return a valid name for a linked, cited or superseded memory.

    The part before a colon is taken for a namespace only if that namespace exists.
    """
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


def _not_found_reply(given: Arguments, error: NotFound) -> Reply:
    """Build the reply that says that the key does not exist."""
    data = {"outcome": "not found", "key": given["key"], "namespace": given["namespace"] or DEFAULT_NAMESPACE}
    text = one_line(f"The key {given['key']!r:.80} was not found. {error}")
    return Reply(text, data | {"warnings": list(getattr(error, "__notes__", ()))})


def _add_checkpoints(vault: Vault, hits: Hits, query: str, options: tools.SearchOptions) -> None:
    """Put the matching checkpoints before the hits, if the search asks for a tag that mcp-memory gives to them.

    A checkpoint counts as having those tags, whichever program wrote it.
    """
    tags = options.tags or []
    others = [tag for tag in tags if meta.bare_tag(tag).lower() not in _CHECKPOINT_TAGS]
    if others == tags or not meta.CHECKPOINT_KEY.startswith(options.prefix or ""):
        return
    narrowed = dataclasses.replace(options, prefix=meta.CHECKPOINT_KEY, tags=others if options.all_tags else None)
    known = {(hit.vault, hit.namespace, hit.key) for hit in hits}
    found = [
        hit
        for hit in tools.search(vault, query, narrowed, captures=False)
        if hit.key == meta.CHECKPOINT_KEY and (hit.vault, hit.namespace, hit.key) not in known
    ]
    hits[:] = [*found, *hits][: options.limit]
    hits.total += len(found)


def _whole_memory(vault: Vault, hit: Hit) -> Memory | None:
    """Return the memory of a hit, or None if it is on another branch or has gone since the search."""
    if hit.origin:
        return None
    try:
        return vault.using(hit.vault).get(hit.key, namespace=hit.namespace)
    except OkfError:
        return None


TOOLS = [_get_last, _update_last, _store, _retrieve, _search, _delete]
