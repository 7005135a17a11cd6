"""How often recall is right, how often it is silent, and what a whole hook costs."""

import json
import os
import subprocess
import sys
import time
from argparse import ArgumentParser
from itertools import islice
from pathlib import Path
from statistics import mean, median
from tempfile import TemporaryDirectory

import okf
from benchmarks import corpus

TIMED = 10_000  # memories, of which one in ten has an anchor or a trigger
GUARDED = 1_000  # memories in the vault on which the hook for guards is timed
ROUNDS = 30
# Model-written.
SMALL_TALK = """yes|no|ok|thanks!|go ahead|continue|commit and push|run the tests|looks good to me|try again|
undo that|please fix it|what do you think?|make it shorter|open a pull request|good morning|that did not work|
why?|explain that again|do the second one|stop|sounds good, ship it|can you summarize what you did?|keep going|
rebase on main|show me the diff|fix the lint errors|I'll be back after lunch|never mind|are you sure?|write the docs|
great job|squash the commits|add a comment|what is left?|use a better name|format the code|let's call it a day|
hold on a minute|same for the other file"""


def load(folder: Path, notes: list[corpus.Note], fields: list[str] | None = None) -> None:
    for note, more in zip(notes, fields or [""] * len(notes), strict=True):
        path = folder / ".memory" / "default" / f"{note.key}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"---\ntype: Note\ntitle: {json.dumps(note.title)}\n{more}---\n\n{note.text}\n", "utf-8")


def quality(folder: Path, path: Path) -> None:
    task = corpus.read_task(path)
    questions = json.loads(path.read_text("utf-8"))["questions"]
    unanswerable = [*task.unrelated, *(item["question"] for item in questions if not item["relevant"])]
    small_talk = [text.strip() for text in SMALL_TALK.split("|")]
    load(folder, task.notes)
    for mode, semantic in (("keyword", "0"), ("hybrid", "1")):
        os.environ["OKF_SEMANTIC"] = semantic
        with okf.Vault(folder) as vault:
            vault.search("Wait for the vectors.", mode=mode)
            right = mean(any(hit.key in keys for hit in vault.recall(text)) for text, keys in task.questions)
            speaks = f"{mean(bool(vault.recall(text)) for text in unanswerable):.2f}" if unanswerable else ""
            silent = mean(not vault.recall(text) for text in small_talk)
        print(f"| `{path.stem}`, {mode} | {right:.2f} | {speaks} | {silent:.2f} |", flush=True)


def seconds(command: list[str], payload: dict[str, object]) -> float:
    started = time.perf_counter()
    subprocess.run(command, input=json.dumps(payload).encode(), stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - started


def time_hooks(folder: Path, task: corpus.Task, rounds: int) -> str:
    """Each is in a new conversation, so it has something to deliver."""
    program = [str(Path(sys.executable).with_name("okf")), "hook"]
    ratios: dict[str, list[float]] = {"prompt": [], "read": [], "command": []}
    for number, question in enumerate(corpus.distinct_questions(task, rounds)):
        steps: dict[str, dict[str, object]] = {
            "prompt": {"prompt": question},
            "read": {"tool_name": "Read", "tool_input": {"file_path": f"f{number * 20}.py"}},
            "command": {
                "tool_name": "Bash",
                "tool_input": {"command": "make"},
                "tool_response": f"E{number * 20 + 10}!",
            },
        }
        for name, step in steps.items():
            payload = step | {"cwd": str(folder), "session_id": os.urandom(8).hex()}
            taken = seconds([*program, "prompt" if name == "prompt" else "tool", "--json"], payload)
            ratios[name].append(taken / seconds([sys.executable, "-c", "pass"], {}))
    return " | ".join(f"{median(values):.1f}" for values in ratios.values())


def speed(folder: Path, task: corpus.Task) -> None:
    os.environ["OKF_SEMANTIC"] = "0"
    cues = {0: "x-okf-about: [{{path: f{}.py}}]\n", 10: "x-okf-when: [E{}!]\n"}
    load(folder, list(islice(corpus.recombined(task), TIMED)), [cues.get(n % 20, "").format(n) for n in range(TIMED)])
    for number in range(0, TIMED, 20):
        (folder / f"f{number}.py").write_text("pass\n")
    okf.Vault(folder).reindex()
    print(f"\n| A hook ÷ `python -c pass`, at {TIMED:,} memories | Prompt | Read | Command |\n|---|---:|---:|---:|")
    print(f"| With no server | {time_hooks(folder, task, 5)} |")
    with subprocess.Popen([sys.executable, "-m", "okf", "--root", folder, "watch"], stderr=subprocess.PIPE) as server:
        assert server.stderr
        server.stderr.readline()
        time_hooks(folder, task, 3)  # until it has loaded the index
        print(f"| With a server | {time_hooks(folder, task, ROUNDS)} |")
        server.terminate()


def time_guard(folder: Path) -> str:
    """Time the hook before a command that no guard stops, with no guard in the vault and then with one."""
    program = [str(Path(sys.executable).with_name("okf")), "hook", "guard"]
    call = {"cwd": str(folder), "session_id": "s", "tool_name": "Bash", "tool_input": {"command": "make && ls"}}
    cells = []
    for guards in ([], [{"command": "git push * main"}]):
        okf.Vault(folder).put("rule", "Never push to main.", guards=guards)
        ratios = [seconds(program, call) / seconds([sys.executable, "-c", "pass"], {}) for _ in range(ROUNDS)]
        cells.append(f"{median(ratios):.1f}")
    return " | ".join(cells)


def guard_speed(folder: Path, task: corpus.Task) -> None:
    os.environ["OKF_SEMANTIC"] = "0"
    load(folder, list(islice(corpus.recombined(task), GUARDED)))
    print(f"\n| Before a call, at {GUARDED:,} memories | No guards | One guard |\n|---|---:|---:|")
    print(f"| With no server | {time_guard(folder)} |")
    with subprocess.Popen([sys.executable, "-m", "okf", "--root", folder, "watch"], stderr=subprocess.PIPE) as server:
        assert server.stderr
        server.stderr.readline()
        print(f"| With a server | {time_guard(folder)} |")
        server.terminate()


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds locomo/ and retrieval/")
    parser.add_argument("--only", choices=["quality", "speed", "guards"])
    arguments = parser.parse_args()
    with TemporaryDirectory(prefix="okf-recall-") as scratch:
        os.environ.update({f"OKF_{kind}": f"{scratch}/{kind}" for kind in ("STATE_DIR", "CACHE_DIR", "CONFIG")})
        if arguments.only in (None, "quality"):
            print(
                "| | Gives the right memory | Speaks where none is right | Silent on small talk |\n|---|---:|---:|---:|"
            )
            tasks = [arguments.data / "retrieval" / f"{name}.json" for name in ("bugs-hadoop", "flight-en")]
            for path in (*tasks, corpus.TECHNICAL):
                quality(Path(scratch, path.stem), path)
        if arguments.only in (None, "speed", "guards"):
            guard_speed(Path(scratch, "guarded"), corpus.read_task(arguments.data / "locomo" / "long.json"))
        if arguments.only in (None, "speed"):
            speed(Path(scratch, "timed"), corpus.read_task(arguments.data / "locomo" / "long.json"))


if __name__ == "__main__":
    main()
