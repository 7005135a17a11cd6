"""Read and write memories as JSON Lines."""

import base64
import hashlib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from okf.core.change import Change, apply
from okf.core.context import Context
from okf.core.write import Put, check_records, prefix_errors, slug
from okf.debug import suppress
from okf.errors import InvalidInput
from okf.exchange import folder_formats
from okf.exchange.sources import LineImporter, Skipped, Tree
from okf.format import links, meta, models, schema
from okf.format.document import Document
from okf.format.note import Note
from okf.format.text import decode
from okf.reports import Imported
from okf.store.keys import Ref, check_namespace, is_memory

# The JSON Lines that `okf export` writes: one file to a line.

EXPORT_FORMAT = "okf/1"


class ExportImporter(LineImporter):
    def __init__(self, namespace: str | None) -> None:
        super().__init__(namespace)
        self._files: dict[str, bytes] = {}

    @staticmethod
    def detect(record: Mapping[str, Any]) -> bool:
        return record.get("format") == EXPORT_FORMAT

    def add(self, where: str, record: dict[str, Any]) -> None:
        path = record["path"]
        if not isinstance(path, str):
            raise TypeError("the path is not text")
        if self.namespace:
            path = f"{self.namespace}/{path.partition('/')[2]}"
        data = record["file"].encode() if "file" in record else base64.b64decode(record["base64"])
        if self._files.setdefault(path, data) != data:
            raise Skipped("another line has the same key")

    def convert(self) -> Tree:
        return Tree(self._files)


# The knowledge graph of the reference MCP memory server.
#
# An entity becomes a memory with its observations as a list, and a relation a typed link.


class GraphImporter(LineImporter):
    def __init__(self, namespace: str | None) -> None:
        super().__init__(namespace)
        self._entities: dict[str, dict[str, Any]] = {}
        self._relations: dict[str, dict[str, Any]] = {}

    @staticmethod
    def detect(record: Mapping[str, Any]) -> bool:
        return record.get("type") in ("entity", "relation")

    def add(self, where: str, record: dict[str, Any]) -> None:
        json.dumps(record, ensure_ascii=False).encode()  # Raises for a lone surrogate, which no file can hold.
        if record["type"] == "entity":
            self._entities[where] = record
        else:
            self._relations[where] = record

    def convert(self) -> Tree:
        tree = Tree()
        fields: dict[str, dict[str, Any]] = {}
        observations: dict[str, list[str]] = {}
        for where, entity in self._entities.items():
            name = meta.text(entity.get("name"))
            if not name:
                tree.skipped[where] = "an entity without a name"
                continue
            kind = meta.text(entity.get("entityType")) or "Entity"
            fields.setdefault(
                name, {"type": kind, "title": name, schema.ENTITIES: [name]} | folder_formats.own_date(entity)
            )
            observations.setdefault(name, []).extend(meta.texts(entity.get("observations")))

        paths = _paths(fields, check_namespace(self.namespace))
        for where, relation in self._relations.items():
            source = meta.text(relation.get("from"))
            target = meta.text(relation.get("to"))
            if source not in paths or target not in paths:
                tree.skipped[where] = "a relation to an entity that is not in the file"
                continue
            link = {
                "to": links.relative(paths[source], paths[target]),
                "type": meta.text(relation.get("relationType")) or links.DEFAULT_TYPE,
                "strength": links.DEFAULT_STRENGTH,
            }
            outgoing = fields[source].setdefault(schema.LINKS, [])
            if link not in outgoing:
                outgoing.append(link)

        for name, path in paths.items():
            items = ["- " + text.replace("\n", "\n  ") for text in dict.fromkeys(observations[name])]
            tree.files[path] = Document.new(fields[name], "\n".join(items)).to_bytes()
        return tree


def _paths(names: Collection[str], namespace: str) -> dict[str, str]:
    """A name whose slug is shared, or is no portable file name, gets a hash as well."""
    uses = Counter(map(slug, names))
    paths = {}
    for name in names:
        stem = slug(name)
        if uses[stem] > 1 or not Ref(namespace, stem).is_portable():
            stem += "-" + hashlib.sha256(name.encode()).hexdigest()[:6]
        paths[name] = f"{namespace}/entities/{stem}.md"
    return paths


# Import JSON Lines in which each line holds the arguments of one `put`.

PUTS_FORMAT = "records"
EXISTS = "it exists with other content; overwrite to replace it"


def is_put(record: Mapping[str, Any]) -> bool:
    """A line of okf's own export has a key too, and says what it is."""
    return "key" in record and "format" not in record


def import_puts(
    context: Context, records: Mapping[str, dict[str, Any]], *, namespace: str | None, overwrite: bool, dry_run: bool
) -> Imported:
    """`records` are by the place in the file. As in `put_many`, one faulty record refuses them all."""
    # The file may be anyone's, so it can do only what an agent can: it attaches nothing from outside the project.
    context = replace(context, caller=replace(context.caller, agent=context.caller.agent or context.caller.actor))
    chosen = {"namespace": namespace} if namespace else {}
    puts = check_records(context, {line.capitalize(): _dated(record) | chosen for line, record in records.items()})

    def plan(change: Change) -> dict[str, str]:
        change.is_trial = dry_run
        outcomes = dict(_store(change, puts, overwrite=overwrite))
        if dry_run:
            change.files.wanted.clear()
            change.afterwards.clear()
        return outcomes

    _, outcomes = apply(context, plan)
    counts = Counter(outcomes.values())
    return Imported(
        format=PUTS_FORMAT,
        created=counts["created"],
        updated=counts["updated"],
        unchanged=counts["unchanged"],
        files=0,
        skipped={path: outcome for path, outcome in outcomes.items() if outcome == EXISTS},
        dry_run=dry_run,
        warnings=[],
    )


