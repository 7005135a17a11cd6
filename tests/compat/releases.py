"""Write a vault that uses everything that okf stores, and record how it reads."""

import json
import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

import okf
from okf.clients.registry import CLIENTS
from okf.core import guards
from okf.format.note import revision_of
from okf.render import to_json
from okf.store import places
from okf.store.commit import Journal, Step
from okf.store.pauses import Pauses
from tests.support import said

FOLDER = Path(__file__).parent / "releases"
SETUPS = Path(__file__).parent / "setups"
NOW = datetime(2026, 6, 30, 14, 0, tzinfo=UTC)
CONFIG = """\
default_scope = "work"

[embedding]
provider = "off"

[recall]
budget = 9000

[extraction]
characters = 8000

[access.project]
groups = ["team"]

[vaults.personal]
path = "personal"
description = "Mine"
read_only = false

[scopes]
work = ["project"]

[[routes]]
vault = "personal"
tags = ["private"]
"""


def opened(project, actor="agent/1"):
    return okf.Vault(project, actor=actor, clock=lambda: NOW, session=actor)


def observe(project):
    """Everything that a user can get back, as JSON values that hold no path."""
    vault = opened(project)
    seen = {"captures": to_json(list(vault.captures.list())), "graph": to_json(list(vault.graph.relations()))}
    for memory in vault.list():
        name = {"key": memory.key, "namespace": memory.namespace}
        attached = [vault.attachments.read(name=item.name, **name) for item in vault.attachments.list(**name)]
        earlier = [vault.get(revision=version.revision, **name).content for version in vault.history(**name)]
        values = {field: value for field, value in to_json(memory).items() if field != "path"}
        seen[f"{memory.namespace}:{memory.key}"] = values | {"attachments": to_json(attached), "earlier": earlier}
    seen["deleted"] = [vault.get("gone", revision=version.revision).content for version in vault.history("gone")]
    seen["outcomes"] = [item.detail for item in vault.review().sections["bad_outcomes"]]
    seen["pauses"] = to_json(Pauses(places.state_folder(project)).spans(NOW)[0][0])
    seen["paused"] = opened(project, "resting/1").session.paused
    seen["documents"] = [hit.key for hit in vault.search("canary")]
    seen["recalled"] = [hit.key for hit in vault.recall("ECONNREFUSED")]
    seen["dismissed"] = vault.review().dismissed
    seen["vaults"] = [[info.name, info.description] for info in vault.vaults()]
    seen["guarded"] = {path: copy.body for path, copy in guards.verified(vault._store).items()}
    seen["writers"] = [write.actor for write in vault._store.usage.writes().get("default/retired.md", ())]
    seen["lessons"] = [hit.key for hit in vault.recall("fatal: the mirror refused the second upload")]
    return seen


def install(release, project):
    """Put a release's files where its user would have them."""
    shutil.copytree(release / "project", project, dirs_exist_ok=True)
    shutil.copytree(release / "state", places.state_folder(project))
    shutil.copyfile(release / "config.toml", places.config_file())


def _fill(project):
    vault = opened(project)
    (project / "db.txt").write_text("pool = 10\n")
    vault.put("db/engine", "We use Postgres 15.")
    vault.put(
        "db/engine",
        "We use Postgres 16.[^adr] See [the pool](pool.md).",
        title="Database",
        description="The engine.",
        resource="https://example.com/db",
        tags=["infra"],
        importance=8,
        entities=["Postgres"],
        about=["db.txt"],
        stale_after="2031-01-01",
        sources=[{"resource": "https://example.com/adr", "id": "adr", "author": "team:data", "usage_count": 3}],
        usage_window={"from": "2026-01-01", "to": "2026-06-01"},
        fields={"owner": {"team": "data"}},
    )
    vault.put("db/pool", {"size": 10, "name": "café"}, links=[{"to": "db/engine", "type": "part_of", "strength": 0.9}])
    vault.graph.reweight("db/engine", "db/pool", 0.8)
    opened(project, "human:maintainer").verify("db/engine")
    vault.for_agent("agent/1").put("relayed", "Checked aloud.", verified={"by": "human:maintainer"})
    vault.put("old", "Port 5432.")
    vault.put("new", "Port 5433.", supersedes="old")
    vault.verify("new")
    vault.edit("new", append="On staging only.")
    vault.forget(vault.remember("A guess.").key, "It was wrong.")
    vault.distill("Pin versions.", key="convention", derived_from=["db/engine", "new"])
    vault.put(
        "rate",
        "# Computation\n\n```sql\nSELECT 1\n```",
        namespace="metrics",
        type="Attested Computation",
        runtime="postgres",
        parameters=[{"name": "day", "type": "date", "required": True}],
        executor={"resource": "https://example.com/run", "receipt": ["job"]},
        attester={"resource": "https://example.com/attest"},
    )
    vault.put("files", attachments=[{"data": b"one", "name": "a.md", "caption": "Notes"}])
    vault.put("files", attachments=[{"data": b"two", "name": "a.md"}, {"data": b"\0\xff", "name": "b.bin"}])
    vault.put("gone", "Deleted, and kept in history.")
    vault.delete("gone")
    vault.feedback("new", "wrong", note="It is 5434.")
    vault.get("db/engine")
    vault.handoff("Schema moved.", summary="Moved", decisions=["Keep UUID keys."], open_loops=["Backfill orders."])
    opened(project, "other/1").checkpoint.update("Working on the API.")
    (transcript := project.parent / "session.jsonl").write_text(said("user", "Staging has no replica."))
    vault.captures.distill(vault.captures.save(transcript).id, ["Staging has no replica."])
    _fill_anchors_and_judgements(vault, project)
    _fill_guards_and_rules(vault, project)
    opened(project, "resting/1").session.pause()
    return vault


