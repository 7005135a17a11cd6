"""Three-way merge of JSON-like values. Each function takes the base's, ours and theirs, in this order.

Where the sides conflict, the version `winner` wins. So the results for the three winners differ just there.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from okf.format import meta, schema
from okf.format.yaml12 import canonical, same

VERSIONS = range(3)
BASE, OURS, THEIRS = VERSIONS

ABSENT = "\0absent"  # for a missing key, since None is a value; it is text so that `same` can compare it


def merge(versions: Sequence[Any], winner: int) -> Any:
    base, ours, theirs = versions
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return present({name: merge(values, winner) for name, values in _by_key(versions).items()})
    if same(base, ours) or same(ours, theirs):
        return theirs
    if same(base, theirs):
        return ours
    return versions[winner]


def merge_fields(versions: Sequence[Mapping[str, Any]], winner: int) -> dict[str, Any]:
    """Like `merge`, for frontmatter, in which some lists merge as sets."""
    merged = {}
    for name, values in _by_key(versions).items():
        if schema.of(name).identity is not None and all_differ(values):
            merged[name] = _merge_set(name, values, winner)
        else:
            merged[name] = merge(values, winner)
    return present(merged)


def all_differ(versions: Sequence[Any]) -> bool:
    return len(set(map(canonical, versions))) == len(versions)


def present(mapping: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in mapping.items() if value is not ABSENT}


def _by_key(versions: Sequence[Any]) -> dict[str, list[Any]]:
    """The three values of each key that a side has."""
    base, ours, theirs = map(meta.mapping, versions)
    return {name: [mapping.get(name, ABSENT) for mapping in (base, ours, theirs)] for name in ours | theirs}


def _merge_set(field: str, versions: list[Any], winner: int) -> Any:
    if any(isinstance(value, str) and "," in value for value in versions):  # One tag, or several? A person decides.
        return versions[winner]
    lists = [[] if value is ABSENT else meta.listed(value) for value in versions]

    def identity(item: Any) -> str:
        return canonical(schema.identity(field, item))

    ambiguous: set[str] = set()
    for items in lists:
        counts = Counter(map(identity, items))
        ambiguous.update(name for name, count in counts.items() if count > 1)

    def by_identity(items: list[Any]) -> dict[str, Any]:
        """Where the keys do not tell two items apart, their whole values do."""
        return {canonical(item) if identity(item) in ambiguous else identity(item): item for item in items}

    merged = merge([by_identity(items) for items in lists], winner)
    return list(merged.values()) or ABSENT
