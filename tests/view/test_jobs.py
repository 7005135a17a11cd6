"""What a team lead opens the page for, by keyboard, in Chromium and Firefox, wide and at 400 px."""

import os
import re
from datetime import UTC, datetime

import pytest

import okf
from okf.core import guards
from okf.view import diffs, words
from okf.view.live import Board
from okf.view.static import build
from tests.support import commit, git, plant
from tests.view.pages import (
    PNG,
    answering_late,
    assert_fits,
    both_browsers,
    both_pages,
    button,
    element,
    expect,
    files_of,
    open_row,
    press,
    record_writes,
    tab_to,
    titles,
)

FILLER = "\n\n".join(["Words."] * 60)


@pytest.fixture
def clock(clock):
    clock.now = datetime.now(UTC).replace(microsecond=0)  # The page's server and git go by the real clock.
    return clock


def activate(page, name):
    expect(button(page, name).first).to_be_enabled()
    tab_to(page, button(page, name).first, "Enter")


def said(page, text):
    expect(page.locator("#said")).to_contain_text(text)


def fact(page, name):
    return page.locator(f"dt:text-is('{name}') + dd")


def field(page, name):
    return page.locator(f"[name={name}]")


@both_browsers
def test_recent_changes_are_kept_or_reverted(show, repo, vault, clock, width):
    clock.advance(minutes=-5)
    vault.put("pool", "The pool holds 5 connections.", title="Pool")
    vault.put("gone", "Deploy on Fridays.", title="Gone")
    commit(repo, "Start")
    git(repo, "commit", "-q", "--amend", "--no-edit", f"--date={clock.now.isoformat()}")
    git(repo, "switch", "-qc", "work")
    other = okf.Vault(repo, actor="other/2", clock=clock)
    for step in (lambda: other.delete("gone"), lambda: other.put("pool", "The pool holds 9 connections.")):
        clock.advance(minutes=1)
        step()
    page = show("live", "", width)
    expect(page.locator(".row .kind")).to_have_text(["Changed", "Deleted", "Added", "Added"])
    expect(page.locator(".row").first).to_contain_text("other/2 · work")
    open_row(page, "Changed")
    expect(page.locator(".card :is(del, ins)")).to_have_text(["5", "9"])
    expect(page.locator(".card time")).to_have_attribute("datetime", f"{vault.changes()[0].at:%Y-%m-%dT%H:%M:%SZ}")
    assert_fits(page)
    activate(page, "Keep")
    expect(page.locator(".row").first).to_contain_text("kept")
    activate(page, "Revert")
    expect(page.locator(".body")).to_have_text("The pool holds 5 connections.")
    open_row(page, "Deleted")
    expect(page.locator(".card del")).to_contain_text("Deploy on Fridays.")
    activate(page, "Revert")
    expect(page.locator(".body")).to_have_text("Deploy on Fridays.")
    assert git(repo, "status", "--porcelain") == ""


def test_what_is_new_since_the_last_visit(show, vault, clock):
    vault.put("old", "Seen.", title="Old")
    page = show("live", "")
    expect(page.locator("#count")).to_have_text("1 change in 7 days")
    page.goto("about:blank")
    clock.advance(days=-30)  # A pull brings what was written before the last visit.
    vault.put("new", "Not seen.", title="New", supersedes="old")
    page = show("live", "")
    for _ in range(2):
        expect(page.locator("#list h2").first).to_have_text("New since your last visit")
        expect(page.locator("#count")).to_contain_text("2 new")
        page.reload()
    page.click(".row:has-text('Not seen')")
    button(page, "Revert").click()
    said(page, "Reverted new")
    assert [(memory.key, memory.status) for memory in vault.list()] == [("old", "stable")]


