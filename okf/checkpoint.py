"""The checkpoint: where work stopped, one for each namespace."""

from okf.errors import InvalidInput
from okf.format.content import Content
from okf.format.document import Document
from okf.format.fields import is_absent
from okf.memory import Memory, Note, Stored
from okf.store.keys import Ref
from okf.writing import Change, Writer

KEY = "system/last_memory"


class Checkpoint:
    """`vault.checkpoint`"""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    def get(self, *, namespace: str | None = None) -> Memory | None:
        """The checkpoint, or None if there is none yet."""
        store = self._writer.store
        found = store.find(Ref.parse(KEY, namespace).path)
        return found and Memory.of(Note.parse(*found), store, store.take_notices())

    def update(
        self,
        content: Content,
        *,
        summary: str | None = None,
        namespace: str | None = None,
        if_revision: str | None = None,
    ) -> Stored:
        """Replace the checkpoint. `summary` becomes its description; an old one does not outlive its text."""
        ref = Ref.parse(KEY, namespace)
        if is_absent(content):
            raise InvalidInput("The checkpoint is empty. Say what is done and what comes next.")

        def plan(change: Change) -> None:
            data = change.guard(ref, if_revision)
            damaged = data is not None and Document.parse(data).damage
            if damaged:  # A bad merge must not stop an agent from saving where it is.
                change.files.write(ref.path, None)
            with change.draft(ref) as draft:
                draft.set_fields({"type": "Checkpoint", "title": draft.fields.get("title") or "Checkpoint"})
                draft.set_content(content)
                if summary is not None or draft.rewritten:
                    draft.set_fields({"description": summary})
                if damaged:
                    draft.notices.append("The old checkpoint was damaged, and was replaced whole.")

        return self._writer.write(ref, plan)
