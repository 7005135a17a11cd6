"""Validate frontmatter, and mend the values whose meaning is clear."""

import json
import re
from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from okf.errors import InvalidInput
from okf.format import content, dates, guards, meta, schema
from okf.format.frontmatter import MAX_FRONTMATTER

# Mending values that OKF does not allow, but whose meaning is clear

_ACTOR = re.compile(r"[^\s:/][^:/\n]*[:/]\S.*")
_STATUS_WORDS = {
    "stable": ("active", "current", "approved", "accepted", "final", "published", "live"),
    "draft": ("proposed", "pending", "tentative", "wip"),
    "deprecated": ("archived", "inactive", "obsolete", "outdated", "retired", "superseded", "depreciated"),
}
_NAMES_OF_A_SOURCE = ("url", "uri", "href", "link", "path", "file", "title", "name", "id", "description")


class Mended(NamedTuple):
    """A value in its valid form, and a notice for each change. Without notices, the value is as it was given."""

    value: Any
    notices: list[str]


def mend_fields(given: Mapping[str, Any]) -> Mended:
    """Correct the status, actors and sources that a caller gave. Any other fault is left for validation to refuse."""
    mended = dict(given)
    notices = []
    for name, mend in (
        ("status", _mend_status),
        ("verified", _mend_reviews),
        ("generated", _mend_author),
        ("sources", _mend_sources),
    ):
        if given.get(name):
            result = mend(given[name])
            if result.notices:
                mended[name] = result.value
                notices += result.notices
    return Mended(mended, list(dict.fromkeys(notices)))


def mend_actor(given: object) -> Mended:
    """Turn a bare name into a program's, as `name/unknown`. Only `human:` names a person, and okf never adds that."""
    if not isinstance(given, str) or meta.is_absent(given) or _ACTOR.fullmatch(given.strip()):
        return Mended(given, [])
    name = "-".join(re.findall(r"[^\s:/]+", given))
    if not name:
        return Mended(given, [])
    valid = f"{name}/unknown"
    notice = f"{given!r:.80} is stored as the program {valid!r:.90}. Write human:<id> or <program>/<version>."
    return Mended(valid, [notice])


def status_meant(word: str) -> str | None:
    """Return the OKF status that a word such as `archived` stands for, or None."""
    folded = word.strip().lower()
    return next((status for status, words in _STATUS_WORDS.items() if folded in (status, *words)), None)


def status_notice(word: str, status: str) -> str:
    """Build the notice that a word was stored as one of OKF's statuses."""
    return f"The status {word!r:.80} is stored as {status}. OKF has draft, stable and deprecated."


def _mend_status(given: object) -> Mended:
    """Replace a synonym of a status with the status."""
    status = status_meant(given) if isinstance(given, str) else None
    if status is None or status == given:
        return Mended(given, [])
    return Mended(status, [status_notice(str(given), status)])


def _mend_author(given: object) -> Mended:
    """Mend the actor in the `by` of one entry."""
    if not isinstance(given, Mapping):
        return Mended(given, [])
    by, notices = mend_actor(given.get("by"))
    return Mended({**given, "by": by} if notices else given, notices)


def _mend_reviews(given: object) -> Mended:
    """Mend the actor of each entry of `verified`."""
    return _combine([_mend_author(event) for event in meta.several(given)])


def _mend_sources(given: object) -> Mended:
    """Give each entry of `sources` a `resource`."""
    return _combine([_mend_source(source) for source in meta.several(given)])


def _mend_source(given: object) -> Mended:
    """Give a source that has no `resource` one from another of its keys, such as `url`."""
    if not isinstance(given, Mapping) or not meta.is_absent(given.get("resource")):
        return Mended(given, [])
    names = (name for name in (*_NAMES_OF_A_SOURCE, *given) if meta.text(given.get(name)))
    name = next(names, None)
    if name is None:
        return Mended(given, [])
    notice = f"A source has no `resource`, which OKF requires, so its {name!r:.80} is stored as that too."
    return Mended({**given, "resource": meta.text(given[name])}, [notice])


def _combine(entries: list[Mended]) -> Mended:
    """Combine mended entries into one mended list, with all their notices."""
    return Mended([entry.value for entry in entries], [notice for entry in entries for notice in entry.notices])


# The models of OKF v0.2 frontmatter and of okf's extensions
#
# Unknown keys are kept. The docstrings of the public models go into `schemas/frontmatter.schema.json`.


def _validate_timestamp(value: Any) -> str:
    """Validate a date, and return it in ISO 8601 and UTC."""
    moment = meta.parse_time(value)
    if moment is None:
        raise PydanticCustomError("timestamp", dates.why_refused(value))
    return moment.isoformat().replace("+00:00", "Z")


def _validate_actor(value: str) -> str:
    """Validate that a text names a person, a process or a program."""
    if not _ACTOR.fullmatch(value):
        raise PydanticCustomError("actor", "should be human:<id>, process:<id> or <producer>/<version>")
    return value


