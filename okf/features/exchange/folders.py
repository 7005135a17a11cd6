"""Turn a tree of files into vault files. This is what all the importers of folders share."""

import posixpath
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from okf import call
from okf.errors import InvalidInput, printable
from okf.features.exchange import importers
from okf.features.exchange.importers.base import FolderImporter, Step, is_reserved
from okf.features.exchange.sources import NOTE_SUFFIXES, Tree
from okf.format import links
from okf.format.document import Document
from okf.format.relink import Relinker
from okf.format.text import fold_name, nfc
from okf.store.keys import portable


def convert(
    tree: Tree, format: str | None, namespace: str | None, *, home: str, progress: Callable[[int, int], None]
) -> tuple[str, Tree]:
    """The format, and the files under their paths in the vault. With `home` empty, the top folders are namespaces."""
    documents = {}
    steps = 2 * len(tree.files)  # Each file is parsed, and then converted.
    for number, (path, data) in enumerate(tree.files.items()):
        progress(number, steps)
        if path.lower().endswith(NOTE_SUFFIXES if home else ".md"):
            documents[path] = Document.parse(data)
    format = format or importers.detect(documents)
    importer = importers.for_folder(format)(documents, namespace)
    prefix = f"{home}/" if home else ""
    result = Tree(skipped=tree.skipped)
    places = {}
    taken = set()
    # Of two files that want one name, the one that has it already comes first, and keeps it.
    for path in sorted(tree.files, key=lambda path: (is_reserved(path), portable(path) != path, path)):
        document = documents.get(path)
        reason = _reason_to_skip(importer, path, document, prefix)
        if reason:
            result.skipped[path] = reason
        else:
            place = _place(importer, prefix + path, document)
            while fold_name(place) in taken:
                stem, suffix = posixpath.splitext(place)
                place = f"{stem}-2{suffix}"
            taken.add(fold_name(place))
            places[prefix + path] = place
    moved = {old: new for old, new in places.items() if old != new}
    ends = ((path.split("/"), path) for path in reversed(places))
    names = {fold_name("/".join(parts[at:])): path for parts, path in ends for at in range(len(parts))}
    relinker = Relinker(partial(_locate, places, names), moved)
    for number, (old, new) in enumerate(places.items()):
        progress(len(tree.files) + number, steps)
        path = old.removeprefix(prefix)
        changes = ["renamed to a valid key"] if old != new and nfc(old) != new else []
        result.changed[new] = changes
        result.files[new] = tree.files[path]
        if path not in documents:
            continue
        with suppress(InvalidInput):  # A note that cannot be edited safely is taken as it is.
            document = documents[path]
            done = []
            steps_of_file = [] if is_reserved(new) or not home else list(importer.steps(path))
            if moved:
                relink = partial(relinker.document, old=old, new=new)
                steps_of_file.append(Step("links follow the files that were renamed", relink))
            if not is_reserved(new):
                steps_of_file.append(Step("given a type", Document.typed))
            for step in steps_of_file:
                adapted = step.apply(document)
                if adapted.text != document.text:
                    done.append(step.description)
                document = adapted
            result.files[new] = document.to_bytes()
            changes += done
        if documents[path].damage and Document.parse(result.files[new]).damage:
            call.warn(f"{printable(new)} was taken with a fault in its frontmatter. `okf validate` names it.")
    progress(steps, steps)
    result.changed = {path: changes for path, changes in result.changed.items() if changes}
    return format, result


def _reason_to_skip(importer: FolderImporter, path: str, document: Document | None, prefix: str) -> str | None:
    if document and document.lossy and document.damage:
        return document.damage.message
    reason = importer.reason_to_skip(path)
    if reason is None and "/" not in prefix + path:
        return "in no namespace"
    return reason


def _place(importer: FolderImporter, path: str, document: Document | None) -> str:
    """Where a file goes in the vault."""
    if document is None:
        return nfc(portable(path))
    path = nfc(portable(importer.path_of(path, document)))
    stem = posixpath.splitext(path)[0]
    if is_reserved(f"{stem}.md") and not importer.is_listing(path, document):
        return f"{stem}-note.md"
    return f"{stem}.md"


def _locate(places: Mapping[str, str], names: Mapping[str, str], source: str, target: str, kind: str) -> str | None:
    def exact(path: str) -> str | None:
        return path if path in places else None

    def loose(name: str) -> list[str]:
        path = names.get(fold_name(name))
        return [path] if path else []

    if kind != "wiki":
        return next(filter(exact, links.candidates(source, target)), None)
    for name in (links.wikilink_file_name(target), target.strip()):  # a note, else a file such as an image
        found = links.resolve_wikilink(source, name, exact=exact, loose=loose, folder_first=True)
        if found:
            return found
    return None
