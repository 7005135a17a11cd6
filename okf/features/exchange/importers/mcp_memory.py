"""An mcp-memory store, whose notes name their own key and namespace."""

import re
from collections.abc import Mapping

from okf.errors import InvalidInput
from okf.features.exchange.importers import mending
from okf.features.exchange.importers.base import FolderImporter, Step, is_reserved, note_fields
from okf.format import content, meta, models, schema
from okf.format.document import Document
from okf.store.keys import portable_ref

_JSON_BLOCK = re.compile(r"^```json\n(.*)\n```\s*\Z", re.DOTALL | re.MULTILINE)


class Importer(FolderImporter):
    @staticmethod
    def detect(documents: Mapping[str, Document]) -> bool:
        notes = note_fields(documents)
        keyed = [fields for fields in notes if "key" in fields and "namespace" in fields]
        return len(keyed) > len(notes) / 2

    def reason_to_skip(self, path: str) -> str | None:
        document = self.documents.get(path)
        is_memory = document is not None and "key" in document.fields
        return "a generated listing" if is_reserved(path) and not is_memory else None

    def path_of(self, path: str, document: Document) -> str:
        namespace = self.namespace or meta.text(document.fields.get("namespace")) or None
        try:
            return portable_ref(meta.text(document.fields.get("key")), namespace).path
        except InvalidInput:
            return path

    def steps(self, path: str) -> list[Step]:
        return [
            Step("key, namespace and content type moved out of its fields", self._adapt),
            Step("authors, status or sources given a valid form", _mend),
            *mending.STEPS,
        ]

    def _adapt(self, document: Document) -> Document:
        changes: dict[str, str | None] = {"key": None, "namespace": None, "content_type": None}
        block = _JSON_BLOCK.search(document.body) if document.fields.get("content_type") == "json" else None
        if block:
            document = document.with_body(content.to_body(content.from_json(block[1])))
            changes[schema.CONTENT] = "json"
        return document.with_fields(changes)


def _mend(document: Document) -> Document:
    mended = models.mend_fields(document.fields).value
    changes = {name: value for name, value in mended.items() if value != document.fields[name]}
    return document if document.damage else document.with_fields(changes)
