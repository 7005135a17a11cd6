"""`vault.checkpoint`"""

from okf import call
from okf.core import checkpoint
from okf.core.routing import Router
from okf.format.meta import CHECKPOINT_KEY
from okf.store.keys import Ref
from okf.types import Content, Memory, Stored


@call.public
class Checkpoint:
    """Where work stopped: the memory `system/last_memory` of each namespace. Get one as `vault.checkpoint`."""

    def __init__(self, router: Router) -> None:
        self._router = router

    def get(self, *, namespace: str | None = None) -> Memory | None:
        """Read the checkpoint. From here on, the caller has seen it.

        Args:
            namespace: By default `default`.

        Returns:
            The checkpoint, or None if there is none yet.

        Raises:
            StorageError: Its file cannot be read.
        """
        return checkpoint.get(*self._router.to_named(CHECKPOINT_KEY, namespace))

    def update(
        self,
        content: Content,
        *,
        summary: str | None = None,
        namespace: str | None = None,
        if_revision: str | None = None,
    ) -> Stored:
        """Replace the checkpoint. One that the caller has not seen is kept beside it, with a warning.

        Args:
            content: What is done, and what comes next.
            summary: One line about it.
            namespace: By default `default`.
            if_revision: Refuse unless it is still at this revision.

        Returns:
            The new checkpoint.

        Raises:
            InvalidInput: The content is empty, or holds a secret.
            Conflict: It is at another revision.
        """
        from okf.continuity import settling

        ref = Ref.parse(CHECKPOINT_KEY, namespace)
        context = self._router.to_new(ref)
        stored = checkpoint.save(context, ref, content, summary=summary, if_revision=if_revision)
        settling.warn_of_unsettled(context)
        return stored
