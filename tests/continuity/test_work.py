"""Whose work, on which branch: briefings and handoffs beside real git."""

import json
from datetime import UTC, datetime, timedelta

import pytest

import okf
from tests.support import commit, commit_with_work_state, connect, git, keys, note, plant

ELSEWHERE = "Your work on other branches (not this one's task)"


def sections(vault, **options):
    parts = vault.brief(**options).text.split("\n## ")[1:]
    return {title: text for title, _, text in (part.partition("\n") for part in parts)}


def worktree(repo, name, clock):
    git(repo, "worktree", "add", "-q", "-b", name, repo.parent / name)
    return okf.Vault(repo.parent / name, actor="test/1", clock=clock)


@pytest.fixture
def started(repo, vault):
    plant(repo, {"orders.py": "def total():\n    return 1\n\n\ndef tax():\n    return 2\n"})
    vault.setup(["git"])
    vault.put("db", "We use Postgres 16.")
    commit(repo, "Start")
    return repo


@pytest.fixture
def ben(started, tmp_path, clock):
    git(tmp_path, "clone", "-q", started, "ben")
    git(tmp_path / "ben", "config", "user.name", "Ben Ode")
    git(tmp_path / "ben", "switch", "-qc", "billing")
    return okf.Vault(tmp_path / "ben", actor="test/1", clock=clock)


def test_two_people_three_worktrees_a_merge_a_squash_and_a_deleted_branch(started, vault, ben, clock, cli):
    vault.handoff("Schema moved.", open_loops="Backfill orders.", next_focus="Start with 2019.", preferences="Tabs.")
    commit_with_work_state(started)
    search = worktree(started, "search", clock)
    spike = worktree(started, "spike", clock)

    fresh = sections(search)
    assert not {"Checkpoint", "Next focus", "Open loops"} & fresh.keys()
    assert fresh[ELSEWHERE].count("\n") == 1
    assert "on main, just now] Schema moved." in fresh[ELSEWHERE]
    assert "open loop on main] Backfill orders." in fresh[ELSEWHERE]
    assert "Tabs." in fresh["Preferences"]
    assert "2019" not in search.brief().text

    clock.advance(hours=1)
    search.handoff("Ranking works.", open_loops="Tune the stemmer.", decisions="Index titles twice.")
    spike.handoff("Gave up on mmap.", warnings="Memory-mapping the ledger corrupts it on NFS.")
    ben.handoff(
        "Invoices render.", open_loops=["Round VAT.", "Mail PDFs."], preferences="Spaces.", constraints="No floats."
    )
    commit_with_work_state(ben.root)
    git(started, "pull", "-q", "--no-rebase", "--no-edit", ben.root, "billing")

    main = sections(vault)
    assert "Schema moved." in main["Checkpoint"]
    assert "Start with 2019." in main["Next focus"]
    assert main["Open loops"].count("\n") == 0
    assert "No floats." in main["Constraints and warnings"]
    assert "2 of other people" in main["Other work"]
    for mine in ("Ranking works.", "Tune the stemmer.", "Gave up on mmap."):
        assert mine in main[ELSEWHERE]
    for theirs in ("Invoices", "VAT", "Spaces."):
        assert theirs not in vault.brief().text
    assert vault.search("spaces") == []
    assert {hit.owner for hit in vault.search("VAT")} == {"Ben Ode"}
    assert vault.recall("Spaces.") == []

    git(ben.root, "pull", "-q", "--no-rebase", "--no-edit", started, "main")
    bens = sections(ben)
    assert "Invoices render." in bens["Checkpoint"]
    assert "Spaces." in bens["Preferences"]
    for theirs in ("Schema", "Backfill", "Tabs.", "2019"):
        assert theirs not in ben.brief().text

    search.handoff("Search is done.", close_loops="Tune the stemmer.")
    commit_with_work_state(search.root)
    git(started, "merge", "-q", "--squash", "search")
    commit_with_work_state(started, "Search")
    for name in ("search", "spike"):
        git(started, "worktree", "remove", "--force", started.parent / name)
        git(started, "branch", "-qD", name)

    main = sections(vault)
    assert "Schema moved." in main["Checkpoint"]
    assert "Index titles twice." in main["Recent decisions"]
    assert ELSEWHERE not in main
    for finished in ("Search is done", "stemmer", "mmap"):
        assert finished not in vault.brief().text

    assert [hit.origin for hit in vault.search("index titles", scope="branches")] == [None]
    assert vault.search("ledger on NFS") == []
    (hit,) = vault.search("ledger on NFS", scope="branches")
    assert hit.origin == "deleted branch spike"
    assert (
        f"From deleted branch spike. To bring it here: {hit.command}" in cli("search", "NFS", "--scope=branches").stdout
    )
    cli(*hit.command.split()[1:])
    assert "corrupts it on NFS" in sections(vault)["Constraints and warnings"]
    assert [hit.origin for hit in vault.search("ledger on NFS", scope="branches")] == [None]
    assert vault.validate().findings == []


