"""Eight writers and searchers on one vault, while git switches branches on other notes."""

import asyncio
import subprocess
import sys
import time
from contextlib import nullcontext

import okf
from tests.support import OKF, commit, connect, git, note

ROLES = ("server", "server", "command", "command", "watching", "watching", "library", "library")


def library(project, name, rounds, watching):
    vault = okf.Vault(project)
    with vault.watch() if watching else nullcontext():
        for number in range(rounds):
            vault.edit("shared", append=f"{name}x{number}")
            vault.put(f"{name}/draft", f"{name}x{number}")
            vault.move(f"{name}/draft", f"{name}/{number}")
            assert {hit.key for hit in vault.search(f"{name}x{number}")} == {"shared", f"{name}/{number}"}


def command(project, name, rounds):
    for number in range(rounds):
        word = f"{name}x{number}"
        for arguments in (["edit", "shared", "--append", word], ["put", f"{name}/{number}", word], ["search", word]):
            done = subprocess.run([*OKF, *arguments], cwd=project, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
        assert f"{name}/{number}" in done.stdout


async def server(project, name, rounds):
    async with connect(project) as agent:
        for number in range(rounds):
            await agent("memory_edit", key="shared", append=(word := f"{name}x{number}"))
            await agent("memory_store", key=f"{name}/{number}", content=word)
            assert set(await agent.found(word)) == {"shared", f"{name}/{number}"}


def run(scratch, rounds, seed):
    (folder := scratch / "project/.memory/default/branch").mkdir(parents=True)
    vault = okf.Vault(project := scratch / "project")
    git(project, "init", "-qb", "one")
    git(project, "config", "user.name", "Trial")
    git(project, "config", "user.email", "trial@example.com")
    vault.put("shared", "start")
    for branch in ("one", "two"):
        git(project, "switch", "-qc", branch, check=False)
        for number in range(40):
            (folder / f"{number}.md").write_text(note(f"on{branch} {number * seed}"))
        commit(project)
    counts = {f"w{n}": max(rounds // 10, 1) if role == "command" else rounds for n, role in enumerate(ROLES)}
    with vault.watch():
        workers = [
            subprocess.Popen([sys.executable, "-m", __name__, role, project, name, str(count)])
            for role, (name, count) in zip(ROLES, counts.items(), strict=True)
        ]
        switches = 0
        while any(worker.poll() is None for worker in workers):
            git(project, "switch", "-q", ("one", "two")[switches % 2])
            switches += 1
            time.sleep(0.1)
        assert [worker.returncode for worker in workers] == [0] * len(workers)
        time.sleep(1)
        files = {path.relative_to(folder.parent).as_posix()[:-3] for path in folder.parent.rglob("*.md")}
        for reader in (vault, okf.Vault(project)):
            assert {m.key: m.revision for m in reader.list()} == {key: vault.get(key).revision for key in files}
    words = [f"{name}x{number}" for name, count in counts.items() for number in range(count)]
    assert sorted(vault.get("shared").content.split()) == sorted(["start", *words])
    assert len(files) == len(words) + 41
    return {"appends to one memory": len(words), "memories": len(files), "branch switches": switches}


if __name__ == "__main__":
    role, *arguments = *sys.argv[1:4], int(sys.argv[4])
    if role == "server":
        asyncio.run(server(*arguments))
    elif role == "command":
        command(*arguments)
    else:
        library(*arguments, watching=role == "watching")
