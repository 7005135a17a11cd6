import json
from datetime import UTC, date, datetime

import jsonschema
import pytest
import yaml

import okf
from okf.format import markdown, models
from okf.format.document import Document
from tests.support import keys, note

CLEAN = "---\ntype: Note\ntitle: Café\ntags: [a]\n---\n\nOne\ntwo\n"
SAVED_AS = {
    "bom and crlf": b"\xef\xbb\xbf" + CLEAN.replace("\n", "\r\n").encode(),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": b"\xfe\xff" + CLEAN.encode("utf-16-be"),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "blank lines first": b"\n\n" + CLEAN.encode(),
    "spaces after the dashes": CLEAN.replace("---", "---  ").encode(),
    "no last line end": CLEAN.rstrip().encode(),
}


@pytest.mark.parametrize("data", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_reads_like_the_clean_one_and_an_edit_keeps_its_bytes(vault, write, data):
    path = write("a", data)
    memory = vault.get("a")
    assert memory.title == "Café"
    assert memory.tags == ["a"]
    assert memory.content == "One\ntwo"
    assert memory.warnings == []
    assert vault.put("a", "One\ntwo").outcome == "unchanged"
    assert vault.edit("a", add_tags=["b"]).tags == ["a", "b"]
    vault.edit("a", remove_tags=["b"])
    assert path.read_bytes() == data
    assert vault.edit("a", replace={"One\ntwo": "1\n2"}, append="3").content == "1\n2\n3"


def test_new_lines_take_the_files_line_ends(vault, write):
    path = write("a", CLEAN.replace("\n", "\r\n"))
    vault.edit("a", append="three\nfour", sources=[{"resource": "x", "id": "y"}])
    assert b"\n" not in path.read_bytes().replace(b"\r\n", b"")


def test_bytes_that_are_not_utf8_are_reported_and_never_rewritten(vault, write):
    data = CLEAN.encode("cp1252")
    path = write("a", data)
    assert vault.get("a").warnings == ["default/a.md:3: not UTF-8 (byte 0xe9); save the file as UTF-8"]
    assert vault.search("two").warnings == vault.get("a").warnings
    for change in ({"append": "x"}, {"add_tags": ["x"]}):
        with pytest.raises(okf.InvalidInput, match="not UTF-8"):
            vault.edit("a", **change)
    assert path.read_bytes() == data


def test_scalars_are_text_as_written_and_odd_keys_survive(vault, write):
    header = "title: 2026-01-01\ntags: [no, 1.10, 010]\ncontent: x\nhandler: 12:30\non: yes\n2026: 1.5\n"
    path = write("a", f"---\n{header}---\nBody")
    memory = vault.get("a")
    assert memory.title == "2026-01-01"
    assert memory.tags == ["no", "1.10", "010"]
    assert memory.frontmatter["content"] == "x"
    assert memory.frontmatter["handler"] == "12:30"
    assert memory.frontmatter["on"] == "yes"
    assert memory.frontmatter["2026"] == 1.5
    vault.edit("a", status="draft")
    assert path.read_text("utf-8") == f"---\n{header}status: draft\n---\nBody"


def test_empty_values_count_as_absent(vault, write):
    write("db/engine", note("x", title="", tags="", status="~", stale_after="null", verified="[]"))
    memory = vault.get("db/engine")
    assert memory.title == "engine"
    assert memory.tags == []
    assert memory.status == "stable"
    assert memory.stale is False
    assert memory.trust == "unverified"
    assert vault.validate().findings == []


def test_a_scalar_is_one_tag(vault, write):
    write("a", note("x", tags="one, two"))
    assert vault.edit("a", add_tags=["three"]).tags == ["one, two", "three"]


@pytest.mark.parametrize("text", ["---\na: b\n---\nc", "    code\n", "\n\nx\n\n", "", " ", "a\rb", "\ufeffx", "😀"])
def test_text_round_trips(vault, text):
    vault.put("a", text, title="a --- b")
    assert vault.get("a").content == text
    assert vault.get("a").title == "a --- b"


@pytest.mark.parametrize("value", [{"a": [1, 2.0, None, True], "é": {"```": "\n```\n"}}, {}, [1, "x"]])
def test_a_dict_is_a_json_block_and_comes_back_equal(vault, value):
    stored = vault.put("a", value)
    assert repr(vault.get("a").content) == repr(value)
    assert stored.path.read_text("utf-8").endswith(f"```json\n{json.dumps(value, indent=2, ensure_ascii=False)}\n```\n")
    text = "```json\n{}\n```"
    assert vault.put("a", text).content == text


@pytest.mark.parametrize("value", [{1: "a"}, {"a": (1,)}, {"a": float("nan")}, {"a": date.today()}, b"x", "\ud800"])
def test_content_that_would_not_come_back_is_refused(vault, value):
    with pytest.raises(okf.InvalidInput):
        vault.put("a", value)
    assert not (vault.root / ".memory").exists()


@pytest.mark.parametrize(
    ("lines", "line", "cause"),
    [
        ("description: Deploy: use blue", 4, "bad YAML"),
        ("generated:\n\tby: a/1", 5, "tabs"),
        ("title: a\ntitle: b", 5, "duplicate key 'title'"),
        ('title: "open\nresource: x', 4, "bad YAML"),
        ("<<<<<<< HEAD\ntitle: a\n=======\ntitle: b\n>>>>>>> other", 4, "git conflict"),
    ],
)
def test_bad_frontmatter_is_named_findable_and_not_edited(vault, write, lines, line, cause):
    text = f"---\ntype: Note\ntags: [kept]\n{lines}\n---\nzebra\n"
    path = write("bad", text)
    vault.put("good", "zebra too")
    hits = vault.search("zebra")
    assert sorted(keys(hits)) == ["bad", "good"]
    assert hits.warnings[0].startswith(f"default/bad.md:{line}: ")
    assert cause in hits.warnings[0]
    assert keys(vault.search(tags="kept")) == ["bad"]
    for attempt in (lambda: vault.edit("bad", add_tags=["x"]), lambda: vault.put("bad", "new")):
        with pytest.raises(okf.InvalidInput, match=f"line {line}"):
            attempt()
    assert path.read_text("utf-8") == text


def test_the_text_of_a_bad_line_stays_findable(vault, write):
    write("a", "---\ndescription: Deploy: use turquoise\nquokka first\ntitle: alpha\ntitle: beta\n---\n")
    for word in ("turquoise", "quokka", "alpha"):
        assert keys(vault.search(word)) == ["a"], word


CONFLICT = "<<<<<<< a\none\n=======\ntwo\n>>>>>>> b"


@pytest.mark.parametrize(
    ("body", "is_error"),
    [
        (CONFLICT, True),
        (f"```\ncode\n```\n{CONFLICT}", True),
        (f"````\n```\n````\n{CONFLICT}", True),
        (f"```\n{CONFLICT}\n```\n{CONFLICT}", True),
        (f"```\n{CONFLICT}\n```", False),
        (f"~~~\n{CONFLICT}\n~~~", False),
    ],
)
def test_conflict_markers_in_a_code_block_are_only_advice(body, is_error):
    assert Document.parse(note(body).encode()).conflict.error is is_error


def test_blocks_are_found_across_the_scanners_windows():
    text = "text\n\n" * 990 + "```\n" + "# code\n" * 3_000 + "```\n## Title\n"
    fence, heading = markdown.scan(text)
    assert fence.lines == range(1_980, 4_982)
    assert heading.lines.start == 4_982
    assert heading.title == "Title"


def test_codes_that_look_like_numbers_keep_their_spelling(vault, write):
    write("a", note("x", ticket="0054", version="1.10"))
    assert keys(vault.search("0054", fields={"version": "1.10"})) == ["a"]


def test_a_moved_item_takes_its_comment_along(vault, write):
    path = write("a", note("x", tags="\n  - a # one\n  - b # two"))
    vault.edit("a", tags=["b", "a"])
    assert "  - b # two\n  - a # one\n" in path.read_text("utf-8")


@pytest.mark.parametrize("at", ["2020-02-01", "2026-06-30T14:00:00Z", "2099-01-01"])
@pytest.mark.parametrize("generated", [{}, {"generated": None}, {"generated": {"by": "a/1", "at": "2020-01-01"}}])
def test_no_edit_of_the_text_keeps_a_review_current(vault, write, at, generated):
    write("a", note("x", generated="{by: a/1, at: 2020-01-01}", verified=f"{{by: human:a, at: {at}}}"))
    assert not vault.get("a").changed_since_review
    assert vault.edit("a", append="y", fields=generated).changed_since_review


def test_a_put_adds_to_the_verifications_once(vault, clock):
    assert not vault.put("a", "x", verified={"by": "human:a", "at": "2026-06-30"}).changed_since_review
    assert len(vault.put("a", "x", verified={"by": "process:ci"}).frontmatter["verified"]) == 2
    clock.advance(hours=1)
    assert vault.put("a", "x", verified={"by": "process:ci"}).outcome == "unchanged"


def test_a_date_that_does_not_parse_is_not_cleared_as_expired(vault, write):
    write("a", note("x", stale_after="30/06/2030"))
    assert vault.put("a", "y").frontmatter["stale_after"] == "30/06/2030"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("tags: [a]  # why\n", "tags: [a, b]  # why\n"),
        ("tags: [ 'a' ]\n", "tags: [ 'a', b ]\n"),
        ("tags: # why\n  - a # first\n  # next\n", "tags: # why\n  - a # first\n  - b\n  # next\n"),
        ("tags:\n- a\n", "tags:\n- a\n- b\n"),
        ("tags: [\n  a, # one\n]\n", "tags: [\n  a, b, # one\n]\n"),
        ("tags:  # none yet\n", "tags: [b]  # none yet\n"),
        ("tags: []\n", "tags: [b]\n"),
        ("'tags': a\n", "'tags': [a, b]\n"),
    ],
)
def test_adding_a_tag_changes_only_the_tags(vault, write, before, after):
    text = "---\n# top\ntype:   'Note'\n{}stale_after: 2026-06-30T14:00:00Z\nx: {{ y: 010 }}\n---\nBody  \n\n"
    path = write("a", text.format(before))
    vault.edit("a", add_tags=["b"])
    assert path.read_text("utf-8") == text.format(after)