def test_a_change_from_another_clone_is_reverted_from_git(show, repo, vault, write):
    for text in ("First.", "Second."):
        write("a", f"---\ntype: Note\n---\n{text}\n")
        commit(repo, text)
    git(repo, "switch", "-qc", "idea")
    write("b", "Elsewhere.")
    commit(repo)
    git(repo, "switch", "-q", "main")
    page = show("live", "#m=default/b")
    expect(page.locator(".card")).to_contain_text("not in your checkout")
    expect(page.locator("#detail button")).to_have_count(0)
    page.click(".row:has-text('Changed')")
    expect(page.locator(".card")).to_contain_text("by Test User: Second.")
    button(page, "Revert").click()
    expect(page.locator(".body")).to_have_text("First.")


def test_a_click_counts_though_the_list_is_loaded_again_meanwhile(show, vault, clock):
    for text in ("Tag by hand.", "Tag by script."):
        vault.put("release/how", text)
        clock.advance(seconds=1)
    page = show("live", "")
    expect(titles(page)).to_have_text(["release/how", "Tag by hand."])
    page.locator(".row").last.hover()
    page.mouse.down()
    page.evaluate("window.onfocus()")  # as when the click is the first in the window
    page.mouse.up()
    expect(page.locator(".card .kind")).to_have_text("Added")


def test_a_dispute_is_told_once_and_is_not_offered_to_keep(show, vault):
    vault.put("ci", "CI runs on Travis.")
    vault.feedback("ci", "wrong", note="It moved.")
    page = show("live", "")
    expect(page.locator(".card")).to_contain_text("reported wrong")
    assert page.locator(".card").inner_text().count("It moved.") == 1
    expect(page.locator("#detail > .buttons button").first).to_contain_text("Still true")


def test_the_saved_page_has_no_text_that_only_this_machine_has(repo, vault):
    vault.put("a", "Committed.")
    commit(repo)
    vault.put("a", "Regretted.")
    vault.put("a", "Present.")
    vault.put("b", "Withdrawn.")
    vault.delete("b")
    html = build(vault._router.default(), None)
    assert [word for word in ("Committed", "Regretted", "Present", "Withdrawn") if word in html] == [
        "Committed",
        "Present",
    ]


@both_browsers
def test_writing_a_memory_and_mending_its_faults(show, repo, vault, width):
    plant(repo, {"db.py": "def connect():\n    return 5\n"})
    vault.put("taken", "Taken.")
    page = show("live", "", width)
    tab_to(page, page.locator("#new"), "Enter")
    expect(field(page, "text")).to_be_focused()
    page.keyboard.type("DB_PASSWORD=Tr0ub4dor&3x")
    tab_to(page, page.locator("form summary"), "Enter")
    wrong = {"importance": "11", "key": "taken", "about": "db.py#conect", "guard_commands": "*"}
    for name, value in wrong.items():
        field(page, name).fill(value)
    activate(page, "Add a check")
    press(page, *"db.py", "Tab", "Tab", *"6", "Control+Enter")
    faults = {"text": "holds a secret", "importance": "from 1 to 10", "key": "has this key", "about": "mean connect"}
    for name, fault in (faults | {"checks": "fails already", "guard_commands": "wildcards"}).items():
        expect(page.locator(f"#fault-{name}")).to_contain_text(fault)
    assert not re.search(r"--\w|`okf", page.locator("form").inner_text())
    expect(field(page, "text")).to_be_focused()
    assert_fits(page)
    right = {"text": "One at a time.", "title": "Connecting", "description": "How.", "tags": "db, ops", "when": "EBUSY"}
    right |= {"importance": "8", "key": "db/connect", "about": "db.py#connect", "guard_commands": "psql -f *"}
    for name, value in right.items():
        field(page, name).fill(value)
    page.get_by_label("Exact text").fill("return 5")
    press(page, "Control+Enter")
    expect(page.locator("#detail > h2")).to_have_text("Connecting")
    expect(page.locator(".guards")).to_contain_text("an agent cannot pass them")
    memory = vault.get("db/connect")
    assert (memory.content, memory.description, memory.tags) == ("One at a time.", "How.", ["db", "ops"])
    assert (memory.importance, memory.trust, memory.guards) == (8, "human-reviewed", [{"command": "psql -f *"}])
    assert memory.frontmatter["x-okf-when"] == ["EBUSY"]
    assert memory.frontmatter["x-okf-about"][0]["symbol"] == "connect"
    assert memory.frontmatter["x-okf-checks"] == [{"path": "db.py", "contains": "return 5"}]


