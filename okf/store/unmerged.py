"""Find what someone else's branch has brought: text that is not on the default branch, and was not written here.

Nobody has accepted such text yet, and it may claim any importance, any review and any author. So only this
machine's own records count: git's reflog, and okf's history.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from okf.errors import StorageError
from okf.format import content, meta, schema, trust
from okf.format.document import Document
from okf.format.note import Note, revision_of
from okf.format.text import nfc
from okf.store import call, checkout, files, git
from okf.store.checkout import Checkout
from okf.store.keys import is_memory
from okf.store.scan import signature
from okf.store.store import Store
from okf.store.tracked import Blob

FOLDER = "unmerged-1"  # in the cache folder
_REMOTES = ("origin", "upstream")  # Any other may be a contributor's fork.
# How the reflog tells of a commit that was made here, and of one that was made here out of another.
_MADE = re.compile(r"(?:commit(?: \((?:initial|merge)\))?|revert): |(?:merge|pull)[^:]*: Merge made by")
_REMADE = re.compile(r"(?:cherry-pick|[^:]*\((?:pick|continue|reword|squash|fixup|edit)\)): ")


class _Foreign(NamedTuple):
    """What other people's commits on this branch hold. Texts are kept as hashes."""

    files: dict[str, list[str]]  # by path from the folder where git ran; for a memory, its lines and its reviews
    texts: list[str]  # of whole memories, by which one is known after a move


_NOTHING = _Foreign({}, [])


def has_memory(store: Store, note: Note) -> bool:
    """Tell whether a memory is from an unmerged branch.

    It stays so through local edits, until all of its text is new or a person has verified it here.
    """
    foreign = _foreign(store, store.tracked.place)
    if not foreign.files:
        return False
    known = set(foreign.files.get(store.tracked.prefix + note.path, ()))
    if known.isdisjoint(_lines(note.fields, note.body)) and _whole(note.fields, note.body) not in foreign.texts:
        return False
    claimed = {digest for digests in foreign.files.values() for digest in digests} if "verified" in note.fields else ()
    for review in trust.current(note.path, note.fields, note.body):
        if trust.is_human(review) and not review.get(schema.RELAYED_BY) and _review(review) not in claimed:
            return False
    return True


def has_file(store: Store, path: str) -> bool:
    """Tell whether someone else's unmerged commit has changed a file of the project."""
    return nfc(path) in _foreign(store, store.project).files


def is_possible(store: Store) -> bool:
    """Tell whether any memory may be from an unmerged branch."""
    return bool(_foreign(store, store.tracked.place).texts)


def _foreign(store: Store, place: Path) -> _Foreign:
    return call.remembered(("unmerged", place), lambda: _cached(store, place))


def _cached(store: Store, place: Path) -> _Foreign:
    """Git is started only on another branch than the default one, and only if a branch has moved."""
    repository = checkout.around(place)
    if repository is None:
        return _NOTHING
    names = repository.default_branches()
    branch = repository.branch()
    if branch in names:
        return _NOTHING
    defaults = [f"refs/{kind}/{name}" for name in names for kind in ("heads", *(f"remotes/{one}" for one in _REMOTES))]
    stamp = _stamp(repository, [f"refs/heads/{branch}", *defaults])
    saved = store.cache / FOLDER / f"{_digest(str(place))}.json"
    with suppress(OSError, ValueError, TypeError):
        known_stamp, *found = json.loads(saved.read_bytes())
        if known_stamp == stamp:
            return _Foreign(*found)
    try:
        foreign = _ask_git(store, place, defaults)
    except (StorageError, git.NoRepository) as error:
        call.warn(f"Which memories are from an unmerged branch is not known. {error}")
        return _NOTHING
    with suppress(OSError):
        files.make_private_folder(saved.parent)
        files.write(saved, json.dumps([stamp, *foreign]).encode(), durable=False)
    return foreign


def _stamp(repository: Checkout, references: list[str]) -> list[int]:
    """Return a value that changes whenever HEAD or one of these references does."""
    own = [f"{repository.git_folder}/{name}" for name in ("HEAD", "MERGE_HEAD", "reftable/tables.list")]
    shared = [f"{repository.common_folder}/{name}" for name in (*references, "packed-refs", "reftable/tables.list")]
    return [signature(os.stat(path)) if os.path.exists(path) else 0 for path in (*own, *shared)]


