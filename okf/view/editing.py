"""Write a new memory, or correct one, from the page's form. Each fault is told in the page's words, with its field."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from okf.anchors import checks, states
from okf.core import write
from okf.core.change import Change, apply, revise
from okf.core.context import Context
from okf.curation import verify
from okf.errors import InvalidInput
from okf.format import anchors, content, meta, schema, secrets
from okf.format.document import Document
from okf.store.keys import DEFAULT_NAMESPACE, DOCUMENTS, Ref, check_namespace
from okf.types import Content

# The form's fields that are options of a write under the same names. It also has `key`, `text` and the two of guards.
_OPTIONS = ("title", "description", "type", "tags", "importance", "stale_after", "about", "when", "checks")
_GUARDS = {"guard_commands": "command", "guard_edits": "edit"}


class Refused(InvalidInput):
    """A decision that cannot be saved as it is. `fields` says what is wrong with each field of the form."""

    def __init__(self, fields: dict[str, str], message: str = "") -> None:
        super().__init__(message or " ".join(fields.values()))
        self.fields = fields


def create(context: Context, request: Mapping[str, Any], namespace: str | None) -> Ref:
    """Store a new memory, as `okf put` does, or as `okf remember` does if it has no key. Verify it if that is asked."""
    faults: dict[str, str] = {}
    text = None
    with _noting(faults, "text"):
        text = typed_content(request.get("text", ""), None)
    with _noting(faults, "key"):
        ref = _new_ref(context, request, namespace)
    options = _checked_options(context, request, "", faults)
    if faults:
        raise Refused(faults)
    options["namespace"] = ref.namespace
    keyed = write.Put(context, {"key": ref.key, "content": text, "create_only": True, **options}) if ref.key else None
    fact = None if keyed else write.Fact(context, text, options)

    def plan(change: Change) -> Ref:
        placed = fact.plan(change) if fact else write.Placed(ref, is_repeat=False)
        if placed.is_repeat:
            raise Refused({"text": f"The memory {placed.ref.key} says this already."})
        if keyed:
            keyed.plan(change)
        if request.get("signs"):
            _sign(change, placed.ref)
        return placed.ref

    return apply(context, plan)[1]


def _new_ref(context: Context, request: Mapping[str, Any], namespace: str | None) -> Ref:
    """Return the name that was typed for a new memory. Its key is empty if it is to be made from the text."""
    space, _, key = meta.text(request.get("key")).rpartition(":")
    space = check_namespace(space or namespace or DEFAULT_NAMESPACE)
    if space == DOCUMENTS or namespace not in (None, space):
        raise InvalidInput(f"This page cannot write to the namespace {space}.")
    if not key:
        return Ref(space, "")
    refuse_secrets(key, "")
    ref = Ref.parse(key, space)
    ref.check_portable()
    if context.store.find(ref.path):
        raise InvalidInput("A memory has this key already. Choose another, or leave it empty.")
    context.store.check_new(ref.path)
    return ref


def correct(context: Context, ref: Ref, revision: str, request: Mapping[str, Any]) -> None:
    """Change the text and the fields that the request has. If it `signs`, also verify or approve the memory."""
    read = Document.parse(context.store.require(ref)[1])
    faults: dict[str, str] = {}
    text = None
    with _noting(faults, "text"):
        if request.get("text", read.body) != read.body:  # A memory of attachments alone has no text, and may keep none.
            text = typed_content(request["text"], read)
    given = _checked_options(context, request, read.text, faults)
    if faults:
        raise Refused(faults)
    options = write.Options(context, given, write.DETAILS)

    def plan(change: Change) -> None:
        change.notices += options.notices
        with change.draft(ref, warn_of_drift=False) as draft:  # The page shows a drift itself.
            if text is not None:
                draft.set_content(text)
            draft.set_fields(options.fields)
        if request.get("signs"):
            _sign(change, ref)

    revise(context, ref, revision, plan)


def _sign(change: Change, ref: Ref) -> None:
    """Approve a draft, or verify any other memory."""
    fields = change.require(ref).fields
    faults = why_unverifiable(change.context, fields)
    if meta.stale_at(fields) <= change.now.timestamp():
        faults["stale_after"] = "This date has passed. Give a later one, or clear it."
    if faults:
        raise Refused(faults)
    if meta.status(fields) == "draft":
        verify.approve(change, ref, None)
    else:
        verify.verify(change, ref, None)


def why_unverifiable(context: Context, fields: meta.Fields) -> dict[str, str]:
    """Say, by the form's field, what keeps a memory from being verified: an anchor that is gone, or a failed check."""
    project = context.store.project
    faults = {}
    for anchor in anchors.of(fields):
        state = states.state_in_memory(project, anchor, fields)
        if state.outcome != "unknown" and not state.now:
            faults["about"] = f"It cannot be verified while it is about {anchor}: {state.cause}."
    for failure in checks.failures(project, fields):
        faults["checks"] = f"It cannot be verified while a check fails: {failure.cause}."
    return faults


