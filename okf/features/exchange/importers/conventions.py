"""What Obsidian, Logseq, Basic Memory, zk, Claude Code and Cursor mean, put into the fields that okf reads."""

import posixpath
import re
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import unquote

from okf import call
from okf.features.exchange.importers import mending
from okf.features.exchange.importers.base import Step
from okf.format import links, markdown, meta, project_documents, schema
from okf.format.document import Document
from okf.format.text import unix_lines

# Not a heading, an issue's number, a colour or a link's fragment.
_INLINE_TAG = re.compile(r"(?<!\S)#(?!(?=\w*\d)[0-9a-fA-F]{3,8}\b|[fF]{3,8}\b)(?=[\w/-]*[^\W\d])(\w[\w/-]*)")
# A spreadsheet's errors, and a preprocessor's directives. Those that are also likely tags need their syntax.
_NO_TAG = re.compile(
    r"#(?:DIV/0|N/A|REF|NAME|NULL|NUM|VALUE|GETTING_DATA|(?:SPILL|CALC|FIELD|ERROR)!"
    r"|include|define|undef|if|ifn?def|elif|else|endif|pragma|endregion|import(?= *<))(?![\w/-])"
)
_PROPERTY = re.compile(r"(?:- )?(title|tags|alias|type):: +(.+)")
_RELATION = re.compile(r"(?m)^[ \t]*[-*] +([a-z]+(?:_[a-z]+)*) +\[\[([^\[\]|#\n]+)\]\][ \t]*+(?:\(.*\))?[ \t]*+$")
_MOST_TAGS = 50


def steps(path: str, linked_path: Callable[[str, str], str | None]) -> list[Step]:
    return [
        Step("frontmatter written again as valid YAML", _valid_yaml),
        _setting("fields taken from a second block of frontmatter", _second_block),
        _setting("fields taken from Logseq's page name and properties", partial(_logseq, path)),
        mending.NAME,
        _setting("title taken from the first heading", _title),
        _setting("type taken from metadata.type", _type),
        _setting("tags taken from keywords, tag or #words", _tags),
        _setting("path patterns made anchors", _anchors),
        _setting("relations made typed links", partial(_relations, partial(linked_path, path))),
    ]


def _setting(description: str, changes: Callable[[Document], dict[str, Any]]) -> Step:
    return Step(description, lambda document: document if document.damage else document.with_fields(changes(document)))


def _valid_yaml(document: Document) -> Document:
    """People write `title: Fix: this`, and Cursor `globs: *.ts`. Each key is read by itself, and the text is kept."""
    if not document.damage or not document.opening or document.conflict:
        return document
    rewritten = Document.new(
        document.fields | {"x-okf-original-frontmatter": unix_lines(document.header)}, document.body
    )
    return document if rewritten.damage else rewritten


def _second_block(document: Document) -> dict[str, Any]:
    """Basic Memory puts its own block before that of a note which has one."""
    inner = Document.parse(document.body.lstrip("\n").encode(errors="replace"))
    if not document.opening or inner.damage or not inner.fields:
        return {}
    call.warn("Some notes begin with a second block of frontmatter. It stays in their text, and its fields are read.")
    return {name: value for name, value in inner.fields.items() if name == "title" or name not in document.fields}


def _logseq(path: str, document: Document) -> dict[str, Any]:
    """The page `a/b` is in the file `a___b.md`, or `a%2Fb.md`, and its properties are its first lines."""
    found: dict[str, Any] = {}
    stem = posixpath.splitext(posixpath.basename(path))[0]
    if "___" in stem or re.search("%[0-9A-F]{2}", stem):
        found["title"] = unquote(stem.replace("___", "/"))
    day = meta.parse_time(stem.replace("_", "-")) if path.startswith("journals/") and len(stem) == 10 else None
    if day:  # Logseq's links call it `Mar 1st, 2024`.
        ending = "th" if 4 <= day.day <= 20 else {1: "st", 2: "nd", 3: "rd"}.get(day.day % 10, "th")
        found |= {"title": f"{day:%b} {day.day}{ending}, {day.year}", "date": f"{day:%Y-%m-%d}"}
    for line in document.body.partition("\n\n")[0].split("\n")[:20]:
        match = _PROPERTY.fullmatch(line.strip())
        if match and match[1] in ("tags", "alias"):
            names = (name.strip(" #[]") for name in match[2].split(","))
            found["tags" if match[1] == "tags" else "aliases"] = list(filter(None, names))
        elif match:
            found[match[1]] = match[2].strip(" []")
    return {name: value for name, value in found.items() if name not in document.fields}


def _title(document: Document) -> dict[str, Any]:
    text = document.body.lstrip("\n")[:2_000]
    first = next(markdown.paragraphs(text), None)
    if document.fields.get("title") or not first or not first.title or text.startswith("##"):
        return {}
    return {"title": first.title}


def _type(document: Document) -> dict[str, Any]:
    kind = meta.text(meta.mapping(document.fields.get("metadata")).get("type"))
    return {"type": kind} if kind and meta.is_absent(document.fields.get("type")) else {}


def _tags(document: Document) -> dict[str, Any]:
    fields = document.fields

    def listed(name: str) -> list[str]:
        value = fields.get(name)
        names = value.split(",") if isinstance(value, str) else meta.texts(value)
        return [meta.bare_tag(name.strip()) for name in names if name.strip()]

    prose = links.without_code(document.body) if "#" in document.body else ""
    inline = [*_INLINE_TAG.findall(_NO_TAG.sub("", prose)), *re.findall(r"(?<!\S)#\[\[([^\[\]\n]{1,100})\]\]", prose)]
    tags = {tag.casefold(): tag for tag in listed("tags")}
    known = len(tags)
    for tag in (*listed("keywords"), *listed("tag"), *inline[:_MOST_TAGS]):
        tags.setdefault(tag.casefold(), tag)
    return {"tags": list(tags.values())} if len(tags) > known else {}


def _anchors(document: Document) -> dict[str, Any]:
    patterns = project_documents.patterns(document.fields)
    if not patterns or schema.ABOUT in document.fields:
        return {}
    return {schema.ABOUT: [{"path": pattern} for pattern in patterns]}


def _relations(linked_path: Callable[[str], str | None], document: Document) -> dict[str, Any]:
    """Basic Memory's `- depends_on [[Payments]]`. In other tools such a line is only text."""
    if "permalink" not in document.fields or schema.LINKS in document.fields:
        return {}
    relations = dict.fromkeys(_RELATION.findall(links.without_code(document.body)))
    targets = ((kind, linked_path(name)) for kind, name in relations)
    typed = [{"to": to, "type": kind, "strength": links.DEFAULT_STRENGTH} for kind, to in targets if to]
    return {schema.LINKS: typed} if typed else {}
