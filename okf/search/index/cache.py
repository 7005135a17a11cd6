"""The folder of segments that every process shares, and the lock that lets one of them commit."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from okf.format import media
from okf.search.index.segments import Segment
from okf.store import files
from okf.store.files import signature

# Raise it whenever analysis, passages, the table or a segment's files change, so that older indexes are not read.
VERSION = 18
ERASED = "erased"  # A purge writes this file anew, so that other processes let go of the segments that they hold.


class SegmentCache:
    def __init__(self, cache: Path) -> None:
        # An installation that reads PDFs indexes more text, so it cannot share segments with one that does not.
        suffix = "-pdf" if media.reads_pdf() else ""
        self.folder = cache / f"index-{VERSION}{suffix}"

    def names(self) -> list[str]:
        try:
            return sorted(name for name in os.listdir(self.folder) if name.startswith("segment-"))
        except OSError:
            return []

    def last_erasure(self) -> int | None:
        """Return a value that changes at each purge."""
        with suppress(OSError):
            return signature(os.stat(f"{self.folder}/{ERASED}"))
        return None

    def load(self, opened: Sequence[Segment]) -> list[Segment]:
        """The segments on disk. A damaged one is dropped, and its notes are indexed again from their files."""
        known = {segment.name: segment for segment in opened}
        segments = []
        for name in self.names():
            try:
                segments.append(known.get(name) or Segment(self.folder / name))
            except (OSError, MemoryError):  # It has just gone, or this process is short of something. It may be sound.
                continue
            except Exception:  # Whoosh and numpy raise all sorts for files that they did not write.
                self.delete(name)
        return segments

    def _delete_drafts(self) -> None:
        """Those that a killed process has left."""
        for draft in self.folder.glob("draft-*"):
            self.delete(draft.name)

    def delete(self, name: str) -> None:
        shutil.rmtree(self.folder / name, ignore_errors=True)

    @contextmanager
    def committing(self, wait: float) -> Iterator[bool]:
        """True once this process is the one that may write. Raises OSError if the folder is not writable."""
        import filelock

        files.make_private_folder(self.folder)
        lock = filelock.FileLock(self.folder / "commit.lock")
        with suppress(filelock.Timeout):
            lock.acquire(timeout=wait)
        try:
            if lock.is_locked:
                self._delete_drafts()
            yield lock.is_locked
        finally:
            lock.release()
