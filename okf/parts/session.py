"""`vault.session`"""

from okf import call
from okf.core.routing import Router
from okf.reports import Heartbeat


@call.public
class SessionControls:
    """Pause, resume and the heartbeat of the caller's session. Get one as `vault.session`."""

    def __init__(self, router: Router) -> None:
        self._context = router.default()

    @property
    def paused(self) -> bool:
        """Whether writes are paused."""
        return self._context.is_paused

    def pause(self) -> None:
        """Until `resume`, writes raise `Paused`, nothing is counted, and hooks capture nothing that is said.

        Raises:
            StorageError: The marker that tells the hooks cannot be written.
        """
        self._context.session.pause(self._context.home.store)

    def resume(self) -> None:
        """End the pause, if there is one.

        Raises:
            StorageError: The marker of a named session cannot be removed.
        """
        self._context.session.resume(self._context.home.store)

    def heartbeat(self, *, namespace: str | None = None) -> Heartbeat:
        """Check in during long work.

        Args:
            namespace: Where to look for stale memories. By default, all.

        Returns:
            A nudge after ten minutes without a write, and on every third call some stale memories to verify.

        Raises:
            StorageError: The index cannot be read.
        """
        from okf.features.continuity.heartbeat import heartbeat

        return heartbeat(self._context, namespace)
