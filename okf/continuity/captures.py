"""Keep recent transcript text, redacted, in the state folder until it is distilled."""

import hashlib
import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from okf import call
from okf.clients import transcripts
from okf.clients.registry import CLIENTS
from okf.clients.transcripts import MAX_TEXT, Message
from okf.core import lookup
from okf.core.change import apply
from okf.core.context import Context
from okf.debug import suppress
from okf.errors import InvalidInput, NotFound, StorageError
from okf.format import meta, secrets
from okf.format.note import Note
from okf.reports import Capture, PastConversation
from okf.search import service
from okf.search.values import Request
from okf.store import files
from okf.store.pauses import Pauses
from okf.store.store import Store
from okf.types import Filters, Hits, Results, Stored

MAX_CAPTURES = 20  # of one checkout
MAX_PAST = 100
_MAX_IN_ALL_WORKTREES = 100
_UNDATED_CAUTION = 86_400  # seconds after a pause in which a message without a time is not captured
_HASHED_BYTES = 256
_DISTILLED = "distilled.jsonl"  # the place that each distilled capture reached, which outlives the capture

Place = tuple[str, int, str]  # as in `Capture.reached`


def save(
    store: Store, transcript: str | os.PathLike[str], *, extend: bool = False, seconds: float = math.inf
) -> Capture | None:
    """Capture what is new in a transcript, reading for at most `seconds`.

    With `extend`, the text joins this transcript's last capture, so that capturing at each turn makes only one.
    """
    path = Path(os.path.abspath(os.path.expanduser(transcript)))
    with files.explained("read", path):
        # With no time limit, read again what a hook could not finish.
        whole = [one for one in every(store) if seconds < math.inf or transcripts.OUT_OF_TIME.text not in one.text]
        said, size = transcripts.recent(path, _resume_at(path, [one.reached for one in whole]), seconds)
        reached = str(path), size, _hash_before(path, size)
    # The captures are listed again: a hook that gave up on the server may have read the same text meanwhile.
    return _save_messages(store, said, reached, every(store), extend=extend)


def _read_past(store: Store, past: PastConversation, earlier: list[Capture], places: list[Place]) -> Capture | None:
    """Read what a past conversation has after the known places, as a capture that sorts before those of hooks."""
    with files.explained("read", past.path):
        start = _resume_at(past.path, places)
        said, size = transcripts.recent(past.path, start)
        reached = str(past.path), size, _hash_before(past.path, size)
    text = _new_text(store, said, earlier)
    if not text:
        return None
    # A dry run saves nothing, and the id that it shows must hold for the next run.
    digest = hashlib.sha256(os.fsencode(f"{past.path} {start} {size}")).hexdigest()
    id = f"{past.time:%Y%m%d-%H%M%S}-{digest[:8]}"
    return Capture(id, past.time, text, reached=reached, worktree=store.identity.worktree, is_past=True)


def save_records(store: Store, source: str, records: list[Any]) -> Capture | None:
    """Capture what is new in the conversation `source`, for a client that sends all its records after each turn."""
    earlier = every(store)
    # The place is a time in milliseconds and not a count, since an undo takes records away.
    start = next((capture.reached[1] for capture in earlier if capture.reached[0] == source), -1)
    said = transcripts.last_messages(reversed(records))
    if any(_milliseconds(message) <= start for message in said if message.role != transcripts.GAP):
        said = [message for message in said if _milliseconds(message) > start]
    end = max(map(_milliseconds, said), default=start)
    return _save_messages(store, said, (source, end, ""), earlier, extend=True)


def _milliseconds(message: Message) -> int:
    """Return a message's time in milliseconds, or 0."""
    return round((message.time or 0) * 1_000)


def _save_messages(
    store: Store, said: list[Message], reached: Place, earlier: list[Capture], *, extend: bool
) -> Capture | None:
    """Save messages as a capture, or with `extend` add them to the last. `reached` is how far the source was read."""
    now = store.clock()
    text = _new_text(store, said, earlier)
    if not text:
        return None
    capture = Capture(
        id=_new_id(now),
        time=now,
        text=text,
        reached=reached,
        number=earlier[0].number + 1 if earlier else 1,
        worktree=store.identity.worktree,
    )
    last = next((other for other in earlier if other.reached[0] == reached[0]), None)
    if extend and last and not last.distilled and len(last.text) + len(text) + 2 <= MAX_TEXT:
        capture = replace(capture, id=last.id, text=f"{last.text}\n\n{text}")
        earlier = [other for other in earlier if other is not last]
    _write(store, capture)
    trim(store, [capture, *earlier])
    return capture