def _ask_git(store: Store, place: Path, defaults: list[str]) -> _Foreign:
    tips = (git.ask(place, "for-each-ref", "--format=%(objectname)", *defaults) or "").split()
    if not tips:  # A clone of one branch alone does not know the default one.
        return _NOTHING
    changes = list(_changes(place, tips))
    own_commits = _made_here(place) if changes else set()
    blobs = {blob for commit, blob in changes if commit not in own_commits}
    if not blobs:
        return _NOTHING
    # After a squash, the default branch has a file without having its commit.
    newest = {blob.path: blob for _, blob in reversed(changes)}
    accepted = {blob for tip in set(tips) for blob in _tree(place, tip)}
    blobs = {blob for blob in blobs if newest[blob.path] not in accepted}

    prefix = store.tracked.prefix
    in_vault = (Blob(blob.path.removeprefix(prefix), blob.name) for blob in blobs if blob.path.startswith(prefix))
    memories = [blob for blob in in_vault if is_memory(blob.path)] if place == store.tracked.place else []
    foreign = _Foreign({nfc(blob.path): [] for blob in blobs}, [])
    for blob, data in zip(memories, store.tracked.read(memories) if memories else (), strict=True):
        if not store.history.has_written(blob.path, revision_of(data)):
            document = Document.parse(data)
            reviews = map(_review, meta.mappings(document.fields.get("verified")))
            foreign.files[nfc(prefix + blob.path)] += [*_lines(document.fields, document.body), *reviews]
            foreign.texts.append(_whole(document.fields, document.body))
    return foreign


def _tree(place: Path, commit: str) -> Iterator[Blob]:
    for row in git.split(git.run(place, "ls-tree", "-rz", commit)):
        head, _, path = row.partition("\t")
        yield Blob(path, head.split()[-1])


def _changes(place: Path, tips: list[str]) -> Iterator[tuple[str, Blob]]:
    """List the files that the commits beyond the tips wrote, newest first. Of a merge, those unlike both parents'."""
    raw = ("-z", "--raw", "--no-renames", "--no-abbrev", "--relative")
    log = ("log", "-c", "--root", "--topo-order", "--format=%H", *raw)
    rows = iter(git.split(git.run(place, *log, "--ignore-missing", "HEAD", "MERGE_HEAD", "--not", *tips, "--")))
    commit = ""
    for row in rows:
        if not row.lstrip().startswith(":"):
            commit = row.strip()
            continue
        *_, name, _ = row.split()
        path = next(rows)
        if name.strip("0"):  # A deletion brings no text.
            yield commit, Blob(path, name)


def _made_here(place: Path) -> set[str]:
    """List the commits that the user made in this repository, and those that were made here out of them."""
    log = ("log", "-z", "--walk-reflogs", "--format=%H%x1f%an%x1f%gs%x1f%at %s", "HEAD", "--branches", "--")
    entries = [row.split("\x1f", 3) for row in git.names(place, *log)]
    identity = git.ask(place, "var", "GIT_AUTHOR_IDENT") or ""
    own = [(commit, how, written) for commit, author, how, written in entries if identity.startswith(f"{author} <")]
    # An amendment keeps the time of a commit's writing, and a rebase keeps its subject too.
    times = {written.partition(" ")[0] for _, how, written in own if _MADE.match(how)}
    made = {
        commit: written
        for commit, how, written in own
        if _MADE.match(how) or (how.startswith("commit (amend)") and written.partition(" ")[0] in times)
    }
    originals = set(made.values())
    return {*made, *(commit for commit, how, written in own if _REMADE.match(how) and written in originals)}


def _lines(fields: meta.Fields, body: str) -> list[str]:
    lines = (meta.text(fields.get("title")), meta.text(fields.get("description")), *body.split("\n"))
    return [_digest(" ".join(line.split())) for line in lines if line.strip()]


def _whole(fields: meta.Fields, body: str) -> str:
    return _digest(content.gist(body) or meta.text(fields.get("title")))


def _review(review: meta.Fields) -> str:
    return _digest(f"{review.get('by')}\0{review.get('at')}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
