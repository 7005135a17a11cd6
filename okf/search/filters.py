"""Turn filters into masks over the index's rows, so that they apply before the limit does."""

import os
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

import numpy as np

from okf import call
from okf.anchors import code
from okf.errors import InvalidInput, suggest
from okf.format import anchors, dates, meta, schema
from okf.format.text import nfc
from okf.search.entries import facet, namespace_facet
from okf.search.index import Index
from okf.search.table import Array
from okf.search.values import matching_namespaces
from okf.store import unmerged
from okf.store.keys import PROJECT
from okf.store.store import Store
from okf.types import Filters

# These have a value even where the file gives none.
_DEFAULTED_FIELDS = {"type": "@type", "status": "@status"}
_DAY = 86_400  # seconds


def mask(index: Index, filters: Filters, store: Store) -> Array:
    """Return a mask of the live rows that pass every filter and that the caller may see."""
    given = (name for name, value in filters.items() if value is not None and (value is not False or name == "stale"))
    if next(given, None) is None and filters.keys() <= Filters.__annotations__.keys():  # as in most searches
        current: Array = index.derived("current", lambda: _apply_filters(index, {}, store))
        passing = current.copy()
    else:
        passing = _apply_filters(index, filters, store)
    hidden = hidden_from_caller(index)
    return passing if hidden is None else passing & ~hidden


def hidden_from_caller(index: Index) -> Array | None:
    """Return a mask of other people's private memories, or None unless the caller is a server's account."""
    person = call.person()
    return index.having([facet("@private", True)]) & ~index.having([facet("@owner", person)]) if person else None


def _apply_filters(index: Index, filters: Filters, store: Store) -> Array:
    """Return a mask of the live rows that pass every filter. Raise `InvalidInput` for an unknown filter."""
    unknown = [name for name in filters if name not in Filters.__annotations__]
    if unknown:
        raise InvalidInput(f"Unknown filter {unknown[0]!r}.{suggest(unknown[0], Filters.__annotations__)}")
    passing = index.live.copy()
    for condition in (*_by_name(index, filters), *_by_fields(index, filters, store), *_by_time(index, filters, store)):
        passing &= condition
    return passing


def _by_name(index: Index, filters: Filters) -> Iterator[Array]:
    """Yield a mask for each filter on the namespace or the key."""
    patterns = _names(filters, "namespace")
    if patterns:
        yield index.having(
            namespace_facet(name) for pattern in patterns for name in matching_namespaces(pattern, index.namespaces)
        )
    prefixes = tuple(_names(filters, "prefix"))
    if prefixes:
        yield index.derived(("prefix", prefixes), lambda: _with_key_prefix(index.table.paths, prefixes))


def _by_fields(index: Index, filters: Filters, store: Store) -> Iterator[Array]:
    """Yield a mask for each filter on frontmatter. Deprecated memories are left out unless they are asked for."""
    tags = [meta.bare_tag(tag) for tag in _texts(filters, "tags")]
    statuses = _choices(filters, "status", meta.STATUSES)
    any_of = {
        "@tag": tags,
        "@type": _texts(filters, "type"),
        "@status": statuses,
        schema.ENTITIES: _texts(filters, "entity"),
    }
    for name, values in any_of.items():
        if values:
            yield index.having(facet(name, value) for value in values)
    tiers = _choices(filters, "trust", meta.TRUST_TIERS)
    if tiers:
        yield _with_trust(index, tiers, store)
    paths = [_in_project(store, path) for path in _texts(filters, "about")]
    if paths:
        yield _about(index, paths, store)
    if filters.get("all_tags"):
        for tag in tags:
            yield index.having([facet("@tag", tag)])

    fields = filters.get("fields") or {}
    if not isinstance(fields, Mapping):
        raise InvalidInput("`fields` is a dict of frontmatter keys and the values to match.")
    for name, wanted in fields.items():
        yield _with_field(index, str(name), wanted)

    names_a_status = bool(statuses) or "status" in fields
    if not names_a_status and not filters.get("include_deprecated"):
        yield ~index.having([facet("@status", "deprecated")])


def _with_trust(index: Index, tiers: list[str], store: Store) -> Array:
    """Return a mask of the rows in these tiers of trust. A memory from an unmerged branch counts as unverified."""
    rows = index.having(facet("@trust", tier) for tier in tiers)
    if unmerged.is_possible(store):
        for row in np.flatnonzero(index.live & ~index.having([facet("@trust", "unverified")])).tolist():
            if unmerged.has_memory(store, index.stored(row).note):
                rows[row] = "unverified" in map(str.lower, tiers)
    return rows


