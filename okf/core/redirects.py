"""Tell of the wikilinks that a change leads to another memory.

A wikilink names a note by its file's name or its title. So a new note, a move, a new title or a deletion can change
the target of a link in a note that the change never touched.
"""

from okf import call
from okf.core.context import Context
from okf.format import links, ownership
from okf.format.document import Document
from okf.format.text import nfc
from okf.store.keys import Ref, is_memory
from okf.store.store import Transaction

_MOST_TOLD = 5


def notices(context: Context, files: Transaction) -> list[str]:
    """Describe each such link. Call it before the change is made. No fault of the index may stop a write."""
    paths = [path for path in files.wanted if _changes_names(path, files)]
    if not paths:
        return []
    try:
        if not context.search.engine().is_ready():
            return []
        with context.search.snapshot(may_lag=True, may_be_partial=True) as snapshot:
            if not snapshot.has_links():
                return []
            redirected = snapshot.redirected_links({nfc(path): _titles(files.wanted[path]) for path in paths})
    except Exception as error:
        call.log(f"The wikilinks to it could not be checked: {error}")
        return []
    told = [
        f"The link [[{text}]] in {Ref.of(source)} now leads to {Ref.of(new)}, and no longer to {Ref.of(old)}. "
        "If that is wrong, write the whole key in the link."
        for source, text, old, new in redirected
        if _still_links(files, source, text) and not _is_move(files, old, new)
    ]
    more = [f"So do {len(told) - _MOST_TOLD} more links."] if len(told) > _MOST_TOLD else []
    return told[:_MOST_TOLD] + more


def _changes_names(path: str, files: Transaction) -> bool:
    if not is_memory(path) or ownership.is_checkpoint(path):
        return False
    before = files.seen[path]
    after = files.wanted[path]
    return before is None or after is None or _titles(before) != _titles(after)


def _titles(data: bytes | None) -> frozenset[str] | None:
    return None if data is None else links.note_titles(Document.parse(data).fields)


def _still_links(files: Transaction, source: str, text: str) -> bool:
    """The change may have repaired the link, or deleted its note."""
    if source not in files.wanted:
        return True
    return any(link.target == text for link in links.even_in_code(Document.parse(files.wanted[source] or b"").text))


def _is_move(files: Transaction, old: str, new: str) -> bool:
    return old in files.expendable and new in files.wanted and files.seen[new] is None
