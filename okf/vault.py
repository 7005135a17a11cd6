"""`Vault`, the entry object. It routes each call once, and hands it to the package of its subject.

Each subject is imported in the method that needs it, so that a command loads only what it uses.
"""

from __future__ import annotations

import copy
import dataclasses
import inspect
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

import okf
from okf import call
from okf.core import documents, versions
from okf.core.change import revise
from okf.core.context import Caller, Context, OpenVault, Session
from okf.core.routing import Registry, Router
from okf.errors import InvalidInput
from okf.format.meta import CHECKPOINT_KEY, several
from okf.search.freshness import Freshness
from okf.search.service import Search
from okf.store import places
from okf.store.keys import PERSONAL, Ref, check_namespace
from okf.store.store import Store
from okf.types import Content, Details, Fields, Filters, Learnt, Memory, Names, Paths, Record, Results, Stored, Uploads

if TYPE_CHECKING:
    from okf.continuity.api import Captures
    from okf.continuity.checkpoint import Checkpoint
    from okf.continuity.conversation import Conversation, Transcript
    from okf.continuity.session import SessionControls
    from okf.core.accounts import Account
    from okf.core.attachments import Attachments
    from okf.curation.graph import Graph
    from okf.curation.verify import Drafts
    from okf.exchange.api import Exchange
    from okf.view.live import Board


F = TypeVar("F", bound=Callable[..., Any])

_ARGS = "\nArgs:\n"


def _with_keywords_of(*kinds: type) -> Callable[[F], F]:
    """Show the keys of these `TypedDict`s in a method's signature and among its `Args`, for `help()`.

    Type checkers and editors read `Unpack` for themselves.
    """

    def decorate(method: F) -> F:
        signature = inspect.signature(method)
        parameters = {name: one for name, one in signature.parameters.items() if one.kind != one.VAR_KEYWORD}
        lines = []
        for kind in kinds:
            texts = dict(_documented_arguments(kind))
            for name, annotation in kind.__annotations__.items():
                if name in texts and name not in parameters:
                    parameters[name] = _parameter(name, annotation.__forward_arg__)
                    lines.append(f"    {name}: {texts[name]}")
        method.__signature__ = signature.replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
        opening, _, rest = inspect.cleandoc(method.__doc__ or "").partition(_ARGS)
        own, _, closing = rest.partition("\n\n")
        method.__doc__ = opening + _ARGS + "\n".join([own, *lines]) + "\n\n" + closing
        return method

    # `python -OO` drops the texts.
    return decorate if kinds[0].__doc__ else lambda method: method


def _documented_arguments(kind: type) -> list[list[str]]:
    """Return the name and the text of each argument in a class's docstring."""
    lines = inspect.cleandoc(kind.__doc__ or "").partition(_ARGS)[2].split("\n")
    return [line.strip().split(": ", 1) for line in lines]


def _parameter(name: str, annotation: str) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


