"""`vault.drafts`"""

from okf import call
from okf.core import lookup
from okf.core.change import revise
from okf.core.routing import Router
from okf.features.curation import judging
from okf.types import Content, Memory, Results, Stored


@call.public
class Drafts:
    """The queue of memories with `status: draft`. Get one as `vault.drafts`."""

    def __init__(self, router: Router) -> None:
        self._router = router

    def list(self, *, namespace: str | None = None, limit: int | None = None) -> Results[Memory]:
        """List the drafts.

        Args:
            namespace: Only this one. By default, all.
            limit: The most to return. By default, all.

        Returns:
            The drafts in full, by namespace and key.

        Raises:
            InvalidInput: The limit is less than 1.
        """
        return lookup.memories(self._router.default(), {"status": "draft", "namespace": namespace}, limit)

    def approve(
        self, key: str, content: Content | None = None, *, namespace: str | None = None, if_revision: str | None = None
    ) -> Stored:
        """Make a draft stable, and verify it as the vault's actor.

        Args:
            key: The draft.
            content: Its corrected content, if it needs correcting.
            namespace: By default `default`.
            if_revision: Refuse unless it is still at this revision.

        Returns:
            The memory.

        Raises:
            NotFound: There is no such memory.
            Conflict: It is no draft, or is at another revision.
            InvalidInput: The content is empty, or holds a secret.
        """
        context, ref = self._router.to_named(key, namespace)
        return revise(context, ref, if_revision, lambda change: judging.approve(change, ref, content))

    def reject(self, key: str, reason: str, *, namespace: str | None = None, if_revision: str | None = None) -> Stored:
        """Deprecate a draft. It stays readable, and whatever it had superseded is as it was before.

        Args:
            key: The draft.
            reason: Why. It is kept in the file.
            namespace: By default `default`.
            if_revision: Refuse unless it is still at this revision.

        Returns:
            The memory.

        Raises:
            NotFound: There is no such memory.
            Conflict: It is no draft, or is at another revision.
            InvalidInput: The reason is empty.
        """
        context, ref = self._router.to_named(key, namespace)
        return revise(context, ref, if_revision, lambda change: judging.reject(change, ref, reason))
