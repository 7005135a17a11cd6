"""The tools that keep memory true."""

from typing import Annotated, Any, Literal, cast

from okf.errors import InvalidInput
from okf.server import replies
from okf.server.core_tools import Content
from okf.server.toolkit import Names, Object, Objects, Reply, Text, doc, tool
from okf.types import Repair, Results
from okf.vault import Vault


@tool(destructive=True)
def memory_link(
    vault: Vault,
    source: str,
    target: Annotated[str, doc("key or namespace:key")],
    type: Text = None,
    strength: float | None = None,
    action: Literal["add", "reweight", "remove"] = "add",
    namespace: Text = None,
) -> Reply:
    """Link memories or entities: source --type--> target."""
    if action == "add":
        return replies.stored(vault.graph.link(source, target, type=type, strength=strength, namespace=namespace))
    if action == "remove":
        return replies.stored(vault.graph.unlink(source, target, type=type, namespace=namespace))
    if strength is None:
        raise InvalidInput("reweight needs a strength from 0 to 1.")
    return replies.stored(vault.graph.reweight(source, target, strength, namespace=namespace))


@tool(read_only=True)
def memory_graph(
    vault: Vault,
    key: Text = None,
    view: Literal["entity", "neighbours", "relations", "backlinks", "graph"] | None = None,
    depth: int = 1,
    type: Text = None,
    direction: Literal["both", "out", "in"] = "both",
    offset: int = 0,
    limit: int = 50,
    scope: Names = None,
    namespace: Text = None,
) -> Reply:
    """How a memory or entity (`key`) connects. With no key, the whole graph."""

    def query(one: Vault) -> Any:
        return one.graph.query(
            key, view=view, depth=depth, type=type, direction=direction, offset=offset, limit=limit, namespace=namespace
        )

    return replies.plain(vault.across(query, scope=scope).single(scope))


@tool(destructive=True, idempotent=False)
def memory_feedback(
    vault: Vault,
    key: str,
    action: Literal["verify", "forget", "useful", "irrelevant", "misleading", "wrong", "stale"],
    note: Annotated[Text, doc("Why; required to forget")] = None,
    stale_after: Text = None,
    namespace: Text = None,
    if_revision: Text = None,
) -> Reply:
    """Say how a memory worked out, verify it after checking, or forget it. The team sees the note of wrong or stale."""
    if action == "verify":
        return replies.stored(vault.verify(key, stale_after=stale_after, namespace=namespace, if_revision=if_revision))
    if action == "forget":
        return replies.stored(vault.forget(key, note or "", namespace=namespace, if_revision=if_revision))
    memory = vault.feedback(key, action, note=note, namespace=namespace)
    data = {name: getattr(memory, name) for name in ("key", "namespace", "record", "warnings")}
    return Reply(f"noted: {replies.heading(memory)}", data)


@tool(destructive=True)
def memory_merge(
    vault: Vault,
    target: str,
    sources: Names,
    content: Content,
    revisions: Annotated[Object, doc("{key: revision you read}, for each")],
    delete_sources: bool = False,
    namespace: Text = None,
) -> Reply:
    """Merge duplicates into a new or old key, deprecating the sources."""
    stored = vault.merge(
        target, sources or (), content, revisions=revisions or {}, delete_sources=delete_sources, namespace=namespace
    )
    return replies.stored(stored)


@tool(destructive=True, reads=True)
def memory_review(
    vault: Vault,
    action: Literal[
        "report", "drafts", "approve", "reject", "correct", "drift", "repair", "suggest", "dismiss"
    ] = "report",
    key: Text = None,
    content: Content | None = None,
    reason: Text = None,
    repairs: Annotated[Objects, doc("{key, action: keep|correct|retire, content?, reason?, about?, checks?}")] = None,
    since: Annotated[Text, doc("Git revision")] = None,
    limit: int = 10,
    namespace: Text = None,
    if_revision: Text = None,
) -> Reply:
    """Report what needs a decision, decide on the draft `key`, or dismiss the finding with id `key`. drift shows what
    changed in the code; repair settles each."""
    if repairs or action == "repair":
        if not repairs or action not in ("repair", "report", "drift"):
            raise InvalidInput("The action repair and `repairs` go together.")
        return replies.several_stored(vault.repair(cast("list[Repair]", repairs), namespace=namespace))
    if action == "drift":
        found = vault.drift(since, namespace=namespace)
        return replies.plain(Results(found[:limit], found.warnings, len(found)), "No memory is affected.")
    if action in ("report", "suggest"):
        return replies.plain(vault.review(namespace=namespace, limit=limit, suggestions=action == "suggest"))
    if action == "dismiss":
        return replies.stored(vault.dismiss(key or "", namespace=namespace))
    if action == "drafts":
        return replies.memories(vault.drafts.list(namespace=namespace, limit=limit), "No drafts.")
    if action == "correct" and (not key or content is None):
        raise InvalidInput("correct needs the draft's key and its new content.")
    if not key:
        raise InvalidInput(f"{action} needs the draft's key.")
    if action == "reject":
        return replies.stored(vault.drafts.reject(key, reason or "", namespace=namespace, if_revision=if_revision))
    return replies.stored(vault.drafts.approve(key, content, namespace=namespace, if_revision=if_revision))


TOOLS = [memory_link, memory_graph, memory_feedback, memory_merge, memory_review]
