"""Keep what the hooks remember of each conversation from one event to the next. It may all be lost without harm."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from okf.debug import suppress
from okf.store import files

_KEPT_SECONDS = 30 * 86_400
_WAIT_SECONDS = 20


class Origin(StrEnum):
    """Where something that was delivered comes from."""

    VAULT = "vault"  # the one that the conversation works in
    PERSONAL = "personal"
    DOCUMENT = "document"  # an adopted one


class DeliveryKey(NamedTuple):
    """What a conversation is given only once: a memory, a part of a document, or a check that fails in a file."""

    path: str  # in its vault; for a document, in the project
    origin: Origin = Origin.VAULT
    heading: str = ""  # of a document's part
    failing_file: str = ""  # in which one of the memory's checks fails

    @property
    def without_check(self) -> "DeliveryKey":
        """The key of the memory itself."""
        return self._replace(failing_file="")


class Seen(NamedTuple):
    """A memory as a conversation last saw it."""

    revision: str
    digest: str  # of what it said. A new tag or review changes only the revision.


GONE = Seen("gone", "")  # The conversation knows that the memory no longer exists.


class Rank(NamedTuple):
    """How far a memory bears on a conversation's task."""

    score: float  # as a share of the best one's
    is_likely: bool


class Failing(NamedTuple):
    """A command that has failed each time since it last passed."""

    times: int
    writes: str  # where the vault's change log stood at the first failure


@dataclass(frozen=True)
class NudgeState:
    """What decides whether a conversation is reminded to store something."""

    given: int = 0
    failing: dict[str, Failing] = field(default_factory=dict)  # by a hash of the command


class Postponed(NamedTuple):
    """What steps had in hand while the vault was being indexed. It is kept only until a later step has used it."""

    text: str = ""
    is_prompt: bool = False
    files: tuple[str, ...] = ()
    output: str = ""


@dataclass
class ConversationState:
    """What the model has been given in one conversation."""

    briefed_at: float = 0.0
    cause: str = ""  # of the last briefing, such as startup or compact; two hooks of one event give the same
    checkpoint: str = ""  # the revision that the briefing showed
    transcript_size: int = 0  # at the time of the briefing
    is_due: bool = False  # A compaction has taken the briefing away, so a new one is due.
    was_partial: bool = False  # The vault was still being indexed at the briefing.
    delivered: set[DeliveryKey] = field(default_factory=set)  # since the last compaction
    pointed: set[DeliveryKey] = field(default_factory=set)  # likewise. These may still come in full.
    # What the conversation is about, as a ranking. Its words are not kept, and a read needs no search.
    task: dict[DeliveryKey, Rank] = field(default_factory=dict)
    visited: set[str] = field(default_factory=set)  # the files that have given their rules and pointers for this task
    answered: str = ""  # the id of the last prompt or tool call at which something was sent
    spent: int = 0  # characters that have arrived unasked since the last compaction
    seen: dict[DeliveryKey, Seen] = field(default_factory=dict)  # even before a compaction
    has_purged: bool = False  # A memory that was seen has been purged, and its key with it.
    considered: set[str] = field(default_factory=set)  # the marks and commits that need no further question
    postponed: Postponed = field(default_factory=Postponed)
    nudges: NudgeState = field(default_factory=NudgeState)
    stopped: dict[str, str] = field(default_factory=dict)  # by a guard's hash: the id of the call that it stopped
    skipped_guards: dict[str, bool] = field(default_factory=dict)  # by its cause: whether the model has been told

    def forget_deliveries(self) -> None:
        """Record that the model has lost what it was given, as it does at a compaction. Its task goes on."""
        self.delivered = set()
        self.pointed = set()
        self.visited = set()
        self.stopped = {}
        self.spent = 0

    def to_json(self) -> str:
        sets = {name: sorted(getattr(self, name)) for name in ("delivered", "pointed", "visited", "considered")}
        others = {"seen": list(self.seen.items()), "task": list(self.task.items()), "nudges": vars(self.nudges)}
        return json.dumps(vars(self) | sets | others)

    @staticmethod
    def from_json(data: bytes) -> "ConversationState":
        """Parse a stored state, which may be of release 0.2.0."""
        values = dict(json.loads(data))
        delivered = values.pop("delivered", [])
        seen = values.pop("seen", [])
        if isinstance(seen, dict):  # Release 0.2.0 stored `{key: "<revision> <digest>"}`.
            seen = [(key, str(text).partition(" ")[::2]) for key, text in seen.items()]
        nudges = dict(values.pop("nudges", {}))
        failing = {name: Failing(*one) for name, one in dict(nudges.get("failing", {})).items()}
        text, is_prompt, in_hand, output = values.pop("postponed", Postponed())
        return ConversationState(
            postponed=Postponed(text, is_prompt, tuple(in_hand), output),
            nudges=NudgeState(nudges.get("given", 0), failing),
            delivered=set(map(_parse_key, delivered)),
            seen={_parse_key(key): Seen(*version) for key, version in seen},
            pointed=set(map(_parse_key, values.pop("pointed", []))),
            task={_parse_key(key): Rank(*rank) for key, rank in values.pop("task", [])},
            visited=set(values.pop("visited", [])),
            considered=set(values.pop("considered", [])),
            **values,
        )


