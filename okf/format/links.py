"""Find the links in a memory, and the files that they lead to.

Paths are relative to the vault, so their first part is the namespace: `default/db/engine.md`.
"""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

from okf.debug import suppress
from okf.format import markdown, meta, schema
from okf.format.meta import Fields
from okf.format.text import fold_name, lazy_pattern

_LINK = lazy_pattern(
    # [[target#heading|label]], but not a nested list of JSON
    r"\[\[(?!\")(?P<wiki>[^\[\]|#\n\\]++)(?:\\?[|#][^\[\]\n]*+)?\]\]"
    # [label](target "title"), or [label](<target>)
    r"|(?<!\\)\]\(\s*+(?:<(?P<angled>[^<>\n]++)>|(?P<plain>(?:[^\s()]|\([^\s()]*+\))++))"
    r"(?:\s++(?:\"[^\"\n]*+\"|'[^'\n]*+'))?\s*+\)"
    # [name]: target, or <target>, which may be on the next line
    r"|^ {0,3}\[(?!\^)[^\[\]\n]++\]:[ \t]*+(?:\r?\n[ \t]*+)?(?:<(?P<enclosed>[^<>\n]++)>|(?P<defined>[^\s<>]++))"
    r"(?=[ \t]*+(?:[\"'(]|\r?$))",
    re.MULTILINE,
)
_CODE_SPAN = lazy_pattern(r"(?<![`\\])(`{1,3})(?!`)(?:[^`\n]|\n(?!\r?\n)|(?!\1(?!`))`++){1,2000}+\1")
_EXTERNAL = lazy_pattern(r"[A-Za-z][\w+.-]*:|//|#")


class Link(NamedTuple):
    """A link's target as written, and the target's span in the body."""

    target: str
    start: int
    end: int
    wiki: bool

    @property
    def kind(self) -> str:
        return "wiki" if self.wiki else "link"


def without_code(body: str) -> str:
    """Blank out code, and keep every offset."""
    code = markdown.code_lines(body)
    if code:
        lines = body.split("\n")
        for block in code:
            lines[block.start : block.stop] = [" " * len(line) for line in lines[block.start : block.stop]]
        body = "\n".join(lines)
    return _CODE_SPAN.sub(lambda span: " " * len(span[0]), body)


def in_body(body: str) -> list[Link]:
    """List the local Markdown links and wikilinks in a body, except those in code."""
    # Finding the code is the slow part, and most bodies have no link at all.
    if "]" not in body or not any(even_in_code(body)):
        return []
    return list(even_in_code(without_code(body)))


def even_in_code(text: str) -> Iterator[Link]:
    """Yield the local Markdown links and wikilinks in a text, those in code too. This is far quicker than `in_body`."""
    for match in _LINK.finditer(text):
        group = match.lastgroup or 0
        if group == "wiki" or not _EXTERNAL.match(match[group]):
            yield Link(match[group], *match.span(group), wiki=group == "wiki")


def fragment(body: str, link: Link) -> str:
    """Return the heading or block that a link points to in its target, or ""."""
    if not link.wiki:
        return unquote(link.target.partition("#")[2])
    rest = body[link.end : body.find("]]", link.end)]
    return rest.partition("|")[0].removesuffix("\\").rpartition("#")[2] if rest.startswith("#") else ""