def test_a_stamp_keeps_the_style_and_unknown_keys_of_generated(vault, write):
    path = write("a", note("x", generated="{ by: a/1, at: 2020-01-01, model: m } # c"))
    vault.edit("a", append="y")
    assert "generated: { by: test/1, at: '2026-06-30T14:00:00Z', model: m } # c\n" in path.read_text("utf-8")


def test_an_edit_through_an_anchor_is_refused(vault, write):
    text = note("x", tags="&t [a]", other="*t")
    path = write("a", text)
    with pytest.raises(okf.InvalidInput, match="safely"):
        vault.edit("a", add_tags=["b"])
    assert path.read_text("utf-8") == text


@pytest.mark.parametrize(
    "text", ["12e4567", "no", "y", "0o17", "1_000", "12:30", "2026-01-01", "null", "a\u2028b", "#"]
)
def test_strings_are_written_so_that_every_reader_gets_a_string(vault, text):
    stored = vault.put("a", "x", title=text, tags=[text], fields={"other": text})
    header = stored.path.read_text("utf-8").split("---\n")[1]
    assert f"other: {text}\n" not in header
    for fields in (yaml.safe_load(header), vault.get("a").frontmatter):
        assert fields["title"] == text
        assert fields["tags"] == [text]
        assert fields["other"] == text


