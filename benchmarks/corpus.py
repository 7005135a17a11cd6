"""The notes and questions that the benchmarks use."""

import json
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from okf.search.languages import LANGUAGES

NOTE_LENGTH = 500  # characters
TECHNICAL = Path(__file__).parent / "data" / "technical.json"


@dataclass(frozen=True)
class Note:
    key: str
    title: str
    text: str


@dataclass(frozen=True)
class Task:
    notes: list[Note]
    questions: list[tuple[str, set[str]]]  # each with the keys that answer it
    unrelated: list[str]
    stemmer: str | None  # Snowball's for its language, unless that is English


def read_task(path: Path) -> Task:
    data = json.loads(path.read_text(encoding="utf-8"))
    language = LANGUAGES.get(path.stem.rpartition("-")[2])  # as in flight-ru.json
    return Task(
        notes=[Note(item["key"], item["title"], item["text"]) for item in data["memories"]],
        questions=[(item["question"], set(item["relevant"])) for item in data["questions"] if item["relevant"]],
        unrelated=data.get("unrelated", []),
        stemmer=language.stemmer if language else None,
    )


def tasks(data: Path) -> dict[str, Task]:
    return {
        **{path.stem: read_task(path) for path in sorted((data / "retrieval").glob("*.json"))},
        "locomo long": read_task(data / "locomo" / "long.json"),
        "locomo short": read_task(data / "locomo" / "short.json"),
        "technical": read_task(TECHNICAL),
    }


def distinct_questions(task: Task, number: int) -> list[str]:
    return random.Random(0).sample(sorted({question for question, _ in task.questions}), number)


def recombined(task: Task) -> Iterator[Note]:
    """Endless notes of sentences drawn from the task's, a hundred to a folder, and the same on every run."""
    pieces = {piece.strip() for note in task.notes for piece in re.split(r"(?<=[.!?])\s+|\n", note.text)}
    sentences = sorted(piece for piece in pieces if 20 <= len(piece) <= 200)
    draw = random.Random(0)
    for number in count():
        text = draw.choice(sentences)
        while len(text) < NOTE_LENGTH - 35:  # The last sentence overshoots by about this much.
            text += " " + draw.choice(sentences)
        title = " ".join(re.findall(r"\w+", draw.choice(sentences))[:6])
        yield Note(f"topic-{number // 100}/note-{number}", title, text)
