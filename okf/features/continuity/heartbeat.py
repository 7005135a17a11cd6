"""What an agent is told when it checks in during long work."""

from okf.core.context import Context
from okf.features.continuity.survey import Survey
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
            to_verify = Survey(snapshot, context.store, namespace).doubtful().newest[:_STALE_SHOWN]
    return Heartbeat(context.is_paused, nudge, to_verify, _REFLECTIONS[(beats - 1) % len(_REFLECTIONS)])
