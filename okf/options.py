"""Keyword arguments that several of the vault's methods share."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Any, TypedDict

from okf.errors import InvalidInput, suggest

Names = str | Sequence[str] | None

STORED_AS = {"importance": "x-okf-importance", "entities": "x-okf-entities"}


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
    about: Names  # files or folders of the project
    entity: Names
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
    importance: int | None
    entities: Sequence[str] | None


class Details(Fields, total=False):
    """What can be stored with the content. Other memories are named `key` or `namespace:key`."""

    namespace: str | None
    fields: Mapping[str, Any] | None  # any other frontmatter; None removes a key
    generated_by: str | None
    about: Sequence[str | os.PathLike[str]] | None  # files of the project
    links: Sequence[str | Mapping[str, Any]] | None  # names, or {to, type, strength}
    supersedes: Names
    derived_from: Names  # memories to cite in `sources`
    attachments: Sequence[str | os.PathLike[str] | Mapping[str, Any]] | None  # or {path|data|base64, name, caption}


def field_changes(options: Mapping[str, Any], allowed: Iterable[str]) -> dict[str, Any]:
    """The frontmatter among a call's options."""
    for name in options.keys() - allowed:
        hint = suggest(name, allowed) or " Pass other frontmatter keys in `fields`."
        raise InvalidInput(f"Unknown argument {name!r}.{hint}")
    if not isinstance(others := options.get("fields"), Mapping | None):
        raise InvalidInput("`fields` is a dict of frontmatter keys and values.")
    named = {name: value for name, value in options.items() if name in Fields.__annotations__ and value is not None}
    return {STORED_AS.get(name, name): value for name, value in named.items()} | dict(others or {})


def several(value: Any) -> list[Any]:
    """A sequence as a list, and a lone value as a list of one."""
    return list(value) if isinstance(value, list | tuple | set) else [value] if value else []


def replacements(replace: Mapping[str, str] | Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    pairs = list(replace.items() if isinstance(replace, Mapping) else replace)
    for pair in pairs:
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and all(isinstance(t, str) for t in pair)):
            raise InvalidInput("`replace` is a dict of old text to new text, or a list of (old, new) pairs.")
    return pairs
