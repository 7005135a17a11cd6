"""Taking a memory's whole new file, as from an editor."""

from okf.core.change import Change, write
from okf.core.context import Context
from okf.errors import InvalidInput
from okf.format import meta, trust
from okf.format.document import MAX_FILE, Document
from okf.format.note import revision_of
from okf.format.validation import check_fields
from okf.store.keys import Ref
from okf.types import Stored


def rewrite(context: Context, ref: Ref, data: bytes, if_revision: str | None) -> Stored:
    if not isinstance(data, bytes) or len(data) > MAX_FILE:
        raise InvalidInput(f"Give the whole file as bytes, at most {MAX_FILE >> 20} MB.")
    document = Document.parse(data)
    errors = [problem for problem in document.problems or check_fields(document) if problem.error]
    is_unchanged = revision_of(data) == if_revision  # Closing the editor on a faulty file is no error.
    if errors and not is_unchanged:
        raise InvalidInput(f"Line {errors[0].line}: {errors[0].message}.")

    def plan(change: Change) -> None:
        old = change.require(ref, if_revision)
        change.refuse_secrets(document.text, "the file", old.text)
        new = _with_reviews_pinned(ref.path, old, document)
        if old.body == new.body or meta.updated(old.fields) != meta.updated(new.fields):
            change.files.write(ref.path, data if new is document else new.to_bytes())
            return
        # New text under the old date: apply it as an edit, which stamps it.
        change.files.write(ref.path, new.with_body(old.body).to_bytes())
        with change.draft(ref) as draft:
            draft.set_rest(document.rest)

    return write(context, ref, plan)


def _with_reviews_pinned(path: str, old: Document, new: Document) -> Document:
    """A review that recorded no title must not come to cover a new one."""
    covering = trust.current(path, old.fields, old.body)
    if not covering or trust.title_hash(old.fields) == trust.title_hash(new.fields):
        return new
    events = meta.listed(new.fields.get("verified"))
    pinned = [trust.pinned(event, path, old.fields, old.body) if event in covering else event for event in events]
    return new if pinned == events else new.with_fields({"verified": pinned})
