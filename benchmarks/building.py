"""A full index and a first embedding, beside an earlier commit's, and a server's first answer with no index."""

import asyncio
import io
import os
import shutil
import subprocess
import tarfile
import time
from argparse import ArgumentParser
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import corpus
from benchmarks.peers import Peers
from benchmarks.systems import Okf
from benchmarks.timing import timed

CHECKOUT = Path(__file__).parent.parent


def reindex(okf: Okf, code: Path, *, semantic: bool) -> float:
    shutil.rmtree(okf.folder / "cache", ignore_errors=True)
    environment = okf.environment() | {"PYTHONPATH": str(code), "OKF_SEMANTIC": str(int(semantic))}
    command = [*okf.program, "reindex"]
    return timed(lambda: subprocess.run(command, cwd=okf.folder, env=environment, check=True, capture_output=True))


def embed(okf: Okf, code: Path) -> float:
    return reindex(okf, code, semantic=True) - reindex(okf, code, semantic=False)


async def cold_start(okf: Okf, question: str) -> tuple[float, float, float]:
    """Seconds from the list of tools until the first answer, the first hit, and the first whole answer."""
    shutil.rmtree(okf.folder / "cache", ignore_errors=True)
    answers = []
    async with okf.running():
        started = time.perf_counter()
        while not answers or answers[-1][1].degraded:
            answer = await okf.search(question)
            answers.append((time.perf_counter() - started, answer))
            await asyncio.sleep(0.2)
    return answers[0][0], next(seconds for seconds, answer in answers if answer.keys), answers[-1][0]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds locomo/")
    parser.add_argument("--against", default="6f1df04", metavar="COMMIT", help="by default release 0.1.0")
    parser.add_argument("--indexed", type=int, default=100_000, help="notes")
    parser.add_argument("--embedded", type=int, default=10_000, help="notes")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    task = corpus.tasks(options.data)["locomo long"]
    with TemporaryDirectory(prefix="okf-building-") as scratch:
        earlier = Path(scratch, "earlier")
        archive = subprocess.check_output(["git", "-C", CHECKOUT, "archive", options.against, "okf"])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(earlier, filter="data")
        large, small = (Okf(Path(scratch, name), Peers(Path())) for name in ("large", "small"))
        large.write(list(islice(corpus.recombined(task), options.indexed)))
        small.write(list(islice(corpus.recombined(task), options.embedded)))
        os.sync()
        jobs = {
            f"Full index of {options.indexed:,} notes": lambda code: reindex(large, code, semantic=False),
            f"First embedding of {options.embedded:,}": lambda code: embed(small, code),
        }
        print(f"| Seconds | Now | At {options.against} | Ratio |\n|---|---:|---:|---:|")
        for name, job in jobs.items():
            pairs = [(job(CHECKOUT), job(earlier)) for _ in range(options.rounds)]
            now, before = map(median, zip(*pairs, strict=True))
            print(f"| {name} | {now:.0f} | {before:.0f} | {now / before:.2f} |", flush=True)
        first, hit, whole = asyncio.run(cold_start(large, corpus.distinct_questions(task, 1)[0]))
        print(f"With no index: an answer after {first:.1f} s, hits after {hit:.1f} s, all notes after {whole:.0f} s")


if __name__ == "__main__":
    main()
