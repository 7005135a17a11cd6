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

# Keeping background threads out of native code while the program exits
#
# Python ends a daemon thread when it next asks for the interpreter. If C++ or Rust frames are on its stack, as inside
# onnxruntime or the tokenizer, that aborts the process.

_MOST_SECONDS = 10  # One passage takes milliseconds, and loading a model a second or two.

_native_calls_changed = threading.Condition()
_native_calls = 0
_exiting_thread: threading.Thread | None = None


@contextmanager
def native_call() -> Iterator[None]:
    """Count a block as native code that the exit must wait for. Raise `Cancelled` if the program is already exiting."""
    global _native_calls
    with _native_calls_changed:
        if _exiting_thread not in (None, threading.current_thread()):
            raise call.Cancelled
        _native_calls += 1
    try:
        yield
    finally:
        with _native_calls_changed:
            _native_calls -= 1
            _native_calls_changed.notify_all()


@atexit.register
def _wait_for_threads() -> None:
    """Wait at exit until no thread is in native code, and let no other thread enter it."""
    global _exiting_thread
    with _native_calls_changed:
        _exiting_thread = threading.current_thread()
        _native_calls_changed.wait_for(lambda: _native_calls == 0, _MOST_SECONDS)


# Finding a model's files, in a folder or on Hugging Face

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
    """The folder of a model, and its ONNX file."""

    folder: Path
    model: Path

    @property
    def tokenizer(self) -> Path:
        return self.folder / _TOKENIZER

    def max_tokens(self) -> int:
        """Return the number of tokens that the model reads: the least that its files state."""
        stated = [self._json(name).get(key) for name, key in _LENGTHS.items()]
        lengths = [length for length in stated if isinstance(length, int) and length > 2]
        return min(*lengths, _MOST_TOKENS) if lengths else _USUAL_TOKENS

    def pooling(self) -> str:
        """Return how the model's token vectors become one vector: `cls`, `last` or `mean`."""
        stated = self._json(_POOLING)
        if stated.get("pooling_mode_cls_token") or stated.get("pooling_mode") == "cls":
            return "cls"
        if stated.get("pooling_mode_lasttoken") or stated.get("pooling_mode") == "lasttoken":
            return "last"
        return "mean"

    def _json(self, name: str) -> dict[str, Any]:
        """Read one of the model's JSON files. A missing one counts as empty."""
        with suppress(FileNotFoundError):
            return meta.mapping(json.loads((self.folder / name).read_bytes()))
        return {}


def locate_model(settings: Embedding, *, patient: bool) -> ModelFiles:
    """Find a model's files in a folder or in Hugging Face's cache, or else download them.

    A relative folder is beside the user's config, never in the project. Unless `patient`, a slow download is an error.
    """
    names = (settings.file,) if settings.file else _MODELS
    folder = places.config_file().parent / os.path.expanduser(settings.model)
    if folder.is_dir() or os.path.isabs(settings.model) or settings.model.startswith(("~", ".")):
        present = [folder / name for name in names if (folder / name).is_file()]
        if not present:
            raise FileNotFoundError(f"{folder} has no {' or '.join(names)}")
        return ModelFiles(folder, present[0])
    return _find_cached(settings, names) or _fetch(settings, names, patient=patient)


def _find_cached(settings: Embedding, names: tuple[str, ...]) -> ModelFiles | None:
    """Return a model's files from Hugging Face's cache, or None. `names` are the ONNX files to try, in order."""
    from huggingface_hub import try_to_load_from_cache

    def path(name: str) -> Path | None:
        found = try_to_load_from_cache(settings.model, name, revision=settings.revision or None)
        return Path(found) if isinstance(found, str) else None

    tokenizer = path(_TOKENIZER)
    model = next(filter(None, map(path, names)), None)
    return ModelFiles(tokenizer.parent, model) if tokenizer and model else None


def _fetch(settings: Embedding, names: tuple[str, ...], *, patient: bool) -> ModelFiles:
    """Download a model, unless that failed a moment ago. A failure is recorded for other processes to see."""
    failure = places.cache_folder(None) / f"failed-{settings.model.replace('/', '--')}"
    if failure.is_file() and time.time() - failure.stat().st_mtime < _PAUSE_AFTER_FAILURE:
        raise ConnectionError("its download failed a moment ago; `okf reindex` tries again")
    try:
        _require_hub(settings, 20 if patient else 1.5)
        _log.warning("Fetching the model %s from Hugging Face, once. OKF_SEMANTIC=0 turns this off.", settings.model)
        return _run_with_timeout(
            None if patient else _DOWNLOAD_SECONDS, lambda: _download(settings, names), "its download is slow"
        )
    except Exception:
        with suppress(OSError):
            failure.parent.mkdir(parents=True, exist_ok=True)
            failure.touch()
        raise


def _require_hub(settings: Embedding, seconds: float) -> None:
    """Raise an error unless the model hub answers within `seconds`.

    A download would keep trying for half a minute, and a name lookup has no time limit.
    """
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    url = hf_hub_url(settings.model, _TOKENIZER, revision=settings.revision or None)
    _run_with_timeout(
        seconds, lambda: get_hf_file_metadata(url, timeout=seconds), f"the model hub did not answer in {seconds:g} s"
    )


def _run_with_timeout(seconds: float | None, action: Callable[[], T], message: str) -> T:
    """Run an action in a thread, and raise ConnectionError with `message` after `seconds`. The action then goes on."""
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
        raise ConnectionError(f"{message}; `okf reindex` waits longer") from None


def _download(settings: Embedding, names: tuple[str, ...]) -> ModelFiles:
    """Download a model's files. The tokenizer comes last, so that the cache shows a model only once it is complete."""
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


# Running a model

_THREADS = min(os.cpu_count() or 1, 4)  # Each takes whole passages, which scales better than dividing one.


class Onnx:
    """A `Provider` that runs a local ONNX model on the processor."""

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
        """Return the vector of one passage."""
        vector: Array = self._token_vectors(self._settings.passage_prefix + text).mean(axis=0)
        return vector

    def embed_query(self, text: str, probe: str) -> tuple[Array, Array | None]:
        return self._vectors_by_word(text), None

    def _vectors_by_word(self, text: str) -> Array:
        """Return rows that sum to a query's vector: one for each word that fits, and one for the model's own tokens.

        If tokens cannot be matched to words, return a single row.
        """
        words = text.split()
        with native_call():
            sizes = [len(self._tokenizer.encode(word, add_special_tokens=False, padding=None)) for word in words]
        fitting = max(int(np.searchsorted(np.cumsum(sizes), self._max_tokens - 2, "right")), 1)
        sizes = sizes[:fitting]
        tokens = self._token_vectors(self._settings.query_prefix + " ".join(words[:fitting]))
        # The model adds a token at each end. After a prefix, tokens cannot be matched to words.
        if sum(sizes) + 2 != len(tokens) or not all(sizes):
            return tokens.sum(axis=0, keepdims=True)  # type: ignore[no-any-return]
        word_starts = np.cumsum(sizes) - sizes
        return np.vstack([np.add.reduceat(tokens[1:-1], word_starts), tokens[0] + tokens[-1]])

    @native_call()
    def _token_vectors(self, text: str) -> Array:
        """Run the model, and return a row for each token that counts towards the text's vector."""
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
    """Return the first line of an error's message, shortened and without its full stop."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
