"""One vault's search. The engine starts on first use, so that a plain read never imports numpy or Whoosh."""

import glob
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import TYPE_CHECKING

from okf import call
from okf.debug import suppress
from okf.errors import OkfError
from okf.search.freshness import Freshness
from okf.store.keys import Ref
from okf.store.store import Store
from okf.types import Filters

if TYPE_CHECKING:
    from okf.format.note import Note
    from okf.search.branches import Found, Mirror
    from okf.search.documents import Documents
    from okf.search.engine import Engine, Vectors
    from okf.search.index import Index
    from okf.search.snapshot import Snapshot
    from okf.search.sources import NoteSource
    from okf.search.values import Answer, Match, Request
    from okf.store.config import Embedding
    from okf.types import Changes, Indexed, Progress, Similar

_SIMILAR_SHOWN = 3


class Search:
    def __init__(self, store: Store, progress: "Progress | None", source: "NoteSource | None" = None) -> None:
        self.store = store
        self._source = source
        self.progress: Progress = progress or (lambda stage, done, total: None)
        self._skips_bulk_indexing = False
        self._is_always_watched = False
        self._lifelong_watch = ExitStack()
        self._lock = threading.Lock()
        self._engine: Engine | None = None
        self._documents: tuple[Documents, Search] | None = None
        self._watches: list[ExitStack] = []
        self._mirrors: dict[str, tuple[Mirror, Search]] = {}

    def engine(self) -> "Engine":
        """For this package alone."""
        with self._lock:
            if self._engine is None:
                from okf.search.engine import Engine
                from okf.search.sources import VaultFiles

                self._engine = Engine(self.store, self._source or VaultFiles(self.store), self.progress)
                if self._is_always_watched:
                    self._lifelong_watch.enter_context(self._engine.watching(None))
            return self._engine

    def skip_bulk_indexing(self) -> None:
        """From now on, leave a large vault unindexed where a partial answer will do. A hook's process ends too soon."""
        self._skips_bulk_indexing = True

    def is_indexed(self) -> bool:
        """Whether a watcher has the whole vault. It waits for nothing."""
        engine = self._engine
        return bool(engine and engine.watcher and engine.watcher.ready.is_set() and not engine.catalogue.pending.unread)

    def watch_from_first_use(self) -> None:
        """Until `close`. For a server, whose first search may come before its watcher has started."""
        self._is_always_watched = True

    def mirror(self, name: str, gather: "Callable[[Store], list[Found]]") -> "tuple[Mirror, Search]":
        """Up-to-date copies of what `gather` finds outside this checkout, and their search."""
        from okf.search.branches import Mirror

        with self._lock:
            if name not in self._mirrors:
                mirror = Mirror(self.store, name, gather)
                self._mirrors[name] = mirror, Search(self.store, self.progress, mirror)
            mirror, search = self._mirrors[name]
        mirror.refresh()
        return mirror, search

    def documents(self) -> "tuple[Documents, Search]":
        """The project's adopted documents, and their search. It is watched while this one is."""
        from okf.search.documents import Documents

        with self._lock:
            if self._documents is None:
                documents = Documents(self.store)
                self._documents = documents, Search(self.store, self.progress, documents)
            documents, search = self._documents
            if self._watches and not search.is_watched():
                self._watches[0].enter_context(search.watching(None))
        documents.refresh()
        return documents, search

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

    def similar(self, ref: "Ref") -> list["Similar"]:
        """For a write's reply. It never fails, and waits for neither a model nor a first indexing."""
        try:
            engine = self.engine()
            if not engine.is_ready():
                return []
            vectors: Vectors | None = "ready"
            if engine.embeds_in_background():
                with self.snapshot(freshness=Freshness.ANY) as snapshot:
                    vectors = "ready" if snapshot.is_worth_a_vector(ref.path) else None
            with self.snapshot(vectors=vectors, freshness=Freshness.ANY) as snapshot:
                found = [*(rival.memory for rival in snapshot.rivals(ref.path)), *snapshot.similar(ref.path)]
                return list({other.key: other for other in found}.values())[:_SIMILAR_SHOWN]
        except Exception as error:
            call.log(f"Similar memories could not be listed: {error}")
            return []

    def repeats(self, namespace: str, text: str) -> list["Ref"]:
        """Memories that seem to have this text. Like `similar`, it never fails. The caller checks their files."""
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
        """The memories that share most words with a text that is not stored, deprecated ones included."""
        from okf.search.values import Request

        filters = Filters(namespace=glob.escape(namespace), include_deprecated=True)
        (answer,), _ = answer_request(
            [self], Request(text=text.replace('"', " "), limit=8, filters=filters, mode="keyword")
        )
        return [match.note for match in answer.matches]

    def is_semantic(self) -> bool:
        return self.engine().embeddings is not None

    def is_watched(self) -> bool:
        return self._engine is not None and self._engine.watcher is not None

    def clear_matches(self, text: str, limit: int, mode: str | None) -> list["Match"]:
        """Those that are good enough to be given unasked."""
        from okf.search.values import Request

        text = text.replace('"', " ")  # Nobody who writes a prompt means them as a required phrase.
        request = Request(
            text=text,
            limit=limit,
            filters={},
            mode=mode,
            signals=True,
            is_unasked=True,
            freshness=Freshness.MAY_BE_PARTIAL,
        )
        (answer,), _ = answer_request([self], request)
        for warning in answer.warnings:
            call.warn(warning)
        return answer.matches

    @contextmanager
    def watching(self, on_change: "Callable[[Changes], None] | None") -> Iterator[None]:
        with self.engine().watching(on_change), ExitStack() as stack:
            self._watches.append(stack)
            try:
                if self._has_documents():
                    with suppress(OkfError):  # A search reports it.
                        self.documents()
                yield
            finally:
                self._watches.remove(stack)

    def reindex(self) -> "Indexed":
        from okf.types import Indexed

        count, warnings = self.engine().reindex()
        if self._has_documents():
            warnings += self.documents()[1].reindex().warnings
        return Indexed(count, list(dict.fromkeys(warnings)))

    def erase(self) -> None:
        """Take out of the cache all that it knows of deleted memories."""
        from okf.search import erase

        erase.erase_cache(self.engine())

    def embedding_state(self) -> tuple[bool, str | None]:
        """Whether the embedding model is loaded, and its last fault."""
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
            others = [*self._mirrors.values(), *filter(None, [self._documents])]
        for _, search in others:
            search.close()
        self._lifelong_watch.close()
        if engine:
            engine.close()


