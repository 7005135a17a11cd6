"""Find what someone else's branch has brought: text that is not on the default branch, and was not written here.

Nobody has accepted such text yet, and it may claim any importance, any review and any author. So only this
machine's own records count: git's reflog, and okf's history.
"""

import hashlib
import json
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from okf import call
from okf.debug import suppress
from okf.errors import StorageError
from okf.format import content, meta, schema, trust
from okf.format.note import Note
from okf.format.text import nfc
from okf.store import files, git
from okf.store.keys import is_memory
from okf.store.store import Store
from okf.store.tracked import Blob

FOLDER = "unmerged-1"  # in the cache folder
_REMOTES = ("origin", "upstream")  # Any other may be a contributor's fork.
# How the reflog tells of a commit that was made here, and of one that was made here out of another.
_MADE = re.compile(r"(?:commit(?: \((?:initial|merge)\))?|revert): |(?:merge|pull)[^:]*: Merge made by")
_REMADE = re.compile(r"(?:cherry-pick|[^:]*\((?:pick|continue|reword|squash|fixup|edit)\)): ")


_MOST_COMMITS = 2_000  # of other branches


class _Foreign(NamedTuple):
    """What other people's unmerged commits hold. Texts are kept as hashes."""

    # The files that they change on this branch, by path from where git ran. A memory has the hashes of its lines.
    files: dict[str, list[str]]
    # Three kinds of hash. Reviews show that a review came with the commit. Whole texts identify a memory of this branch
    # after a move. Claims identify one of another branch, which a squash, a reset or a checkout of files brought here.
    hashes: Collection[str]
    displaced: dict[str, str]  # the default branch's blob of each memory that this branch's commits change or delete


_NOTHING = _Foreign({}, (), {})


def has_memory(store: Store, note: Note) -> bool:
    """Tell whether a memory is from an unmerged branch.

    It stays so through local edits, until all of its text is new or a person has verified it here.
    """
    foreign = _foreign(store, store.tracked.place)
    if not foreign.hashes:
        return False
    lines = foreign.files.get(store.tracked.prefix + note.path)
    is_foreign = (
        (lines is not None and not set(lines).isdisjoint(_line_hashes(note.fields, note.body)))
        or _text_hash(note.fields, note.body) in foreign.hashes
        or _claim_hash(note.path, note.fields, note.body) in foreign.hashes
    )
    if not is_foreign:
        return False
    reviews = trust.current(note.path, note.fields, note.body)
    direct = (review for review in reviews if trust.is_human(review) and not review.get(schema.RELAYED_BY))
    return all(_review_hash(review) in foreign.hashes for review in direct)


def displaced(store: Store) -> list[Note]:
    """Read the default branch's version of each memory that someone's commits on this branch change or delete."""
    blobs = [Blob(*item) for item in _foreign(store, store.tracked.place).displaced.items()]
    found = []
    for blob, data in zip(blobs, store.tracked.read(blobs) if blobs else (), strict=True):
        present = store.find(blob.path)
        if present is None or has_memory(store, Note.parse(*present)):
            found.append(Note.parse(blob.path, data))
    return found


def has_file(store: Store, path: str) -> bool:
    """Tell whether someone else's unmerged commit has changed a file of the project."""
    return nfc(path) in _foreign(store, store.project).files


def is_possible(store: Store) -> bool:
    """Tell whether any memory may be from an unmerged branch."""
    return bool(_foreign(store, store.tracked.place).hashes)


def _foreign(store: Store, place: Path) -> _Foreign:
    """Return what other people's unmerged commits hold, looked up once in a call."""
    return call.remembered(("unmerged", place), lambda: _load_foreign(store, place))


def _load_foreign(store: Store, place: Path) -> _Foreign:
    """Return what other people's unmerged commits hold, from the cache if no branch has moved.

    Git is never started on the default branch.
    """
    repository = git.checkout_around(place)
    if repository is None:
        return _NOTHING
    names = repository.default_branches()
    branch = repository.branch()
    if branch in names:
        return _NOTHING
    defaults = [f"refs/{kind}/{name}" for name in names for kind in ("heads", *(f"remotes/{one}" for one in _REMOTES))]
    stamp = repository.references_signature([f"refs/heads/{branch}", *defaults])
    saved = store.cache / FOLDER / f"{_digest(str(place))}.json"
    with suppress(OSError, ValueError, TypeError):
        known_stamp, changed, hashes, blobs = json.loads(saved.read_bytes())
        if known_stamp == stamp:
            return _Foreign(changed, set(hashes), blobs)
    try:
        foreign = _foreign_from_git(store, place, defaults)
    except (StorageError, git.NoRepository) as error:
        call.warn(f"Which memories are from an unmerged branch is not known. {error}")
        return _NOTHING
    with suppress(OSError):
        files.make_private_folder(saved.parent)
        files.write(saved, json.dumps([stamp, *foreign], default=list).encode(), durable=False)
    return foreign


