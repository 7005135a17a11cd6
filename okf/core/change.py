"""One all-or-nothing change to any number of memories, with the guards that every write shares."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from okf import call
from okf.core import owners, results
from okf.core.context import Context
from okf.debug import suppress
from okf.errors import Conflict
from okf.format import links, media, meta, ownership, schema, trust
from okf.format.document import Document
from okf.format.note import Note, revision_of
from okf.format.text import nfc
from okf.search.freshness import Freshness
from okf.store.keys import PERSONAL, Ref, is_memory
from okf.store.store import Transaction
from okf.store.usage import BAD_OUTCOMES, Write
from okf.types import Stored

if TYPE_CHECKING:
    from okf.format.draft import Draft


T = TypeVar("T")


class Change:
    """The writes that a plan asks for. They are collected here, and `apply` makes them all or none."""

    def __init__(self, context: Context, transaction: Transaction) -> None:
        self.files = transaction
        self.context = context
        self.store = context.store
        self.now = context.store.clock()
        self.notices: list[str] = []  # They become the call's warnings if the change is made.
        self.afterwards: list[Callable[[], object]] = []  # best effort, once the files are written
        self.coming: set[Ref] = set()  # memories that a later step makes, and that may be linked to already
        self.inferred: dict[Ref, list[str]] = {}  # the anchors that were taken from each new text
        self.reviewed: set[str] = set()  # the paths of the memories that it verifies
        self.is_trial = False  # It will not be made, so no model is asked for it.

    def guard(self, ref: Ref, if_revision: str | None) -> bytes | None:
        """Return a memory's bytes, provided that the caller may change it, and that it is still at `if_revision`."""
        data = self.files.read(ref.path)
        account = self.context.caller.account
        if account and not account.has("admin"):  # An administrator may clear up after someone who has left.
            account.check_owner(ref, Document.parse(data or b"").fields)
        if if_revision is None:
            return data
        if data is None:
            raise Conflict(f"No memory {ref} is at revision {if_revision}: it is gone. Store it as a new one.")
        if revision_of(data) != if_revision:
            raise Conflict(f"{ref} is at revision {revision_of(data)}, not {if_revision}. Read it again, then retry.")
        return data

    def require(self, ref: Ref, if_revision: str | None = None) -> Document:
        """Return a memory that must exist, checked as by `guard`."""
        if self.files.read(ref.path) is None:
            raise self.store.not_found(ref)
        return Document.parse(self.guard(ref, if_revision) or b"")

    def peek(self, ref: Ref) -> Document | None:
        """Return a memory as the change has left it so far, or None."""
        data = self.files.read(ref.path)
        return None if data is None else Document.parse(data)

    @contextmanager
    def draft(
        self, ref: Ref, *, by: str | None = None, warn_of_drift: bool = True, infer: bool = True
    ) -> Iterator["Draft"]:
        """Yield a draft of a memory, new or existing.

        When the block ends, a new text is anchored to what it names, and the draft is checked for secrets and written.
        """
        from okf.core import about
        from okf.format.draft import Draft  # It brings pydantic, which a delete or a restore does not need.

        before = self.peek(ref)
        if before is None:
            ref.check_portable()
            self.refuse_secrets(ref.path, "the key")
            if self.store.history.kept(ref.path):  # A deleted memory's track record waits for a restore.
                self.afterwards.append(lambda: self.store.usage.clear(ref.path))
        caller = self.context.caller
        if caller.account:
            caller.account.check_owner(ref, before.fields if before else {})
        if caller.account and by not in (None, caller.actor):
            self.notices.append(f"The author is recorded as {caller.actor}, who is signed in.")
            by = None
        draft = Draft(ref.path, before, caller.actor, self.now, author=by, agent=caller.agent, notices=self.notices)
        yield draft
        if before and self._has_become_about_a_person(ref, before, draft.fields):
            draft.set_fields(owners.stamp(self.store))
        inferred = about.follow_text(self.context, draft) if infer else []
        if inferred:
            self.inferred[ref] = list(map(str, inferred))
        after = draft.finish()
        known = before.text if before else ""
        self.refuse_secrets(after.body, "the text", known)
        # An earlier step of this change may have taken a field out, to put it back now.
        original = self.files.seen[ref.path]
        if original is not None and original is not self.files.read(ref.path):
            known += Document.parse(original).text
        self.refuse_secrets(after.header, "the frontmatter", known)
        self.files.write(ref.path, after.to_bytes())
        if not before or before.fields.get("tags") != after.fields.get("tags"):
            self.warn_if_misrouted(ref, after)
        if ownership.is_private(ref.path, after.fields) and not ownership.is_checkpoint(ref.path):
            self._warn_that_it_is_private(ref, is_new=not before or not ownership.person_of(before.fields))
        if draft.rewritten:
            self.clear_bad_outcomes(ref)
            if warn_of_drift and before and after.fields.get(schema.ABOUT):
                self._warn_if_still_drifted(ref, after)

    def _has_become_about_a_person(self, ref: Ref, before: Document, after: meta.Fields) -> bool:
        """Tell whether a memory that git does not have yet has just been given the type or the tag of a preference."""
        if ownership.is_personal(ref.path, before.fields) or not ownership.is_about_a_person(ref.path, after):
            return False
        return schema.PERSON not in after and not self.store.tracked.is_staged(ref.path)

    def _warn_that_it_is_private(self, ref: Ref, *, is_new: bool) -> None:
        """Warn that a memory about a person stays out of git, or that git tracks it all the same."""
        if self.store.name == PERSONAL:
            return
        if is_new:
            self.notices.append(
                f"{ref} reaches only you, and stays out of git. To make it the team's, remove its {schema.PERSON}."
            )
        elif self.files.seen[ref.path] is not None and self.store.tracked.is_staged(ref.path):
            path = self.store.tracked.prefix + ref.path
            self.notices.append(
                f"{ref} is about a person, and git tracks it. To end that, run `git rm --cached` on {path}."
            )

    def _warn_if_still_drifted(self, ref: Ref, document: Document) -> None:
        """Warn that a rewritten memory is still drifted.

        A new text does not show that its author has looked at the code.
        """
        from okf.anchors import marks

        drifted = marks.of_recorded(self.store.project, document)
        if drifted:
            self.notices.append(
                f"{ref} is still marked as drifted, since {drifted[0].state.cause}. "
                "If it is true of the code now, verify it (`okf verify`) to clear the mark."
            )

    def warn_if_misrouted(self, ref: Ref, document: Document) -> None:
        """Warn if a route would send this memory to another vault.

        A change is in one vault, so it cannot always follow a route.
        """
        routes = self.context.routes
        wanted = routes.destination(ref, meta.texts(document.fields.get("tags"))) if routes else None
        if wanted and wanted != self.store.name:
            self.notices.append(
                f"A route sends memories like {ref} to the vault {wanted!r}, but this one is in {self.store.name!r}. "
                "To move it, store it there and delete it here (`okf delete`)."
            )

    def refuse_secrets(self, text: str, where: str, known: str = "") -> None:
        """Refuse a text that holds a secret, unless the secret is in `known`, the text that the file had already."""
        from okf.format import secrets

        if not self.context.caller.allow_secrets:
            secrets.refuse(text, where, known)

    def clear_bad_outcomes(self, ref: Ref) -> None:
        """Forget the bad outcomes that were reported of a memory, since its text has been rewritten or checked."""
        self.afterwards.append(lambda: self.store.usage.clear(ref.path, BAD_OUTCOMES))

    def remove(self, ref: Ref) -> None:
        """Delete a memory with its attachments.

        Files beside them that it does not list stay, since no restore would know of them.
        """
        if self.context.caller.account:
            self.context.caller.account.require("admin", "Deleting")
        listed = media.entries(self.require(ref).fields)
        for path in self.store.attached(ref.path):
            if nfc(path.rpartition("/")[2]) in listed:
                self.files.write(path, None)
            elif self.files.read(path) is not None:
                self.notices.append(f"{media.folder(ref.path)}/ holds files that are not its attachments. They stay.")
        self.files.write(ref.path, None)

    def stored(self, ref: Ref, outcome: str | None = None) -> Stored:
        """Return the result for the one memory that the change was about.

        It counts as updated if anything was written.
        """
        if outcome is None:
            outcome = self._outcome(ref) if self.files.wanted else "unchanged"
        return self._result(ref, outcome, list(dict.fromkeys(self.notices)))

    def one_of_many(self, ref: Ref, outcome: str | None = None) -> Stored:
        """Return the result for one of several memories.

        Its outcome is that of its own file, and the notices go to the call's result.
        """
        return self._result(ref, outcome or self.outcome_of(ref), [])

    def outcome_of(self, ref: Ref) -> str:
        """Return `created`, `updated`, `deleted` or `unchanged` for one memory's file."""
        return self._outcome(ref) if ref.path in self.files.wanted else "unchanged"

    def trial(self) -> "Change":
        """Return a change that starts from the files on disk, and is never made."""
        trial = Change(self.context, Transaction(self.store))
        trial.coming = self.coming
        trial.is_trial = True
        return trial

    def _outcome(self, ref: Ref) -> str:
        if self.files.read(ref.path) is None:
            return "deleted"
        return "created" if self.files.seen[ref.path] is None else "updated"

    def _result(self, ref: Ref, outcome: str, warnings: list[str]) -> Stored:
        """Return the memory as this change left it or, if it is deleted, as it was before."""
        data = self.files.read(ref.path)
        if data is None:
            note = Note.parse(ref.path, self.files.seen[ref.path] or b"")._replace(problems=[])
        else:
            note = Note.parse(ref.path, data)
        fields = results.memory_fields(note, self.store, warnings)
        return Stored(**fields, outcome=outcome, inferred=self.inferred.get(ref, []))


