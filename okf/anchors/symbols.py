"""The named parts of a file: definitions in code, sections in Markdown, and keys in TOML, JSON and YAML."""

import os
import re
from difflib import get_close_matches

from okf.anchors.outline import Outline, Symbol, Unreadable
from okf.anchors.treesitter import GRAMMARS

__all__ = ["Outline", "Symbol", "Unreadable", "family", "lookup", "near", "outline"]

_FORMATS = {suffix: name for name, grammar in GRAMMARS.items() for suffix in grammar.suffixes}
_FORMATS |= {".md": "markdown", ".markdown": "markdown", ".mdx": "markdown"}
_FORMATS |= {".toml": "toml", ".json": "json", ".jsonc": "json", ".yaml": "yaml", ".yml": "yaml"}


def _format(path: str) -> str | None:
    return _FORMATS.get(os.path.splitext(path)[1].lower())


def family(path: str) -> str | None:
    """Files of one family can hand a symbol to each other. None for a kind of file that has no symbols here."""
    name = _format(path)
    return GRAMMARS[name].family or name if name in GRAMMARS else name


def outline(path: str, text: str, only: str = "") -> Outline:
    """Raises `Unreadable` if the file is damaged, or its parser is not installed. With `only`, others may lack."""
    name = _format(path)
    try:
        if name in GRAMMARS:
            from okf.anchors import treesitter

            return treesitter.outline(text, name, only)
        from okf.anchors.outline import data_outline, markdown_outline

        if name == "markdown":
            return markdown_outline(text)
        if name:
            return data_outline(text, name)
    except RecursionError:
        raise Unreadable("it is nested too deeply") from None
    raise Unreadable("okf knows no symbols in such a file")


def lookup(symbols: dict[str, Symbol], given: str) -> list[str]:
    """The full names that a name as people type it may mean."""
    if given in symbols:
        return [given]
    dotted = re.sub("::|#", ".", given.removesuffix("()"))
    found = [name for name in symbols if name == dotted] or [name for name in symbols if name.endswith(f".{dotted}")]
    found = found or [name for name in symbols if _slug(name) == _slug(given) and symbols[name].is_heading]
    shortest = min(found, key=len, default="")
    if all(name.startswith(f"{shortest}.") for name in found if name != shortest):  # a class, and its constructor
        return [shortest] if found else []
    return found


def near(symbols: dict[str, Symbol], given: str) -> list[str]:
    by_last_part: dict[str, list[str]] = {}
    for name in symbols:
        by_last_part.setdefault(name.rpartition(".")[2].lower(), []).append(name)
    close = get_close_matches(given.rpartition(".")[2].lower()[:100], by_last_part, n=3)
    return [name for part in close for name in by_last_part[part]][:5]


def _slug(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())
