"""Keyword arguments that several of the vault's methods share."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, TypedDict

from okf.errors import InvalidInput, suggest

Names = str | Sequence[str] | None


class Filters(TypedDict, total=False):
    """What `search` and `list` narrow by. A list matches any of its values."""

    namespace: Names  # names or glob patterns
    tags: Names
    all_tags: bool
    type: Names
    status: Names
    trust: Names
    stale: bool | None
    prefix: str | None  # of the key
    since: str | date | None  # by `generated.at`, else the file's time; both ends are included
    until: str | date | None
    fields: Mapping[str, Any] | None  # any frontmatter; a dotted name reaches inside
    include_deprecated: bool


class Fields(TypedDict, total=False):
    """The frontmatter that `put` and `edit` take by name. None leaves a field alone; "" or [] removes it."""

    type: str | None
    title: str | None
    description: str | None
    resource: str | None
    tags: Sequence[str] | None
    status: str | None
    stale_after: str | date | None
    sources: Sequence[Mapping[str, Any]] | None
    usage_window: Mapping[str, Any] | None
    verified: Sequence[Mapping[str, Any]] | Mapping[str, Any] | None
    runtime: str | None
    parameters: Sequence[Mapping[str, Any]] | None
    computation: str | None
    executor: Mapping[str, Any] | None
    attester: Mapping[str, Any] | None


def field_changes(named: Mapping[str, Any], others: Mapping[str, Any] | None) -> dict[str, Any]:
    """Join fields given by name with those given as a mapping, where None removes a key."""
    for name in named.keys() - Fields.__annotations__.keys():
        hint = suggest(name, Fields.__annotations__) or " Pass other frontmatter keys in `fields`."
        raise InvalidInput(f"Unknown argument {name!r}.{hint}")
    if not isinstance(others, Mapping | None):
        raise InvalidInput("`fields` is a dict of frontmatter keys and values.")
    return {**{name: value for name, value in named.items() if value is not None}, **(others or {})}


def replacements(replace: Mapping[str, str] | Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    pairs = list(replace.items() if isinstance(replace, Mapping) else replace)
    for pair in pairs:
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and all(isinstance(t, str) for t in pair)):
            raise InvalidInput("`replace` is a dict of old text to new text, or a list of (old, new) pairs.")
    return pairs
