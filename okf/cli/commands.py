"""Every command, by the job under which `okf --help` lists it, with the module that defines it."""

from importlib import import_module

import click

GROUPS = {
    "Everyday commands": {
        "setup": "admin",
        "remember": "write",
        "search": "read",
        "get": "read",
        "put": "write",
        "edit": "write",
        "list": "read",
        "brief": "continuity",
        "handoff": "continuity",
        "review": "curate",
    },
    "Keep memories true": {
        "drift": "curate",
        "verify": "curate",
        "feedback": "curate",
        "forget": "curate",
        "merge": "curate",
        "distill": "curate",
    },
    "Move, delete and restore": {"move": "curate", "delete": "write", "history": "read", "restore": "write"},
    "Links and attachments": {"link": "write", "graph": "write", "attach": "write", "attachments": "write"},
    "Conversations": {
        "recall": "read",
        "checkpoint": "write",
        "capture": "continuity",
        "captures": "continuity",
        "session": "continuity",
    },
    "Git and teams": {"changes": "exchange", "resolve": "exchange", "validate": "admin", "vaults": "exchange"},
    "Import and export": {
        "adopt": "exchange",
        "import": "exchange",
        "export": "exchange",
        "toc": "exchange",
        "view": "exchange",
    },
    "Upkeep": {
        "status": "admin",
        "config": "admin",
        "init": "admin",
        "reindex": "admin",
        "watch": "admin",
    },
    "Run by other programs": {"serve": "admin", "hook": "continuity", "merge-driver": "exchange"},
}
MODULES = {name: module for group in GROUPS.values() for name, module in group.items()}


def load(name: str) -> click.Command:
    """Only the command's own module is imported."""
    members = vars(import_module(f"okf.cli.{MODULES[name]}")).values()
    return next(member for member in members if isinstance(member, click.Command) and member.name == name)