def test_a_correction_changes_only_what_was_edited(show, repo, vault):
    plant(repo, {"old.py": "A = 1\n", "new.py": "B = 2\n"})
    stops = [{"command": "rm -r *"}, {"edit": "new.py"}]
    vault.put("a", "Text.", title="Tilte", about="old.py", status="draft", tags=["x,y"], guards=stops)
    (repo / "old.py").unlink()
    page = show("live", "#view=memories&m=default/a")
    button(page, "Approve").click()
    said(page, "while it is about old.py")
    assert "okf" not in page.locator("#said").inner_text()
    button(page, "Correct").click()
    field(page, "title").fill("Title")
    field(page, "guard_commands").fill("")
    press(page, "Control+Enter")
    expect(field(page, "about")).to_be_focused()
    expect(page.locator("#fault-about")).to_contain_text("old.py")
    field(page, "about").fill("new.py")
    button(page, "Save as a draft").click()
    said(page, "Corrected a")
    memory = vault.get("a")
    assert (memory.title, memory.status, memory.tags, memory.drifted) == ("Title", "draft", ["x,y"], [])
    assert (memory.guards, memory.frontmatter["generated"]["by"]) == (stops[1:], "test/1")


@both_browsers
def test_a_memorys_life_and_bringing_it_back(show, project, vault, cli, width):
    plant(project, {"db.py": "A = 1\n"})
    vault.put("a", "First.", title="Life", about="db.py", when=["EBUSY"], guards=[{"edit": "db.py"}])
    vault.put("a", "Second.")
    vault.get("a")
    for session in ("one", "two"):
        cli.hook("prompt", payload={"session_id": session, "cwd": str(project), "prompt": "It says EBUSY"})
    okf.Vault(project, actor="other/2").forget("a", "Outdated.")
    page = show("live", "#view=memories&m=default/a", width)
    shown = {"With the code of": "db.py", "On a trigger": "EBUSY", "Arrived unasked": "2 times"}
    for name, value in (shown | {"Opened by its key": "1 time", "Retired by": "other/2"}).items():
        expect(fact(page, name)).to_contain_text(value)
    expect(page.locator(".guards")).to_contain_text("Stops edits of db.py")
    activate(page, "Bring it back")
    expect(button(page, "Retire")).to_be_enabled()
    expect(page.locator(".history .kind")).to_have_text(["Changed", "Retired", "Changed", "Added"])
    version = page.locator(".history summary").nth(2)
    tab_to(page, version, "Enter")
    assert vault.get("a").status == "stable"
    page.evaluate("window.onfocus()")  # The read is counted, so the pane is drawn anew.
    expect(fact(page, "Opened by its key")).to_contain_text("2 times")
    expect(version).to_be_focused()
    press(page, "Tab", "Enter")
    expect(page.locator(".body")).to_have_text("First.")
    assert_fits(page)


@both_browsers
def test_what_the_agent_would_get(show, repo, vault, width):
    plant(repo, {"db.py": "A = 1\n", ".cursor/rules/py.mdc": "---\nglobs: '*.py'\n---\nAnnotate types.\n"})
    vault.adopt()
    for number, animal in enumerate(("ants", "bees", "cows", "dogs")):
        vault.put(animal, f"Mind the {animal}.", when=["EBUSY"], importance=8 - number)
    page = show("live", "", width)
    tab_to(page, page.locator("nav a").last, "Enter")
    expect(page.locator("#task")).to_be_focused()
    page.keyboard.type("EBUSY")
    expect(page.locator("#list h2")).to_have_text(["In full", "As pointers"])
    expect(page.locator(".row").last).to_contain_text('Mind the dogs.The text has its trigger "ebusy".')
    press(page, "Tab", *"db")
    expect(page.locator("#paths option")).to_have_text(["db.py"])  # The answer for "d" may come first, and has more.
    expect(page.locator("#paths option")).to_have_attribute("value", "db.py")
    page.keyboard.type(".py")
    open_row(page, "It applies to all of db.py")
    expect(page.locator(".card .diff").first).to_have_text("Annotate types.")
    recalled = vault.recall("EBUSY", files=["db.py"])
    expect(page.locator(".row")).to_have_count(len(recalled) + len(recalled.pointers))
    assert vault.get("ants").record == {}
    assert_fits(page)