@pytest.mark.parametrize("name", ["ana@example.com", "ana <ana@example.com>", None])
def test_no_file_has_an_address(repo, vault, tmp_path, name):
    (tmp_path / "home/.gitconfig").write_text("[user]\nemail = ana@example.com\n" + (f"name = {name}" if name else ""))
    done = vault.handoff("Here.", open_loops="Finish.", decisions="Keep it.")
    assert done.checkpoint.frontmatter["x-okf-person"] == "ana"
    assert done.memories[1].frontmatter["x-okf-person"] == "ana"
    assert "x-okf-person" not in done.memories[0].frontmatter
    assert not any("@" in path.read_text() for path in repo.rglob(".memory/**/*.md"))


def test_what_names_nobody_shows_to_everyone_and_never_fades(started, vault, write, clock):
    old = {"generated": "{by: a/1, at: 2020-01-01T00:00:00Z}", "x-okf-branch": "gone"}
    write("system/last_memory", note("Old checkpoint.", type="Checkpoint", **old))
    write("open-loops/a", note("Old loop.", type="Open Loop", **old))
    write("next-focus/a", note("Old focus.", type="Next Focus", **old))
    found = sections(vault)
    assert "Old checkpoint." in found["Checkpoint"]
    assert "Old loop." in found["Open loops"]
    assert "Old focus." in found["Next focus"]


def test_two_people_may_say_the_same(started, vault, ben):
    mine = vault.handoff("A.", preferences="Tabs.", open_loops="Test it.").memories
    theirs = ben.handoff("B.", preferences="Tabs.", open_loops="Test it.").memories
    commit_with_work_state(started)
    commit_with_work_state(ben.root)
    git(started, "pull", "-q", "--no-rebase", "--no-edit", ben.root, "billing")
    assert not set(keys(mine)) & set(keys(theirs))
    assert "> A." in sections(vault)["Checkpoint"]
    assert "B." not in sections(vault)["Checkpoint"]
    assert keys(vault.handoff("C.", close_loops="Test it.").closed) == [mine[0].key]


def test_a_preference_stored_by_key_is_personal_unless_it_names_nobody(started, vault):
    vault.put("user/preferences/style", "Tabs.", importance=10)
    vault.put("preferences/team", "Small commits.", fields={"x-okf-person": None})
    assert "Tabs." in sections(vault)["Important"]
    vault.exchange.rules()
    assert "Tabs." not in (started / "AGENTS.md").read_text()
    git(started, "config", "user.name", "Ben")
    assert "Tabs." not in vault.brief().text
    assert "Small commits." in vault.brief().text