@pytest.mark.parametrize(
    ("verified", "trust", "changed"),
    [
        ("", "unverified", False),
        ("{by: process:ci, at: 2026-02-01}", "machine-confirmed", False),
        ("[{by: team:data, at: 2026-01-01}]", "unverified", True),
        ("[{by: human:a, at: 2026-01-01}, {by: a/1, at: 2026-03-01}]", "machine-confirmed", True),
        ("[{by: human:a, at: 2026-03-01, x-okf-hash: other}]", "unverified", True),
    ],
)
def test_trust(vault, write, verified, trust, changed):
    write("a", note("x", timestamp="2026-02-01", verified=verified))
    assert vault.get("a").trust == trust
    assert vault.get("a").changed_since_review == changed


@pytest.mark.parametrize(
    ("value", "stale"),
    [("2026-06-30", True), ("2026-06-30T14:00:00Z", True), ("2026-06-30T14:00:00-01:00", False), ("2027-02-30", True)],
)
def test_staleness(vault, write, value, stale):
    write("a", note("x", stale_after=value))
    assert vault.get("a").stale is stale


def test_every_field_family_is_written_in_a_form_that_the_schema_accepts(vault):
    stored = vault.put(
        "revenue",
        "# Computation\n\n    SELECT 1",
        type="Attested Computation",
        runtime="postgres",
        parameters=[{"name": "year", "type": "integer", "required": True}],
        executor={"resource": "run.md", "receipt": ["job_id"]},
        attester={"resource": "check.py"},
        sources=[{"resource": "https://example.com", "usage_count": 3, "last_modified": date(2026, 1, 2), "x": 1}],
        usage_window={"from": "2026-01-01", "to": datetime(2026, 2, 1, tzinfo=UTC)},
        verified={"by": "human:a", "at": "2026-07-01T02:00:00+02:00"},
        stale_after="2027-01-01",
    )
    fields = stored.frontmatter
    jsonschema.validate(fields, models.json_schema())
    assert fields["stale_after"] == "2027-01-01T00:00:00Z"
    assert fields["verified"] == [{"by": "human:a", "at": "2026-07-01T00:00:00Z"}]
    assert fields["sources"][0]["x"] == 1
    assert fields["usage_window"] == {"from": "2026-01-01T00:00:00Z", "to": "2026-02-01T00:00:00Z"}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"status": "done"}, "status should be 'draft', 'stable' or 'deprecated'"),
        ({"stale_after": "2026-02-30"}, "stale_after should be a date"),
        ({"verified": [{"by": "human:a", "at": 2026}]}, "verified.0.at should be a date"),
        ({"sources": [{}]}, "sources.0.resource is required"),
        ({"generated_by": ":"}, "human:<id>"),
        ({"type": "Attested Computation"}, "requires `runtime`"),
        ({"type": ""}, "type is required"),
        ({"titel": "x"}, "Did you mean 'title'"),
        ({"fields": {"x": object()}}, "cannot be stored"),
    ],
)
def test_bad_fields_are_refused_in_one_line(vault, fields, cause):
    with pytest.raises(okf.InvalidInput, match=cause) as raised:
        vault.put("a", "x", **fields)
    assert "\n" not in str(raised.value)
    assert not (vault.root / ".memory").exists()
