import json
from pathlib import Path

import pytest

import okf
from tests.compat import interfaces, releases
from tests.support import keys, tree

RELEASES = pytest.mark.parametrize("release", sorted(releases.FOLDER.iterdir()), ids=lambda path: path.name)
# Results that a release got wrong. Its own record of them stays as it was.
CORRECTED = {"0.1.0": {"default:new": {"trust": "unverified"}}}  # Its only review is of an earlier text.


def test_nothing_that_was_released_is_gone_or_changed():
    present = interfaces.present()
    assert sorted(line for line in interfaces.pinned() - present if not interfaces.is_kept(line, present)) == []


def test_everything_public_is_pinned():
    assert sorted(interfaces.present() - interfaces.pinned()) == [], "run: uv run python -m tests.compat"
    assert (releases.FOLDER / okf.__version__).is_dir(), "run: uv run python -m tests.compat"


def known(value, expected):
    """`value` without the fields that a later release added."""
    if isinstance(value, dict) and isinstance(expected, dict):
        return {name: known(item, expected[name]) for name, item in value.items() if name in expected}
    if isinstance(value, list) and isinstance(expected, list) and len(value) == len(expected):
        return list(map(known, value, expected))
    return value


@RELEASES
def test_a_released_vault_opens_whole(release, project, monkeypatch):
    monkeypatch.setenv("GIT_AUTHOR_NAME", "Test User")  # Its owner, also where git is not installed.
    releases.install(release, project)
    expected = json.loads((release / "expected.json").read_bytes())
    for name, values in CORRECTED.get(release.name, {}).items():
        expected[name] |= values
    assert known(releases.observe(project), expected) == expected
    assert ("default:moved" in expected, "default:relayed" in expected) == (True, False)
    vault = releases.opened(project)
    assert (vault.validate().errors, keys(vault.search("5432"))) == (0, ["convention", "new"])
    assert vault.restore("gone").content == "Deleted, and kept in history."
    vault.restore("files")
    assert vault.attachments.read("files", "a.md").data == b"one"


@RELEASES
def test_a_released_export_imports_equal(release, vault):
    assert vault.exchange.import_from(release / "export.jsonl").skipped == {}
    imported, stored = (tree(top / ".memory/default") for top in (vault.root, release / "project"))
    for files in (imported, stored):
        files.pop(Path(".gitignore"), None)  # It hides the preferences from git, and older releases wrote none.
    assert imported == stored