def test_work_follows_a_renamed_branch_and_a_switch_back(started, vault):
    git(started, "switch", "-qc", "one")
    vault.handoff("On one. " + "More. " * 200 + "End.", next_focus="Go on.")
    git(started, "branch", "-m", "first")
    git(started, "switch", "-qc", "two")
    vault.handoff("On two.")
    git(started, "switch", "-q", "first")
    found = sections(vault)
    assert found["Checkpoint"].endswith("End.")
    assert "Go on." in found["Next focus"]
    assert "On two." in found[ELSEWHERE]


def test_only_lasting_knowledge_is_left_to_commit(started, vault, cli, clock):
    vault.handoff("First.", open_loops="Committed earlier.")
    commit_with_work_state(started)
    assert "--local-checkpoint" not in cli("setup", "git").stderr
    assert "--local-checkpoint" not in cli("setup", "git", "--local-checkpoint").stderr
    vault.handoff("Second.", open_loops="Loop.", next_focus="Focus.", preferences="Tabs.", decisions="Keep it.")
    vault.remember("Another loop.", type="Open Loop")
    commit(started)
    folders = {path.split("/")[2] for path in git(started, "ls-files", ".memory/default").split()}
    assert folders == {"db.md", "decisions"}
    assert vault.status().ignored_by_git == []
    other = worktree(started, "other", clock)
    assert other.validate().findings == []
    assert other.review().counts["broken_links"] == 0
    assert "Tabs." in sections(other)["Preferences"]


def test_items_may_be_objects(started, vault, cli):
    old = vault.remember("Totals are floats.", type="Decision")
    item = {"text": "Totals are decimals.", "reason": "Rounding.", "about": "orders.py#total", "supersedes": old.key}
    rule = {"text": "No floats.", "checks": [{"path": "*.py", "lacks": "float("}]}
    done = cli.json("handoff", "Done.", "--decision", json.dumps(item), "--constraint", json.dumps(rule))
    decision = vault.get(done["memories"][0]["key"])
    assert decision.content == "Totals are decimals.\n\nReason: Rounding."
    assert vault.get(old.key).status == "deprecated"
    assert vault.handoff("Again.", decisions=item["text"]).memories[0].outcome == "reinforced"
    plant(started, {"orders.py": "def total():\n    return float(1)\n"})
    assert vault.get(decision.key).drifted == ["orders.py#total"]
    assert "no longer holds" in sections(vault)["Constraints and warnings"]


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ({"txt": "a"}, "Did you mean 'text'"),
        ({"reason": "a"}, "needs its `text`"),
        ({"text": "a", "about": "no.py"}, "no.py"),
    ],
)
def test_a_bad_item_is_refused(started, vault, item, message):
    with pytest.raises(okf.InvalidInput, match=message):
        vault.handoff("Done.", decisions=[item])
    assert vault.checkpoint.get() is None


@pytest.mark.parametrize(
    "later",
    [
        "Background jobs run on Dramatiq with a Redis broker.",
        "Dropped Celery, because its workers leak.",
        "Use cron instead of Celery.",
    ],
)
def test_a_reversal_is_pointed_out(started, vault, clock, later):
    first = vault.handoff("A.", decisions=["Background jobs run on Celery with a Redis broker.", "Log as JSON."])
    old = first.memories[0].key
    clock.advance(days=1)
    (new,) = vault.handoff("B.", decisions=later).memories
    assert keys(new.similar) == [old]
    lines = sections(vault)["Recent decisions"].split("\n")
    assert f"may reverse {old}]" in lines[0]
    assert [f"may be reversed by {new.key}]" in line for line in lines[1:]].count(True) == 1


