"""Remove from the cache all that it holds of purged memories: their text, their terms and their vectors."""

import shutil
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

import filelock
import numpy as np

from okf.debug import suppress
from okf.errors import StorageError
from okf.search import branches
from okf.search.engine import Engine
from okf.search.segments import ERASED
from okf.store import files, places, unmerged

_WAIT_SECONDS = 60


def erase_cache(engine: Engine) -> None:
    """Delete the indexes of all the project's worktrees, and the vectors that no index needs any more.

    A whole index goes because a segment cannot be edited. The next search builds it again.
    """
    cache = engine.store.identity.shared_cache
    for checkout in (cache, *cache.glob("worktrees/*")):
        for page in (checkout / "view.html", *checkout.glob("cues-*.json"), *checkout.glob(".okf-*.tmp")):
            files.delete(page)
        branches.erase_mirrors(checkout)
        for folder in (checkout / unmerged.FOLDER, *checkout.glob("baselines-*")):
            shutil.rmtree(folder, ignore_errors=True)
        for index in checkout.glob("index-*"):
            _delete_segments(index)
    engine.forget()
    vector_files = sorted(places.cache_folder(None).glob("vectors-*.sqlite"))
    if vector_files:
        in_use = _digests_in_use(engine)
        for path in vector_files:
            _keep_only_vectors(path, in_use)


def _delete_segments(index: Path) -> None:
    """Delete an index's segments, and leave the file that tells other processes to close theirs."""
    with ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(index / "commit.lock", timeout=_WAIT_SECONDS))
        except filelock.Timeout:
            raise StorageError(f"Another process is writing {index}. Stop it, and purge again.") from None
        for folder in index.iterdir():
            if folder.is_dir():
                shutil.rmtree(folder)
        files.write(index / ERASED, b"", durable=False)


def _digests_in_use(engine: Engine) -> set[int]:
    """Return the digests of the passages in all of the user's indexes. All projects share one file of vectors."""
    with engine.snapshot() as snapshot:
        table = snapshot.index.table
        is_live = snapshot.index.live[table["passage_note"]]
        digests = set(table["passage_digest"][is_live].tolist())
    for path in places.cache_folder(None).parent.glob("*/**/segment-*/table.npz"):
        with suppress(Exception), np.load(path) as columns:  # A damaged segment only costs its vectors.
            digests.update(columns["passage_digest"].tolist())
    return digests


def _keep_only_vectors(path: Path, digests: set[int]) -> None:
    """Delete all other vectors from a file, leaving no trace in it. If that fails, delete the file."""
    try:
        with closing(sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)) as connection:
            unused = [row for row in connection.execute("SELECT digest FROM vectors") if row[0] not in digests]
            connection.execute("BEGIN")
            connection.executemany("DELETE FROM vectors WHERE digest = ?", unused)
            with suppress(sqlite3.OperationalError):  # A file of release 0.1.0 lacks this table.
                connection.executemany("DELETE FROM uses WHERE digest = ?", unused)
            connection.execute("COMMIT")
            connection.execute("VACUUM")  # Deleted rows would stay in free pages, and in the log.
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    except sqlite3.Error:
        for suffix in ("", "-wal", "-shm"):
            files.delete(path.with_name(path.name + suffix))
