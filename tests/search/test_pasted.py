"""Queries as agents send them: pasted reports and logs, and the tokens of code."""

import pytest

from tests.support import keys, note

FORM = """
Steps to reproduce are attached below
Operating system and kernel version: Linux generic
Graphics status: canvas enabled, rasterization enabled, vulkan disabled
Installed extensions: spellchecker, docker, prettier, jupyter, gitlens
Screen reader mode and sandbox flags: default profile
"""


@pytest.fixture
def reports(vault):
    subjects = ["Tabs flicker", "Menu is slow", "Fonts look thin", "Sidebar resets", "Icons vanish", "Zoom sticks"]
    records = [{"key": f"form/{number}", "content": subject + FORM} for number, subject in enumerate(subjects)]
    records += [{"key": f"plain/{number}", "content": f"Queue {number} is drained hourly."} for number in range(30)]
    vault.put_many(records)
    vault.put("ledger", "The ledger export deadlocks while the nightly vacuum runs.")
    vault.put("quoted", 'Its log says "worker exited" now and then.')
    return vault


@pytest.mark.parametrize("text", ["Ledger export deadlock\n" + FORM, FORM + "Ledger export deadlock"])
def test_a_template_does_not_drown_the_subject(reports, text):
    assert reports.search(text)[0].key == "ledger"


def test_repeated_frames_and_quotation_marks_do_not_either(reports):
    frames = "  at pool.Queue.drained(Queue.java:12) drained.hourly\n" * 200
    hits = reports.search(f'Ledger export deadlocks in vacuum: "worker exited"\n{frames}', explain=True)
    assert hits[0].key == "ledger"
    assert {hit.explanation["exact"] for hit in hits} == {0}


def test_the_error_counts_for_more_than_frames_that_another_note_happens_to_have(reports):
    reports.put("generic", "The servlet dispatcher invokes each filter chain, then the reflection handler.")
    names = ("servlet.Dispatcher.invoke", "filter.Chain.handle", "reflection.Handler.invoke")
    frames = "".join(f"\tat org.web.{name}(Web.java:{line})\n" for line in range(15) for name in names)
    assert reports.search(f"Request failed\n{frames}Caused by: DeadlockException in ledger export")[0].key == "ledger"


@pytest.mark.parametrize(
    "text",
    [
        '{"level":"error","message":"write failed\\nLedger deadlock","code":"E42"}',
        "\x1b[31mledger\x1b[0m: failed",
        "status 1\nstatus 2\nstatus 3\nstatus 4\nstatus ledger",
    ],
)
def test_json_and_colours_hide_nothing(reports, text):
    assert "ledger" in keys(reports.search(text))


def test_quotation_marks_require_a_phrase_only_in_a_query_that_is_little_else(reports):
    assert keys(reports.search('ledger "worker exited"')) == ["quoted"]
    assert "ledger" in keys(reports.search('ledger export fails with "worker exited"'))


@pytest.mark.parametrize("lines", [400, 40_000])
def test_a_query_past_the_limit_is_cut_down_with_a_notice(reports, lines):
    log = "".join(f"INFO request {number:x} took {number % 97} ms\n" for number in range(lines))
    hits = reports.search(f"{log}FATAL ledger export deadlocks during vacuum\n{log.replace('took', 'ran')}")
    assert hits[0].key == "ledger"
    assert "cut down" in hits.warnings[0]


def test_one_passage_of_a_long_note_can_answer(reports):
    sections = [
        f"## Topic {number}\n\n" + " ".join(f"word{chr(97 + n % 26)}{number}x{n}" for n in range(60))
        for number in range(40)
    ]
    error = "checksum mismatch in segment replica: fencing token expired, quorum lost, lease revoked by coordinator"
    reports.put("runbook", "\n\n".join([*sections, f"## Storage\n\n{error}"]))
    reports.put("short", "A token is issued hourly.")
    hit = reports.search(f"The import stopped today.\n{error}\nPlease look at this before Friday's planned release.")[0]
    assert hit.key == "runbook"
    assert hit.heading == "Storage"


@pytest.mark.parametrize(
    ("query", "text", "other"),
    [
        (".NET", "Invoices are built by a .NET job that a small cron entry starts.", "Net sales."),
        (".env", "Local settings go in .env beside the many other files.", "Env names."),
        ("3.11", "The image was held at v3.11.9 after the long spring outage.", "3 racks, 11 hosts."),
        ("🔥", "🔥️ Checkout is down.", "Checkout is up."),
        ('"build passed"', "The build ✅ passed at last.", "It passed the build."),
    ],
)
def test_tokens_of_code(vault, query, text, other):
    vault.put("a", text)
    vault.put("b", other)
    assert vault.search(query)[0].key == "a"


def test_a_tag_may_have_a_hash_and_covers_those_under_it(vault, write, cli):
    write("a", note("x", tags='["#ops/dns"]'))
    write("b", note("x", tags="[opsgenie]"))
    for tag in ("ops", "#ops", "OPS/dns"):
        assert keys(vault.list(tags=[tag])) == ["a"]
    assert cli("list", "-t", "ops").stdout == "a  #ops/dns\n"
    assert vault.put("a", "x", tags=vault.get("a").tags).outcome == "unchanged"
    assert vault.edit("a", remove_tags=["ops/dns"]).tags == []


def test_an_inline_images_data_is_not_text(vault):
    vault.put("a", "Before.\n![shot](data:image/png;base64,AAAA/jwt/BBBB+cccc==)\nThe button is teal.")
    assert vault.search("jwt") == []
    assert "AAAA" not in vault.search("teal")[0].snippet


def test_a_snippet_is_the_memorys_text_and_not_its_path(vault, write, project):
    (project / "a.py").write_text("")
    vault.put("n", "Keep the guard.", about="a.py")
    write("p", note("Use two replicas.", title="Pool Sizing", permalink="ops/pool-sizing"))
    assert vault.search("a.py")[0].snippet == "Keep the guard."
    assert vault.search("pool sizing")[0].snippet == "Use two replicas."
