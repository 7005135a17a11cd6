import errno
import os
import subprocess
import sys

import pytest
from filelock import FileLock

import okf
from okf.format.document import MAX_FILE
from okf.search.segments import VERSION
from tests.support import CHECKOUT, Cli, commit, git, keys, linux_only, note, obey_permissions, tree


@linux_only
@pytest.mark.parametrize(("trial", "size"), [("crashes", 20), ("concurrency", 3)])
def test_the_short_trials(trial, size):
    command = [sys.executable, "-m", "tests.stress", trial, "--size", str(size)]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    assert done.stdout.partition(":")[0] == trial, done.stderr


@pytest.mark.parametrize("verb", ["move", "merge", "handoff", "import"])
def test_a_disk_that_fills_at_any_point_leaves_the_old_content(vault, tmp_path, monkeypatch, verb):
    revisions = {"a": vault.put("a", "x").revision, "b": vault.put("b", "[a](a.md)").revision}
    (tmp_path / "source").mkdir()
    for name in "cd":
        (tmp_path / "source" / f"{name}.md").write_text(name)
    operation = {
        "move": lambda: vault.move("a", "new/c"),
        "merge": lambda: vault.merge("c", ["a", "b"], "x", revisions=revisions),
        "handoff": lambda: vault.handoff("x", decisions=["y"]),
        "import": lambda: vault.exchange.import_from(tmp_path / "source"),
    }[verb]
    before = tree(vault.root)
    real_stage = okf.store.files.stage
    failures = 0

    def stage(*arguments, **keywords):
        nonlocal room
        room -= 1
        if room < 0:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_stage(*arguments, **keywords)

    monkeypatch.setattr("okf.store.files.stage", stage)
    for room in range(50):  # noqa: B007
        try:
            operation()
            break
        except okf.StorageError as error:
            failures += 1
            assert "no space left" in str(error)
            assert len(vault.list()) == 2
            assert tree(vault.root) == before
    assert failures > 2
    assert tree(vault.root) != before


@linux_only
def test_a_read_only_folder_stops_a_change_to_several_files(cli, vault):
    vault.put("a", "x")
    vault.put("locked/b", "[a](../a.md)").path.parent.chmod(0o555)
    before = tree(vault.root)
    done = cli.process("move", "a", "c", preexec_fn=obey_permissions)
    assert done.returncode == 1
    assert "permission denied" in done.stderr
    assert tree(vault.root) == before


def test_the_wait_for_the_lock_is_bounded_and_names_the_holder(vault, monkeypatch):
    vault.put("a", "x")
    monkeypatch.setattr("okf.store.lock.WAIT_SECONDS", 0.1)
    with FileLock(vault.root / ".memory/.lock"), pytest.raises(okf.StorageError, match=f"process {os.getpid()} "):
        vault.put("a", "y")


BOMB = "a0: &a0 [xxxxxxxx]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (BOMB, "expands to more than"),
        ("a: " + "[" * 100_000 + "\n", "nest"),
        ("a: " + "[" * 40 + "]" * 40 + "\n", "nested more than 32"),
        ("a: &a [*a]\n", "names no anchor"),
        ("a: " + "x" * 2**20 + "\n", "longer than"),
        ("a: !!python/object/apply:os.abort []\nb: [\n", "bad YAML"),
    ],
    ids=["aliases", "great depth", "depth", "cycle", "size", "tags"],
)
def test_frontmatter_past_a_limit_is_reported_and_the_rest_works(vault, write, header, cause):
    write("bad", f"---\n{header}---\nzebra")
    vault.put("good", "zebra")
    hits = vault.search("zebra")
    assert sorted(keys(hits)) == ["bad", "good"]
    assert cause in hits.warnings[0]


def test_sizes_past_a_limit_are_refused(vault, write):
    os.truncate(write("huge", note("zebra")), 50 * 2**30 if sys.platform == "linux" else MAX_FILE + 1)
    vault.put("good", "zebra")
    assert "limit of 32 MB" in vault.search("zebra").warnings[0]
    deep = {}
    for _ in range(2_000):
        deep = {"a": deep}
    for attempt in (
        lambda: vault.get("huge"),
        lambda: vault.put("a", "x" * (MAX_FILE + 1)),
        lambda: vault.put("a", "x", title="x" * 2**20),
        lambda: vault.edit("good", title="x" * 2**20),
        lambda: vault.put("a", deep),
        lambda: vault.put("a", "x", fields={"deep": deep}),
        lambda: vault.put("a", attachments=[{"data": bytes(MAX_FILE + 1), "name": "a"}]),
        lambda: vault.search("x", limit=10_001),
    ):
        with pytest.raises(okf.OkfError) as raised:
            attempt()
        assert len(str(raised.value)) < 400
    assert keys(vault.list()) == ["good"]


