"""Anchor a memory to every function of a published release, move to a later one, and judge the marks.

The judges share nothing with okf: Python's own `ast`, and acorn for JavaScript. It needs npm, and fetches the releases.
With the argument `writes`, it only times what inferring anchors adds to a write.
"""

import ast
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import okf

Functions = dict[tuple[str, str], list[str]]  # by file and name, the syntax tree of each definition

PYTHON = [("httpx", "0.24.1", "0.27.2"), ("click", "8.1.3", "8.2.1"), ("rich", "13.0.0", "14.0.0")]
JAVASCRIPT = [("commander", "10.0.1", "13.1.0")]
TIMED = 1_000  # memories
OKF = [sys.executable, "-m", "okf"]


def run(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def fetch_python(name: str, version: str, folder: Path) -> Path:
    run("uv", "pip", "install", "--quiet", "--no-deps", "--target", folder / version, f"{name}=={version}")
    return folder / version / name


def fetch_javascript(name: str, version: str, folder: Path) -> Path:
    run("npm", "install", "--silent", "--ignore-scripts", "--prefix", folder / version, f"{name}@{version}", "acorn@8")
    return folder / version / "node_modules" / name / "lib"


def python_functions(source: Path) -> Functions:
    found: Functions = {}
    for path in sorted(source.rglob("*.py")):
        tree = ast.parse(path.read_bytes())
        for node in ast.walk(tree):
            has_docstring = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
            if has_docstring and ast.get_docstring(node) is not None:
                del node.body[0]
        _WithoutAnnotations().visit(tree)
        for name, node in _definitions(tree, ""):
            found.setdefault((path.relative_to(source).as_posix(), name), []).append(ast.dump(node))
    return {place: sorted(trees) for place, trees in found.items()}


class _WithoutAnnotations(ast.NodeTransformer):
    """Takes the types out of a tree, since a change to those alone should mark nothing."""

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.AnnAssign):
            node = ast.Assign([node.target], node.value) if node.value else ast.Expr(node.target)
        elif isinstance(node, ast.arg):
            node.annotation = None
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            node.returns = None
        return self.generic_visit(node)


def _definitions(node: ast.AST, scope: str) -> Iterator[tuple[str, ast.AST]]:
    for child in ast.iter_child_nodes(node):
        is_function = isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef)
        if is_function:
            yield scope + child.name, child
        is_scope = is_function or isinstance(child, ast.ClassDef)
        yield from _definitions(child, f"{scope}{child.name}." if is_scope else scope)


def javascript_functions(source: Path) -> Functions:
    acorn = source.parent.parent / "acorn"
    files = sorted(path.relative_to(source).as_posix() for path in source.rglob("*.js"))
    found = json.loads(run("node", Path(__file__).with_name("functions.js"), acorn, *files, cwd=source))
    return {(file, name): trees for file, functions in found.items() for name, trees in functions.items()}


def has_changed(place: tuple[str, str], old: Functions, new: Functions) -> bool:
    """A function that moved to another file, and is the same there, has not."""
    if place in new:
        return new[place] != old[place]
    return not any(name == place[1] and trees == old[place] for (_, name), trees in new.items())


def commit(project: Path, source: Path | None) -> None:
    if source:
        shutil.rmtree(project / "src", ignore_errors=True)
        shutil.copytree(source, project / "src", ignore=shutil.ignore_patterns("__pycache__"))
    run("git", "init", "-q", cwd=project)
    run("git", "add", "-A", cwd=project)
    settings = ("-c", "user.name=okf", "-c", "user.email=okf@example.com", "-c", "gc.auto=0")
    run("git", *settings, "commit", "-qm", "Release", cwd=project)


def anchored(project: Path, old: Path, new: Path, anchors: list[str | None]) -> okf.Vault:
    """A project that went from the old release to the new, with a memory for each anchor in the old."""
    project.mkdir()
    commit(project, old)
    vault = okf.Vault(project)
    texts = (f"Fact {number} on topic{number % 50} of the package." for number in range(len(anchors)))
    records = enumerate(zip(texts, anchors, strict=True))
    vault.put_many({"key": f"m{number:05}", "content": text, "about": about} for number, (text, about) in records)
    commit(project, new)
    return vault


