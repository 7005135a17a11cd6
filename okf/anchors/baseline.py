"""Find what a memory's text named in the code at the memory's last commit, beyond the anchors that its file records.

A file from an earlier release, or from an editor, records none. And a name that is no single definition, such as a
setting's or a service's, never becomes an anchor. Both are derived from git alone, so the cache only saves time.
"""

import re
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from okf import call
from okf.anchors import code, evidence
from okf.anchors.outline import digest
from okf.debug import suppress
from okf.errors import StorageError
from okf.format import anchors, cues, mentions, meta
from okf.format.anchors import Anchor
from okf.format.note import Note
from okf.store import files, git, places
from okf.store.keys import PROJECT
from okf.store.store import Store
from okf.store.tracked import Lifetime

FOLDER = "baselines-1"  # in the cache folder
_SECONDS = 1.0  # after which a call starts no further lookup for a label
_WAIT_FOR_LABEL = 3  # seconds, for one lookup
_LONGEST_WAIT = 60  # likewise, in the drift report
LEFT_OUT = "Some memories were not compared with their code's history. `okf drift` compares them all."
_MOST_VERSIONS = 20  # of a memory
_OUTSIDE_VAULTS = ["*", f":(exclude,glob)**/{places.VAULT_FOLDER}/**"]
_SHORTEST_NAME = 4


class Baseline(NamedTuple):
    """What a memory named when it was last committed."""

    anchors: list[Anchor]  # with the hashes of that commit. There are none if the file records its own.
    names: dict[str, str]  # the other names that the project's code had, each with one file that had it
    is_complete: bool = True


NOTHING = Baseline([], {})


def of(store: Store, note: Note, *, is_thorough: bool) -> Baseline:
    """Return a memory's baseline, which is empty unless its text is committed. Warn if it is incomplete.

    Unless `is_thorough`, a lookup that takes too long is given up, and is not tried again.
    """
    lifetime = _lifetimes(store).get(note.path) if store.name == PROJECT and cues.naming_text(note) else None
    found = _cached(store, note, lifetime.last, is_thorough=is_thorough) if lifetime else NOTHING
    if not found.is_complete:
        call.warn("Not checked: git could not look up all that some memories name." if is_thorough else LEFT_OUT)
    return found


def _cached(store: Store, note: Note, commit: str, *, is_thorough: bool) -> Baseline:
    """Read a memory's baseline from the cache, or derive it and save it there."""
    name = digest(f"{commit} {note.revision} {git.shallow_signature(store.project)}").removeprefix("sha256:")
    saved = store.cache / FOLDER / f"{name}.json"
    found = files.load_cache(saved, _from_json)
    if found and (found.is_complete or not is_thorough):
        return found
    if not cues.names_anything(note):
        return NOTHING
    spent = call.remembered("time spent on baselines", list[float])
    if not is_thorough and sum(spent) >= _SECONDS:
        return Baseline([], {}, is_complete=False)
    start = time.monotonic()
    found = _derive(store, note, commit, start + (_LONGEST_WAIT if is_thorough else _WAIT_FOR_LABEL))
    spent.append(time.monotonic() - start)
    files.save_cache(saved, [[anchor.entry() for anchor in found.anchors], found.names, found.is_complete])
    return found


def _from_json(saved: Any) -> Baseline:
    entries, names, is_complete = saved
    return Baseline(list(map(anchors.from_entry, entries)), dict(names), is_complete)


def _derive(store: Store, note: Note, last_commit: str, deadline: float) -> Baseline:
    """Look up what a memory's text named in the commit that last changed or confirmed it."""
    from okf.anchors import inference

    text = cues.naming_text(note)
    try:
        commit = _commit_of_text(store, note, last_commit)
        if not commit:
            return NOTHING  # It has been corrected or confirmed since, for code that no commit has yet.
        recorded = anchors.of(note.fields)
        inferred = inference.Inferred([], is_complete=True)
        if not recorded:
            inferred = inference.infer_at(store.project, commit, mentions.find(text), deadline - time.monotonic())
        covered = {part for anchor in (*recorded, *inferred.anchors) for part in anchor.symbol.split(".")}
        names = {name for name in mentions.code_words(text) - covered if len(name) >= _SHORTEST_NAME}
        return Baseline(inferred.anchors, _files_with(store.project, names, commit, deadline), inferred.is_complete)
    except (StorageError, git.NoRepository):
        return Baseline([], {}, is_complete=False)


def _commit_of_text(store: Store, note: Note, last_commit: str) -> str | None:
    """Return the commit from which a memory has had its text and its reviews. A new tag or key changes neither."""
    found = None
    for commit, data in islice(_versions(store, note, last_commit), _MOST_VERSIONS):
        if not _says_the_same(note, data):
            break
        found = commit
    return found


