"""Latency, start-up and memory by the number of notes. Scratch goes to TMPDIR, which should be on a real disk."""

import asyncio
import math
import os
import random
import shutil
import string
import sys
import time
from argparse import ArgumentParser
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

from benchmarks import corpus, options, report
from benchmarks.corpus import Note
from benchmarks.report import Figures, Results
from benchmarks.systems import TIMEOUT, Answer, Fts5, Okf, OkfHybrid, System, write_markdown
from benchmarks.timing import T, each, p95, timed

# How often each is measured.
QUESTIONS = 300
RETRIEVES = 200
STORES = 100
STORE_SEARCHES = 30
EDITS = 10
STARTS = 3
COMMANDS = 15
BLOCK = 25  # calls between two blocks of calls that do nothing. The machine's speed drifts within a run.

SIZES = [1_000, 2_000, 10_000, 100_000]
BUDGET = 8.0  # seconds for each measurement of another system; okf always does every repetition
MOST_EMBEDDED = 1_000  # notes; more get random vectors
NEW = "new"  # the folder of the notes stored during a run
# What a command cannot do without, started and ended as `okf` does it.
GET_LIBRARIES = """
import gc, os
gc.disable()
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import click, dataclasses, frontmatter, hashlib, json, pathlib, sqlite3
gc.freeze()
"""
SEARCH_LIBRARIES = (
    GET_LIBRARIES + "import numpy, Stemmer, whoosh.filedb.filetables, whoosh.filedb.structfile; gc.freeze()\n"
)
STAT = """
for top, _, names in os.walk(os.environ["OKF_ROOT"]):
    for name in names:
        os.lstat(f"{top}/{name}")
"""
ROWS = {
    "nothing_ms": ("MCP call that does nothing, ms", ",.2f"),
    "search_ms": ("Search, median ms", ",.1f"),
    "search_p95_ms": ("Search, p95 ms", ",.1f"),
    "search_ratio": ("Search ÷ call that does nothing", ",.1f"),
    "searches": ("Questions timed", "d"),
    "retrieve_ms": ("Retrieve, median ms", ",.1f"),
    "retrieve_ratio": ("Retrieve ÷ call that does nothing", ",.1f"),
    "store_ratio": ("Store ÷ call that does nothing", ",.1f"),
    "store_ms": ("Store, median ms", ",.1f"),
    "store_p95_ms": ("Store, p95 ms", ",.1f"),
    "store_search_ms": ("Store then search, median ms", ",.1f"),
    "store_search_found": ("Store then search, found", ".0%"),
    "fallbacks": ("Timed searches that fell back to keywords", "d"),
    "edit_ms": ("Hand edit until searchable, median ms", ",.1f"),
    "list_tools_s": ("Start until tools are listed, s", ".2f"),
    "import_mcp_s": ('`python -c "import mcp"`, s', ".2f"),
    "ready_s": ("Tools listed until the first full search, s", ".2f"),
    "resident_mb": ("Resident memory after the searches, MB", ",.0f"),
    "index_s": ("Full keyword index, whole process, s", ",.1f"),
    "embedded_per_s": ("Passages embedded a second", ",.0f"),
    "cli_get_s": ("`okf get`, whole process, s", ".2f"),
    "cli_search_s": ("`okf search`, whole process, s", ".2f"),
    "cli_get_ratio": ("`okf get` ÷ `python -c pass`", ".1f"),
    "get_libraries_ratio": ("Importing its libraries ÷ `python -c pass`", ".1f"),
    "cli_search_ratio": ("`okf search` ÷ `python -c pass`", ".1f"),
    "search_libraries_ratio": ("Importing its libraries ÷ `python -c pass`", ".1f"),
    "stat_ratio": ("Those, and a `stat` of each note ÷ `python -c pass`", ".1f"),
}


