"""Bring files into the vault, all in one change."""

from collections import Counter
from functools import partial
from pathlib import Path

from okf.core import documents
from okf.core.change import Change, apply
from okf.core.context import Context
from okf.errors import InvalidInput, OkfError
from okf.features.exchange import folders, jsonl, puts
from okf.features.exchange.importers import FOLDER_FORMATS
from okf.features.exchange.sources import MAX_TOTAL, Tree, read_tree
from okf.format import media, secrets
from okf.format.document import MAX_FILE
from okf.format.text import fold_name
from okf.reports import Imported
from okf.store import files
from okf.store.keys import Ref, check_file_name, check_namespace, is_inside, is_memory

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
            are_puts = any(map(puts.is_put, records.values()))
            # Of an export, a damaged line is skipped so that the rest is saved.
            if errors and (are_puts or not any(records.values())):
                raise InvalidInput(f"{errors[0]} Each line must be one JSON object. Nothing was written.")
            if are_puts:
                return puts.import_puts(context, records, namespace=namespace, overwrite=overwrite, dry_run=dry_run)
            format, tree = jsonl.convert(records, namespace)
        else:
            format, tree = _convert_folder(
                context, read_tree(source, may_be_project=format != "markdown"), format, namespace
            )
    return _write(context, _screened(context, tree), format, overwrite=overwrite, dry_run=dry_run)


def _convert_folder(context: Context, tree: Tree, format: str | None, namespace: str | None) -> tuple[str, Tree]:
    progress = partial(context.search.progress, "Reading")
    if not tree.is_vault:
        return folders.convert(tree, format, namespace, home=check_namespace(namespace), progress=progress)
    if namespace:
        raise InvalidInput("A whole vault keeps its namespaces. To choose one, import that folder of it.")
    return folders.convert(tree, "okf", namespace, home="", progress=progress)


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
                outcome = puts.EXISTS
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
