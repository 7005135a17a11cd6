"""Time and memory for a note of some size and for one ten times as large, in shapes that strain a parser."""

import os
import random
import resource
import time

import okf
from okf.format import secrets
from okf.merge.memory import merge

SHAPES = {
    "prose": None,
    "one word": "a",
    "unspaced script": "数据库迁移",
    "blank lines": "\n",
    "spaces": " ",
    "headings": "# a\n",
    "dotted name": "a.b_",
    "links": "[a](b.md) ",
    "open brackets": "[a](",
    "open wikilinks": "[[",
    "backticks": "` `` [a](b) ",
    "fences": "```\n[a](b)\n",
    "carriage returns": "\r",
    "conflict markers": "<<<<<<< a\n",
    "almost secrets": "eyJa://a:-----BEGIN PRIVATE KEY-----",
}


def text_of(shape, size, seed):
    if unit := SHAPES[shape]:
        return "x\n" + unit * (size // len(unit.encode())) + "x"
    rng = random.Random(seed)
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(20_000)]
    return "\n\n".join(" ".join(rng.choices(words, k=30)) for _ in range(size // 196))


def exercise(project, text):
    vault = okf.Vault(project)
    base = vault.put("a", f"{text} zebra").path.read_bytes()
    ours = vault.edit("a", append="more", add_tags=["t"]).path.read_bytes()
    assert vault.search("zebra")[0].key == "a"
    vault.validate()
    secrets.redact(text)
    merge("default/a.md", base, ours, base + b"other\n")


def measure(project, shape, size, seed):
    """Seconds, and megabytes above those of a process that did the same with a tiny note."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            resource.setrlimit(resource.RLIMIT_CPU, (300, 300))
            before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
            exercise(project, text_of(shape, size, seed))
            grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
            os.write(writing, f"{time.perf_counter() - started} {grown}".encode())
        finally:
            os._exit(0)
    os.close(writing)
    os.waitpid(child, 0)
    with open(reading) as answer:
        return tuple(map(float, answer.read().split())) or (float("inf"), float("inf"))


def run(scratch, size, seed):
    exercise(scratch / "warm", "[a](b)\n```")
    lines = [f"\n| Shape | {size:,} bytes | {size * 10:,} bytes | Time ratio |\n|---|---|---|---|"]
    for number, shape in enumerate(SHAPES):
        small, large = (measure(scratch / f"{number}-{n}", shape, n, seed) for n in (size, size * 10))
        cells = (f"{seconds:.2f} s, {megabytes:.0f} MB" for seconds, megabytes in (small, large))
        lines.append(f"| {shape} | {' | '.join(cells)} | {large[0] / small[0]:.1f} |")
    return "\n".join(lines)
