"""Kill a process at a random point of an operation. The vault must be as before it, or as after it."""

import os
import random
import re
import shutil
import signal
import time
import traceback
from collections import Counter

import okf
from okf.store import places
from tests.support import note

KINDS = ("put", "edit", "merge", "move", "handoff", "import", "index")


def observe(project):
    """What the next command sees. Handoff records and hashed keys are named by their kind."""
    vault, state = okf.Vault(project), {}
    memories, report = vault.list(), vault.validate()
    assert memories.warnings == [], (memories.warnings, report.findings)
    assert report.findings == [], (memories.warnings, report.findings)
    for memory in memories:
        assert vault.get(memory.key).revision == memory.revision
        key = f"{memory.type} {memory.content}" if memory.type in ("Handoff", "Decision") else memory.key
        state[key] = memory.content
    found = vault.search("marker*", limit=10_000)
    assert found.total == sum("marker" in text for text in state.values())
    return state


def choose(kind, rng, state, scratch, word):
    """An operation, and the state that it leads to."""
    one, two = rng.sample(sorted(key for key in state if key.startswith("n/")), 2)
    new = f"n/{rng.randrange(3)}/{word}"

    def relinked(old, key):
        after = {name: text for name, text in state.items() if name != old}
        return after | {"hub": re.sub(rf"\({old}\.md\)", f"({key}.md)", state["hub"])}

    if kind == "put":
        key = rng.choice([one, new])
        return lambda vault: vault.put(key, word * 500), state | {key: word * 500}
    if kind == "edit":
        return lambda vault: vault.edit(one, append=word, add_tags=["t"]), state | {one: f"{state[one]}\n{word}"}
    if kind == "move":
        return lambda vault: vault.move(one, new), relinked(one, new) | {new: state[one]}
    if kind == "merge":

        def merge(vault):
            revisions = {key: vault.get(key).revision for key in (one, two)}
            vault.merge(one, [two], word, revisions=revisions, delete_sources=True)

        return merge, relinked(two, one) | {one: word}
    if kind == "handoff":
        texts = [f"{word} {number}" for number in range(3)]
        added = {f"Decision {text}": text for text in texts} | {f"Handoff {word}": word, "system/last_memory": word}
        return lambda vault: vault.handoff(word, decisions=texts), state | added
    if kind == "import":
        shutil.rmtree(source := scratch / "source", ignore_errors=True)
        (source / new).mkdir(parents=True)
        for number in range(5):
            (source / new / f"{number}.md").write_text(note(word))
        return lambda vault: vault.exchange.import_from(source), state | {f"{new}/{n}": word for n in range(5)}
    return lambda vault: vault.reindex(), state


def attempt(project, operation, delay):
    """Whether the operation was acknowledged before the kill, and how long it had."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writing, b"s")
            operation(okf.Vault(project))
            os.write(writing, b"a")
        except BaseException:
            traceback.print_exc()
            os.write(writing, b"e")
        os._exit(0)
    os.close(writing)
    os.read(reading, 1)
    started = time.perf_counter()
    if delay is not None:
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
    answer, seconds = os.read(reading, 1), time.perf_counter() - started
    os.waitpid(child, 0)
    os.close(reading)
    assert answer != b"e"
    return answer == b"a", seconds


def run(scratch, kills, seed):
    rng, counts, durations, step = random.Random(seed), Counter(), {}, 0
    while counts["kills"] < kills:
        if step % 50 == 0:
            vault = okf.Vault(project := scratch / f"project{step}")
            for number in range(20):
                vault.put(f"n/{number}", f"marker {number}")
            vault.put("hub", " ".join(f"[x](n/{number}.md)" for number in range(20)))
            state = observe(project)
        kind, step = KINDS[step % len(KINDS)], step + 1
        operation, after = choose(kind, rng, state, scratch, f"marker{step}")
        if kind not in durations:  # Once here, so that a child does not spend its time on imports.
            operation(okf.Vault(project))
            durations[kind], acknowledged = None, True
        else:
            delay = durations[kind] and rng.uniform(0, durations[kind] * 1.1)
            acknowledged, seconds = attempt(project, operation, delay)
            durations[kind] = durations[kind] or seconds
        journalled = (places.state_folder(project) / "journal.json").exists()
        before, state = state, observe(project)
        assert state == after or (state == before and not acknowledged), (seed, step, kind)
        counts.update(["acknowledged"] if acknowledged else ["kills", kind, *["with a journal open"] * journalled])
    return dict(counts)
