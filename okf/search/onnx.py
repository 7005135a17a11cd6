"""Fetch a local embedding model, and run it."""

import atexit
import json
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from okf import call
from okf.debug import suppress
from okf.format import meta
from okf.search.providers import Unavailable
from okf.search.table import Array
from okf.store import places
from okf.store.config import DEFAULT_MODEL, Embedding

# Keeps background threads out of native code while the program exits.
#
# Python ends a daemon thread when it next asks for the interpreter. If C++ or Rust frames are on its stack, as inside
# onnxruntime or the tokenizer, that aborts the process.

_MOST_SECONDS = 10  # One passage takes milliseconds, and loading a model a second or two.

_changed = threading.Condition()
_inside = 0
_exiting_thread: threading.Thread | None = None


@contextmanager
def native_call() -> Iterator[None]:
    global _inside
    with _changed:
        if _exiting_thread not in (None, threading.current_thread()):
            raise call.Cancelled
        _inside += 1
    try:
        yield
    finally:
        with _changed:
            _inside -= 1
            _changed.notify_all()


@atexit.register
def _wait_for_threads() -> None:
    global _exiting_thread
    with _changed:
        _exiting_thread = threading.current_thread()
        _changed.wait_for(lambda: _inside == 0, _MOST_SECONDS)


# An ONNX model's files, from a folder or fetched once from Hugging Face, and what they say of the model.

T = TypeVar("T")

_log = logging.getLogger("okf")

_MODELS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
# Where a model may state its length. The first is what it was trained for, and the others what it can take.
_LENGTHS = {
    "sentence_bert_config.json": "max_seq_length",
    "tokenizer_config.json": "model_max_length",
    "config.json": "max_position_embeddings",
}
_WEIGHTS_SUFFIXES = ("_data", ".data")  # of a large model's second file
_USUAL_TOKENS = 256
_MOST_TOKENS = 1_024  # No passage has more.
_DOWNLOAD_SECONDS = 8
_PAUSE_AFTER_FAILURE = 300  # seconds; without it, every command would wait for an absent network


class ModelFiles(NamedTuple):
    folder: Path
    model: Path

    @property
    def tokenizer(self) -> Path:
        return self.folder / _TOKENIZER

    def max_tokens(self) -> int:
        stated = [self._json(name).get(key) for name, key in _LENGTHS.items()]
        lengths = [length for length in stated if isinstance(length, int) and length > 2]
        return min(*lengths, _MOST_TOKENS) if lengths else _USUAL_TOKENS

    def pooling(self) -> str:
        stated = self._json(_POOLING)
        if stated.get("pooling_mode_cls_token") or stated.get("pooling_mode") == "cls":
            return "cls"
        if stated.get("pooling_mode_lasttoken") or stated.get("pooling_mode") == "lasttoken":
            return "last"
        return "mean"

    def _json(self, name: str) -> dict[str, Any]:
        with suppress(FileNotFoundError):
            return meta.mapping(json.loads((self.folder / name).read_bytes()))
        return {}


def locate_model(settings: Embedding, *, patient: bool) -> ModelFiles:
    """A relative folder is beside the config, never in the project. A search is not `patient` with the hub."""
    names = (settings.file,) if settings.file else _MODELS
    folder = places.config_file().parent / os.path.expanduser(settings.model)
    if folder.is_dir() or os.path.isabs(settings.model) or settings.model.startswith(("~", ".")):
        present = [folder / name for name in names if (folder / name).is_file()]
        if not present:
            raise FileNotFoundError(f"{folder} has no {' or '.join(names)}")
        return ModelFiles(folder, present[0])
    return _cached(settings, names) or _fetch(settings, names, patient=patient)


def _cached(settings: Embedding, names: tuple[str, ...]) -> ModelFiles | None:
    from huggingface_hub import try_to_load_from_cache

    def path(name: str) -> Path | None:
        found = try_to_load_from_cache(settings.model, name, revision=settings.revision or None)
        return Path(found) if isinstance(found, str) else None

    tokenizer = path(_TOKENIZER)
    model = next(filter(None, map(path, names)), None)
    return ModelFiles(tokenizer.parent, model) if tokenizer and model else None


def _fetch(settings: Embedding, names: tuple[str, ...], *, patient: bool) -> ModelFiles:
    failure = places.cache_folder(None) / f"failed-{settings.model.replace('/', '--')}"
    if failure.is_file() and time.time() - failure.stat().st_mtime < _PAUSE_AFTER_FAILURE:
        raise ConnectionError("its download failed a moment ago; `okf reindex` tries again")
    try:
        _require_hub(settings, 20 if patient else 1.5)
        _log.warning("Fetching the model %s from Hugging Face, once. OKF_SEMANTIC=0 turns this off.", settings.model)
        return _within(
            None if patient else _DOWNLOAD_SECONDS, lambda: _download(settings, names), "its download is slow"
        )
    except Exception:
        with suppress(OSError):
            failure.parent.mkdir(parents=True, exist_ok=True)
            failure.touch()
        raise