def load_okf(okf: Okf, notes: list[Note]) -> Figures:
    """Both modes share one vault and its keyword index, so that it is built once."""
    figures: Figures = {}
    keyword = Okf(okf.folder, okf.peers)
    if not okf.notes_folder.exists():
        keyword.write(notes)
        figures["index_s"] = timed(keyword.index)
    shutil.rmtree(okf.notes_folder / NEW, ignore_errors=True)
    if isinstance(okf, OkfHybrid):
        real = len(notes) <= MOST_EMBEDDED
        script = str(Path(__file__).with_name("fill_vectors.py"))
        passages, seconds = map(float, okf.run(sys.executable, script, "real" if real else "random").split())
        if real:
            figures["embedded_per_s"] = passages / seconds
    return figures


def commands(okf: Okf, notes: list[Note], questions: list[str]) -> Figures:
    """Each kind takes its turn, so that all meet the same machine."""
    times: dict[str, list[float]] = {}
    for note, question in zip(notes[:COMMANDS], questions, strict=False):
        kinds = {
            "python": (sys.executable, "-c", "pass"),
            "cli_get": (*okf.program, "get", note.key),
            "cli_search": (*okf.program, "search", question, "--json"),
            "get_libraries": (sys.executable, "-c", GET_LIBRARIES),
            "search_libraries": (sys.executable, "-c", SEARCH_LIBRARIES),
            "stat": (sys.executable, "-c", SEARCH_LIBRARIES + STAT),
        }
        for kind, command in kinds.items():
            times.setdefault(kind, []).append(timed(okf.run, *command))
    seconds = {kind: median(values) for kind, values in times.items()}
    ratios = {f"{kind}_ratio": value / seconds["python"] for kind, value in seconds.items()}
    return ratios | {"cli_get_s": seconds["cli_get"], "cli_search_s": seconds["cli_search"]}


async def start_up(system: System) -> Figures:
    starts = []
    imports = []
    for _ in range(STARTS):
        imports.append(timed(system.run, sys.executable, "-c", "import mcp"))
        started = time.perf_counter()
        async with system.running():
            starts.append(time.perf_counter() - started)
    return {"list_tools_s": median(starts), "import_mcp_s": median(imports)}


async def beside_nothing(
    action: Callable[[T], Awaitable[object]], items: list[T], *, idle: Fts5, budget: float
) -> tuple[list[float], float]:
    """The action's times, and the median time of the calls that do nothing between them."""
    times: list[float] = []
    nothings: list[float] = []
    for first in range(0, len(items), BLOCK):
        if sum(times) < budget:
            nothings += await each(lambda _: idle.call("nothing"), range(BLOCK))
            times += await each(action, items[first : first + BLOCK], budget - sum(times))
    return times, median(nothings)


async def reads(system: System, *, idle: Fts5, notes: list[Note], questions: list[str], budget: float) -> Figures:
    answers: list[Answer] = []

    async def search(question: str) -> None:
        answers.append(await system.search(question))

    async def retrieve(note: Note) -> None:
        text = await system.retrieve(note.key)
        if note.title not in text:
            raise RuntimeError(f"{system.name} did not return {note.key}: {text}")

    searches, nothing = await beside_nothing(search, questions, idle=idle, budget=budget)
    resident = system.resident_megabytes()
    retrieves, nothing_then = await beside_nothing(retrieve, notes, idle=idle, budget=budget)
    return {
        "nothing_ms": 1e3 * nothing,
        "search_ms": 1e3 * median(searches),
        "search_p95_ms": 1e3 * p95(searches),
        "search_ratio": median(searches) / nothing,
        "searches": len(searches),
        "fallbacks": sum(answer.degraded for answer in answers),
        "resident_mb": resident,
        "retrieve_ms": 1e3 * median(retrieves),
        "retrieve_ratio": median(retrieves) / nothing_then,
    }


def marked(notes: Iterator[Note], seed: str) -> Iterator[Note]:
    """New notes, each ending in a made-up word that is also its name."""
    draw = random.Random(seed)
    for note in notes:
        word = "".join(draw.choices(string.ascii_lowercase, k=12))
        yield replace(note, key=f"{NEW}/{word}", text=f"{note.text} {word}")


