"""Whether plain memories arrive when they are relevant, as real commits are replayed through the hooks.

DATA has memories that were written at a base commit of REPOSITORY, and later commits with a prompt and the relevant
memories for each. A commit is replayed as its prompt, and then the reads and the edits of each source file.
"""

import json
import re
from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks import replay
from benchmarks.replay import Conversation, Delivery, Project, average

COLUMNS = [
    "Tasks",
    "Relevant memories",
    "Came in full",
    "In full or as a pointer",
    "Unrelated in full, per task",
    "Pointers per task",
    "Characters per task",
    "Characters of a CLAUDE.md",
    "Characters of the briefing",
]
READ_WHOLE = 400  # A file with fewer lines is read whole.
READ_CONTEXT = 30  # lines on each side of a change
EDIT_CONTEXT = 3
HUNK_HEADER = re.compile(r"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)

Step = tuple[str, Delivery]  # what the agent did, and what came


@dataclass
class Hunk:
    """The lines of a change, with EDIT_CONTEXT around them, in the old file and in the new one."""

    old: slice
    new: slice


@dataclass
class Result:
    relevant: set[str]
    full: set[str]
    pointers: set[str]
    characters: int


def line_range(start: str, count: str) -> slice:
    """Return the slice for one side of a hunk's header, which counts from 1 and leaves out a count of 1."""
    first = max(int(start) - 1, 0)
    return slice(first, first + int(count or 1))


def split_lines(text: str) -> list[str]:
    """Return the lines with their ends. Unlike `str.splitlines`, git does not end a line at a form feed."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def read_file(conversation: Conversation, name: str, lines: list[str], hunks: list[Hunk]) -> Iterator[Step]:
    """Send a Read of a short file, or of the lines around each hunk of a long one."""
    path = str(conversation.project.root / name)
    margin = READ_CONTEXT - EDIT_CONTEXT
    is_whole = len(lines) < READ_WHOLE
    around_hunks = [(max(hunk.old.start - margin, 0), min(hunk.old.stop + margin, len(lines))) for hunk in hunks]
    for start, stop in [(0, len(lines))] if is_whole else around_hunks:
        window = {} if is_whole else {"offset": start + 1, "limit": stop - start}
        file = {
            "filePath": path,
            "content": "".join(lines[start:stop]),
            "startLine": start + 1,
            "numLines": stop - start,
            "totalLines": len(lines),
        }
        delivery = conversation.tool("Read", {"file_path": path} | window, {"type": "text", "file": file})
        yield f"read {name}:{start + 1}-{stop}", delivery


def edit_file(
    conversation: Conversation, name: str, old: list[str], new: list[str], hunks: list[Hunk]
) -> Iterator[Step]:
    """Apply each hunk to the file, and send its Edit."""
    path = conversation.project.root / name
    for hunk in hunks:
        path.write_bytes("".join(new[: hunk.new.stop] + old[hunk.old.stop :]).encode())
        before, after = "".join(old[hunk.old]), "".join(new[hunk.new])
        arguments = {"file_path": str(path), "old_string": before, "new_string": after}
        response = {"filePath": str(path), "oldString": before, "newString": after}
        yield f"edit {name}:{hunk.new.start + 1}", conversation.tool("Edit", arguments, response)


def change_file(conversation: Conversation, commit: str, name: str) -> Iterator[Step]:
    """Send the steps that bring one file to its state in `commit`."""
    project = conversation.project
    path = project.root / name
    text = project.git("show", f"{commit}:{name}")
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        arguments = {"file_path": str(path), "content": text}
        yield f"write {name}", conversation.tool("Write", arguments, {"type": "create", "filePath": str(path)})
        return
    diff = project.git("diff", f"--unified={EDIT_CONTEXT}", f"{commit}^", commit, "--", name)
    hunks = [Hunk(line_range(*sides[:2]), line_range(*sides[2:])) for sides in HUNK_HEADER.findall(diff)]
    old = split_lines(path.read_bytes().decode())
    yield from read_file(conversation, name, old, hunks)
    yield from edit_file(conversation, name, old, split_lines(text), hunks)


def task_steps(project: Project, task: dict[str, Any], sources: list[str]) -> Iterator[Step]:
    """Replay one commit in a new conversation. It gets no briefing, which would have a line for every memory."""
    commit = task["commit"]
    project.check_out(f"{commit}^")
    conversation = Conversation(project)
    yield "prompt", conversation.prompt(task["prompt"])
    options = ["--name-only", "-z", "--no-renames", "--diff-filter=AM"]
    for name in project.git("diff", *options, f"{commit}^", commit, "--", *sources).split("\0")[:-1]:
        yield from change_file(conversation, commit, name)


def score(task: dict[str, Any], steps: list[Step], labels: dict[str, str], is_verbose: bool) -> Result:
    """Add up a task's steps. `labels` maps the keys that okf chose to the names that DATA uses."""
    result = Result(set(task["relevant"]), set(), set(), 0)
    if is_verbose:
        print(f"{task['commit'][:8]} {task['prompt']}")
    for step, delivery in steps:
        full = {labels.get(key, key) for key in delivery.full}
        pointers = {labels.get(key, key) for key in delivery.pointers}
        result.full |= full
        result.pointers |= pointers
        result.characters += delivery.characters
        if is_verbose:
            replay.print_delivery(step, Delivery(full, pointers, delivery.characters), result.relevant)
    if is_verbose:
        for name in sorted(result.relevant - result.full - result.pointers):
            print(f"  ! missed   {name}")
    return result


def row(data: dict[str, Any], results: list[Result], briefing: Delivery) -> list[str]:
    """Return the cells of COLUMNS, after the repository's name."""
    relevant = [(name, result) for result in results for name in result.relevant]
    rules_file = "".join(f"- {text}\n" for text in data["memories"].values())
    return [
        data["repository"],
        str(len(results)),
        str(len(relevant)),
        average(name in result.full for name, result in relevant),
        average(name in result.full | result.pointers for name, result in relevant),
        average(len(result.full - result.relevant - set(data["general"])) for result in results),
        average(len(result.pointers) for result in results),
        f"{mean(result.characters for result in results):,.0f}",
        f"{len(rules_file):,}",
        f"{briefing.characters:,}",
    ]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path, metavar="REPOSITORY", help="a clone of the repository that DATA names")
    parser.add_argument("data", type=Path, metavar="DATA", help="such as benchmarks/data/click.json")
    replay.add_options(parser)
    arguments = parser.parse_args()
    data = json.loads(arguments.data.read_text("utf-8"))
    with replay.temporary_project(arguments.okf) as project:
        project.clone(arguments.repository)
        project.check_out(data["base"])
        labels = {}
        for name, text in data["memories"].items():
            labels[json.loads(project.okf("remember", "--json", "--", text))["key"]] = name
        briefing = Conversation(project).start()
        results = []
        for task in replay.evenly_spaced(data["tasks"], arguments.limit):
            steps = list(task_steps(project, task, data["sources"]))
            results.append(score(task, steps, labels, arguments.verbose))
    replay.print_table(COLUMNS, [row(data, results, briefing)])


if __name__ == "__main__":
    main()