def _versions(store: Store, note: Note, last_commit: str) -> Iterator[tuple[str, bytes | None]]:
    """Yield each commit of a memory with its file's contents, newest first and through renames.

    Git is asked about one commit at a time, since one `git log --follow` would walk all of the project's history.
    """
    project, prefix = store.project, store.tracked.prefix
    path = prefix + note.file
    commit: str | None = last_commit
    while commit:
        change = next(git.file_changes(project, "--follow", "-M", "-m", "--root", f"{commit}^!", "--", path), None)
        if change is None:
            return
        if change.new_blob:  # Otherwise this commit deleted the file, and a later one brought it back.
            yield commit, git.blobs(project, [change.new_blob])[0]
        path = change.old_path
        lifetime = _lifetimes(store).get(path.removeprefix(prefix))
        if lifetime and lifetime.first == commit:
            return
        commit = git.ask(project, "rev-list", "-1", f"{commit}^@", "--", path)


def _says_the_same(note: Note, data: bytes | None) -> bool:
    """Tell whether a committed version has a memory's present text and reviews."""
    version = Note.parse(note.path, data or b"")
    return version.body.split() == note.body.split() and _review_times(version) == _review_times(note)


def _review_times(note: Note) -> list[Any]:
    return [review.get("at") for review in meta.mappings(note.fields.get("verified"))]


def lost_names(project: Path, baseline: Baseline) -> dict[str, str]:
    """Return the baseline's names that the project's code no longer has anywhere, each with a file that had it."""

    def is_still_in(name: str, path: str) -> bool:
        file = code.readable(project, path)
        return file is not None and (name.lower() in path.lower() or _has_name(file, name))

    moved = {name: path for name, path in baseline.names.items() if not is_still_in(name, path)}
    moved = {name: path for name, path in moved.items() if not code.why_left_out(project, path)}
    with suppress(StorageError):
        present = _files_with(project, set(moved), None, time.monotonic() + _LONGEST_WAIT)
        return {name: path for name, path in moved.items() if name not in present}
    return {}


def _has_name(file: code.File, name: str) -> bool:
    """Tell whether a file has a name as a whole word, as it is spelt or in lower case."""
    text = code.text(file) or ""
    return any(form in text and re.search(rf"\b{re.escape(form)}\b", text) for form in (name, name.lower()))


def _files_with(project: Path, names: set[str], commit: str | None, deadline: float) -> dict[str, str]:
    """Find for each name a file that has it in its text or its path, in a commit or else as the project now is.

    Documents do not count, since a changelog goes on naming what was removed.
    """
    if not names:
        return {}
    forms = {form for name in names for form in (name, name.lower())}
    paths = list(code.committed_files(project, commit)) if commit else code.listing(project)
    seconds = max(deadline - time.monotonic(), 0.001)
    lines = git.lines_with_words(
        project, forms, _OUTSIDE_VAULTS, skipped=code.NOT_SOURCE, seconds=seconds, commit=commit
    )
    found: dict[str, str] = {}
    for path, line in (*lines, *((path, path) for path in paths if any(form in path for form in forms))):
        is_code = not evidence.is_prose(path) and not code.is_in_vault(path)
        if is_code and (commit or code.find(project, path)):
            for form in forms.intersection(mentions.words(line)):
                found.setdefault(form, path)
    return {name: path for name in sorted(names) if (path := found.get(name) or found.get(name.lower(), ""))}


# The first and the last commit of each memory


def _lifetimes(store: Store) -> dict[str, Lifetime]:
    """Map the path of each committed memory to its first and last commit. Only the project's own repository counts."""
    return call.remembered(("lifetimes", store.folder), lambda: _load_lifetimes(store))


def _load_lifetimes(store: Store) -> dict[str, Lifetime]:
    """Read the lifetimes from the cache, and ask git only about the commits that were made since."""
    stamp = git.head_signature(store.project)
    if not stamp or store.tracked.place != store.project:
        return {}
    saved = store.cache / FOLDER / f"lifetimes-{git.shallow_signature(store.project):x}.json"
    known_stamp, known_head, lifetimes = files.load_cache(saved, _lifetimes_from_json) or ([], "", {})
    if known_stamp == stamp:
        return lifetimes
    head = git.ask(store.project, "rev-parse", "--verify", "--quiet", "HEAD") or ""
    if head != known_head:
        # After a merge, the new commits include older ones of the other branch.
        merges = git.ask(store.project, "rev-list", "-1", "--merges", f"{known_head}..{head}") if known_head else None
        if merges == "" and git.merge_bases(store.project, known_head) == [known_head]:
            for path, later in store.tracked.lifetimes(since=known_head).items():
                lifetimes[path] = Lifetime(lifetimes.get(path, later).first, later.last)
        else:
            lifetimes = store.tracked.lifetimes(since=None)
    files.save_cache(saved, [stamp, head, lifetimes])
    return lifetimes


def _lifetimes_from_json(saved: Any) -> tuple[list[int], str, dict[str, Lifetime]]:
    stamp, head, lifetimes = saved
    return list(stamp), str(head), {path: Lifetime(*commits) for path, commits in dict(lifetimes).items()}
