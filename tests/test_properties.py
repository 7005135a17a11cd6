import contextlib
import json
import os
import re
import shutil
import tempfile
from pathlib import Path

import yaml
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

import okf
from okf.clients import transcripts
from okf.format import jsonc, links, markers, secrets, validation
from okf.format.document import Document
from okf.format.note import Note
from okf.format.yaml12 import same
from okf.merge import lines
from okf.merge.memory import merge
from okf.search import query
from okf.search.entries import Entry
from tests.conftest import Clock
from tests.support import note

settings.register_profile("long", deadline=None, max_examples=3_000, database=None)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

TRICKY = [
    "no",
    "010",
    "1.10",
    "~",
    "a: b",
    "- a",
    "#",
    "'",
    "a\nb",
    "a\n\n b",
    "---",
    "[",
    ",",
    " a",
    "\x85",
    "😀",
    "?",
    "*a",
]
texts = st.sampled_from(TRICKY) | st.text(max_size=8)
names = st.sampled_from(["a", "b", "c", "x-y", "on", "2026", "a b"])
scalars = texts | st.integers() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False)
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3), max_leaves=6
)
mappings = st.dictionaries(names, values, min_size=1, max_size=4)
PIECES = [
    *TRICKY,
    "---\n",
    "\n",
    "\r\n",
    "tags: ",
    "verified:",
    "  ",
    "{",
    "}",
    "]",
    "&a ",
    "](",
    ")",
    "[[",
    "]]",
    "```",
    "<<<<<<< a\n",
    "=======\n",
    ">>>>>>> b\n",
    "|",
    '"',
    "x-okf-content: json\n",
    "/*",
    "sources: ",
    "x-okf-links: ",
]
soup = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join)
with_frontmatter = st.builds("---\n{}\n---\n{}".format, soup, soup)
files = st.binary(max_size=40) | soup.map(str.encode) | with_frontmatter.map(str.encode)


@given(mappings, st.text().filter(lambda text: "\r" not in text))
def test_a_new_document_reads_back(fields, body):
    document = Document.parse(Document.new(fields, body).to_bytes())
    assert same(document.fields, fields) is True
    assert document.body == body
    assert document.damage is None


def yaml_block(name, value, flow):
    """One key on lines of its own. `flow` lets its value be in brackets."""
    block = yaml.safe_dump({name: value}, default_flow_style=flow)
    return yaml.safe_dump({name: value}) if block.startswith("{") else block


@given(mappings, st.dictionaries(names, st.none() | values, max_size=3), st.sampled_from([None, False]), st.booleans())
@example({"a": [[], [[]], "no"]}, {"a": [[], ["no", "no"], "no"]}, None, False)
def test_an_edit_sets_what_it_names_and_keeps_every_other_line(fields, changes, flow, windows):
    blocks = {name: yaml_block(name, value, flow) for name, value in fields.items()}
    text = "---\ntype: T\n" + "".join(f"# about {name}\n{block}" for name, block in blocks.items()) + "---\nBody\n"
    before = Document.parse(text.replace("\n", "\r\n" if windows else "\n").encode())
    after = Document.parse(before.with_fields(changes).to_bytes())
    assert same(after.fields, {name: value for name, value in (before.fields | changes).items() if value is not None})
    kept = [f"# about {name}\n{'' if name in changes else block}" for name, block in blocks.items()]
    for piece in [*kept, "---\nBody\n"]:
        assert piece.replace("\n", after.newline) in after.text


@given(files)
def test_any_bytes_can_be_read_indexed_and_checked(data):
    document = Document.parse(data)
    if not document.lossy:
        assert document.to_bytes() == data
    entry = Entry(Note.parse("default/a.md", data), 0, 0)
    assert entry.passages
    assert list(entry.facets())
    assert all(
        problem.line > 0 for problem in validation.check("default/a.md", document, lambda path: False, Clock.now)
    )
    with contextlib.suppress(okf.InvalidInput):
        assert Document.parse(document.with_fields({"title": "T"}).to_bytes()).fields["title"] == "T"