@both_browsers
@both_pages
def test_searching_memories_and_lessons(show, repo, vault, kind, width):
    lesson = f"# Proxy trouble\n\n![Map](map.png)\n\n{FILLER}\n\n## Solution\n\nSign the raw bytes.\n\n{FILLER}"
    plant(repo, {"docs/solutions/proxy.md": lesson, "docs/solutions/map.png": PNG})
    vault.adopt()
    vault.remember("Staging listens on port 5433.")
    for key, text, old in [
        ("one", "Paginate by offset.", None),
        ("two", "Use pages.", "one"),
        ("three", "Cursors.", "two"),
    ]:
        vault.put(key, text, title=key.title(), supersedes=old)
    page = show(kind, width=width)
    expect(titles(page)).to_have_text(["One", "Staging listens on port 5433.", "Three", "Two", "Proxy trouble"])
    press(page, "/", *"signing bytes")
    expect(page.locator(".row").first.locator("mark")).to_have_text(["Sign", "bytes"])
    expect(page.locator(".row").first).to_contain_text("read-only")
    press(page, "Enter")
    expect(page.locator(".body mark").first).to_be_in_viewport()
    expect(page.locator(".body img")).to_have_js_property("naturalWidth", 1)
    expect(page.locator("#detail button")).to_have_count(0)
    expect(page.locator("#count")).to_have_text("1 of 5 memories and documents")
    page.fill("#q", "offset")
    expect(page.locator(".row")).to_have_text([re.compile("Three.*replaces one")])
    page.evaluate("location.hash = 'm=default/one'")
    expect(page.locator(".banner")).to_have_text("Retired. Replaced by Two, and that by Three.")


@both_browsers
def test_settling_a_contradiction_and_undoing_it_after_a_reload(show, vault, width):
    start = "The staging database, which the nightly jobs and every preview deployment share, is reached through the "
    start += "bastion host in the second region, and listens on port"
    vault.put("a", f"{start} 5433.", status="draft")
    vault.put("b", f"{start} 5432.")
    before = files_of(vault)
    page = show("live", "#view=review", width)
    open_row(page, "may contradict")
    expect(page.locator(".side .diff")).to_have_text([f"{start} 5433.", f"{start} 5432."])
    expect(page.locator(".side ins")).to_have_text(["5433", "5432"])
    one, other = (side.bounding_box() for side in page.locator(".side").all())
    assert (one["y"] == other["y"]) == (width > 400)
    assert_fits(page)
    activate(page, "Keep this one")
    said(page, "Kept a")
    assert [(memory.status, memory.frontmatter.get("superseded_by")) for memory in vault.list()] == [
        ("stable", None),
        ("deprecated", "a.md"),
    ]
    page.reload()
    activate(page, "Undo")
    said(page, "Undone: Kept a")
    assert files_of(vault) == before


def test_undo_restores_feedback_and_verified_guards(show, project, vault):
    for key in ("one", "two"):
        vault.put(key, "Backups run nightly.", guards=[{"command": "rm -r *"}])
        vault.feedback(key, "misleading", note=f"Not {key}.")
    okf.Vault(project, actor="human:ana").verify("two")
    vault.feedback("two", "useful")

    def everything():
        store = vault._store
        return files_of(vault), store.usage.counts(["default/one.md", "default/two.md"]), guards.verified(store)

    before = everything()
    page = show("live", "#view=memories&m=default/one")
    for decide in (["Verify"], ["Merge into this", "Merge them"]):
        for name in decide:
            button(page, name).click()
        expect(page.locator("#undo")).to_be_visible()
        assert all(now != earlier for now, earlier in zip(everything(), before, strict=True))
        page.click("#undo")
        expect(page.locator("#undo")).to_be_hidden()
        assert everything() == before
    page.click("nav >> text=Recent changes")
    expect(page.locator(".row .kind")).to_have_text(["Added", "Added"])


