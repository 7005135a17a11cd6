"""What an import and an export return."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Imported:
    """The counts are of memories, but for `files`: attachments, listings and other files that came along."""

    format: str
    created: int
    updated: int
    unchanged: int
    files: int
    skipped: dict[str, str]  # the reason for each
    dry_run: bool
    warnings: list[str]


@dataclass(frozen=True)
class Exported:
    path: Path
    memories: int
    warnings: list[str]