def _parse_key(stored: str | list[str]) -> DeliveryKey:
    """Parse a stored key: the list of its fields, or the one string into which release 0.2.0 packed them."""
    if not isinstance(stored, str):
        path, origin, heading, failing_file = stored
        return DeliveryKey(path, Origin(origin), heading, failing_file)
    prefix, _, rest = stored.partition("/")
    if prefix == "@personal":
        return DeliveryKey(rest, Origin.PERSONAL)
    if prefix == "@docs":
        path, _, heading = rest.partition("#")
        return DeliveryKey(path, Origin.DOCUMENT, "" if heading == "None" else heading)
    path, _, failing_file = stored.partition("\n")
    return DeliveryKey(path, failing_file=failing_file)


class Briefed(NamedTuple):
    """The revision of the checkpoint that a hook's briefing showed, and when."""

    revision: str
    time: float


class ConversationFile:
    """The file that holds one conversation's state. Without an id, nothing is remembered.

    With `is_hurried` it does not wait for its lock, which a server that has stopped answering may hold.
    """

    def __init__(self, state: Path, id: str, *, file_name: str = "", is_hurried: bool = False) -> None:
        self._wait = 0 if is_hurried else _WAIT_SECONDS
        name = file_name or hashlib.sha256(id.encode(errors="replace")).hexdigest()[:24]
        self._path = state / "conversations" / f"{name}.json"
        self.is_known = bool(id or file_name)

    def read(self) -> ConversationState:
        """Read the state without a lock. A missing or faulty file gives a new state."""
        with suppress(OSError, ValueError, TypeError):
            return ConversationState.from_json(self._path.read_bytes())
        return ConversationState()

    @contextmanager
    def changing(self) -> Iterator[ConversationState]:
        """Yield the state, and save it if the block has changed it and has not raised.

        The file is locked meanwhile, since a client runs the plugin's hook and the project's side by side.
        """
        if not self.is_known:
            yield ConversationState()
            return
        from filelock import FileLock

        with ExitStack() as held:
            with suppress(OSError):  # A briefing twice is better than none.
                files.make_private_folder(self._path.parent.parent)
                held.enter_context(FileLock(self._path.with_suffix(".lock"), timeout=self._wait))
            current = self.read()
            before = current.to_json()
            yield current
            after = current.to_json()
            if after != before:
                with suppress(OSError):
                    files.write(self._path, after.encode(), durable=False)
                    if before == ConversationState().to_json():
                        self._delete_old_files()

    def _delete_old_files(self) -> None:
        """Delete the files of conversations that have been idle for 30 days."""
        oldest = self._path.stat().st_mtime - _KEPT_SECONDS
        for path in self._path.parent.iterdir():
            if path.stat().st_mtime < oldest:
                files.discard(path)


def erase(state: Path, paths: set[str]) -> None:
    """Take the paths of a purged memory out of the state of every conversation."""
    purged = {DeliveryKey(path) for path in paths}
    for file in (state / "conversations").glob("*.json"):
        with ConversationFile(state, "", file_name=file.stem).changing() as current:
            current.has_purged |= not purged.isdisjoint(current.seen)
            current.seen = {key: version for key, version in current.seen.items() if key not in purged}
            current.delivered = {key for key in current.delivered if key.without_check not in purged}
            current.pointed -= purged
            current.task = {key: rank for key, rank in current.task.items() if key not in purged}


def note_briefing(state: Path, briefed: Briefed) -> None:
    """Record which checkpoint a hook has just shown in this checkout."""
    with suppress(OSError):
        files.make_private_folder(state)
        files.write(state / "briefed.json", json.dumps(briefed).encode(), durable=False)


def last_briefing(state: Path) -> Briefed | None:
    """Return the checkpoint that a hook last showed in this checkout."""
    with suppress(OSError, ValueError, TypeError):
        revision, time = json.loads((state / "briefed.json").read_bytes())
        return Briefed(str(revision), float(time))
    return None
