"""Check the guards that a caller gives, and keep this machine's record of the guards that a person has verified.

The record holds a copy of each such memory. The copy stays in force whatever happens to the file, until a person
changes the memory or verifies it again.
"""

import hashlib
import json
import os
from collections.abc import Collection, Mapping
from pathlib import Path

from okf import call
from okf.core.context import Context
from okf.debug import suppress
from okf.errors import InvalidInput, StorageError
from okf.format import anchors, guards, meta, schema, trust
from okf.format.guards import Guard
from okf.format.note import Note
from okf.store import files
from okf.store.keys import DEFAULT_NAMESPACE, Ref, is_memory
from okf.store.store import Store, Transaction

# The option `guards`


def new_entries(context: Context, given: object) -> list[dict[str, str]]:
    """Build the frontmatter entries for the guards that a caller gives."""
    wanted = [_new_guard(context.store.project, item) for item in meta.several(given)]
    if wanted and context.store is not context.home.store:
        call.warn(f"Its guards stop nothing here, since it is in the vault {context.store.name!r}, not the project's.")
    return [guard.entry() for guard in dict.fromkeys(wanted)]


def _new_guard(project: Path, given: object) -> Guard:
    """Check one guard, and put the path of an edit's guard into the form that is stored."""
    found = guards.from_entry(given) if isinstance(given, Mapping) and len(given) == 1 else []
    if not found:
        raise InvalidInput('A guard is {"command": "git push * main"} or {"edit": "src/a.py#Client.send"}.')
    guard = _require_usable(found[0])
    if guard.kind == "command":
        return guard
    return _require_usable(Guard("edit", _stored_target(project, guard.target)))


def _require_usable(guard: Guard) -> Guard:
    fault = guard.fault()
    if fault:
        raise InvalidInput(f"The guard {guard.target!r:.80} {fault}.")
    return guard


def _stored_target(project: Path, given: str) -> str:
    """Return the target of an edit's guard from the project's root, with its symbol's full name.

    A path that does not exist is allowed, since a guard also stops a file from being made.
    """
    from okf.anchors import code, states

    if anchors.parse(given).symbol:
        return str(states.new_anchor(project, given))
    path = code.relative(project, given)
    if os.path.isdir(project / path) or given.endswith("/"):
        path += "/"
    if not os.path.lexists(project / path) and not code.has_files(project, path):
        call.warn(f"No file matches {path!r} yet. Its guard stops one from being made.")
    return path


# The record of verified guards


def record_folder(store: Store) -> Path:
    """Return the folder of the record, which all worktrees share."""
    return store.identity.shared / "guards"


def verified(store: Store) -> dict[str, Note]:
    """Return the memories whose guards a person has verified on this machine, as they then were, by their paths."""
    found = {}
    for file in sorted(record_folder(store).glob("*.json")):
        with suppress(FileNotFoundError, ValueError, TypeError):
            note = Note(*json.loads(file.read_bytes()))
            found[note.path] = note
    return found


def changed_since_verified(store: Store) -> list[str]:
    """List the paths of the verified memories whose files no longer say what the person verified."""
    return [
        path for path, copy in verified(store).items() if _rule(_parse(path, store.read_exact(path))) != _rule(copy)
    ]


def how_to_lift(store: Store, path: str) -> str:
    """Return the commands by which a person ends a verified guard whose memory was changed by someone else."""
    import shlex

    name = shlex.quote(Ref.of(path).name_from(DEFAULT_NAMESPACE))
    return f"`okf verify {name}`" if store.find(path) else f"`okf restore {name}` and `okf delete {name}`"


def follow_change(context: Context, written: Transaction, reviewed: Collection[str]) -> None:
    """Bring the record up to date after a change. `reviewed` has the paths of the memories that it verified."""
    store = context.store
    try:
        with files.explained("update the verified guards in", record_folder(store)):
            for path, copy in verified(store).items():
                if path in written.wanted and path not in reviewed:
                    _follow_write(context, written, copy)
            for path in reviewed:
                _follow_review(context, Note.parse(path, written.read(path) or b""))
    except StorageError as error:  # The change itself is made.
        call.warn(str(error))