def test_no_decision_is_offered_on_the_version_from_before_a_write(show, vault):
    vault.put("a", "Ants.")
    page = show("live", "#view=memories&m=default/a")
    expect(button(page, "Verify")).to_be_enabled()
    with answering_late(page, "memory"):
        button(page, "Verify").click()
        said(page, "Verified a")
        assert button(page, "Retire").is_disabled()
    expect(button(page, "Retire")).to_be_enabled()


def test_a_refused_undo_does_not_pass_on_to_another_decision(show, vault):
    for key in ("ants", "bees"):
        vault.put(key, f"{key}.", status="draft")
    page = show("live", "#view=review")
    sent = record_writes(page)
    for key in ("ants", "bees"):
        expect(page.locator("#detail > h2")).to_have_text(key)
        button(page, "Approve").dblclick()
        expect(page.locator("#said")).to_have_text(f"Approved {key}.")
    assert len(sent()) == 2
    vault.put("bees", "Wasps.")
    for _ in range(2):
        with page.expect_response("**/api/undo"):
            page.click("#undo")
        said(page, "bees has changed since")
    assert vault.get("ants").status == "stable"
    page.click("#skip")
    expect(page.locator("#undo")).to_contain_text("Approved ants")
    page.click("#undo")
    said(page, "Undone: Approved ants")


@both_browsers
def test_reading_an_obsidian_note(show, vault, write, width):
    plant(vault.root, {".memory/default/icon.svg": '<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"/>'})
    write("part", f"## Steps\n\n- One\n- Two ^two\n\n## Other\n\n{FILLER}\n\nA block. ^block\n\n![[note]]")
    blocks = [
        "![[icon.svg#icon]] So.[^1] [Second](#same-1) [[part#^block|Block]]",
        "> [!warning]- See [[part|this]] first\n> Folded.",
        "> [!TIP]\n> Plain.",
        "![[part#Steps]] ![[part#^two]] ![[note]]",
        *("### Same", FILLER, "### Same", FILLER, "[^1]: A footnote."),
    ]
    write("note", "\n\n".join(blocks))
    page = show("static", "#view=memories&m=default/note", width)
    expect(page.locator(".body img")).to_have_js_property("naturalWidth", 7)
    expect(page.locator(".callout-title")).to_have_text(["See this first", "Tip"])
    expect(page.locator(".embedded")).to_have_text([re.compile(r"^Steps\s+One\s+Two\s*$"), "Two"])
    styles = "(parts, name) => new Set(parts.map(part => getComputedStyle(part)[name])).size"
    assert page.locator(".callout").evaluate_all(styles, "backgroundColor") == 2
    assert page.locator(".body > :is(h3, p)").evaluate_all(styles, "fontSize") == 2
    expect(page.locator("details.callout p")).to_be_hidden()
    page.locator(".callout summary").press("Enter")
    expect(page.locator("details.callout p")).to_be_visible()
    for link, target in [("#fnref-1", "#fn-1"), ("#fn-1 a", "#fnref-1"), ("a:text-is('Second')", ".body h3 >> nth=1")]:
        page.locator(link).press("Enter")
        expect(page.locator(target)).to_be_focused()
        expect(page.locator(target)).to_be_in_viewport()
    page.locator("a:text-is('Block')").press("Enter")
    expect(page.locator(".body > [data-block=block]")).to_be_in_viewport()
    page.evaluate("history.back()")
    expect(page.locator("a:text-is('Block')")).to_be_focused()
    assert_fits(page)


