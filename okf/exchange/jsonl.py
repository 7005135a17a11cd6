"""Write okf's JSON Lines, and convert those of okf or of the MCP memory server into the files of a vault."""

import base64
import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from okf.core.write import slug
from okf.debug import suppress
from okf.errors import InvalidInput
from okf.exchange import frontmatter
from okf.exchange.sources import Tree
from okf.format import links, meta, schema
from okf.format.document import Document
from okf.format.note import Note
from okf.format.text import decode
from okf.store.keys import Ref, check_namespace, is_memory

Record = dict[str, Any]

# Reading the records of a file

_VALUE_START = re.compile(r"\S")


def parse(data: bytes) -> tuple[dict[str, Record], list[str]]:
    """Return the records of a file by their place, such as `line 3`, and a message for each syntax error.

    A line that is no JSON object gives `{}`. The file may also be one JSON document.
    """
    text, _, problem = decode(data)
    if problem:
        raise InvalidInput(f"Line {problem.line}: {problem.message}.")
    # Not `splitlines`, which also splits at characters that a JSON string may hold.
    text = text.replace("\r", "") if "\n" in text else text.replace("\r", "\n")
    with suppress(ValueError, RecursionError):  # One JSON document may span many lines.
        whole = json.loads(text)
        items = _records_of_whole_graph(whole) if isinstance(whole, dict) else whole
        if items is None and "\n" in text.strip():
            items = [whole]
        if isinstance(items, list):
            return {f"record {number}": meta.mapping(item) for number, item in enumerate(items, 1)}, []
    records = {}
    errors = []
    for number, line in enumerate(text.split("\n"), 1):
        values = []
        try:
            for value in _values_in_line(line):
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


def _values_in_line(line: str) -> Iterator[Any]:
    """Yield the JSON values in a line. There are two where files were joined without a line end between them."""
    decoder = json.JSONDecoder()
    start = _VALUE_START.search(line)
    while start:
        value, end = decoder.raw_decode(line, start.start())
        yield value
        start = _VALUE_START.search(line, end)


def _records_of_whole_graph(value: dict[str, Any]) -> list[Any] | None:
    """Split an answer of the memory server's `read_graph` into records. Return None for any other object."""
    if "entities" not in value or value.keys() - {"entities", "relations"}:
        return None
    entities = [{"type": "entity", **entity} for entity in meta.mappings(value["entities"])]
    return entities + [{"type": "relation", **relation} for relation in meta.mappings(value.get("relations"))]


# okf's own export: one file to a line

_EXPORT_VERSION = "okf/1"  # the `format` of each line


def dump(path: str, data: bytes) -> str:
    """Return the line that exports a file. An import reads only its path and text; the rest is for other tools."""
    record: Record = {"format": _EXPORT_VERSION, "path": path}
    if is_memory(path):
        note = Note.parse(path, data)
        record |= Ref.of(path)._asdict() | {"frontmatter": note.fields, "body": note.body}
    try:
        record["file"] = data.decode()
    except UnicodeDecodeError:
        record["base64"] = base64.b64encode(data).decode()
    return json.dumps(record) + "\n"


def _is_exported_file(record: Record) -> bool:
    return record.get("format") == _EXPORT_VERSION


def _read_exported_file(record: Record) -> tuple[str, bytes]:
    """Return the path and the bytes of the file in a line of an export."""
    path = record["path"]
    if not isinstance(path, str):
        raise TypeError("the path is not text")
    return path, record["file"].encode() if "file" in record else base64.b64decode(record["base64"])


def _convert_export(files: Mapping[str, tuple[str, bytes]], namespace: str | None) -> Tree:
    """Collect the files of an export. With a namespace, all go into it, and the first file of each key is taken."""
    tree = Tree()
    for where, (path, data) in files.items():
        if namespace:
            path = f"{namespace}/{path.partition('/')[2]}"
        if tree.files.setdefault(path, data) != data:
            tree.skipped[where] = "another line has the same key"
    return tree


# The knowledge graph of the reference MCP memory server


def _is_entity_or_relation(record: Record) -> bool:
    return record.get("type") in ("entity", "relation")


def _read_entity_or_relation(record: Record) -> Record:
    """Return the record as it is. Raise ValueError if it has a lone surrogate, which no file can hold."""
    json.dumps(record, ensure_ascii=False).encode()
    return record


def _convert_graph(records: Mapping[str, Record], namespace: str | None) -> Tree:
    """Make a memory of each entity, with its observations as a list, and a typed link of each relation."""
    entities = {where: record for where, record in records.items() if record["type"] == "entity"}
    relations = {where: record for where, record in records.items() if record["type"] == "relation"}
    tree = Tree()
    fields: dict[str, dict[str, Any]] = {}
    observations: dict[str, list[str]] = {}
    for where, entity in entities.items():
        name = meta.text(entity.get("name"))
        if not name:
            tree.skipped[where] = "an entity without a name"
            continue
        kind = meta.text(entity.get("entityType")) or "Entity"
        fields.setdefault(
            name, {"type": kind, "title": name, schema.ENTITIES: [name]} | frontmatter.generated_field(entity)
        )
        observations.setdefault(name, []).extend(meta.texts(entity.get("observations")))

    paths = _entity_paths(fields, check_namespace(namespace))
    for where, relation in relations.items():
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


def _entity_paths(names: Collection[str], namespace: str) -> dict[str, str]:
    """Choose a path for each entity's name. A slug that is shared, or is no portable file name, gets a hash too."""
    uses = Counter(map(slug, names))
    paths = {}
    for name in names:
        stem = slug(name)
        if uses[stem] > 1 or not Ref(namespace, stem).is_portable():
            stem += "-" + hashlib.sha256(name.encode()).hexdigest()[:6]
        paths[name] = f"{namespace}/entities/{stem}.md"
    return paths


# Choosing the importer for each line


class LineImporter(NamedTuple):
    """A format of JSON Lines."""

    name: str
    detect: Callable[[Record], bool]
    read: Callable[[Record], Any]  # It raises for a damaged record.
    convert: Callable[[Mapping[str, Any], str | None], Tree]  # It takes what `read` returned, and the namespace.


# A line goes to the first that detects it. A file that mixes formats is named after the last.
IMPORTERS = [
    LineImporter("okf-jsonl", _is_exported_file, _read_exported_file, _convert_export),
    LineImporter("memory-jsonl", _is_entity_or_relation, _read_entity_or_relation, _convert_graph),
]


def convert(records: Mapping[str, Record], namespace: str | None) -> tuple[str, Tree]:
    """Convert what `parse` found. Return the name of the format, and the files by their paths in the vault."""
    tree = Tree()
    accepted: dict[LineImporter, dict[str, Any]] = defaultdict(dict)
    for where, record in records.items():
        importer = next((one for one in IMPORTERS if one.detect(record)), None)
        if importer is None:
            tree.skipped[where] = "not a JSON record of a known kind"
            continue
        try:
            value = importer.read(record)
        except (KeyError, TypeError, AttributeError, ValueError):
            tree.skipped[where] = "an incomplete or damaged record"
        else:
            accepted[importer][where] = value
    if records and not accepted:
        raise InvalidInput("No line is a record of okf, of the MCP memory server, or with a `key`. Check the file.")
    format = IMPORTERS[0].name
    for importer in IMPORTERS:
        if importer in accepted:
            format = importer.name
            converted = importer.convert(accepted[importer], namespace)
            tree.files |= converted.files
            tree.skipped |= converted.skipped
    return format, tree
