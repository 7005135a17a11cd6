"""Print results. Data goes to standard output, and notices and progress go to standard error."""

import json
import os
import sys
import time
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

import click

from okf.format import escape
from okf.render import describe_stored, has_own_title, label, labels, to_json
from okf.types import Stored, Summary

Piece = str | tuple[str, str]  # text, or text and its style
_PROGRESS_DELAY = 0.5  # seconds


def show(*pieces: Piece, err: bool = False) -> None:
    """Print one line. On a terminal it is coloured, and any escape codes in the text itself are made harmless."""
    stream = sys.stderr if err else sys.stdout
    terminal = bool(stream and stream.isatty())
    line = ""
    for piece in pieces:
        text, style = (piece, "") if isinstance(piece, str) else piece
        line += _styled(escape.block(text), style) if terminal else text
    click.echo(line, err=err, color=True)


def _styled(text: str, style: str) -> str:
    """Return the text in a style: `bold`, `dim` or a colour. `NO_COLOR` turns styles off."""
    if not style or os.environ.get("NO_COLOR"):
        return text
    if style == "bold":
        return click.style(text, bold=True)
    if style == "dim":
        return click.style(text, dim=True)
    return click.style(text, fg=style)


def notice(text: str, style: str = "") -> None:
    """Print one line to standard error."""
    show((escape.line(text), style), err=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        notice(f"Warning: {warning}", "yellow")


def show_json(value: Any) -> None:
    show(json.dumps(to_json(value), indent=2, ensure_ascii=sys.stdout.isatty()))


def show_heading(memory: Summary) -> None:
    """Print a memory's name, title, tags and labels on one line."""
    memory_labels = labels(memory)
    title = f"  {escape.name(memory.title)}" if has_own_title(memory) else ""
    tags = "  " + " ".join(f"#{escape.name(tag)}" for tag in memory.tags) if memory.tags else ""
    bracketed = f"  [{', '.join(memory_labels)}]" if memory_labels else ""
    show((label(memory), "cyan"), (title, "bold"), (tags, "dim"), (bracketed, "yellow"))


def emit(result: Any, as_json: bool, if_empty: str = "Nothing found.") -> None:
    """Print a result in the form that `--json` chose."""
    if as_json:
        show_json(result)
    else:
        show_result(result, if_empty)


def show_result(result: Any, if_empty: str = "Nothing found.") -> None:
    """Print any result as text, or `if_empty` if it has none, and then its warnings."""
    if isinstance(result, Stored):  # `describe` loads every type of result, which a write has no use for.
        text = describe_stored(result)
    else:
        from okf.describe import describe

        text = describe(result)
    if text:
        show(text)
    else:
        notice(if_empty)
    warn(getattr(result, "warnings", ()))


class ProgressBar:
    """A progress callback that draws a bar on a terminal, once a stage has run for half a second."""

    def __init__(self) -> None:
        self._open = ExitStack()
        self._bar: Any = None
        self._started: float | None = None

    def __call__(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if self._started is None:
            self._started = now
        is_slow = done < total and now - self._started > _PROGRESS_DELAY
        if not self._bar and is_slow and sys.stderr.isatty():
            self._bar = self._open.enter_context(click.progressbar(length=total, label=stage, file=sys.stderr))
        if self._bar:
            self._bar.update(done - self._bar.pos)
        if done >= total:
            self.close()

    def close(self) -> None:
        """End the bar, and show the cursor that it hid."""
        self._open.close()
        self._bar = None
        self._started = None