def erase(store: Store, paths: Collection[str]) -> None:
    """Take memories out of the record."""
    for path in paths:
        files.delete(_record_file(store, path))


def reinstate(context: Context, earlier: Mapping[str, Note], paths: Collection[str]) -> None:
    """Give some memories the records that they had `earlier`, after a person has undone their own change to them."""
    if context.caller.is_local_person:
        with files.explained("update the verified guards in", record_folder(context.store)):
            erase(context.store, [path for path in paths if path not in earlier])
            for path in earlier.keys() & paths:
                _save(context.store, earlier[path])


def _follow_review(context: Context, note: Note) -> None:
    """Record the guards that a person has just verified, in place of any that they verified earlier."""
    store = context.store
    ref = Ref.of(note.path)
    was_recorded = note.path in verified(store)
    if not context.caller.is_local_person:
        if was_recorded and note.path in changed_since_verified(store):
            _warn_still_in_force(store, note.path)
        elif not was_recorded and guards.active(note.fields) and context.caller.actor.startswith("human:"):
            call.warn(f"An agent can still pass the guards of {ref}, until you verify it at your own terminal.")
    elif guards.active(note.fields):
        _save(store, note)
        targets = ", ".join(repr(guard.target) for guard in guards.active(note.fields))
        call.warn(f"On this machine, only you can now allow a call that {ref} guards against: {targets}.")
    elif was_recorded:
        erase(store, [note.path])


def _follow_write(context: Context, written: Transaction, copy: Note) -> None:
    """Follow a write to a recorded memory: a move takes its record along, and a person's change ends the record."""
    store = context.store
    before = _parse(copy.path, written.seen[copy.path])
    after = _parse(copy.path, written.wanted[copy.path])
    moved_to = _destination(written, before) if before and not after else None
    if moved_to and moved_to not in verified(store):  # A deleted memory's record may still be under that key.
        _save(store, copy._replace(path=moved_to))
        erase(store, [copy.path])
    elif not context.caller.is_local_person:
        if _rule(after) != _rule(copy):
            _warn_still_in_force(store, copy.path)
    elif _standing(before) != _standing(after) and not _is_as_verified(after, copy):
        erase(store, [copy.path])
        if after and guards.active(after.fields):
            call.warn(f"An agent can pass the guards of {Ref.of(copy.path)} until you verify it again.")


def _warn_still_in_force(store: Store, path: str) -> None:
    call.warn(
        f"The user verified the guards of {Ref.of(path)}, so they stay in force as they were. "
        f"Only the user can end that, with {how_to_lift(store, path)} at their own terminal."
    )


def _destination(written: Transaction, deleted: Note) -> str | None:
    """Return the path to which a change has moved a memory, or None if it has only deleted it."""
    if deleted.path not in written.expendable:
        return None
    return next((path for path in written.wanted if is_memory(path) and written.seen[path] is None), None)


def _rule(note: Note | None) -> list[object]:
    """Return what a verification of guards covers: the text, the title, and the guards that are active."""
    if note is None:
        return []
    return [
        trust.content_hash(note.path, note.fields, note.body),
        trust.title_hash(note.fields),
        guards.active(note.fields),
    ]


def _standing(note: Note | None) -> list[object]:
    """Return all that a person changes when they decide on a memory. A tag or a link is no such decision."""
    return [*_rule(note), *map(note.fields.get, ("verified", schema.REASON))] if note else []


def _is_as_verified(note: Note | None, copy: Note) -> bool:
    """Tell whether a memory says what its recorded copy says, and still has a person's review."""
    if note is None or _rule(note) != _rule(copy):
        return False
    return any(map(trust.is_human, trust.current(note.path, note.fields, note.body)))


def _parse(path: str, data: bytes | None) -> Note | None:
    return None if data is None else Note.parse(path, data)


def _save(store: Store, note: Note) -> None:
    files.make_private_folder(store.identity.shared)
    files.write(_record_file(store, note.path), json.dumps(note, default=str).encode())
    store.identity.register()


def _record_file(store: Store, path: str) -> Path:
    return record_folder(store) / f"{hashlib.sha256(os.fsencode(path)).hexdigest()[:24]}.json"
