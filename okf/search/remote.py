"""Get embeddings from an OpenAI-compatible endpoint."""

import json
import time

import numpy as np

from okf.debug import suppress
from okf.search.providers import Refused, Unavailable
from okf.search.table import Array
from okf.store.config import Embedding
from okf.store.endpoint import Connection, Fault

_PAUSES = (0.25, 1.0)  # before the second and third attempts, unless the endpoint asks for longer
_LONGEST_WAIT = 5  # seconds; after a longer one the caller comes back, and searches go on by keyword meanwhile


class Endpoint:
    """A `Provider` that asks a server. The server may change its model under the same name."""

    may_change = True

    def __init__(self, settings: Embedding) -> None:
        self._settings = settings
        self._connection = Connection(settings, "/embeddings", "embedding")
        self.identity = f"{self._connection.url} {settings.model}"
        self.batch_size = settings.batch_size

    def embed(self, texts: list[str]) -> Array:
        return self._request([self._settings.passage_prefix + text for text in texts], _PAUSES)

    def embed_query(self, text: str, probe: str) -> tuple[Array, Array | None]:
        texts = [self._settings.query_prefix + text, self._settings.passage_prefix + probe]
        batches = [texts] if self.batch_size > 1 else [texts[:1], texts[1:]]
        vectors = np.vstack([self._request(batch, _PAUSES[:1]) for batch in batches])
        return vectors[:1], vectors[1]

    def _request(self, texts: list[str], pauses: tuple[float, ...]) -> Array:
        """Ask for the vectors of some texts. After a temporary failure, try once more for each of `pauses`."""
        try:
            return _parse_vectors(self._connection.post({"input": texts}), len(texts))
        except Fault as fault:
            if not pauses or not fault.may_pass or fault.retry_after > _LONGEST_WAIT:
                kind = Refused if fault.is_of_input else Unavailable
                cause = f"the endpoint at {self._connection.host} failed: {fault}"
                raise kind(cause, retry_after=fault.retry_after) from None
            time.sleep(max(pauses[0], fault.retry_after))
        return self._request(texts, pauses[1:])


def _parse_vectors(reply: bytes, count: int) -> Array:
    """Read `count` vectors from the endpoint's reply, or raise `Fault`."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        items = sorted(json.loads(reply)["data"], key=lambda item: item.get("index", 0))
        vectors = np.array([item["embedding"] for item in items], np.float32)
        if vectors.ndim == 2 and len(vectors) == count and vectors.size and np.isfinite(vectors).all():
            return vectors
    raise Fault("its reply is not a list of embeddings")
