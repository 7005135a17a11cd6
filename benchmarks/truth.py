"""Whether okf marks the memories that became false, and only those, over a year of a real repository.

DATA has facts that were written at a base commit of REPOSITORY, and says of each whether it holds at a later one. The
facts are stored and committed at the base. The code then becomes that of the later commit, and `okf drift` is asked.
"""

import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from benchmarks import replay
from benchmarks.replay import Project, average

COLUMNS = [
    "Anchors",
    "Facts",
    "Became false",
    "Marked",
    "Of the false, marked",
    "Of the marked, false",
    "Fail the check",
]
# What the memories' files record
WAYS = ("inferred", "none", "given")


def store(project: Project, facts: dict[str, Any], way: str) -> None:
    """Store the facts as plain sentences, with their hand-picked anchors, or as files that an editor saved."""
    if way == "none":
        folder = project.root / ".memory" / "default"
        folder.mkdir(parents=True)
        for name, fact in facts.items():
            (folder / f"{name}.md").write_text(f"---\ntype: Agent Memory\n---\n\n{fact['text']}\n", "utf-8")
        return
    if way == "given":
        records = [{"key": name, "content": fact["text"], "about": fact["about"]} for name, fact in facts.items()]
        file = project.root.with_name("facts.jsonl")
        file.write_text("\n".join(map(json.dumps, records)), "utf-8")
        project.okf("import", str(file))
        return
    for name, fact in facts.items():
        project.okf("put", "--", name, fact["text"])


def findings(program: Path, repository: Path, data: dict[str, Any], way: str) -> list[dict[str, Any]]:
    """Return what `okf drift` says of the facts at the later commit."""
    with replay.temporary_project(program) as project:
        project.clone(repository)
        project.check_out(data["base"])
        store(project, data["facts"], way)
        project.git("add", "--force", ".memory")
        project.git("commit", "--quiet", "--message=Store the facts")
        project.git("merge", "--quiet", "--no-edit", data["end"])
        return [one for one in json.loads(project.okf("drift", "--json"))["results"] if one["key"] in data["facts"]]


def row(data: dict[str, Any], way: str, found: list[dict[str, Any]]) -> list[str]:
    """Return the cells of COLUMNS, after the repository's name."""
    false = {name for name, fact in data["facts"].items() if not fact["holds"]}
    marked = {one["key"] for one in found}
    failing = {one["key"] for one in found if one["is_broken"]}
    counts = [str(len(names)) for names in (data["facts"], false, marked)]
    shares = [average(name in marked for name in false), average(name in false for name in marked)]
    return [data["repository"], way, *counts, *shares, str(len(failing))]


def print_details(data: dict[str, Any], found: list[dict[str, Any]]) -> None:
    """Print each mark, and each false fact that has none."""
    for name, fact in data["facts"].items():
        causes = "; ".join(one["cause"] for one in found if one["key"] == name)
        if causes or not fact["holds"]:
            print(f"  {'true ' if fact['holds'] else 'false'} {name}: {causes or 'missed'}")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path, metavar="REPOSITORY", help="a clone of the repository that DATA names")
    parser.add_argument("data", type=Path, metavar="DATA", help="such as benchmarks/data/facts-click.json")
    parser.add_argument("--anchors", choices=WAYS, action="append", help="what the files record; by default each way")
    replay.add_options(parser)
    arguments = parser.parse_args()
    data = json.loads(arguments.data.read_text("utf-8"))
    data["facts"] = dict(replay.evenly_spaced(list(data["facts"].items()), arguments.limit))
    rows = []
    for way in arguments.anchors or WAYS:
        found = findings(arguments.okf, arguments.repository, data, way)
        if arguments.verbose:
            print_details(data, found)
        rows.append(row(data, way, found))
    replay.print_table(COLUMNS, rows)


if __name__ == "__main__":
    main()
