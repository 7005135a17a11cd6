"""What an agent waits for with no server: hooks that say nothing, and checks in a very large project.

Times are processor times, which vary least on a busy machine. Give several programs to compare releases in one run.
"""

import json
import resource
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median
from subprocess import run

from benchmarks import replay
from benchmarks.drift import synthetic_project
from benchmarks.replay import Conversation, Project

ROUNDS = 5
PAIRS = 25
MEMORIES = 1_000
FORBIDDEN = ("import requests", "eval(", "pickle.load", "os.system", "print(")


def processor_time(action: Callable[[], object]) -> float:
    """Return the processor time of the processes that an action runs."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    action()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def seconds(action: Callable[[], object]) -> float:
    """Return the median processor time of an action, after a first run."""
    action()
    return median(processor_time(action) for _ in range(ROUNDS))


def in_starts(action: Callable[[], object]) -> float:
    """Return an action's time as a multiple of Python's start. They take turns, since the machine's speed drifts."""
    start = partial(run, [sys.executable, "-c", "pass"], check=True)
    action()
    return median(processor_time(action) / processor_time(start) for _ in range(PAIRS))


def silent_hooks(project: Project) -> list[float]:
    """Time a read and a command that no memory bears on, as multiples of Python's start."""
    synthetic_project(project.root, 100)
    records = [{"key": f"m{number}", "content": f"Meeting {number} was about hiring."} for number in range(MEMORIES)]
    for number in range(1, 50):
        records[number]["about"] = f"package0/module{number}.py"
    file = project.root.with_name("memories.jsonl")
    file.write_text("\n".join(map(json.dumps, records)))
    project.okf("import", str(file))
    conversation = Conversation(project)
    steps = [("Read", {"file_path": "package0/module0.py"}), ("Bash", {"command": "make"})]
    return [in_starts(partial(conversation.tool, name, given, {"exit_code": 0})) for name, given in steps]


def with_checks(project: Project, size: int) -> list[float]:
    """Time an edit's hook, a briefing and a search, where five memories each have a check on all of the files."""
    synthetic_project(project.root, size)
    for number, text in enumerate(FORBIDDEN):
        project.okf(
            "put", f"rule{number}", f"This construct is forbidden, as rule {number} says.", "--lacks", "**/*.py", text
        )
    edit = partial(Conversation(project).tool, "Edit", {"file_path": "package0/module0.py"}, {})
    return [seconds(one) for one in (edit, partial(project.okf, "brief"), partial(project.okf, "search", "forbidden"))]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    default = [Path(sys.executable).with_name("okf")]
    parser.add_argument("programs", type=Path, nargs="*", default=default, metavar="PROGRAM", help="an okf to measure")
    rows = []
    for program in parser.parse_args().programs:
        with ExitStack() as stack:
            quiet, small, large = (stack.enter_context(replay.temporary_project(program)) for _ in range(3))
            ratios = silent_hooks(quiet)
            ratios += [
                many / few for few, many in zip(with_checks(small, 500), with_checks(large, 50_000), strict=True)
            ]
            rows.append([str(program), *(f"{ratio:.1f}" for ratio in ratios)])
    columns = [
        "A silent read ÷ Python's start",
        "A silent command",
        "An edit, 50,000 files ÷ 500",
        "A briefing",
        "A search",
    ]
    replay.print_table(columns, rows)


if __name__ == "__main__":
    main()