def _new_text(store: Store, said: list[Message], earlier: list[Capture]) -> str:
    """Join messages into redacted text, without what was said in a pause. Return nothing if it was captured before."""
    now = store.clock()
    pauses = Pauses(store.state).spans(now)
    public = [
        message for message in said if message.role == transcripts.GAP or not _may_be_from_pause(message, pauses, now)
    ]
    if len(public) < len(said) and all(message.role == transcripts.GAP for message in public):
        return ""
    text = secrets.redact("\n\n".join(map(_format_message, public)))
    if len(text) > MAX_TEXT:
        opening = f"{_format_message(transcripts.TOO_LONG)}\n\n"
        text = opening + text[len(opening) - MAX_TEXT :]
    text = text.encode(errors="replace").decode()  # JSON may hold a lone surrogate.
    return "" if any(text == capture.text for capture in earlier) else text


def _format_message(message: Message) -> str:
    """Write a message after the name of its speaker."""
    return f"{message.role}: {message.text}".removeprefix(": ")


def _new_id(time: datetime) -> str:
    return f"{time:%Y%m%d-%H%M%S}-{os.urandom(2).hex()}"


def trim(store: Store, newest_first: list[Capture]) -> None:
    """Delete the oldest captures. Past conversations have their own limit, so that new ones do not push them out."""
    past = [capture for capture in newest_first if capture.is_past and capture.worktree == store.identity.worktree]
    recent = [capture for capture in newest_first if not capture.is_past]
    own = [capture for capture in recent if capture.worktree == store.identity.worktree]
    for old in [*own[MAX_CAPTURES:], *recent[_MAX_IN_ALL_WORKTREES:], *past[MAX_PAST:]]:
        files.discard(folder(store) / f"{old.id}.json")


