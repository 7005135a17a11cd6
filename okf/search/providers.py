"""Choose an embedding provider, and call one that is an endpoint."""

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
    identity: str  # differs whenever the vectors would
    batch_size: int
    may_change: bool  # whether other vectors may come under the same identity

    def embed(self, texts: list[str]) -> Array:
        """A row for each passage."""

    def embed_query(self, text: str, probe: str) -> tuple[Array, Array | None]:
        """Rows that sum to the query's vector: one for each of its first words and one for the rest, or a single row.

        A provider that `may_change` also gives the vector of the passage `probe`.
        """


def chosen() -> Embedding | None:
    """The settings in force; None if semantic search is off, or was never installed or asked for."""
    if config.semantic_is_off():
        return None
    settings = config.load().embedding
    if settings.provider == "off" or (settings == Embedding() and not is_installed()):
        return None
    return settings


def is_installed() -> bool:
    return all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub")))


def unit(vectors: Array) -> Array:
    """Scaled to length 1. A vector of zeros stays as it is."""
    scaled: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    return scaled.astype(np.float32)
