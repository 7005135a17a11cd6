"""Whether adopted documents answer questions: `python -m benchmarks.documents FOLDER`.

FOLDER holds the unpacked source packages that `data/documents.json` names. The questions there are model-written,
each with the words by which its answering section is known.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import okf
from benchmarks.recall import SMALL_TALK
from okf.format import project_documents

TASKS = json.loads((Path(__file__).parent / "data/documents.json").read_text("utf-8"))
INSTRUCTIONS = """rename that variable to total|why is CI red?|fix the typo in the docstring|
    add a test for this function|make the diff smaller|
    add logging to the payment handler|write a function that parses the config file|
    update the README|bump the version|refactor this into smaller functions|remove the unused import|add type hints|
    use a dataclass here instead|open a pull request with a good description|split this module in two|
    handle the None case|move the helper to utils|make it a keyword argument|print the result|
    raise an error if it is empty"""
ROUTINE = [text.strip() for text in f"{SMALL_TALK}|{INSTRUCTIONS}".split("|")]


def answers(project: Path, hit: okf.Hit, words: list[str]) -> bool:
    sections = project_documents.read(hit.key, (project / hit.key).read_bytes()).sections
    section = [one for one in sections if one.line <= (hit.line or 0)][-1]
    return any(word in " ".join(section.text.split()) for word in words)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        top = Path(name)
        os.environ.update({f"OKF_{kind}": str(top / kind) for kind in ("STATE_DIR", "CACHE_DIR", "CONFIG")})
        for package, questions in TASKS.items():
            project = shutil.copytree(Path(sys.argv[1], package), top / package)
            vault = okf.Vault(project)
            count = sum(len(one.files) for one in vault.adopt() if not one.glob.startswith("!"))
            print(f"{package}: {count} documents")
            for mode in ("keyword", "hybrid"):
                missed = [
                    question
                    for question, words in questions.items()
                    if not any(answers(project, hit, words) for hit in vault.search(question, limit=3, mode=mode))
                ]
                print(
                    f"  {mode}: {len(questions) - len(missed)} of {len(questions)} in the top three",
                    *missed,
                    sep="\n    ",
                )
            recalled = {question: vault.recall(question) for question in questions}
            right = sum(answers(project, hits[0], questions[question]) for question, hits in recalled.items() if hits)
            print(f"  recall speaks on {sum(map(bool, recalled.values()))} questions, rightly on {right}")
            print(f"  and on {sum(bool(vault.recall(text)) for text in ROUTINE)} of {len(ROUTINE)} routine prompts")


if __name__ == "__main__":
    main()
