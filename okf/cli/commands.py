"""The table of commands: the group under which the help lists each, and the module that defines it."""

from collections.abc import Collection
from importlib import import_module

import click

GROUPS = {
    "Set up a project": {
        "setup": "admin",
        "status": "admin",
        "adopt": "exchange",
        "import": "exchange",
        "learn": "continuity",
        "config": "admin",
        "init": "admin",
    },
    "Store and find memories": {
        "remember": "write",
        "put": "write",
        "edit": "write",
        "search": "read",
        "get": "read",
        "list": "read",
        "delete": "write",
        "restore": "write",
        "history": "read",
        "move": "curate",
    },
    "Carry work between conversations": {
        "brief": "continuity",
        "handoff": "continuity",
        "checkpoint": "write",
        "recall": "read",
        "capture": "continuity",
        "captures": "continuity",
        "session": "continuity",
    },
    "Keep memories true": {
        "review": "curate",
        "drafts": "curate",
        "drift": "curate",
        "verify": "curate",
        "forget": "curate",
        "view": "exchange",
        "feedback": "curate",
        "merge": "curate",
        "distill": "curate",
    },
    "Links and attachments": {"link": "write", "graph": "write", "attach": "write", "attachments": "write"},
    "Git and teams": {"changes": "exchange", "resolve": "exchange", "validate": "admin", "vaults": "exchange"},
    "Export and upkeep": {"export": "exchange", "toc": "exchange", "reindex": "admin", "watch": "admin"},
    "Run by other programs": {"serve": "admin", "hook": "continuity", "merge-driver": "exchange"},
    "Help": {"help": "help"},
}
MODULES = {name: module for group in GROUPS.values() for name, module in group.items()}

# The commands that `okf --help` lists. Keep them to twenty, so that a newcomer can read them all.
COMMON = frozenset(
    {"setup", "status", "adopt", "import", "learn"}
    | {"remember", "put", "edit", "search", "get", "list", "delete"}
    | {"brief", "handoff"}
    | {"review", "drafts", "drift", "verify", "forget", "view"}
)


def load(name: str) -> click.Command:
    """Return the command of this name. Only its own module is imported, which keeps the start short."""
    members = vars(import_module(f"okf.cli.{MODULES[name]}")).values()
    return next(member for member in members if isinstance(member, click.Command) and member.name == name)


def write_list(formatter: click.HelpFormatter, names: Collection[str]) -> None:
    """Write these commands into a help text, each with its summary, under the titles of their groups."""
    width = max(map(len, names))
    for title, group in GROUPS.items():
        listed = [load(name) for name in group if name in names]
        rows = [(f"{one.name:{width}}", one.get_short_help_str(limit=200)) for one in listed if not one.hidden]
        if rows:
            with formatter.section(title):
                formatter.write_dl(rows)