def paths_in_fields(fields: Fields) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Yield each frontmatter value that names a local file, after the keys and indexes that lead to it."""
    for place, value in _path_values(fields):
        target = meta.text(value)
        is_prose = " " in target and not target.endswith(".md")  # A source may describe a scope in words.
        if target and not is_prose and not target.startswith("[[") and not _EXTERNAL.match(target):
            yield place, target


def wikilinks_in_fields(fields: Fields) -> Iterator[tuple[str, int | None, Link]]:
    """Yield the wikilinks in Obsidian's properties, such as `up: "[[parent]]"`.

    Each comes with its field's name, and with its index if the field is a list.
    """
    for name, value in fields.items():
        for place, item in enumerate(value) if isinstance(value, list) else [(None, value)]:
            if isinstance(item, str) and item.startswith("[[") and item.endswith("]]"):
                yield from ((name, place, link) for link in even_in_code(item) if link.wiki)


def _path_values(fields: Fields) -> Iterator[tuple[tuple[str | int, ...], object]]:
    """Yield the place and the raw value of each field or entry for which the schema has a `path_key`."""
    for name, field in schema.FIELDS.items():
        if field.path_key is None or name not in fields:
            continue
        if field.path_key == schema.ITSELF:
            yield (name,), fields[name]
        elif field.identity is None:
            yield (name, field.path_key), meta.mapping(fields[name]).get(field.path_key)
        else:
            for number, entry in enumerate(meta.listed(fields[name])):
                yield (name, number, field.path_key), meta.mapping(entry).get(field.path_key)


def locate(source: str, target: str) -> str:
    """Return the path that a link in `source` names. It starts with `../` if it leaves the vault."""
    name = unquote(re.split(r"[#?]", target, maxsplit=1)[0])
    base = source.partition("/")[0] if name.startswith("/") else posixpath.dirname(source)
    return posixpath.normpath(f"{base}/{name}")


def resolve(source: str, target: str) -> str | None:
    """Return the path that a link in `source` names, or None if it is not inside the vault."""
    path = locate(source, target)
    return None if path.partition("/")[0] in ("..", ".") else path


def candidates(source: str, target: str) -> list[str]:
    """List the paths that a path field may name: from the file's folder, and then from the namespace's root."""
    paths = (resolve(source, target), resolve(source, "/" + target))
    return [path for path in dict.fromkeys(paths) if path]


def names_memory(source: str, target: str) -> bool:
    """Tell whether a link in `source` leads to a path that a memory could have."""
    path = resolve(source, target) or ""
    return path.endswith(".md") and posixpath.basename(path) not in ("index.md", "log.md")


def relative(source: str, path: str) -> str:
    """Build a link from one file to another, which also works on a git host and in Obsidian."""
    here = source.split("/")[:-1]
    there = path.split("/")
    shared = len(posixpath.commonprefix([here, there[:-1]]))
    name = "/".join([".."] * (len(here) - shared) + there[shared:])
    # Only ASCII punctuation is encoded, so that names in other scripts stay readable.
    return re.sub(r"[ -,:-@\[-^`{-}]", lambda found: f"%{ord(found[0]):02X}", name)


# Wikilinks

# Obsidian also links by alias, Basic Memory by title and permalink, and Claude Code by name.
NAMING_FIELDS = ("title", "aliases", "permalink", "name")


def note_titles(fields: meta.Fields) -> frozenset[str]:
    """List the names that a note has beside that of its file, in lower case."""
    return frozenset(fold_name(name) for field in NAMING_FIELDS for name in meta.texts(fields.get(field)))


def wikilink_file_name(target: str) -> str:
    """Return the name of the Markdown file that `[[target]]` stands for."""
    return target.strip().removesuffix(".md") + ".md"


def last_name(path: str) -> str:
    """Return the last part of a path or a target without `.md`, which is what `[[name]]` would call it."""
    return posixpath.basename(path.strip()).removesuffix(".md")


def resolve_wikilink(
    source: str,
    name: str,
    *,
    exact: Callable[[str], str | None],
    loose: Callable[[str], Iterable[str]],
    folder_first: bool = False,
) -> str | None:
    """Return the file that a wikilink in `source` means: one at just that path, or else the nearest loose match.

    `exact` gives the file at a path, if there is one. `loose` gives the files whose paths end in a name, whatever its
    case, as in Obsidian. A path is tried from the namespace's root, the source's folder and the vault's root.
    `folder_first` swaps the first two.
    """
    namespace = _namespace(source)
    from_namespace = f"{namespace}/{name}"
    from_folder = posixpath.join(posixpath.dirname(source), name)
    near = (from_folder, from_namespace) if folder_first else (from_namespace, from_folder)
    for path in (*near, name):
        found = exact(path)
        if found:
            return found

    def distance(path: str) -> tuple[bool, int, str]:
        return _namespace(path) != namespace, len(path), path

    return min(loose(name), key=distance, default=None)


def _namespace(path: str) -> str:
    return path.partition("/")[0]


# The graph's edges that a memory states, before it is known which targets exist

DEFAULT_TYPE = "related_to"
DEFAULT_STRENGTH = 0.7
MENTION = "links_to"
MENTION_STRENGTH = 0.5


class StatedLink(NamedTuple):
    """An edge as a memory states it.

    `kind` is `link`, `wiki` or `field`. For an entry of the links list, it is `typed` or `weight`.
    """

    target: str
    kind: str
    type: str
    strength: float


def stated_links(fields: Fields, body: str) -> list[StatedLink]:
    """List all the edges that a memory states. Explicit ones come last, so that they can re-weight an implied one."""
    found = [StatedLink(link.target, link.kind, MENTION, MENTION_STRENGTH) for link in in_body(body)]
    in_fields = (link for _, _, link in wikilinks_in_fields(fields))
    found += [StatedLink(link.target, link.kind, MENTION, MENTION_STRENGTH) for link in in_fields]
    for place, target in paths_in_fields(fields):
        edge = schema.of(str(place[0])).edge
        if edge:
            found.append(StatedLink(target, "field", *edge))
    for link in meta.mappings(fields.get(schema.LINKS)):
        target = meta.text(link.get("to"))
        if target:
            kind = "weight" if link.get(schema.IMPLIED) else "typed"
            found.append(StatedLink(target, kind, link_type(link), _strength(link.get("strength"))))
    return list(dict.fromkeys(found))


def link_type(link: dict[str, Any]) -> str:
    return meta.text(link.get("type")) or DEFAULT_TYPE


def _strength(value: Any) -> float:
    """Read a link's strength, and fall back on the default unless it is a number from 0 to 1."""
    with suppress(TypeError, ValueError):
        if 0 <= float(value) <= 1:
            return float(value)
    return DEFAULT_STRENGTH
