"""Give each passage in the vault at OKF_ROOT a vector: `real`, or `random` to skip the cost of embedding.

Prints the number of passages and the seconds taken. It reaches inside okf for that.
"""

import sys
import time
from argparse import ArgumentParser

import numpy as np

from okf import Vault
from okf.search.providers import unit


def fill(*, real: bool) -> tuple[int, float]:
    engine = Vault()._router.default().search.engine()
    with engine.snapshot() as snapshot:
        index = snapshot.index
    embeddings = engine.embeddings
    if not embeddings:
        sys.exit("No embedding model: install the `semantic` extra")
    if not embeddings.load():
        sys.exit(f"No embedding model: {embeddings.problem}")
    digests = np.unique(index.table["passage_digest"][embeddings.missing(index)]).tolist()
    started = time.perf_counter()
    if real:
        embeddings.fill(float("inf"))
    else:
        shape = len(digests), embeddings._vectors.matrix.dimensions
        vectors = np.random.default_rng(0).standard_normal(shape, np.float32)
        embeddings._vectors.add(digests, unit(vectors))
    return len(digests), time.perf_counter() - started


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["real", "random"])
    print(*fill(real=parser.parse_args().kind == "real"))
