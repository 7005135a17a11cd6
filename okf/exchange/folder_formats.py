"""Convert a folder of Markdown into the files of a vault: an OKF bundle, mcp-memory's store, or any other notes."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping
from functools import cached_property, partial
from typing import Any, ClassVar

from okf import call
from okf.debug import suppress
from okf.errors import InvalidInput, printable
from okf.exchange import frontmatter
from okf.exchange.frontmatter import MENDING_STEPS, Step, field_step
from okf.exchange.sources import NOTE_SUFFIXES, Tree
from okf.format import content, links, markdown, meta, models, schema, validation
from okf.format.document import Document
from okf.format.meta import Fields
from okf.format.relink import Relinker
from okf.format.text import fold_name, nfc
from okf.store.keys import RESERVED, check_namespace, portable, portable_ref


class FolderImporter:
    """What is special about one format. By default, each file is taken as it is and keeps its path.

    An importer need not look for secrets, invalid names or clashes with the vault: `importing` does that afterwards.
    """

    name: ClassVar[str]  # as `--format` takes it

    def __init__(self, documents: Mapping[str, Document], namespace: str | None) -> None:
        self.documents = documents  # the Markdown files, by their paths in the folder
        self.namespace = namespace  # if the user named one

    def detect(self) -> bool:
        """Tell whether the folder is in this format."""
        return True

    def reason_to_skip(self, path: str) -> str | None:
        """Return why a file of the folder is left out, or None to import it. The file need not be a note."""
        return None

    def path_of(self, path: str, document: Document) -> str:
        """Return where a note goes in the vault. `path` is the usual place, with its namespace."""
        return path

    def is_listing(self, path: str, document: Document) -> bool:
        """Tell whether a file with a reserved name, such as `index.md`, is a listing. If not, it is renamed."""
        return False

    def steps(self, path: str) -> list[Step]:
        """List the changes to make, in order, to the note at this path of the folder."""
        return []


def _is_reserved(path: str) -> bool:
    """Tell whether a file has a name that OKF keeps for listings."""
    name = posixpath.basename(path).lower()
    return name.endswith(".md") and name.removesuffix(".md") in RESERVED


def _fields_of_notes(documents: Mapping[str, Document]) -> list[Fields]:
    """List the frontmatter of each file that is not a listing."""
    return [document.fields for path, document in documents.items() if not _is_reserved(path)]


_ABOUT_THE_BUNDLE = ("readme.md", "agents.md", "contributing.md", "skill.md", "license.md", "changelog.md")


class BundleImporter(FolderImporter):
    """An OKF bundle: its index names a version of OKF, or else all of its notes have a type."""

    name = "okf"

    def detect(self) -> bool:
        if self._names_version:
            return True
        concepts = {path: one for path, one in self.documents.items() if not _is_about_bundle(path, one)}
        notes = _fields_of_notes(concepts)
        # Basic Memory's notes have a type too, and a permalink tells them apart.
        return bool(notes) and all(fields.get("type") and "permalink" not in fields for fields in notes)

    def reason_to_skip(self, path: str) -> str | None:
        document = self.documents.get(path)
        if self._is_lenient and document and not _is_reserved(path) and validation.is_no_concept(document):
            return "it has no type, so OKF 0.3 takes it for no concept"
        return None

    def is_listing(self, path: str, document: Document) -> bool:
        return path.endswith(("index.md", "log.md")) and validation.is_listing(path, document)

    def steps(self, path: str) -> list[Step]:
        if not self._names_version:
            return MENDING_STEPS
        # The fields mean what OKF says: a tag with a comma is one tag, and `name` is no title.
        return [frontmatter.RESHAPE, frontmatter.set_aside_step(is_lenient=self._is_lenient), frontmatter.DATE]

    @cached_property
    def _names_version(self) -> bool:
        """Tell whether the bundle's `index.md` has an `okf_version`."""
        index = self.documents.get("index.md")
        return index is not None and bool(meta.text(index.fields.get("okf_version")))

    @cached_property
    def _is_lenient(self) -> bool:
        """Tell whether the bundle follows OKF 0.3, which allows more than 0.2 does."""
        return validation.is_lenient(self.documents.get("index.md"))


def _is_about_bundle(path: str, document: Document) -> bool:
    """Tell whether a file is a README or its like, which needs no type."""
    return posixpath.basename(path).lower() in _ABOUT_THE_BUNDLE and validation.is_no_concept(document)


