"""The project's own documents, read in place."""

import pytest

import okf
from tests.format.test_secrets import TOKEN
from tests.support import Cli, commit, connect, eventually, git, keys, plant, symlink, tree

GUIDE = "# Guide\n\nWelcome.\n\n## Deploying\n\n```sh\n# not a heading\n```\n\n## Rollback\n\nRevert the canary tag.\n"
RULE = '---\npaths: ["src/**/*.py"]\n---\n\nAmounts are integer cents.\n'


@pytest.fixture
def adopted(repo, vault):
    files = {"docs/guide.md": GUIDE, ".claude/rules/money.md": RULE, "src/pay/a.py": "", "CLAUDE.md": "Use the zebra."}
    plant(repo, files | {"docs/changelog.md": "# 1.0\n\nFirst.", "tests/docs/a.md": "A fixture."})
    vault.adopt()
    return vault


def hook(project, event, client, **payload):
    data = {"session_id": client, "cwd": str(project), "transcript_path": f"/home/.{client}/t.jsonl"} | payload
    return Cli(project).hook(event, payload=data)


def test_adopting_writes_one_short_list(repo, adopted, cli):
    listed = (repo / ".memory/adopted.txt").read_text().splitlines()[1:]
    assert listed == [".claude/rules/", "CLAUDE.md", "docs/", "!docs/changelog.md"]
    assert adopted.list() == []
    assert "unchanged docs/ (documents: 1)\nleft out docs/changelog.md" in cli("adopt").stdout
    commit(repo)
    assert ".memory/adopted.txt" in git(repo, "ls-files")
    assert adopted.validate().findings == []


def test_a_dry_run_writes_nothing_and_setup_offers_it(repo, vault, cli):
    plant(repo, {"CONTRIBUTING.md": "Sign off."})
    assert [one.files for one in vault.adopt(dry_run=True)] == [["CONTRIBUTING.md"]]
    assert not (repo / ".memory").exists()
    assert "(CONTRIBUTING.md): okf adopt" in cli("setup", "git").stderr


@pytest.mark.parametrize(
    "data", [GUIDE, GUIDE.replace("\n", "\r\n"), GUIDE.encode("utf-8-sig"), GUIDE.encode("utf-16")], ids=range(4)
)
def test_a_hit_points_to_the_passage(repo, adopted, cli, data):
    plant(repo, {"docs/guide.md": data})
    (hit,) = adopted.search("canary")
    assert (hit.key, hit.heading, hit.line) == ("docs/guide.md", "Rollback", 13)
    assert cli("search", "canary").stdout.startswith("docs/guide.md:13  Guide\n    Rollback: Revert the canary tag.")
    assert "canary" in adopted.get(hit.key, namespace=hit.namespace).content
    assert "canary" in cli("get", "docs/guide.md:13").stdout


def test_restructured_text_has_sections(repo, adopted):
    plant(repo, {"docs/api.rst": "====\nAPI\n====\n\nIntro.\n\nLimits\n~~~~~~\n\nTen walruses a second.\n"})
    (hit,) = adopted.search("walruses")
    assert (hit.title, hit.heading, hit.line) == ("API", "Limits", 10)


def test_edits_show_at_once_also_under_a_watcher(repo, adopted):
    with adopted.watch():
        assert eventually(lambda: adopted.search("canary"))
        plant(repo, {"docs/guide.md": GUIDE.replace("canary", "parrot"), "docs/new/more.md": "A parrot flies."})
        assert sorted(keys(adopted.search("parrot"))) == ["docs/guide.md", "docs/new/more.md"]
        assert adopted.search("canary") == []
        (repo / "docs/guide.md").unlink()
        assert keys(adopted.search("parrot")) == ["docs/new/more.md"]


@pytest.mark.parametrize("key", ["docs/guide.md", ".claude/rules/money.md"])
def test_okf_never_writes_to_one(repo, adopted, key):
    before = tree(repo)
    for write in (lambda: adopted.put(key, "x"), lambda: adopted.edit(key, append="x"), lambda: adopted.delete(key)):
        with pytest.raises(okf.InvalidInput, match=f"{key} is a document of the project"):
            write()
    with pytest.raises(okf.InvalidInput, match="for adopted documents"):
        adopted.remember("x", namespace="@docs")
    assert tree(repo) == before


