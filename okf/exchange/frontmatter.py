"""The steps that turn the frontmatter and conventions of other tools into the fields that okf reads."""

import posixpath
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import unquote

from okf import call
from okf.format import dates, links, markdown, meta, rule_files, schema, validation
from okf.format.document import Document
from okf.format.meta import Fields
from okf.format.text import unix_lines


class Step(NamedTuple):
    """One change that an import may make to a note."""

    description: str  # for the report, if the step changes the note
    apply: Callable[[Document], Document]


def field_step(description: str, new_fields: Callable[[Document], dict[str, Any]]) -> Step:
    """Build a step that sets the fields that `new_fields` returns, and leaves a damaged note as it is."""

    def apply(document: Document) -> Document:
        return document if document.damage else document.with_fields(new_fields(document))

    return Step(description, apply)


# Making frontmatter valid, without losing any of its values

_ORIGINAL = "x-okf-original-"  # before the name of a field whose value OKF does not allow
# In order of preference, and without case or punctuation.
_DATE_FIELDS = (
    *("updated", "modified", "updatedat", "modifiedat", "lastupdated", "lastmodified", "lastmod"),
    *("dateupdated", "datemodified", "date", "created", "createdat", "datecreated"),
)


def _split_tags(document: Document) -> dict[str, Any]:
    """Return `tags` as a list, if it is one text such as `a, b` or `#a #b`."""
    tags = document.fields.get("tags")
    if not isinstance(tags, str) or not ("," in tags or " #" in tags):
        return {}
    names = (name.strip() for name in tags.replace(" #", ",#").split(","))
    return {"tags": [meta.bare_tag(name) for name in names if name]}


def _title_from_name(document: Document) -> dict[str, Any]:
    """Return a title for a note that has only a `name`, as Claude Code's notes and skills do."""
    name = meta.text(document.fields.get("name"))
    return {"title": name} if name and meta.is_absent(document.fields.get("title")) else {}


def _reshaped_fields(document: Document) -> dict[str, Any]:
    """Return `sources`, `type` and `stale_after` in OKF's shape, where they have another whose meaning is clear."""
    fields = document.fields
    changes: dict[str, Any] = {}
    sources = meta.listed(fields.get("sources"))
    if any(meta.text(source) for source in sources):
        changes["sources"] = [{"resource": meta.text(one)} if meta.text(one) else one for one in sources]
    if isinstance(fields.get("type"), list) and meta.texts(fields["type"]):
        changes |= {"type": meta.texts(fields["type"])[0], f"{_ORIGINAL}type": fields["type"]}
    stale_after = meta.parse_time(fields.get("stale_after"))
    if stale_after and not dates.iso(fields["stale_after"]):
        changes["stale_after"] = meta.format_time(stale_after)
    return changes


def set_aside_step(*, is_lenient: bool = False) -> Step:
    """Build the step that renames each field whose value OKF does not allow. OKF 0.3 is the lenient one."""

    def renamed_fields(document: Document) -> dict[str, Any]:
        changes: dict[str, Any] = {}
        for name in validation.invalid_fields(document.fields, is_lenient=is_lenient):
            changes |= {name: None, _ORIGINAL + name: document.fields[name]}
        return changes

    return field_step(f"values that OKF does not allow kept under {_ORIGINAL}*", renamed_fields)


def generated_field(fields: Fields) -> dict[str, Any]:
    """Return a `generated` field with the date that another tool recorded.

    The result is empty if the fields have okf's own date already, or no date that can be read in only one way.
    """
    if meta.updated(fields):
        return {}
    stated = {**meta.mapping(fields.get("metadata")), **fields}
    values = {re.sub(r"[\W_]", "", str(name)).lower(): value for name, value in stated.items()}
    for value in (values.get(name) for name in _DATE_FIELDS):
        moments = dates.readings(value)
        if len(moments) == 1:
            generated = {"by": "process:okf-import", **meta.mapping(fields.get("generated"))}
            return {"generated": generated | {"at": meta.format_time(moments[0])}}
        if moments:
            call.warn(f"A note's date {value!r} was not used: it {dates.why_refused(value)}.")
    return {}


