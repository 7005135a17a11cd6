"""Random pairs of branches, each merged by real git: with the driver, without it, and then by `okf resolve`."""

import os
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import okf
from tests.stress.branches import Pair

FOLDER = ".memory/default"
ATTRIBUTES = {".memory/.gitattributes": "*.md merge=okf\n"}


class Violation(NamedTuple):
    merger: str
    kind: str
    pair: str  # `Pair(pair)` makes the branches again


class Clone:
    def __init__(self, folder):
        self.folder = folder
        # Without compiled modules, each start of the driver would take several times as long.
        self.environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
        folder.mkdir(parents=True)
        self.git("init", "-q")
        settings = {"user.name": "Trial", "user.email": "trial@example.com", "maintenance.auto": "false"}
        for name, value in settings.items():
            self.git("config", name, value)

    def git(self, *arguments, given=b"", check=True):
        command = ["git", *arguments]
        done = subprocess.run(command, cwd=self.folder, env=self.environment, input=given, capture_output=True)
        assert done.returncode == 0 or not check, done.stderr
        return done

    def merge(self, pair):
        """Whether git merges the pair with no conflict."""
        self.git("fast-import", "--quiet", "--force", given=history(pair))
        self.git("checkout", "-qf", "--detach", "ours")
        done = self.git("merge", "--no-edit", "theirs", check=False)
        assert done.returncode == 0 or b"CONFLICT" in done.stdout, done
        assert b"Traceback" not in done.stderr, done
        assert b"git merges it by line" not in done.stderr, done
        return done.returncode == 0

    def resolve(self):
        """The keys that `okf resolve` settles."""
        results = okf.Vault(self.folder).resolve()
        return [result.path.removeprefix("default/")[:-3] for result in results if result.outcome == "resolved"]

    def conflicts(self):
        """Git's code for each conflict, such as UU where both sides changed a file, and UD or DU where one is gone."""
        codes = {line[:2] for line in self.git("status", "--porcelain").stdout.decode().splitlines()}
        return codes & {"UU", "AA", "DD", "UD", "DU", "UA", "AU"}

    def files(self):
        top = self.folder / FOLDER
        return {path.relative_to(top).as_posix()[:-3]: path.read_text() for path in top.rglob("*.md")}


def history(pair):
    """The branches `ours` and `theirs`, as input for `git fast-import`. All commits are of one second."""
    stream = []
    for name, side in zip(("ours", "theirs"), pair.sides, strict=True):
        stream.append(f"reset refs/heads/{name}\n")
        for number, memories in enumerate(pair.base.commits + side.commits):
            message = f"{name} {number}" if number else "base"
            stream.append(f"commit refs/heads/{name}\ncommitter Trial <trial@example.com> 1767225600 +0000\n")
            stream.append(f"data {len(message)}\n{message}\ndeleteall\n")
            files = ATTRIBUTES | {f"{FOLDER}/{key}.md": text for key, text in memories.items()}
            stream += [f"M 100644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in files.items()]
    return "".join(stream).encode()


def trial(scratch, names):
    """Merge the pair of each name, one after another. Gives the merger of each conflict, and the violations.

    Each file that `okf resolve` settles must equal the driver's. It does not answer for those that git merged itself.
    """
    with_driver, without = (Clone(scratch / name) for name in ("driver", "plain"))
    okf.Vault(with_driver.folder).setup(["git"])
    conflicts, violations = [], []
    for name in names:
        pair = Pair(name)
        driver_merges = with_driver.merge(pair)
        if driver_merges:
            violations += [Violation("driver", kind, name) for kind in pair.violations(with_driver.files())]
        else:
            conflicts.append("driver")
        # Git takes a short note that was moved and extended for a deleted one, and then runs no driver.
        if pair.plain and not driver_merges and not with_driver.conflicts() <= {"UD", "DU"}:
            violations.append(Violation("driver", "refused two plain appends", name))
        if without.merge(pair):
            violations += [Violation("plain git", kind, name) for kind in pair.violations(without.files())]
            continue
        conflicts.append("plain git")
        resolved = without.resolve()
        by_driver, by_resolve = with_driver.files(), without.files()
        if any(by_resolve[key] != by_driver.get(key) for key in resolved):
            violations.append(Violation("resolve", "not as the driver left it", name))
    return conflicts, violations


def run(scratch, size, seed):
    """Counts of merges. Most of the time goes to starting the driver, so each processor gets clones of its own."""
    names = [f"{seed}-{number}" for number in range(size)]
    workers = os.cpu_count() or 1
    with ThreadPoolExecutor(workers) as pool:
        results = list(pool.map(lambda n: trial(scratch / str(n), names[n::workers]), range(workers)))
    conflicts = Counter(merger for found, _ in results for merger in found)
    violations = [violation for _, found in results for violation in found]
    report = {"merges": size, "conflicts": {merger: f"{count / size:.1%}" for merger, count in conflicts.items()}}
    for merger in ("driver", "resolve", "plain git"):
        own = [violation for violation in violations if violation.merger == merger]
        pairs = sorted({violation.pair for violation in own})
        kinds = Counter(violation.kind for violation in own)
        report[merger] = {"wrong merges": len(pairs), "kinds": dict(kinds), "first pairs": pairs[:5]}
    return report