def made() -> list[Change]:
    """Return the changes that the call under way has made."""
    return call.remembered("changes", list)


def apply(context: Context, plan: Callable[[Change], T]) -> tuple[Change, T]:
    """Run a plan and write what it asks for.

    The plan may run more than once, so it must change nothing but its `Change`.
    """
    from okf.core import guards

    def planned(transaction: Transaction) -> tuple[Change, T]:
        change = Change(context, transaction)
        result = plan(change)
        if context.caller.account:  # First, so that a refusal names the highest role that is needed.
            context.caller.account.check_paths(transaction.wanted)
        if transaction.wanted:  # A dry run, or a check, is fine in a read-only vault.
            context.require_read_write()
        change.notices += _redirected_link_notices(context, transaction)
        return change, result

    context.require_unpaused()
    change, result = context.store.change(planned)
    made().append(change)
    whole_seconds = change.now.timestamp() // 1
    context.session.set(context.home.store, "stored", whole_seconds)
    _log_writes(change)
    for action in change.afterwards:
        with suppress(OSError):
            action()
    for notice in change.notices:
        call.warn(notice)
    guards.follow_change(context, change.files, change.reviewed)
    if any(is_memory(path) and not ownership.is_work_path(path) for path in change.files.wanted):
        context.caller.after_change(context)
    return change, result


