"""Make a tool of a function, and take its arguments as models really send them."""

import inspect
import json
from collections.abc import Callable, Collection
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Annotated, Any, NamedTuple

from mcp import types
from pydantic import BaseModel, BeforeValidator, Field, ValidationError, WithJsonSchema, create_model

from okf.debug import suppress
from okf.errors import InvalidInput
from okf.format import escape
from okf.format.meta import several
from okf.format.models import describe
from okf.server import resources
from okf.vault import Vault

# A call's arguments as models really send them: what is clear is taken, and a likely mistake is never ignored.

_ALIASES = {"type": "concept_type"}
# A tool's main argument is the first of these that it has. Ignoring a synonym would leave the call without it.
_SYNONYMS = {
    "query": ("q", "text", "search", "question", "keywords", "term", "terms"),
    "content": ("text", "body", "value", "memory", "note", "fact"),
    "key": ("id", "uri", "name", "path"),
}
_KEYS = ("key", "source", "target")
_KEY_LISTS = ("supersedes", "derived_from", "links", "sources", "close_loops")


def clean_arguments(arguments: dict[str, Any], known: Collection[str]) -> tuple[dict[str, Any], list[str]]:
    """The arguments that the tool knows, and a warning for each of the others."""
    # Clients fill unused arguments with empty values, which must not wipe a field.
    given = {name: value for name, value in arguments.items() if value not in (None, "", [], {})}
    if arguments.get("content") == {}:
        given["content"] = {}
    if arguments.get("content") == "" and "create_only" in known:  # `memory_store` decides what that means.
        given["content"] = ""
    for alias, name in _ALIASES.items():
        if alias in given and alias not in known and name in known and name not in given:
            given[name] = given.pop(alias)
    warnings = []
    for name in [name for name in given if name not in known]:
        meant = _probably_meant(name, given, known)
        if meant:
            raise InvalidInput(f"Unknown argument {name!r:.80}. Did you mean {meant!r}? Nothing was done.")
        warnings.append(f"Unknown argument {name!r:.80} was ignored.")
    return _with_keys_for_uris({name: value for name, value in given.items() if name in known}), warnings


def _probably_meant(name: str, given: dict[str, Any], known: Collection[str]) -> str | None:
    main = next((main for main in _SYNONYMS if main in known), None)
    matches = [main] if main and main not in given and name.lower() in _SYNONYMS[main] else []
    matches += get_close_matches(name.lower()[:80], known, n=1, cutoff=0.75)
    matches += [other for other in known if other.endswith(f"_{name}")]
    return matches[0] if matches else None


def _with_keys_for_uris(given: dict[str, Any]) -> dict[str, Any]:
    """The first key of a call sets its namespace, and any other is named from there."""
    given |= {name: _qualified(given[name]) for name in _KEY_LISTS if name in given}
    names = [name for name in _KEYS if name in given]
    for name in names:
        if not str(given[name]).startswith(resources.SCHEME):
            continue
        namespace, key = resources.parse(given[name])
        if name != names[0]:
            given[name] = f"{namespace}:{key}"
        elif given.setdefault("namespace", namespace) == namespace:
            given[name] = key
        else:
            raise InvalidInput(f"The URI in `{name}` is of another namespace than `namespace`. Leave `namespace` out.")
    return given


def _qualified(value: Any) -> Any:
    """Of a key, a link or a list of them."""
    if isinstance(value, list):
        return [item if isinstance(item, list) else _qualified(item) for item in value]
    if isinstance(value, dict) and isinstance(value.get("to"), str):
        return value | {"to": _qualified(value["to"])}
    if isinstance(value, str) and value.startswith(resources.SCHEME):
        return ":".join(resources.parse(value))
    return value


# Turn a typed function into a tool with a flat, small schema and forgiving, but never silent, arguments.

_READ_ONLY = types.ToolAnnotations(
    read_only_hint=True, destructive_hint=False, idempotent_hint=True, open_world_hint=False
)
_MESSAGE_END = 300  # characters


class Opened(NamedTuple):
    vault: Vault
    warnings: list[str]


class Image(NamedTuple):
    base64: str
    media_type: str


class Reply(NamedTuple):
    text: str
    data: dict[str, Any]
    image: Image | None = None
    budget: int | None = None  # characters for the text and the warnings together


def _decoded(value: Any) -> Any:
    """Some clients send lists and objects as JSON text."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _names(value: Any) -> Any:
    value = _decoded(value)
    if not isinstance(value, str):
        return value
    return [name.strip() for name in value.split(",") if name.strip()]


def _paths(value: Any) -> Any:
    """A glob's braces have commas of their own."""
    return [value] if isinstance(value, str) and "{" in value and not value.startswith("[") else _names(value)


def _several(value: Any) -> list[Any]:
    return several(_decoded(value))


def _objects(value: Any) -> Any:
    value = _decoded(value)
    return [value] if isinstance(value, dict) else value


def objects_or(name: str) -> Any:
    """For a list of objects, each of which a client may shorten to its one required value."""

    def expanded(value: Any) -> list[Any]:
        return [{name: item} if isinstance(item, str) else item for item in several(_decoded(value))]

    return BeforeValidator(expanded)


def doc(text: str) -> Any:
    return Field(description=text)


