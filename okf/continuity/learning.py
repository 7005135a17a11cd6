"""`okf learn`: send batches of past conversations and commits to a model, and keep what it proposes as drafts.

`batches.py` says what waits, `models.py` asks the model, and `extraction.py` has the guards. Each batch is stored and
marked as soon as it is answered, so a run may stop at any point.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import accumulate, chain, zip_longest

from filelock import FileLock, Timeout

from okf import call
from okf.clients import headless
from okf.clients.transcripts import MAX_TEXT
from okf.continuity import batches, captures, models
from okf.continuity.batches import Pending
from okf.continuity.extraction import Proposal, admit_proposals
from okf.continuity.models import Model
from okf.core.context import Context
from okf.debug import suppress
from okf.errors import Conflict, InvalidInput, Paused
from okf.reports import Capture, Extracted, Learning
from okf.store import endpoint, files
from okf.store.endpoint import CutOff, Fault
from okf.store.keys import check_namespace
from okf.store.pauses import Pauses


def learn(
    context: Context,
    client: str | None,
    *,
    dry_run: bool,
    limit: int,
    name: str | None,
    confirm: Callable[[Learning], bool] | None,
    namespace: str | None,
) -> Learning:
    """Send the next batches, or the one of this `name`, to a model, and store the drafts."""
    if limit < 1:
        raise InvalidInput("The limit is 1 or more.")
    check_namespace(namespace)
    store = context.home.store
    model = models.choose(store, client)
    size = model.characters if model else MAX_TEXT
    with nullcontext() if dry_run else _only_run(context):
        past = _unsaved_captures(context)
        waiting = [batches.named(store, past, name, size)] if name else batches.waiting(store, past, size)
        chosen = _within_limit(waiting, limit)
        done = Learning(model.title if model else None, [one.batch for one in chosen], len(waiting) - len(chosen))
        if dry_run or not chosen:
            return done
        if not model:
            raise models.none_chosen(store)
        _require_no_pause(context)
        if confirm and not confirm(done):
            return Learning(model.title, [], len(waiting))
        captures.keep(store, past)
        _send(context, model, chosen, namespace, done)
    return done


def take_reply(context: Context, name: str | None, reply: str, namespace: str | None, *, dry_run: bool) -> Learning:
    """Store the drafts from an answer that a model gave elsewhere, as the agent of a conversation does."""
    if not name or dry_run:
        raise InvalidInput("A reply goes with the name of its batch, and without a dry run.")
    try:
        proposals = models.proposals_in(reply)
    except Fault:
        raise InvalidInput('The reply is not JSON such as {"facts": [{"quote": ..., "content": ...}]}.') from None
    store = context.home.store
    with _only_run(context):
        past = _unsaved_captures(context)
        pending = batches.named(store, past, name, MAX_TEXT)
        done = Learning(None, [pending.batch], 0)
        done += admit_proposals(context, pending.sources, proposals, namespace, author=None)
        batches.mark_read(store, pending)
        captures.trim(store, captures.every(store))
    done.total = len(done)
    return done


def extract(context: Context, id: str | None, namespace: str | None) -> Extracted:
    """Send one capture, or all that wait, oldest first, to the configured model. Those that arrive meanwhile follow."""
    store = context.home.store
    model = models.configured(store)
    if not model:
        raise InvalidInput(
            "No chat model is configured, so nothing was sent. Run `okf learn`, which can use your agent client, or "
            "`okf config set extraction.url URL extraction.model NAME`."
        )
    done = Extracted()
    tried: set[str] = set()
    with _only_run(context):
        while True:
            unread = [captures.get(store, id)] if id else captures.undistilled(store)
            waiting = [batches.of_capture(one, model.characters) for one in reversed(unread) if one.id not in tried]
            tried.update(one.batch.name for one in waiting)
            if not waiting or not _send(context, model, waiting, namespace, done):
                return done


@contextmanager
def _only_run(context: Context) -> Iterator[None]:
    """Check that drafts can be stored, and hold the lock that keeps two runs from sending the same text."""
    context.require_writable()
    state = context.home.store.identity.shared
    lock = FileLock(state / "extraction.lock", timeout=0)
    with files.explained("write in", state), suppress(Timeout):
        files.make_private_folder(state)
        lock.acquire()
    if not lock.is_locked:
        raise Conflict("Another extraction is running. Try again when it has ended.")
    try:
        yield
    finally:
        lock.release()


def _unsaved_captures(context: Context) -> list[Capture]:
    """Read what the clients' transcripts have that no capture has."""
    if context.caller.account:
        context.caller.account.require("admin", "Reading the transcripts of the server's machine")
    return [capture for _, capture in captures.read_all_past(context) if capture]


def _within_limit(waiting: list[Pending], limit: int) -> list[Pending]:
    """Take the first batches that have at most `limit` requests together, and always at least one."""
    totals = accumulate(len(one.batch.requests) for one in waiting)
    return [one for one, total in zip(waiting, totals, strict=True) if total <= limit] or waiting[:1]


def _send(context: Context, model: Model, chosen: list[Pending], namespace: str | None, done: Extracted) -> bool:
    """Ask the model about each batch, and add the outcome to `done`. Return False if the model stopped working."""
    works = True
    for number, pending in enumerate(chosen):
        context.search.progress("Learning", number, len(chosen))
        try:
            proposals = _propose(context, model, pending)
        except Fault as fault:
            name = pending.batch.name
            kept = f"Capture {name} is kept" if pending.capture else f"The commits {name} are kept"
            call.warn(f"Asking {model.title} failed: {fault}. {kept} for the next run.")
            follows_fault = number > 0 and chosen[number - 1].batch.name in done.failed
            works = _may_be_of_one_batch(fault, follows_fault=follows_fault)
            done.failed += [name] if works else [one.batch.name for one in chosen[number:]]
            if not works:
                break
        else:
            done += admit_proposals(context, pending.sources, proposals, namespace, author=model.author)
            batches.mark_read(context.home.store, pending)
    context.search.progress("Learning", len(chosen), len(chosen))
    done.total = len(done)
    return works


def _may_be_of_one_batch(fault: Fault, *, follows_fault: bool) -> bool:
    """Tell whether the next batch may succeed after a fault. If the cause is unclear, two in a row end the run."""
    if isinstance(fault, endpoint.Timeout | headless.Failed):
        return not follows_fault
    return isinstance(fault, models.Malformed | CutOff) or fault.is_of_input


def _propose(context: Context, model: Model, pending: Pending) -> list[Proposal]:
    """Send each request of a batch, and return the proposals.

    The first of each answer comes first, then the second of each, so that the limit does not favour the start.
    """
    answers = []
    for request in pending.batch.requests:
        call.stop_if_cancelled()
        _require_no_pause(context)
        answers.append(models.proposals_in(model.ask(request)))
    return [proposal for proposal in chain.from_iterable(zip_longest(*answers)) if proposal]


def _require_no_pause(context: Context) -> None:
    """Raise Paused if any session of this checkout is paused. Whoever paused expects nothing to leave the machine."""
    store = context.home.store
    if any(end == math.inf for _, end in Pauses(store.state).spans(store.clock())):
        raise Paused("Memory is paused, so nothing more was sent. Resume it, and try again.")
