"""The static and the live page: as built, for reading, and for reviewing."""

import http.client
import json
import os
import shutil
import subprocess
from urllib.parse import urlsplit

import pytest

import okf
from okf.view.static import build
from tests.support import CHECKOUT, OKF, commit, plant
from tests.view.pages import (
    PNG,
    answering_late,
    both_pages,
    both_widths,
    button,
    choose,
    element,
    expect,
    files_of,
    press,
    record_writes,
    tab_to,
    titles,
)


@pytest.fixture
def link_of_a_process(project):
    with subprocess.Popen([*OKF, "view", "--serve"], cwd=project, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().strip()
        process.kill()


@pytest.fixture
def example(project):
    shutil.copytree(CHECKOUT / "examples" / "vault" / ".memory", project / ".memory")


@pytest.fixture
def small(vault, write):
    vault.put("cache", "Redis, in front of [the database](db.md).", title="Cache", tags=["infra"], status="draft")
    vault.put("db", "Postgres, for the café.", title="Database", tags=["infra"], stale_after="2020-01-01")
    reviews = "[{by: 'human:ana', at: 2026-01-01}, {by: ci/1, at: 2026-02-01}]"
    reviewed = f"verified: {reviews}\n" + "generated: {by: test/1, at: 2026-02-01}"
    write("deploy", f"---\ntype: Runbook\ntitle: Deploy\n{reviewed}\n---\nBack up [[db|the database]] first.", "ops")


def test_building_changes_nothing_and_names_no_folder(vault, project, example, write, tmp_path):
    write("damaged", "---\ntitle: [\n---\nText")
    (tmp_path / "config.toml").write_text("not = = toml")

    def contents():
        return {path: path.read_bytes() for path in project.rglob("*") if path.is_file()}

    before = contents()
    html = build(vault._router.default(), None)
    assert contents() == before
    assert vault._store.usage.records(["default/db/engine.md"]) == {}
    assert any("damaged.md" in warning for warning in element(html, "data")["warnings"])
    assert tmp_path.name not in html
    assert str(CHECKOUT) not in html
    assert "default-src 'none'" in html
    assert "unsafe-" not in html


def test_one_namespace_holds_nothing_of_the_others(vault, small):
    html = build(vault._router.default(), "ops")
    assert [memory["key"] for memory in element(html, "data")["memories"]] == ["deploy"]
    assert "postgres" not in html.lower()
    assert "data-m" not in element(html, "details-0")[0]["html"]
    with pytest.raises(okf.NotFound, match="Did you mean 'ops'"):
        vault.view(namespace="opss")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[[db#Engine|it]]", '<a data-m="default/db" data-heading="Engine">it</a>'),
        ("[it](/db.md#engine)", '<a data-m="default/db" data-heading="engine">it</a>'),
        ("[[#Two words]]", '<a data-heading="Two words">'),
        ("`[[db]] <br> ![[a.png]]`", "<code>[[db]] &lt;br&gt; ![[a.png]]</code>"),
        ("[[nowhere]]", '<a class="inert"'),
        ("[it](//host.invalid/)", '<a class="inert"'),
        ("See https://host.invalid/a.", '<a href="https://host.invalid/a"'),
        ("So.[^a]\n\n[^a]: Short", "Short"),
        ("[^a]: Uncited", "Uncited"),
        ("|a|\n|-:|\n|1<br>2|", '<td align="right">1<br>2</td>'),
        ("- [x] Done", 'type="checkbox" checked'),
        ("==So== $a_1 * b_2 * c$", '<mark>So</mark> <span data-math-style="inline">$a_1 * b_2 * c$</span>'),
        ("If x==1 or y==2, match ^[a-z]+", "If x==1 or y==2, match ^[a-z]+"),
        ("A %%not\n\nshown%% b <!-- either --> c", '<p dir="auto">A  b  c</p>\n<details class="comments">'),
        ("`%%a%%` and 50%%\n\n```\n<!-- b -->\n```", "<code>%%a%%</code> and 50%%</p>\n<pre><code>&lt;!-- b --&gt;"),
        (
            "![[my pic.png#icon|100x50]]",
            '<img data-file="default/img/my pic.png" alt="my pic.png#icon" width="100" height="50">',
        ),
        ("![A|30](img/my%20pic.png)", 'alt="A" width="30">'),
        (
            '<img src="img/my%20pic.png" width=20 onload=x>',
            '<img data-file="default/img/my pic.png" alt="img/my%20pic.png" width="20">',
        ),
        ("![[my pic.png|100]]", '<img data-file="default/img/my pic.png"'),
        ("![A](img/my%20pic.png)", '<img data-file="default/img/my pic.png" alt="A">'),
        ("مرحبا", '<p dir="auto">'),
        ("".join(f"{'  ' * depth}- a\n" for depth in range(14)) + "\nThe end.", "The end."),
        (">" * 50_000 + " Deep.", "Deep."),
        ({"a": "<b>"}, '"a": "&lt;b&gt;"'),
    ],
    ids=range(24),
)
def test_markup(vault, text, expected):
    plant(vault.root, {".memory/default/img/my pic.png": PNG})
    vault.put("db", "Postgres")
    vault.put("a", text)
    assert expected in element(build(vault._router.default(), None), "details-0")[0]["html"]


@both_pages
def test_search_and_filters(show, small, vault, kind):
    vault.put("gas", "ガス", title="Gas", tags=["Infra"])
    vault.put("old", "Pagination by offset.", title="Old")
    vault.put("new", "Cursors.", title="New", supersedes="old")
    page = show(kind)
    expect(page.locator("#tag option")).to_have_count(2)
    for query, first in {
        "which database do we use?": "Database",
        "pagination": "New",
        "databases": "Database",
        "draft": "Cache",
        "postgress": "Database",
        "ana": "Deploy",
        "CAFE": "Database",
        "ガス": "Gas",
    }.items():
        page.fill("#q", query)
        expect(titles(page).first).to_have_text(first)
    page.fill("#q", "カタ")
    expect(page.locator("#list")).to_have_text("Nothing matches.")
    page.click("nav >> text=Needs review")
    expect(page.locator("#list h2")).to_have_text(["Draft 1", "Stale 1", "Changed since review 1"])
    page.click("nav >> text=Memories")
    for name, value, found in [
        ("namespace", "ops", ["Deploy"]),
        ("type", "Runbook", ["Deploy"]),
        ("tag", "Infra", ["Cache", "Database", "Gas"]),
        ("trust", "machine-confirmed", ["Deploy"]),
        ("status", "draft", ["Cache"]),
        ("condition", "stale", ["Database"]),
    ]:
        page.select_option(f"#{name}", value)
        expect(titles(page)).to_have_text(found)
        page.click("#clear")
    page.fill("#q", "redis")
    page.click("#detail >> text=#infra")
    page.reload()
    expect(page.locator("#count")).to_have_text("3 of 6 memories")


@both_pages
@both_widths
def test_reading_by_keyboard_and_going_back(show, vault, kind, width):
    filler = "\n\n".join(["Words."] * 80)
    vault.put("a", f"{filler}\n\nSee [[b]] and [[b#The end]].\n\n{filler}", title="Zebra")
    vault.put("b", f"{filler}\n\n## The end\n\n{filler}", title="Long")
    page = show(kind, width=width)
    heading = page.locator("#detail > h2")
    press(page, "/", *"zebra", "Enter")
    expect(page.locator("#detail")).to_be_focused()
    expect(heading).to_have_text("Zebra")
    tab_to(page, page.locator(".body a").first, "Enter")
    expect(heading).to_have_text("Long")
    expect(heading).to_be_in_viewport()
    page.go_back()
    expect(page.locator(".body a").first).to_be_in_viewport()
    page.locator(".body a").last.press("Enter")
    expect(page.locator(".body h2")).to_be_in_viewport()
    press(page, "/", "x")
    expect(page.locator("#list")).to_have_text("Nothing matches.")
    page.go_back()
    expect(heading).to_have_text("Long")
    page.locator("#detail").press("Escape")
    expect(page.locator(".row:focus")).to_contain_text("Zebra")
    assert page.evaluate("document.documentElement.scrollWidth") <= width


@both_pages
@pytest.mark.parametrize("engine", ["chromium"])  # Playwright sees no download of a released Firefox.
def test_a_memory_shows_its_files_sources_and_standing(show, small, vault, kind):
    uploads = [{"name": "plan.txt", "data": b"Plan"}, {"name": "map.png", "data": PNG}]
    vault.edit("deploy", namespace="ops", resource="https://docs.invalid/a", attachments=uploads)
    vault.verify("deploy", namespace="ops")  # The earlier reviews did not cover the files.
    vault.put("new", "MySQL.", title="New", supersedes="db")
    vault.edit("db", fields={"x-okf-reason": "Licence."})
    page = show(kind, "#m=ops/deploy")
    for text in ("machine-confirmed", "changed since review", "human:ana", "test/1"):
        expect(page.locator("#detail")).to_contain_text(text)
    expect(page.locator("#detail > small")).to_have_text("deploy -n ops")
    expect(page.locator("#detail a[href='https://docs.invalid/a']")).to_be_visible()
    expect(page.locator("#detail img")).to_have_js_property("naturalWidth", 1)
    with page.expect_download() as download:
        page.click("dt >> text=plan.txt")
    assert download.value.path().read_bytes() == b"Plan"
    page.click(".body >> text=the database")
    expect(page.locator(".banner")).to_have_text("Retired. Replaced by New. Licence.")


def test_the_static_page_gives_commands_that_work(show, small, vault):
    vault.put("it's", "Backups run nightly at two.")
    vault.put("-copy", "Backups run nightly at two.")
    page = show(fragment="#view=memories&m=default/cache")
    commands = [page.locator("dt:text-is('Approve') + dd").inner_text()]
    page.click(".row:has-text('copy')")
    commands.append(page.locator("dt:text-is('Merge') + dd").inner_text())
    commands.append(page.locator("dt:text-is('Verify') + dd").inner_text())
    subprocess.run(["bash", "-ec", "\n".join(commands)], cwd=vault.root, check=True)
    assert vault.get("cache").status == "stable"
    assert vault.get("it's").status == "deprecated"
    assert vault.get("-copy").trust != "unverified"


@both_pages
@both_widths
def test_the_graph_labels_a_neighbourhood(show, vault, kind, width):
    vault.put_many({"key": f"n{number}", "content": "Text."} for number in range(40))
    vault.put("hub", "Hub.", links=[f"n{number}" for number in range(15)])
    page = show(kind, "#view=graph", width)
    expect(page.locator("#drawing a")).to_have_count(41)
    page.locator("#drawing a[aria-label=hub]").press("Enter")
    labels = page.locator("#drawing text")
    expect(labels).to_have_count(16)
    for label in labels.all():
        expect(label).to_be_in_viewport()
    before = page.locator(".chosen rect").bounding_box()
    page.click("[aria-label='Zoom in']")
    after = page.locator(".chosen rect").bounding_box()
    assert after["width"] > before["width"]
    assert abs(after["x"] + after["width"] / 2 - before["x"] - before["width"] / 2) < 1
    page.click("text=Fit")
    page.click("#drawing text:text-is('n7')")
    expect(page.locator("#detail > h2")).to_have_text("n7")


@both_pages
def test_hostile_text_stays_text(show, write, kind):
    attack = '</script><!--<script>alert(1)</script><img src="https://a.invalid/x" onerror=alert(2)>{script}'
    links = ["javascript:alert(3)", "JaVa&#115;cript:alert(4)", "data:text/html,x", "file:///x", "//a.invalid/"]
    names = ("type", "title", "description", "status", "resource", "x-okf-reason", "x-okf-person", attack)
    fields = dict.fromkeys(names, attack) | {
        "tags": [attack, "__proto__"],
        "generated": {"by": attack},
        "verified": [{"by": attack, "at": attack}],
        "sources": [{"resource": link, "title": attack} for link in links],
        "x-okf-about": [{"path": attack}],
        "x-okf-disputes": [{"by": attack, "note": attack}],
        "x-okf-links": [{"to": "twin.md", "type": attack}],
        "x-okf-attachments": [{"path": '"><img src=x onerror=alert(8)>', "caption": attack}],
    }
    body = [attack, f"![{attack}](i.png)", f"[[{attack}]]", f"```{attack}\nx\n```", "<javascript:alert(5)>"]
    body += [f"> [!note] {attack}", '![["onerror="alert(9).png]]', "[[javascript:alert(10)]]", f"[[#{attack}]]"]
    body += [f"[link]({link})" for link in links] + ['[fine](https://a.invalid/"onclick="alert(6) "t")']
    key = "a&view=graph#%'" if os.name == "nt" else 'a"><img src=x onerror=alert(7)>&view=graph#%'
    for name in (key, "twin"):
        write(name, f"---\n{json.dumps(fields)}\n---\n" + "\n\n".join(body))
    page = show(kind)
    for view in ("Recent changes", "Needs review", "Graph"):
        page.click(f"nav >> text={view}")
    page.locator(".row").first.click()
    page.reload()
    expect(page.locator("#detail > h2")).to_have_text(attack)
    expect(page.locator(".body")).to_contain_text(attack)
    expect(page.locator("#detail")).to_contain_text("Duplicates")
    assert page.locator("img, [onerror], [onclick], script:not([type])").count() == 0
    hrefs = page.locator("a[href]").evaluate_all("links => links.map(link => link.getAttribute('href'))")
    assert [href for href in hrefs if href[0] != "#"] == ["https://a.invalid/%22onclick=%22alert(6)"]


@pytest.mark.parametrize("engine", ["chromium"])  # Playwright cannot set the scheme of a released Firefox.
def test_empty_vault_in_light_and_dark(show):
    page = show(fragment="#view=graph&m=default/gone")
    expect(page.locator("#list")).to_have_text("No memories yet.")
    expect(page.locator("#detail .empty")).to_have_text("default/gone is not in this page.")
    for scheme, colour in {"light": "rgb(255, 255, 255)", "dark": "rgb(20, 23, 29)"}.items():
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)