def answer_request(searches: Sequence[Search], request: "Request") -> tuple[list["Answer"], dict[str, Exception]]:
    """Rank several vaults on one scale. Of several, one that fails is returned by its name, and the rest answer."""
    from okf.search import run

    return run.rank_together([run.Target(one.store, one.snapshot) for one in searches], request)


def search_notes(store: Store, notes: list["Note"], request: "Request") -> "Answer":
    """Search a few notes that are in no vault, by keyword."""
    from okf.search import run

    return run.rank_notes(store, notes, request)


def telling_terms(text: str) -> list[str]:
    """In order, without stop words."""
    from okf.search import similarity

    return [term for piece in text.split() for term in sorted(similarity.terms_of(piece))]


def filler_words() -> tuple[list[str], list[str]]:
    """English words that a query does without, and those that say little by themselves."""
    from okf.search import languages

    return sorted(languages.STOP_WORDS), sorted(languages.GENERAL_WORDS)


def chosen_embedding() -> "Embedding | None":
    """The settings in force; None if semantic search is off, or was never installed or asked for."""
    from okf.search import providers

    return providers.chosen()


def try_embedding(settings: "Embedding") -> str | None:
    """Why the provider does not work; None if it does."""
    from okf.search.embeddings import load_provider

    try:
        load_provider(settings).embed(["okf"])
    except OkfError as error:
        return str(error)
    return None
