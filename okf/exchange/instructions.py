"""Import an instructions file, such as CLAUDE.md, as one memory for each rule. The file itself is never changed."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from okf.anchors import code, evidence, inference, symbols
from okf.anchors.treesitter import GRAMMARS
from okf.core.change import Change, apply
from okf.core.context import Context
from okf.core.write import Fact
from okf.errors import InvalidInput
from okf.format import markdown, mentions, meta, project_documents, rule_files, secrets
from okf.format.content import gist, wording
from okf.format.document import Document
from okf.format.markdown import Chunk
from okf.format.text import decode, unix_lines
from okf.reports import Imported
from okf.search.values import KNOWLEDGE
from okf.store import files
from okf.store.keys import PERSONAL, Ref, check_namespace

FORMAT = "instructions"
MAX_SIZE = 2**20  # bytes
MAX_RULES = 1_000
_FOLDER = "rules/"
_BRIEFING_ROOM = 4_000  # characters that a briefing keeps for the memories of every conversation
_ENTRY_OVERHEAD = 12  # characters of such a memory's brackets and line ends
_SHORTEST_ITEM = 25  # characters. An introduced list of mostly shorter items is one rule.

# Lines that say nothing, and imports of other files, which a client follows only from an instructions file.
_NO_RULE = re.compile(r"(?i)this file (?:provides|gives) guidance to .*|(?:@\S+\s*)+")
# A rule that says what to use or to run holds wherever the agent works, and not only at the code that it names.
_HOLDS_ANYWHERE = re.compile(
    r"(?i)(?:\A\W*|[;,.:] )(?:always |never |do not |don't )?(?:use|prefer|run|import|call)\b|\A\W*avoid\b"
    r"|\b(?:instead of|rather than|every\w*|each|all|any|before (?:you )?(?:commit|push))\b"
)
_STEPS = re.compile(r"(?i)\b(?:steps?|then|finally|how to|releas\w+|deploy\w*|set ?up|install\w*|workflow|process)\b")


class Rule(NamedTuple):
    """One rule of the file."""

    heading: str  # those above it, but for the file's title
    text: str
    lines: range  # counted from 0, without a lead-in that it shares with other rules
    lead_in: range = range(0)

    @property
    def own_text(self) -> str:
        """The text without the lead-in."""
        return markdown.without_bullet(self.text.split("\n", len(self.lead_in))[-1])


def is_instructions(source: Path) -> bool:
    """Tell whether a path is that of a file in which an agent's client expects its instructions."""
    names = (source.name.replace(".local.", "."), f"{source.parent.name}/{source.name}")
    return source.is_file() and any(rule_files.FILE.fullmatch(name) for name in names)