@both_pages
def test_a_long_list_comes_in_parts(show, write, kind):
    for n in range(450):
        write(f"n{n}", f"word{n}x [up](n{n // 3}.md)")
    page = show(kind)
    expect(page.locator("#count")).to_have_text("450 memories")
    expect(page.locator(".row")).to_have_count(200)
    page.click("#more")
    expect(page.locator(".row")).to_have_count(400)
    page.fill("#q", "word449x")
    expect(titles(page).first).to_contain_text("word449x")


@both_widths
def test_deciding_on_drafts_by_keyboard(show, vault, width):
    for key, text in {"a": "Ants.", "b": "Bees.", "c": "Cows."}.items():
        vault.put(key, text, title=key, status="draft")
    page = show("live", "#view=review", width)

    def open_first(title):
        page.locator("#detail").press("Escape") if page.locator("#detail").is_visible() else press(page, "ArrowDown")
        expect(page.locator(".row:focus")).to_contain_text(title)
        press(page, "Enter")
        expect(page.locator("#detail")).to_be_focused()
        expect(page.locator("#detail > h2")).to_have_text(title)
        expect(page.locator("#detail kbd").last).to_be_visible()

    open_first("a")
    press(page, "a", "Control+Enter")
    expect(page.locator("#detail")).to_contain_text("human-reviewed")
    assert vault.get("a").frontmatter["verified"][0]["by"] == "human:Test-User"
    expect(page.locator(".row")).to_have_count(2)
    open_first("b")
    press(page, "r", *"No", "Control+Enter")
    expect(page.locator(".banner")).to_have_text("Retired. No")
    expect(page.locator("#detail")).to_be_focused()
    press(page, "u", "Control+Enter")
    expect(page.locator("#said")).to_have_text("Undone: Rejected b.")
    assert vault.get("b").status == "draft"
    expect(page.locator(".banner")).to_have_count(0)
    expect(page.locator(".row")).to_have_count(2)
    open_first("b")
    press(page, "c", "Control+a", *"Right", "Control+Enter")
    expect(page.locator(".body")).to_have_text("Right")
    assert vault.get("b").status == "stable"


