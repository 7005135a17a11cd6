"""The symbols of a file, remembered by its content: parsing takes many times longer than a search."""

import json
from functools import lru_cache
from pathlib import PurePosixPath

from okf.anchors import code, symbols
from okf.anchors.outline import Outline, Symbol, Unreadable, digest
from okf.debug import suppress
from okf.store import files, places

VERSION = 2  # Raise it when `format/symbols` gives other results.
MAX_SIZE = 2 * 2**20  # characters


@lru_cache(maxsize=512)
def of_file(file: code.File) -> Outline:
    """Raises `Unreadable`."""
    if file.size > 4 * MAX_SIZE:
        raise Unreadable("it is too large for symbols")
    return of_text(file.full, code.text(file))


def of_text(path: str, text: str | None, *, only: str = "") -> Outline:
    """Raises `Unreadable`. It is quicker if `only` one symbol is wanted."""
    if text is None or len(text) > MAX_SIZE:
        raise Unreadable("it is not text, or too large for symbols")
    suffix = PurePosixPath(path).suffix.lower()
    saved = (
        places.cache_folder(None)
        / f"symbols-{VERSION}"
        / f"{digest(' '.join([suffix, only, text])).removeprefix('sha256:')}.json"
    )
    with suppress(OSError, ValueError, TypeError, AttributeError):
        named, unparsed = json.loads(saved.read_bytes())
        return Outline({name: Symbol(*values) for name, values in named.items()}, unparsed)
    outline = symbols.outline(path, text, only)
    with suppress(OSError):
        files.make_private_folder(saved.parent)
        files.write(saved, json.dumps(outline).encode(), durable=False)
    return outline
