"""Find the files that `okf export --rules` has written."""

from pathlib import Path

from okf.format.project_documents import EXPORT_MARK
from okf.store import code

_INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")
_RULE_FOLDERS = (".claude/rules", ".cursor/rules", ".github/instructions")


def exported_files(project: Path) -> list[str]:
    """List them by their paths in the project."""
    rule_files = [f"{folder}/{path.name}" for folder in _RULE_FOLDERS for path in (project / folder).glob("okf-*")]
    return [name for name in (*_INSTRUCTIONS, *sorted(rule_files)) if _is_exported(project, name)]


def _is_exported(project: Path, name: str) -> bool:
    file = code.find(project, name)
    return file is not None and EXPORT_MARK in (code.text(file) or "")