def test_typing_decides_nothing_wherever_the_focus_is(show, vault):
    for key in ("ants", "bees", "cows"):
        vault.put(key, f"{key}.", title=key, status="draft")
    vault.put("a-link", "See [[nowhere]].")
    for key in ("one", "two"):
        vault.put(key, "Backups run nightly.", title="Just one")
    page = show("live")
    sent = record_writes(page)
    texts = ("redis\n", "a db is\n", "v\n", "d o\n", "u p\n", "cat\n", "m e\n", "overview\n")

    def type_at(go_there, texts=texts):
        before = sent(), files_of(vault)
        for text in texts:
            go_there()
            page.keyboard.type(text)
            if page.locator("form").count():
                button(page, "Cancel").click()
            assert (sent(), files_of(vault)) == before, text

    def at(target):
        def go_there():
            # A click on the footer ends the last text, so the next one's first letter counts.
            page.mouse.click(640, 710)
            target.focus()

        return go_there

    expect(page.locator("#detail > h2")).to_have_text("a-link")
    type_at(lambda: None, ["redis\n", "overview\n"])
    for view in ("Recent changes", "Memories", "Graph", "Needs review"):
        page.click(f"nav >> text={view}")
        expect(page.locator("#list")).to_have_attribute("aria-busy", "false")
        for place in ("body", "#detail", "#detail button >> nth=0", ".row >> nth=0"):
            type_at(at(page.locator(place)), ["a db\n", "v\n", "redo\n"])
    for row in ("ants", "links to nowhere", "one"):
        type_at(lambda row=row: choose(page, row))
    for name in ("Dismiss", "Verify", "Retire"):
        type_at(at(button(page, name)), ["so it\n", "v \n"])
    choose(page, "ants")
    press(page, "a", "Control+Enter")
    expect(page.locator(".row", has_text="ants")).to_have_count(0)
    type_at(lambda: None, ["undo it\n"])
    type_at(lambda: press(page, "Escape"), ["redis\n", "a db\n", "u\n"])
    type_at(at(page.locator("#undo")), ["so it\n"])
    choose(page, "cows")
    press(page, "a", "Control+Enter")
    expect(page.locator(".row", has_text="cows")).to_have_count(0)
    page.click("#undo")
    expect(page.locator(".row", has_text="cows")).to_have_count(1)
    type_at(lambda: None, [" a db\n"])
    assert [request.get("id") for request in sent()] == ["default/ants", "default/cows", None]