def _log_writes(change: Change) -> None:
    """Log who has written each memory, and on which branch. A file cannot say who deleted it, or who retagged it."""
    caller = change.context.caller
    actor = trust.signer(caller.actor, caller.agent)
    time = int(change.now.timestamp())
    branch = change.store.tracked.branch()
    writes = []
    for path, data in change.files.wanted.items():
        if is_memory(path) and not ownership.is_work_path(path):
            old, new = (None if one is None else revision_of(one) for one in (change.files.seen[path], data))
            writes.append(Write(nfc(path), old, new, actor, time, branch))
    change.store.usage.log_writes(writes)


def write(context: Context, ref: Ref, plan: Callable[[Change], object], outcome: str | None = None) -> Stored:
    """Apply a plan that is about one memory, and return that memory."""
    change, _ = apply(context, plan)
    return change.stored(ref, outcome)


def revise(context: Context, ref: Ref, if_revision: str | None, act: Callable[[Change], object]) -> Stored:
    """Apply a plan to a memory that must exist, and must be at the revision that the caller read."""

    def plan(change: Change) -> None:
        change.require(ref, if_revision)
        act(change)

    return write(context, ref, plan)


# Warning of wikilinks that a change leads to another memory.
# A wikilink names a note by its file's name or its title. So a new note, a move, a new title or a deletion can change
# the target of a link in a note that the change never touched.

_MOST_NOTICES = 5


def _redirected_link_notices(context: Context, files: Transaction) -> list[str]:
    """Describe each wikilink that the planned writes lead to another memory.

    A fault of the index is only logged, since it must not stop a write.
    """
    paths = [path for path in files.wanted if _changes_names(path, files)]
    if not paths:
        return []
    try:
        if not context.search.engine().is_ready():
            return []
        with context.search.snapshot(freshness=Freshness.ANY) as snapshot:
            if not snapshot.has_links():
                return []
            redirected = snapshot.redirected_links({nfc(path): _titles(files.wanted[path]) for path in paths})
    except Exception as error:
        call.log(f"The wikilinks to it could not be checked: {error}")
        return []
    notices = [
        f"The link [[{text}]] in {Ref.of(source)} now leads to {Ref.of(new)}, and no longer to {Ref.of(old)}. "
        "If that is wrong, write the whole key in the link."
        for source, text, old, new in redirected
        if _still_links(files, source, text) and not _is_move(files, old, new)
    ]
    more = [f"So do {len(notices) - _MOST_NOTICES} more links."] if len(notices) > _MOST_NOTICES else []
    return notices[:_MOST_NOTICES] + more


def _changes_names(path: str, files: Transaction) -> bool:
    """Tell whether the write adds, deletes or retitles a memory, which may change the target of a wikilink."""
    if not is_memory(path) or ownership.is_checkpoint(path):
        return False
    before = files.seen[path]
    after = files.wanted[path]
    return before is None or after is None or _titles(before) != _titles(after)


def _titles(data: bytes | None) -> frozenset[str] | None:
    """Return the titles by which a wikilink may name a file, or None if there is no file."""
    return None if data is None else links.note_titles(Document.parse(data).fields)


def _still_links(files: Transaction, source: str, text: str) -> bool:
    """Tell whether a note has the link after the change, which may have repaired the link or deleted the note."""
    if source not in files.wanted:
        return True
    return any(link.target == text for link in links.even_in_code(Document.parse(files.wanted[source] or b"").text))


def _is_move(files: Transaction, old: str, new: str) -> bool:
    """Tell whether the change moves the memory at `old` to `new`."""
    return old in files.expendable and new in files.wanted and files.seen[new] is None
