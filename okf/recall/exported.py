"""Find the files that `okf export --rules` has written."""

import os
from collections.abc import Iterator
from pathlib import Path

from okf.anchors import code
from okf.clients import INSTRUCTION_FILES, RULE_FOLDERS
from okf.format.project_documents import EXPORT_MARK
from okf.store.files import signature


def exported_files(project: Path) -> list[str]:
    """List the exported files by their paths in the project."""
    return [name for name in _candidates(project) if _is_exported(project, name)]


def has_export(project: Path) -> bool:
    """Tell whether the project has any exported file."""
    return any(_is_exported(project, name) for name in _candidates(project))


def export_version(project: Path) -> list[int]:
    """Return a value that changes whenever an export, or a checkout, writes one of the files."""
    paths = (project / name for name in (*INSTRUCTION_FILES, *RULE_FOLDERS))
    return [signature(path.stat()) for path in paths if path.exists()]


def _candidates(project: Path) -> Iterator[str]:
    """Yield the paths at which an export may have written."""
    yield from INSTRUCTION_FILES
    for folder in RULE_FOLDERS:
        if os.path.isdir(f"{project}/{folder}"):
            yield from sorted(f"{folder}/{path.name}" for path in (project / folder).glob("okf-*"))


def _is_exported(project: Path, name: str) -> bool:
    """Tell whether a file has the mark of an export."""
    file = code.find(project, name)
    return file is not None and EXPORT_MARK in (code.text(file) or "")