def test_keys_work_only_on_a_chosen_row_that_is_shown(show, vault):
    for key in ("ants", "bees", "cows"):
        vault.put(key, f"{key}.", title=key, status="draft")
    page = show("live", "#view=review")
    sent = record_writes(page)
    heading = page.locator("#detail > h2")

    def assert_keys_do_nothing():
        count = len(sent())
        press(page, "a", "Control+Enter", "r", *"No", "Control+Enter")
        assert (sent()[count:], page.locator("form").count()) == ([], 0)

    expect(heading).to_have_text("ants")
    assert_keys_do_nothing()  # The page opened it.
    page.click("nav >> text=Memories")
    expect(page.locator("#count")).to_have_text("3 memories")
    page.click(".row:has-text('bees')")
    expect(heading).to_have_text("bees")
    assert_keys_do_nothing()
    page.click("nav >> text=Needs review")
    expect(page.locator("#count")).to_have_text("3 findings")
    choose(page, "cows")
    page.keyboard.type("so a")
    press(page, "Control+Enter")
    with answering_late(page, "memory"):
        press(page, "Home")
        assert_keys_do_nothing()  # The row has the focus, but another memory is still shown.
    expect(heading).to_have_text("ants")
    press(page, "a", "Control+Enter")
    expect(titles(page)).to_have_text(["bees", "cows"])
    expect(page.locator("#detail")).to_contain_text("human-reviewed")
    assert_keys_do_nothing()
    with answering_late(page, "memory"):
        vault.put("dogs", "dogs.", title="dogs", status="draft")
        expect(titles(page)).to_have_text(["bees", "cows", "dogs"])
        press(page, "Escape")
        expect(page.locator(".row:focus")).to_contain_text("bees")
    assert_keys_do_nothing()
    page.focus("#detail")
    press(page, "ArrowDown")
    expect(heading).to_have_text("bees")
    vault.put("apes", "apes.", title="apes", status="draft")
    expect(titles(page)).to_have_text(["apes", "bees", "cows", "dogs"])
    expect(page.locator(".row:focus")).to_contain_text("bees")
    press(page, "a")
    vault.put("bees", "Wasps.", status="draft")
    expect(page.locator(".body")).to_have_text("Wasps.")
    press(page, "Control+Enter")
    assert_keys_do_nothing()  # It is not the text that was chosen.
    assert [request["id"] for request in sent()] == ["default/ants"]