def import_rules(context: Context, source: Path, *, namespace: str | None, dry_run: bool) -> Imported:
    """Store each rule of an instructions file that is not stored yet, in one change."""
    project = context.store.project
    path = source.relative_to(project).as_posix() if source.is_relative_to(project) else None
    if path and context.store.name != PERSONAL and code.is_ignored(project, str(source)):
        raise InvalidInput(f"Git ignores {path}, so its rules are not the team's. To keep them, add --vault personal.")
    skipped = {}
    facts: list[tuple[Rule, Fact, bool]] = []
    rules = _read_rules(source)
    for rule in rules:
        reason = _reason_to_skip(context, rule, check_namespace(namespace))
        if reason:
            skipped[f"line {rule.lines.start + 1}"] = reason
        else:
            details = _details(context, rule, rules, path) | {"namespace": namespace}
            details["sources"] = [{"resource": rule_files.SOURCE_SCHEME + path}] if path else None
            fact = Fact(context, rule.text, details, _FOLDER, key_words=rule.own_text)  # Many share a title.
            facts.append((rule, fact, "importance" in details))

    def plan(change: Change) -> list[tuple[str, bool]]:
        change.is_trial = dry_run
        placed = [fact.plan(change) for _, fact, _ in facts]
        change.afterwards.clear()  # A second import does not make a rule more certain.
        if dry_run:
            change.files.wanted.clear()
        return [(one.ref.key, one.is_repeat) for one in placed]

    _, placed = apply(context, plan)
    sizes = {
        rule: len(key) + len(rule.heading) + len(rule.text) + _ENTRY_OVERHEAD if is_general else 0
        for (rule, _, is_general), (key, _) in zip(facts, placed, strict=True)
    }
    safe = _fitting(sizes)
    warnings = []
    if len(safe) < len(sizes):
        starts = ", ".join(str(rule.lines.start + 1) for rule in sizes if rule not in safe)
        count = len(sizes) - len(safe)
        warnings.append(
            f"A briefing has no room for {count} of the general rules. Keep their lines, which start at {starts}."
        )
    if not rules:
        warnings.append(f"{source.name} has no rules of its own. If it brings in another file with @, import that one.")
    new_rules = [rule for (rule, _, _), (_, is_repeat) in zip(facts, placed, strict=True) if not is_repeat]
    warnings += _reworded(context, path, rules, new_rules)
    repeats = sum(is_repeat for _, is_repeat in placed)
    return Imported(
        format=FORMAT,
        created=len(placed) - repeats,
        updated=0,
        unchanged=repeats,
        files=0,
        skipped=skipped,
        dry_run=dry_run,
        warnings=warnings,
        removable=_removable_lines(rules, safe),
    )


def _reworded(context: Context, path: str | None, rules: list[Rule], new_rules: list[Rule]) -> Iterator[str]:
    """Name each memory from an earlier import whose line has gone, and that a new rule resembles.

    It is not retired, since users are told to delete the lines of rules that still hold.
    """
    if not path or not new_rules:
        return
    present = {wording(gist(rule.text)) for rule in rules}
    with context.search.snapshot() as snapshot:
        earlier = [note for note in snapshot.find(KNOWLEDGE) if rule_files.imported_from(note.fields) == path]
    new_words = {rule: evidence.words(rule.own_text) for rule in new_rules}
    for note in earlier:
        words = set() if wording(gist(note.body)) in present else evidence.words(note.body)
        rival = next((rule for rule, own in new_words.items() if 2 * len(own & words) > max(len(own), 2)), None)
        if rival:
            name = Ref.of(note.path)
            yield f"Line {rival.lines.start + 1} may replace {name}, which still arrives. If so, `okf forget` that."


def _reason_to_skip(context: Context, rule: Rule, namespace: str) -> str | None:
    """Say why a rule is not to be stored, if there is a reason."""
    if not context.caller.allow_secrets and secrets.located(f"{rule.heading}\n{rule.text}"):
        return "it holds a secret"
    stored = (context.store.read_exact(ref.path) for ref in context.search.repeats(namespace, rule.text))
    statuses = {meta.status(Document.parse(data).fields) for data in stored if data}
    return "its memory was retired" if statuses == {"deprecated"} else None


def _details(context: Context, rule: Rule, rules: list[Rule], path: str | None) -> dict[str, Any]:
    """Choose a rule's fields. One that is not about some code comes in every conversation, or for its file's folder."""
    details: dict[str, Any] = {"title": rule.heading or None}
    anchors = []
    if context.vault is context.home:
        coming = (mentions.find(f"{one.heading}\n{one.text}") for one in rules)
        anchors = inference.infer(context.store.project, mentions.find(f"{rule.heading}\n{rule.text}"), coming).anchors
    is_about_code = any(symbols.family(anchor.path) in GRAMMARS for anchor in anchors)
    if is_about_code and not _HOLDS_ANYWHERE.search(rule.text):
        return details
    folder = rule_files.base_folder(path.replace(".local.", ".")) if path else None
    return details | ({"about": [folder]} if folder else {"importance": meta.RULE_IMPORTANCE})


def _fitting(sizes: dict[Rule, int]) -> set[Rule]:
    """Return the rules that okf is sure to deliver: all but the longest of those that a briefing must hold."""
    room = _BRIEFING_ROOM
    fitting = set()
    for rule in sorted(sizes, key=sizes.__getitem__):
        room -= sizes[rule]
        if room >= 0:
            fitting.add(rule)
    return fitting


