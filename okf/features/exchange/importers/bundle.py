"""An OKF bundle."""

import posixpath
from collections.abc import Mapping
from functools import cached_property, partial

from okf.features.exchange.importers import mending
from okf.features.exchange.importers.base import FolderImporter, Step, is_reserved, note_fields
from okf.format import meta, validation
from okf.format.document import Document

_ABOUT_THE_BUNDLE = ("readme.md", "agents.md", "contributing.md", "skill.md", "license.md", "changelog.md")


class Importer(FolderImporter):
    @staticmethod
    def detect(documents: Mapping[str, Document]) -> bool:
        if _version(documents):
            return True
        notes = note_fields({path: one for path, one in documents.items() if not _is_about_bundle(path, one)})
        # Basic Memory's notes have a type too, and a permalink tells them apart.
        return bool(notes) and all(fields.get("type") and "permalink" not in fields for fields in notes)

    @cached_property
    def _is_lenient(self) -> bool:
        return validation.is_lenient(self.documents.get("index.md"))

    def reason_to_skip(self, path: str) -> str | None:
        document = self.documents.get(path)
        if self._is_lenient and document and not is_reserved(path) and validation.is_no_concept(document):
            return "it has no type, so OKF 0.3 takes it for no concept"
        return None

    def is_listing(self, path: str, document: Document) -> bool:
        return path.endswith(("index.md", "log.md")) and validation.is_listing(path, document)

    def steps(self, path: str) -> list[Step]:
        """In a bundle that says that it is OKF, a tag with a comma is one tag."""
        if not _version(self.documents):
            return mending.STEPS
        return [
            mending.RESHAPE,
            mending.SET_ASIDE._replace(apply=partial(mending.set_aside, is_lenient=self._is_lenient)),
            mending.DATE,
        ]


def _version(documents: Mapping[str, Document]) -> str:
    return meta.text(documents["index.md"].fields.get("okf_version")) if "index.md" in documents else ""


def _is_about_bundle(path: str, document: Document) -> bool:
    return posixpath.basename(path).lower() in _ABOUT_THE_BUNDLE and validation.is_no_concept(document)
