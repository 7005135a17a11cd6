"""Embed the index's passages, and find out which languages the model reads."""

import math
import random
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from okf import call
from okf.debug import suppress
from okf.search import providers
from okf.search.entries import digest, embedding_text, searchable_body
from okf.search.index import Index
from okf.search.providers import Provider, Refused, Unavailable, unit
from okf.search.sync import Catalogue
from okf.search.table import Array
from okf.search.vectors import VectorCache
from okf.store import files, places
from okf.store.config import Embedding

# Calibration. A few fixed sentences, the probes, are embedded so that okf's thresholds hold for any model.

# Unrelated sentences, each with a translation. The languages differ, and few words look like the English ones.
_TRANSLATIONS = {
    "The ferry leaves the harbour at dawn.": "Паром выходит из гавани на рассвете.",
    "Quarterly tax returns are due in April.": "Die vierteljährlichen Steuererklärungen sind im Frühjahr fällig.",
    "Rotate the log files every week.": "ログファイルは毎週ローテーションしてください。",
    "She tuned her violin before the concert.": "ضبطت كمانها قبل الحفلة الموسيقية.",
    "Basalt forms when lava cools quickly.": "玄武岩是熔岩迅速冷却时形成的。",
    "Whisk the eggs with a pinch of salt.": "Bate los huevos con una pizca de sal.",
}
PROBES = [*_TRANSLATIONS, *_TRANSLATIONS.values()]
# A translation's rescaled cosine is under the first for an English model, and over the second for a multilingual one.
_ENGLISH_ONLY = 0.3
_MULTILINGUAL = 0.55


class Calibration(NamedTuple):
    """What the probes show of a model."""

    baseline: float = 0.0  # the cosine of unrelated texts
    multilingual: float = 0.0  # from 0 to 1: how well it reads languages other than English


def calibrate(vectors: Array) -> Calibration:
    """Measure a model from its unit vectors of `PROBES`."""
    english, translated = np.split(vectors, 2)
    of_each_pair = (english @ english.T)[np.triu_indices(len(english), 1)]  # above the diagonal
    baseline = float(np.clip(of_each_pair.mean(), 0, 0.95))
    across = english @ translated.T
    # Some models put all texts of two languages further apart, so a translation is compared with the other sentences.
    unrelated = across[~np.eye(len(across), dtype=bool)].mean()
    likeness = (np.diag(across).mean() - unrelated) / max(1 - unrelated, 1e-3)
    return Calibration(baseline, float(np.clip((likeness - _ENGLISH_ONLY) / (_MULTILINGUAL - _ENGLISH_ONLY), 0, 1)))


# The vectors of a catalogue's passages

_PAUSE_AFTER_FAILURE = 30.0
_MOST_WAITS = 2
_LONGEST_WAIT = 120  # seconds
_SAME_MODEL = 0.98  # the least cosine of two vectors of the probe; hosted models vary a little from call to call
_SHORTEST_CUT = 40  # characters


class _ModelChanged(Unavailable):
    """The endpoint now gives other vectors than it did before."""


