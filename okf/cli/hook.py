"""The command that an agent client runs at the start and the end. It never fails and never waits."""

import json
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from okf import places
from okf.cli import params
from okf.cli.output import notice, show
from okf.format import fields as read

_INPUT_SECONDS = 0.4
_EVENTS = ("session-start", "pre-compact", "session-end")


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("event", nargs=-1, type=click.UNPROCESSED)
def hook(event: tuple[str, ...]) -> None:
    """Run a client's hook: session-start, pre-compact or session-end.

    The first prints the briefing; the others capture the transcript that the JSON on standard input names.
    It always exits 0, since any other code can block the client.

    \b
    Example:
      okf hook session-start
    """
    try:
        payload = _payload()
        name = event[0] if event else read.text(payload.get("hook_event_name"))
        known = {known.replace("-", ""): known for known in _EVENTS}.get(name.replace("-", "").lower())
        here = read.text(payload.get("cwd"))
        vault = params.open_vault(params.named_root(None) or str(places.client_project(Path(here) if here else None)))
        if known == "session-start":
            show(vault.brief().text)
        elif known:
            vault.captures.save(read.text(payload.get("transcript_path")))
        else:
            notice(f"okf hook: unknown event {name!r}. Use one of {', '.join(_EVENTS)}.")
    except Exception as error:
        with suppress(Exception):
            notice(f"okf hook: {error}")


def _payload() -> dict[str, Any]:
    """A client may leave standard input open, so it is read aside and not waited for."""
    chunks: list[bytes] = []

    def drain() -> None:
        with suppress(OSError, ValueError):
            while len(chunks) < 1_000 and (chunk := os.read(sys.stdin.fileno(), 65_536)):
                chunks.append(chunk)

    if sys.stdin and not sys.stdin.isatty():
        reader = threading.Thread(target=drain, daemon=True)
        reader.start()
        reader.join(_INPUT_SECONDS)
    try:
        return read.mapping(json.loads(b"".join(chunks)))
    except (ValueError, RecursionError):
        return {}
