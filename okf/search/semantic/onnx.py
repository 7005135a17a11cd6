"""A local ONNX model."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from okf import call
from okf.search.index.table import Array
from okf.search.semantic import model_files, native
from okf.search.semantic.base import Unavailable
from okf.store.config import Embedding

_THREADS = min(os.cpu_count() or 1, 4)  # Each takes whole passages, which scales better than dividing one.


class Onnx:
    batch_size = 16 * _THREADS
    may_change = False

    def __init__(self, settings: Embedding, *, patient: bool) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # onnxruntime reports to its makers by default.
        self._settings = settings
        try:
            found = model_files.locate(settings, patient=patient)
            self._max_tokens = found.max_tokens()
            self._pooling = settings.pooling or found.pooling()
            with native.running():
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
        with native.running():
            sizes = [len(self._tokenizer.encode(word, add_special_tokens=False, padding=None)) for word in words]
        fitting = max(int(np.searchsorted(np.cumsum(sizes), self._max_tokens - 2, "right")), 1)
        sizes = sizes[:fitting]
        tokens = self._tokens(self._settings.query_prefix + " ".join(words[:fitting]))
        # The model adds a token at each end. After a prefix, tokens cannot be matched to words.
        if sum(sizes) + 2 != len(tokens) or not all(sizes):
            return tokens.sum(axis=0, keepdims=True)  # type: ignore[no-any-return]
        word_starts = np.cumsum(sizes) - sizes
        return np.vstack([np.add.reduceat(tokens[1:-1], word_starts), tokens[0] + tokens[-1]])

    @native.running()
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
