"""Imports that keep what other tools meant."""

import json

import pytest

from tests.support import git, keys, note, plant


@pytest.fixture
def take(vault, tmp_path):
    return lambda files, **options: vault.exchange.import_from(plant(tmp_path / "in", files), **options)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("name", "text", "wanted"),
    [
        ("a.md", "# 3. Pin versions\n\nDone.", {"title": "3. Pin versions"}),
        ("a.md", "---\nmetadata:\n  type: user\n---\nx", {"type": "user"}),
        ("a.md", "Sweep #gc/full, not #12, #fff, a#b or `#code`.\n\n```\n#no\n```", {"tags": ["gc/full"]}),
        ("a.md", "#DIV/0! #N/A, #REF! #NAME? #SPILL! #include <a.h> #endif #ref #iffy", {"tags": ["ref", "iffy"]}),
        ("a.md", "---\nname: Be brief\ntype: feedback\n---\nx", {"title": "Be brief"}),
        ("SKILL.md", "---\nname: pdf-forms\n---\n# Usage\n\nx", {"title": "pdf-forms"}),
        ("a.md", "---\nname: other\ntitle: Kept\n---\nx", {"title": "Kept"}),
        ("a.md", "---\nkeywords: [one, two]\ntag: three\n---\nx", {"tags": ["one", "two", "three"]}),
        ("a.md", "---\ntype: Note\ntags: web, db\n---\nx", {"tags": ["web", "db"]}),
        ("a.md", "---\nsources: [the manual]\n---\nx", {"sources": [{"resource": "the manual"}]}),
        ("a.md", "---\nverified: true\n---\nx", {"x-okf-original-verified": True}),
        ("a.md", "---\ntype: [howto, ops]\n---\nx", {"type": "howto", "x-okf-original-type": ["howto", "ops"]}),
        ("a.md", "---\npermalink: a\n---\n\n---\ntags: [inner]\n---\nx", {"tags": ["inner"]}),
        ("x___y.md", "tags:: [[one]], two\n\n- x", {"title": "x/y", "tags": ["one", "two"]}),
        ("a.mdc", "---\nglobs: *.go,cmd/**\n---\nx", {"x-okf-about": [{"path": "*.go"}, {"path": "cmd/**"}]}),
    ],
)
def test_other_tools_fields(vault, take, name, text, wanted, newline):
    done = take({name: text.replace("\n", newline)})
    (memory,) = vault.list()
    assert {field: memory.frontmatter.get(field) for field in wanted} == wanted
    assert list(done.changed) == [f"default/{memory.key}.md"]
    assert vault.validate().errors == 0
    assert take({}).unchanged == 1


def test_a_notes_own_date_is_its_last_change(vault, take):
    take(
        {
            "old.md": "---\ncreated: 2018-01-01\nupdated: 2019-02-03\n---\nx",
            "new.md": "---\nmodified: 2024-01-01\n---\nx",
        }
    )
    assert keys(vault.list(until="2019-02-03", since="2019-01-01")) == ["old"]


@pytest.mark.parametrize(
    ("fields", "others"),
    [
        ("type: Note\nupdated: 2019-02-03", {}),
        ("type: Note\nmodified: 2019-02-03", {"index.md": "---\nokf_version: '0.2'\n---\n"}),
        ("type: Note\nkey: a\nnamespace: default\nupdated_at: 2019-02-03", {}),
        ("type: Note\ngenerated: {by: a/1}\nlastUpdated: 3 February 2019", {}),
        ("generated: true\nmetadata: {modified: 2019/02/03}", {}),
        ("type: Note\ngenerated: {by: a/1, at: 2019-02-03}\nupdated: 2001-01-01", {}),
    ],
)
def test_a_note_is_dated_in_every_format(vault, take, fields, others):
    take({"a.md": f"---\n{fields}\n---\nx", **others})
    assert keys(vault.list(since="2019-02-03", until="2019-02-03")) == ["a"]


def test_an_entity_is_dated_and_an_unclear_date_is_named(vault, take, tmp_path):
    plant(tmp_path, {"memory.jsonl": json.dumps({"type": "entity", "name": "Ant", "updatedAt": "2019-02-03"})})
    vault.exchange.import_from(tmp_path / "memory.jsonl")
    assert "2019-02-03 or 2019-03-02" in take({"a.md": "---\nupdated: 03/02/2019\n---\nx"}).warnings[0]
    assert keys(vault.list(until="2020-01-01")) == ["entities/ant"]


def test_a_record_is_dated_by_its_fields(vault, tmp_path):
    plant(tmp_path, {"a.jsonl": json.dumps({"key": "a", "content": "x", "fields": {"updated": "2019-02-03"}})})
    assert [vault.exchange.import_from(tmp_path / "a.jsonl").unchanged for _ in range(2)] == [0, 1]
    assert keys(vault.list(until="2019-02-03")) == ["a"]