async def search_for(system: System, note: Note) -> Answer:
    return await system.search(note.text.split()[-1])


async def writes(system: System, fresh: Iterator[Note], *, idle: Fts5, budget: float) -> Figures:
    answers: dict[str, Answer] = {}

    async def store_then_search(note: Note) -> None:
        await system.store(note)
        answers[note.key] = await search_for(system, note)

    stores, nothing = await beside_nothing(system.store, list(islice(fresh, STORES)), idle=idle, budget=budget)
    await system.settle()
    await asyncio.sleep(1)  # Work that the burst left in the background is not the next figure's.
    both = await each(store_then_search, list(islice(fresh, STORE_SEARCHES)), budget)
    return {
        "store_ms": 1e3 * median(stores),
        "store_ratio": median(stores) / nothing,
        "store_p95_ms": 1e3 * p95(stores),
        "store_search_ms": 1e3 * median(both),
        "store_search_found": mean(key in answer.keys for key, answer in answers.items()),
        "fallbacks": sum(answer.degraded for answer in answers.values()),
    }


async def hand_edits(okf: Okf, fresh: Iterator[Note]) -> Figures:
    """Rewrite one note's file behind the server's back, and search until the new text is found."""

    async def edit(note: Note) -> None:
        write_markdown(okf.notes_folder, note, type="Agent Memory")
        async with asyncio.timeout(TIMEOUT):
            while note.key not in (await search_for(okf, note)).keys:
                await asyncio.sleep(0.001)

    first, *rest = (replace(note, key=f"{NEW}/edited") for note in islice(fresh, EDITS + 1))
    await edit(first)
    return {"edit_ms": 1e3 * median(await each(edit, rest))}


async def measure(system: System, idle: Fts5, task: corpus.Task, size: int) -> Figures:
    stream = corpus.recombined(task)
    notes = list(islice(stream, size))
    fresh = marked(stream, system.name)
    sample = random.Random(0).sample(notes, min(RETRIEVES, size))
    questions = corpus.distinct_questions(task, QUESTIONS)
    if isinstance(system, Okf):
        figures = load_okf(system, notes)
        budget = math.inf
    else:
        figures = {}
        budget = BUDGET
        system.write(notes)
        system.index()
    os.sync()  # Or the first durable store would pay for the bulk load.
    if type(system) is Okf:
        figures |= commands(system, sample, questions)
    figures |= await start_up(system)
    async with system.running():
        started = time.perf_counter()
        await system.settle()
        figures["ready_s"] = time.perf_counter() - started
        figures |= await reads(system, idle=idle, notes=sample, questions=questions, budget=budget)
        written = await writes(system, fresh, idle=idle, budget=budget)
        figures["fallbacks"] += written.pop("fallbacks")
        figures |= written
        if isinstance(system, Okf):
            figures |= await hand_edits(system, fresh)
    if not isinstance(system, OkfHybrid):
        del figures["fallbacks"]
    return figures


async def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, help="numbers of notes")
    chosen = options.parse(parser)
    task = corpus.tasks(chosen.data)["locomo long"]
    results: Results = {}
    for size in chosen.sizes:
        systems = results.setdefault(str(size), {})
        with TemporaryDirectory(prefix="okf-speed-") as scratch:
            idle = Fts5(Path(scratch, "idle"), chosen.peers)
            async with idle.running():
                for kind in chosen.systems:
                    if size <= kind.most_notes:
                        print(f"{kind.name} with {size:,} notes", file=sys.stderr)
                        folder = Path(scratch, "okf" if issubclass(kind, Okf) else kind.name)
                        systems[kind.name] = await measure(kind(folder, chosen.peers), idle, task, size)
        print(report.table(f"{size:,} notes", systems, ROWS), flush=True)
    report.finish(results, chosen)


if __name__ == "__main__":
    asyncio.run(main())