@given(soup)
def test_the_small_parsers_take_any_text(text):
    assert query.parse(query.clean(text)).text == text.strip()
    if "`" not in text:
        for link in links.in_body(text):
            assert text[link.start : link.end] == link.target
    assert secrets.redact(text) == text
    assert all(len(version or "") <= len(text) for version in markers.read(text) or ())


@given(soup)
@example("[1 2]")
@example("{} {}")
def test_jsonc_takes_only_json_and_its_own_extensions(text):
    try:
        value = jsonc.load(text)
    except ValueError:
        return
    # A comment, a trailing comma, or a kind of space that JSON does not have
    if not re.search(r"/[*/]|,\s*[\]}]|[^\S \t\r\n]", text):
        assert same(value, json.loads(text))


@given(values, st.sampled_from([None, 2]))
def test_jsonc_reads_json_as_json_does(value, indent):
    assert same(jsonc.load(json.dumps(value, indent=indent)), value)


@given(mappings, names, values, st.sampled_from([None, 2, "\t"]))
def test_a_json_setting_can_be_put_and_removed(settings, name, value, indent):
    text = jsonc.put(json.dumps(settings, indent=indent), ["okf", name], value)
    assert same(jsonc.load(text), settings | {"okf": {name: value}})
    assert same(json.loads(jsonc.remove(text, ["okf", name])), settings)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(files | values.map(lambda value: json.dumps({"type": "user", "message": {"content": value}}).encode()))
def test_any_transcript_can_be_read(tmp_path, data):
    (tmp_path / "t").write_bytes(data)
    _, read_up_to = transcripts.recent(tmp_path / "t", 0)
    assert read_up_to <= len(data)


@st.composite
def edited(draw, side):
    """A version of a note of four lines, with lines of its own."""
    body = []
    for number in range(4):
        kept = [f"base{number}"]
        replaced = [f"{side}{number}"]
        extended = [*kept, f"{side}+{number}"]
        body += draw(st.sampled_from([kept, kept, kept, [], replaced, extended]))
    tags = draw(st.lists(st.sampled_from(["p", "q", side]), unique=True))
    return note("\n".join(["top", *body]), tags=f"[{', '.join(tags)}]", title=draw(st.sampled_from(["T", "T", side])))


@given(edited("ours"), edited("theirs"))
def test_a_merge_loses_nothing_whichever_side_is_ours(ours, theirs):
    base = note("top\nbase0\nbase1\nbase2\nbase3", tags="[p, q]", title="T")
    data, clean = merge("a", base.encode(), ours.encode(), theirs.encode())
    mirror, mirror_clean = merge("a", base.encode(), theirs.encode(), ours.encode())
    sides = [Document.parse(text.encode()) for text in (ours, theirs)]
    result = Document.parse(data)
    assert clean == mirror_clean
    assert clean == (b"<<<<<<<" not in data)
    our_lines, their_lines = (set(side.body.split()) for side in sides)
    new_lines = {line for line in our_lines | their_lines if "base" not in line}
    assert new_lines <= set(result.text.split())
    if clean:
        our_tags, their_tags = (set(side.fields["tags"]) for side in sides)
        new_tags = (our_tags | their_tags) - {"p", "q"}
        assert set(result.fields.get("tags", ())) == (our_tags & their_tags) | new_tags
        assert sorted(result.body.split()) == sorted(Document.parse(mirror).body.split())
        old_lines = {line for line in result.body.split() if "base" in line}
        assert old_lines <= our_lines & their_lines


@given(files, files, files)
def test_any_three_files_can_be_merged(base, ours, theirs):
    assert merge("a", base, ours, base) == (ours, True)
    assert merge("a", base, base, ours) == (ours, True)
    data, clean = merge("default/system/last_memory.md", base, ours, theirs)
    binary = any(b"\0" in version for version in (base, ours, theirs))
    left_as_ours = binary and data == ours
    if not clean and not left_as_ours:
        assert "<<<<<<<" in Document.parse(data).text


line_lists = st.lists(st.sampled_from("abc") | st.integers(0, 40).map(str), max_size=30)


