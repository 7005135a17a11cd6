"""Few and true findings."""

import random

import pytest

import okf
from tests.support import commit, git, keys, plant


def groups(vault, section):
    return [[item.key, *item.others] for item in vault.review(limit=1_000).sections[section]]


def test_duplicates_come_in_groups_and_contradictions_apart(vault, cli):
    texts = {
        "a": "Passwords are hashed with Argon2id.",
        "b": "We hash passwords with Argon2id.",
        "c": "Passwords are hashed with Argon2id.",
        "port": "Staging listens on port 5432.",
        "port2": "Staging listens on port 6432.",
        "prod": "Production listens on port 7432.",
    }
    vault.put_many({"key": key, "content": text} for key, text in texts.items())
    vault.put("guess", "Perhaps.", status="draft")
    assert groups(vault, "duplicates") == [["a", "b", "c"]]
    assert groups(vault, "contradictions") == [["port", "port2"]]
    report = cli("review").stdout
    assert report.startswith("Memories reviewed: 7. Findings: drafts 1, contradictions 1, duplicates 1.\nDrafts")
    assert "Orphans" not in report
    assert "Orphans" in cli("review", "--suggestions").stdout


def test_a_template_or_a_topic_makes_no_duplicates(vault):
    form = "## Attendees\n\nThe whole platform team was there.\n\n## Actions\n\nFollow up next week.\n\n{}"
    records = [{"key": f"m/{topic}", "content": form.format(topic)} for topic in ("kafka", "redis", "dns", "hiring")]
    records += [{"key": f"s/{number}", "content": f"Shard {number} is on host db{number}."} for number in range(6)]
    records += [{"key": f"e/{name}", "content": "Stub.", "title": name} for name in ("Kafka", "Redis")]
    records += [
        {"key": name, "title": f"{name} plugin", "content": f"Turn the {name} plugin on in the settings window."}
        for name in ("Calendar", "Canvas")
    ]
    vault.put_many(records)
    assert not any(vault.review().counts.values())


def test_duplicates_are_found_among_thousands(vault, write):
    chance = random.Random(1)
    words = [f"w{number}x" for number in range(3_000)]
    for number in range(1_700):
        text = chance.sample(words, 50)
        write(f"n{number}", " ".join(text))
        if number < 20:
            write(f"n{number}-copy", " ".join(text[:47]))
    assert len(groups(vault, "duplicates")) == 20


def test_links_to_files_that_exist_are_not_broken(vault, project):
    plant(project, {".memory/default/assets/My Image.png": b"\0", ".memory/default/a.pdf": b"\0", "docs/x.md": ""})
    vault.put("a", "![[my image.png|200]] [[assets/My Image.png]] [[a.pdf#page=2]] [x](docs/x.md) ![[gone.png]]")
    vault.put("b", 'Set it to [["a", "b"]].')
    assert [item.detail for item in vault.review().sections["broken_links"]] == ["links to gone.png"]


def test_links_to_a_heading_that_is_gone(vault):
    vault.put("deploy", "## Roll `it` back\n\nText. ^step\n\n## Setup {#custom}")
    vault.put("a", "[[deploy#Roll it back|x]] [y](deploy.md#roll-it-back) [[deploy#^step]] [z](deploy.md#custom)")
    assert vault.review().counts["broken_links"] == 0
    vault.edit("deploy", replace={"Roll `it` back": "Undo"})
    assert ["the heading" in item.detail for item in vault.review().sections["broken_links"]] == [True, True]


@pytest.mark.parametrize(
    "definition", ['[r]: <Cache Rules.md> "Title"', "[r]:\n  <Cache Rules.md>", "[r]:\n Cache%20Rules.md"]
)
def test_a_reference_link_follows_a_move(vault, definition):
    vault.put("Cache Rules", "One minute.")
    vault.put("a", f"Read [this][r].\n\n{definition}")
    vault.move("Cache Rules", "perf/cache")
    assert "perf/cache.md" in vault.get("a").content


def by_import(vault):
    return vault.exchange.import_from(plant(vault.root.parent / "notes", {"runbook.md": "Flush."}))


def by_restoring(vault):
    vault.put("runbook", "Flush.")
    vault.delete("runbook")
    return vault.restore("runbook")