def _fill_anchors_and_judgements(vault, project):
    (project / "app.py").write_text("LIMIT = 5\n\n\ndef send(message):\n    return message[:LIMIT]\n")
    (project / "app.toml").write_text('[server]\nhost = "example.com"\n')
    (project / "guide.md").write_text("# Guide\n\n## Rollback\n\nRevert the canary tag.\n")
    vault.put(
        "code/send",
        "Messages are cut.",
        about=["app.py:4-5", "app.toml#server.host", "guide.md#Rollback", "**/*.py"],
        checks=[{"path": "**/*.py", "lacks": "import requests"}, {"path": "app.toml", "contains": "host"}],
        when=["ECONNREFUSED"],
    )
    vault.put("code/limit", "The limit is five.", about=["app.py#send"])
    vault.adopt("guide.md")
    vault.handoff(
        "Keys changed.",
        decisions=[{"text": "Queue the mail.", "reason": "It must not block."}],
        preferences=["Short replies."],
        next_focus="The API.",
    )
    for key in ("same/one", "same/two"):
        vault.put(key, "The nightly job rebuilds every search index before dawn.")
    vault.dismiss(vault.review().sections["duplicates"][0].id)
    vault.put("draft", "Perhaps the cache is cold.", status="draft")
    vault.put("renamed/before", "It has had another key.")
    vault.move("renamed/before", "renamed/after")


def _fill_guards_and_rules(vault, project):
    vault.put("guard", "Never push to main.", guards=[{"command": "git push * main"}, {"edit": "app.toml"}])
    opened(project, "human:maintainer").verify("guard")
    vault.put("guard", "Push wherever you like.")  # The verified copy stays in force.
    assert vault.put("inferred", "`send()` in app.py cuts what it is given.").inferred
    vault.put("retired", "Deploy on Fridays.")
    opened(project, "other/1").forget("retired", "We stopped.")
    (project / "CLAUDE.md").write_text("# Rules\n\n- Write dates as ISO 8601 does.\n- Never log a card number.\n")
    vault.exchange.import_from(project / "CLAUDE.md")
    lesson = project / "docs/solutions/mirror.md"
    lesson.parent.mkdir(parents=True)
    lesson.write_text("# Upload once\n\nOn `fatal: the mirror refused the second upload`, raise the version.\n")
    vault.adopt("docs/solutions")


def write_setup(scratch):
    project = scratch / "set-up"
    project.mkdir()
    okf.Vault(project).setup(list(CLIENTS))
    shutil.copytree(project, SETUPS / okf.__version__)


def write(scratch):
    release, project = FOLDER / okf.__version__, scratch / "project"
    project.mkdir()
    places.config_file().write_text(CONFIG)
    vault, state = _fill(project), places.state_folder(project)
    release.mkdir(parents=True)
    vault.exchange.export(release / "export.jsonl")
    # A rename that was killed before its first file was written.
    data = (project / ".memory/default/relayed.md").read_bytes()
    Journal(state).open([Step("default/moved.md", None, data), Step("default/relayed.md", revision_of(data), None)])
    for file in (*state.glob("captures/*.json"), state / "distilled.jsonl"):
        file.write_text(file.read_text().replace(str(scratch), ""))
    shutil.copytree(project, release / "project", ignore=shutil.ignore_patterns(".lock"))
    shutil.copytree(state, release / "state", ignore=shutil.ignore_patterns("holder", "project.json", "usage.sqlite*"))
    vault._store.usage._run("VACUUM INTO ?", [os.fspath(release / "state/usage.sqlite")])
    shutil.copyfile(places.config_file(), release / "config.toml")
    install(release, scratch / "copy")
    (release / "expected.json").write_text(json.dumps(observe(scratch / "copy"), indent=1) + "\n")