def _require_hub(settings: Embedding, seconds: float) -> None:
    """A download tries again for half a minute, and a name lookup has no time limit. So one question comes first."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(settings.model, _TOKENIZER, revision=settings.revision or None)
    _within(
        seconds, lambda: get_hf_file_metadata(url, timeout=seconds), f"the model hub did not answer in {seconds:g} s"
    )


def _within(seconds: float | None, action: Callable[[], T], complaint: str) -> T:
    """After that time the action goes on in its thread, for as long as the process does."""
    answer: Future[T] = Future()

    def run() -> None:
        try:
            answer.set_result(action())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        return answer.result(seconds)
    except TimeoutError:
        raise ConnectionError(f"{complaint}; `okf reindex` waits longer") from None


def _download(settings: Embedding, names: tuple[str, ...]) -> ModelFiles:
    """The tokenizer comes last, so that a model is only found in the cache once all of it is there."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    def fetch(name: str) -> str | None:
        with suppress(RemoteEntryNotFoundError):
            return hf_hub_download(settings.model, name, revision=settings.revision or None)
        return None

    name = next((name for name in names if fetch(name)), None)
    if not name:
        raise FileNotFoundError(f"it has no {' or '.join(names)}")
    if settings.model != DEFAULT_MODEL:  # That one needs none of these.
        for optional in (*(name + suffix for suffix in _WEIGHTS_SUFFIXES), _POOLING, *_LENGTHS):
            fetch(optional)
    folder = Path(hf_hub_download(settings.model, _TOKENIZER, revision=settings.revision or None)).parent
    return ModelFiles(folder, folder / name)


# A local ONNX model.

_THREADS = min(os.cpu_count() or 1, 4)  # Each takes whole passages, which scales better than dividing one.


class Onnx:
    batch_size = 16 * _THREADS
    may_change = False

    def __init__(self, settings: Embedding, *, patient: bool) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # onnxruntime reports to its makers by default.
        self._settings = settings
        try:
            found = locate_model(settings, patient=patient)
            self._max_tokens = found.max_tokens()
            self._pooling = settings.pooling or found.pooling()
            with native_call():
                import onnxruntime
                from tokenizers import Tokenizer, Truncation

                onnxruntime.disable_telemetry_events()
                options = onnxruntime.SessionOptions()
                options.log_severity_level = 4
                options.intra_op_num_threads = 1
                providers = ["CPUExecutionProvider"]
                self._session = onnxruntime.InferenceSession(str(found.model), options, providers=providers)
                self._tokenizer = Tokenizer.from_file(found.tokenizer).compile()
        except Exception as error:  # The three libraries share no base class.
            raise Unavailable(f"{settings.model} cannot be loaded: {_first_line(error)}") from error
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="okf-embedding")
        self._truncation = Truncation(self._max_tokens)
        self._inputs = [item.name for item in self._session.get_inputs()]
        info = found.model.stat()
        self.identity = f"{found.model.resolve()} {info.st_size} {info.st_mtime_ns} {self._pooling} {self._max_tokens}"

    def embed(self, texts: list[str]) -> Array:
        # One at a time: a quantised model scales by the batch, and a vector must depend on its text alone.
        if len(texts) == 1:
            return self._vector(texts[0])[None]
        try:
            vectors = self._threads.map(self._vector, texts)
        except RuntimeError:  # The program is exiting.
            raise call.Cancelled from None
        return np.array(list(vectors))

    def _vector(self, text: str) -> Array:
        vector: Array = self._tokens(self._settings.passage_prefix + text).mean(axis=0)
        return vector

    def embed_query(self, text: str, probe: str) -> tuple[Array, Array | None]:
        return self._by_word(text), None

    def _by_word(self, text: str) -> Array:
        words = text.split()
        with native_call():
            sizes = [len(self._tokenizer.encode(word, add_special_tokens=False, padding=None)) for word in words]
        fitting = max(int(np.searchsorted(np.cumsum(sizes), self._max_tokens - 2, "right")), 1)
        sizes = sizes[:fitting]
        tokens = self._tokens(self._settings.query_prefix + " ".join(words[:fitting]))
        # The model adds a token at each end. After a prefix, tokens cannot be matched to words.
        if sum(sizes) + 2 != len(tokens) or not all(sizes):
            return tokens.sum(axis=0, keepdims=True)  # type: ignore[no-any-return]
        word_starts = np.cumsum(sizes) - sizes
        return np.vstack([np.add.reduceat(tokens[1:-1], word_starts), tokens[0] + tokens[-1]])

    @native_call()
    def _tokens(self, text: str) -> Array:
        """A row for each token that counts towards the text's vector."""
        try:
            ids = np.array([self._tokenizer.encode(text, padding=None, truncation=self._truncation).ids], np.int64)
            feed = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
                "position_ids": np.arange(ids.size, dtype=np.int64)[None],
            }
            first_output = self._session.run(None, {name: feed[name] for name in self._inputs})[0]
            output: Array = np.atleast_2d(first_output[0])  # A model that pools by itself gives a single vector.
        except Exception as error:
            raise Unavailable(f"{self._settings.model} failed: {_first_line(error)}") from error
        return {"cls": output[:1], "last": output[-1:], "mean": output}[self._pooling]


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