@pytest.mark.parametrize(
    "gain_the_name",
    [
        lambda vault: vault.put("runbook", "Flush."),
        lambda vault: vault.put_many([{"key": "runbook", "content": "Flush."}]),
        lambda vault: vault.move("scratch", "runbook"),
        lambda vault: vault.merge(
            "runbook", ["scratch"], "Flush.", revisions={"scratch": vault.get("scratch").revision}
        ),
        by_import,
        by_restoring,
    ],
)
def test_a_memory_that_takes_over_a_wikilink_says_so(vault, gain_the_name):
    vault.put("billing/runbook", "Restart.")
    vault.put("scratch", "Flush.")
    vault.put("oncall", "Follow [[runbook]].")
    assert vault.put("billing/old/runbook", "Wait.").warnings == []
    told = "[[runbook]] in 'oncall' now leads to 'runbook', and no longer to 'billing/runbook'"
    assert told in " ".join(gain_the_name(vault).warnings)


def test_so_does_a_new_title_and_a_deletion_but_not_a_move_of_the_target(vault):
    vault.put("it/launch", "Old.", title="Checklist")
    vault.put("a", "New.")
    vault.put("oncall", "Follow [[checklist]] and [[launch]].")
    assert "now leads to 'a', and no longer to 'it/launch'" in vault.edit("a", title="Checklist").warnings[0]
    assert "now leads to 'it/launch', and no longer to 'a'" in vault.delete("a").warnings[0]
    vault.put("it/old/launch", "Older.")
    assert vault.move("it/launch", "launch").warnings == []


def test_a_dismissal_holds_for_the_team_until_a_memory_changes(repo, vault, cli, tmp_path):
    for key in "ab":
        vault.put(key, "Backups run nightly at two.")
    vault.verify("a")
    (item,) = vault.review().sections["duplicates"]
    assert item.id in cli("review").stdout
    cli("review", "--dismiss", item.id)
    assert vault.get("a").trust == "machine-confirmed"
    commit(repo)
    git(tmp_path, "clone", "-q", "-c", "core.autocrlf=true", repo, "clone")
    other = okf.Vault(tmp_path / "clone")
    assert other.review().counts["duplicates"] == 0
    assert other.review().dismissed == 1
    other.put("b", "The backups run nightly at two.")
    assert keys(other.review().sections["duplicates"]) == ["a"]
    with pytest.raises(okf.NotFound, match="review again"):
        other.dismiss(item.id)


def test_dismissed_drift_returns_when_the_code_changes_again(project, vault):
    plant(project, {"a.py": "1"})
    vault.put("a", "One.", about="a.py")
    plant(project, {"a.py": "2"})
    vault.dismiss(vault.review().sections["drifted"][0].id)
    assert vault.review().counts["drifted"] == 0
    plant(project, {"a.py": "3"})
    assert vault.review().counts["drifted"] == 1


def test_changes_show_the_fact_and_a_verification(repo, vault, cli):
    vault.put("db", "Postgres.")
    commit(repo)
    vault.remember("Staging has no replica.")
    vault.verify("db")
    text = cli("changes", "--markdown").stdout
    assert "`: Staging has no replica." in text
    assert "### Verified (1)\n\n- `default/db`: Postgres. (by test/1)" in text


@pytest.mark.parametrize(
    "texts",
    [
        ("Run the migrations before deploying.", "Run the migrations after deploying."),
        ("Python must be >= 3.11.", "Python must be < 3.11."),
        ("Billing calls shipping.", "Shipping calls billing."),
    ],
)
def test_opposites_are_no_duplicates(vault, texts):
    vault.put_many({"key": key, "content": text} for key, text in zip("ab", texts, strict=True))
    assert (groups(vault, "duplicates"), groups(vault, "contradictions")) == ([], [["a", "b"]])


def test_a_dismissal_reaches_its_own_finding(vault):
    for namespace, key in (("a", "x"), ("a", "y"), ("b", "z")):
        vault.put(key, "Backups run nightly. See [[gone]] and [[{{date}}]].", namespace=namespace)
    vault.put("guess", "Perhaps.", status="draft")
    found = vault.review(namespace="a").sections
    assert [vault.dismiss(item.id, namespace="a").key for item in found["broken_links"]] == ["x", "y"]
    assert vault.dismiss(found["duplicates"][0].id, namespace="a").key == "x"
    with pytest.raises(okf.InvalidInput, match="Approve it or reject it"):
        vault.dismiss(vault.review().sections["drafts"][0].id)
