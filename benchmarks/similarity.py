"""Precision and recall of the similarity thresholds, on model-labelled pairs: python -m benchmarks.similarity"""

import json
import os
import tempfile
from pathlib import Path

import okf
from okf.search.similarity import Similarity
from okf.search.snapshot import Snapshot

PAIRS = json.loads((Path(__file__).parent / "data" / "pairs.json").read_text(encoding="utf-8"))
WANTED = {"duplicate": {"duplicate", "contradiction"}, "related": {"duplicate", "contradiction", "related"}}


def print_rows(name: str, snapshot: Snapshot) -> None:
    similarity = Similarity(snapshot.index, snapshot.embeddings)
    index = snapshot.index
    values = [
        similarity.between(index.row(f"default/{number}a.md"), index.row(f"default/{number}b.md"))
        for number in range(len(PAIRS))
    ]
    for use, labels in WANTED.items():
        relevant = {number for number, pair in enumerate(PAIRS) if pair["label"] in labels}
        for shift in (-0.1, -0.05, 0, 0.05, 0.1):
            threshold = getattr(similarity, use) + shift
            flagged = {number for number, value in enumerate(values) if value >= threshold}
            precision = len(flagged & relevant) / len(flagged)
            recall = len(flagged & relevant) / len(relevant)
            mark = " (used)" if shift == 0 else ""
            print(f"| {name} | {use} | {threshold:.2f}{mark} | {precision:.2f} | {recall:.2f} |")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(
            OKF_STATE_DIR=f"{folder}/state",
            OKF_CACHE_DIR=f"{folder}/cache",
            OKF_CONFIG=f"{folder}/c",
            OKF_DATA_DIR=f"{folder}/data",
        )
        vault = okf.Vault(f"{folder}/project")
        for number, pair in enumerate(PAIRS):
            for side in "ab":
                vault.put(f"{number}{side}", pair[side])
        engine = vault._router.default().search.engine()
        print("| Compared by | For | Threshold | Precision | Recall |\n|---|---|---|---|---|")
        with engine.snapshot() as snapshot:
            print_rows("words", snapshot)
        with engine.snapshot(vectors="all") as snapshot:
            if snapshot.embeddings:
                print_rows("words and vectors", snapshot)


if __name__ == "__main__":
    main()