def _about(index: Index, paths: list[str], store: Store) -> Array:
    """Return a mask of the rows that are about these paths.

    An anchor also matches the place to which it was renamed.
    """
    rows = index.having(facet("@about", path) for path in paths)
    wanted = list(map(anchors.parse, paths))
    for row in index.select(facet("@about", ".")):
        for stored in anchors.of(index.stored(row).note.fields):
            anchor = code.after_renames(store.project, stored)
            if anchor.kind == "area":
                rows[row] |= any(anchors.covers(anchor.path, one.path) for one in wanted)
            if anchor != stored:
                rows[row] |= str(anchor) in paths or any(anchors.covers(path, anchor.path) for path in paths)
    return rows


def _by_time(index: Index, filters: Filters, store: Store) -> Iterator[Array]:
    """Yield a mask for each of the filters `stale`, `since` and `until`."""
    stale = filters.get("stale")
    if stale is not None:
        is_stale = index.table["stale_at"] <= store.clock().timestamp()
        yield is_stale if stale else ~is_stale
    since = filters.get("since")
    if since:
        yield index.table["updated"] >= _timestamp("since", since)
    until = filters.get("until")
    if until:
        # The day or the second that is named is included.
        yield index.table["updated"] < _timestamp("until", until) + (1 if dates.has_time_of_day(until) else _DAY)


def _with_field(index: Index, name: str, wanted: Any) -> Array:
    """Return a mask of the rows whose field has any of the wanted values. A dict matches nested fields."""
    if isinstance(wanted, Mapping) and wanted:
        inner = [_with_field(index, f"{name}.{key}", value) for key, value in wanted.items()]
        return np.logical_and.reduce(inner)  # type: ignore[no-any-return]
    values = list(wanted) if isinstance(wanted, list | tuple | set) else [wanted]
    if not values or any(meta.is_absent(value) or isinstance(value, Mapping | list) for value in values):
        raise InvalidInput(f"The filter on the field {name!r} needs a value, or a list of values, to match.")
    forms = [form for value in values for form in _spellings_of(value)]
    aliases = {name, schema.STORED_AS.get(name, name), _DEFAULTED_FIELDS.get(name, name)}
    matching = index.having(facet(alias, form) for alias in aliases for form in forms)
    if schema.IMPORTANCE in aliases:  # Only the column has the default importance.
        texts = {str(form) for form in forms}
        matching |= np.isin(index.table["importance"], [number for number in range(11) if str(number) in texts])
    return matching


def _texts(filters: Mapping[str, Any], name: str) -> list[str]:
    """Return a filter's value as a list of texts, or raise `InvalidInput`."""
    values = [os.fspath(item) if isinstance(item, os.PathLike) else item for item in meta.several(filters.get(name))]
    if not all(isinstance(item, str) for item in values):
        raise InvalidInput(f"The filter `{name}` is text, or a list of texts.")
    return values


def _names(filters: Filters, name: str) -> list[str]:
    """Return a filter's texts in NFC, which is the Unicode form of the index's paths."""
    return [nfc(text) for text in _texts(filters, name)]


def _choices(filters: Filters, name: str, allowed: Sequence[str]) -> list[str]:
    """Return a filter's texts, or raise `InvalidInput` if one is not among those allowed."""
    values = _texts(filters, name)
    invalid = [value for value in values if value.lower() not in allowed]
    if invalid:
        raise InvalidInput(f"Invalid {name} {invalid[0]!r}. Use one of {', '.join(allowed)}.")
    return values


def _in_project(store: Store, path: str) -> str:
    """Make a path relative to a vault's project. One outside it is an error only for the project's own vault."""
    try:
        return code.relative(store.project, path)
    except InvalidInput:
        if store.name == PROJECT:
            raise
        return path


def _spellings_of(value: Any) -> list[Any]:
    """List the ways in which a field may hold a value. A date may be written with its time or without."""
    moment = None if isinstance(value, int) else meta.parse_time(value)
    if not moment:
        return [value if isinstance(value, str | int | float) else str(value)]
    full = meta.format_time(moment)
    return [str(value), full, full.removesuffix("T00:00:00Z")]


def _timestamp(name: str, value: str | date) -> float:
    """Return the date of the filter `name` as a timestamp, or raise `InvalidInput`."""
    moment = meta.parse_time(value)
    if moment is None:
        raise InvalidInput(f"Invalid date {value!r} for {name}: it {dates.why_refused(value)}.")
    return moment.timestamp()


def _with_key_prefix(paths: list[str], prefixes: tuple[str, ...]) -> Array:
    """Return a mask of the paths whose key starts with any of the prefixes."""
    # The key lies between the namespace's slash and the suffix.
    key_end = -len(".md")
    return np.fromiter((path.startswith(prefixes, path.find("/") + 1, key_end) for path in paths), bool, len(paths))
