"""A segment's files, held open so that another process may delete them, and read only where they are needed."""

import io
import os
import sys
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

_CHUNK = 2**20


class _SharedFile(io.RawIOBase):
    """Its position is its own. The descriptor's would be shared with every process that is forked from this one."""

    def __init__(self, path: Path) -> None:
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if whence == os.SEEK_END:
            offset += os.fstat(self._file.fileno()).st_size
        elif whence == os.SEEK_CUR:
            offset += self._position
        self._position = offset
        return offset

    def readinto(self, buffer: Any) -> int:
        count = 0
        if sys.platform != "win32":
            count = os.preadv(self._file.fileno(), [buffer], self._position)
        self._position += count
        return count

    def close(self) -> None:
        if hasattr(self, "_file"):  # Python also closes an object that could not be made.
            self._file.close()
        super().close()


def _open(path: Path) -> BinaryIO:
    if sys.platform == "win32":  # There, nobody could delete a file that is open.
        return io.BytesIO(path.read_bytes())
    return io.BufferedReader(_SharedFile(path))


class SegmentFiles:
    def __init__(self, folder: Path) -> None:
        """Raises OSError if the folder is gone."""
        names = sorted(name for name in os.listdir(folder) if not name.endswith("LOCK"))
        self._paths = [str(folder / name) for name in names]
        self._stamps = [_stamp(path) for path in self._paths]
        self.by_name = {name: _open(folder / name) for name in names}

    def checksum(self) -> str:
        value = 0
        buffer = memoryview(bytearray(_CHUNK))
        for name in self.by_name:
            value = zlib.crc32(name.encode(), value)
            for piece in _pieces(self.rewound(name), buffer):
                value = zlib.crc32(piece, value)
        return f"{value:08x}"

    def rewound(self, name: str) -> BinaryIO:
        file = self.by_name[name]
        file.seek(0)
        return file

    def have_changed(self) -> bool:
        """Whether any was written to since it was opened. Deleting one does no harm."""
        return any(_stamp(path) not in (None, stamp) for path, stamp in zip(self._paths, self._stamps, strict=True))

    def close(self) -> None:
        for file in self.by_name.values():
            file.close()


def _pieces(file: Any, buffer: memoryview) -> Iterable[memoryview]:
    count = file.readinto(buffer)
    while count:
        yield buffer[:count]
        count = file.readinto(buffer)


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        info = os.stat(path)
    except OSError:
        return None
    return info.st_size, info.st_mtime_ns