TITLE_FROM_NAME = field_step("title taken from name", _title_from_name)
RESHAPE = field_step("sources, type or stale_after given OKF's shape", _reshaped_fields)
DATE = field_step("dated by its own date", lambda document: generated_field(document.fields))
MENDING_STEPS = [field_step("tags split at commas", _split_tags), TITLE_FROM_NAME, RESHAPE, set_aside_step(), DATE]


# The conventions of Obsidian, Logseq, Basic Memory, zk, Claude Code and Cursor

# Not a heading, an issue's number, a colour or a link's fragment.
_INLINE_TAG = re.compile(r"(?<!\S)#(?!(?=\w*\d)[0-9a-fA-F]{3,8}\b|[fF]{3,8}\b)(?=[\w/-]*[^\W\d])(\w[\w/-]*)")
# A spreadsheet's errors, and a preprocessor's directives. Those that are also likely tags need their syntax.
_NO_TAG = re.compile(
    r"#(?:DIV/0|N/A|REF|NAME|NULL|NUM|VALUE|GETTING_DATA|(?:SPILL|CALC|FIELD|ERROR)!"
    r"|include|define|undef|if|ifn?def|elif|else|endif|pragma|endregion|import(?= *<))(?![\w/-])"
)
_LOGSEQ_PROPERTY = re.compile(r"(?:- )?(title|tags|alias|type):: +(.+)")
_RELATION = re.compile(r"(?m)^[ \t]*[-*] +([a-z]+(?:_[a-z]+)*) +\[\[([^\[\]|#\n]+)\]\][ \t]*+(?:\(.*\))?[ \t]*+$")
_MAX_INLINE_TAGS = 50


def convention_steps(path: str, linked_path: Callable[[str, str], str | None]) -> list[Step]:
    """List the steps for a note of an unknown tool.

    `linked_path` takes the note's path and the name in a wikilink, and returns a relative link to the note of that
    name.
    """
    return [
        Step("frontmatter written again as valid YAML", _rewrite_invalid_yaml),
        field_step("fields taken from a second block of frontmatter", _fields_of_second_block),
        field_step("fields taken from Logseq's page name and properties", partial(_logseq_fields, path)),
        TITLE_FROM_NAME,
        field_step("title taken from the first heading", _title_from_heading),
        field_step("type taken from metadata.type", _type_from_metadata),
        field_step("tags taken from keywords, tag or #words", _collected_tags),
        field_step("path patterns made anchors", _anchors_from_patterns),
        field_step("relations made typed links", partial(_links_from_relations, partial(linked_path, path))),
    ]


def _rewrite_invalid_yaml(document: Document) -> Document:
    """Write frontmatter that is not valid YAML anew, from the keys that can be read one at a time.

    People write `title: Fix: this`, and Cursor writes `globs: *.ts`. The original text is kept in a field.
    """
    if not document.damage or not document.opening or document.conflict:
        return document
    rewritten = Document.new(
        document.fields | {"x-okf-original-frontmatter": unix_lines(document.header)}, document.body
    )
    return document if rewritten.damage else rewritten


def _fields_of_second_block(document: Document) -> dict[str, Any]:
    """Return the fields of a second block of frontmatter. Basic Memory puts its own block before that of a note."""
    inner = Document.parse(document.body.lstrip("\n").encode(errors="replace"))
    if not document.opening or inner.damage or not inner.fields:
        return {}
    call.warn("Some notes begin with a second block of frontmatter. It stays in their text, and its fields are read.")
    return {name: value for name, value in inner.fields.items() if name == "title" or name not in document.fields}


