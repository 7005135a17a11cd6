"""Small changes to a client's JSON settings. Text that cannot be read raises ValueError."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from okf.format import jsonc, meta


def value_at(text: str, path: Sequence[str]) -> Any:
    value = jsonc.load(jsonc.or_empty_object(text))
    for step in path:
        value = meta.mapping(value).get(step)
    return value


def started(text: str, boilerplate: Mapping[str, Any]) -> str:
    """A new file begins with what the client requires of it."""
    if text.strip():
        return text
    text = jsonc.or_empty_object(text)
    for name, value in boilerplate.items():
        text = jsonc.put(text, [name], value)
    return text


def tidied(before: str, after: str, boilerplate: Mapping[str, Any] | None = None) -> str:
    """After a removal: nothing, so that the file goes, if no more is left than a new one would have."""
    is_bare = "".join(after.split()) == "".join(started("", boilerplate or {}).split())
    return "" if after != before and is_bare else after


@dataclass(frozen=True)
class ListItem:
    file: str
    path: tuple[str, ...]  # of the list
    item: str

    @property
    def name(self) -> str:
        return f"{'.'.join(self.path)}: {self.item}"

    def is_in(self, text: str) -> bool:
        return self.item in meta.listed(value_at(text, self.path))

    def added(self, text: str) -> str:
        items = meta.listed(value_at(text, self.path))
        if self.item in items:
            return text
        return jsonc.put(jsonc.or_empty_object(text), [*self.path, len(items)], self.item)

    def removed(self, text: str) -> str:
        items = meta.listed(value_at(text, self.path))
        if self.item not in items:
            return text
        return tidied(text, jsonc.remove(text, [*self.path, items.index(self.item)]))