@pytest.mark.parametrize("glob", ["../outside.md", "../*.md", "/etc/*.txt", "~/notes", "docs/{..,a}/x.md", "nothing/"])
def test_a_glob_must_match_inside_the_project(repo, adopted, glob):
    plant(repo.parent, {"outside.md": "Outside."})
    with pytest.raises(okf.InvalidInput, match=r"outside the project|matches no document"):
        adopted.adopt(glob)


def test_a_cloned_list_reads_nothing_outside_ignored_or_secret(repo, adopted):
    plant(repo.parent, {"outside.md": "A walrus."})
    plant(repo, {".gitignore": "private.md\n", "docs/private.md": "A walrus.", "docs/key.md": f"The gnu is {TOKEN}"})
    plant(repo, {".memory/adopted.txt": "../*.md\n**\n"})
    symlink(repo / "docs/link.md", repo.parent / "outside.md")
    hits = adopted.search("walrus")
    assert hits == []
    assert "../*.md is not adopted: it leaves the project." in hits.warnings
    assert TOKEN not in adopted.search("gnu")[0].snippet
    assert TOKEN not in adopted.get("docs/key.md").content


def test_removing(repo, adopted):
    plant(repo, {"docs/old.md": "A canary."})
    adopted.adopt("docs/old.md", remove=True)
    adopted.adopt()
    assert keys(adopted.search("canary")) == ["docs/guide.md"]
    adopted.adopt(remove=True)
    assert adopted.search("canary") == []
    assert not (repo / ".memory/adopted.txt").exists()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("## Status\n\nSuperseded by [2. Use gRPC](0002-grpc.md)", "## Status\n\nAccepted"),
        ("* Status: superseded by ADR-0002", ""),
        ("Status: Superseded by ADR-0002: Use only gRPC", ""),
        ("Status: Superseded by ADR 2, which moves some services to gRPC", ""),
        ("## Status\n\n~~Accepted~~ 🔴 Superseded by ADR-0002", ""),
        ("| Status | Date |\n|---|---|\n| Superseded by ADR 2 | 2024-01-01 |", ""),
        ("Status: Accepted", "**Supersedes:** ADR 1"),
    ],
)
def test_a_superseded_decision_record_yields(repo, adopted, old, new):
    records = {
        "docs/adr/0001-rest.md": f"# 1. Use REST\n\n{old}\n\n## Decision\n\nServices talk JSON over HTTP.\n",
        "docs/adr/0002-grpc.md": f"# 2. Use gRPC\n\n{new}\n\n## Decision\n\nAll calls are protobuf.\n",
    }
    plant(repo, records)
    (hit,) = adopted.search("JSON over HTTP")
    assert (hit.key, hit.replaces, hit.snippet) == (*reversed(records), "All calls are protobuf.")
    assert adopted.search("JSON", include_deprecated=True)[0].status == "deprecated"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Status: Accepted", "Supersedes ADR-0001 in part (images only)."),
        ("Status: Accepted", "Supersedes the section on images of [REST](0001-rest.md)"),
        ("Status: Accepted", "Supersedes ADR 9. See also ADR 1."),
        ("Status: Accepted; partially superseded by ADR-0002", "Supersedes ADR-0001"),
        ("Status: Superseded in part by ADR-0002", "Supersedes ADR-0001"),
        ("Status: Superseded by ADR-0002 (partly)", ""),
        ("Status: Deprecated, except for uploads", ""),
    ],
)
def test_a_record_that_is_superseded_in_part_stands(repo, adopted, old, new):
    plant(repo, {"docs/adr/0001-rest.md": f"{old}\n\nWe send JSON.", "docs/adr/0002-grpc.md": f"{new}\n\nProtobuf."})
    assert [(hit.key, hit.status) for hit in adopted.search("JSON")] == [("docs/adr/0001-rest.md", "stable")]


@pytest.mark.parametrize(
    ("status", "successor"),
    [("Superseded by ADR-0002", "0002-push"), ("Superseded", "0002-push"), ("Accepted", "0001-poll")],
)
def test_a_number_that_two_records_have_hides_neither_by_chance(repo, adopted, status, successor):
    records = {
        "0001-cards": "Status: Accepted\n\nCards are tokenised.",
        "0001-poll": f"Status: {status}\n\nThe dashboard polls.",
        "0002-audit": "Status: Accepted\n\nAll is logged.",
        "0002-push": "Supersedes ADR-0001, and ADR-0003\n\nUpdates are pushed.",
        "oauth3-notes": "Tokens expire.",
    }
    plant(repo, {f"docs/adr/{name}.md": text for name, text in records.items()})
    for query, name in (("tokenised", "0001-cards"), ("dashboard", successor), ("expire", "oauth3-notes")):
        assert keys(adopted.search(query)) == [f"docs/adr/{name}.md"]


