"""Let a model outside answer the requests of `okf learn` for a repository's history, and print the drafts.

`ask` writes each request to FOLDER/NN.request.txt. Save the model's answer to each as FOLDER/NN.reply.txt. `drafts`
then puts those answers through okf's guards. Both steps work on a temporary clone, and send nothing.
"""

import json
import os
import subprocess
import tempfile
from argparse import ArgumentParser
from pathlib import Path

import okf
from okf.format import anchors
from okf.store import git


def isolate(home: Path) -> None:
    """Keep okf from the user's own state, config and transcripts."""
    for name in (
        "CLAUDE_CONFIG_DIR",
        "CODEX_HOME",
        "GEMINI_CLI_HOME",
        "OKF_STATE_DIR",
        "OKF_CACHE_DIR",
        "OKF_DATA_DIR",
    ):
        os.environ[name] = str(home / name)
    os.environ |= {"OKF_CONFIG": str(home / "config.toml"), "OKF_SEMANTIC": "0"}


def clone(repository: Path, commit: str, project: Path) -> okf.Vault:
    """Check a commit out in a new clone, and open its vault."""
    subprocess.run(["git", "clone", "--quiet", "--shared", "--no-checkout", repository, project], check=True)
    git.run(project, "checkout", "--quiet", "--detach", commit)
    return okf.Vault(project, actor="benchmark/1")


def write_requests(repository: Path, folder: Path, project: Path, limit: int) -> None:
    """Write the requests of a first run, and the names by which `print_drafts` finds their batches again."""
    commit = git.run(repository, "rev-parse", "HEAD").decode().strip()
    plan = clone(repository, commit, project).learn(dry_run=True, limit=limit)
    folder.mkdir(parents=True, exist_ok=True)
    for number, batch in enumerate(plan.batches, 1):
        (folder / f"{number:02}.request.txt").write_text(batch.requests[0], encoding="utf-8")
    (folder / "batches.json").write_text(json.dumps({"commit": commit, "names": [one.name for one in plan.batches]}))
    commits = sum(len(batch.commits) for batch in plan.batches)
    characters = sum(batch.characters for batch in plan.batches)
    print(f"{len(plan.batches)} requests, {commits} commits, {characters:,} characters; {plan.left} batches are left")


def print_drafts(repository: Path, folder: Path, project: Path) -> None:
    """Give each saved reply to okf, and print the drafts with their anchors, and what was dropped."""
    saved = json.loads((folder / "batches.json").read_text())
    vault = clone(repository, saved["commit"], project)
    drafts = commits = 0
    for number, name in enumerate(saved["names"], 1):
        reply = folder / f"{number:02}.reply.txt"
        try:
            done = vault.learn(batch=name, reply=reply.read_text(encoding="utf-8"))
        except (FileNotFoundError, okf.InvalidInput) as error:
            print(f"{reply.name} is skipped: {error}\n")
            continue
        commits += len(done.batches[0].commits)
        for draft in (memory for memory in done if memory.outcome == "created"):
            drafts += 1
            print(f"{drafts}. [{draft.type}] {draft.content}".replace("\n\n", "\n   "))
            about = ", ".join(map(str, anchors.of(draft.frontmatter))) or "nothing"
            print(f"   {draft.frontmatter['sources'][0]['title']}; about: {about}\n")
        for warning in done.warnings:
            print(f"{reply.name}: {warning}\n")
    print(f"{drafts} drafts from {commits} commits")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["ask", "drafts"])
    parser.add_argument("repository", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--limit", type=int, default=20, help="the most requests")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        isolate(Path(temporary))
        project = Path(temporary, "project")
        if options.step == "ask":
            write_requests(options.repository.resolve(), options.folder, project, options.limit)
        else:
            print_drafts(options.repository.resolve(), options.folder, project)


if __name__ == "__main__":
    main()
