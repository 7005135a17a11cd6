"""What a project had before `okf setup`, so that `--remove` leaves it, in whichever clone it is run.

The file exists only where there is something to tell apart. It names settings, and never has their values.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from okf.errors import InvalidInput
from okf.features.clients import settings
from okf.features.clients.edits import Edits
from okf.format import jsonc, meta

FILE = ".okf-setup.json"
_ABOUT = "What was here before `okf setup`, and stays after `okf setup --remove`. Commit it with the set-up."
_BOILERPLATE = ("version", "$schema")


def own_settings(edits: Edits, client: str) -> set[str] | None:
    """The names of the user's own settings for a client. None if nothing is recorded."""
    names = _section(edits, "clients").get(client)
    return None if names is None else set(meta.texts(names))


def set_own_settings(edits: Edits, client: str, names: set[str] | None) -> None:
    _set(edits, "clients", client, None if names is None else sorted(names))


def note_empty(edits: Edits, file: str) -> None:
    """Record a file that had nothing in it, or its empty lists and objects, if the edits have filled them."""
    before = edits.original(file)
    after = edits.text(file)
    noted = meta.mapping(_section(edits, "files").get(file))
    if before is None or before == after or "text" in noted:
        return
    if _is_bare(before):
        _set(edits, "files", file, {"text": before})
    elif file.endswith((".json", ".jsonc")):
        known = meta.mappings(noted.get("empty"))
        places = _empty_places(jsonc.load(before), [])
        filled = [{"path": path, "value": value} for path, value in places if settings.value_at(after, path)]
        new = [place for place in filled if place not in known]
        if new:
            _set(edits, "files", file, {"empty": known + new})


def restore_empty(edits: Edits, file: str) -> None:
    """Bring back what `note_empty` recorded, where a removal has taken it along."""
    noted = meta.mapping(_section(edits, "files").get(file))

    def with_places(text: str) -> str:
        for place in meta.mappings(noted.get("empty")):
            path = meta.texts(place.get("path"))
            if text and settings.value_at(text, path) is None:
                text = jsonc.put(text, [*path], [] if place.get("value") == [] else {})
        return text

    if noted:
        edits.change(file, with_places)
        text = noted.get("text")
        if isinstance(text, str) and _is_bare(text):
            edits.keep(file, text)
        _set(edits, "files", file, None)


def _is_bare(text: str) -> bool:
    """Whether it has nothing but empty lists and objects, and what a client requires of a new file."""
    with suppress(ValueError, RecursionError):
        return not text.strip() or all(name in _BOILERPLATE for name, _ in meta.leaves(json.loads(text)))
    return False


def _empty_places(value: Any, path: list[str]) -> Iterator[tuple[list[str], Any]]:
    if value in ([], {}):
        yield path, value
    for name, inner in meta.mapping(value).items():
        yield from _empty_places(inner, [*path, name])


def _section(edits: Edits, name: str) -> dict[str, Any]:
    try:
        return meta.mapping(settings.value_at(edits.text(FILE), [name]))
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"Cannot read {FILE}: {error}. Mend it and run this again; nothing was changed.") from None


def _set(edits: Edits, section: str, name: str, value: Any) -> None:
    """None takes the entry out. The file goes with its last entry."""

    def edit(text: str) -> str:
        if value is None:
            return settings.tidied(text, jsonc.remove(text, [section, name]), {"about": _ABOUT})
        return jsonc.put(settings.started(text, {"about": _ABOUT}), [section, name], value)

    if _section(edits, section).get(name) != value:
        edits.change(FILE, edit)