def _dated(record: dict[str, Any]) -> dict[str, Any]:
    """With the date that its `fields` give as that of its last change."""
    fields = meta.mapping(record.get("fields"))
    dated = folder_formats.own_date(fields)
    if dated and record.get("generated_by"):
        dated["generated"]["by"] = models.mend_actor(record["generated_by"]).value
    return record | {"fields": fields | dated} if dated else record


def _store(change: Change, puts: Mapping[str, Put], *, overwrite: bool) -> Iterator[tuple[str, str]]:
    """Each memory's path, and its outcome."""
    change.coming.update(put.ref for put in puts.values())
    taken = {}
    for line, put in puts.items():
        change.files.read(put.ref.path)  # This fills `seen`, the file as it was before the change.
        exists = change.files.seen[put.ref.path] is not None
        if exists and not overwrite and _would_change(change, line, put):
            yield put.ref.path, EXISTS
            continue
        with prefix_errors(line, {"key": put.ref.key}):
            put.store(change)
        taken[line] = put
    for line, put in taken.items():
        with prefix_errors(line, {"key": put.ref.key}):
            put.supersede(change)
    for put in taken.values():
        yield put.ref.path, change.outcome_of(put.ref)


def _would_change(change: Change, line: str, put: Put) -> bool:
    trial = change.trial()
    with prefix_errors(line, {"key": put.ref.key}):
        put.store(trial)
    return bool(trial.files.wanted)


# JSON Lines: write okf's own, and hand the lines of a file to the importers that know them.

_VALUE_START = re.compile(r"\S")


def dump(path: str, data: bytes) -> str:
    """One file as a line. The file itself is what an import reads; the rest is for other tools."""
    record: dict[str, Any] = {"format": EXPORT_FORMAT, "path": path}
    if is_memory(path):
        note = Note.parse(path, data)
        record |= Ref.of(path)._asdict() | {"frontmatter": note.fields, "body": note.body}
    try:
        record["file"] = data.decode()
    except UnicodeDecodeError:
        record["base64"] = base64.b64encode(data).decode()
    return json.dumps(record) + "\n"


def parse(data: bytes) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """The records by their place in the file, and the syntax errors. A line that is no JSON object gives `{}`."""
    text, _, problem = decode(data)
    if problem:
        raise InvalidInput(f"Line {problem.line}: {problem.message}.")
    # Not `splitlines`, which also splits at characters that a JSON string may hold.
    text = text.replace("\r", "") if "\n" in text else text.replace("\r", "\n")
    with suppress(ValueError, RecursionError):  # One JSON document may span many lines.
        whole = json.loads(text)
        items = _graph_records(whole) if isinstance(whole, dict) else whole
        if items is None and "\n" in text.strip():
            items = [whole]
        if isinstance(items, list):
            return {f"record {number}": meta.mapping(item) for number, item in enumerate(items, 1)}, []
    records = {}
    errors = []
    for number, line in enumerate(text.split("\n"), 1):
        values = []
        try:
            for value in _values(line):
                values.append(value)
        except json.JSONDecodeError as error:
            errors.append(f"Line {number}, column {error.colno}, is not valid JSON: {error.msg}.")
            values.append(None)
        except (ValueError, RecursionError):
            errors.append(f"Line {number} is nested too deeply, or has too long a number.")
            values.append(None)
        for place, value in enumerate(values, 1):
            records[f"line {number}, record {place}" if place > 1 else f"line {number}"] = meta.mapping(value)
    return records, errors


def _values(line: str) -> Iterator[Any]:
    """Two files that were joined have no line end between them."""
    decoder = json.JSONDecoder()
    start = _VALUE_START.search(line)
    while start:
        value, end = decoder.raw_decode(line, start.start())
        yield value
        start = _VALUE_START.search(line, end)


def _graph_records(value: dict[str, Any]) -> list[Any] | None:
    """The memory server's `read_graph` answers with its entities and relations in one object."""
    if "entities" not in value or value.keys() - {"entities", "relations"}:
        return None
    entities = [{"type": "entity", **entity} for entity in meta.mappings(value["entities"])]
    return entities + [{"type": "relation", **relation} for relation in meta.mappings(value.get("relations"))]


def convert(records: dict[str, dict[str, Any]], namespace: str | None) -> tuple[str, Tree]:
    """The format, and the files under their paths in the vault. One file may mix formats."""
    readers = {name: importer(namespace) for name, importer in _LINE_IMPORTERS.items()}
    tree = Tree()
    used = set()
    for where, record in records.items():
        name = next((name for name, reader in readers.items() if reader.detect(record)), None)
        if name is None:
            tree.skipped[where] = "not a JSON record of a known kind"
            continue
        try:
            readers[name].add(where, record)
            used.add(name)
        except Skipped as reason:
            tree.skipped[where] = str(reason)
        except (KeyError, TypeError, AttributeError, ValueError):
            tree.skipped[where] = "an incomplete or damaged record"
    if tree.skipped and not used:
        raise InvalidInput("No line is a record of okf, of the MCP memory server, or with a `key`. Check the file.")
    format = next(iter(readers))
    for name, reader in readers.items():
        if name in used:
            format = name
            converted = reader.convert()
            tree.files |= converted.files
            tree.skipped |= converted.skipped
    return format, tree


# A line goes to the first that detects it. A file that mixes formats is named after the last.
_LINE_IMPORTERS: dict[str, type[LineImporter]] = {"okf-jsonl": ExportImporter, "memory-jsonl": GraphImporter}
