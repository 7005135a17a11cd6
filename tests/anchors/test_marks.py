"""Which changes of the code mark a memory, and which pass quietly."""

import os
import shutil

import pytest

import okf
from okf.anchors import baseline
from tests.support import commit, git, note, plant

pytest.importorskip("ast_grep_py", reason="the `symbols` extra is not installed")

STEPS = "".join(f"    step_{letter}(parcel, courier, depot)\n" for letter in "abcdefghij")
SHIP = f"""\
def weigh(parcel):
    return parcel.grams + 20


def ship(parcel, courier, depot):
    timeout = 30
{STEPS}    notify_sender(parcel)
"""


@pytest.fixture
def change(repo, vault):
    plant(
        repo, {"ship.py": SHIP, "CHANGES.md": "- First release.\n", "cart.ts": "export const sum = (a, b) => a + b\n"}
    )
    commit(repo, "Start")

    def change(old, new, path="ship.py"):
        text = (repo / path).read_text()
        assert old in text
        (repo / path).write_text(text.replace(old, new))

    return change


def standing(vault):
    """Whether the memory `a` is quiet, marked, or fails the check. Its label and the report must agree."""
    found = vault.drift()
    assert vault.get("a").drifted == [one.anchor for one in found]
    return "broken" if any(one.is_broken for one in found) else "marked" if found else "quiet"


@pytest.mark.parametrize(
    ("text", "about", "old", "new", "expected"),
    [
        ("The box adds twenty grams.", "ship.py#weigh", "(parcel):", "(parcel: Parcel) -> int:", "quiet"),
        ("The box adds 20 grams.", "ship.py#weigh", "+ 20", "+ 35", "broken"),
        ("Couriers are told last.", "ship.py#ship", "    timeout = 30\n", "    timeout = 30\n    log()\n", "marked"),
        ("The timeout is short on purpose.", "ship.py", "timeout = 30", "timeout = 300", "broken"),
        ("The timeout is short on purpose.", "ship.py", "+ 20", "+ 35", "quiet"),
        ("The box adds 20 grams.", "ship.py#weigh", "+ 20", "+ 20 * 3", "broken"),
        (
            "The courier is told before the sender.",
            "ship.py",
            "    step_j(parcel, courier, depot)\n    notify_sender(parcel)\n",
            "    notify_sender(parcel)\n    step_j(parcel, courier, depot)\n",
            "broken",
        ),
        ("weigh() includes the box.", None, "+ 20", "- 20", "marked"),
        ("weigh() includes the box.", None, "return parcel", "return not parcel", "marked"),
        ("weigh() includes the box.", None, "(parcel):\n", "(parcel: Parcel):\n    log()\n", "quiet"),
        ("ship.py notifies the sender.", None, "    notify", "    # notify", "marked"),
        ("weigh() includes the box.", None, "(parcel):", "(parcel: Parcel) -> int:", "quiet"),
        ("ship() notifies the sender last.", None, "notify_sender(parcel)", "pass", "marked"),
        ("ship() notifies the sender last.", None, "step_c", "step_z", "quiet"),
        ("ship() has a short timeout.", None, "timeout = 30", "timeout = 300", "marked"),
        ("ship() runs only these steps.", None, "    notify", "    pack(parcel)\n    notify", "marked"),
        ("ship.py notifies the sender.", None, "notify_sender(parcel)", "pass", "marked"),
        ("ship.py notifies the sender.", None, "+ 20", "+ 35", "quiet"),
    ],
)
def test_a_mark_needs_a_change_that_can_bear_on_the_text(vault, change, text, about, old, new, expected):
    vault.put("a", text, about=about)
    change(old, new)
    assert standing(vault) == expected


def test_types_in_typescript_pass_quietly_unless_the_text_names_one(repo, vault, change):
    vault.put("a", "It adds without rounding.", about="cart.ts#sum")
    change("(a, b)", "(a: Cents, b: Cents): Cents", "cart.ts")
    assert standing(vault) == "quiet"
    commit(repo)
    vault.put("a", "It takes cents.", about="cart.ts#sum")
    change("Cents", "Euros", "cart.ts")
    assert standing(vault) == "broken"


def test_a_changelog_that_grows_leaves_its_rule_alone(vault, change):
    vault.put("a", "Every change needs an entry before the release.", about="CHANGES.md")
    change("- First", "- Change how an entry is priced.\n- First", "CHANGES.md")
    assert standing(vault) == "quiet"


