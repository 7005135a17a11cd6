"""The registry is the one place that knows a client."""

import ast
import re

import pytest

from okf.clients import INSTRUCTION_FILES, PROJECT_VARIABLES, RULE_FOLDERS, SHELL_VARIABLES, payloads, registry
from okf.clients.configs import Hook, JsonConfig, JsonHooks
from okf.clients.registry import CLIENTS, Client, RuleFiles
from okf.hooks import handler
from tests.support import CHECKOUT, plant, said

NAMES = re.compile("|".join(["claude", "copilot", *CLIENTS, *(one.title for one in CLIENTS.values())]), re.IGNORECASE)
# The words that these files may have, and why.
EXCEPTIONS = {
    "format/rule_files.py": {"claude", "cursor", "copilot", "gemini"},  # the names of any tool's rule files
    "server/app.py": {"cursor"},  # MCP's word for the place in a listing
    "server/resources.py": {"cursor"},
    "store/places.py": {"claude"},  # It reads a project variable, and is in a tier below the registry.
}


def words_in_code(path):
    """Yield a module's names and strings, without its docstrings and comments."""
    nodes = list(ast.walk(ast.parse(path.read_bytes())))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if node not in docstrings:
            yield from (value for _, value in ast.iter_fields(node) if isinstance(value, str))


def test_no_code_outside_the_clients_package_names_a_client():
    found = {}
    for path in (CHECKOUT / "okf").rglob("*.py"):
        name = path.relative_to(CHECKOUT / "okf").as_posix()
        if not name.startswith("clients/"):
            words = {word.lower() for text in words_in_code(path) for word in NAMES.findall(text)}
            found[name] = words - EXCEPTIONS.get(name, set())
    assert {name: words for name, words in found.items() if words} == {}


def test_the_constants_for_fast_paths_equal_the_registry():
    assert list(INSTRUCTION_FILES) == registry.instruction_files()
    assert list(RULE_FOLDERS) == [kind.folder for kind in registry.all_rule_files()]
    assert list(SHELL_VARIABLES) == [client.shell_variable for client in CLIENTS.values()]
    assert set(PROJECT_VARIABLES) == {client.project_variable for client in CLIENTS.values()} - {None}


@pytest.fixture
def seventh(monkeypatch, tmp_path):
    client = Client(
        title="Zebra",
        signs=(".zebra",),
        program="zebra",
        mcp_name="zebra",
        config=JsonConfig(".zebra/mcp.json", table="servers", entry={"command": "okf", "args": ["serve"]}),
        hooks=JsonHooks(".zebra/hooks.json", (Hook("Awake", "session-start", timeout=9),)),
        reply=lambda text, event: {"hay": text},
        is_sender=lambda payload: "stripes" in payload,
        instructions_file="ZEBRA.md",
        rule_files=RuleFiles(".zebra/rules", ".txt", lambda globs: f"for: {globs[0]}"),
        transcript_folder=".zebra",
        find_transcripts=lambda project: tmp_path.glob(".zebra/*.jsonl"),
    )
    monkeypatch.setitem(CLIENTS, "zebra", client)


def test_one_entry_adds_a_client(seventh, vault, project, cli, tmp_path):
    plant(tmp_path, {".zebra/t.jsonl": said("user", "Hello."), "project/a.py": ""})
    vault.put("rule", "Never push to main.", importance=10)
    vault.put("money", "Use cents.", about="a.py")
    vault.setup(["zebra"])
    vault.exchange.rules()
    assert "okf hook session-start" in (project / ".zebra/hooks.json").read_text()
    assert "Never push to main." in (project / "ZEBRA.md").read_text("utf-8")
    (rule,) = (project / ".zebra/rules").iterdir()
    assert rule.read_text("utf-8").startswith("---\nfor: a.py\n")

    payload = {"hook_event_name": "Awake", "stripes": 3, "transcript_path": str(tmp_path / ".zebra/t.jsonl")}
    event = payloads.event_name(None, payload)
    briefing = payloads.context_reply(handler.run(vault, event, payload, once=True), event, payload)["hay"]
    assert briefing.startswith("# Memory briefing")
    assert "Use cents." not in briefing  # The client's own rule file has it.
    assert [past.client for past in vault.captures.past()] == ["zebra"]
    assert "zebra" in cli("setup", "--help").stdout
    assert "Zebra" in cli("capture", "--help").stdout