def judge(folder: Path, old: Path, new: Path, functions: Callable[[Path], Functions]) -> str:
    before, after = functions(old), functions(new)
    truth = [has_changed(place, before, after) for place in before]
    vault = anchored(folder / "project", old, new, [f"src/{file}#{name}" for file, name in before])
    marked = {int(finding.key[1:]) for finding in vault.drift()}
    right = sum(truth[number] for number in marked)
    return f"{len(truth)} | {sum(truth)} | {len(marked)} | {right / len(marked):.3f} / {right / sum(truth):.3f}"


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def time_commands(folder: Path, old: Path, new: Path) -> None:
    places = list(python_functions(old)) * 2
    vault = anchored(folder / "timed", old, new, [f"src/{file}#{name}" for file, name in places[:TIMED]])
    plain = anchored(folder / "plain", old, new, [None] * TIMED)
    vault.reindex()
    time.sleep(2)  # Until then, no fact about a file that has just changed is remembered.

    def command(project: Path, *arguments: str) -> float:
        return seconds(lambda: run(*OKF, "--root", project, *arguments))

    for cached in Path(os.environ["OKF_CACHE_DIR"]).rglob("symbols-*"):
        shutil.rmtree(cached)
    for cached in Path(os.environ["OKF_CACHE_DIR"]).rglob("verdicts-*"):
        shutil.rmtree(cached)
    first = command(vault.root, "drift")
    rounds = [(command(vault.root, "drift"), command(vault.root, "validate")) for _ in range(5)]
    again, validate = map(median, zip(*rounds, strict=True))
    print(f"\n{TIMED:,} anchored memories, {len(vault.drift())} of them drifted:")
    print(f"okf drift ÷ okf validate ({validate:.2f} s): {again / validate:.2f}; first run {first / validate:.2f}")
    queries = [f"topic{number % 50}" for number in range(400)]
    rounds = [(command(vault.root, "search", query), command(plain.root, "search", query)) for query in queries[:20]]
    print(f"okf search, with anchors ÷ without: {median(one / other for one, other in rounds):.2f}")
    with vault.watch(), plain.watch():
        rounds = [(seconds(partial(vault.search, query)), seconds(partial(plain.search, query))) for query in queries]
    with_anchors, without = (median(times) * 1_000 for times in zip(*rounds, strict=True))
    print(f"vault.search under a watcher: {with_anchors:.2f} ms with anchors, {without:.2f} ms without")


def synthetic_project(project: Path, size: int) -> Path:
    """A repository of `size` Python files, each with 15 functions that call one in another file."""
    for number in range(size):
        file = project / f"package{number // 100}" / f"module{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        body = f"    value = os.path.join(request.name, 'x')\n    return handle_{number * 7 % size}_1(value)\n"
        file.write_text("import os\n" + "".join(f"\n\ndef handle_{number}_{k}(request):\n{body}" for k in range(15)))
    commit(project, None)
    return project


def time_writes(project: Path, size: int) -> str:
    """Time `okf put` for each kind of text, in turns, against a text that names nothing."""
    texts = [
        "Fact {} names nothing.",
        "Edit module{}.py with care.",
        "Call handle_{}_3 once.",
        "Fact {}: use os.path.join.",
    ]

    def put(text: str) -> float:
        return seconds(lambda: run(*OKF, "--root", project, "put", "fact", text))

    rounds = [[put(text.format(number)) for text in texts] for number in range(8)][1:]
    ratios = [median(times[kind] / times[0] for times in rounds) for kind in range(1, len(texts))]
    return " | ".join([f"{size:,}", f"{median(times[0] for times in rounds):.2f} s", *(f"{one:.2f}" for one in ratios)])


def compare_writes(folder: Path) -> None:
    print("\n| Files | `okf put`, no name | ÷ that: a path | A symbol | A library's name |")
    print("|---:|---:|---:|---:|---:|")
    for size in (500, 50_000):
        print(f"| {time_writes(synthetic_project(folder / f'files-{size}', size), size)} |", flush=True)


def main() -> None:
    with TemporaryDirectory(prefix="okf-drift-") as scratch:
        os.environ.update({f"OKF_{kind}": f"{scratch}/{kind}" for kind in ("STATE_DIR", "CACHE_DIR", "CONFIG")})
        os.environ["OKF_SEMANTIC"] = "0"
        if sys.argv[1:] == ["writes"]:
            compare_writes(Path(scratch))
            return
        print("| Package | Functions | Changed | Marked | Precision / recall |")
        print("|---|---:|---:|---:|---:|")
        sources = {}
        kinds = ((PYTHON, fetch_python, python_functions), (JAVASCRIPT, fetch_javascript, javascript_functions))
        for packages, fetch, functions in kinds:
            for name, first, second in packages:
                folder = Path(scratch, name)
                sources[name] = fetch(name, first, folder), fetch(name, second, folder)
                print(f"| {name} {first} to {second} | {judge(folder, *sources[name], functions)} |", flush=True)
        time_commands(Path(scratch), *sources["rich"])
        compare_writes(Path(scratch))


if __name__ == "__main__":
    main()
