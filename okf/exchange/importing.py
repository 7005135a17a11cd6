"""Bring other tools' notes into the vault, all in one change."""

import posixpath
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from okf import call
from okf.core import documents
from okf.core.change import Change, apply
from okf.core.context import Context
from okf.debug import suppress
from okf.errors import InvalidInput, OkfError, printable
from okf.exchange import jsonl
from okf.exchange.folder_formats import FOLDER_IMPORTERS
from okf.exchange.sources import MAX_TOTAL, NOTE_SUFFIXES, FolderImporter, Step, Tree, is_reserved, read_tree
from okf.format import links, media, secrets
from okf.format.document import MAX_FILE, Document
from okf.format.relink import Relinker
from okf.format.text import fold_name, nfc
from okf.reports import Imported
from okf.store import files
from okf.store.keys import Ref, check_file_name, check_namespace, is_inside, is_memory, portable
from okf.types import FOLDER_FORMATS

# Turn a tree of files into vault files. This is what all the importers of folders share.


def convert_folder(
    tree: Tree, format: str | None, namespace: str | None, *, home: str, progress: Callable[[int, int], None]
) -> tuple[str, Tree]:
    """The format, and the files under their paths in the vault. With `home` empty, the top folders are namespaces."""
    documents = {}
    steps = 2 * len(tree.files)  # Each file is parsed, and then converted.
    for number, (path, data) in enumerate(tree.files.items()):
        progress(number, steps)
        if path.lower().endswith(NOTE_SUFFIXES if home else ".md"):
            documents[path] = Document.parse(data)
    format = format or next(name for name, kind in FOLDER_IMPORTERS.items() if kind.detect(documents))
    importer = FOLDER_IMPORTERS[format](documents, namespace)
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


# Bring files into the vault, all in one change.

_JSON_LINES = (".jsonl", ".json", ".ndjson")


def import_from(
    context: Context, source: Path, *, namespace: str | None, format: str | None, overwrite: bool, dry_run: bool
) -> Imported:
    home = check_namespace(namespace)
    Ref(home, "a").check_portable()  # Any key will do to check the namespace.
    documents.refuse_write(context.vault, None, namespace)
    if format is not None and format not in FOLDER_FORMATS:
        raise InvalidInput(f"Invalid format {format!r}. Use one of {', '.join(FOLDER_FORMATS)}.")
    with files.explained("read", source):
        if source.is_file() and source.suffix.lower() in _JSON_LINES:
            records, errors = jsonl.parse(files.read(source, MAX_TOTAL)[0])
            are_puts = any(map(jsonl.is_put, records.values()))
            # Of an export, a damaged line is skipped so that the rest is saved.
            if errors and (are_puts or not any(records.values())):
                raise InvalidInput(f"{errors[0]} Each line must be one JSON object. Nothing was written.")
            if are_puts:
                return jsonl.import_puts(context, records, namespace=namespace, overwrite=overwrite, dry_run=dry_run)
            format, tree = jsonl.convert(records, namespace)
        else:
            format, tree = _convert_folder(
                context, read_tree(source, may_be_project=format != "markdown"), format, namespace
            )
    return _write(context, _screened(context, tree), format, overwrite=overwrite, dry_run=dry_run)


def _convert_folder(context: Context, tree: Tree, format: str | None, namespace: str | None) -> tuple[str, Tree]:
    progress = partial(context.search.progress, "Reading")
    if not tree.is_vault:
        return convert_folder(tree, format, namespace, home=check_namespace(namespace), progress=progress)
    if namespace:
        raise InvalidInput("A whole vault keeps its namespaces. To choose one, import that folder of it.")
    return convert_folder(tree, "okf", namespace, home="", progress=progress)


def _write(context: Context, tree: Tree, format: str, *, overwrite: bool, dry_run: bool) -> Imported:
    def plan(change: Change) -> dict[str, str]:
        change.files.progress = partial(context.search.progress, "Importing")
        outcomes = {}
        refused_folders = {media.folder(path) for path in tree.skipped if is_memory(path)}
        # Memories come first, so that their attachments can share their fate.
        for path in sorted(tree.files, key=lambda path: not is_memory(path)):
            data = tree.files[path]
            if path.rpartition("/")[0] in refused_folders:
                outcomes[path] = "its memory was skipped"
                continue
            try:
                outcome = _outcome(change, path, data)
            except OkfError as error:
                outcomes[path] = str(error).partition(". ")[0]
                continue
            if outcome == "updated" and not overwrite:
                outcome = jsonl.EXISTS
                if is_memory(path):
                    refused_folders.add(media.folder(path))
            elif not dry_run:
                change.files.write(path, data)
            outcomes[path] = outcome
        return outcomes

    _, outcomes = apply(context, plan)
    refused = {path: why for path, why in outcomes.items() if why not in ("created", "updated", "unchanged")}
    memories = Counter(outcome for path, outcome in outcomes.items() if is_memory(path))
    others = Counter(outcome for path, outcome in outcomes.items() if not is_memory(path))
    return Imported(
        format=format,
        created=memories["created"],
        updated=memories["updated"],
        unchanged=memories["unchanged"],
        files=others["created"] + others["updated"],
        skipped=tree.skipped | refused,
        dry_run=dry_run,
        warnings=[],
        changed={path: tree.changed[path] for path in tree.changed if outcomes.get(path) in ("created", "updated")},
    )


def _outcome(change: Change, path: str, data: bytes) -> str:
    """What writing this file would be. Raises if it cannot be written."""
    present = change.files.read(path)
    change.store.check_new(path)
    if present is None:
        return "created"
    return "unchanged" if present == data else "updated"


def _screened(context: Context, tree: Tree) -> Tree:
    """Without the files that no vault may hold."""
    skipped = dict(tree.skipped)
    spellings = _Spellings()
    for number, (path, data) in enumerate(tree.files.items(), 1):
        context.search.progress("Checking", number, len(tree.files))
        reason = _path_problem(path, len(data)) or spellings.problem(path)
        if not reason and not context.caller.allow_secrets:
            reason = _secret_problem(path, data)
        if reason:
            skipped[secrets.redact(path)] = reason
    accepted = {path: data for path, data in tree.files.items() if secrets.redact(path) not in skipped}
    return Tree(accepted, skipped, tree.changed)


def _path_problem(path: str, size: int) -> str | None:
    try:
        parts = [check_file_name(part) for part in path.split("/")]
        if not is_inside(path) or len(parts) < 2 or size > MAX_FILE:
            return "its path is outside any namespace, or it is too large"
        if is_memory(path):
            Ref.parse(path.partition("/")[2], parts[0]).check_portable()
    except InvalidInput:
        return "its name is not a valid key"
    return None


def _secret_problem(path: str, data: bytes) -> str | None:
    found = secrets.located(f"{media.as_text(data) or ''}\n{path}")
    if not found:
        return None
    line, kind = found[0]
    return f"it holds a secret ({kind}, line {line})"


class _Spellings:
    """The first spelling of each file and folder. Some file systems cannot hold a second."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}

    def problem(self, path: str) -> str | None:
        parts = path.split("/")
        for depth in range(1, len(parts) + 1):
            name = "/".join(parts[:depth])
            if self._first.setdefault(fold_name(name), name) != name:
                return "its name differs from another only by case"
        return None
