"""Show what an agent would be given for a task and a file, and why. Nothing is counted as delivered."""

import os
from typing import Any

from okf import call, render
from okf.anchors import code
from okf.core.context import Context
from okf.errors import InvalidInput
from okf.format import anchors
from okf.recall import selection
from okf.recall.library import Item
from okf.store.conversations import Origin
from okf.view import data, documents

_MOST_FILES = 50


def preview(context: Context, namespace: str | None, task: str, file: str) -> dict[str, Any]:
    """Return what would arrive in full and as pointers, and the exact text that the agent would read."""
    project = context.store.project
    try:
        path = code.relative(project, anchors.parse(file).path) if file else ""
        if path and not os.path.lexists(project / path):
            call.warn(f"The project has no file {path}. This is what would arrive if the agent wrote it.")
    except InvalidInput:
        call.warn("That file is outside the project, so it is left out.")
        file = ""
    chosen = selection.for_task(context, task, [file] if file else [], selection.BUDGET)
    if namespace:  # The page reveals nothing of the other namespaces.
        chosen = chosen._replace(full=_within(namespace, chosen.full), pointers=_within(namespace, chosen.pointers))
    return {
        "full": list(map(_describe, chosen.full)),
        "pointers": list(map(_describe, chosen.pointers)),
        "text": chosen.text,
    }


def _within(namespace: str, items: list[Item]) -> list[Item]:
    return [item for item in items if item.key.origin is Origin.VAULT and item.hit.namespace == namespace]


def _describe(item: Item) -> dict[str, Any]:
    """Describe one thing that would arrive. A memory of the personal vault gets an id that the page cannot open."""
    prefixes = {Origin.VAULT: "", Origin.DOCUMENT: documents.PREFIX, Origin.PERSONAL: "@personal/"}
    is_document = item.key.origin is Origin.DOCUMENT
    return {
        "memory": prefixes[item.key.origin] + (item.key.path if is_document else data.id_of(item.key.path)),
        "part": item.key.heading,
        "origin": item.key.origin.name.lower(),
        "name": render.label(item.hit),
        "label": item.hit.title if is_document else data.names(item.note)["label"],
        "marks": render.labels(item.hit),
        "text": item.hit.snippet,
        "isExcerpt": item.is_excerpt,
        "reason": item.reason,
    }


def matching_files(context: Context, typed: str) -> list[str]:
    """List some of the project's files whose paths have a text, the shortest first."""
    wanted = typed.casefold()
    found = [path for path in code.listing(context.store.project) if wanted in path.casefold()]
    return sorted(found, key=lambda path: (len(path), path))[:_MOST_FILES]