def test_an_open_form_stays_whatever_an_agent_writes(show, vault, write):
    vault.put("moths", "Moths.", title="moths", status="draft")
    page = show("live", "#view=review")
    sent = record_writes(page)
    text = page.locator("[name=text]")
    expect(page.locator("#detail > h2")).to_have_text("moths")
    vault.put("cows", "Cows.", title="cows", status="draft")
    expect(titles(page)).to_have_text(["cows", "moths"])
    expect(page.locator(".row[aria-current=true]")).to_contain_text("moths")
    button(page, "Correct").click()
    text.evaluate("text => { text.onblur = () => (text.value = 'It lost the focus.'); }")
    press(page, "End")
    for change, left in [
        (lambda: write("bees", "---\ntype: Note\ntitle: bees\nstatus: draft\n---\nBees."), ["bees", "cows", "moths"]),
        (lambda: vault.put("moths", "Moths fly.", status="stable"), ["bees", "cows"]),
    ]:
        change()
        expect(titles(page)).to_have_text(left)
        page.keyboard.type(" a")
    vault.delete("moths")
    expect(page.locator("#detail .empty")).to_contain_text("default/moths")
    page.keyboard.type(" a")
    expect(text).to_have_value("Moths. a a a")
    assert sent() == []
    press(page, "Control+Enter")
    expect(page.locator(".problem")).to_contain_text("moths has been moved or deleted")
    expect(text).to_have_value("Moths. a a a")


