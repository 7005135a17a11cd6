"""The knowledge graph of the reference MCP memory server.

An entity becomes a memory with its observations as a list, and a relation a typed link.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from okf.core.write import slug
from okf.features.exchange.importers import mending
from okf.features.exchange.importers.base import LineImporter
from okf.features.exchange.sources import Tree
from okf.format import links, meta, schema
from okf.format.document import Document
from okf.store.keys import Ref, check_namespace


class Importer(LineImporter):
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
            fields.setdefault(name, {"type": kind, "title": name, schema.ENTITIES: [name]} | mending.own_date(entity))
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
