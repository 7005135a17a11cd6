"""Give the rest of okf access to search.

The engine starts on first use, and most imports are inside functions, so that a plain read never loads numpy or Whoosh.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING

from okf import call
from okf.debug import suppress
from okf.errors import OkfError
from okf.format import meta
from okf.search.freshness import Freshness
from okf.store.keys import Ref
from okf.store.store import Store
from okf.types import Filters

if TYPE_CHECKING:
    from okf.format.note import Note
    from okf.reports import Indexed
    from okf.search.branches import Found, Mirror
    from okf.search.documents import Documents
    from okf.search.engine import Engine, Vectors
    from okf.search.index import Index
    from okf.search.snapshot import Snapshot
    from okf.search.sources import Kind, NoteSource
    from okf.search.values import Answer, Candidate, Request
    from okf.store.config import Embedding
    from okf.types import Changes, Memory, Progress, Similar

_SIMILAR_SHOWN = 3


class Search:
    """The search of one source of notes, which by default is the vault's own files.

    `store` is that vault. For its adopted documents and its other branches, `source` gives the notes, and `store` still
    gives the project, the clock and the track records.
    """

    def __init__(self, store: Store, progress: "Progress | None", source: "NoteSource | None" = None) -> None:
        self.store = store
        self._source = source
        self.progress: Progress = progress or (lambda stage, done, total: None)
        self._skips_bulk_indexing = False
        self._is_always_watched = False
        self._lifelong_watch = ExitStack()
        self._lock = threading.Lock()
        self._engine: Engine | None = None
        self._documents: Documents | None = None
        self._of_documents: dict[Kind, Search] = {}
        self._watches: list[ExitStack] = []
        self._mirrors: dict[str, tuple[Mirror, Search]] = {}

    def engine(self) -> "Engine":
        """Return the engine, and start it on first use. It is meant for the search package alone."""
        with self._lock:
            if self._engine is None:
                from okf.search.engine import Engine
                from okf.search.sources import VaultFiles

                self._engine = Engine(self.store, self._source or VaultFiles(self.store), self.progress)
                if self._is_always_watched:
                    self._lifelong_watch.enter_context(self._engine.watching(None))
            return self._engine

    def skip_bulk_indexing(self) -> None:
        """Leave a large vault unindexed from now on, wherever a partial answer will do.

        A hook's process would end before the indexing did.
        """
        self._skips_bulk_indexing = True

    def is_indexed(self) -> bool:
        """Tell, without waiting, whether a watcher is running and has indexed the whole vault."""
        engine = self._engine
        return bool(engine and engine.watcher and engine.watcher.ready.is_set() and not engine.catalogue.pending.unread)

    def has_unread(self) -> bool:
        """Tell whether the last use left files unindexed, so that its answer was partial."""
        return bool(self._engine and self._engine.catalogue.pending.unread)

    def signatures(self) -> dict[str, int] | None:
        """Return the signature of each file as the last use found it, or None if that did not get through them."""
        if not self._engine or not self._engine.is_reconciled:
            return None
        with self._engine.catalogue.lock:
            return self._engine.catalogue.signatures.copy()

    def is_being_built_elsewhere(self) -> bool:
        """Tell whether another process is at work on the index."""
        return self.engine().committer.is_busy()

    def watch_from_first_use(self) -> None:
        """Start a watcher together with the engine, and keep it until `close`.

        A server calls this because its first search may come before it has started watching.
        """
        self._is_always_watched = True

    def mirror(self, name: str, gather: "Callable[[Store], list[Found]]") -> "tuple[Mirror, Search]":
        """Return current copies of the memories that `gather` finds outside this checkout, and the search of them."""
        from okf.search.branches import Mirror

        with self._lock:
            if name not in self._mirrors:
                mirror = Mirror(self.store, name, gather)
                self._mirrors[name] = mirror, Search(self.store, self.progress, mirror)
            mirror, search = self._mirrors[name]
        mirror.refresh()
        return mirror, search

    def documents(self) -> "Documents":
        """Return the project's adopted documents, refreshed."""
        from okf.search.documents import Documents

        with self._lock:
            documents = self._documents = self._documents or Documents(self.store)
        documents.refresh()
        return documents

    def of_documents(self, *kinds: "Kind") -> list["Search"]:
        """Return the searches of the adopted lessons and manuals, or of one kind. They are watched while the vault is.

        A kind of which the project has nothing gets no search.
        """
        from okf.search.documents import DocumentNotes

        documents = self.documents()
        searches = []
        with self._lock:
            for kind in kinds or documents.notes:
                if documents.notes[kind] and kind not in self._of_documents:
                    self._of_documents[kind] = Search(self.store, self.progress, DocumentNotes(documents, kind))
                search = self._of_documents.get(kind)
                if search:
                    search._skips_bulk_indexing = self._skips_bulk_indexing
                    if self._watches and not search.is_watched():
                        self._watches[0].enter_context(search.watching(None))
                    searches.append(search)
        return searches

    def _has_documents(self) -> bool:
        """Tell whether this is a vault's own search, and the vault has adopted documents."""
        return self._source is None and self.store.has_documents()

    def snapshot(
        self,
        *,
        vectors: "Vectors | None" = None,
        freshness: Freshness = Freshness.CURRENT,
        to_embed: "Callable[[Index], str] | None" = None,
    ) -> AbstractContextManager["Snapshot"]:
        """Open the index for a `with` block. Other searches wait until the block ends, so do slow work after it."""
        if self._skips_bulk_indexing and Freshness.MAY_BE_PARTIAL in freshness:
            freshness |= Freshness.MAY_SKIP_BULK
        return self.engine().snapshot(vectors=vectors, freshness=freshness, to_embed=to_embed)

    def similar(self, memory: "Memory") -> list["Similar"]:
        """List the memories that may duplicate or contradict one, for the reply to a write.

        The write has already succeeded, so this never raises, and waits for neither a model nor a first indexing.
        A long text is compared by its words alone, since embedding it would take longer than all the rest of the write.
        """
        path = Ref(memory.namespace, memory.key).path
        try:
            engine = self.engine()
            if not engine.is_ready():
                return []
            vectors: Vectors | None = "ready" if len(str(memory.content)) <= meta.SHORT_TEXT else None
            with self.snapshot(vectors=vectors, freshness=Freshness.ANY) as snapshot:
                found = [*(rival.memory for rival in snapshot.rivals(path)), *snapshot.similar(path)]
                return list({other.key: other for other in found}.values())[:_SIMILAR_SHOWN]
        except Exception as error:
            call.log(f"Similar memories could not be listed: {error}")
            return []

    def repeats(self, namespace: str, text: str) -> list["Ref"]:
        """List the memories that have this text according to the index. It never raises, so check their files."""
        try:
            if not self.engine().is_ready():
                return []
            with self.snapshot(freshness=Freshness.MAY_BE_PARTIAL) as snapshot:
                if snapshot.incomplete:
                    call.warn("The vault is still being indexed, so a memory with the same text may have been missed.")
                return snapshot.with_text(namespace, text)
        except Exception as error:
            call.log(f"Repeats could not be looked for: {error}")
            return []

    def alike(self, namespace: str, text: str) -> list["Note"]:
        """Find the memories that share most words with a text that is not stored yet. Deprecated ones are included."""
        import glob

        from okf.search.values import Request

        filters = Filters(namespace=glob.escape(namespace), include_deprecated=True)
        (answer,), _ = answer_request(
            [self], Request(text=text.replace('"', " "), limit=8, filters=filters, mode="keyword")
        )
        return [match.note for match in answer.matches]

    def is_semantic(self) -> bool:
        """Tell whether semantic search is turned on."""
        return self.engine().embeddings is not None

    def is_watched(self) -> bool:
        """Tell whether a watcher keeps the index current."""
        return self._engine is not None and self._engine.watcher is not None

    @contextmanager
    def watching(self, on_change: "Callable[[Changes], None] | None") -> Iterator[None]:
        """Keep the index current in the background during a `with` block, and that of the adopted documents too."""
        with self.engine().watching(on_change), ExitStack() as stack:
            self._watches.append(stack)
            try:
                if self._has_documents():
                    with suppress(OkfError):  # A search reports it.
                        self.of_documents()
                yield
            finally:
                self._watches.remove(stack)

    def reindex(self) -> "Indexed":
        """Build the index and the vectors again, and those of the adopted documents too."""
        from okf.reports import Indexed

        count, warnings = self.engine().reindex()
        for search in self.of_documents() if self._has_documents() else ():
            warnings += search.reindex().warnings
        return Indexed(count, list(dict.fromkeys(warnings)))

    def erase(self) -> None:
        """Remove from the cache all that it holds of deleted memories."""
        from okf.search import erase

        erase.erase_cache(self.engine())

    def embedding_state(self) -> tuple[bool, str | None]:
        """Return whether the embedding model is loaded, and its last error."""
        embeddings = self.engine().embeddings
        if embeddings is None:
            return False, None
        return embeddings.model is not None, embeddings.problem

    def close(self) -> None:
        """Stop watching, and let go of the index. The next use starts again."""
        with self._lock:
            engine = self._engine
            self._engine = None
            self._is_always_watched = False
            others = [*(search for _, search in self._mirrors.values()), *self._of_documents.values()]
        for search in others:
            search.close()
        self._lifelong_watch.close()
        if engine:
            engine.close()


