"""The six core tools. Prompts written for other memory servers rely on their names and parameters."""

from typing import Annotated, Any, Literal

from okf.memory import to_json
from okf.server import replies
from okf.server.toolkit import Names, Object, Objects, Reply, Text, doc, tool
from okf.vault import Vault

Content = Annotated[str | dict[str, Any], doc("Markdown, or a JSON object")]
IfRevision = Annotated[Text, doc("Refuse unless still at this revision")]
Status = Literal["draft", "stable", "deprecated"] | None


@tool(read_only=True)
def memory_get_last(vault: Vault, namespace: Text = None) -> Reply:
    """Call first in every conversation: the checkpoint, which says where work stopped."""
    found = vault.checkpoint.get(namespace=namespace)
    text = replies.memory(found).text if found else "No checkpoint yet."
    return Reply(text, {"checkpoint": to_json(found), "warnings": found.warnings if found else []})


@tool(destructive=True)
def memory_update_last(
    vault: Vault,
    content: Content,
    namespace: Text = None,
    summary: Annotated[Text, doc("One line")] = None,
    if_revision: IfRevision = None,
) -> Reply:
    """Replace the checkpoint with what is done and what comes next. Call at milestones and before stopping."""
    stored = vault.checkpoint.update(content, summary=summary, namespace=namespace, if_revision=if_revision)
    return replies.stored(stored)


@tool(destructive=True)
def memory_store(
    vault: Vault,
    key: Annotated[str, doc("Path-like, such as db/engine")],
    content: Content,
    tags: Names = None,
    namespace: Text = None,
    concept_type: Annotated[Text, doc("Such as Decision or Playbook")] = None,
    title: Text = None,
    description: Annotated[Text, doc("One sentence")] = None,
    resource: Annotated[Text, doc("URI of the subject")] = None,
    status: Status = None,
    stale_after: Annotated[Text, doc("ISO date")] = None,
    sources: Annotated[Objects, doc("{resource, id?, title?, author?, usage_count?, last_modified?}")] = None,
    usage_window: Annotated[Object, doc("{from, to}")] = None,
    verified: Annotated[Objects, doc("{by, at?}")] = None,
    generated_by: Annotated[Text, doc("Default: this client")] = None,
    runtime: Annotated[Text, doc("Required for type Attested Computation")] = None,
    parameters: Annotated[Objects, doc("{name, type, required}")] = None,
    executor: Annotated[Object, doc("{resource, receipt}")] = None,
    attester: Annotated[Object, doc("{resource}")] = None,
    computation: Annotated[Text, doc("Path")] = None,
    if_revision: IfRevision = None,
    create_only: bool = False,
) -> Reply:
    """Save a lasting fact, decision or preference. An existing key gets the new content and keeps the fields not
    given; its earlier version is kept."""
    stored = vault.put(
        key,
        content,
        namespace=namespace,
        tags=tags,
        type=concept_type,
        title=title,
        description=description,
        resource=resource,
        status=status,
        stale_after=stale_after,
        sources=sources,
        usage_window=usage_window,
        verified=verified,
        generated_by=generated_by,
        runtime=runtime,
        parameters=parameters,
        executor=executor,
        attester=attester,
        computation=computation,
        if_revision=if_revision,
        create_only=create_only,
    )
    return replies.stored(stored)


@tool(read_only=True)
def memory_retrieve(
    vault: Vault,
    key: str,
    namespace: Text = None,
    history: Annotated[bool, doc("List its earlier revisions")] = False,
    revision: Annotated[Text, doc("Read an earlier revision")] = None,
) -> Reply:
    """Read one memory in full."""
    if history:
        return replies.versions(vault.history(key, namespace=namespace))
    return replies.memory(vault.get(key, namespace=namespace, revision=revision))


@tool(read_only=True)
def memory_search(
    vault: Vault,
    query: Annotated[str, doc('A question, words, "a phrase" or a prefix*')] = "",
    tags: Annotated[Names, doc("Any of these")] = None,
    namespace: Annotated[Text, doc("Name or glob. Default: all")] = None,
    limit: int = 10,
    all_tags: bool = False,
    concept_type: Text = None,
    status: Status = None,
    trust: Literal["unverified", "machine-confirmed", "human-reviewed"] | None = None,
    stale: bool | None = None,
    prefix: Annotated[Text, doc("Of the key")] = None,
    since: Annotated[Text, doc("ISO date")] = None,
    until: Text = None,
    fields: Annotated[Object, doc("Frontmatter values to match")] = None,
    include_deprecated: bool = False,
    mode: Literal["keyword", "semantic", "hybrid"] | None = None,
    explain: bool = False,
) -> Reply:
    """Find memories: ranked keys, titles and snippets; the newest if there is no query. A hit is unverified and
    fresh unless marked."""
    hits = vault.search(
        query,
        limit=limit,
        tags=tags,
        namespace=namespace,
        all_tags=all_tags,
        type=concept_type,
        status=status,
        trust=trust,
        stale=stale,
        prefix=prefix,
        since=since,
        until=until,
        fields=fields,
        include_deprecated=include_deprecated,
        mode=mode,
        explain=explain,
    )
    return replies.hits(hits)


@tool(destructive=True)
def memory_delete(vault: Vault, key: str, namespace: Text = None, if_revision: IfRevision = None) -> Reply:
    """Delete a memory. It can be restored."""
    return replies.stored(vault.delete(key, namespace=namespace, if_revision=if_revision))


TOOLS = [memory_get_last, memory_update_last, memory_store, memory_retrieve, memory_search, memory_delete]