def every(store: Store) -> list[Capture]:
    """Read the captures of all worktrees, newest first."""
    found = []
    for path in folder(store).glob("*.json"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            values = json.loads(path.read_bytes())
            capture = Capture(
                id=path.stem,
                time=datetime.fromisoformat(values["time"]),
                text=values["text"],
                distilled=values["distilled"],
                reached=tuple(values["reached"]),
                number=int(values.get("number", 0)),
                worktree=values.get("worktree"),
                is_past=bool(values.get("is_past")),
            )
            found.append(capture)
    return sorted(found, key=lambda capture: (capture.number, capture.time, capture.reached[1]), reverse=True)


def of_checkout(store: Store) -> list[Capture]:
    """Read this worktree's captures, newest first. Another worktree's conversation is about another task."""
    return [capture for capture in every(store) if capture.worktree == store.identity.worktree]


def undistilled(store: Store) -> list[Capture]:
    """Read this worktree's captures that await distilling, newest first."""
    return [capture for capture in of_checkout(store) if not capture.distilled]


def get(store: Store, id: str | None) -> Capture:
    """Find a capture by its id, or without one the newest that awaits distilling."""
    if id:
        found = [capture for capture in every(store) if capture.id == id]
        missing = f"No capture {id!r}. List them to see which are kept."
    else:
        found = undistilled(store)
        missing = "No capture awaits distilling."
    if not found:
        raise NotFound(missing)
    return found[0]


def search(store: Store, query: str, *, limit: int, explain: bool, options: Mapping[str, Any]) -> Hits:
    """Search the captures. Of the `options` of a search of memories, one that cannot apply is refused."""
    for name, value in options.items():
        is_unset = value is None or value in ([], (), {}) or (value is False and name != "stale")
        applies = name in ("since", "until", "signals") or (name, value) == ("mode", "keyword")
        if not (is_unset or applies):
            raise InvalidInput(f"Captures have no fields, so `{name}` does not apply. Use since or until.")
    notes = []
    for capture in every(store):
        fields = {"type": "Capture", "timestamp": meta.format_time(capture.time)}
        notes.append(Note(f"captures/{capture.id}.md", fields, capture.text, revision="", problems=[]))
    dates = Filters(since=options.get("since"), until=options.get("until"))
    request = Request(text=query, limit=limit, filters=dates, mode="keyword", explain=explain)
    return lookup.to_hits([service.search_notes(store, notes, request)], {}, request)


def distill(
    context: Context, id: str, facts: Sequence[str | Mapping[str, Any]], namespace: str | None
) -> Results[Stored]:
    """Store facts from a capture as drafts, and mark the capture as distilled."""
    from okf.core.write import Fact  # It loads pydantic, which hooks and briefings do without.

    context.require_read_write(context.home)
    capture = get(context.home.store, id)
    source = as_source(capture)
    drafts = []
    for given in meta.several(facts):
        details = dict(given) if isinstance(given, Mapping) else {"content": given}
        content = details.pop("content", None)
        if details.keys() - {"type", "title", "tags"}:
            raise InvalidInput("A fact is text, or {content, type, title, tags}.")
        drafts.append(
            Fact(context, content, details | {"namespace": namespace, "status": "draft", "sources": [source]})
        )
    change, placed = apply(context, lambda change: [draft.plan(change) for draft in drafts])
    mark_distilled(context.home.store, capture)
    return Results(change.stored(place.ref, place.outcome) for place in placed)


def as_source(capture: Capture) -> dict[str, str]:
    """Return the entry by which a draft's `sources` cite a capture."""
    return {"resource": f"capture:{capture.id}", "title": f"Conversation of {capture.time:%Y-%m-%d}"}


def mark_distilled(store: Store, capture: Capture) -> None:
    """Mark a capture as distilled, unless a hook has added to it meanwhile."""
    if all(other.text == capture.text for other in every(store) if other.id == capture.id):
        _write(store, replace(capture, distilled=True))
        path = store.identity.shared / _DISTILLED
        with files.explained("write", path), open(path, "a", encoding="ascii") as log:
            log.write(json.dumps(capture.reached) + "\n")


def _distilled_places(store: Store) -> list[Place]:
    """Read how far each transcript has been distilled, so that no text is sent again once its capture is deleted."""
    places = []
    with suppress(OSError):
        for line in (store.identity.shared / _DISTILLED).read_bytes().splitlines():
            with suppress(ValueError, TypeError):
                path, offset, digest = json.loads(line)
                places.append((str(path), int(offset), str(digest)))
    return places


def folder(store: Store) -> Path:
    """Return the folder of the captures, which all worktrees share."""
    return store.identity.shared / "captures"


def _write(store: Store, capture: Capture) -> None:
    """Write a capture's file."""
    values = asdict(capture) | {"format": 1, "time": capture.time.isoformat()}
    with files.explained("write in", folder(store)):
        files.make_private_folder(folder(store))
        files.write(folder(store) / f"{capture.id}.json", json.dumps(values).encode())
    store.identity.register()


def _resume_at(path: Path, places: list[Place]) -> int:
    """Return the offset up to which a transcript was captured, or 0 if it has been written anew since."""
    own = (place for place in places if place[0] == str(path))
    return max((offset for _, offset, digest in own if digest == _hash_before(path, offset)), default=0)


def _hash_before(path: Path, offset: int) -> str:
    """Hash the bytes of a file just before an offset, by which a rewritten transcript is noticed."""
    if not path.is_file():
        return ""
    with open(path, "rb") as file:
        file.seek(max(offset - _HASHED_BYTES, 0))
        return hashlib.sha256(file.read(min(offset, _HASHED_BYTES))).hexdigest()[:16]


def _may_be_from_pause(message: Message, pauses: list[tuple[float, float]], now: datetime) -> bool:
    """Tell whether a message was said in a pause. One without a time may be, for a day after any pause."""
    if message.time is None:
        return any(end > now.timestamp() - _UNDATED_CAUTION for _, end in pauses)
    return any(start <= message.time <= end for start, end in pauses)


# Capturing the conversations from before okf was set up


def capture_all(context: Context) -> Results[PastConversation]:
    """Capture the project's past conversations, and report what became of each."""
    context.require_unpaused()
    found = read_all_past(context)
    keep(context.home.store, [capture for _, capture in found if capture])
    return Results(replace(past, capture=capture.id if capture else None) for past, capture in found)


def read_all_past(context: Context) -> list[tuple[PastConversation, Capture | None]]:
    """Read the project's past conversations, each with a capture of its new text, if it has any. Nothing is saved."""
    store = context.home.store
    found = find_past_conversations(store.project)
    if len(found) > MAX_PAST:
        call.warn(f"Only the newest {MAX_PAST} of {len(found)} conversations were read.")
    found = found[:MAX_PAST]
    earlier = every(store)
    places = [*(capture.reached for capture in earlier), *_distilled_places(store)]
    done = []
    for number, past in enumerate(found):
        context.search.progress("Capturing", number, len(found))
        try:
            capture = _read_past(store, past, earlier, places)
        except StorageError as error:
            call.warn(str(error))
            continue
        earlier += filter(None, [capture])
        done.append((past, capture))
    context.search.progress("Capturing", len(found), len(found))
    return done


def keep(store: Store, past: list[Capture]) -> None:
    """Save the captures that `read_all_past` made."""
    for capture in past:
        _write(store, capture)
    trim(store, every(store))


def uncaptured(store: Store) -> list[PastConversation]:
    """List the past conversations to offer for capture: none once any was captured, since hooks take the new ones."""
    kept = every(store)
    known = {capture.reached[0] for capture in kept}
    return (
        []
        if any(one.is_past for one in kept)
        else [one for one in find_past_conversations(store.project) if str(one.path) not in known]
    )


def find_past_conversations(project: Path) -> list[PastConversation]:
    """Find the project's transcripts of all clients, newest first."""
    found = []
    for name, client in CLIENTS.items():
        for path in client.find_transcripts(project) if client.find_transcripts else ():
            with suppress(OSError):
                found.append(PastConversation(name, path, datetime.fromtimestamp(int(path.stat().st_mtime), UTC)))
    return sorted(found, key=lambda one: (one.time, one.path), reverse=True)
