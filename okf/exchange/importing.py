"""Bring other tools' notes into the vault, all in one change."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from okf.core import documents
from okf.core.change import Change, apply
from okf.core.context import Context
from okf.core.write import Put, check_records, prefix_errors
from okf.errors import InvalidInput, OkfError
from okf.exchange import folder_formats, frontmatter, instructions, jsonl
from okf.exchange.jsonl import Record
from okf.exchange.sources import MAX_TOTAL, Tree, read_tree
from okf.format import media, meta, models, secrets
from okf.format.document import MAX_FILE
from okf.format.text import fold_name
from okf.reports import Imported
from okf.store import files
from okf.store.keys import Ref, check_file_name, check_namespace, is_inside, is_memory
from okf.types import FOLDER_FORMATS

_JSON_SUFFIXES = (".jsonl", ".json", ".ndjson")
_EXISTS = "it exists with other content; overwrite to replace it"


def import_from(
    context: Context, source: Path, *, namespace: str | None, format: str | None, overwrite: bool, dry_run: bool
) -> Imported:
    """Import a folder, an archive, a note or a JSON Lines file, as `Exchange.import_from` describes."""
    Ref(check_namespace(namespace), "a").check_portable()  # Any key will do to check the namespace.
    documents.refuse_write(context.vault, None, namespace)
    if format is not None and format not in FOLDER_FORMATS:
        raise InvalidInput(f"Invalid format {format!r}. Use one of {', '.join(FOLDER_FORMATS)}.")
    with files.explained("read", source):
        if format is None and instructions.is_instructions(source):
            return instructions.import_rules(context, source, namespace=namespace, dry_run=dry_run)
        if source.is_file() and source.suffix.lower() in _JSON_SUFFIXES:
            records, errors = jsonl.parse(files.read(source, MAX_TOTAL)[0])
            are_puts = any(map(_is_put, records.values()))
            # Of an export, a damaged line is skipped so that the rest is saved.
            if errors and (are_puts or not any(records.values())):
                raise InvalidInput(f"{errors[0]} Each line must be one JSON object. Nothing was written.")
            if are_puts:
                return _import_puts(context, records, namespace=namespace, overwrite=overwrite, dry_run=dry_run)
            format, tree = jsonl.convert(records, namespace)
        else:
            format, tree = _convert_folder(context, source, format, namespace)
    return _write_files(context, _without_forbidden_files(context, tree), format, overwrite=overwrite, dry_run=dry_run)


# Importing files


def _convert_folder(context: Context, source: Path, format: str | None, namespace: str | None) -> tuple[str, Tree]:
    """Read a folder or an archive. Return the name of its format, and its files by their paths in the vault."""
    tree = read_tree(source, may_be_project=format != "markdown")
    if tree.is_vault:
        if namespace:
            raise InvalidInput("A whole vault keeps its namespaces. To choose one, import that folder of it.")
        format = folder_formats.BundleImporter.name
    return folder_formats.convert(tree, format, namespace, partial(context.search.progress, "Reading"))


def _without_forbidden_files(context: Context, tree: Tree) -> Tree:
    """Skip the files that no vault may hold: those with an invalid path, a name that clashes, or a secret."""
    skipped = dict(tree.skipped)
    spellings: dict[str, str] = {}
    for number, (path, data) in enumerate(tree.files.items(), 1):
        context.search.progress("Checking", number, len(tree.files))
        reason = _path_problem(path, len(data)) or _case_problem(path, spellings)
        if not reason and not context.caller.allow_secrets:
            reason = _secret_problem(path, data)
        if reason:
            skipped[secrets.redact(path)] = reason
    accepted = {path: data for path, data in tree.files.items() if secrets.redact(path) not in skipped}
    return Tree(accepted, skipped, tree.changed)


def _path_problem(path: str, size: int) -> str | None:
    """Return a reason to skip a file if its path is not valid in a vault, or it is too large."""
    try:
        parts = [check_file_name(part) for part in path.split("/")]
        if not is_inside(path) or len(parts) < 2 or size > MAX_FILE:
            return "its path is outside any namespace, or it is too large"
        if is_memory(path):
            Ref.parse(path.partition("/")[2], parts[0]).check_portable()
    except InvalidInput:
        return "its name is not a valid key"
    return None


def _case_problem(path: str, spellings: dict[str, str]) -> str | None:
    """Return a reason to skip a file if it, or one of its folders, differs from an earlier one only by case.

    Some file systems cannot hold both. `spellings` collects the first spelling of each path, by its folded form.
    """
    parts = path.split("/")
    for depth in range(1, len(parts) + 1):
        name = "/".join(parts[:depth])
        if spellings.setdefault(fold_name(name), name) != name:
            return "its name differs from another only by case"
    return None


def _secret_problem(path: str, data: bytes) -> str | None:
    """Return a reason to skip a file if its text or its path holds a secret."""
    found = secrets.located(f"{media.as_text(data) or ''}\n{path}")
    if not found:
        return None
    line, kind = found[0]
    return f"it holds a secret ({kind}, line {line})"


def _write_files(context: Context, tree: Tree, format: str, *, overwrite: bool, dry_run: bool) -> Imported:
    """Write the converted files in one change, and report what happened to each."""

    def plan(change: Change) -> tuple[dict[str, str], dict[str, str]]:
        change.files.progress = partial(context.search.progress, "Importing")
        outcomes = {}
        refused = {}
        refused_folders = {media.folder(path) for path in tree.skipped if is_memory(path)}
        # Memories come first, so that the attachments of one that is skipped are skipped too.
        for path in sorted(tree.files, key=lambda path: not is_memory(path)):
            data = tree.files[path]
            if path.rpartition("/")[0] in refused_folders:
                refused[path] = "its memory was skipped"
                continue
            try:
                outcome = _outcome_of_writing(change, path, data)
            except OkfError as error:
                refused[path] = str(error).partition(". ")[0]  # The cause, without the remedy that follows it.
                continue
            if outcome == "updated" and not overwrite:
                refused[path] = _EXISTS
                if is_memory(path):
                    refused_folders.add(media.folder(path))
                continue
            outcomes[path] = outcome
            if not dry_run:
                change.files.write(path, data)
        return outcomes, refused

    _, (outcomes, refused) = apply(context, plan)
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


def _outcome_of_writing(change: Change, path: str, data: bytes) -> str:
    """Return `created`, `updated` or `unchanged` for a file, without writing it. Raise if it cannot be written."""
    present = change.files.read(path)
    change.store.check_new(path)
    if present is None:
        return "created"
    return "unchanged" if present == data else "updated"


# Importing JSON Lines in which each line holds the arguments of one `put`


def _is_put(record: Record) -> bool:
    """Tell whether a record holds the arguments of a `put`. A line of an export has a key too, but also a `format`."""
    return "key" in record and "format" not in record


def _import_puts(
    context: Context, records: Mapping[str, Record], *, namespace: str | None, overwrite: bool, dry_run: bool
) -> Imported:
    """Store records, which are given by their place in the file. As in `put_many`, a faulty one refuses them all."""
    # The file may be anyone's, so it can do only what an agent can: it attaches nothing from outside the project.
    context = replace(context, caller=replace(context.caller, agent=context.caller.agent or context.caller.actor))
    chosen = {"namespace": namespace} if namespace else {}
    puts = check_records(context, {line.capitalize(): _with_date(record) | chosen for line, record in records.items()})

    def plan(change: Change) -> tuple[dict[str, str], list[str]]:
        change.is_trial = dry_run
        result = _store_puts(change, puts, overwrite=overwrite)
        if dry_run:
            change.files.wanted.clear()
            change.afterwards.clear()
        return result

    _, (outcomes, refused) = apply(context, plan)
    counts = Counter(outcomes.values())
    return Imported(
        format="records",
        created=counts["created"],
        updated=counts["updated"],
        unchanged=counts["unchanged"],
        files=0,
        skipped={path: _EXISTS for path in refused if path not in outcomes},
        dry_run=dry_run,
        warnings=[],
    )


def _with_date(record: Record) -> Record:
    """Return a record that is dated by what another tool put in its `fields`, so that an old note does not look new."""
    fields = meta.mapping(record.get("fields"))
    dated = frontmatter.generated_field(fields)
    if dated and record.get("generated_by"):
        dated["generated"]["by"] = models.mend_actor(record["generated_by"]).value
    return record | {"fields": fields | dated} if dated else record


def _store_puts(change: Change, puts: Mapping[str, Put], *, overwrite: bool) -> tuple[dict[str, str], list[str]]:
    """Store each record in the change. Return the outcomes by path, and the paths that may not be overwritten."""
    change.coming.update(put.ref for put in puts.values())
    taken = {}
    refused = []
    for line, put in puts.items():
        change.files.read(put.ref.path)  # This fills `seen`, the file as it was before the change.
        exists = change.files.seen[put.ref.path] is not None
        if exists and not overwrite and _would_change(change, line, put):
            refused.append(put.ref.path)
            continue
        with prefix_errors(line, {"key": put.ref.key}):
            put.store(change)
        taken[line] = put
    for line, put in taken.items():
        with prefix_errors(line, {"key": put.ref.key}):
            put.supersede(change)
    return {put.ref.path: change.outcome_of(put.ref) for put in taken.values()}, refused


def _would_change(change: Change, line: str, put: Put) -> bool:
    """Tell whether storing a record would change any file."""
    trial = change.trial()
    with prefix_errors(line, {"key": put.ref.key}):
        put.store(trial)
    return bool(trial.files.wanted)