def test_replacing_after_a_conflict_is_a_separate_act(show, vault):
    filler = "More.\n\n" * 40
    vault.put("db", f"{filler}Postgres 15.")
    page = show("live")
    present = page.locator(".present")
    button(page, "Correct").click()
    page.fill("[name=text]", "Postgres 17.")
    vault.put("db", f"{filler}Postgres 16.")
    for save in (lambda: press(page, "Control+Enter"), button(page, "Save and verify").click) * 2:
        with page.expect_response("**/api/act") as answer:
            save()
        assert answer.value.status == 409
        expect(present).to_contain_text("Postgres 16.")
    for width in (400, 1280):
        page.set_viewport_size({"width": width, "height": 720})
        with page.expect_response("**/api/act"):
            press(page, "Control+Enter")
        for part in (present.get_by_text("Postgres 16."), page.locator("[name=text]"), button(page, "Replace it")):
            expect(part).to_be_in_viewport(ratio=0.99)
    with answering_late(page, "act"):
        button(page, "Replace it").click()
        vault.put("db", "Postgres 16.1.")
    expect(present).to_contain_text("Postgres 16.1.")
    assert vault.get("db").content == "Postgres 16.1."
    button(page, "Replace it").click()
    expect(page.locator(".body")).to_have_text("Postgres 17.")
    vault.put("db", "Postgres 18.")
    page.click("#undo")
    expect(page.locator("#said")).to_contain_text("nothing was undone")
    assert vault.get("db").content == "Postgres 18."


