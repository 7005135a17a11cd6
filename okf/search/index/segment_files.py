"""A segment's files, read whole or held open, so that another process may delete them."""

import io
import os
import sys
import weakref
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias

_CHUNK = 2**20
_LARGE = 2**20  # bytes


class _SharedFile(io.RawIOBase):
    """Its position is its own. The descriptor's would be shared with every process that is forked from this one.

    Windows never has one. The tests of the platform are for mypy.
    """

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

    def read_at(self, position: int, length: int) -> bytes:
        """All of it, unless the file ends first. A network file system may give less at a time."""
        data = b""
        if sys.platform != "win32":
            while len(data) < length:
                piece = os.pread(self._file.fileno(), length - len(data), position + len(data))
                if not piece:
                    break
                data += piece
        return data

    def close(self) -> None:
        if hasattr(self, "_file"):  # Python also closes an object that could not be made.
            self._file.close()
        super().close()


_File: TypeAlias = "io.BytesIO | io.BufferedReader[_SharedFile]"


def _is_read_whole(size: int) -> bool:
    """A vault may have many small segments, and a process few descriptors. Windows deletes no file that is open."""
    return size < _LARGE or sys.platform == "win32"


class SegmentFiles:
    def __init__(self, folder: Path) -> None:
        """Raises OSError if the folder is gone."""
        self._by_name: dict[str, _File] = {}
        self._stamps: dict[str, tuple[int, int] | None] = {}  # of the open files, by path
        self.close = weakref.finalize(self, _close, self._by_name)
        self.close.atexit = False  # A watcher's thread may still be reading then.
        for name in sorted(os.listdir(folder)):
            path = folder / name
            if _is_read_whole(path.stat().st_size):
                self._by_name[name] = io.BytesIO(path.read_bytes())
            else:
                self._stamps[str(path)] = _stamp(str(path))
                self._by_name[name] = io.BufferedReader(_SharedFile(path))

    def checksum(self) -> str:
        value = 0
        buffer = memoryview(bytearray(_CHUNK))
        for name in self._by_name:
            value = zlib.crc32(name.encode(), value)
            for piece in _pieces(self.rewound(name), buffer):
                value = zlib.crc32(piece, value)
        return f"{value:08x}"

    def rewound(self, name: str) -> _File:
        file = self._by_name[name]
        file.seek(0)
        return file

    def random_access(self, name: str) -> Callable[[int, int], bytes]:
        """A function from a position and a length to the bytes there."""
        file = self._by_name[name]
        if isinstance(file, io.BufferedReader):
            return file.raw.read_at
        data = file.getvalue()  # It is not copied.
        return lambda position, length: data[position : position + length]

    def have_changed(self) -> bool:
        """Whether an open one was written to since it was opened. Deleting one does no harm."""
        return any(_stamp(path) not in (None, stamp) for path, stamp in self._stamps.items())


def _close(files: dict[str, _File]) -> None:
    for file in files.values():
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
    return info.st_size, info.st_ctime_ns
