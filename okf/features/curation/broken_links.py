"""The links of a review that lead to no memory, no file, or no heading."""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property

from okf.anchors import code
from okf.format import links, markdown, meta
from okf.format.note import Note
from okf.format.text import fold_name
from okf.search.snapshot import Snapshot
from okf.search.values import EVERYTHING, Traits
from okf.store.files import scan
from okf.store.keys import Ref
from okf.store.store import Store

_MAY_NAME_HEADING = re.compile(r"\.md#|\[\[[^\[\]#\n]{1,300}+#")
_STATED_ID = re.compile(r"""\{:? ?#([\w.-]+)|\b(?:id|name)=["']([^"'\n]+)|\^([\w-]+)[ \t]*$""", re.MULTILINE)
# A site's generator, or Obsidian, puts other text in its place.
_INCLUDES = re.compile(r"(?m)^(?:::: |--8<--|\{%|\{\{|!\[\[[^.\]\n]*+\]\])")
_PLACEHOLDER = re.compile(r"\{\{|<%")  # in a template
_MARKUP = re.compile(r"\]\([^()]*\)|<[^<>]*>|\{[^{}]*\}")


class BrokenLinks:
    """Use it while the snapshot is open."""

    def __init__(self, snapshot: Snapshot, store: Store) -> None:
        self._snapshot = snapshot
        self._store = store
        self._anchors: dict[str, set[str] | None] = {}

    def find(self, notes: dict[str, Note]) -> Iterator[tuple[str, str]]:
        """Each with its memory. A deprecated one counts only if its replacement is gone."""
        namespaces = {path.partition("/")[0] for path in notes}
        superseded = self._snapshot.find(EVERYTHING.having(Traits(is_superseded=True)))
        replacements = {note.path: meta.text(note.fields["superseded_by"]) for note in superseded}
        for path, target in dict.fromkeys(self._snapshot.broken_links()):
            reviewed = path in notes or (target == replacements.get(path) and Ref.of(path).namespace in namespaces)
            is_tag = path in notes and target in meta.tags(notes[path].fields)  # Logseq writes `#[[on call]]`.
            if reviewed and not is_tag and not _PLACEHOLDER.search(target) and not self._names_file(target):
                yield path, f"links to {target}"
        for path, note in notes.items():
            yield from ((path, detail) for detail in dict.fromkeys(self._missing_headings(note)))

    def _names_file(self, target: str) -> bool:
        """An image or another asset of the vault, or a file of the project."""
        name = fold_name(posixpath.basename(target.strip()))
        return name in self._file_names or bool(code.find(self._store.project, target.partition("#")[0]))

    @cached_property
    def _file_names(self) -> set[str]:
        paths = scan(self._store.folder, everything=True).files
        return {fold_name(posixpath.basename(path)) for path in paths if not path.endswith(".md")}

    def _missing_headings(self, note: Note) -> Iterator[str]:
        missing = {}
        for link in links.even_in_code(note.body) if _MAY_NAME_HEADING.search(note.body) else ():
            heading = links.fragment(note.body, link)
            path = self._snapshot.locate(note.path, link.target, link.kind) if heading else None
            if path and self._lacks(path, heading):
                name = Ref.of(path).name_from(Ref.of(note.path).namespace)
                missing[link] = f"links to the heading {heading}, which {name} does not have"
        if missing:
            yield from (missing[link] for link in links.in_body(note.body) if link in missing)

    def _lacks(self, path: str, heading: str) -> bool:
        anchors = self._anchors_of(path)
        unnumbered = re.sub(r"[-_]\d+$", "", heading)  # A repeated heading gets a number after it.
        return anchors is not None and not {_plain(heading), _plain(unnumbered)} & anchors

    def _anchors_of(self, path: str) -> set[str] | None:
        """None where the note does not show them all."""
        if path not in self._anchors:
            note = self._snapshot.note(path)
            body = note.body if note else ""
            titles = [paragraph.title for paragraph in markdown.paragraphs(body) if paragraph.title]
            stated = ["".join(groups) for groups in _STATED_ID.findall(body)]
            bare = [_MARKUP.sub("", title[:500]) for title in titles]
            is_known = markdown.without_comments(body).strip() and not _INCLUDES.search(body)
            self._anchors[path] = set(map(_plain, [*titles, *bare, *stated, "top"])) if is_known else None
        return self._anchors[path]


def _plain(heading: str) -> str:
    """What a heading and its link have in common, whichever tool made the link."""
    return re.sub(r"[\W_]", "", fold_name(heading))
