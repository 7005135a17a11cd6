"""Whether the lessons that a real task cited arrive at its first prompt, when a project's history is replayed.

Each FILE has a project's lessons and its later tasks, in the form that benchmarks.citations writes.
"""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from statistics import median
from typing import Any

from benchmarks import replay
from benchmarks.recall import SMALL_TALK
from benchmarks.replay import Conversation, Delivery, Project, average

COLUMNS = [
    "Cited tasks",
    "A cited lesson comes",
    "Comes in full",
    "Share in full that was cited",
    "Median characters",
    "Speaks on uncited plans (at all / in full)",
    "On chores",
    "On small talk",
    "Search recall@5",
]
SEARCH_RESULTS = 50  # Several results can be sections of one file, so five files need more than five results.


@dataclass
class Result:
    kind: str  # cited, uncited, chore or small talk
    delivery: Delivery
    cited: set[str]  # paths
    found: set[str]  # the first five files that a search for a cited task gives


def is_visible(lesson: dict[str, Any], asked: int) -> bool:
    """Tell whether the lesson was in the project just before the commit at position `asked`."""
    return bool(lesson["added"] < asked and (lesson["removed"] is None or lesson["removed"] >= asked))


def lesson_file(lesson: dict[str, Any]) -> str:
    if not lesson["frontmatter"]:
        return str(lesson["content"])
    return f"---\n{lesson['frontmatter']}\n---\n\n{lesson['content']}"


class RebuiltHistory:
    """A project that holds only the lessons, as first written, and an empty file for each path that they name."""

    def __init__(self, project: Project, lessons: list[dict[str, Any]]) -> None:
        self.project = project
        self.lessons = lessons
        self.files: dict[str, str] = {}
        project.git("init", "--quiet")

    def go_to(self, task: dict[str, Any]) -> dict[str, str]:
        """Commit and adopt the lessons that `task` could see, and return their paths by key."""
        visible = [lesson for lesson in self.lessons if is_visible(lesson, task["asked"])]
        named = {name for lesson in visible for name in lesson["names"]} - {lesson["path"] for lesson in self.lessons}
        files = dict.fromkeys(named, "") | {lesson["path"]: lesson_file(lesson) for lesson in visible}
        if files != self.files:
            self._commit(files)
            if top_folders(files) != top_folders(self.files):
                self.project.okf("adopt")
            self.files = files
        return {lesson["key"]: lesson["path"] for lesson in visible}

    def _commit(self, files: dict[str, str]) -> None:
        for name in self.files.keys() - files.keys():
            (self.project.root / name).unlink()
        for name, text in files.items() - self.files.items():
            path = self.project.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
        self.project.git("add", "--all")
        self.project.git("commit", "--quiet", "--message", "Change the lessons")


class RealHistory:
    """A clone of the real project, where its plans and manuals compete with the lessons."""

    def __init__(self, project: Project, lessons: list[dict[str, Any]], repository: Path) -> None:
        self.project = project
        self.folders = sorted(top_folders(lesson["path"] for lesson in lessons))
        project.clone(repository)

    def go_to(self, task: dict[str, Any]) -> dict[str, str]:
        """Check out and adopt the parent of the task's commit, and return its lessons' paths by key."""
        self.project.check_out(f"{task['commit']}^")
        self.project.okf("adopt")
        # A lesson may have moved since it was first written. Its key is its file's name, which it keeps.
        paths = self.project.git("ls-files", "-z", "--", *self.folders).split("\0")
        return {PurePosixPath(path).stem: path for path in paths if path}


def top_folders(files: Iterable[str]) -> set[str]:
    """Return the files' folders to a depth of two, such as docs/solutions."""
    return {"/".join(name.split("/")[:-1][:2]) for name in files}


def search(project: Project, text: str) -> set[str]:
    """Return the first five files that a search for `text` gives."""
    reply = json.loads(project.okf("search", "--json", "--limit", str(SEARCH_RESULTS), "--", text))
    files = dict.fromkeys(hit["key"] for hit in reply["results"])
    return set(list(files)[:5])


def ask(project: Project, kind: str, text: str, cited: set[str], is_verbose: bool) -> Result:
    """Send `text` as the first prompt of a new conversation."""
    delivery = Conversation(project).prompt(text)
    if is_verbose and (cited or delivery.names):
        print(f"{kind}: {text.splitlines()[0]}")
        replay.print_delivery("prompt", delivery, cited)
        for path in sorted(cited - delivery.names):
            print(f"  ! missed   {path}")
    return Result(kind, delivery, cited, search(project, text) if cited else set())


def replay_file(path: Path, arguments: Namespace) -> list[Result]:
    data = json.loads(path.read_text("utf-8"))
    tasks = sorted(data["questions"], key=lambda task: task["asked"])
    small_talk = [text.strip() for text in SMALL_TALK.split("|")]
    results = []
    with replay.temporary_project(arguments.okf) as project:
        history: RealHistory | RebuiltHistory
        if arguments.repository:
            history = RealHistory(project, data["memories"], arguments.repository)
        else:
            history = RebuiltHistory(project, data["memories"])
        for task in replay.evenly_spaced(tasks, arguments.limit):
            paths = history.go_to(task)
            cited = {paths.get(key, key) for key in task["relevant"]}
            results.append(ask(project, task["kind"], task["text"], cited, arguments.verbose))
        # Small talk comes last, when the project has the most lessons that could match it.
        for text in replay.evenly_spaced(small_talk, arguments.limit):
            results.append(ask(project, "small talk", text, set(), arguments.verbose))
    return results


def speaks(results: list[Result], kind: str) -> str:
    """Return the shares of the tasks of `kind` that got any text, and that got a text in full."""
    deliveries = [result.delivery for result in results if result.kind == kind]
    if not deliveries:
        return "–"
    return f"{average(bool(d.names) for d in deliveries)} / {average(bool(d.full) for d in deliveries)}"


def row(name: str, results: list[Result]) -> list[str]:
    """Return the cells of COLUMNS, after `name`."""
    tasks = [result for result in results if result.kind == "cited"]
    return [
        name,
        str(len(tasks)),
        average(bool(task.cited & task.delivery.names) for task in tasks),
        average(bool(task.cited & task.delivery.full) for task in tasks),
        average(path in task.cited for task in tasks for path in task.delivery.full),
        f"{median(task.delivery.characters for task in tasks):,.0f}" if tasks else "–",
        *(speaks(results, kind) for kind in ("uncited", "chore", "small talk")),
        average(len(task.cited & task.found) / len(task.cited) for task in tasks),
    ]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE")
    parser.add_argument("--pool", nargs="+", default=[], metavar="NAME", help="add a row for these files together")
    parser.add_argument("--repository", type=Path, metavar="PATH", help="replay in a clone of the real project")
    replay.add_options(parser)
    arguments = parser.parse_args()
    pool = [Path(name).stem for name in arguments.pool]
    if arguments.repository and len(arguments.files) > 1:
        parser.error("--repository takes one FILE")
    if unknown := set(pool) - {path.stem for path in arguments.files}:
        parser.error(f"--pool names no FILE: {', '.join(sorted(unknown))}")

    results = {path.stem: replay_file(path, arguments) for path in arguments.files}
    rows = [row(f"`{name}`", results[name]) for name in results]
    if pool:
        rows.append(row(f"Pooled: {', '.join(pool)}", [result for name in pool for result in results[name]]))
    replay.print_table(COLUMNS, rows)


if __name__ == "__main__":
    main()
