"""Index many files on several cores. Each worker is a process that runs this module, and writes segments of its own."""

import gc
import json
import math
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from okf import call
from okf.debug import suppress
from okf.search.entries import Entry
from okf.search.segments import Overlay
from okf.search.sources import VaultFiles
from okf.store.store import Store

_MOST_WORKERS = 4
_MOST_NOTES = 25_000  # in one share. It is large, since each segment costs a search one lookup for each term.
_LONG_JOB = 12_000  # notes
_FIRST_NOTES = 500  # of each worker's first share of a long job, so that a search soon has something
_MOST_POSITIONS = 4_000_000  # of one segment, which bounds a worker's memory
_REPORT_EVERY = 100  # notes


class Step(NamedTuple):
    """A worker's report of its progress."""

    notes: int  # that were read since the last step
    has_saved: bool  # a segment


def index(project: Path, cache: Path, files: list[str]) -> Iterator[Step]:
    """Index files into segments in the folder `cache`, and yield the workers' progress. Hold the commit lock.

    No error is raised for a file that a worker cannot index. It is just in no segment afterwards.
    """
    if getattr(sys, "frozen", False):  # `sys.executable` is then no interpreter.
        return
    count = min(os.cpu_count() or 1, _MOST_WORKERS)
    shares = _shares(files, count)
    steps: queue.SimpleQueue[Step | None] = queue.SimpleQueue()  # None for a worker that has ended
    job: dict[str, object] = {"project": str(project), "cache": str(cache), "code": __file__}
    workers = []
    try:
        for number in range(count):
            with suppress(OSError):
                workers.append(_start_worker(job | {"shares": shares[number::count]}, steps))
        running = len(workers)
        while running:
            call.stop_if_cancelled()
            with suppress(queue.Empty):
                step = steps.get(timeout=0.1)
                if step is None:
                    running -= 1
                else:
                    yield step
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()


def _shares(files: list[str], workers: int) -> list[list[str]]:
    """Divide files into shares, of which every worker gets the same number. A long job starts with small ones."""
    start = _FIRST_NOTES * workers if len(files) > _LONG_JOB else 0
    shares = [files[first : first + _FIRST_NOTES] for first in range(0, start, _FIRST_NOTES)]
    rounds = math.ceil((len(files) - start) / workers / _MOST_NOTES)
    size = math.ceil((len(files) - start) / workers / rounds)
    return shares + [files[first : first + size] for first in range(start, len(files), size)]


def _start_worker(job: object, steps: "queue.SimpleQueue[Step | None]") -> "subprocess.Popen[bytes]":
    """Start a worker process, and a thread that sends it the job and puts its reports into `steps`."""
    # Not multiprocessing, which would run the calling program's main module again. -P keeps the project off the path.
    command = [sys.executable, "-P", *(["-E"] if sys.flags.ignore_environment else []), "-m", __name__]
    worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)

    def relay_steps() -> None:
        assert worker.stdin and worker.stdout
        with suppress(OSError, ValueError, TypeError), worker.stdin, worker.stdout:
            worker.stdin.write(json.dumps(job).encode() + b"\n")
            worker.stdin.flush()
            for line in worker.stdout:
                steps.put(Step(*json.loads(line)))
        steps.put(None)

    threading.Thread(target=relay_steps, daemon=True).start()
    return worker


def _run_worker() -> None:
    """Index the shares of the job on standard input. If the parent dies, the next report fails and ends the worker."""
    gc.disable()  # It makes many objects, and next to no cycles.
    job = json.loads(sys.stdin.buffer.readline())
    if not os.path.samefile(job["code"], __file__):  # The parent found okf by a path of its own.
        return
    source = VaultFiles(Store(Path(job["project"]), lambda: datetime.now(UTC)))
    for share in job["shares"]:
        draft = Overlay()
        for first in range(0, len(share), _REPORT_EVERY):
            batch = share[first : first + _REPORT_EVERY]
            draft.add(list(_analyse_files(source, batch)))
            _report(Step(len(batch), has_saved=False))
            if draft.table.positions >= _MOST_POSITIONS or first + _REPORT_EVERY >= len(share):
                draft.save(Path(job["cache"]))
                draft = Overlay()
                gc.collect()
                _report(Step(0, has_saved=True))


def _analyse_files(source: VaultFiles, files: list[str]) -> Iterator[Entry]:
    """Read and analyse files. One that is racy or cannot be read is left to the parent process."""
    for file in files:
        try:
            raw = source.read(file)
        except OSError:
            continue
        if not raw.is_racy:
            yield Entry(raw.parse(), raw.signature, raw.modified)


def _report(step: Step) -> None:
    """Send a step to the parent process."""
    print(json.dumps(step), flush=True)


if __name__ == "__main__":
    _run_worker()