def answer_request(searches: Sequence[Search], request: "Request") -> tuple[list["Answer"], dict[str, Exception]]:
    """Put a request to several indexes, whose scores are then on one scale.

    Return the answers, and the errors by the name of the vault. If there is only one index, its error is raised.
    """
    from okf.search import run

    return run.rank_together([run.Target(one.store, one.snapshot, one._source is None) for one in searches], request)


def relevant(searches: Sequence[Search], text: str, mode: str | None, *, is_task: bool) -> list["Candidate"]:
    """Find the notes of several indexes that may bear on a prompt or an error, the best first."""
    from okf.search import relevance
    from okf.search.values import Candidate, Request

    request = Request(
        text=text.replace('"', " "),  # Nobody who writes a prompt means them as a required phrase.
        limit=relevance.CANDIDATES,
        filters={},
        mode=mode,
        signals=True,
        is_unasked=True,
        freshness=Freshness.MAY_BE_PARTIAL | Freshness.MAY_NOT_WAIT,
    )
    answers, failures = answer_request(searches, request)
    for name, error in failures.items():
        call.warn(f"The vault {name!r} was left out: {error}")
    for warning in dict.fromkeys(warning for answer in answers for warning in answer.warnings):
        call.warn(warning)
    found = [(answer, match) for answer in answers for match in answer.matches]
    found = sorted(found, key=lambda pair: -pair[1].score)[: relevance.CANDIDATES]
    verdicts = relevance.weigh(text, [match for _, match in found], is_task=is_task)
    return [Candidate(*pair, *verdict) for pair, verdict in zip(found, verdicts, strict=True) if verdict]


def search_notes(store: Store, notes: list["Note"], request: "Request") -> "Answer":
    """Search by keyword in a few notes that are in no index, such as captures."""
    from okf.search import run

    return run.rank_notes(store, notes, request)


def significant_terms(text: str) -> list[str]:
    """Return a text's terms in order, without stop words."""
    from okf.search import similarity

    return [term for piece in text.split() for term in sorted(similarity.terms_of(piece))]


def filler_words() -> tuple[list[str], list[str]]:
    """Return the English stop words, and the words that are too general to make a memory relevant."""
    from okf.search import languages

    return sorted(languages.STOP_WORDS), sorted(languages.GENERAL_WORDS)


def chosen_embedding() -> "Embedding | None":
    """Return the embedding settings in force, or None if semantic search is off or not installed."""
    from okf.search import providers

    return providers.chosen()


def try_embedding(settings: "Embedding") -> str | None:
    """Embed a short text with these settings. Return the error's message, or None if it worked."""
    from okf.search.embeddings import load_provider

    try:
        load_provider(settings).embed(["okf"])
    except OkfError as error:
        return str(error)
    return None
