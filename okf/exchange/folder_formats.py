"""Import folders of Markdown: OKF bundles, mcp-memory's, and those of any other tool."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any
from urllib.parse import unquote

from okf import call
from okf.errors import InvalidInput
from okf.exchange.sources import FolderImporter, Step, is_reserved, note_fields
from okf.format import content, dates, links, markdown, meta, models, project_documents, schema, validation
from okf.format.document import Document
from okf.format.meta import Fields
from okf.format.text import fold_name, unix_lines
from okf.store.keys import portable_ref

# Making the frontmatter that other tools write valid, without losing any of its values.

_ORIGINAL = "x-okf-original-"  # before the name of a field whose value OKF does not allow
# In order of preference, and without case or punctuation.
_DATES = (
    *("updated", "modified", "updatedat", "modifiedat", "lastupdated", "lastmodified", "lastmod"),
    *("dateupdated", "datemodified", "date", "created", "createdat", "datecreated"),
)


def split_tags(document: Document) -> Document:
    tags = document.fields.get("tags")
    if document.damage or not isinstance(tags, str) or not ("," in tags or " #" in tags):
        return document
    names = (name.strip() for name in tags.replace(" #", ",#").split(","))
    return document.with_fields({"tags": [meta.bare_tag(name) for name in names if name]})


def reshape(document: Document) -> Document:
    """Values whose meaning is clear, although their shape is not OKF's."""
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
    return document if document.damage else document.with_fields(changes)


def set_aside(document: Document, *, is_lenient: bool = False) -> Document:
    names = [] if document.damage else validation.invalid_fields(document.fields, is_lenient=is_lenient)
    changes: dict[str, Any] = {}
    for name in names:
        changes |= {name: None, _ORIGINAL + name: document.fields[name]}
    return document.with_fields(changes)


def own_date(fields: Fields) -> dict[str, Any]:
    """The field that dates a note by what another tool recorded. Empty if it has okf's date, or none."""
    if meta.updated(fields):
        return {}
    stated = {**meta.mapping(fields.get("metadata")), **fields}
    values = {re.sub(r"[\W_]", "", str(name)).lower(): value for name, value in stated.items()}
    for value in (values.get(name) for name in _DATES):
        moments = dates.readings(value)
        if len(moments) == 1:
            generated = {"by": "process:okf-import", **meta.mapping(fields.get("generated"))}
            return {"generated": generated | {"at": meta.format_time(moments[0])}}
        if moments:
            call.warn(f"A note's date {value!r} was not used: it {dates.why_refused(value)}.")
    return {}


def _dated(document: Document) -> Document:
    return document if document.damage else document.with_fields(own_date(document.fields))


def _named(document: Document) -> Document:
    """Claude Code's notes and skills have a `name`."""
    name = meta.text(document.fields.get("name"))
    if document.damage or not name or not meta.is_absent(document.fields.get("title")):
        return document
    return document.with_fields({"title": name})


NAME = Step("title taken from name", _named)
DATE = Step("dated by its own date", _dated)
RESHAPE = Step("sources, type or stale_after given OKF's shape", reshape)
SET_ASIDE = Step(f"values that OKF does not allow kept under {_ORIGINAL}*", set_aside)
MENDING_STEPS = [Step("tags split at commas", split_tags), NAME, RESHAPE, SET_ASIDE, DATE]


# What Obsidian, Logseq, Basic Memory, zk, Claude Code and Cursor mean, put into the fields that okf reads.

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