def test_a_text_that_only_resembles_a_loop_costs_nothing_else(started, vault, cli):
    first = cli.json("handoff", "A.", "--open-loop", "Mail the PDFs.", "--open-loop", "Add a test for flags.")
    mail, flags = (memory["key"] for memory in first["memories"])
    closing = ["--close-loop", "Added the test for flags", "--close-loop", "db"]
    reply = cli("handoff", "B.", "--decision", "Keep it.", *closing).stderr
    assert f"{flags} 'Add a test for flags.'; {mail} 'Mail the PDFs.'" in reply
    assert vault.checkpoint.get().content == "B."
    assert "Keep it." in sections(vault)["Recent decisions"]
    assert {vault.get(key).status for key in (mail, flags, "db")} == {"stable"}


def test_two_loops_of_one_handoff_are_not_at_odds(started, vault):
    done = vault.handoff("A.", open_loops=["Add a unit test for the flags.", "Add a unit test for the options."])
    assert [memory.similar for memory in done.memories] == [[], []]
    assert vault.review().counts["contradictions"] == 0
    assert vault.handoff("B.", open_loops="Add unit tests for flags.").memories[0].similar


def test_opposite_decisions_of_two_branches_are_in_the_briefing_and_the_review(started, vault, clock):
    pair = []
    for name, decision in (("one", "Background jobs run on Celery."), ("two", "Use cron instead of Celery.")):
        git(started, "switch", "-qc", name, "main")
        clock.advance(hours=1)
        pair.append(vault.handoff("Here.", decisions=decision).memories[0].key)
        commit(started)
    git(started, "merge", "-q", "--no-edit", "one")
    assert "may reverse" in vault.brief().text
    (item,) = vault.review().sections["contradictions"]
    assert [item.key, *item.others] == pair
    vault.graph.link(*pair)
    assert vault.review().counts["contradictions"] == 0


def test_questions_find_the_current_decision_and_the_open_loops(started, vault, clock):
    vault.handoff("We did pick Celery, and here is why.", decisions="Use Celery for jobs.", open_loops="Add retries.")
    clock.advance(days=1)
    done = vault.handoff("Why did we pick Celery?", decisions="Use cron instead of Celery.", open_loops="Tidy billing.")
    assert vault.search("why did we pick Celery?")[0].key == done.memories[0].key
    assert [hit.type for hit in vault.search("what is left to do?")[:2]] == ["Open Loop"] * 2
    assert vault.search("what's left on retries?")[0].snippet == "Add retries."
    assert vault.search("left join") == []
    assert vault.search("system/last_memory")[0].type == "Checkpoint"


def test_the_briefing_asks_whether_a_loop_is_done(started, vault):
    plant(started, {"orders.py": "def total():\n    return 3\n\n\ndef tax():\n    return 2\n"})
    vault.handoff("Here.", open_loops=[{"text": "Round totals.", "about": "orders.py#total", "reason": "Cents."}])
    commit(started, "Work in hand")
    plant(started, {"orders.py": "def total():\n    return 3\n\n\ndef tax():\n    return 4\n"})
    commit(started, "Raise tax")
    assert "Is it done?" not in vault.brief().text
    plant(started, {"orders.py": "def total():\n    return round(3)\n"})
    commit(started, "Round them")
    assert "Is it done?" in sections(vault)["Open loops"]
    assert sections(vault)["Open loops"].endswith("Round them")
    assert len(vault.handoff("Done.", close_loops="Round totals.").closed) == 1


def test_old_work_fades_and_stays_on_disk(started, vault, clock):
    done = vault.handoff("Here.", open_loops=["Old loop.", "Lasting loop."], next_focus="Old focus.")
    clock.advance(days=20)
    vault.handoff("Still here.", open_loops="Lasting loop.")
    assert "Old focus." not in vault.brief().text
    clock.advance(days=20)
    assert "Old loop" not in vault.brief().text
    assert "Lasting loop." in sections(vault)["Open loops"]
    assert "1 of yours that are old" in vault.brief().text
    assert all(vault.get(memory.key).status == "stable" for memory in done.memories)