def _as_list(value: Any) -> Any:
    """Turn a tuple, a set or a lone value into a list."""
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, set):
        return sorted(value)
    return meta.listed(value)


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Timestamp = Annotated[str, BeforeValidator(_validate_timestamp), Field(description="An ISO 8601 date or date-time")]
Actor = Annotated[
    Text, AfterValidator(_validate_actor), Field(description="human:<id>, process:<id> or <producer>/<version>")
]
Names = Annotated[
    list[Text],
    BeforeValidator(_as_list, json_schema_input_type=list[Text] | Text),
    AfterValidator(lambda names: list(dict.fromkeys(names))),
]


def _extension(name: str, **limits: Any) -> Any:
    """Declare an optional field whose name in the file is no Python name."""
    return Field(None, alias=name, **limits)


class _Model(BaseModel):
    model_config = ConfigDict(extra="allow", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_empty(cls, data: Any) -> Any:
        """Remove the known fields whose values are blank or empty, so that they count as not given."""
        if not isinstance(data, Mapping):
            return data
        known = {field.alias or name for name, field in cls.model_fields.items()}
        return {name: value for name, value in data.items() if name not in known or not meta.is_absent(value)}


class Generated(_Model):
    """Who made the content, and when it last changed in meaning."""

    by: Actor
    at: Timestamp | None = None


class Retirement(_Model):
    """Who deprecated the memory, and when."""

    by: Text
    at: Timestamp | None = None


class Verification(_Model):
    """One check of the content."""

    by: Actor
    at: Timestamp | None = None
    content_hash: Text | None = _extension(schema.HASH)
    title_hash: Text | None = _extension(schema.TITLE_HASH)
    files_hash: Text | None = _extension(schema.FILES_HASH)
    relayed_by: Actor | None = _extension(schema.RELAYED_BY)


class UsageWindow(_Model):
    """The period that usage counts cover."""

    start: Timestamp | None = Field(None, alias="from")
    to: Timestamp | None = None

    @model_validator(mode="after")
    def _require_order(self) -> Self:
        if self.start and self.to and self.start > self.to:
            raise PydanticCustomError("window", "should have `from` before `to`")
        return self


class Source(_Model):
    """Material that the concept derives from."""

    resource: Text
    id: Text | None = None
    title: Text | None = None
    author: Text | None = None
    usage_count: int | None = Field(None, ge=0)
    last_modified: Timestamp | None = None
    usage_window: UsageWindow | None = None


class Parameter(_Model):
    """A value that the caller of a computation supplies."""

    name: Text
    type: Text | None = None
    required: bool | None = None


class Executor(_Model):
    """How a computation is run, and the fields that a run returns."""

    resource: Text
    receipt: Names | None = None


class Attester(_Model):
    """The code that checks a run's receipt."""

    resource: Text


class TypedLink(_Model):
    """An explicit edge to another memory."""

    to: Text
    type: Text | None = None
    strength: float | None = Field(None, ge=0, le=1)
    implied: bool | None = _extension(schema.IMPLIED)


class About(_Model):
    """A file, folder or glob of the project. Each hash is from when the memory was written or last verified."""

    path: Text
    symbol: Text | None = None
    lines: Annotated[Text, StringConstraints(pattern=r"^\d+(-\d+)?$")] | None = None
    hash: Text | None = Field(None, description="Of the whole file")
    syntax: Text | None = Field(None, description="The hash of the symbol")
    text: Text | None = Field(None, description="The hash of the lines")
    inferred: bool | None = Field(None, description="Whether okf took it from the memory's text")


class Check(_Model):
    """Literal text that some file at `path` must contain, or that every one must lack."""

    path: Text
    contains: str | None = None
    lacks: str | None = None

    @model_validator(mode="after")
    def _require_text(self) -> Self:
        if not (self.contains or self.lacks):
            raise PydanticCustomError("check", "should have `contains` or `lacks`")
        return self


class Guard(_Model):
    """A call that an agent is stopped from making: a `command` by its words, or an `edit` of a path or a symbol."""

    command: Text | None = None
    edit: Text | None = None

    @model_validator(mode="after")
    def _require_usable(self) -> Self:
        found = guards.from_entry({"command": self.command, "edit": self.edit})
        if not found:
            raise PydanticCustomError("guard", "should have `command` or `edit`")
        for guard in found:
            fault = guard.fault()
            if fault:
                raise PydanticCustomError("guard", fault)
        return self


class Dispute(_Model):
    """A report that the content is wrong or stale. It stands while the content has this hash."""

    by: Text
    at: Timestamp | None = None
    outcome: Literal["wrong", "stale"] | None = None
    note: Text
    content_hash: Text | None = _extension(schema.HASH)


class Attachment(_Model):
    """A file stored beside the memory."""

    path: Text
    media_type: Text | None = None
    caption: Text | None = None
    content_hash: Text | None = _extension(schema.HASH)
    machine_made: Text | None = _extension(schema.MACHINE_MADE)
    made_by: Text | None = _extension(schema.MADE_BY)
    made_from: Text | None = _extension(schema.MADE_FROM)


Verifications = Annotated[
    list[Verification], BeforeValidator(_as_list, json_schema_input_type=list[Verification] | Verification)
]
Sources = Annotated[list[Source], BeforeValidator(_as_list, json_schema_input_type=list[Source] | Source)]
Parameters = Annotated[list[Parameter], BeforeValidator(_as_list, json_schema_input_type=list[Parameter] | Parameter)]


class Frontmatter(_Model):
    """The frontmatter of an OKF v0.2 concept."""

    model_config = ConfigDict(
        json_schema_extra={
            "if": {"properties": {"type": {"const": "Attested Computation"}}},
            "then": {"required": ["runtime"]},
        }
    )

    type: Text
    title: Text | None = None
    description: Text | None = None
    resource: Text | None = None
    tags: Names | None = None
    status: Literal["draft", "stable", "deprecated"] | None = None
    superseded_by: Text | None = None
    stale_after: Timestamp | None = None
    sources: Sources | None = None
    usage_window: UsageWindow | None = None
    runtime: Text | None = None
    parameters: Parameters | None = None
    computation: Text | None = None
    executor: Executor | None = None
    attester: Attester | None = None
    generated: Generated | None = None
    verified: Verifications | None = None
    content_kind: Literal["json"] | None = _extension(schema.CONTENT)
    importance: int | None = _extension(schema.IMPORTANCE, ge=1, le=10)
    entities: Names | None = _extension(schema.ENTITIES)
    when: Names | None = _extension(schema.WHEN)
    links: list[TypedLink] | None = _extension(schema.LINKS)
    about: list[About] | None = _extension(schema.ABOUT)
    checks: list[Check] | None = _extension(schema.CHECKS)
    guards: list[Guard] | None = _extension(schema.GUARDS)
    dismissed: Names | None = _extension(schema.DISMISSED)
    disputes: list[Dispute] | None = _extension(schema.DISPUTES)
    attachments: list[Attachment] | None = _extension(schema.ATTACHMENTS)
    reason: Text | None = _extension(schema.REASON)
    retired: Retirement | None = _extension(schema.RETIRED)


def lacks_runtime(fields: Mapping[str, Any]) -> bool:
    """Tell whether a memory is an Attested Computation without the `runtime` that OKF requires."""
    return fields.get("type") == "Attested Computation" and meta.is_absent(fields.get("runtime"))


def describe(error: ErrorDetails) -> str:
    """Describe one validation error, as its place and what the value should be."""
    place = ".".join(str(step) for step in error["loc"])
    if error["type"] == "missing":
        return f"{place} is required"
    # Pydantic says "Input should be a dictionary or instance of Source".
    should = re.sub(r"^\w+ should", "should", error["msg"])
    should = re.sub(r" or instance of \w+", "", should)
    return f"{place} {should}, not {error['input']!r:.60}"


def _date_to_json(value: Any) -> str:
    """Convert a date to text for `json.dumps`, and refuse any other value that JSON lacks."""
    if not isinstance(value, date):
        raise TypeError(f"{type(value).__name__} is not a JSON value")
    return value.isoformat()


def _refuse_if_too_long(changes: Mapping[str, Any]) -> None:
    """Refuse fields that cannot fit in frontmatter, before the slow work of validating and writing them.

    The length is an estimate, in which each item takes two characters beside its text.
    """
    length = 0
    pending = list(changes.values())
    while pending and length <= MAX_FRONTMATTER:
        value = pending.pop()
        if isinstance(value, str):
            length += len(value)
        elif isinstance(value, Mapping):
            length += 2 * len(value)
            pending += [*value.keys(), *value.values()]
        elif isinstance(value, list | tuple | set):
            length += 2 * len(value)
            pending += value
        else:
            length += 1
    if length > MAX_FRONTMATTER:
        raise InvalidInput(
            f"The fields are longer than {MAX_FRONTMATTER:,} characters, the limit for frontmatter. "
            "Put long text in the content."
        )


def normalise(changes: Mapping[str, Any]) -> dict[str, Any]:
    """Validate fields that are about to be written, and return them as they are written. None means removal."""
    _refuse_if_too_long(changes)
    try:
        model = Frontmatter.model_validate({"type": meta.DEFAULT_TYPE, **changes})
        values = model.model_dump(by_alias=True, exclude_unset=True)
        text = json.dumps(values, default=_date_to_json, allow_nan=False, ensure_ascii=False)
        values = json.loads(text.encode())  # Encoding refuses a lone surrogate.
        content.check(values)
    except ValidationError as error:
        raise InvalidInput(f"Invalid field: {describe(error.errors()[0])}.") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"A field cannot be stored ({error}). Use text, numbers, lists and dicts.") from None
    if changes.get(schema.ABOUT) == []:  # Unlike other empty lists it has a meaning: no anchors are to be inferred.
        values[schema.ABOUT] = []
    # Known fields come in the model's order, which is their order in a new file.
    return {name: values.get(name) for name in {**values, **changes} if name in changes}


def json_schema() -> dict[str, Any]:
    """Build the content of `schemas/frontmatter.schema.json`."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Frontmatter.model_json_schema()}
