"""The checkpoint, which says where work stopped. Each namespace has one."""

from typing import Any

from okf.core import owners, results
from okf.core.change import Change, write
from okf.core.context import Context, SeenRevision
from okf.errors import InvalidInput
from okf.format import content as contents
from okf.format import meta, ownership, schema
from okf.format.document import Document
from okf.format.note import Note, revision_of
from okf.store import conversations, files
from okf.store.keys import Ref
from okf.types import Content, Memory, Stored

_MAX_UNSEEN = 5
_UNSEEN_LENGTH = 4_000
_START_SECONDS = 60  # by which a client's first hook may come before its connection


def get(context: Context, ref: Ref) -> Memory | None:
    """Read the caller's checkpoint. From here on, the caller has seen it."""
    note = find(context, ref)
    if not note:
        return None
    context.session.saw(context.store, context.own(ref).path, SeenRevision("read", note.revision))
    return results.memory(note, context.store)


def find(context: Context, ref: Ref) -> Note | None:
    """Find the caller's checkpoint. An account that has no file of its own yet starts from the shared one."""
    found = context.store.find(context.own(ref).path)
    if found or not context.caller.account:
        return Note.parse(*found) if found else None
    found = context.store.find(Ref(ref.namespace, meta.CHECKPOINT_KEY).path)
    if not found:
        return None
    shared = Note.parse(*found)
    entries = [*ownership.checkpoint_entries(shared.fields, shared.body), *ownership.unseen_checkpoints(shared.fields)]
    own = [entry for entry in entries if owners.is_mine(context.store, entry.person)]
    if not own:
        return None
    entry = next((entry for entry in own if entry.person), own[0])
    fields = shared.fields if entry is entries[0] else entry.fields()
    return shared._replace(fields={name: fields[name] for name in fields.keys() - {schema.UNSEEN}}, body=entry.text)


def save(context: Context, ref: Ref, content: Content, *, summary: str | None, if_revision: str | None) -> Stored:
    ref = context.own(ref)
    return write(context, ref, lambda change: update(change, ref, content, summary, if_revision))


def update(change: Change, ref: Ref, content: Content, summary: str | None, if_revision: str | None) -> None:
    """Write the checkpoint as part of a change.

    `summary` becomes the description, and an old description is dropped with its text.
    """
    if meta.is_absent(content):
        raise InvalidInput("The checkpoint is empty. Say what is done and what comes next.")
    if change.context.caller.account and change.files.read(ref.path) is None:
        if_revision = None  # It is that of the shared file, which this write leaves alone.
    data = change.guard(ref, if_revision)
    old = change.peek(ref)
    if old and old.damage:  # A bad merge must not stop an agent from saving where it is.
        change.files.write(ref.path, None)
        change.notices.append("The old checkpoint was damaged, and was replaced whole.")
    with change.draft(ref) as draft:
        draft.set_fields({"type": "Checkpoint", "title": draft.fields.get("title") or "Checkpoint"})
        draft.set_content(content)
        if summary is not None or draft.rewritten:
            draft.set_fields({"description": summary})
        if draft.rewritten or not _is_of_this_work(change, draft.fields):
            draft.set_fields(owners.stamp_with_commit(change.store))
    keep_unseen(change, ref, old, data, if_revision)


def _is_of_this_work(change: Change, fields: meta.Fields) -> bool:
    """Tell whether a checkpoint is the caller's, and of this branch."""
    store = change.store
    is_mine = owners.is_mine(store, ownership.person_of(fields))
    return is_mine and owners.is_this_task(store, ownership.branch_of(fields), meta.updated(fields))


def keep_unseen(change: Change, ref: Ref, old: Document | None, data: bytes | None, if_revision: str | None) -> None:
    """Keep the replaced checkpoint `old` inside the new one, if its writer had not seen it."""
    session = change.context.session
    new = change.peek(ref)
    if not new or (old and old.body == new.body):
        return
    if old and data:
        seen = SeenRevision("read", if_revision) if if_revision else session.last_saw(change.store, ref.path)
        seen = seen or _seen_in_briefing(change.context, ref)
        carried = meta.mappings(old.fields.get(schema.UNSEEN))
        if not seen or seen.revision != revision_of(data):
            carried = [_unseen_entry(old), *carried][:_MAX_UNSEEN]
            _warn_of_unseen(change, old)
        elif seen.how == "read":  # Reading it showed those that it carried too.
            carried = []
        with change.draft(ref) as draft:
            draft.keep(schema.UNSEEN, carried)
    written = revision_of(change.files.read(ref.path) or b"")
    change.afterwards.append(lambda: session.saw(change.store, ref.path, SeenRevision("wrote", written)))


def _seen_in_briefing(context: Context, ref: Ref) -> SeenRevision | None:
    """Return the revision that a hook showed to this agent. No client says which hooks go with which connection, so
    time decides.

    The briefing must be no older than the connection, and the checkpoint's file no newer. Then the agent's own briefing
    had this revision, even if the last briefing was another agent's.
    """
    began = context.session.began
    if not context.session.has_hooks or began is None:
        return None
    briefed = conversations.last_briefing(context.store.state)
    on_disk = files.stat_inside(context.store.folder, ref.path)
    if not briefed or not on_disk or briefed.time < began - _START_SECONDS or on_disk.st_mtime > began:
        return None
    return SeenRevision("read", briefed.revision)


def _unseen_entry(old: Document) -> dict[str, Any]:
    """Return a replaced checkpoint as an entry for the new one's frontmatter."""
    text = contents.gist(old.body)
    if len(text) > _UNSEEN_LENGTH:
        text = f"{text[:_UNSEEN_LENGTH]} [… the rest is in the checkpoint's history]"
    updated = meta.updated(old.fields)
    entry = {
        "by": meta.author(old.fields) or "an unknown author",
        "at": meta.format_time(updated) if updated else None,
        "branch": meta.text(old.fields.get(schema.BRANCH)),
        "person": ownership.person_of(old.fields),
        "text": text,
    }
    return {name: value for name, value in entry.items() if value}


def _warn_of_unseen(change: Change, old: Document) -> None:
    entry = _unseen_entry(old)
    origin = f"{entry['by']} on {entry['branch']}" if "branch" in entry else entry["by"]
    newest = contents.gist(ownership.checkpoint_entries(old.fields, old.body)[0].text)
    is_shown = "person" not in entry or _is_of_this_work(change, old.fields)
    fate = "The next briefing shows both." if is_shown else "It is other work, and is kept for its own briefing."
    change.notices.append(f"This replaced a checkpoint that you had not seen, by {origin}: {newest[:200]!r}. {fate}")