def _logseq_fields(path: str, document: Document) -> dict[str, Any]:
    """Return the fields that Logseq keeps in a page's file name, and in properties on its first lines.

    The page `a/b` is in the file `a___b.md`, or `a%2Fb.md`.
    """
    found: dict[str, Any] = {}
    stem = posixpath.splitext(posixpath.basename(path))[0]
    if "___" in stem or re.search("%[0-9A-F]{2}", stem):
        found["title"] = unquote(stem.replace("___", "/"))
    day = meta.parse_time(stem.replace("_", "-")) if path.startswith("journals/") and len(stem) == 10 else None
    if day:  # Logseq's links call it `Mar 1st, 2024`.
        ending = "th" if 4 <= day.day <= 20 else {1: "st", 2: "nd", 3: "rd"}.get(day.day % 10, "th")
        found |= {"title": f"{day:%b} {day.day}{ending}, {day.year}", "date": f"{day:%Y-%m-%d}"}
    for line in document.body.partition("\n\n")[0].split("\n")[:20]:
        match = _LOGSEQ_PROPERTY.fullmatch(line.strip())
        if match and match[1] in ("tags", "alias"):
            names = (name.strip(" #[]") for name in match[2].split(","))
            found["tags" if match[1] == "tags" else "aliases"] = list(filter(None, names))
        elif match:
            found[match[1]] = match[2].strip(" []")
    return {name: value for name, value in found.items() if name not in document.fields}


def _title_from_heading(document: Document) -> dict[str, Any]:
    """Return a title for a note that has none, but begins with a `#` heading or an underlined one."""
    first = next(markdown.paragraphs(document.body.lstrip("\n")[:2_000]), None)
    if document.fields.get("title") or not first or not first.title or first.markup not in ("#", "=", "-"):
        return {}
    return {"title": first.title}


def _type_from_metadata(document: Document) -> dict[str, Any]:
    """Return a type for a note that has one only under `metadata`, as Claude Code's notes do."""
    kind = meta.text(meta.mapping(document.fields.get("metadata")).get("type"))
    return {"type": kind} if kind and meta.is_absent(document.fields.get("type")) else {}


def _collected_tags(document: Document) -> dict[str, Any]:
    """Return `tags` with those added that a note has in `keywords`, in `tag`, or as #words in its text."""
    fields = document.fields

    def listed(name: str) -> list[str]:
        value = fields.get(name)
        names = value.split(",") if isinstance(value, str) else meta.texts(value)
        return [meta.bare_tag(name.strip()) for name in names if name.strip()]

    prose = links.without_code(document.body) if "#" in document.body else ""
    inline = [*_INLINE_TAG.findall(_NO_TAG.sub("", prose)), *re.findall(r"(?<!\S)#\[\[([^\[\]\n]{1,100})\]\]", prose)]
    tags = {tag.casefold(): tag for tag in listed("tags")}
    known = len(tags)
    for tag in (*listed("keywords"), *listed("tag"), *inline[:_MAX_INLINE_TAGS]):
        tags.setdefault(tag.casefold(), tag)
    return {"tags": list(tags.values())} if len(tags) > known else {}


def _anchors_from_patterns(document: Document) -> dict[str, Any]:
    """Return anchors for the globs that a rule file applies to, unless the note has anchors already."""
    patterns = rule_files.patterns(document.fields)
    if not patterns or schema.ABOUT in document.fields:
        return {}
    return {schema.ABOUT: [{"path": pattern} for pattern in patterns]}


def _links_from_relations(linked_path: Callable[[str], str | None], document: Document) -> dict[str, Any]:
    """Return typed links for Basic Memory's lines such as `- depends_on [[Payments]]`.

    In other tools such a line is only text, so the note must have Basic Memory's `permalink`.
    """
    if "permalink" not in document.fields or schema.LINKS in document.fields:
        return {}
    relations = dict.fromkeys(_RELATION.findall(links.without_code(document.body)))
    targets = ((kind, linked_path(name)) for kind, name in relations)
    typed = [{"to": to, "type": kind, "strength": links.DEFAULT_STRENGTH} for kind, to in targets if to]
    return {schema.LINKS: typed} if typed else {}
