"""What a write asks of the index. A write never fails for it, nor waits for a model or a first indexing."""

import logging

from okf.format.content import gist
from okf.format.fields import RECORD_TYPES
from okf.memory import Note, Similar
from okf.search.engine import Engine
from okf.search.entries import facet, searchable_body
from okf.search.filters import mask
from okf.search.similarity import Likeness
from okf.store.keys import Ref

_log = logging.getLogger("okf")

_SHOWN = 3
_EXCERPT = 120


def similar(engine: Engine, ref: Ref) -> list[Similar]:
    """Current memories of the same namespace that may duplicate or contradict this one."""
    try:
        if not engine.is_ready():
            return []
        with engine.current(vectors="ready") as view:
            index = view.index
            if (row := index.row(ref.path)) is None:
                return []
            among = mask(index, {"namespace": ref.namespace}, engine.store, [])
            among &= ~index.having(facet("@type", name) for name in RECORD_TYPES)
            likeness = Likeness(view)
            close = [pair for pair in likeness.closest(row, among) if pair[0] >= likeness.duplicate][:_SHOWN]
            return [_similar(index.card(other).note, value) for value, other in close]
    except Exception as error:
        _log.warning("Similar memories could not be listed: %s", error)
        return []


def _similar(note: Note, value: float) -> Similar:
    text = " ".join(searchable_body(note)[: _EXCERPT * 4].split())
    ref = Ref.of(note.path)
    return Similar(ref.key, ref.namespace, value, text[:_EXCERPT] + "…" * (len(text) > _EXCERPT))


def repeats(engine: Engine, namespace: str, body: str) -> list[Ref]:
    """Memories of a namespace that seem to have this very text. The caller checks their files."""
    try:
        if not engine.is_ready():
            return []
        with engine.current() as view:
            refs = [Ref.of(view.index.table.paths[row]) for row in view.index.select(facet("@text", gist(body)))]
    except Exception as error:
        _log.warning("Repeats could not be looked for: %s", error)
        return []
    return sorted(ref for ref in refs if ref.namespace == namespace)
