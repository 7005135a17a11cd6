"""Storing memories under their keys: one, or many at once."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from typing import Any

from okf import call
from okf.core import checkpoint, documents
from okf.core.change import Change, apply, write
from okf.core.context import Context
from okf.core.options import DETAILS, Options
from okf.errors import Conflict, InvalidInput, OkfError
from okf.format import ownership
from okf.store.keys import PERSONAL, Ref
from okf.types import Content, Results, Stored

_OF_THE_CALL = ("key", "content", "if_revision", "create_only")


class Put:
    """One memory to store, with its arguments checked."""

    def __init__(self, context: Context, record: Mapping[str, Any]) -> None:
        self.ref = context.own(ref_of(record))
        documents.refuse_write(context.vault, record["key"], record.get("namespace"))
        self._content: Content | None = record.get("content")
        self._if_revision: str | None = record.get("if_revision")
        self._create_only = bool(record.get("create_only"))
        details = {name: value for name, value in record.items() if name not in _OF_THE_CALL}
        self._options = Options(context, details, DETAILS)

    def store(self, change: Change) -> None:
        data = change.guard(self.ref, self._if_revision)
        if data is not None and self._create_only:
            raise Conflict(f"{self.ref} exists already. Choose another key, or update it.")
        is_checkpoint = ownership.is_checkpoint(self.ref.path)
        old = change.peek(self.ref) if is_checkpoint else None
        self._options.store(change, self.ref, self._content)
        if is_checkpoint:
            checkpoint.keep_unseen(change, self.ref, old, data, self._if_revision)

    def supersede(self, change: Change) -> None:
        self._options.supersede(change, self.ref)

    def plan(self, change: Change) -> None:
        self.store(change)
        self.supersede(change)


def ref_of(record: object) -> Ref:
    if not isinstance(record, Mapping) or "key" not in record:
        raise InvalidInput('A record is a dict such as {"key": "db/engine", "content": "We use Postgres."}.')
    return Ref.parse(record["key"], record.get("namespace"))


def put(context: Context, record: Mapping[str, Any]) -> Stored:
    wanted = Put(context, record)
    return with_similar(context, write(context, wanted.ref, wanted.plan))


def with_similar(context: Context, stored: Stored) -> Stored:
    ref = Ref(stored.namespace, stored.key)
    if stored.outcome == "created" and PERSONAL in context.store.other_holders(ref):
        call.warn(f"The vault 'personal' has {ref} too, and both now apply. To change that one, name its vault.")
    similar = context.search.similar(ref)
    return replace(stored, similar=similar)


def listed(records: Iterable[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    if isinstance(records, str | bytes | Mapping) or not isinstance(records, Iterable):
        raise InvalidInput("Give a list of records, each a dict of the arguments of `put`.")
    # Copies, since a generator may fill one dict again and again.
    return [copy(record) for record in records]


def checked(context: Context, records: Mapping[str, Mapping[str, Any]]) -> dict[str, Put]:
    """The puts of one change, by the places of their records, such as `Line 3`."""
    puts = {}
    places: dict[Ref, str] = {}
    for place, record in records.items():
        with blaming(place, record):
            puts[place] = Put(context, record)
            first = places.setdefault(puts[place].ref, place)
            if first != place:  # One change makes one version, so history would not keep the earlier text.
                raise InvalidInput(f"{first} has the same key. Keep one of them.")
    return puts


def put_many(context: Context, records: list[Mapping[str, Any]]) -> Results[Stored]:
    by_place = {f"Record {number}": record for number, record in enumerate(records, 1)}
    puts = list(checked(context, by_place).values())

    def plan(change: Change) -> None:
        change.coming.update(wanted.ref for wanted in puts)
        # Supersessions come last, since one may name a memory that a later record makes.
        for step in (Put.store, Put.supersede):
            for number, wanted in enumerate(puts, 1):
                with blaming(f"Record {number}", {"key": wanted.ref.key}):
                    told = len(change.notices)
                    step(wanted, change)
                    change.notices[told:] = [f"{wanted.ref}: {notice}" for notice in change.notices[told:]]
        _check_spellings(change, puts)

    change, _ = apply(context, plan)
    return Results(change.one_of_many(wanted.ref) for wanted in puts)


def _check_spellings(change: Change, puts: list[Put]) -> None:
    """The store would refuse a name that differs only by case too, but could not say whose it is."""
    spellings = change.store.spellings()
    for number, wanted in enumerate(puts, 1):
        if change.files.seen[wanted.ref.path] is None:
            with blaming(f"Record {number}", {"key": wanted.ref.key}):
                spellings.claim(wanted.ref.path)


@contextmanager
def blaming(place: str, record: object) -> Iterator[None]:
    """Name the record in any error."""
    try:
        yield
    except OkfError as error:
        key = record.get("key") if isinstance(record, Mapping) else None
        name = f"{place} ({key!r:.80})" if isinstance(key, str) else place
        raise type(error)(f"{name}: {error} Nothing was written.") from None