Names = Annotated[list[str] | None, BeforeValidator(_names)]
Paths = Annotated[list[str] | None, BeforeValidator(_paths)]
Sentences = Annotated[list[str] | None, BeforeValidator(_several)]
_TEXT_OR_OBJECT = {"anyOf": [{"type": "string"}, {"type": "object"}]}
Lessons = Annotated[
    list[str | dict[str, Any]] | None,
    BeforeValidator(_several),
    WithJsonSchema({"type": "array", "items": _TEXT_OR_OBJECT}),
]
Lesson = Annotated[str | dict[str, Any] | None, BeforeValidator(_decoded), WithJsonSchema(_TEXT_OR_OBJECT)]
Object = Annotated[dict[str, Any] | None, BeforeValidator(_decoded)]
Objects = Annotated[list[dict[str, Any]] | None, BeforeValidator(_objects)]
Text = str | None
Scope = Annotated[Names, doc("all, branches or vaults")]
# The schema was released as one string, which a client that checks it must still be able to send.
TextOrList = Annotated[list[str] | None, BeforeValidator(_several), WithJsonSchema({"type": "string"})]


@dataclass
class Tool:
    """The function takes the vault first. The parameters that choose and open the vault are added to its own."""

    function: Callable[..., Reply]
    annotations: types.ToolAnnotations
    reads: bool  # whether it is of use on a read-only server

    @property
    def name(self) -> str:
        return self.function.__name__

    @cached_property
    def _model(self) -> type[BaseModel]:
        _vault, *parameters = inspect.signature(self.function).parameters.values()
        fields: dict[str, Any] = {}
        for parameter in parameters:
            default = ... if parameter.default is parameter.empty else parameter.default  # `...` means required.
            fields[parameter.name] = (parameter.annotation, default)
        fields |= {"project_root": (Text, None), "vault": (Text, None)}
        if fields.keys() & {"content", "append", "note", "facts", "repairs"}:  # It takes text to store.
            fields["allow_secrets"] = (bool, False)
        return create_model(self.name, __config__={"coerce_numbers_to_str": True}, **fields)

    @cached_property
    def _parameters(self) -> Collection[str]:
        return self._model.model_fields.keys()

    @cached_property
    def _schema(self) -> dict[str, Any]:
        schema = self._model.model_json_schema()
        schema["properties"] = {name: _slim(field) for name, field in schema["properties"].items()}
        del schema["title"]
        return schema

    def definition(self, *, read_only: bool) -> types.Tool:
        """On a `read_only` server, no tool can change a memory."""
        hints = _READ_ONLY if read_only and self.annotations.destructive_hint else self.annotations
        description = " ".join((self.function.__doc__ or "").split())
        return types.Tool(name=self.name, description=description, input_schema=self._schema, annotations=hints)

    def call(self, sent: dict[str, Any], open_vault: Callable[[str | None, str | None], Opened]) -> Reply:
        given, unused = clean_arguments(sent, self._parameters)
        try:
            values = vars(self._model.model_validate(given))
        except ValidationError as error:
            raise InvalidInput(" ".join([f"Invalid argument: {describe(error.errors()[0])}.", *unused])) from None
        vault, notes = open_vault(values.pop("project_root"), values.pop("vault"))
        if values.pop("allow_secrets", False):
            vault = vault.allowing_secrets()
        try:
            reply = self.function(vault, **values)
        except InvalidInput as error:
            raise InvalidInput(" ".join([str(error), *unused])) from None
        warnings = [*reply.data.get("warnings", ()), *notes, *unused]
        return Reply(_with_warnings(reply, warnings), reply.data | {"warnings": warnings}, reply.image)


def one_line(message: str) -> str:
    """A message may repeat an argument of any length. Its start has the cause, and its end the remedy."""
    cut = len(message) - 2 * _MESSAGE_END
    if cut > _MESSAGE_END:
        message = f"{message[:_MESSAGE_END]} […{cut} characters cut…] {message[-_MESSAGE_END:]}"
    return escape.line(message)


def _with_warnings(reply: Reply, warnings: list[str]) -> str:
    ending = "".join(f"\nWarning: {one_line(warning)}" for warning in warnings)
    if reply.budget is None or len(reply.text) + len(ending) <= reply.budget:
        return reply.text + ending
    ending = _cut(ending, max(reply.budget // 4, reply.budget - len(reply.text)))
    return _cut(reply.text, reply.budget - len(ending)) + ending


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def tool(
    *, read_only: bool = False, destructive: bool = False, idempotent: bool = True, reads: bool = False
) -> Callable[..., Tool]:
    hints = _READ_ONLY
    if not read_only:
        hints = types.ToolAnnotations(
            read_only_hint=False, destructive_hint=destructive, idempotent_hint=idempotent, open_world_hint=False
        )
    return lambda function: Tool(function, hints, reads or read_only)


def _slim(schema: dict[str, Any]) -> dict[str, Any]:
    """Drop what costs tokens and tells an agent nothing."""
    slim = {name: value for name, value in schema.items() if name not in ("title", "additionalProperties", "anyOf")}
    if slim.get("default") is None or slim["default"] is False:
        slim.pop("default", None)
    if "items" in slim:
        slim["items"] = _slim(slim["items"])
    options = [_slim(option) for option in schema.get("anyOf", ()) if option.get("type") != "null"]
    if len(options) == 1:
        return slim | options[0]
    if options:
        slim["anyOf"] = options
    return slim
