"""JSON Lines: write okf's own, and hand the lines of a file to the importers that know them."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from okf.errors import InvalidInput
from okf.features.exchange import importers
from okf.features.exchange.importers.base import Skipped
from okf.features.exchange.importers.okf_jsonl import FORMAT
from okf.features.exchange.sources import Tree
from okf.format import meta
from okf.format.note import Note
from okf.format.text import decode
from okf.store.keys import Ref, is_memory

_VALUE_START = re.compile(r"\S")


def dump(path: str, data: bytes) -> str:
    """One file as a line. The file itself is what an import reads; the rest is for other tools."""
    record: dict[str, Any] = {"format": FORMAT, "path": path}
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
    readers = {name: importer(namespace) for name, importer in importers.for_lines().items()}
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