def _removable_lines(rules: list[Rule], safe: set[Rule]) -> list[tuple[int, int]]:
    """List the first and last line, from 1, of each run of safe rules. A lead-in stays while a rule needs it."""
    needed = {rule.lead_in for rule in rules if rule not in safe}
    spans = {span for rule in safe for span in (rule.lines, rule.lead_in) if span and span not in needed}
    runs: list[tuple[int, int]] = []
    for span in sorted(spans, key=lambda span: span.start):
        if runs and span.start - runs[-1][1] <= 1:  # with at most a blank line between them
            runs[-1] = runs[-1][0], span.stop
        else:
            runs.append((span.start + 1, span.stop))
    return runs


# Splitting a file into rules


def _read_rules(source: Path) -> list[Rule]:
    """Read a file's rules. What okf wrote there is none of them."""
    data, _ = files.read(source, MAX_SIZE)
    problem = decode(data).problem
    if problem:
        raise InvalidInput(f"{source.name}, line {problem.line}: {problem.message}.")
    document = Document.parse(data)
    text = "\n" * (document.line_at(0) - 1) + project_documents.without_own_block(unix_lines(document.rest))
    rules = list(_split(text))
    if len(rules) > MAX_RULES:
        raise InvalidInput(f"{source.name} has more than {MAX_RULES:,} rules. Split it, or adopt it as it is.")
    return rules


def _split(text: str) -> Iterator[Rule]:
    """Yield a rule for each list item, and for each paragraph with the code, table or list that it leads up to."""
    lines = text.split("\n")

    def text_of(span: range) -> str:
        return "\n".join(lines[span.start : span.stop]).strip("\n")

    chunks = markdown.chunks(text)
    titles = [chunk for chunk in chunks if chunk.level == 1]
    above: dict[int, str] = {}
    for group in _groups(chunks, lines):
        first, last = group[0], group[-1]
        if first.level:
            above = {level: title for level, title in above.items() if level < first.level}
            if titles != [first] or first != chunks[0]:
                above[first.level] = first.title
            continue
        heading = " > ".join(above.values())
        whole = range(first.lines.start, last.lines.stop)
        if len(group) <= 2 and _are_rules(last, lines, heading, is_introduced=len(group) == 2):
            lead_in = first.lines if first is not last else range(0)
            for item in last.items:
                own = text_of(item) if lead_in else markdown.without_bullet(text_of(item))
                yield Rule(heading, f"{text_of(lead_in)}\n{own}".strip(), item, lead_in)
        elif not _NO_RULE.fullmatch(text_of(whole).strip()):
            yield Rule(heading, text_of(whole), whole)


def _groups(chunks: list[Chunk], lines: list[str]) -> list[list[Chunk]]:
    """Group each paragraph with the code and tables after it, and with a list that it introduces."""
    groups: list[list[Chunk]] = []
    for chunk in chunks:
        last = groups[-1][-1] if groups and not groups[-1][-1].level else None
        is_introduced = last and last.kind == "paragraph" and lines[last.lines.stop - 1].rstrip(" *_").endswith(":")
        if not chunk.level and (is_introduced or (last and last.kind == "paragraph" and chunk.kind == "code")):
            groups[-1].append(chunk)
        else:
            groups.append([chunk])
    return groups


def _are_rules(chunk: Chunk, lines: list[str], heading: str, *, is_introduced: bool) -> bool:
    """Tell whether a list's items each stand alone. Numbered steps do not, and nor do mere names after a lead-in."""
    items = ["".join(lines[item.start : item.stop]) for item in chunk.items]
    are_sentences = 2 * sum(len(item) >= _SHORTEST_ITEM for item in items) >= len(items)
    if chunk.kind == "numbered list":
        return are_sentences and not is_introduced and not _STEPS.search(" ".join([heading, *items]))
    return bool(items) and (are_sentences or not is_introduced)