def test_commits_since_the_checkpoint_are_later_changes_to_the_code(started, vault):
    git(started, "switch", "-qc", "task")
    plant(started, {"a.py": "1"})
    commit_with_work_state(started, "Earlier")
    vault.checkpoint.update("Here.")
    commit_with_work_state(started, "Only memory")
    plant(started, {"b.py": "1"})
    commit_with_work_state(started, "Later")
    git(started, "switch", "-q", "main")
    vault.put("other", "Something.")
    commit_with_work_state(started, "Main's memory")
    git(started, "switch", "-q", "task")
    for command in (["merge", "-q", "--no-edit", "main"], ["rebase", "-q", "main"]):
        git(started, *command)
        assert [line.split()[-1] for line in sections(vault)["Commits since the checkpoint"].split("\n")] == ["Later"]


def test_a_checkout_from_before_the_vault_says_where_it_is(repo, vault, cli):
    plant(repo, {"a.py": "1"})
    commit(repo)
    git(repo, "tag", "v1")
    vault.put("db", "Postgres.")
    commit(repo)
    git(repo, "switch", "-q", "--detach", "v1")
    for command in (["brief"], ["status"], ["search", "postgres"]):
        assert "but the branch main has" in cli(*command).output
    assert "No lasting memories yet" not in cli("brief", "--json").stdout
    assert vault.search("postgres", scope="branches")[0].origin == "branch main"


def test_after_many_handoffs_a_briefing_is_mostly_knowledge(started, vault, clock):
    for number in range(60):  # Their open loops alone would fill most of a briefing.
        if number % 10 == 0:
            git(started, "switch", "-qc", f"task-{number // 10}")
        clock.advance(hours=1)
        vault.handoff(
            f"Step {number} is done. " * 10,
            decisions=f"Module m{number} keeps its cache{number} in store{number}.",
            open_loops=f"Finish part {number} of the migration, and tell the others about it.",
            next_focus=f"Begin step {number + 1}.",
        )
    found = sections(vault)
    text = vault.brief().text
    work = ("Checkpoint", "Next focus", "Open loops", ELSEWHERE, "Other work")
    assert len(text) <= 6_000
    assert sum(len(found.get(title, "")) for title in work) < len(text) / 2


@pytest.mark.anyio
async def test_over_mcp(started, vault, clock):
    worktree(started, "spike", clock).put("dead-end", "Sharding by date fails.")
    async with connect(started) as agent:
        await agent("memory_update_last", content="A.", decisions=[{"text": "Use Celery.", "reason": "Known."}])
        reply = await agent(
            "memory_update_last", content="B.", decisions="Stop using Celery.", next_focus={"text": "C."}
        )
        assert reply["memories"][0]["similar"][0]["excerpt"].startswith("Use Celery.")
        assert "supersedes" in agent.text
        (hit,) = (await agent("memory_search", query="sharding", scope="branches"))["results"]
        assert "From worktree ../spike on spike" in agent.text
        await agent("memory_edit", key=hit["key"], restore=hit["revision"])
    assert vault.get("dead-end").content == "Sharding by date fails."


@pytest.mark.parametrize(
    "pair",
    [
        ("Use UUID keys.", "Never commit keys."),
        ("Use pytest for tests.", "Do not run tests on Fridays."),
        ("Use pytest for tests.", "Remove tests that are flaky."),
        ("Log with structlog.", "Log level defaults to INFO."),
        ("Use ruff for linting.", "Use ruff for formatting."),
    ],
)
def test_decisions_that_share_a_word_are_not_marked(vault, clock, pair):
    for decision in pair:
        clock.advance(days=1)
        vault.handoff("Here.", decisions=decision)
    assert "revers" not in vault.brief().text


def test_a_link_says_that_both_decisions_hold(vault):
    one, other = (vault.remember(f"{verb} uses UTF-8.", type="Decision") for verb in ("Encode", "Decode"))
    assert "revers" in vault.brief().text
    vault.graph.link(one.key, other.key)
    assert "revers" not in vault.brief().text