@call.public
class Vault:
    """The memories of one project. It is safe to share between threads, and opening one creates no `.memory`.

    >>> with okf.Vault() as vault:
    ...     stored = vault.put("db/engine", "We use Postgres 16.", title="Database")
    ...     hits = vault.search("which database do we use?")

    Every error is an `OkfError`. Beside those that a method lists, it raises `InvalidInput` for a malformed key or
    namespace, and `StorageError` if a file cannot be read or written. A write raises `Paused` during a pause, and
    `StorageError` in a read-only vault. A write that raises has changed nothing.

    Args:
        root: The project's folder. By default `OKF_ROOT`, else the project around the working directory.
        actor: Who writes, such as `my-agent/1.0` or `human:ana`. It is recorded as `generated.by`.
        clock: Gives the present time.
        progress: Called with `(stage, done, total)` during long indexing and imports.
        session: A name under which a pause, and the checkpoints that were seen, outlast this object.
        read_only: Refuse every write.
    """

    def __init__(
        self,
        root: str | os.PathLike[str] | None = None,
        *,
        actor: str | None = None,
        clock: Callable[[], datetime] | None = None,
        progress: okf.Progress | None = None,
        session: str | None = None,
        read_only: bool = False,
    ) -> None:
        store = Store(places.resolve_project(root), clock or (lambda: datetime.now(UTC)))
        registry = Registry(OpenVault(store, Search(store, progress), read_only))
        self._router = Router(registry, Caller(Session(session), actor, after_change=_warn_of_stale_export))

    def __repr__(self) -> str:
        return f"Vault({str(self.root)!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Stop any watching, end an unnamed session's pause, and let go of the index and the open files.

        Every write is on disk already. A vault and those that `using` and its like returned from it share what is
        open, so closing any of them closes all. Each can be used again, and then opens what it needs.
        """
        self._router.caller.session.close()
        self._router.registry.close()

    # Its parts

    @property
    def root(self) -> Path:
        """The folder that holds `.memory`."""
        return self._store.project

    @property
    def checkpoint(self) -> Checkpoint:
        """Where work stopped: `get` and `update`."""
        from okf.continuity.checkpoint import Checkpoint

        return Checkpoint(self._router)

    @property
    def graph(self) -> Graph:
        """Typed links, and questions about how memories connect. See `okf.Graph`."""
        from okf.curation.graph import Graph

        return Graph(self._router)

    @property
    def drafts(self) -> Drafts:
        """The queue of drafts: `list`, `approve` and `reject`."""
        from okf.curation.verify import Drafts

        return Drafts(self._router)

    @property
    def attachments(self) -> Attachments:
        """Files beside memories: `list` and `read`."""
        from okf.core.attachments import Attachments

        return Attachments(self._router)

    @property
    def captures(self) -> Captures:
        """Captured transcripts: `save`, `past`, `list`, `get`, `search`, `distill` and `extract`."""
        from okf.continuity.api import Captures

        return Captures(self._router)

    @property
    def session(self) -> SessionControls:
        """The caller's session: `pause`, `resume` and `heartbeat`."""
        from okf.continuity.session import SessionControls

        return SessionControls(self._router)

    @property
    def exchange(self) -> Exchange:
        """Import and export: `import_from`, `export`, `lines` and `toc`."""
        from okf.exchange.api import Exchange

        return Exchange(self._router)

    # Reading

    def get(
        self, key: str, *, namespace: str | None = None, revision: str | None = None, at: str | None = None
    ) -> Memory:
        """Read one memory, or an earlier version of it.

        Args:
            key: Such as `db/engine`, or the path of an adopted document.
            namespace: By default `default`.
            revision: A revision or a commit from `history`.
            at: A git revision or a date, for the version that git had then.

        Returns:
            The memory in full. A fault in its file is named in its `warnings`.

        Raises:
            NotFound: There is no such memory or version. The message names near keys.
            InvalidInput: Git does not know `at`.
        """
        vault = self._router.default().vault
        document = None if revision or at else documents.named(vault, key, namespace)
        if document:
            return documents.get(vault, document)
        context, ref = self._router.to_named(key, namespace)
        return versions.get(context, ref, revision, at)

    @_with_keywords_of(Filters)
    def search(
        self,
        query: str | None = "",
        *,
        limit: int = 10,
        scope: Names = None,
        mode: str | None = None,
        explain: bool = False,
        signals: bool = True,
        related: bool = False,
        **filters: Unpack[Filters],
    ) -> okf.Hits:
        """Find the memories that best match a query.

        Args:
            query: A question, words, a "quoted phrase" or a prefix*. Without one, the newest memories.
            limit: The most hits, up to 10,000.
            scope: `project`, `routed`, `all`, or names of vaults and scopes from the user config. `branches` adds what
                the project's other worktrees and branches have, those that were deleted included. With no scope,
                the personal vault is searched too if there is no good hit elsewhere.
            mode: `keyword`, `semantic` or `hybrid`. By default hybrid, wherever the vectors are ready.
            explain: Give the parts of each score.
            signals: Let importance, trust, age and track record adjust the scores.
            related: Also list the memories that are strongly linked to a hit.

        Returns:
            The hits, best first. Its `warnings` say what the search could not cover.

        Raises:
            InvalidInput: The query is too long, or a filter, the scope or the mode is not valid.
        """
        from okf.core import lookup
        from okf.search.values import Request

        request = Request(
            text="" if query is None else query,
            limit=limit,
            filters=filters,
            mode=mode,
            explain=explain,
            signals=signals,
            related=related,
            freshness=Freshness.MAY_BE_PARTIAL,
        )
        with_branches = self._router.registry.vaults_with_branches(scope)
        contexts, failures = self._router.to_scope(with_branches or scope)
        if with_branches:
            from okf.merge import branches

            return branches.search_with_branches(contexts[0], contexts[1:], failures, request)
        hits = lookup.search_vaults(contexts, failures, request, or_personal=not scope)
        home = next((context for context in contexts if context.vault is context.home), None)
        if home and not lookup.has_good_hit(hits):  # A look into other worktrees would double a search's time.
            from okf.merge import branches

            branches.suggest_other_branches(home, hits, request)
        return hits

    @_with_keywords_of(Filters)
    def list(
        self, *, limit: int | None = None, offset: int = 0, scope: Names = None, **filters: Unpack[Filters]
    ) -> Results[Memory]:
        """List memories in full. Deprecated ones are included, unless `include_deprecated` is False.

        Args:
            limit: The most to return. By default, all.
            offset: How many to skip first.
            scope: As for `search`. The vaults come one after another. By default, only this one.

        Returns:
            The memories, by namespace and key.

        Raises:
            InvalidInput: A filter, the limit or the offset is not valid.
        """
        from okf.core import lookup

        if filters.get("include_deprecated") is None:
            filters["include_deprecated"] = True
        if scope:
            every = self.across(lambda vault: vault.list(**filters), scope=scope)
            return lookup.page_of(every, limit, offset)
        return lookup.memories(self._router.default(), filters, limit, offset)

    def history(self, key: str, *, namespace: str | None = None) -> Results[okf.Version]:
        """List a memory's earlier versions on this machine, and its commits.

        Args:
            key: The memory, which may be deleted.
            namespace: By default `default`.

        Returns:
            The versions, newest first. `get` and `restore` take their revisions.

        Raises:
            NotFound: There is no such memory, and there never was.
        """
        context, ref = self._router.to_named(key, namespace)
        return versions.history(context.store, ref)

    # Writing

    @_with_keywords_of(Fields, Details)
    def put(
        self,
        key: str,
        content: Content | None = None,
        *,
        if_revision: str | None = None,
        create_only: bool = False,
        **details: Unpack[Details],
    ) -> Stored:
        """Create a memory, or replace its content and keep the fields that are not given.

        New content also clears a deprecation and an expired `stale_after`, and says so in `warnings`.

        Args:
            key: A path such as `db/engine`.
            content: Markdown, or a dict or list of JSON values. It may be left out if there are attachments.
            if_revision: Refuse unless the memory is still at this revision.
            create_only: Refuse if the key exists.

        Returns:
            The memory, with its `outcome` and the memories that are `similar`.

        Raises:
            InvalidInput: The key or a value is refused, or the text holds a secret.
            Conflict: `if_revision` or `create_only` does not hold.
            NotFound: A memory that it is to link to, cite or supersede is missing.
        """
        from okf.core import write

        record = {"key": key, "content": content, "if_revision": if_revision, "create_only": create_only, **details}
        documents.refuse_write(self._router.default().vault, key, details.get("namespace"))
        return write.put(self._router.to_new(write.ref_of(record), write.tags_of(record)), record)

    def put_many(self, records: Iterable[Record | Mapping[str, Any]]) -> Results[Stored]:
        """Store many memories in one change, all or nothing. It is several times as fast as a loop of `put`.

        Args:
            records: Each a dict of the arguments of `put`, such as `{"key": "a", "content": "...", "tags": ["t"]}`.
                One may link to, cite or supersede a memory that another makes.

        Returns:
            The memories in the order of the records, each with its `outcome`. Similar ones are not looked for.

        Raises:
            InvalidInput: As for `put`, or two records have one key, or routes lead them to different vaults.
            Conflict: As for `put`.
            NotFound: As for `put`. Each of these errors names the record by its number and its key.
        """
        from okf.core import write

        given = write.copy_records(records)
        contexts = []
        for number, record in enumerate(given, 1):
            with write.prefix_errors(f"Record {number}", record):
                contexts.append(self._router.to_new(write.ref_of(record), write.tags_of(record)))
                first = contexts[0].store.name
                last = contexts[-1].store.name
                if first != last:  # One change is in one vault.
                    raise InvalidInput(
                        f"It belongs in the vault {last!r}, and the first in {first!r}. Store them apart."
                    )
        return write.put_many(contexts[0] if contexts else self._router.default(), given)

    @_with_keywords_of(Fields, Details)
    def remember(self, content: Content | None = None, **details: Unpack[Details]) -> Stored:
        """Store a memory under a key that is made from its text. A repeat is counted, and not stored again.

        Args:
            content: Markdown, or a dict or list of JSON values.

        Returns:
            The memory, with its `key`. The outcome of a repeat is `reinforced`.

        Raises:
            InvalidInput: A value is refused, or the text holds a secret.
            NotFound: A memory that it is to link to, cite or supersede is missing.
        """
        from okf.core import write

        keyless = Ref(check_namespace(details.get("namespace")), "")
        return write.remember(self._router.to_new(keyless, write.tags_of(details)), content, details)

    @_with_keywords_of(Fields)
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
        about: Paths | None = None,
        checks: Sequence[Mapping[str, str]] | None = None,
        guards: Sequence[Mapping[str, str]] | None = None,
        attachments: Uploads = (),
        detach: Sequence[str] = (),
        if_revision: str | None = None,
        **named: Unpack[Fields],
    ) -> Stored:
        """Change only what is named: all of it, or none. The rest of the file stays byte for byte.

        Args:
            key: The memory.
            namespace: By default `default`.
            append: Text to add as a new last line.
            replace: Old text to new text. Each old text must occur exactly once.
            replace_all: Replace every occurrence instead.
            add_tags: Tags to add.
            remove_tags: Tags to remove.
            fields: Any other frontmatter. A value of None removes its key.
            about: What it is about in the project, as for `put`, in place of any that it has.
            checks: Its checks, as for `put`, in place of any that it has.
            guards: Its guards, as for `put`, in place of any that it has.
            attachments: Files to add or replace, as for `put`.
            detach: The names of attachments to remove.
            if_revision: Refuse unless it is still at this revision.

        Returns:
            The memory as it now is.

        Raises:
            NotFound: There is no such memory or attachment.
            InvalidInput: Nothing is named, an old text does not occur once, or a value is refused.
            Conflict: It is at another revision.
        """
        from okf.core.write import edit

        context, ref = self._router.to_named(key, namespace)
        options = {"fields": fields, "about": about, "checks": checks, "attachments": attachments, "add_tags": add_tags}
        return edit(
            context,
            ref,
            {**named, **options, "guards": guards},
            append=append,
            replace=replace,
            replace_all=replace_all,
            remove_tags=remove_tags,
            detach=detach,
            if_revision=if_revision,
        )

    def rewrite(self, key: str, data: bytes, *, namespace: str | None = None, if_revision: str | None = None) -> Stored:
        """Replace a memory's whole file, as an editor would, provided that the new one is valid.

        Args:
            key: The memory.
            data: The new file, frontmatter included.
            namespace: By default `default`.
            if_revision: Refuse unless it is still at this revision.

        Returns:
            The memory as it now is.

        Raises:
            NotFound: There is no such memory.
            InvalidInput: The file has a fault, whose line is named, or holds a secret.
            Conflict: It is at another revision.
        """
        from okf.core.write import rewrite

        context, ref = self._router.to_named(key, namespace)
        return rewrite(context, ref, data, if_revision)

    def delete(
        self, key: str, *, namespace: str | None = None, if_revision: str | None = None, purge: bool = False
    ) -> Stored:
        """Delete a memory with its attachments. `restore` brings them back, unless they were purged.

        Args:
            key: The memory.
            namespace: By default `default`.
            if_revision: Refuse unless it is still at this revision.
            purge: Also remove its earlier versions, and its traces in the index, the vectors and the generated page.
                Nothing undoes that. It also works on a memory that is deleted already.

        Returns:
            The memory as it last was. After a purge it is a `Purged`, which names what still holds the text.

        Raises:
            NotFound: There is no such memory.
            Conflict: It is at another revision.
            InvalidInput: A vault from `for_agent` is asked to purge.
        """
        context, ref = self._router.to_named(key, namespace)
        if purge:
            from okf.curation.purge import purge_memory

            return purge_memory(context, ref, if_revision)
        from okf.curation import move

        return move.delete(context, ref, if_revision)

    def restore(
        self, key: str, revision: str | None = None, *, namespace: str | None = None, if_revision: str | None = None
    ) -> Stored:
        """Bring back an earlier or a deleted version. The version that it replaces is kept too.

        Args:
            key: The memory.
            revision: From `history`. By default the version before the present one, as this branch knew it.
            namespace: By default `default`.
            if_revision: Refuse unless it is still at this revision.

        Returns:
            The memory as it now is.

        Raises:
            NotFound: No such version is kept.
            Conflict: It is at another revision.
        """
        context, ref = self._router.to_named(key, namespace)
        return versions.restore(context, ref, revision, if_revision)

    # Keeping memories true

    def verify(
        self,
        key: str,
        *,
        stale_after: str | date | None = None,
        namespace: str | None = None,
        if_revision: str | None = None,
    ) -> Stored:
        """Record that the actor has checked a memory as it stands, against the files that it is about.

        Args:
            key: The memory.
            stale_after: The date from which it needs checking again.
            namespace: By default `default`.
            if_revision: Refuse unless it is still at this revision.

        Returns:
            The memory, with its new `trust`, and no longer drifted or disputed.

        Raises:
            NotFound: There is no such memory.
            InvalidInput: Something that it is about is gone, or one of its checks fails.
            Conflict: It is at another revision.
        """
        from okf.curation import verify

        context, ref = self._router.to_named(key, namespace)
        return revise(context, ref, if_revision, lambda change: verify.verify(change, ref, stale_after))

    def drift(
        self, since: str | None = None, *, namespace: str | None = None, tracked_only: bool = False
    ) -> Results[okf.Drift]:
        """Report the memories whose checks fail or whose code has changed, each with the hunk and its commit.

        It also reports the lines of instruction files, rules and adopted lessons that cite a lost path or symbol.

        Args:
            since: A git revision or a date. Report only what the changes since then break, touch or fall under,
                and the new memories that may contradict others. For a branch, it is where that and HEAD parted.
            namespace: Only this one. By default, all.
            tracked_only: With `since`: files that were never added to git are no part of the changes.

        Returns:
            Failed checks first, then deleted code, then changes that touch words of the memory, then the rest. Its
            `warnings` say what could not be checked or shown.

        Raises:
            InvalidInput: With `since`: there is no repository, git does not know it, or the clone is too shallow.
        """
        from okf.drift.report import report

        return report(
            self._router.default(), None if since is None else str(since), namespace, tracked_only=tracked_only
        )

    def repair(
        self, repairs: Sequence[okf.Repair], *, namespace: str | None = None, stale_after: str | date | None = None
    ) -> Results[Stored]:
        """Keep, correct or retire several memories: all, or none.

        Args:
            repairs: Each such as `{"key": "db/pool", "action": "correct", "content": "..."}`. See `okf.Repair`.
            namespace: By default `default`.
            stale_after: For those that are kept or corrected, the date from which they need checking again.

        Returns:
            The memories as they now are.

        Raises:
            NotFound: There is no such memory.
            InvalidInput: An item is malformed, or would keep an anchor that is gone or a check that fails.
            Conflict: A memory is at another revision.
        """
        from okf.curation import verify

        contexts = [self._router.to_existing(ref) for ref in verify.refs_to_repair(repairs, namespace)]
        if len({context.store.name for context in contexts}) > 1:
            raise InvalidInput("These memories are in several vaults. Give those of each vault apart.")
        return verify.repair(contexts[0] if contexts else self._router.default(), repairs, namespace, stale_after)

    def forget(self, key: str, reason: str, *, namespace: str | None = None, if_revision: str | None = None) -> Stored:
        """Deprecate a memory that nothing replaces. It stays readable, but search leaves it out.

        Args:
            key: The memory.
            reason: Why it no longer holds. It is kept in the file.
            namespace: By default `default`.
            if_revision: Refuse unless it is still at this revision.

        Returns:
            The memory as it now is.

        Raises:
            NotFound: There is no such memory.
            InvalidInput: The reason is empty.
            Conflict: It is at another revision.
        """
        from okf.curation import verify

        context, ref = self._router.to_named(key, namespace)
        return revise(context, ref, if_revision, lambda change: verify.forget(change, ref, reason))

    def feedback(self, key: str, outcome: str, *, note: str | None = None, namespace: str | None = None) -> Memory:
        """Report how a memory worked out. It is counted on this machine.

        Args:
            key: The memory.
            outcome: `useful`, `irrelevant`, `misleading`, `wrong` or `stale`.
            note: What happened. With `wrong` or `stale` it is written in the memory's file, and shown with the memory
                until that is corrected or verified.
            namespace: By default `default`.

        Returns:
            The memory, with its new `record`.

        Raises:
            NotFound: There is no such memory.
            InvalidInput: The outcome is unknown, or the note holds a secret.
        """
        from okf.curation import verify

        context, ref = self._router.to_named(key, namespace)
        return verify.feedback(context, ref, outcome, note)

    def move(self, key: str, to: str, *, namespace: str | None = None, if_revision: str | None = None) -> Stored:
        """Rename a memory, with its attachments and its history, and repair the links to it and in it.

        Args:
            key: The memory.
            to: Its new key, or `namespace:key`.
            namespace: Where it is now. By default `default`.
            if_revision: Refuse unless it is still at this revision.

        Returns:
            The memory under its new key.

        Raises:
            NotFound: There is no such memory.
            Conflict: The new key exists, or the memory is at another revision.
        """
        from okf.curation.move import move

        context, ref = self._router.to_named(key, namespace)
        return move(context, ref, Ref.named(to, namespace), if_revision)

    def merge(
        self,
        target: str,
        sources: Sequence[str],
        content: Content,
        *,
        revisions: Mapping[str, str],
        delete_sources: bool = False,
        namespace: str | None = None,
    ) -> Stored:
        """Merge duplicates into one memory, which gets their links, tags, attachments and provenance.

        Args:
            target: An existing or a new key. A draft becomes current if a source was.
            sources: The duplicates, each a key or `namespace:key`. They are deprecated.
            content: The merged content.
            revisions: By key, the revision that was read of each source, and of the target if it exists.
            delete_sources: Delete the sources instead.
            namespace: The target's. By default `default`.

        Returns:
            The target.

        Raises:
            NotFound: A source is missing.
            Conflict: A memory is at another revision.
            InvalidInput: There is no source or no content, or a revision is missing.
        """
        from okf.curation.move import merge

        context, ref = self._router.to_named(target, namespace)
        return merge(context, ref, sources, content, revisions=revisions, delete=delete_sources)

    @_with_keywords_of(Fields, Details)
    def distill(self, content: Content, *, key: str | None = None, **details: Unpack[Details]) -> Stored:
        """Store a convention that cites the memories in `derived_from`, and ranks above them.

        Args:
            content: The convention.
            key: By default it is made from the text.

        Returns:
            The memory, whose type is `Convention`.

        Raises:
            InvalidInput: `derived_from` is empty, or as for `put`.
            NotFound: A memory that it is to cite is missing.
        """
        if not details.get("derived_from"):
            raise InvalidInput("Name the memories that the convention was distilled from.")
        details["type"] = "Convention"
        return self.put(key, content, **details) if key else self.remember(content, **details)

    def review(
        self, *, namespace: str | None = None, limit: int = 10, suggestions: bool = False, scope: Names = None
    ) -> okf.Review:
        """Report what needs a decision, such as drafts, duplicates and drift. It changes nothing.

        Args:
            namespace: Only this one. By default, all.
            limit: The most findings of each kind.
            suggestions: Also name long memories, clusters to distil, links to make or doubt, and orphans.
            scope: As for `search`. Each vault is reviewed by itself. By default, only this one.

        Returns:
            The findings by kind, the worst first, and how many there are of each.

        Raises:
            InvalidInput: The limit is less than 1.
        """
        from okf.curation.review import joined, review

        if scope:
            each = self.across(
                lambda vault: vault.review(namespace=namespace, limit=limit, suggestions=suggestions), scope=scope
            )
            return joined(each, limit)
        return review(self._router.default(), namespace, limit, suggestions=suggestions)

    def dismiss(self, id: str, *, namespace: str | None = None) -> Stored:
        """Leave a finding out of the whole team's reviews, until the text of one of its memories changes.

        Args:
            id: The finding's, from `review`.
            namespace: The one that was reviewed, if only one was.

        Returns:
            The memory in whose file that is noted.

        Raises:
            NotFound: There is no such finding.
            InvalidInput: It is a draft, which needs a decision.
        """
        from okf.curation.review import dismiss

        return dismiss(self._router.default(), id, namespace)

    # From one conversation to the next

    def brief(
        self,
        *,
        namespace: str | None = None,
        budget: int = 6_000,
        task: str | None = None,
        files: Paths = (),
        scope: Names = None,
    ) -> okf.Briefing:
        """Gather what an agent should know before it starts.

        Args:
            namespace: Only this one. By default the checkpoint of `default`, and the memories of all.
            budget: The most characters, from 300.
            task: What is to be done. What `recall` gives for it and for `files` leads the briefing.
            files: Those that it concerns.
            scope: As for `search`. The vaults share the budget. By default this one, with the personal vault.

        Returns:
            The `text` for the agent, and what went into it.

        Raises:
            InvalidInput: The budget is too small.
        """
        from okf.continuity.briefing import brief, brief_each

        if scope:
            return brief_each(*self._router.to_scope(scope), namespace, budget, task=task, files=files)
        context, _ = self._router.to_named(CHECKPOINT_KEY, namespace)
        return brief(context, namespace, budget, task=task, files=files)

    def recall(self, text: str = "", *, files: Paths = (), budget: int = 2_000) -> okf.Recalled:
        """Give the memories that clearly bear on some text and files, and pointers to those that are likely to.

        Args:
            text: A prompt, a task or an error, of any length.
            files: Those in hand, absolute or from the project's root, each with `:first-last` or `#symbol` if wanted.
            budget: The most characters that the memories may take, with their labels. From 200.

        Returns:
            At most three hits, whose `snippet` is the whole memory, or the title and rule of a long one; and up to six
            `pointers`. None is a draft, deprecated or a handoff.

        Raises:
            InvalidInput: A file is outside the project, or the budget is too small.
        """
        from okf.recall.selection import recall

        return recall(self._router.default(), "" if text is None else text, files, budget)

    @_with_keywords_of(Learnt)
    def handoff(
        self,
        content: Content | None = None,
        *,
        summary: str | None = None,
        namespace: str | None = None,
        if_revision: str | None = None,
        share: bool = False,
        **learnt: Unpack[Learnt],
    ) -> okf.Handoff:
        """Write the checkpoint, a typed memory for each thing learnt, and a record of them: all or none.

        Args:
            content: The checkpoint: what is done, and what comes next. With `share`, by default the present one.
            summary: One line about it.
            namespace: By default `default`.
            if_revision: Refuse unless the checkpoint is still at this revision.
            share: Also write the checkpoint, this branch's open loops and the next focus to a file for you to commit.
                Whoever checks out the branch is briefed with it.

        Returns:
            The checkpoint, the record, the memories with those that are `similar`, and the loops that were closed.
            A warning names each loop that was not found, and lists the open ones.

        Raises:
            InvalidInput: The content is empty, a text holds a secret, or an anchor or a check is refused.
            NotFound: A memory to supersede is missing.
            Conflict: The checkpoint is at another revision.
        """
        from okf.continuity.handoff import hand_off

        context = self._router.to_new(Ref.parse(CHECKPOINT_KEY, namespace))
        return hand_off(
            context, content, learnt, namespace=namespace, summary=summary, if_revision=if_revision, share=share
        )

    # Git and teams

    def changes(self, since: str = "HEAD", *, namespace: str | None = None) -> Results[okf.MemoryChange]:
        """List what happened to the memories between a commit and the files as they are now.

        Args:
            since: A git revision or a date. For a branch, it is where that and HEAD parted.
            namespace: Only this one. By default, all.

        Returns:
            The memories that were added, changed, verified, superseded, deprecated and deleted, in that order.

        Raises:
            InvalidInput: There is no repository, git does not know the revision, or the clone is too shallow.
            StorageError: Git is missing, or refuses the folder.
        """
        from okf.merge.changes import changes

        return changes(self._router.default(), str(since), namespace)

    def resolve(self) -> Results[okf.Resolution]:
        """Merge the memories that git left in conflict, as the merge driver would, and repair what a move broke.

        Returns:
            For each file, `resolved` or what a person has to decide.

        Raises:
            StorageError: Git is missing, or refuses the folder.
        """
        from okf.merge.resolve import resolve

        return resolve(self._router.default())

    def view(self, path: str | os.PathLike[str] | None = None, *, namespace: str | None = None) -> Path:
        """Write one self-contained HTML page of the vault, for people.

        Args:
            path: By default a private file in the cache folder.
            namespace: Only this one. By default, all.

        Returns:
            The page's path.

        Raises:
            NotFound: There is no such namespace.
            StorageError: It cannot be written there.
        """
        from okf.view import static

        return static.save(self._router.default(), path, namespace)

    # Other vaults, and this one with other permissions

    def vaults(self) -> Results[okf.VaultInfo]:
        """List the project's vault and those of the user config.

        Returns:
            Each one's name, path, description and access.

        Raises:
            InvalidInput: The user config has a fault.
        """
        from okf.core import lookup

        return Results(lookup.describe_vaults(self._router.registry))

    def using(self, name: str) -> Vault:
        """Choose one vault. No route or default scope then leads away from it.

        Args:
            name: `project`, `personal`, or a name from the user config.

        Returns:
            That vault, with this one's actor and session.

        Raises:
            InvalidInput: No vault has that name, or it is disabled.
        """
        return self._with_router(self._router.using(name))

    def across(self, ask: Callable[[Vault], Any], *, scope: Names = None) -> okf.Scoped:
        """Put one question, such as a graph query, to each vault of a scope.

        Args:
            ask: Takes a vault, and returns a result that has `warnings`.
            scope: As for `search`.

        Returns:
            The answers by the vaults' names. A vault that fails is named in its `warnings`.

        Raises:
            NotFound: `ask` raised it for every vault.
            InvalidInput: The scope is unknown.
        """
        from okf.core import lookup

        contexts, failures = self._router.to_scope(scope)
        return lookup.ask_each(contexts, failures, lambda name: ask(self.using(name)))

    def allowing_secrets(self) -> Vault:
        """Turn the secret guard off.

        Returns:
            This vault, storing text even if it holds a credential, and attaching files that git ignores. The
            original still refuses both.
        """
        return self._with_caller(dataclasses.replace(self._router.caller, allow_secrets=True))

    def for_agent(self, agent: str, session: Session | None = None) -> Vault:
        """Limit the vault to what an agent may do: it only relays a person's review, attaches only the project's
        files, and cannot purge.

        Args:
            agent: Its name, such as `my-agent/1.0`.
            session: Its pause, and the checkpoints that it has seen. By default a new one.

        Returns:
            This vault, on those terms.
        """
        return self._with_caller(dataclasses.replace(self._router.caller, agent=agent, session=session or Session()))

    # For okf's own server, page and hooks

    def _unattended(self) -> Vault:
        """Return this vault for a command that no person typed, which can neither verify guards nor end them."""
        return self._with_caller(dataclasses.replace(self._router.caller, is_unattended=True))

    def _shared(self, account: Account | None) -> Vault:
        """Return this vault as a server offers it to another person.

        Without an account, the callers share a token, and only the personal vault is hidden.
        """
        router = self._router
        if account is None:
            return self._with_router(
                Router(router.registry.limited(lambda name: name != PERSONAL, keeps_routes=True), router.caller)
            )
        agent = f"{router.caller.agent}+{account.person}"  # It signs what the person has not seen.
        caller = dataclasses.replace(router.caller, name=account.actor, agent=agent, account=account)
        return self._with_router(Router(router.registry.limited(account.may_use, keeps_routes=False), caller))

    def _board(self, namespace: str | None) -> Board:
        """Return what the live page works on, acting as the person at the keyboard."""
        from okf.store import git
        from okf.view.live import Board

        caller = dataclasses.replace(self._router.caller, name=os.environ.get("OKF_ACTOR") or git.person(self.root))
        return Board(self._with_caller(caller)._router.default(), namespace)

    def _watch_from_first_use(self) -> None:
        """Watch the vault from its first search until `close`, as a server does."""
        self._router.default().search.watch_from_first_use()

    def _conversation(
        self, id: str, transcript: Transcript, client: str | None = None, *, is_hurried: bool = False
    ) -> Conversation:
        """Return the conversation that a hook belongs to. A hook's process ends too soon to index a large vault."""
        from okf.continuity.conversation import Conversation

        context = self._router.default()
        context.search.skip_bulk_indexing()
        return Conversation(context, id, transcript, client, is_hurried=is_hurried)

    def _guard_folders(self) -> Sequence[str]:
        """List the folders in which any guard is kept: the vault, and the record of verified guards."""
        from okf.core import guards

        return [str(self._store.folder), str(guards.record_folder(self._store))]

    # Upkeep

    def init(self) -> bool:
        """Create `.memory`, as the first write would.

        Returns:
            False if it was there.

        Raises:
            StorageError: The folder cannot be made.
        """
        if self._store.is_initialised():
            return False
        self._router.default().require_read_write()
        self._store.initialise()
        return True

    def adopt(self, globs: Names = (), *, dry_run: bool = False, remove: bool = False) -> Results[okf.Adoption]:
        """Make the project's own documents searchable and recallable where they are. okf never writes to them.

        Args:
            globs: Files, folders or globs, from the project's root. By default those that are found: decision
                records, guides, runbooks and rule files.
            dry_run: Only say what would change.
            remove: Take these globs off the list again; with none, all of them.

        Returns:
            Each glob of the list `.memory/adopted.txt`, with its documents and what was done.

        Raises:
            InvalidInput: A glob leaves the project, or matches no document.
            NotFound: A glob to remove is not adopted.
        """
        from okf.exchange import adopt

        act = adopt.remove if remove else adopt.add
        return act(self._router.default(), several(globs), dry_run=dry_run)

    def learn(
        self,
        client: str | None = None,
        *,
        dry_run: bool = False,
        limit: int = 20,
        batch: str | None = None,
        reply: str | None = None,
        confirm: Callable[[okf.Learning], bool] | None = None,
        namespace: str | None = None,
    ) -> okf.Learning:
        """Have a model propose drafts from past conversations and git's history. Each run goes on from the last.

        A fact is dropped unless it quotes its source, or if it was rejected before or its code is gone.

        Args:
            client: The agent client to run with no tools: `claude-code`, `codex` or `gemini`. By default the client or
                the endpoint of the user config, or else the one client that is installed and in use.
            dry_run: Only say what would be sent.
            limit: The most requests. A conversation is never cut short, so a first one that needs more gets them.
            batch: Only the batch of this name.
            reply: The answer to `batch`, from a model that has read its request already. Nothing is then sent.
            confirm: It is given what a dry run would return. Nothing is sent unless it returns True.
            namespace: By default `default`.

        Returns:
            The drafts, and the reinforced memories. A batch for which the model `failed` waits for a later run.

        Raises:
            InvalidInput: There is no model or there are several, the client is not installed, or `reply` is not valid.
            NotFound: No such batch waits.
            Conflict: Another run is under way.
            Paused: Some session of this checkout is paused.
        """
        from okf.continuity import learning

        context = self._router.default()
        if reply is not None:
            return learning.take_reply(context, batch, reply, namespace, dry_run=dry_run)
        return learning.learn(
            context, client, dry_run=dry_run, limit=limit, name=batch, confirm=confirm, namespace=namespace
        )

    def setup(
        self,
        clients: Sequence[str] = (),
        *,
        dry_run: bool = False,
        remove: bool = False,
        local_checkpoint: bool = False,
        approve: bool | None = None,
        tools: str | None = None,
    ) -> Results[okf.Edit]:
        """Write the project's files that connect agent clients, or register the merge driver.

        Args:
            clients: Such as `claude-code`, or `git` for the driver. By default, the clients that are found.
            dry_run: Only say what would change.
            remove: Take okf out of these files again.
            local_checkpoint: Stop tracking work state and preferences that are committed. It implies `git`.
            approve: Let each client call okf's tools without asking, or take that back. By default they may, unless
                an earlier set-up said no.
            tools: The tools that clients get, `everyday` or `all`. By default `everyday`, or the earlier choice.

        Returns:
            What was done to each file.

        Raises:
            InvalidInput: A client is unknown, none is found, or one of their files cannot be parsed.
        """
        from okf import status
        from okf.clients.setup import set_up

        self._router.default().require_read_write()
        edits = set_up(
            self._store,
            several(clients),
            dry_run=dry_run,
            remove=remove,
            local_checkpoint=local_checkpoint,
            approve=approve,
            tools=tools,
        )
        if not remove:
            edits.warnings += status.first_step_offers(self._store)
        return edits

    def status(self, *, check: bool = False) -> okf.Status:
        """Report the vault's health.

        Args:
            check: Also try the embedding provider, and each client's server and hooks. An agent tries only the first.

        Returns:
            Counts, the state of each part, and the `next_steps` for whatever is missing.

        Raises:
            StorageError: The index cannot be read.
        """
        from okf.status import status

        return status(self._router.default(), self._router.registry, check=check)

    def validate(
        self, folder: str | os.PathLike[str] | None = None, *, fix: bool = False, staged: bool = False
    ) -> okf.Report:
        """Check files against the format, and for conflict markers, broken links and secrets.

        Args:
            folder: A project, a vault, a part of one, or any OKF bundle. By default this vault.
            fix: Add missing frontmatter and types.
            staged: Check what git would commit instead, in every vault of the repository.

        Returns:
            The findings, each with its file and line, and the counts of errors and warnings.

        Raises:
            InvalidInput: `folder` is no folder, or `staged` is given with `folder` or `fix`.
        """
        from okf.curation import validate

        if staged and (fix or folder):
            raise InvalidInput("What is staged is checked as a whole, and cannot be fixed. Give no folder, and no fix.")
        if staged:
            return validate.validate_staged(self._store)
        if fix:
            self._router.default().require_writable()
        return validate.validate(self._store, None if folder is None else Path(folder), fix=fix)

    def reindex(self) -> okf.Indexed:
        """Throw the index away and build it again from the files. Missing vectors are computed too.

        Returns:
            How many memories it holds.

        Raises:
            StorageError: The vault cannot be read.
        """
        return self._router.default().search.reindex()

    @contextmanager
    def watch(self, on_change: Callable[[okf.Changes], None] | None = None) -> Iterator[Vault]:
        """Keep the index current in the background, so that searches need not check every file.

        Args:
            on_change: Called, in any thread, with each batch of changes. What it raises is logged.

        Returns:
            A context manager that gives this vault, and stops watching at its end.
        """
        with self._router.default().search.watching(on_change), self._router.registry.watching():
            yield self

    @property
    def _store(self) -> Store:
        return self._router.default().store

    def _with_caller(self, caller: Caller) -> Vault:
        return self._with_router(dataclasses.replace(self._router, caller=caller))

    def _with_router(self, router: Router) -> Vault:
        other = copy.copy(self)
        other._router = router
        return other


def _warn_of_stale_export(context: Context) -> None:
    """After a change, warn if the project's exported rule files no longer match its memories."""
    from okf.recall.exported import has_export

    if has_export(context.store.project):
        from okf.recall import rules

        rules.warn_if_stale(context)
