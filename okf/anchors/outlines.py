"""Cache the outline of a file by its content, since parsing takes many times longer than a search."""

from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any

from okf.anchors import code, symbols
from okf.anchors.outline import Outline, Symbol, Unreadable, digest
from okf.store import files, places

VERSION = 2  # Raise this when a parser's results change, so that no cached outline is used.
MAX_SIZE = 2 * 2**20  # characters


@lru_cache(maxsize=512)
def of_file(file: code.File) -> Outline:
    """Return the outline of one of the project's files. Raise `Unreadable` if it cannot be parsed."""
    if file.size > 4 * MAX_SIZE:
        raise Unreadable("it is too large for symbols")
    return of_text(file.full, code.text(file))


def of_text(path: str, text: str | None, *, only: str = "") -> Outline:
    """Return the outline of a text, whose format is told by `path`. Raise `Unreadable` if it cannot be parsed.

    Naming the `only` symbol that is wanted makes the parse quicker.
    """
    if text is None or len(text) > MAX_SIZE:
        raise Unreadable("it is not text, or too large for symbols")
    suffix = PurePosixPath(path).suffix.lower()
    name = digest(" ".join([suffix, only, text])).removeprefix("sha256:")
    cache_file = places.cache_folder(None) / f"symbols-{VERSION}" / f"{name}.json"
    outline = files.load_cache(cache_file, _outline_from_json)
    if outline is None:
        outline = symbols.outline(path, text, only)
        files.save_cache(cache_file, outline)
    return outline


def _outline_from_json(saved: Any) -> Outline:
    named, unparsed = saved
    return Outline({name: Symbol(*values) for name, values in named.items()}, unparsed)
