"""What an embedding provider does, and which one the user's config means."""

from functools import lru_cache
from importlib.util import find_spec
from typing import Protocol

import numpy as np

from okf import config
from okf.config import Embedding
from okf.errors import OkfError
from okf.search.table import Array


class Unavailable(OkfError):
    """The model could not be loaded or asked."""


class Provider(Protocol):
    identity: str  # differs whenever the vectors would
    batch_size: int

    def embed(self, texts: list[str]) -> Array:
        """A row for each passage."""

    def embed_query(self, text: str) -> Array:
        """Rows that sum to the query's vector: one for each word and one for the rest, or a single row."""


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


@lru_cache(maxsize=2)
def load(settings: Embedding) -> Provider:
    """One provider serves every vault of the process."""
    if settings.provider == "openai":
        from okf.search.semantic.endpoint import Endpoint

        return Endpoint(settings)
    if not is_installed():
        raise Unavailable("the `semantic` extra is not installed")
    from okf.search.semantic.onnx import Onnx

    return Onnx(settings)


def unit(vectors: Array) -> Array:
    scaled: Array = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    return scaled.astype(np.float32)
