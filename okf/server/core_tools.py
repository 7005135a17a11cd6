"""The six core tools. Prompts written for other memory servers rely on their names and parameters."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import WithJsonSchema

from okf.errors import Conflict, InvalidInput
from okf.format.meta import STATUSES
from okf.server import replies
from okf.server.toolkit import (
    Lesson,
    Lessons,
    Names,
    Object,
    Objects,
    Paths,
    Reply,
    Scope,
    Sentences,
    Text,
    TextOrList,
    doc,
    objects_or,
    tool,
)
from okf.types import AttachmentContent, Details, Hits, Learnt, Stored
from okf.vault import Vault

_IMAGE_BYTES = 3_000_000

Content = str | dict[str, Any]
About = Annotated[Paths, doc("a.py#Class.method, a.py:10-20, a file, folder or glob")]
Checks = Annotated[Objects, doc("{path: glob, lacks: text} or {path, contains}")]
Attachments = Annotated[Objects, objects_or("path"), doc("{path} or {base64, name}")]
Status = Literal["draft", "stable", "deprecated"] | None
# A write also takes a synonym, such as `active`.
NewStatus = Annotated[Text, WithJsonSchema({"enum": list(STATUSES), "type": "string"})]


@tool(read_only=True)
def memory_get_last(
    vault: Vault,
    namespace: Text = None,
    budget: Annotated[int, doc("Characters")] = 6_000,
    task: Text = None,
    files: Names = None,
) -> Reply:
    """The briefing: where work stopped, and what to keep in mind. Call first, unless it came."""
    briefing = vault.brief(namespace=namespace, budget=budget, task=task, files=files or ())
    return replies.plain(briefing)._replace(budget=budget)


@tool(destructive=True, idempotent=False)
def memory_update_last(
    vault: Vault,
    content: Content,
    namespace: Text = None,
    summary: Text = None,
    decisions: Lessons = None,
    open_loops: Lessons = None,
    preferences: Lessons = None,
    constraints: Lessons = None,
    warnings: Lessons = None,
    relationship_changes: Lessons = None,
    next_focus: Lesson = None,
    close_loops: Sentences = None,
    if_revision: Text = None,
) -> Reply:
    """Replace the checkpoint: what is done and next. Each item becomes a memory: text or
    {text, reason, about, supersedes}."""
    learnt = Learnt(
        decisions=decisions,
        open_loops=open_loops,
        preferences=preferences,
        constraints=constraints,
        warnings=warnings,
        relationship_changes=relationship_changes,
        next_focus=next_focus,
        close_loops=close_loops,
    )
    if any(learnt.values()):
        return replies.handoff(
            vault.handoff(content, summary=summary, namespace=namespace, if_revision=if_revision, **learnt)
        )
    stored = vault.checkpoint.update(content, summary=summary, namespace=namespace, if_revision=if_revision)
    return replies.stored(stored)


@tool(destructive=True, idempotent=False)
def memory_store(
    vault: Vault,
    key: Annotated[Text, doc("E.g. db/engine")] = None,
    content: Content | None = None,
    tags: Names = None,
    namespace: Text = None,
    concept_type: Annotated[Text, doc("E.g. Decision")] = None,
    title: Text = None,
    description: Text = None,
    resource: Text = None,
    status: NewStatus = None,
    stale_after: Annotated[Text, doc("Date")] = None,
    sources: Annotated[Objects, doc("{resource, title?}")] = None,
    usage_window: Object = None,
    verified: Objects = None,
    generated_by: Text = None,
    runtime: Text = None,
    parameters: Objects = None,
    executor: Object = None,
    attester: Object = None,
    computation: Text = None,
    importance: Annotated[int | None, doc("1 to 10")] = None,
    entities: Names = None,
    when: Annotated[Names, doc("Trigger texts")] = None,
    about: About = None,
    checks: Checks = None,
    links: Annotated[Objects, objects_or("to"), doc("{to: key, type?}")] = None,
    supersedes: Annotated[Names, doc("Old keys")] = None,
    derived_from: Names = None,
    attachments: Attachments = None,
    if_revision: Text = None,
    create_only: bool = False,
) -> Reply:
    """Save a lasting fact, decision or preference, in Markdown. An existing key keeps its other fields.
    if_revision, in any tool, refuses a memory changed since you read it."""
    details = Details(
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
        importance=importance,
        entities=entities,
        when=when,
        about=about,
        checks=checks,
        links=links,
        supersedes=supersedes,
        derived_from=derived_from,
        attachments=attachments,
    )
    if content == "" and attachments:  # Clients fill unused arguments with empty values.
        content = None
    if key is not None and content == "" and not (if_revision or create_only):
        return replies.stored(_create_empty(vault, key, details))
    if key is not None:
        return replies.stored(vault.put(key, content, if_revision=if_revision, create_only=create_only, **details))
    if if_revision:
        raise InvalidInput("if_revision needs the key of the memory to update.")
    return replies.stored(vault.remember(content, **details))


def _create_empty(vault: Vault, key: str, details: Details) -> Stored:
    try:
        return vault.put(key, "", create_only=True, **details)
    except Conflict as conflict:
        raise InvalidInput(f"{conflict} Empty content erases a text only with if_revision.") from None


@tool(read_only=True)
def memory_retrieve(
    vault: Vault,
    key: str,
    namespace: Text = None,
    history: bool = False,
    revision: Text = None,
    attachment: Text = None,
    format: Literal["text", "image", "base64"] | None = None,
    max_bytes: int | None = None,
) -> Reply:
    """Read a memory, its history, revision or attachment."""
    if max_bytes is not None and max_bytes < 0:
        raise InvalidInput("max_bytes is a number from 1.")
    if history:
        return replies.plain(vault.history(key, namespace=namespace), "No earlier versions.")
    if attachment:
        limit = max_bytes or _IMAGE_BYTES
        found = vault.attachments.read(key, attachment, namespace=namespace, max_bytes=limit)
        form = format or _best_form(found)
        if form != "image" and not max_bytes:  # Text costs far more tokens than an image of the same size.
            limit = replies.TEXT_BYTES
            found = vault.attachments.read(key, attachment, namespace=namespace, max_bytes=limit)
        return replies.attachment(found, form, limit)
    return replies.memory(vault.get(key, namespace=namespace, revision=revision), max_bytes)


def _best_form(found: AttachmentContent) -> str:
    if replies.is_whole_image(found):
        return "image"
    return "base64" if found.text is None else "text"


@tool(read_only=True)
def memory_search(
    vault: Vault,
    query: str = "",
    tags: Names = None,
    namespace: Text = None,
    limit: int = 10,
    scope: Scope = None,
    all_tags: bool = False,
    concept_type: Text = None,
    status: Status = None,
    trust: Literal["unverified", "machine-confirmed", "human-reviewed"] | None = None,
    stale: bool | None = None,
    prefix: Text = None,
    since: Text = None,
    until: Text = None,
    fields: Object = None,
    include_deprecated: bool = False,
    mode: Literal["keyword", "semantic", "hybrid"] | None = None,
    about: Annotated[TextOrList, doc("File or folder")] = None,
    entity: Text = None,
    related: bool = False,
    signals: bool = True,
    explain: bool = False,
    captures: Annotated[bool, doc("Transcripts")] = False,
    details: Annotated[bool, doc("Dates, reads")] = False,
) -> Reply:
    """Find memories by a question, words, "a phrase" or a prefix*. With no query, the newest."""
    hits = search(
        vault,
        query,
        captures=captures,
        limit=limit,
        tags=tags,
        namespace=namespace,
        scope=scope,
        all_tags=all_tags,
        concept_type=concept_type,
        status=status,
        trust=trust,
        stale=stale,
        prefix=prefix,
        since=since,
        until=until,
        fields=fields,
        include_deprecated=include_deprecated,
        mode=mode,
        about=about,
        entity=entity,
        related=related,
        signals=signals,
        explain=explain,
    )
    return replies.hits(hits, details=details)


def search(vault: Vault, query: str, *, captures: bool, concept_type: Text, **options: Any) -> Hits:
    find: Callable[..., Hits] = vault.captures.search if captures else vault.search
    return find(query, type=concept_type, **options)


@tool(destructive=True)
def memory_delete(vault: Vault, key: str, namespace: Text = None, if_revision: Text = None) -> Reply:
    """Delete a memory, restorably."""
    return replies.stored(vault.delete(key, namespace=namespace, if_revision=if_revision))


TOOLS = [memory_get_last, memory_update_last, memory_store, memory_retrieve, memory_search, memory_delete]
