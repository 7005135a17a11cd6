"""Choose the parser for a file's symbols, and look a symbol up by the name that a person typed.

Symbols are definitions in code, sections in Markdown, and keys in TOML, JSON and YAML.
"""

import os
import re
from difflib import get_close_matches

from okf.anchors import treesitter
from okf.anchors.outline import Outline, Symbol, Unreadable, markdown_outline
from okf.anchors.treesitter import GRAMMARS

_FORMATS = {suffix: name for name, grammar in GRAMMARS.items() for suffix in grammar.suffixes}
_FORMATS |= {".md": "markdown", ".markdown": "markdown", ".mdx": "markdown"}
_FORMATS |= {".toml": "toml", ".json": "json", ".jsonc": "json", ".yaml": "yaml", ".yml": "yaml"}


def _format_of(path: str) -> str | None:
    """Return the language or format of a file by its suffix, or None if okf has no parser for it."""
    return _FORMATS.get(os.path.splitext(path)[1].lower())


def family(path: str) -> str | None:
    """Return a file's family of languages, such as `c` for C++, or None if it has no parser.

    A symbol is followed from one file to another only within a family.
    """
    name = _format_of(path)
    if name in GRAMMARS:
        return GRAMMARS[name].family or name
    return name


def outline(path: str, text: str, only: str = "") -> Outline:
    """Parse a file's text into its symbols. If `only` names a symbol, the others may be left out.

    Raise `Unreadable` if the file is damaged, or its parser is not installed.
    """
    name = _format_of(path)
    try:
        if name in GRAMMARS:
            return treesitter.outline(text, name, only)
        if name == "markdown":
            return markdown_outline(text)
        if name:
            from okf.anchors.data_outline import data_outline

            return data_outline(text, name)
    except RecursionError:
        raise Unreadable("it is nested too deeply") from None
    raise Unreadable("okf knows no symbols in such a file")


def tokens(path: str, text: str, name: str, *, with_annotations: bool) -> str:
    """Return the tokens of a symbol in source code, without its layout and comments, and perhaps without its types."""
    return treesitter.tokens(text, _format_of(path) or "", name, with_annotations=with_annotations)


def lookup(symbols: dict[str, Symbol], given: str) -> list[str]:
    """Return the full names that a typed name may mean, such as `Client.send` for `send()`."""
    if given in symbols:
        return [given]
    dotted = re.sub("::|#", ".", given.removesuffix("()"))
    if dotted in symbols:
        return [dotted]
    found = [name for name in symbols if name.endswith(f".{dotted}")]
    if not found:
        found = [name for name in symbols if _slug(name) == _slug(given) and symbols[name].is_heading]
    if not found:
        return []
    shortest = min(found, key=len)
    if all(name.startswith(f"{shortest}.") for name in found if name != shortest):  # a class, and its constructor
        return [shortest]
    return found


def near(symbols: dict[str, Symbol], given: str) -> list[str]:
    """Suggest up to five names whose last part resembles that of a name that was not found."""
    by_last_part: dict[str, list[str]] = {}
    for name in symbols:
        by_last_part.setdefault(name.rpartition(".")[2].lower(), []).append(name)
    close = get_close_matches(given.rpartition(".")[2].lower()[:100], by_last_part, n=3)
    return [name for part in close for name in by_last_part[part]][:5]


def _slug(heading: str) -> str:
    """Reduce a heading to its letters and digits in lower case, so that a link's fragment matches it."""
    return re.sub(r"[\W_]+", "", heading.casefold())