class Embeddings:
    """The vector of each passage in a catalogue, and the model that makes the missing ones.

    The catalogue's lock guards the vectors. No model is loaded or run while it is held.
    """

    def __init__(self, catalogue: Catalogue, settings: Embedding) -> None:
        self.settings = settings
        self.problem: str | None = None
        self.model: Provider | None = None
        self._catalogue = catalogue
        self._vectors = VectorCache("")
        self._baseline = 0.0
        self.multilingual = 0.0
        self._probe: Array = np.zeros(0, np.float32)  # the first probe's vector
        self._notices: list[str] = []
        self._retry_at = 0.0
        self._loading = threading.Lock()
        self._index: Index | None = None
        self._slots: Array = np.zeros(0, np.int64)  # for each passage; -1 if it has no vector

    def retry(self) -> None:
        """Forget any failure, and have the next `load` check that an endpoint's model is still the same."""
        self._retry_at = 0.0
        if self.model and self.model.may_change:
            self.model = None
        for failure in places.cache_folder(None).glob("failed-*"):
            files.discard(failure)

    def close(self) -> None:
        with self._catalogue.lock:
            self._vectors.close()

    def load(self, *, patient: bool = True) -> bool:
        """Load the model unless that is done, and tell whether it can be used.

        If `patient`, wait for a slow download.
        """
        with self._loading:
            if self._is_paused():
                return False
            if self.model is None:
                self._attempt(lambda: self._load(patient=patient), waits=patient)
        return self.model is not None

    def embed_query(self, text: str) -> Array | None:
        """Return rows that sum to a query's vector, or None if the model cannot be used."""
        if self.model is None or self._is_paused():
            return None
        model = self.model
        return self._attempt(lambda: self._embed_query(model, text))

    def take_notices(self) -> list[str]:
        """Return the warnings that have built up, and clear them, so that the user sees each once."""
        with self._catalogue.lock:
            notices = list(dict.fromkeys(self._notices))
            self._notices = []
        return notices if len(notices) <= 5 else [*notices[:5], f"{len(notices) - 5} more were cut or left out."]

    def missing(self, index: Index) -> Array:
        """Return the live passages that have no vector, after looking for new passages' vectors in the cache."""
        passages = len(index.table["passage_digest"])
        if index is not self._index:  # Another index numbers its passages anew.
            is_mostly_unused = len(self._vectors.slots) > 2 * passages + 1_000
            if is_mostly_unused:
                self._vectors.forget()
            self._index = index
            self._slots = np.zeros(0, np.int64)
        added = passages - len(self._slots)
        if added > 0:
            self._slots = np.concatenate([self._slots, np.full(added, -1)])
            self._fetch_cached(index, self._without_vector(index))
        return self._without_vector(index)

    def covers(self, index: Index) -> bool:
        """Tell whether every live passage has a vector."""
        return len(self.missing(index)) == 0

    def fill(self, seconds: float, *, report: bool = False) -> None:
        """Embed the passages that have no vector, for about `seconds` at most. With `report`, report the progress."""
        catalogue = self._catalogue
        model = self.model
        deadline = time.monotonic() + seconds
        total = 0
        while model and model is self.model and not self._is_paused() and time.monotonic() <= deadline:
            call.stop_if_cancelled()
            with catalogue.lock:
                index = catalogue.index
                missing = self.missing(index)
                total = max(total, len(missing))
                # From a random place, so that processes with one backlog share it.
                first = random.randrange(max(len(missing) - model.batch_size, 0) + 1)
                batch = self._fetch_cached(index, missing[first : first + model.batch_size])
                passages = {int(index.table["passage_digest"][at]): at for at in batch.tolist()}
                texts = [_passage_text(index, at) for at in passages.values()]
                paths = [index.table.paths[index.table["passage_note"][at]] for at in passages.values()]
            if not len(missing):
                break
            if report:
                catalogue.progress("Embedding", total - len(missing), total)
            vectors = (
                self._attempt(partial(self._embed, model, texts, paths), waits=seconds == math.inf) if texts else None
            )
            if vectors is not None:
                with catalogue.lock:
                    self._vectors.add(list(passages), vectors)
                    if index is self._index:
                        self._fetch_cached(index, batch)
        if report and total:
            with catalogue.lock:
                done = max(total - len(self.missing(catalogue.index)), 0)
            catalogue.progress("Embedding", done, done)  # This is the end, even if time ran out before the total.

    def cosines(self, vector: Array) -> Array:
        """Return each passage's similarity to a vector: about 0 if unrelated, and 1 if the same.

        Call `missing` first.
        """
        matrix = self._vectors.matrix
        if not len(matrix):
            return np.zeros(len(self._slots), np.float32)
        by_slot = self.rescaled(matrix.dot(unit(vector)))
        has_vector = self._slots >= 0
        return by_slot.take(self._slots) * has_vector

    def of_notes(self, index: Index, rows: Array) -> Array:
        """Return a unit vector for each of these live rows, from the mean of its passages' vectors."""
        first = index.table["first_passage"][rows]
        sizes = index.table["passages"][rows]
        matrix = self._vectors.matrix
        vectors = matrix.rows(self._slots[first])
        for at in np.flatnonzero(sizes > 1).tolist():
            vectors[at] = matrix.rows(self._slots[first[at] : first[at] + sizes[at]]).sum(axis=0)
        return unit(vectors)

    def rescaled(self, cosines: Array) -> Array:
        """Rescale cosines, so that this model's cosine of unrelated texts becomes 0."""
        return (cosines - np.float32(self._baseline)) / np.float32(1 - self._baseline)

    def _is_paused(self) -> bool:
        """Tell whether the model failed so lately that it is not tried again yet."""
        return time.monotonic() < self._retry_at

    def _without_vector(self, index: Index) -> Array:
        """Return the live passages that have no vector in memory."""
        absent = np.flatnonzero(self._slots < 0)
        return absent[index.live[index.table["passage_note"][absent]]]

    def _fetch_cached(self, index: Index, passages: Array) -> Array:
        """Take these passages' vectors from the cache, and return the passages that still have none."""
        digests = index.table["passage_digest"][passages].tolist()
        self._vectors.fetch(digests)
        self._slots[passages] = [self._vectors.slots.get(value, -1) for value in digests]
        return passages[self._slots[passages] < 0]

    def _load(self, *, patient: bool) -> Array:
        """Load the model, open its file of vectors, and calibrate it. Return the vectors of the probes."""
        model = load_provider(self.settings, patient=patient)
        vectors = VectorCache(f"{model.identity} {self.settings.passage_prefix}")
        vectors.delete_idle_files()
        digests = list(map(digest, PROBES))
        vectors.fetch(digests)
        known = vectors.matrix.rows([vectors.slots[digests[0]]])[0] if digests[0] in vectors.slots else None
        if model.may_change and known is not None and not _is_same_vector(known, model.embed(PROBES[:1])[0]):
            vectors.clear()
            self._notices.append("The endpoint's model has changed, so all vectors are computed again.")
        if len(vectors.slots) < len(digests):
            batches = [PROBES[at : at + model.batch_size] for at in range(0, len(PROBES), model.batch_size)]
            vectors.add(digests, unit(np.vstack([model.embed(batch) for batch in batches])))
        if self.settings.lacks_model:
            self._notices.append("Name the endpoint's model: okf config set embedding.model NAME")
        of_probes = vectors.matrix.rows([vectors.slots[one] for one in digests])
        with self._catalogue.lock:
            self._vectors.close()
            self._vectors = vectors
            self._baseline, self.multilingual = calibrate(of_probes)
            self._probe = of_probes[0]
            self._index = None
            self.model = model
        return of_probes

    def _embed_query(self, model: Provider, text: str) -> Array:
        """Embed a query, halving it while the model refuses it. Raise `Unavailable` if the model has changed."""
        while True:
            try:
                parts, probe = model.embed_query(text, PROBES[0])
                break
            except Refused:
                if len(text) <= _SHORTEST_CUT:
                    raise
                text = text[: len(text) // 2]
                self._notices.append("The query is too long for the embedding model, which read only its start.")
        if probe is not None and not _is_same_vector(self._probe, probe):
            raise self._drop_changed_model()
        return parts

    def _embed(self, model: Provider, texts: list[str], paths: list[str]) -> Array:
        """Embed a batch. If the model refuses it, embed each text alone, so that one text does not fail the others."""
        try:
            vectors = model.embed(texts)
        except Refused:
            vectors = np.vstack([self._embed_alone(model, text, path) for text, path in zip(texts, paths, strict=True)])
        if vectors.shape[1] != len(self._probe):
            raise self._drop_changed_model()
        return unit(vectors)

    def _embed_alone(self, model: Provider, text: str, path: str) -> Array:
        """Embed one text, halving it while the model refuses it. If no length works, return zeros."""
        length = len(text)
        while True:
            with suppress(Refused):
                vector = model.embed([text[:length]])
                if length < len(text):
                    self._notices.append(f"A passage of {path} is too long for the embedding model, and was cut.")
                return vector
            length //= 2
            if length < _SHORTEST_CUT:
                break
        # This raises if the endpoint now refuses everything. Otherwise zeros stand for a passage that matches nothing.
        nothing = np.zeros_like(model.embed(PROBES[:1]))
        self._notices.append(f"The embedding model refuses a passage of {path}, so only its words find it.")
        return nothing

    def _drop_changed_model(self) -> Unavailable:
        """Unload a model that has changed, and return the error to raise. The next load drops the old vectors."""
        with self._catalogue.lock:
            self.model = None
        return _ModelChanged("the endpoint's model has changed, so the vectors will be computed again")

    def _attempt(self, action: Callable[[], Array], *, waits: bool = False) -> Array | None:
        """Run an action that uses the model. If it fails, set `problem`, pause further attempts, and return None."""
        try:
            result = _retry_after_rate_limit(action) if waits else action()
        except Unavailable as error:
            self.problem = str(error)
            if not isinstance(error, _ModelChanged):
                self._retry_at = time.monotonic() + max(_PAUSE_AFTER_FAILURE, error.retry_after)
            return None
        self.problem = None
        return result


def _retry_after_rate_limit(action: Callable[[], Array]) -> Array:
    """Run an action. If the endpoint asks for a short wait, wait and try again, a few times at most."""
    for _ in range(_MOST_WAITS):
        try:
            return action()
        except Unavailable as error:
            if not 0 < error.retry_after <= _LONGEST_WAIT:
                raise
            time.sleep(error.retry_after)
    return action()


def _is_same_vector(known: Array, fresh: Array) -> bool:
    """Tell whether a fresh vector of the probe is near enough to the known one to be from the same model."""
    return known.shape == fresh.shape and float(known @ unit(fresh)) >= _SAME_MODEL


def _passage_text(index: Index, passage: int) -> str:
    """Return the text to embed for a passage of the index."""
    row = int(index.table["passage_note"][passage])
    stored = index.stored(row)
    place_in_note = passage - index.table["first_passage"][row]
    return embedding_text(stored.note, searchable_body(stored.note), stored.passages[place_in_note])


_loaded: dict[Embedding, Provider] = {}  # the last one


def load_provider(settings: Embedding, *, patient: bool = True) -> Provider:
    """Return the provider for some settings. One local model serves every vault of the process.

    A search is not `patient`: it does not wait long for a model hub that is down.
    """
    if settings.provider == "openai":
        from okf.search.remote import Endpoint

        return Endpoint(settings)
    if not providers.is_installed():
        raise Unavailable("the `semantic` extra is not installed")
    from okf.search.onnx import Onnx

    model = _loaded.get(settings) or Onnx(settings, patient=patient)
    _loaded.clear()
    _loaded[settings] = model
    return model