def test_a_given_anchor_whose_code_git_never_had_is_marked_by_any_change(vault, change):
    change("+ 20", "+ 21")
    vault.put("a", "The timeout is short on purpose.", about="ship.py")
    change("+ 21", "+ 22")
    assert standing(vault) == "broken"


# Memories whose files record no anchors


@pytest.mark.parametrize(
    ("old", "new", "expected"), [("+ 20", "+ 35", "marked"), ("weigh", "mass", "marked"), ("step_c", "step_z", "quiet")]
)
def test_a_file_with_no_anchors_is_compared_with_its_last_commit(repo, vault, change, old, new, expected):
    change("timeout = 30", "timeout = 40")
    plant(repo, {".memory/default/a.md": note("weigh() adds 20 grams for the box.")})
    commit(repo)
    assert standing(vault) == "quiet"
    change(old, new)
    assert standing(vault) == expected
    commit(repo)
    assert standing(vault) == expected
    shutil.rmtree(os.environ["OKF_CACHE_DIR"])
    assert standing(vault) == expected
    assert git(repo, "status", "--porcelain") == ""


@pytest.mark.parametrize("repair", [{"action": "keep"}, {"action": "correct", "content": "weigh() adds 35 grams."}])
def test_settling_such_a_memory_ends_its_mark_before_and_after_the_commit(repo, vault, change, repair):
    plant(repo, {".memory/default/a.md": note("weigh() adds 20 grams for the box.")})
    commit(repo)
    change("+ 20", "+ 35")
    assert [one.kind for one in vault.drift("HEAD")] == ["changed"]
    vault.repair([{"key": "a", **repair}])
    assert standing(vault) == "quiet"
    commit(repo)
    assert standing(vault) == "quiet"


def test_a_name_that_is_no_definition_marks_its_memory_once_no_code_has_it(repo, vault, change):
    plant(repo, {"run.sh": "export DEPOT_HOST=local\n", "CHANGES.md": "- Add DEPOT_HOST.\n"})
    vault.put("a", "Set DEPOT_HOST before you start the worker.")
    commit(repo)
    plant(repo, {"run.sh": "", "env.sh": "export DEPOT_HOST=local\n"})
    assert standing(vault) == "quiet"
    (repo / "env.sh").unlink()
    commit(repo, "Drop the variable")
    assert standing(vault) == "marked"
    (found,) = vault.drift()
    assert (found.anchor, "Drop the variable" in found.commit) == ("DEPOT_HOST", True)


def test_a_call_that_runs_out_of_time_says_so_and_drift_does_not_run_out(repo, vault, change, monkeypatch):
    plant(repo, {".memory/default/a.md": note("weigh() adds 20 grams for the box.")})
    commit(repo)
    change("+ 20", "+ 35")
    monkeypatch.setattr(baseline, "_SECONDS", 0)
    listed = vault.list()
    assert (listed[0].drifted, listed.warnings) == ([], [baseline.LEFT_OUT])
    assert standing(vault) == "marked"
    assert vault.list().warnings == []


# The commits and the diff


def subjects(finding):
    return [line.split(" ", 1)[1].partition(" (")[0] for line in finding.commit.split("; ")]


def test_a_deleted_file_names_the_commit_that_deleted_it(repo, vault, change):
    vault.put("a", "The timeout is short on purpose.", about="ship.py")
    change("timeout = 30", "timeout = 40")
    commit(repo, "Wait longer")
    (repo / "ship.py").unlink()
    commit(repo, "Stop shipping")
    assert subjects(*vault.drift()) == ["Stop shipping"]


def test_a_symbol_that_changed_twice_names_both_commits_and_has_one_diff(repo, vault, change):
    vault.put("a", "Couriers are told last.", about="ship.py#ship")
    for old, new, subject in [("step_a", "one", "First"), ("+ 20", "+ 35", "Unrelated"), ("step_c", "two", "Second")]:
        change(old, new)
        commit(repo, subject)
    (found,) = vault.drift()
    assert subjects(found) == ["First", "Second"]
    shown = [line[0] + line[1:].strip().partition("(")[0] for line in found.hunk.split("\n")[3:8]]
    assert shown == ["-step_a", "+one", " step_b", "-step_c", "+two"]