def _foreign_from_git(store: Store, place: Path, defaults: list[str]) -> _Foreign:
    """Work out from git's history what other people's unmerged commits hold.

    `defaults` are the references of the default branch.
    """
    newest_first = ("for-each-ref", "--sort=-committerdate", "--format=%(objectname)")
    tips = list(dict.fromkeys((git.ask(place, *newest_first, *defaults) or "").split()))
    if not tips:  # A clone of one branch alone does not know the default one.
        return _NOTHING
    has_vault = place == store.tracked.place
    here = list(_changes(place, ["HEAD", "MERGE_HEAD", "--not", *tips, "--"]))
    others = [f"--max-count={_MOST_COMMITS}", "--branches", "--remotes", "FETCH_HEAD", "--not", "HEAD", *tips]
    elsewhere = list(_changes(place, [*others, "--", store.tracked.prefix or "."])) if has_vault else []
    own_commits = _made_here(place) if here or elsewhere else set()
    blobs = {blob for commit, blob in here if commit not in own_commits}
    borrowed = {blob for commit, blob in elsewhere if commit not in own_commits}
    if not blobs and not borrowed:
        return _NOTHING

    # After a squash, the default branch has a file without having its commit.
    bases = git.merge_bases(place, *tips)
    trees = [_tree(place, commit) for commit in dict.fromkeys([*tips, *bases])]
    newest = {blob.path: blob.name for _, blob in reversed(here)}
    blobs = {blob for blob in blobs if all(tree.get(blob.path) != newest[blob.path] for tree in trees)}
    changed: dict[str, list[str]] = {nfc(blob.path): [] for blob in blobs}
    if not has_vault:
        return _Foreign(changed, (), {})

    prefix = store.tracked.prefix
    paths = {blob.path for blob in blobs | borrowed}
    accepted_blobs = {Blob(path, tree[path]) for tree in trees for path in paths if path in tree}
    accepted = {_claim_hash(note.path, note.fields, note.body) for note in _read_memories(store, accepted_blobs)}
    hashes: set[str] = set()
    for is_here, notes in ((True, _read_memories(store, blobs)), (False, _read_memories(store, borrowed))):
        for note in notes:
            claim = _claim_hash(note.path, note.fields, note.body)
            if claim in accepted or store.history.has_written(note.path, note.revision):  # Only a tag may differ.
                continue
            hashes.update([claim, *map(_review_hash, meta.mappings(note.fields.get("verified")))])
            if is_here:
                changed[prefix + note.path] += _line_hashes(note.fields, note.body)
                hashes.add(_text_hash(note.fields, note.body))
    replaced = {blob.path.removeprefix(prefix): trees[0][blob.path] for blob in blobs if blob.path in trees[0]}
    in_vault = {blob.path.removeprefix(prefix) for blob in blobs if blob.path.startswith(prefix)}
    return _Foreign(
        changed, hashes, {path: replaced[path] for path in sorted(replaced.keys() & in_vault) if is_memory(path)}
    )


def _read_memories(store: Store, blobs: set[Blob]) -> list[Note]:
    """Read those of the files that are memories. Their paths are from where git ran."""
    prefix = store.tracked.prefix
    in_vault = (Blob(blob.path.removeprefix(prefix), blob.name) for blob in blobs if blob.path.startswith(prefix))
    memories = [blob for blob in in_vault if is_memory(blob.path) and blob.name]
    contents = store.tracked.read(memories) if memories else []
    return [Note.parse(blob.path, data) for blob, data in zip(memories, contents, strict=True)]


def _tree(place: Path, commit: str) -> dict[str, str]:
    """Map each path of a commit to its blob."""
    return {entry.path: entry.blob for entry in git.tree(place, commit)}


def _changes(place: Path, selection: list[str]) -> Iterator[tuple[str, Blob]]:
    """Yield a commit and a blob for each file that some commits wrote or deleted, newest first.

    `selection` has the arguments of `git log` that choose the commits. A deleted file has an empty blob name, and a
    merge lists only the files that differ from both parents'.
    """
    log = ("log", "-c", "--root", "--topo-order", "--format=%H", *git.RAW, "--ignore-missing", *selection)
    for change in git.parse_changes(git.split(git.run(place, *log))):
        yield change.header, Blob(change.path, change.new_blob or "")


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


def _line_hashes(fields: meta.Fields, body: str) -> list[str]:
    """Hash the title, the description and each line of a memory, ignoring spacing."""
    lines = (meta.text(fields.get("title")), meta.text(fields.get("description")), *body.split("\n"))
    return [_digest(" ".join(line.split())) for line in lines if line.strip()]


def _text_hash(fields: meta.Fields, body: str) -> str:
    """Hash the whole text of a memory, or its title if it has no text."""
    return _digest(content.gist(body) or meta.text(fields.get("title")))


def _claim_hash(path: str, fields: meta.Fields, body: str) -> str:
    """Hash all that gives a memory its weight with a reader. Tags and links are left out."""
    names = ("title", "description", "type", "status", "generated", "verified", schema.IMPORTANCE, schema.REASON)
    guards = meta.listed(fields.get(schema.GUARDS))
    return _digest(ascii([path, content.gist(body), *map(fields.get, (*names, schema.DISPUTES)), *guards]))


def _review_hash(review: meta.Fields) -> str:
    """Hash who made a review, and when."""
    return _digest(f"{review.get('by')}\0{review.get('at')}")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
