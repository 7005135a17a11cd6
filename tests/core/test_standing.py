"""Supersession, reviews, filters and order: what a memory's standing is after each change."""

import pytest

import okf
from okf.format import trust
from okf.format.document import Document
from tests.support import connect, keys, note

BEFORE = {
    "forgotten": lambda vault: vault.forget("old", "It was wrong."),
    "superseded": lambda vault: vault.put("second", "y", supersedes="old"),
    "a draft": lambda vault: vault.edit("old", status="draft"),
    "deprecated": lambda vault: vault.edit("old", status="deprecated"),
    "stable": lambda vault: None,
}


@pytest.mark.parametrize("state", BEFORE)
def test_rejecting_a_draft_puts_back_what_it_superseded(vault, state):
    vault.put("old", "x")
    BEFORE[state](vault)
    before = vault.get("old").frontmatter
    for text in ("z", "zz"):
        vault.put("draft", text, status="draft", supersedes="old")
    assert "'old'" in vault.drafts.reject("draft", "No.").warnings[0]
    assert vault.get("old").frontmatter == before


@pytest.mark.parametrize("order", ["abc", "cba", "bca", "acb"])
def test_several_drafts_can_be_rejected_in_any_order(vault, order):
    before = vault.put("old", "x").frontmatter
    for key in "abc":
        vault.put(key, key, status="draft", supersedes="old")
    for key in order:
        assert vault.get("old").status == "deprecated"
        vault.drafts.reject(key, "No.")
    assert vault.get("old").frontmatter == before


def test_the_earlier_replacement_is_remembered_through_a_move(vault):
    vault.put("old", "x")
    vault.put("second", "y", supersedes="old")
    vault.put("draft", "z", status="draft", supersedes="old")
    vault.move("second", "moved/second")
    vault.drafts.reject("draft", "No.")
    assert vault.get("old").frontmatter["superseded_by"] == "moved/second.md"


def test_deleting_a_replacement_names_what_stays_hidden(vault):
    vault.put("old", "x", namespace="ops")
    vault.put("new", "y", supersedes="ops:old")
    assert "'old' in namespace 'ops' was superseded by it" in vault.delete("new").warnings[0]


@pytest.mark.parametrize(
    "fetch",
    [lambda vault: vault.graph.entity("a").memory, lambda vault: vault.list()[0]],
    ids=["entity", "list"],
)
def test_a_result_is_the_callers_own_copy(vault, fetch):
    vault.put("a", "x", tags=["t"])
    fetch(vault).frontmatter["tags"].append("changed")
    assert fetch(vault).tags == ["t"]


def reviewed(vault):
    return keys(vault.search(trust="human-reviewed"))


@pytest.mark.parametrize("change", [{"append": "y"}, {"title": "New"}, {"description": "New."}])
def test_a_review_covers_the_text_the_title_and_the_description(vault, project, change):
    vault.put("a", "x", title="Old")
    person = okf.Vault(project, actor="human:a")
    person.verify("a")
    vault.edit("a", add_tags=["trivial"])
    assert reviewed(vault) == ["a"]
    memory = vault.edit("a", **change)
    assert memory.trust == "unverified"
    assert memory.changed_since_review
    assert reviewed(vault) == []
    assert not person.verify("a").changed_since_review


def test_a_title_changed_by_hand_outdates_a_review(vault, project):
    path = vault.put("a", "x", title="Old").path
    okf.Vault(project, actor="human:a").verify("a")
    path.write_bytes(path.read_bytes().replace(b"Old", b"New"))
    assert vault.get("a").changed_since_review


