"""A date is taken however it is typed, unless it could be two days."""

import pytest

import okf
from okf.format import meta
from tests.support import commit, git, keys, note, plant


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        *((typed, "2027-03-04T00:00:00Z") for typed in ("2027/03/04", "2027.03.04", "2027-3-4", "20270304")),
        *((typed, "2027-03-04T00:00:00Z") for typed in ("4 March 2027", "March 4th, 2027", "2027年3月4日")),
        *((typed, "2027-12-31T00:00:00Z") for typed in ("31/12/2027", "12/31/2027", "31.12.2027", "12/31/27")),
        ("03/03/2027", "2027-03-03T00:00:00Z"),
        ("29 Feb 2028", "2028-02-29T00:00:00Z"),
        ("4 Mar 2027 2:30 pm UTC+2", "2027-03-04T12:30:00Z"),
        ("Thu, 04 Mar 2027 14:00:00 GMT", "2027-03-04T14:00:00Z"),
    ],
)
def test_a_typed_date_is_stored_in_iso_form(vault, typed, meant):
    assert vault.put("a", "x", stale_after=typed).frontmatter["stale_after"] == meant


@pytest.mark.parametrize(
    "typed", ["March 2027", "4 March", "2027", "2027/13/04", "30/02/2027", "4 March 2027 9:00 CST", "maybe 3", True]
)
def test_no_part_of_a_date_is_guessed(typed):
    assert meta.parse_time(typed) is None


def test_every_way_in_takes_a_typed_date_and_names_both_days_of_an_unclear_one(repo, vault):
    vault.put("a", "x")
    commit(repo)
    for call in (
        lambda day: vault.put("a", "x", stale_after=day),
        lambda day: vault.verify("a", stale_after=day),
        lambda day: vault.repair([{"key": "a", "action": "keep"}], stale_after=day),
        lambda day: vault.search("x", since=day),
        lambda day: vault.list(until=day),
        lambda day: vault.captures.search("x", since=day),
        lambda day: vault.get("a", at=day),
        lambda day: vault.changes(day),
        lambda day: vault.drift(day),
    ):
        call("4 March 2077")
        with pytest.raises(okf.InvalidInput, match="could be 2077-03-04 or 2077-04-03"):
            call("03/04/2077")


def test_until_includes_the_whole_of_a_typed_day(vault, write):
    write("a", note("x", generated="{by: a/1, at: 2020-03-04T18:00:00Z}"))
    assert keys(vault.list(since="2020/03/04", until="4 March 2020")) == ["a"]
    assert keys(vault.list(until="4 March 2020 5pm")) == []


def test_a_tag_that_looks_like_a_date_is_a_revision(repo, vault):
    vault.put("a", "Tagged.")
    commit(repo)
    git(repo, "tag", "2077.03.04")
    vault.put("a", "Later.")
    commit(repo)
    assert [vault.get("a", at=point).content for point in ("2077.03.04", "2077.03.05")] == ["Tagged.", "Later."]


def test_a_date_typed_into_a_file(vault, write, tmp_path):
    for key, typed in (("later", "4 March 2077"), ("past", "2001/03/04"), ("unclear", "03/04/2077")):
        write(key, note("x", stale_after=typed))
    assert keys(vault.list(stale=True)) == ["past"]
    found = vault.validate()
    assert found.errors == 1
    assert "write 2077-03-04" in found.findings[0].message
    vault.exchange.import_from(plant(tmp_path / "in", {"new.md": note("x", stale_after="31/12/2077")}))
    assert vault.get("new").frontmatter["stale_after"] == "2077-12-31T00:00:00Z"