def test_the_place_is_kept_on_a_narrow_screen_and_through_a_move(show, vault):
    vault.put_many(
        {"key": f"n{number:02}", "content": f"Text {number}.", "title": f"n{number:02}"} for number in range(40)
    )
    page = show("live", width=400)
    row = page.locator(".row", has_text="n30")
    row.click()
    page.go_back()
    expect(row).to_be_in_viewport()
    top = row.bounding_box()["y"]
    row.click()
    page.click(".back")
    expect(row).to_be_focused()
    assert row.bounding_box()["y"] == top
    row.click()
    button(page, "Correct").click()
    page.keyboard.type("My ")
    vault.move("n30", "moved")
    said(page, "n30 has been moved to moved")
    expect(field(page, "text")).to_be_focused()
    press(page, "Control+Enter")
    said(page, "Corrected moved")
    os.rename(vault.get("moved").path, vault.root / ".memory/default/by-hand.md")
    expect(page.locator("#detail > small")).to_have_text("by-hand")
    expect(page.locator(".body")).to_contain_text("My ")


def test_many_neighbours_can_be_read_and_the_zoom_stays(show, vault):
    vault.put_many({"key": f"n{number}", "content": f"Text {number}."} for number in range(72))
    vault.put("hub", "Hub.", links=[f"n{number}" for number in range(72)])
    page = show("live", "#view=graph&m=default/hub")
    expect(page.locator("#drawing text")).to_have_count(73)
    boxes = page.locator("#drawing text").evaluate_all("all => all.map(one => one.getBoundingClientRect().toJSON())")
    assert min(box["height"] for box in boxes) >= 12
    assert len({round(box["left"]) for box in boxes}) > 2
    picture = page.locator("#picture").bounding_box()
    assert page.locator(".legend").bounding_box()["y"] >= picture["y"] + picture["height"] - 1
    page.click("[aria-label='Zoom in']")
    zoomed = page.get_attribute("#picture", "viewBox")
    vault.put("more", "See [[hub]].")
    expect(page.locator("#drawing text")).to_have_count(74)
    assert page.get_attribute("#picture", "viewBox") == zoomed


def test_updates_go_on_after_the_server_was_out_of_reach(show, vault):
    page = show("live")
    page.route("**/api/*", lambda route: route.abort())
    expect(page.locator("#offline")).to_contain_text("Not connected")
    expect(page.locator("#built")).to_be_hidden()
    vault.put("a", "Ants.")
    page.unroute("**/api/*")
    expect(titles(page)).to_have_text(["Ants."])
    expect(page.locator("#offline")).to_be_hidden()


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("Wait 5 s.\nThen go.", "Wait 50 ms.\nThen go.", [("removed", "5 s"), ("added", "50 ms")]),
        ("不重试连接。", "要重试连接。", [("removed", "不"), ("added", "要")]),
        ("Use tabs", "Prefer four spaces", [("removed", "Use tabs\n"), ("added", "Prefer four spaces\n")]),
        ("", "New.", [("added", "New.\n")]),
    ],
)
def test_a_difference_has_both_texts_whole(old, new, changed):
    pieces = diffs.compare(old, new)
    assert [piece for piece in pieces if piece.kind != "same"] == changed
    for text, other in ((old, "added"), (new, "removed")):
        assert "".join(piece.text for piece in pieces if piece.kind != other).strip() == text


@pytest.mark.parametrize(("query", "marked"), [("codex", ["Codex"]), ("codez", ["Codex", "code"])])
def test_a_near_word_is_highlighted_only_for_a_misspelt_one(query, marked):
    text = "Codex reads the code."
    assert words.matching_words(query, text, words.absent_words(query, [text])) == marked


def test_a_snippet_has_no_markup(vault):
    vault.put("a", "> [!note] **Codex:** see [[b|the guide]] for `src/**/*.py` and [[1, 2]].")
    (row,) = Board(vault._router.default(), None).memories({"q": "codex"}).value["rows"]
    assert row["snippet"] == row["label"] == "Codex: see the guide for src/**/*.py and [[1, 2]]."


def test_the_saved_page_says_what_a_memory_names_now(vault):
    for name in ("pool_size", "max_retries"):
        vault.put("a", f"Raise `{name}` with care.")
        assert element(build(vault._router.default(), None), "details-0")[0]["named"] == [name]