def test_an_action_applies_to_what_is_shown_and_focused(show, vault):
    for key in ("ants", "bees", "cows"):
        vault.put(key, f"{key}.", title=key, status="draft")
    page = show("live", "#view=review")
    sent = record_writes(page)
    choose(page, "ants")
    press(page, "c", *"Red ")
    approve = page.locator("#detail > .buttons button").first
    expect(approve).to_be_disabled()
    press(page, "Escape", "r", *"Wrong", "Control+Enter")
    assert "Red " in page.input_value("[name=text]")
    assert sent() == []
    button(page, "Cancel").click()
    press(page, "c", "Escape", "r", *"Wrong", "Control+Enter")  # Esc closes a form in which nothing was typed.
    expect(page.locator(".banner")).to_have_text("Retired. Wrong")
    page.click("nav >> text=Needs review")
    expect(page.locator("#detail > h2")).to_have_text("bees")
    approve.click()
    expect(page.locator("#detail > h2")).to_have_text("cows")
    expect(approve).to_be_enabled()
    approve.dispatch_event("click", {"detail": 2})  # the end of a double click, which the next draft's button gets
    page.click("#undo")
    expect(page.locator("#said")).to_have_text("Undone: Approved bees.")
    expect(page.locator("#undo")).to_contain_text("Rejected ants")
    assert [vault.get(key).status for key in ("ants", "bees", "cows")] == ["deprecated", "draft", "draft"]


def test_merging_a_contradiction_takes_one_claim(show, vault):
    vault.put("a", "Staging listens on port 5433.", status="draft")
    vault.put("b", "Staging listens on port 5432.")
    vault.verify("b")
    page = show("live", "#view=review")
    sent = record_writes(page)
    button(page, "Merge into this").click()
    button(page, "Merge them").click()
    press(page, "Control+Enter")
    assert sent() == []
    page.click(".claim:has-text('5432')")
    page.fill("[name=text]", "Staging listens on port 5432 only.")
    page.click(".claim:has-text('5433')")
    expect(page.locator("[name=text]")).to_have_value("Staging listens on port 5433.")
    page.click(".claim:has-text('5432')")
    button(page, "Merge them").click()
    expect(page.locator("#said")).to_contain_text("Merged a")
    assert (vault.get("a").content, vault.get("a").status) == ("Staging listens on port 5432 only.", "stable")


def test_repairing_merging_and_dismissing(show, repo, vault):
    plant(repo, {"pool.py": "SIZE = 5\n"})
    vault.put("pool", "The pool holds 5.", about="pool.py")
    for key in ("one", "two"):
        vault.put(key, "Backups run nightly.")
    vault.put("link", "See [[nowhere]].")
    commit(repo)
    plant(repo, {"pool.py": "SIZE = 9\n"})
    page = show("live", "#view=review")
    expect(page.locator(".hunk .added")).to_contain_text("+SIZE = 9")
    button(page, "Correct").click()
    page.keyboard.press("Control+a")
    page.keyboard.type("The pool holds 9.")
    page.click("text=Save and verify")
    page.click("text=Merge into this")
    page.click("text=Merge them")
    expect(page.locator("#detail > h2")).to_have_text("link")
    page.click("button:has-text('Dismiss')")
    expect(page.locator("#list .empty")).to_have_text("Nothing needs review.")
    assert (vault.get("pool").content, vault.get("pool").drifted) == ("The pool holds 9.", [])
    assert vault.get("two").status == "deprecated"
    for count in (1, 2):
        page.click("#undo")
        expect(page.locator(".row")).to_have_count(count)
    assert vault.get("two").status == "stable"


@pytest.mark.parametrize(("status", "signing"), [("stable", "Still true"), ("draft", "Approve")])
def test_code_that_the_reviewer_has_not_seen_is_not_signed(show, repo, vault, status, signing):
    plant(repo, {"pool.py": "SIZE = 5\n"})
    vault.put("pool", "Its size is small.", about="pool.py", status=status)
    commit(repo)
    plant(repo, {"pool.py": "SIZE = 6\n"})
    page = show("live", "#view=memories&m=default/pool")
    expect(page.locator(".hunk .added")).to_contain_text("+SIZE = 6")
    with answering_late(page, "act"):
        button(page, signing).click()
        plant(repo, {"pool.py": "SIZE = 9000\n"})
    expect(page.locator(".hunk .added")).to_contain_text("+SIZE = 9000")
    button(page, "Correct").click()
    plant(repo, {"pool.py": "SIZE = 7\n"})
    for _ in range(2):
        with page.expect_response("**/api/act") as answer:
            page.click(".primary")
        assert answer.value.status == 409
        expect(page.locator(".present .added")).to_contain_text("+SIZE = 7")
    assert vault.get("pool").drifted == ["pool.py"]
    button(page, "anyway").click()
    expect(page.locator("#detail")).to_contain_text("human-reviewed")


