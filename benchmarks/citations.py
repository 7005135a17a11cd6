"""Builds a FILE for benchmarks.lessons from a repository whose plans cite the lessons in docs/solutions/."""

import json
import re
import subprocess
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from benchmarks.replay import evenly_spaced

LABELS = (
    "A question is a plan as first committed: its title and its opening statement (at most 1,200 characters), less any "
    "sentence that names a lesson. Relevant are the lessons that the plan cites by file name and that an earlier "
    "commit had added. The project's own agent or author chose them. kind=cited has such lessons; kind=uncited names "
    "no lesson and no docs/solutions at all (a weak negative: its author may not have looked); kind=chore is the "
    "subject of a dependency update (at most 40, evenly spaced). A memory is visible to a question if added < asked "
    "and (removed is null or removed >= asked); these are positions in first-parent history. files are the code files "
    "of the commit that added the plan if it has 1 to 60 (files_from=commit), or else the existing files that the plan "
    "names outside lines that cite a lesson (files_from=plan). Left out are tasks that could see fewer than 10 "
    "lessons, and plans that cite more than 8, have no opening statement, or name a lesson in their title."
)
LESSONS = "docs/solutions"
PLANS = ("docs/plans/", "plans/")
NOT_DOCUMENTS = {"readme", "index", "template", "_template"}
MAX_STATEMENT = 1200
MAX_CHORES = 40
MAX_FILES = 60
FEWEST_LESSONS = 10  # With fewer to choose from, a few guesses would find a cited one.
MOST_CITED = 8  # A plan that cites more has listed the lessons, and not chosen among them.
OPENING = re.compile(r"overview|summary|goal|objective|problem|context|purpose|background", re.IGNORECASE)
# A tool adds such sections to a finished plan, from its research, so they do not state the task.
RESEARCH = re.compile(r"enhancement|deepen|research|review|prior|learning|lesson", re.IGNORECASE)
DEPENDENCY_UPDATE = re.compile(r"\w+\(deps(-dev)?\)|(\w+: )?bump \S+ from ", re.IGNORECASE)
PATH = re.compile(r"[\w.@-]+(?:/[\w.@\[\]-]+)+\.\w+")


@dataclass
class Commit:
    position: int
    hash: str
    date: str
    subject: str
    changes: dict[str, str] = field(default_factory=dict)  # git's status letter, by path

    def paths(self, status: str) -> list[str]:
        return [path for path, letter in self.changes.items() if letter == status]

    def code_files(self) -> list[str]:
        return [path for path in self.changes if not path.startswith(("docs/", *PLANS))]