def test_long_documents_do_not_crowd_out_memories(repo, adopted):
    sections = "".join(f"## Cache {number}\n\nThe cache expires.\n\n" for number in range(50))
    plant(repo, {f"docs/{number}.md": sections for number in range(8)})
    adopted.put("ttl", "The cache expires after ten minutes, and that was measured.")
    found = keys(adopted.search("cache expires", limit=5))
    assert "ttl" in found
    assert max(map(found.count, found)) <= 2


def test_rules_and_passages_arrive_once_and_not_where_the_client_loads_them(repo, adopted):
    plant(repo, {".cursor/rules/py.mdc": "---\nglobs: *.py, *.pyi\n---\nName every constant.\n"})
    adopted.adopt([".cursor/rules", "CLAUDE.md"])
    read = {"tool_name": "read_file", "tool_input": {"file_path": "src/pay/a.py"}}
    first = hook(repo, "tool", "codex", **read)
    assert "[.claude/rules/money.md:5] Amounts are integer cents." in first
    assert "Name every constant." in first
    assert hook(repo, "tool", "codex", **read) == ""
    assert "cents" not in hook(repo, "tool", "claude", **read)

    prompt = {"prompt": "How does a rollback of the canary tag work?"}
    assert "Revert the canary tag." in hook(repo, "prompt", "codex", **prompt)
    assert hook(repo, "prompt", "codex", **prompt) == ""
    plant(repo, {"CLAUDE.md": "Use the zebra.\nSee @docs/guide.md."})
    assert hook(repo, "prompt", "claude", **prompt) == ""
    assert keys(adopted.search("zebra")) == ["CLAUDE.md"]
    assert adopted.recall("Use the zebra.") == []


def test_what_export_wrote_is_not_read_back(repo, adopted):
    adopted.put("anchored", "Walruses round down.", about="src/pay/a.py")
    adopted.put("rule", "Walruses never push.", importance=10)
    adopted.exchange.rules()
    adopted.adopt("AGENTS.md")
    assert sorted(keys(adopted.search("walruses"))) == ["anchored", "rule"]


@pytest.mark.anyio
async def test_over_mcp(repo, adopted):
    async with connect(repo) as agent:
        (hit,) = (await agent("memory_search", query="canary"))["results"]
        assert agent.text.startswith("docs/guide.md:13")
        assert "canary" in (await agent("memory_retrieve", key=hit["key"], namespace=hit["namespace"]))["content"]
        assert "Edit that file itself" in await agent.refused("memory_edit", key=hit["key"], append="x")


@pytest.mark.parametrize(
    "text", ["- Superseded by:\n- Supersedes:\n\n1. Why", "A scheduler, which\nreplaces 1 cron job."]
)
def test_prose_and_empty_fields_retire_no_record(repo, adopted, text):
    plant(repo, {"docs/adr/0001-a.md": "Kafka carries orders.", "docs/adr/0002-b.md": f"{text}\n\nKafka too."})
    assert len(adopted.search("kafka")) == 2


def test_a_file_can_be_taken_out_twice(repo, adopted):
    for _ in range(2):
        adopted.adopt("docs/guide.md", remove=True)
        assert adopted.search("canary") == []
        adopted.adopt("docs/*.md")


def test_a_faulty_list_keeps_nobody_from_their_memories(repo, adopted):
    plant(repo, {".memory/adopted.txt": b"caf\xe9/\n"})
    adopted.put("notes.txt", "A canary.")
    assert "save the file as UTF-8" in adopted.search("canary").warnings[0]


@pytest.mark.parametrize("status", ["## Status\n\n❌ Rejected", "| Status | Date |\n|-|-|\n| Rejected | 2024 |"])
def test_a_rejected_record_is_marked_and_never_arrives(repo, adopted, status):
    plant(repo, {"docs/adr/0008-soap.md": f"# SOAP\n\n{status}\n\n## Decision\n\nPartners send SOAP envelopes."})
    assert adopted.search("envelopes")[0].status == "rejected"
    assert adopted.recall("Do partners send SOAP envelopes?") == []