@pytest.mark.parametrize("earlier", [("(parcel):", "(parcel: Parcel):"), ("    return", "    log()\n    return")])
def test_a_change_fails_the_check_after_a_harmless_one_on_main(repo, vault, change, earlier):
    vault.put("a", "The box adds 20 grams.", about="ship.py#weigh")
    change(*earlier)
    commit(repo)
    change("+ 20", "+ 35")
    assert [one.is_broken for one in vault.drift("HEAD")] == [True]
    commit(repo)
    change("+ 35", "+ 36")
    assert [one.is_broken for one in vault.drift("HEAD")] == [False]


@pytest.mark.parametrize(("new_path", "expected"), [("post.py", "marked"), ("lib/ship.py", "quiet")])
def test_a_move_marks_a_text_only_if_the_path_that_it_names_no_longer_fits(repo, vault, change, new_path, expected):
    vault.put("a", "Parcels are sent from ship.py.")
    commit(repo)
    (repo / "lib").mkdir()
    git(repo, "mv", "ship.py", new_path)
    assert standing(vault) == expected
    commit(repo)
    assert standing(vault) == expected


def test_a_generated_copy_does_not_make_a_name_ambiguous(repo, vault):
    plant(repo, {"src/post/ship.py": SHIP, "wheel_dist/post/ship.py": SHIP})
    stored = vault.put("a", "weigh() in post/ship.py includes the box.")
    assert [entry["path"] for entry in stored.frontmatter["x-okf-about"]] == ["src/post/ship.py"]


@pytest.fixture
def falsified(repo, vault, change):
    plant(repo, {".memory/default/a.md": note("weigh() adds 20 grams for the box.")})
    commit(repo)
    change("+ 20", "+ 35")
    commit(repo)


def test_a_new_tag_or_key_settles_nothing(repo, vault, falsified):
    vault.edit("a", add_tags=["post"])
    commit(repo)
    assert standing(vault) == "marked"
    vault.move("a", "b")
    commit(repo)
    assert vault.get("b").drifted == ["ship.py#weigh"]


def test_a_new_key_and_tag_on_a_merged_branch_settle_nothing(repo, vault, falsified):
    git(repo, "switch", "-qc", "tidy")
    vault.move("a", "b")
    commit(repo)
    git(repo, "switch", "-q", "main")
    vault.edit("a", add_tags=["boxes"])
    commit(repo)
    git(repo, "merge", "-q", "--no-edit", "tidy")
    vault.edit("b", add_tags=["post"])
    commit(repo)
    assert vault.get("b").drifted == ["ship.py#weigh"]


def test_a_key_that_another_memory_takes_over_settles_nothing(repo, vault, falsified):
    vault.move("a", "b")
    vault.put("a", "Parcels leave at noon.")
    commit(repo)
    assert vault.get("b").drifted == ["ship.py#weigh"]


def test_deleting_and_restoring_a_memory_settles_nothing(repo, vault, falsified):
    vault.get("a")  # The cache then has the commits so far.
    vault.delete("a")
    commit(repo)
    git(repo, "revert", "--no-edit", "HEAD")
    assert standing(vault) == "marked"


def test_a_version_that_a_merge_made_is_compared_too(repo, vault, change):
    plant(repo, {".memory/default/a.md": note("Boxes.\n\nweigh() adds 2 grams.")})
    commit(repo)
    git(repo, "switch", "-qc", "mend")
    change("2 grams", "20 grams", ".memory/default/a.md")
    commit(repo)
    git(repo, "switch", "-q", "main")
    change("Boxes.", "On boxes.", ".memory/default/a.md")
    commit(repo)
    git(repo, "merge", "-q", "--no-edit", "mend")
    assert standing(vault) == "quiet"
    change("+ 20", "+ 35")
    assert standing(vault) == "marked"


def test_a_shallow_clone_gets_its_marks_once_it_is_deepened(repo, falsified, tmp_path):
    git(tmp_path, "clone", "-q", "--depth=1", repo.as_uri(), "shallow")
    clone = okf.Vault(tmp_path / "shallow")
    assert standing(clone) == "quiet"
    git(clone.root, "fetch", "-q", "--unshallow")
    assert standing(clone) == "marked"


@pytest.mark.parametrize(("later", "expected"), [("retries: 9\n", "marked"), ("retries: 3\nport: 80\n", "quiet")])
def test_a_named_file_that_git_never_had_is_marked_by_another_number(repo, vault, later, expected):
    plant(repo, {"post.yml": "retries: 3\n"})
    vault.put("a", "post.yml sets retries to 3.")
    plant(repo, {"post.yml": later})
    assert standing(vault) == expected
