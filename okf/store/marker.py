"""Log the paths that okf writes, so that every process sees the others' writes at once."""

import os
from pathlib import Path

from okf.store import files

_MAX_BYTES = 2**20
_HEADER_BYTES = 16

Position = tuple[bytes, int]  # the log's header, and an offset in it
_NO_LOG = (b"", 0)


class Marker:
    """The change log of one checkout. It starts with a random header, so a reader can tell when it was begun again."""

    def __init__(self, state: Path) -> None:
        self._path = state / "changes"

    def record(self, paths: list[str]) -> None:
        """Append written paths to the log, and start a new log if it has grown too long. Hold the write lock."""
        header, size = self.position()
        if len(header) < _HEADER_BYTES or size > _MAX_BYTES:
            files.write(self._path, os.urandom(_HEADER_BYTES // 2).hex().encode())
        with open(self._path, "ab") as file:
            file.write("".join(path + "\n" for path in paths).encode())

    def position(self) -> Position:
        """Return the present end of the log, to pass to `since` later."""
        try:
            with open(self._path, "rb", buffering=0) as file:
                return file.read(_HEADER_BYTES), file.seek(0, os.SEEK_END)
        except OSError:
            return _NO_LOG

    def since(self, position: Position) -> tuple[list[str] | None, Position]:
        """Return the paths written after `position`, or None if they are not known, and the new position."""
        known_header, offset = position
        try:
            with open(self._path, "rb", buffering=0) as file:
                header = file.read(_HEADER_BYTES)
                if header != known_header:
                    return None, (header, file.seek(0, os.SEEK_END))
                file.seek(offset)
                data = file.readall()
        except OSError:
            if known_header:  # The log has gone.
                return None, _NO_LOG
            return [], _NO_LOG
        whole_lines = data[: data.rfind(b"\n") + 1]  # A writer may be in the middle of the last one.
        new_position = (header, offset + len(whole_lines))
        try:
            return whole_lines.decode().split("\n")[:-1], new_position
        except UnicodeDecodeError:
            return None, new_position