@given(line_lists, line_lists, st.sampled_from([0, 600]))
def test_a_diff_turns_the_old_lines_into_the_new(old, new, padding):
    """With padding, the lines are too many for one call of difflib."""
    middle = [f"shared {number}" for number in range(padding)]
    old, new = ([*lines[:15], *middle, *lines[15:]] for lines in (old, new))
    patched = list(old)
    for hunk in reversed(list(lines.diff_hunks(old, new))):
        patched[hunk.start : hunk.end] = hunk.lines
    assert patched == new


KEYS = st.sampled_from(["a", "b", "d/a", "d/e/f"])
WORDS = ["red", "fox", "owl"]
sentences = st.lists(st.sampled_from(WORDS), min_size=1, max_size=3).map(" ".join)


class Verbs(RuleBasedStateMachine):
    """The model maps each key to its text and whether it is deprecated. One vault watches, and one does not."""

    def __init__(self):
        super().__init__()
        self.stack = contextlib.ExitStack()
        self.root = Path(self.stack.enter_context(tempfile.TemporaryDirectory(dir=os.environ["HOME"])))
        self.vault = okf.Vault(self.root)
        self.watched = self.stack.enter_context(okf.Vault(self.root).watch())
        self.model = {}
        self.by_hand = False

    def teardown(self):
        self.stack.close()

    def some(self, data):
        return data.draw(st.sampled_from(sorted(self.model)))

    @rule(key=KEYS, text=sentences)
    def put(self, key, text):
        if self.vault.put(key, text).outcome != "unchanged":
            self.model[key] = text, False

    @precondition(lambda self: self.model)
    @rule(data=st.data(), text=sentences)
    def append(self, data, text):
        key = self.some(data)
        self.watched.edit(key, append=text)
        old_text, deprecated = self.model[key]
        self.model[key] = f"{old_text}\n{text}", deprecated

    @precondition(lambda self: self.model)
    @rule(data=st.data(), undo=st.booleans())
    def delete(self, data, undo):
        key = self.some(data)
        self.vault.delete(key)
        if undo:
            self.vault.restore(key)
        else:
            del self.model[key]

    @precondition(lambda self: self.model)
    @rule(data=st.data())
    def forget(self, data):
        key = self.some(data)
        self.vault.forget(key, "No.")
        text, _ = self.model[key]
        self.model[key] = text, True

    @precondition(lambda self: self.model)
    @rule(data=st.data(), to=KEYS)
    def move(self, data, to):
        key = self.some(data)
        try:
            self.vault.move(key, to)
        except okf.OkfError:
            assert to in self.model
        else:
            self.model[to] = self.model.pop(key)

    @precondition(lambda self: len(self.model) > 1)
    @rule(data=st.data(), text=sentences)
    def merge(self, data, text):
        target, source = data.draw(st.permutations(sorted(self.model)))[:2]
        revisions = {key: self.vault.get(key).revision for key in (target, source)}
        self.vault.merge(target, [source], text, revisions=revisions, delete_sources=True)
        self.model[target] = text, False
        del self.model[source]

    @rule(key=KEYS, text=st.none() | sentences)
    def edit_outside(self, key, text):
        path = self.root / ".memory/default" / f"{key}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        if text:
            path.write_text(note(text))
            self.model[key] = text, False
        else:
            path.unlink(missing_ok=True)
            self.model.pop(key, None)
        self.by_hand = True

    @rule(rebuild=st.booleans())
    def lose_the_cache(self, rebuild):
        shutil.rmtree(os.environ["OKF_CACHE_DIR"], ignore_errors=True)
        self.vault = okf.Vault(self.root)
        if rebuild:
            self.watched.reindex()

    @invariant()
    def the_vault_is_the_model(self):
        # A watcher learns of an edit by hand only a moment later.
        vaults = [self.vault] if self.by_hand else [self.vault, self.watched]
        for vault in vaults:
            listed = {memory.key: (memory.content, memory.status == "deprecated") for memory in vault.list()}
            assert listed == self.model
            for word in WORDS:
                expected = {key for key, (text, deprecated) in self.model.items() if word in text and not deprecated}
                assert {hit.key for hit in vault.search(word)} == expected


def test_the_verbs_agree_with_a_plain_model():
    run_state_machine_as_test(
        Verbs, settings=settings(max_examples=settings().max_examples // 10, stateful_step_count=20)
    )
