"""Define what an embedding provider does, and read which one the user has chosen."""

from importlib.util import find_spec
from typing import Protocol

import numpy as np

from okf.errors import OkfError
from okf.search.table import Array
from okf.store import config
from okf.store.config import Embedding


class Unavailable(OkfError):
    """The model could not be loaded or asked."""

    def __init__(self, message: str, *, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after  # seconds


class Refused(Unavailable):
    """The provider works, but will not take these texts."""


class Provider(Protocol):
    """An embedding model: `Onnx` runs one locally, and `Endpoint` asks a server."""

    identity: str  # differs whenever the vectors would
    batch_size: int
    may_change: bool  # whether other vectors may come under the same identity

    def embed(self, texts: list[str]) -> Array:
        """Return a vector for each passage, as the rows of an array."""

    def embed_query(self, text: str, probe: str) -> tuple[Array, Array | None]:
        """Return rows that sum to the query's vector, and the vector of the passage `probe` or None.

        There is a row for each of the query's first words and one for the rest, or else a single row. Only a provider
        that `may_change` embeds the probe, by which a change of model is noticed.
        """


def chosen() -> Embedding | None:
    """Return the embedding settings, or None if semantic search is off, or is neither installed nor configured."""
    if config.semantic_is_off():
        return None
    settings = config.load().embedding
    if settings.provider == "off" or (settings == Embedding() and not is_installed()):
        return None
    return settings


def is_installed() -> bool:
    """Tell whether the libraries for a local model are installed."""
    return all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub")))


def unit(vectors: Array) -> Array:
    """Scale vectors to length 1. A vector of zeros stays as it is."""
    scaled: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    return scaled.astype(np.float32)