class MarkdownImporter(FolderImporter):
    """Any folder of Markdown files, such as an Obsidian vault."""

    name = "markdown"

    def reason_to_skip(self, path: str) -> str | None:
        if path.startswith(("logseq/bak/", "logseq/version-files/")):
            return "a backup of Logseq's"
        if path == "MEMORY.md" and len(self.documents) > 1 and _is_only_links(self.documents[path]):
            return "a listing of the other notes"
        if path in self.documents or _folded_file_name(path) in self._linked_file_names:
            return None
        return "no note links to it"

    def steps(self, path: str) -> list[Step]:
        return [*frontmatter.convention_steps(path, self._linked_path), *MENDING_STEPS]

    def _linked_path(self, source: str, name: str) -> str | None:
        """Return a relative link from `source` to the note that a wikilink names, if exactly one has that name."""
        paths = self._paths_by_name.get(fold_name(name.strip()), set())
        return links.relative(f"/{source}", f"/{min(paths)}") if len(paths) == 1 else None

    @cached_property
    def _paths_by_name(self) -> dict[str, set[str]]:
        """Map each title, permalink, file name and path without its suffix to the notes that have it."""
        found = defaultdict(set)
        for path, document in self.documents.items():
            stem = posixpath.splitext(path)[0]
            written = (meta.text(document.fields.get(name)) for name in ("title", "permalink"))
            for name in (stem, posixpath.basename(stem), *written):
                found[fold_name(name)].add(path)
        return found

    @cached_property
    def _linked_file_names(self) -> set[str]:
        """Collect the names, without their folders, of the files that any note links to."""
        names = set()
        for document in self.documents.values():
            for link in links.in_body(document.body):
                # Only the name counts, so any source will do.
                names.add(_folded_file_name(links.locate("a/b", link.target.strip())))
        return names


def _is_only_links(document: Document) -> bool:
    """Tell whether each line of a note has a link, apart from its headings."""
    lines = markdown.without_markup(document.body).split("\n")
    return all("](" in line for line in lines if line.strip())


def _folded_file_name(path: str) -> str:
    return fold_name(posixpath.basename(path))


class McpMemoryImporter(FolderImporter):
    """A store of mcp-memory, whose notes name their own key and namespace."""

    name = "mcp-memory"

    def detect(self) -> bool:
        notes = _fields_of_notes(self.documents)
        keyed = [fields for fields in notes if "key" in fields and "namespace" in fields]
        return len(keyed) > len(notes) / 2

    def reason_to_skip(self, path: str) -> str | None:
        document = self.documents.get(path)
        is_memory = document is not None and "key" in document.fields
        return "a generated listing" if _is_reserved(path) and not is_memory else None

    def path_of(self, path: str, document: Document) -> str:
        namespace = self.namespace or meta.text(document.fields.get("namespace")) or None
        try:
            return portable_ref(meta.text(document.fields.get("key")), namespace).path
        except InvalidInput:
            return path

    def steps(self, path: str) -> list[Step]:
        return [
            Step("key, namespace and content type moved out of its fields", _without_storage_fields),
            field_step("authors, status or sources given a valid form", _mended_fields),
            *MENDING_STEPS,
        ]


def _without_storage_fields(document: Document) -> Document:
    """Remove mcp-memory's `key`, `namespace` and `content_type`, and store JSON content in the way that okf does."""
    changes: dict[str, str | None] = {"key": None, "namespace": None, "content_type": None}
    is_json = document.fields.get("content_type") == "json"
    code = markdown.final_json_block(document.body) if is_json else None
    if code is not None:
        document = document.with_body(content.to_body(content.from_json(code)))
        changes[schema.CONTENT] = "json"
    return document.with_fields(changes)


def _mended_fields(document: Document) -> dict[str, Any]:
    """Return the fields that `put` would mend, with their mended values."""
    mended = models.mend_fields(document.fields).value
    return {name: value for name, value in mended.items() if value != document.fields[name]}


# The first that detects a folder takes it. `types.FOLDER_FORMATS` repeats the names, so that help need not load these.
IMPORTERS = [McpMemoryImporter, BundleImporter, MarkdownImporter]