@pytest.mark.parametrize("depth", [33, 70, 300, 600, 950])
def test_deep_fields_are_refused_on_any_python(vault, depth):
    deep = []
    for _ in range(depth):
        deep = [deep]
    with pytest.raises(okf.InvalidInput):
        vault.put("a", "x", fields={"deep": deep})


def test_a_note_of_ten_megabytes_works(vault):
    text = "Lorem ipsum dolor sit amet, consectetur adipiscing elit.\n\n" * 180_000 + "The zebra."
    vault.put("big", text)
    assert vault.search("zebra")[0].snippet.endswith("The zebra.")
    assert vault.get("big").content == text


@linux_only
def test_an_untrusted_clone_runs_nothing_and_reaches_nothing_outside(repo, write, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "secret.md").write_text(note("CLASSIFIED"))
    planted = f"open({str(outside / 'ran')!r}, 'w')"
    pickled = f"cbuiltins\nexec\n(V{planted}\ntR.".encode()
    for name in ("okf.py", "yaml.py", "sitecustomize.py", "click.py"):
        (repo / name).write_text(planted)
    fields = {
        "x-okf-about": "[{path: ../outside/secret.md, hash: x}, {path: /dev/zero}]",
        "x-okf-attachments": "[{path: ../../../outside/secret.md}, {path: a.files/link.txt}]",
        "x-okf-links": "[{to: ../../../outside/secret.md}]",
        "superseded_by": "../../../outside/secret.md",
    }
    write("a", note("zebra [x](../../../outside/secret.md) [[../../../outside/secret]]", **fields))
    vault = repo / ".memory"
    write("system/last_memory", note("zebra", **{"x-okf-commit": f"--output={outside}/log"}))
    for key in ("--output=x", ":(glob)*", "$(touch ran)", "-rf"):
        write(key, note("zebra"))
    folders = (f"index-{VERSION}/segment-0-0", ".index")
    index_files = [f"{folder}/{name}" for folder in folders for name in ("notes.hash", "terms.hash")]
    for name in (*index_files, "journal.json", ".journal/journal.json"):
        (vault / name).parent.mkdir(parents=True, exist_ok=True)
        (vault / name).write_bytes(pickled)
    (vault / "default/a.files").mkdir()
    links = {"default/a.files/link.txt": "secret.md", "default/b.md": "secret.md", "linked": "", "default/c.files": ""}
    links |= {"default/.okf-0.tmp": "secret.md", "default/index.md": "secret.md", ".gitattributes": "secret.md"}
    for name, target in links.items():
        (vault / name).symlink_to(outside / target)
    (repo / "AGENTS.md").symlink_to(outside / "secret.md")
    git(repo, "add", "-Af")
    commit(repo)
    clone = tmp_path / "clone"
    git(tmp_path, "clone", "-q", repo, clone)
    before = tree(outside)
    for line in (
        *("search zebra", "search classified", "list --json", "get b", "get secret -n linked", "brief", "status"),
        *("attachments a link.txt", "attachments a secret.md", "review", "graph a", "validate --fix", "export -"),
        *("put b x", "put x x -n linked", "attach c okf.py", "toc", "setup codex", "setup git", "verify a"),
        *("move a moved", "delete a", "history -- --output=x", "get --at HEAD -- -rf", "changes", "resolve", "view"),
    ):
        done = subprocess.run(["okf", *line.split()], cwd=clone, capture_output=True, text=True, input="", timeout=60)
        assert "CLASSIFIED" not in done.stdout, line
        assert "Traceback" not in done.stderr, line
        assert tree(outside) == before, line
    assert Cli(tmp_path).process("--root", clone, "get", "--", "-rf").stdout == "zebra\n"
    assert not (clone / "x").exists()