def test_links_by_relation_property_name_and_page(vault, take):
    take(
        {
            "Api: v2.md": "---\npermalink: api\ntitle: Api\n---\nx",
            "web.md": '---\npermalink: web\nup: "[[home]]"\n---\n- calls [[Api]]\n\n[[be-brief]] [[ops/dns]]',
            "home.md": "x",
            "feedback_1.md": "---\nname: be-brief\n---\nx",
            "ops___dns.md": "x",
        }
    )
    edges = {(one.via.type, one.key) for one in vault.graph.neighbours("web")}
    assert edges == {("calls", "Api- v2"), ("links_to", "home"), ("links_to", "feedback_1"), ("links_to", "ops___dns")}
    vault.move("home", "start")
    assert 'up: "[[start]]"' in vault.get("web").path.read_text()


@pytest.mark.parametrize(
    "join", ["".join, lambda lines: f"[{','.join(lines)}]", lambda lines: f'{{"entities":\n[{",".join(lines)}]}}']
)
def test_json_as_people_save_it(vault, tmp_path, join):
    lines = [json.dumps({"type": "entity", "name": name, "observations": ["x"]}) for name in ("Ant", "Bee")]
    plant(tmp_path, {"memory.json": join(lines).encode("utf-8-sig")})
    assert vault.exchange.import_from(tmp_path / "memory.json").created == 2


def test_one_file_and_a_projects_own_folder(repo, vault, cli):
    plant(repo, {"README.md": "Hello.", "notes/a.md": "A.", "dist/b.md": "B.", ".gitignore": "dist/\n"})
    assert "1 created" in cli("import", "README.md").stdout
    report = cli("import", ".", "--format", "markdown").stdout
    assert "Skipped 1 (git ignores it): dist/" in report
    assert "Changed 1 (given a type): default/notes/a.md" in report
    assert keys(vault.list()) == ["README", "notes/a"]
    assert "1 created" in cli("import", "dist").stdout
    assert "dist" not in git(repo, "status", "--short")


def test_an_import_that_takes_nothing_fails(project, cli):
    plant(project, {"in/a.md": "Caf\xe9".encode("cp1252")})
    assert "save the file as UTF-8" in cli("import", "in", code=1).stdout


def test_frontmatter_in_stored_text_is_pointed_out(vault):
    stored = vault.put("a", "---\ntags: [x]\n---\nText.")
    assert stored.content.startswith("---")
    assert "okf import" in stored.warnings[0]
    assert vault.put("b", "---\nA rule above.").warnings == []


def test_a_bundle_of_version_3(vault, take, tmp_path):
    done = take(
        {
            "index.md": '---\nokf_version: "0.3"\n---\n\n# All\n',
            "README.md": "About this bundle.",
            "a.md": note("A.", sources="{title: A talk}", tags="one, tag"),
            "b.md": note("B.", type="Attested Computation", runtime="sql", parameters="{name: year, type: integer}"),
        }
    )
    assert vault.validate(tmp_path / "in").errors == 0
    assert vault.validate().errors == 0
    assert keys(vault.list()) == ["a", "b"]
    assert done.changed == {}
    vault.exchange.toc()
    vault.exchange.export(tmp_path / "out")
    assert 'okf_version: "0.3"' in (tmp_path / "out/index.md").read_text()


def test_validate_reports_a_note_named_index_and_a_time_without_offset(vault, write):
    write("ops/index", "# Operations\n\nRestart the queue first.\n")
    write("a", note("A.", generated="{by: a/1, at: 2026-01-02T03:04:05}"))
    write("log", "## 2026-01-02\n\n* x\n\n```\n## text\n```\n")
    first, second = (finding.message for finding in vault.validate().findings)
    assert "has no offset" in first
    assert "if this is a note, rename it" in second


def test_frontmatter_that_is_no_yaml_is_made_valid_and_kept(vault, take):
    take({"a.md": "---\ntitle: Fix: the thing\ncreated: {{date}}\n---\nx"})
    assert vault.get("a").title == "Fix: the thing"
    assert "created: {{date}}" in vault.get("a").frontmatter["x-okf-original-frontmatter"]
    assert vault.validate().findings == []


def test_logseqs_tags_and_journals_are_no_broken_links(vault, take):
    take({"journals/2024_03_01.md": "- x", "pages/a.md": "tags:: [[data base]]\n\n- #[[on call]] [[Mar 1st, 2024]]"})
    assert vault.get("pages/a").tags == ["data base", "on call"]
    assert keys(vault.list(until="2024-03-01")) == ["journals/2024_03_01"]
    assert vault.review().counts["broken_links"] == 0