def convention_steps(path: str, linked_path: Callable[[str, str], str | None]) -> list[Step]:
    return [
        Step("frontmatter written again as valid YAML", _valid_yaml),
        _setting("fields taken from a second block of frontmatter", _second_block),
        _setting("fields taken from Logseq's page name and properties", partial(_logseq, path)),
        NAME,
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


# An OKF bundle.

_ABOUT_THE_BUNDLE = ("readme.md", "agents.md", "contributing.md", "skill.md", "license.md", "changelog.md")


class BundleImporter(FolderImporter):
    @staticmethod
    def detect(documents: Mapping[str, Document]) -> bool:
        if _version(documents):
            return True
        notes = note_fields({path: one for path, one in documents.items() if not _is_about_bundle(path, one)})
        # Basic Memory's notes have a type too, and a permalink tells them apart.
        return bool(notes) and all(fields.get("type") and "permalink" not in fields for fields in notes)

    @cached_property
    def _is_lenient(self) -> bool:
        return validation.is_lenient(self.documents.get("index.md"))

    def reason_to_skip(self, path: str) -> str | None:
        document = self.documents.get(path)
        if self._is_lenient and document and not is_reserved(path) and validation.is_no_concept(document):
            return "it has no type, so OKF 0.3 takes it for no concept"
        return None

    def is_listing(self, path: str, document: Document) -> bool:
        return path.endswith(("index.md", "log.md")) and validation.is_listing(path, document)

    def steps(self, path: str) -> list[Step]:
        """In a bundle that says that it is OKF, a tag with a comma is one tag."""
        if not _version(self.documents):
            return MENDING_STEPS
        return [
            RESHAPE,
            SET_ASIDE._replace(apply=partial(set_aside, is_lenient=self._is_lenient)),
            DATE,
        ]


def _version(documents: Mapping[str, Document]) -> str:
    return meta.text(documents["index.md"].fields.get("okf_version")) if "index.md" in documents else ""


def _is_about_bundle(path: str, document: Document) -> bool:
    return posixpath.basename(path).lower() in _ABOUT_THE_BUNDLE and validation.is_no_concept(document)


# Any folder of Markdown files, such as an Obsidian vault.


class MarkdownImporter(FolderImporter):
    @staticmethod
    def detect(documents: Mapping[str, Document]) -> bool:
        return True

    def reason_to_skip(self, path: str) -> str | None:
        if path.startswith(("logseq/bak/", "logseq/version-files/")):
            return "a backup of Logseq's"
        if path == "MEMORY.md" and len(self.documents) > 1 and _is_only_links(self.documents[path]):
            return "a listing of the other notes"
        if path in self.documents or _file_name(path) in self._linked_names:
            return None
        return "no note links to it"

    def steps(self, path: str) -> list[Step]:
        return [*convention_steps(path, self._linked_path), *MENDING_STEPS]

    def _linked_path(self, source: str, name: str) -> str | None:
        """For a wikilink: a relative link to the one note that has this title or file name."""
        paths = self._by_name.get(fold_name(name.strip()), set())
        return links.relative(f"/{source}", f"/{min(paths)}") if len(paths) == 1 else None

    @cached_property
    def _by_name(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for path, document in self.documents.items():
            stem = posixpath.splitext(path)[0]
            written = (meta.text(document.fields.get(name)) for name in ("title", "permalink"))
            for name in (stem, posixpath.basename(stem), *written):
                found[fold_name(name)].add(path)
        return found

    @cached_property
    def _linked_names(self) -> set[str]:
        names = set()
        for document in self.documents.values():
            for link in links.in_body(document.body):
                # Only the name counts, so any source will do.
                names.add(_file_name(links.locate("a/b", link.target.strip())))
        return names


def _is_only_links(document: Document) -> bool:
    return all("](" in line or line.startswith("#") for line in document.body.split("\n") if line.strip())


def _file_name(path: str) -> str:
    return fold_name(posixpath.basename(path))


# An mcp-memory store, whose notes name their own key and namespace.

_JSON_BLOCK = re.compile(r"^```json\n(.*)\n```\s*\Z", re.DOTALL | re.MULTILINE)


class McpMemoryImporter(FolderImporter):
    @staticmethod
    def detect(documents: Mapping[str, Document]) -> bool:
        notes = note_fields(documents)
        keyed = [fields for fields in notes if "key" in fields and "namespace" in fields]
        return len(keyed) > len(notes) / 2

    def reason_to_skip(self, path: str) -> str | None:
        document = self.documents.get(path)
        is_memory = document is not None and "key" in document.fields
        return "a generated listing" if is_reserved(path) and not is_memory else None

    def path_of(self, path: str, document: Document) -> str:
        namespace = self.namespace or meta.text(document.fields.get("namespace")) or None
        try:
            return portable_ref(meta.text(document.fields.get("key")), namespace).path
        except InvalidInput:
            return path

    def steps(self, path: str) -> list[Step]:
        return [
            Step("key, namespace and content type moved out of its fields", self._adapt),
            Step("authors, status or sources given a valid form", _mend),
            *MENDING_STEPS,
        ]

    def _adapt(self, document: Document) -> Document:
        changes: dict[str, str | None] = {"key": None, "namespace": None, "content_type": None}
        block = _JSON_BLOCK.search(document.body) if document.fields.get("content_type") == "json" else None
        if block:
            document = document.with_body(content.to_body(content.from_json(block[1])))
            changes[schema.CONTENT] = "json"
        return document.with_fields(changes)


def _mend(document: Document) -> Document:
    mended = models.mend_fields(document.fields).value
    changes = {name: value for name, value in mended.items() if value != document.fields[name]}
    return document if document.damage else document.with_fields(changes)


# By the name that `--format` gives it. The first that detects a folder takes it.
FOLDER_IMPORTERS: dict[str, type[FolderImporter]] = {
    "mcp-memory": McpMemoryImporter,
    "okf": BundleImporter,
    "markdown": MarkdownImporter,
}
