"""`Vault`, the entry object."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from okf import places
from okf.checkpoint import Checkpoint
from okf.errors import Conflict, InvalidInput
from okf.format.content import Content
from okf.memory import Hits, Indexed, Memory, Note, Results, Stored
from okf.options import Fields, Filters, field_changes, replacements
from okf.search.lazy import LazyEngine
from okf.store import files
from okf.store.history import Version
from okf.store.keys import Ref
from okf.store.store import Store
from okf.writing import Change, Writer, earlier_version

if TYPE_CHECKING:
    from okf.search.catalogue import Changes, Progress
    from okf.validation import Report


class Vault:
    """The memories of one project. Safe to share between threads; opening one creates nothing.

    `root` defaults to `OKF_ROOT`, else the project around the working directory. `actor` is recorded as
    `generated.by`. `progress(stage, done, total)` hears of long indexing.
    """

    def __init__(
        self,
        root: str | os.PathLike[str] | None = None,
        *,
        actor: str | None = None,
        clock: Callable[[], datetime] | None = None,
        progress: Progress | None = None,
    ) -> None:
        self.root = places.resolve_project(root)
        self._store = Store(self.root, clock or (lambda: datetime.now(UTC)))
        self._writer = Writer(self._store, actor)
        self._engine = LazyEngine(self._store, progress)

    def __repr__(self) -> str:
        return f"Vault({str(self.root)!r})"

    def for_agent(self, actor: str) -> Vault:
        """This vault as an agent writes to it: a person's review that it passes on is marked as relayed."""
        other = copy.copy(self)
        other._writer = Writer(self._store, actor, relayed=True)
        return other

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self._writer)

    def init(self) -> bool:
        """Create `.memory`, as the first write would. False if it was there."""
        return self._store.initialise()

    def get(self, key: str, *, namespace: str | None = None, revision: str | None = None) -> Memory:
        """One memory, or the earlier version of it that `revision` names."""
        ref = Ref.parse(key, namespace)
        found = self._store.find(ref.path)
        if revision and not (found and files.revision(found[1]) == revision):
            found = ref.path, earlier_version(self._store, ref, revision)
        if not found:
            raise self._store.not_found(ref)
        return Memory.of(Note.parse(*found), self._store.folder, self._store.clock(), self._store.take_notices())

    def put(
        self,
        key: str,
        content: Content,
        *,
        namespace: str | None = None,
        fields: Mapping[str, Any] | None = None,
        generated_by: str | None = None,
        if_revision: str | None = None,
        create_only: bool = False,
        **named: Unpack[Fields],
    ) -> Stored:
        """Create a memory, or replace its content and keep the fields that are not given."""
        ref, changes = Ref.parse(key, namespace), field_changes(named, fields)

        def plan(change: Change) -> None:
            if change.guard(ref, if_revision) is not None and create_only:
                raise Conflict(f"{ref} exists already. Choose another key, or update it.")
            with change.draft(ref, by=generated_by) as draft:
                draft.set_content(content)
                draft.set_fields(changes)

        return self._writer.write(ref, plan)

    def edit(
        self,
        key: str,
        *,
        namespace: str | None = None,
        append: str | None = None,
        replace: Mapping[str, str] | Sequence[tuple[str, str]] = (),
        replace_all: bool = False,
        add_tags: Sequence[str] = (),
        remove_tags: Sequence[str] = (),
        fields: Mapping[str, Any] | None = None,
        if_revision: str | None = None,
        **named: Unpack[Fields],
    ) -> Stored:
        """Change only what is named; all of it or none. Each old text must occur once, unless `replace_all`."""
        ref, changes, pairs = Ref.parse(key, namespace), field_changes(named, fields), replacements(replace)
        if append is None and not (pairs or add_tags or remove_tags or changes):
            raise InvalidInput("Nothing to change. Give text to append or replace, or fields to set.")

        def plan(change: Change) -> None:
            change.require(ref, if_revision)
            with change.draft(ref) as draft:
                for old, new in pairs:
                    draft.replace(old, new, everywhere=replace_all)
                if append is not None:
                    draft.append(append)
                draft.set_fields(changes)
                draft.retag(add_tags, remove_tags)

        return self._writer.write(ref, plan)

    def rewrite(self, key: str, data: bytes, *, namespace: str | None = None, if_revision: str | None = None) -> Stored:
        """Replace a memory's whole file, frontmatter included, provided that the new one is valid."""
        return self._writer.rewrite(Ref.parse(key, namespace), data, if_revision)

    def delete(self, key: str, *, namespace: str | None = None, if_revision: str | None = None) -> Stored:
        """Delete a memory and return it. `restore` brings it back."""
        return self._writer.delete(Ref.parse(key, namespace), if_revision)

    def history(self, key: str, *, namespace: str | None = None) -> Results[Version]:
        """The earlier versions kept on this machine, newest first."""
        ref = Ref.parse(key, namespace)
        found = self._store.find(ref.path)
        if not (versions := self._store.history.versions(ref.path)) and not found:
            raise self._store.not_found(ref)
        return Results(versions, self._store.take_notices())

    def restore(
        self, key: str, revision: str | None = None, *, namespace: str | None = None, if_revision: str | None = None
    ) -> Stored:
        """Bring back an earlier version, by default the newest. The version that it replaces is kept too."""
        return self._writer.restore(Ref.parse(key, namespace), revision, if_revision)

    def search(
        self,
        query: str | None = "",
        *,
        limit: int = 10,
        mode: str | None = None,
        explain: bool = False,
        **filters: Unpack[Filters],
    ) -> Hits:
        """The best matches in all namespaces; the newest memories if there is no query.

        `mode` is `keyword`, `semantic` or `hybrid`. The default is hybrid wherever vectors are ready.
        """
        from okf.search.searching import search

        return search(self._engine(), "" if query is None else query, limit, mode, explain, filters)

    def list(self, *, limit: int | None = None, **filters: Unpack[Filters]) -> Results[Memory]:
        """Memories by namespace and key. Deprecated ones are included, unless filtered out."""
        from okf.search.listing import memories

        return memories(self._engine(), limit, {"include_deprecated": True, **filters})

    def reindex(self) -> Indexed:
        """Throw the index away and build it again from the files. Missing vectors are computed too."""
        return Indexed(*self._engine().reindex())

    @contextmanager
    def watch(self, on_change: Callable[[Changes], None] | None = None) -> Iterator[Vault]:
        """Keep the index current in the background, so that searches need not check every file."""
        with self._engine().watching(on_change):
            yield self

    def validate(self, folder: str | os.PathLike[str] | None = None, *, fix: bool = False) -> Report:
        """Check this vault, or the OKF bundle in `folder`. `fix` adds missing frontmatter and types."""
        from okf.validation import validate

        return validate(self._store, None if folder is None else Path(folder), fix=fix)
