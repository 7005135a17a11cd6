"""List the memories whose guards are in force. The files are compared at every call, so the list is never stale."""

from typing import NamedTuple

from okf.core import guards as record
from okf.core import owners, results
from okf.debug import suppress
from okf.errors import StorageError
from okf.format import guards, schema
from okf.format.note import Note
from okf.format.text import decode
from okf.store import files
from okf.store.keys import is_memory
from okf.store.store import Store

_FILE = "unguarded-1.json"  # in the cache folder: the signatures of the files that have no guard


class Guarding(NamedTuple):
    """A memory that has guards."""

    note: Note
    is_verified: bool  # by a person on this machine. The note is then the copy that they verified.


def load(store: Store) -> list[Guarding]:
    """Return the memories that have active guards, the verified ones first. Some may not apply: see `applies`."""
    known = files.load_cache(store.cache / _FILE, set) or set()
    unguarded = set()
    found = [Guarding(note, is_verified=True) for note in record.verified(store).values()]
    for path, signature in store.scan().files.items():
        note = None if signature in known else _read_if_guarding(store, path)
        if note:
            found.append(Guarding(note, is_verified=False))
        else:
            unguarded.add(signature)
    if unguarded != known:
        files.save_cache(store.cache / _FILE, list(unguarded))
    return found


def applies(store: Store, memory: Guarding) -> bool:
    """Tell whether a memory guards this user's calls, unlike another person's preference or unmerged memory."""
    return memory.is_verified or (owners.applies(store, memory.note) and not results.is_unmerged(memory.note, store))


def _read_if_guarding(store: Store, path: str) -> Note | None:
    """Read a memory if it has active guards."""
    with suppress(StorageError):
        data = store.read_exact(path) if is_memory(path) else None
        if data and schema.GUARDS in decode(data).text:  # Parsing takes far longer.
            note = Note.parse(path, data)
            return note if guards.active(note.fields) else None
    return None