@pytest.mark.parametrize("how", ["edit", "rewrite"])
@pytest.mark.parametrize("hashed", [False, True])
def test_a_review_from_before_titles_were_hashed_holds_until_the_title_changes(vault, write, how, hashed):
    digest = f", x-okf-hash: '{trust.content_hash('default/a.md', {}, 'x')}'" if hashed else ""
    path = write("a", note("x", title="Old", verified=f"[{{by: human:a, at: 2026-01-01{digest}}}]"))
    assert vault.edit("a", add_tags=["t"]).trust == "human-reviewed"
    if how == "edit":
        vault.edit("a", title="New")
    else:
        vault.rewrite("a", path.read_bytes().replace(b"Old", b"New"))
    assert vault.get("a").changed_since_review
    assert vault.edit("a", title="Old").trust == "human-reviewed"


def test_an_entry_with_no_time_is_no_review(vault, write):
    write("a", note("x", verified="[{by: human:a}]"))
    assert vault.get("a").trust == "unverified"
    assert reviewed(vault) == []


def test_field_filters_know_the_usual_names_and_defaults(vault, cli):
    vault.put("seven", "x", importance=7, entities=["Ana"], fields={"owner": {"team": "data"}})
    vault.put("plain", "x")
    assert cli("list", "--field", "importance=7").stdout == "seven\n"
    assert keys(vault.list(fields={"importance": 5})) == ["plain"]
    assert keys(vault.list(fields={"entities": "ana"})) == ["seven"]
    assert keys(vault.list(fields={"owner": {"team": "data"}})) == ["seven"]
    assert len(vault.list(fields={"status": "stable"})) == 2


@pytest.mark.parametrize("value", [None, "", [], {}, [None]])
def test_a_field_filter_with_no_value_is_refused(vault, value):
    with pytest.raises(okf.InvalidInput, match="'owner' needs a value"):
        vault.search(fields={"owner": value})


@pytest.mark.anyio
async def test_filters_on_captures_are_applied_or_refused(vault, cli, tmp_path):
    (tmp_path / "talk.txt").write_text("A zebra.")
    vault.captures.save(tmp_path / "talk.txt")
    assert len(cli.json("search", "zebra", "--captures", "--since", "2026-01-01")["results"]) == 1
    assert cli.json("search", "zebra", "--captures", "--until", "2026-01-01")["results"] == []
    for option in (("-t", "x"), ("--fresh",), ("--scope", "all"), ("--mode", "semantic")):
        assert "does not apply" in cli("search", "zebra", "--captures", *option, code=1).stderr
    async with connect(vault.root) as agent:
        assert len(await agent.found("zebra", captures=True)) == 1
        assert "`tags` does not apply" in await agent.refused("memory_search", captures=True, tags=["x"])


def test_handoffs_keep_their_order_when_the_clock_goes_back(vault, clock):
    for focus in ("First.", "Second.", "Third."):
        vault.handoff(focus, next_focus=f"Focus: {focus}", decisions=[f"Decided: {focus}"])
        clock.advance(hours=-1)
    text = vault.brief().text
    assert "Focus: Third." in text
    assert "Focus: First." not in text
    assert text.index("Decided: Third.") < text.index("Decided: Second.") < text.index("Decided: First.")


def test_captures_keep_their_order_when_the_clock_goes_back(vault, clock, tmp_path):
    for number in range(22):
        (tmp_path / "talk.txt").write_text(f"Talk {number}.")
        vault.captures.save(tmp_path / "talk.txt")
        clock.advance(hours=-1)
    assert [capture.text for capture in vault.captures.list()] == [f"Talk {number}." for number in range(21, 1, -1)]


def test_many_links_are_written_in_one_pass(vault, write, monkeypatch):
    for number in range(30):
        write(str(number), note("x"))
    passes, real = [], Document.with_fields
    monkeypatch.setattr(Document, "with_fields", lambda *arguments: passes.append(1) or real(*arguments))
    stored = vault.put("hub", "x", links=[*map(str, range(30)), {"to": "0", "strength": 0.2}])
    assert [link["strength"] for link in stored.frontmatter["x-okf-links"]] == [0.2] + [0.7] * 29
    assert len(passes) == 1