def test_a_merged_branch_leaves_its_loops_to_the_trunk_and_nothing_to_its_namesake(started, vault, clock):
    git(started, "switch", "-qc", "fix")
    vault.handoff("Fixing the port.", next_focus="Try port 0.", open_loops="Document the port.")
    commit_with_work_state(started)
    git(started, "switch", "-q", "main")
    git(started, "merge", "-q", "fix")
    git(started, "branch", "-qd", "fix")
    assert "Document the port." in sections(vault)["Open loops"]
    again = worktree(started, "fix", clock)
    assert not {"Checkpoint", "Next focus", "Open loops"} & sections(again).keys()
    clock.advance(hours=1)
    again.handoff("Another fix.", open_loops="Document the port.")
    assert "Another fix." in sections(again)["Checkpoint"]
    assert "Document the port." in sections(again)["Open loops"]


def test_a_detached_worktree_keeps_its_work_when_it_gets_a_branch(started, clock):
    git(started, "worktree", "add", "-q", "--detach", started.parent / "loose")
    loose = okf.Vault(started.parent / "loose", clock=clock)
    loose.handoff("Task A.", next_focus="Then B.")
    git(loose.root, "switch", "-qc", "task-a")
    assert {"Checkpoint", "Next focus"} <= sections(loose).keys()


def test_local_work_state_outlives_its_worktree(started, vault, clock):
    vault.put("preferences/team", "Small commits.", fields={"x-okf-person": None})
    commit(started)
    vault.setup(local_checkpoint=True)
    assert "preferences/team.md" in git(started, "ls-files")
    worktree(started, "two", clock).handoff("Two.", preferences="No emoji.", open_loops="Backfill.")
    git(started, "worktree", "remove", started.parent / "two")
    git(started, "branch", "-qd", "two")
    assert "No emoji." in sections(vault)["Preferences"]
    assert "Backfill." in sections(vault)[ELSEWHERE]
    (warning,) = vault.handoff("Done.", close_loops="Backfill.").warnings
    assert "bring it here first: okf restore open-loops/backfill-" in warning


def test_what_a_pull_deleted_is_restored_from_git(started, ben):
    git(ben.root, "rm", "-q", ".memory/default/db.md")
    commit(ben.root)
    assert ben.restore("db").content == "We use Postgres 16."


def test_new_words_in_a_preference_are_their_writers(started, vault):
    vault.put("preferences/style", "Black.")
    git(started, "config", "user.name", "Ben")
    stored = vault.put("preferences/style", "Yapf.")
    assert stored.owner is None
    assert "was Test User's" in stored.warnings[0]


@pytest.mark.parametrize(
    "commands",
    [
        ["switch -qc feature"],
        ["branch feature", "switch -q feature"],
        ["checkout -qb first", "switch -qc feature"],
        ["switch -qc first", "branch -m feature"],
    ],
)
def test_a_new_branch_carries_the_work_on(started, vault, commands):
    vault.handoff("Schema moved.", open_loops="Backfill orders.", next_focus="Start with 2019.")
    for command in commands:
        git(started, *command.split())
    briefing = sections(vault)
    assert "Schema moved." in briefing["Checkpoint"]
    assert "Start with 2019." in briefing["Next focus"]
    assert "Backfill orders." in briefing["Open loops"]
    assert ELSEWHERE not in briefing


def test_a_branch_begun_from_elsewhere_or_earlier_does_not(started, vault, clock):
    git(started, "switch", "-qc", "early")
    git(started, "switch", "-q", "main")
    clock.now = datetime.now(UTC) + timedelta(minutes=1)
    vault.handoff("On main.")
    git(started, "switch", "-q", "early")
    assert "Checkpoint" not in sections(vault)
    clock.advance(days=-1)
    vault.handoff("On early.")
    git(started, "switch", "-qc", "fix", "main")
    assert "Checkpoint" not in sections(vault)