def typed_content(text: object, read: Document | None) -> Content:
    """Return the content that was typed for a memory which was `read` as this. For a JSON memory it is parsed."""
    if not isinstance(text, str) or not text.strip():
        raise InvalidInput("Write the text.")
    refuse_secrets(text, read.text if read else "")
    if not (read and read.fields.get(schema.CONTENT) == "json"):
        return text
    return content.from_json(text)


def refuse_secrets(text: str, known: str) -> None:
    """Refuse a text with a secret that the `known` text lacks. The page has no way to store one all the same."""
    for line, kind in secrets.located(text, known):
        place = f"Line {line}" if "\n" in text.strip() else "This"
        raise InvalidInput(
            f"{place} holds a secret ({kind}), and memories get committed. Say where it is kept instead."
        )


def _checked_options(
    context: Context, request: Mapping[str, Any], known: str, faults: dict[str, str]
) -> dict[str, Any]:
    """Return the options of a write for the fields that a request has, and add what is wrong with any to `faults`."""
    given = {name: request[name] for name in _OPTIONS if name in request}
    for name, value in given.items():
        with _noting(faults, name):
            refuse_secrets("\n".join(str(leaf) for _, leaf in meta.leaves(value)), known)
            given[name] = _checked_value(name, value)
            write.Options(context, {name: given[name]}, write.DETAILS)
    for name, kind in _GUARDS.items():
        if name in request:
            entries = [{kind: target} for target in meta.texts(request[name])]
            given["guards"] = [*given.get("guards", []), *entries]
            with _noting(faults, name):
                refuse_secrets("\n".join(meta.texts(request[name])), known)
                write.Options(context, {"guards": entries}, write.DETAILS)
    if "importance" in given:  # As an option, None would leave it alone.
        given["fields"] = {schema.IMPORTANCE: given.pop("importance")}
    return given


def _checked_value(name: str, value: Any) -> Any:
    """Return what was typed in a field as the value of its option."""
    if name == "importance":
        if meta.text(value) not in ("", *map(str, range(1, 11))):
            raise InvalidInput("Give a whole number from 1 to 10.")
        return int(value) if meta.text(value) else None
    if name == "stale_after" and value and not meta.parse_time(value):
        raise InvalidInput("Give a date, such as 2027-03-04.")
    if name == "checks" and not all(all(check.values()) for check in meta.mappings(value)):
        raise InvalidInput("Give each check a file and a text, or remove it.")
    if name == "type":
        return value or meta.DEFAULT_TYPE
    return value


@contextmanager
def _noting(faults: dict[str, str], field: str) -> Iterator[None]:
    """Put a refusal from the block in `faults`, so that the form can show all of them at once."""
    try:
        yield
    except InvalidInput as error:
        faults[field] = str(error)