def git(repository: Path, *arguments: str) -> str:
    command = ["git", "-C", str(repository), "-c", "core.quotePath=false", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.decode(errors="replace")


def history(repository: Path, revision: str) -> Iterator[Commit]:
    """Yield the first-parent commits, oldest first. A merge has all the changes of its branch."""
    options = ["--first-parent", "--reverse", "--no-renames", "--name-status", "--format=%x00%H %cs %s"]
    for position, entry in enumerate(git(repository, "log", *options, revision, "--").split("\0")[1:]):
        header, *lines = entry.split("\n")
        commit_hash, date, subject = header.split(" ", 2)
        commit = Commit(position, commit_hash, date, subject)
        for line in filter(None, lines):
            status, path = line.split("\t", 1)
            commit.changes[path] = status
        yield commit


def documents(paths: list[str], folders: tuple[str, ...]) -> dict[str, str]:
    """Return the Markdown files among `paths` that are in the folders, by file name without its extension."""
    found = {PurePosixPath(path).stem: path for path in paths if path.startswith(folders) and path.endswith(".md")}
    return {key: path for key, path in found.items() if key.lower() not in NOT_DOCUMENTS}


def split_document(text: str, key: str) -> tuple[str, str, str]:
    """Return a document's title, frontmatter and body. The title is `key` if the document has none."""
    match = re.match(r"---\n(.*?)\n---\n+", text, re.DOTALL)
    frontmatter, body = (match[1], text[match.end() :]) if match else ("", text)
    title = re.search(r"^title: *(.+)", frontmatter, re.MULTILINE) or re.search(r"^# +(.+)", body, re.MULTILINE)
    return title[1].strip().strip("\"'") if title else key, frontmatter, body


def named_lessons(text: str, keys: set[str]) -> set[str]:
    """Return the keys that `text` has as a file name. The extension is optional after three words or more."""
    words = set(re.findall(r"[\w-]+(?:\.[\w-]+)*", text))
    return {key for key in keys if f"{key}.md" in words or (key in words and len(re.split("[-_]", key)) > 2)}


def refers_to_lessons(text: str, keys: set[str]) -> bool:
    return LESSONS in text or bool(named_lessons(text, keys))


def opening_statement(body: str, keys: set[str]) -> str:
    """Return the section that states a plan's task, without the sentences that refer to lessons."""
    body = re.sub(r"^```.*?^```", "", body, flags=re.DOTALL | re.MULTILINE)
    parts = re.split(r"^#+ +(.*)\n", "# \n" + body, flags=re.MULTILINE)[1:]
    sections = [
        (heading, text)
        for heading, text in zip(parts[::2], parts[1::2], strict=True)
        if text.strip() and not RESEARCH.search(heading)
    ]
    openings = [text for heading, text in sections if OPENING.match(heading.lstrip("0123456789. "))]
    candidates = openings or [text for _, text in sections] or [""]
    lines = []
    for line in candidates[0].splitlines():
        sentences = re.split(r"(?<=[.!?]) +", line)
        lines.append(" ".join(sentence for sentence in sentences if not refers_to_lessons(sentence, keys)))
    return "\n".join(lines).strip()[:MAX_STATEMENT]


class Collector:
    """Follows a repository's history, and collects its lessons, plans and dependency updates."""

    def __init__(self, repository: Path) -> None:
        self.repository = repository
        self.files: set[str] = set()
        self.lessons: dict[str, dict[str, Any]] = {}
        self.plans: list[dict[str, Any]] = []
        self.chores: list[dict[str, Any]] = []
        self.seen_plans: set[str] = set()  # A plan that is moved to an archive is not a new task.

    def add(self, commit: Commit) -> None:
        visible = {key for key, lesson in self.lessons.items() if lesson["removed"] is None}
        self.files = (self.files - set(commit.paths("D"))) | set(commit.paths("A"))
        self._update_lessons(commit)
        for key, path in documents(commit.paths("A"), PLANS).items():
            if key not in self.seen_plans:
                self.seen_plans.add(key)
                self._add_plan(commit, key, path, visible)
        if DEPENDENCY_UPDATE.match(commit.subject) and len(visible) >= FEWEST_LESSONS:
            task = {"text": commit.subject, "title": commit.subject, "relevant": [], "kind": "chore"}
            self.chores.append(task | self._context(commit, ""))

    def _update_lessons(self, commit: Commit) -> None:
        added = documents(commit.paths("A"), (f"{LESSONS}/",))
        # A lesson that is deleted and added in one commit has only moved.
        for key in documents(commit.paths("D"), (f"{LESSONS}/",)).keys() - added.keys():
            self.lessons[key]["removed"] = commit.position
        for key, path in added.items():
            if key in self.lessons:
                self.lessons[key]["removed"] = None  # The format has no gaps, so a restored lesson was never removed.
                continue
            text = self._read(commit, path)
            title, frontmatter, body = split_document(text, key)
            self.lessons[key] = {
                "key": key,
                "title": title,
                "content": body,
                "frontmatter": frontmatter,
                "path": path,
                "added": commit.position,
                "removed": None,
                "date": commit.date,
                "commit": commit.hash,
                "names": self._named_files(text),
                "born_with": commit.code_files()[:MAX_FILES],
            }

    def _add_plan(self, commit: Commit, key: str, path: str, visible: set[str]) -> None:
        text = self._read(commit, path)
        keys = set(self.lessons)
        relevant = sorted(named_lessons(text, visible))
        if len(visible) < FEWEST_LESSONS or len(relevant) > MOST_CITED:
            return
        if not relevant and refers_to_lessons(text, keys):
            return
        title, _, body = split_document(text, key)
        statement = opening_statement(body, keys)
        if not statement or refers_to_lessons(title, keys):
            return
        other_lines = "\n".join(line for line in text.splitlines() if not refers_to_lessons(line, keys))
        task = {
            "text": f"{title}\n\n{statement}",
            "title": title,
            "relevant": relevant,
            "kind": "cited" if relevant else "uncited",
            "path": path,
        }
        self.plans.append(task | self._context(commit, other_lines))

    def _context(self, commit: Commit, plan: str) -> dict[str, Any]:
        """Return a task's place in history, and the files that its work touched."""
        changed = commit.code_files()
        is_from_commit = 1 <= len(changed) <= MAX_FILES
        return {
            "asked": commit.position,
            "commit": commit.hash,
            "files": changed if is_from_commit else self._named_files(plan),
            "files_from": "commit" if is_from_commit else "plan",
        }

    def _named_files(self, text: str) -> list[str]:
        """Return the existing files, other than lessons and plans, whose paths are in `text`."""
        return sorted(path for path in set(PATH.findall(text)) & self.files if not path.startswith((LESSONS, *PLANS)))

    def _read(self, commit: Commit, path: str) -> str:
        return git(self.repository, "show", f"{commit.hash}:{path}").replace("\r\n", "\n")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path, metavar="REPOSITORY")
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("--source", default="", help="the repository's public name, to record")
    parser.add_argument("--licence", default="", help="the name of its licence, to record")
    arguments = parser.parse_args()
    head = git(arguments.repository, "rev-parse", "HEAD").strip()
    collector = Collector(arguments.repository)
    for commit in history(arguments.repository, head):
        collector.add(commit)
    licence = min((path for path in collector.files if re.fullmatch(r"LICEN[CS]E[^/]*", path)), default=None)
    tasks = sorted(collector.plans + evenly_spaced(collector.chores, MAX_CHORES), key=lambda task: task["asked"])
    data = {
        "source": arguments.source,
        "commit": head,
        "licence": arguments.licence,
        "licence_text": git(arguments.repository, "show", f"{head}:{licence}") if licence else "",
        "labels": LABELS,
        "memories": list(collector.lessons.values()),
        "questions": tasks,
    }
    arguments.out.write_text(json.dumps(data, indent=1, ensure_ascii=False) + "\n", "utf-8")
    kinds = Counter(task["kind"] for task in tasks)
    print(f"{len(collector.lessons)} lessons; tasks: {', '.join(f'{count} {kind}' for kind, count in kinds.items())}")


if __name__ == "__main__":
    main()