def convert(
    tree: Tree, format: str | None, namespace: str | None, progress: Callable[[int, int], None]
) -> tuple[str, Tree]:
    """Convert the files of a folder. Return the name of its format, and the files by their paths in the vault.

    Without `format`, the format is detected. A whole vault keeps its namespaces, and its fields are not mended.
    """
    total = 2 * len(tree.files)  # Each file is parsed, and then converted.
    documents = {}
    for number, (path, data) in enumerate(tree.files.items()):
        progress(number, total)
        if path.lower().endswith(".md" if tree.is_vault else NOTE_SUFFIXES):
            documents[path] = Document.parse(data)
    importers = (kind(documents, namespace) for kind in IMPORTERS)
    importer = next(one for one in importers if (one.name == format if format else one.detect()))

    prefix = "" if tree.is_vault else f"{check_namespace(namespace)}/"
    places, skipped = _choose_places(importer, tree.files, prefix)
    moved = {old: new for old, new in places.items() if old != new}
    relinker = Relinker(partial(_linked_file, places, _by_ending(list(places))), moved)

    result = Tree(skipped=tree.skipped | skipped)
    for number, (old, new) in enumerate(places.items()):
        progress(len(tree.files) + number, total)
        path = old.removeprefix(prefix)
        changes = ["renamed to a valid key"] if old != new and nfc(old) != new else []
        result.files[new] = tree.files[path]
        if path in documents:
            steps = [] if _is_reserved(new) or tree.is_vault else list(importer.steps(path))
            if moved:
                relink = partial(relinker.document, old=old, new=new)
                steps.append(Step("links follow the files that were renamed", relink))
            if not _is_reserved(new):
                steps.append(Step("given a type", Document.typed))
            with suppress(InvalidInput):  # A note that cannot be edited safely is taken as it is.
                result.files[new], applied = _apply_steps(documents[path], steps)
                changes += applied
            if documents[path].damage and Document.parse(result.files[new]).damage:
                call.warn(f"{printable(new)} was taken with a fault in its frontmatter. `okf validate` names it.")
        if changes:
            result.changed[new] = changes
    progress(total, total)
    return importer.name, result


def _choose_places(
    importer: FolderImporter, paths: Iterable[str], prefix: str
) -> tuple[dict[str, str], dict[str, str]]:
    """Give each file of a folder a path of its own in the vault. `prefix` is the namespace with a slash, or empty.

    Return the new paths by the old ones with that prefix, and the reason for each file that is skipped.
    """
    places = {}
    skipped = {}
    taken = set()
    # Of two files that want one name, the one that has it already comes first, and keeps it.
    for path in sorted(paths, key=lambda path: (_is_reserved(path), portable(path) != path, path)):
        document = importer.documents.get(path)
        reason = _reason_to_skip(importer, path, document, prefix)
        if reason:
            skipped[path] = reason
            continue
        place = _preferred_place(importer, prefix + path, document)
        while fold_name(place) in taken:
            stem, suffix = posixpath.splitext(place)
            place = f"{stem}-2{suffix}"
        taken.add(fold_name(place))
        places[prefix + path] = place
    return places, skipped


def _reason_to_skip(importer: FolderImporter, path: str, document: Document | None, prefix: str) -> str | None:
    """Return why a file is left out, for the importer's reasons or for those of every format. None imports it."""
    if document and document.lossy and document.damage:
        return document.damage.message
    reason = importer.reason_to_skip(path)
    if reason is None and "/" not in prefix + path:
        return "in no namespace"
    return reason


def _preferred_place(importer: FolderImporter, path: str, document: Document | None) -> str:
    """Return a valid path in the vault for a file, which another file may have taken already."""
    if document is None:
        return nfc(portable(path))
    path = nfc(portable(importer.path_of(path, document)))
    stem = posixpath.splitext(path)[0]
    if _is_reserved(f"{stem}.md") and not importer.is_listing(path, document):
        return f"{stem}-note.md"
    return f"{stem}.md"


def _apply_steps(document: Document, steps: list[Step]) -> tuple[bytes, list[str]]:
    """Return a note's file after these steps, and the descriptions of the steps that changed it."""
    applied = []
    for step in steps:
        changed = step.apply(document)
        if changed.text != document.text:
            applied.append(step.description)
        document = changed
    return document.to_bytes(), applied


def _by_ending(paths: list[str]) -> dict[str, str]:
    """Map each ending of each path, such as `b/c.md` and `c.md`, to the first path that has it. Case is folded."""
    found: dict[str, str] = {}
    for path in paths:
        parts = path.split("/")
        for start in range(len(parts)):
            found.setdefault(fold_name("/".join(parts[start:])), path)
    return found


def _linked_file(
    paths: Container[str], by_ending: Mapping[str, str], source: str, target: str, kind: str
) -> str | None:
    """Return the one of `paths` that a link in the note `source` leads to, or None if it leads to none of them."""

    def exact(path: str) -> str | None:
        return path if path in paths else None

    def loose(name: str) -> list[str]:
        path = by_ending.get(fold_name(name))
        return [path] if path else []

    if kind != "wiki":
        return next(filter(exact, links.candidates(source, target)), None)
    for name in (links.wikilink_file_name(target), target.strip()):  # a note, else a file such as an image
        found = links.resolve_wikilink(source, name, exact=exact, loose=loose, folder_first=True)
        if found:
            return found
    return None