def test_mending_a_check_and_renewing(show, repo, vault):
    plant(repo, {"pool.py": "SIZE = 5\n"})
    vault.put("pool", "Five.", checks=[{"path": "pool.py", "contains": "SIZE = 5"}], stale_after="2020-01-01")
    plant(repo, {"pool.py": "SIZE = 6\n"})
    page = show("live", "#view=memories&m=default/pool")
    button(page, "Correct").click()
    page.get_by_label("Exact text").fill("SIZE = 6")
    page.fill("[name=stale_after]", "2099-01-01")
    page.click("text=Save and verify")
    expect(page.locator("#said")).to_contain_text("Corrected pool")
    assert (vault.get("pool").failed_checks, vault.get("pool").stale) == ([], False)


def test_keys_act_on_the_chosen_finding(show, vault):
    vault.put("home", "See [[one]] and [[two]].")
    page = show("live", "#view=review")
    page.click(".row:has-text('links to two')")
    expect(page.locator("#detail .notice").first).to_contain_text("links to two")
    press(page, "d", "Control+Enter")
    expect(page.locator(".row")).to_have_count(1)
    assert [item.detail for item in vault.review().sections["broken_links"]] == ["links to one"]


def test_the_server_needs_its_token_host_and_origin(vault, link_of_a_process):
    draft = vault.put("a", "Guess.", status="draft")
    link = urlsplit(link_of_a_process)
    assert link.hostname == "127.0.0.1"
    token = {"Authorization": f"Bearer {link.query.removeprefix('token=')}"}

    def status(path, headers, body=None):
        connection = http.client.HTTPConnection(link.netloc, timeout=30)
        connection.request("GET" if body is None else "POST", path, body and json.dumps(body), headers)
        return connection.getresponse().status

    approval = {"action": "approve", "id": "default/a", "revision": draft.revision}
    assert status("/", {}) == 401
    assert status(f"/?{link.query}", {}) == 200
    assert status("/api/act", {"Authorization": "Bearer wrong"}, approval) == 401
    assert status("/api/act", token | {"Host": "rebound.invalid"}, approval) == 421
    assert status("/api/act", token | {"Origin": "http://127.0.0.1:1"}, approval) == 403
    assert status("/api/act", token, approval | {"revision": ""}) == 400
    assert status("/api/file", token, {"path": "../config.toml"}) == 404
    assert vault.get("a").status == "draft"
    assert status("/api/act", token, approval) == 200


def test_a_late_answer_does_not_take_the_focus_back(show, vault):
    vault.put("a", "Ants.", status="draft")
    page = show("live", "#view=memories&m=default/a")

    def save_correction():
        button(page, "Correct").click()
        page.click(".primary")

    for name, write, standing in [
        ("act", button(page, "Approve").click, "human-reviewed"),
        ("undo", page.locator("#undo").click, "unverified"),
        ("act", save_correction, "human-reviewed"),
    ]:
        with answering_late(page, name):
            write()
            page.click("#q")
        expect(page.locator("#detail > .badges")).to_contain_text(standing)
        expect(page.locator("#count")).to_have_text("1 memory")
        expect(page.locator("#q")).to_be_focused()
    with answering_late(page, "memories"):
        vault.put("b", "Bees.")
        page.evaluate("window.onfocus(), null")
        expect(page.locator("#list")).to_have_attribute("aria-busy", "true")
        page.locator(".row").first.press("Enter")
        button(page, "Correct").click()
    expect(titles(page)).to_have_text(["Ants.", "Bees."])
    expect(page.locator("[name=text]")).to_be_focused()
