"""Pause and resume a caller's session, and answer its heartbeat."""

from okf import call
from okf.continuity.sections import Survey
from okf.core.context import Context
from okf.core.routing import Router
from okf.reports import Heartbeat
from okf.types import Memory

_QUIET_SECONDS = 600
_STALE_EVERY = 3  # beats
_STALE_SHOWN = 3
_REFLECTIONS = (
    "What have you learnt since your last store that the next conversation would otherwise have to rediscover?",
    "Did a memory that you used prove wrong or useful? Report it, or supersede it.",
    "If this conversation ended now, would the checkpoint tell the next one where to begin?",
)


def heartbeat(context: Context, namespace: str | None) -> Heartbeat:
    """Count a beat, and return what an agent should hear when it checks in during long work."""
    session, home = context.session, context.home.store
    now = home.clock().timestamp()
    beats = (session.get(home, "beats") or 0) + 1
    last_write = session.get(home, "stored") or session.began or now
    session.set(home, "beats", beats)
    session.set(home, "stored", last_write)
    nudge = None
    if now - last_write >= _QUIET_SECONDS and not context.is_paused:
        minutes = int(now - last_write) // 60
        nudge = f"Nothing was stored for {minutes} minutes. Save decisions and update the checkpoint."
    to_verify: list[Memory] = []
    if beats % _STALE_EVERY == 0:
        with context.search.snapshot() as snapshot:
            survey = Survey(snapshot, context.store, namespace)
            contested, outdated, _ = survey.doubted()
            to_verify = survey.newest_of(contested + outdated, _STALE_SHOWN).newest
    return Heartbeat(context.is_paused, nudge, to_verify, _REFLECTIONS[(beats - 1) % len(_REFLECTIONS)])


# `vault.session`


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

        return heartbeat(self._context, namespace)
