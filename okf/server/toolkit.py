"""Make an MCP tool with a small, flat schema of a typed function, and take its arguments as models send them."""

import dataclasses
import inspect
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Annotated, Any, NamedTuple

from mcp import types
from pydantic import BaseModel, BeforeValidator, Field, ValidationError, WithJsonSchema, create_model

from okf import call
from okf.debug import suppress
from okf.errors import InvalidInput
from okf.format import escape
from okf.format.meta import several
from okf.format.models import describe
from okf.server import resources
from okf.vault import Vault

# Cleaning a call's arguments. What is clear is accepted, and a likely mistake is refused.

_ALIASES = {"type": "concept_type"}
# A tool's main parameter is the first of these that it has. If a synonym were ignored, the call would lack it.
_SYNONYMS = {
    "query": ("q", "text", "search", "question", "keywords", "term", "terms"),
    "content": ("text", "body", "value", "memory", "note", "fact"),
    "key": ("id", "uri", "name", "path"),
}
_KEYS = ("key", "source", "target")
_KEY_LISTS = ("supersedes", "derived_from", "links", "sources", "close_loops")


def clean_arguments(
    arguments: dict[str, Any], known: Collection[str], listed: Collection[str]
) -> tuple[dict[str, Any], list[str]]:
    """Return the arguments that the tool knows, and a warning for each of the others.

    An unknown name that resembles a known one is refused, since ignoring it would do something else than was meant.
    The error suggests only a name that the client was shown, which are those in `listed`.
    """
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
            hint = f" Did you mean {meant!r}?" if meant in listed else ""
            raise InvalidInput(f"Unknown argument {name!r:.80}.{hint} Nothing was done.")
        warnings.append(f"Unknown argument {name!r:.80} was ignored.")
    return _with_keys_for_uris({name: value for name, value in given.items() if name in known}), warnings


def _probably_meant(name: str, given: dict[str, Any], known: Collection[str]) -> str | None:
    """Return the parameter that an unknown argument is a synonym or a misspelling of, if there is one."""
    main = next((main for main in _SYNONYMS if main in known), None)
    matches = [main] if main and main not in given and name.lower() in _SYNONYMS[main] else []
    matches += get_close_matches(name.lower()[:80], known, n=1, cutoff=0.75)
    matches += [other for other in known if other.endswith(f"_{name}")]
    return matches[0] if matches else None


def _with_keys_for_uris(given: dict[str, Any]) -> dict[str, Any]:
    """Replace each `memory://` URI among the arguments with a key.

    The first key of a call sets the call's namespace. Any other becomes `namespace:key`.
    """
    given |= {name: _uris_to_names(given[name]) for name in _KEY_LISTS if name in given}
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


def _uris_to_names(value: Any) -> Any:
    """Turn a `memory://` URI into `namespace:key`, in a key, a link or a list of either."""
    if isinstance(value, list):
        return [item if isinstance(item, list) else _uris_to_names(item) for item in value]
    if isinstance(value, dict) and isinstance(value.get("to"), str):
        return value | {"to": _uris_to_names(value["to"])}
    if isinstance(value, str) and value.startswith(resources.SCHEME):
        return ":".join(resources.parse(value))
    return value


# What a tool is given, and what it returns

_READ_ONLY = types.ToolAnnotations(
    read_only_hint=True, destructive_hint=False, idempotent_hint=True, open_world_hint=False
)
_MESSAGE_END = 300  # characters that are kept at each end of a long message


class Opened(NamedTuple):
    """The vault of a call, and any warnings from choosing it."""

    vault: Vault
    warnings: list[str]


class Image(NamedTuple):
    base64: str
    media_type: str


class Reply(NamedTuple):
    """What a tool returns: text for the model, and the same as structured data."""

    text: str
    data: dict[str, Any]
    image: Image | None = None
    budget: int | None = None  # characters for the text and the warnings together


# The types of parameters. Each also accepts the looser forms that clients send.


def _decode_json(value: Any) -> Any:
    """Parse a list or an object that a client sent as JSON text. Return any other value as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _split_names(value: Any) -> Any:
    """Accept a list of names that is sent as JSON text, or as one text with commas."""
    value = _decode_json(value)
    if not isinstance(value, str):
        return value
    return [name.strip() for name in value.split(",") if name.strip()]


def _split_paths(value: Any) -> Any:
    """Accept paths as `_split_names` does, but never split a glob with braces, which has commas of its own."""
    return [value] if isinstance(value, str) and "{" in value and not value.startswith("[") else _split_names(value)


def _as_list(value: Any) -> list[Any]:
    """Accept a single value in place of a list."""
    return several(_decode_json(value))


def _as_objects(value: Any) -> Any:
    """Accept a single object in place of a list of objects."""
    value = _decode_json(value)
    return [value] if isinstance(value, dict) else value


def objects_or(name: str) -> Any:
    """Build a validator for a list of objects, which accepts a text in place of `{name: text}`."""

    def expand(value: Any) -> list[Any]:
        return [{name: item} if isinstance(item, str) else item for item in several(_decode_json(value))]

    return BeforeValidator(expand)


def doc(text: str) -> Any:
    """Build the annotation that gives a parameter its description in the schema."""
    return Field(description=text)


Names = Annotated[list[str] | None, BeforeValidator(_split_names)]
Paths = Annotated[list[str] | None, BeforeValidator(_split_paths)]
Sentences = Annotated[list[str] | None, BeforeValidator(_as_list)]
_TEXT_OR_OBJECT = {"anyOf": [{"type": "string"}, {"type": "object"}]}
Lessons = Annotated[
    list[str | dict[str, Any]] | None,
    BeforeValidator(_as_list),
    WithJsonSchema({"type": "array", "items": _TEXT_OR_OBJECT}),
]
Lesson = Annotated[str | dict[str, Any] | None, BeforeValidator(_decode_json), WithJsonSchema(_TEXT_OR_OBJECT)]
Object = Annotated[dict[str, Any] | None, BeforeValidator(_decode_json)]
Objects = Annotated[list[dict[str, Any]] | None, BeforeValidator(_as_objects)]
Text = str | None
Scope = Annotated[Names, doc("all, branches or vaults")]
# The schema was released as one string, which a client that checks it must still be able to send.
TextOrList = Annotated[list[str] | None, BeforeValidator(_as_list), WithJsonSchema({"type": "string"})]


# Tools


class Options:
    """The base of a dataclass that groups parameters. A tool's schema lists its fields in place of the group."""

    def as_arguments(self) -> Any:
        """Return the fields as keyword arguments for the library, which says `type` for `concept_type`."""
        return {"type" if name == "concept_type" else name: value for name, value in vars(self).items()}


class Parameter(NamedTuple):
    annotation: Any
    default: Any = None  # `...` if it is required


Arguments = dict[str, Any]


@dataclass
class Tool:
    """An MCP tool. Besides `parameters`, its schema has those that choose and open the vault."""

    name: str
    description: str
    parameters: dict[str, Parameter]
    run: Callable[[Vault, Arguments], Reply]  # takes a valid value for each of `parameters`
    annotations: types.ToolAnnotations
    reads: bool  # whether it is of use on a read-only server
    described: Mapping[str, str]  # descriptions by parameter, in place of any in the parameter's annotation
    listed: tuple[str, ...] | None = None  # the parameters that the schema shows, if not all. A call may pass any.

    def listing_only(self, *names: str, **described: str) -> "Tool":
        """Return a copy whose schema shows only these parameters. Those given by keyword get that description."""
        return dataclasses.replace(self, listed=(*names, *described), described={**self.described, **described})

    @cached_property
    def _model(self) -> type[BaseModel]:
        """The model that validates a call. It is built at first use, which keeps the server's start short."""
        fields: dict[str, Any] = {name: tuple(parameter) for name, parameter in self.parameters.items()}
        fields |= {"project_root": (Text, None), "vault": (Text, None)}
        if fields.keys() & {"content", "append", "note", "facts", "repairs"}:  # It takes text to store.
            fields["allow_secrets"] = (bool, False)
        return create_model(self.name, __config__={"coerce_numbers_to_str": True}, **fields)

    @cached_property
    def _accepted_names(self) -> Collection[str]:
        return self._model.model_fields.keys()

    @cached_property
    def _listed_names(self) -> Collection[str]:
        return self.listed or self._accepted_names

    @cached_property
    def _schema(self) -> dict[str, Any]:
        schema = self._model.model_json_schema()
        properties = {name: _slim_schema(schema["properties"][name]) for name in self._listed_names}
        for name in properties.keys() & self.described.keys():
            properties[name]["description"] = self.described[name]
        del schema["title"]
        return schema | {"properties": properties}

    def definition(self, *, read_only: bool) -> types.Tool:
        """Return the tool as it is listed to clients. On a `read_only` server, no tool is marked as destructive."""
        hints = _READ_ONLY if read_only and self.annotations.destructive_hint else self.annotations
        return types.Tool(name=self.name, description=self.description, input_schema=self._schema, annotations=hints)

    def call(self, sent: dict[str, Any], open_vault: Callable[[str | None, str | None], Opened]) -> Reply:
        """Validate the arguments that were sent, open the vault, run the tool, and add all warnings to its reply."""
        given, ignored = clean_arguments(sent, self._accepted_names, self._listed_names)
        try:
            values = vars(self._model.model_validate(given))
        except ValidationError as error:
            raise InvalidInput(" ".join([f"Invalid argument: {describe(error.errors()[0])}.", *ignored])) from None
        with call.offering(self.listed):
            vault, notes = open_vault(values.pop("project_root"), values.pop("vault"))
            if values.pop("allow_secrets", False):
                vault = vault.allowing_secrets()
            try:
                reply = self.run(vault, values)
            except InvalidInput as error:
                raise InvalidInput(" ".join([str(error), *ignored])) from None
        warnings = [*reply.data.get("warnings", ()), *notes, *ignored]
        return Reply(_with_warnings(reply, warnings), reply.data | {"warnings": warnings}, reply.image)


def one_line(message: str) -> str:
    """Return a message as one line of bounded length.

    A message may repeat an argument of any length. The middle is cut, since the start has the cause and the end has the
    remedy.
    """
    cut = len(message) - 2 * _MESSAGE_END
    if cut > _MESSAGE_END:
        message = f"{message[:_MESSAGE_END]} […{cut} characters cut…] {message[-_MESSAGE_END:]}"
    return escape.line(message)


def _with_warnings(reply: Reply, warnings: list[str]) -> str:
    """Return the reply's text followed by the warnings, within its budget. The warnings may take a quarter of that."""
    ending = "".join(f"\nWarning: {one_line(warning)}" for warning in warnings)
    if reply.budget is None or len(reply.text) + len(ending) <= reply.budget:
        return reply.text + ending
    ending = _truncate(ending, max(reply.budget // 4, reply.budget - len(reply.text)))
    return _truncate(reply.text, reply.budget - len(ending)) + ending


def _truncate(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def tool(
    *,
    read_only: bool = False,
    destructive: bool = False,
    idempotent: bool = True,
    reads: bool = False,
    described: Mapping[str, str] | None = None,
) -> Callable[..., Tool]:
    """Decorate a function to make it a tool, whose description is the docstring. The function takes the vault first.

    `reads` marks a tool that can write but is still of use on a read-only server. The other flags are MCP's hints.
    `described` has descriptions for the parameters that choose and open the vault, which the function does not declare.
    """
    hints = _READ_ONLY
    if not read_only:
        hints = types.ToolAnnotations(
            read_only_hint=False, destructive_hint=destructive, idempotent_hint=idempotent, open_world_hint=False
        )

    def decorate(function: Callable[..., Reply]) -> Tool:
        parameters, groups = _read_signature(function)

        def run(vault: Vault, arguments: Arguments) -> Reply:
            grouped = dict(arguments)
            for name, options in groups.items():
                grouped[name] = options(**{field: grouped.pop(field) for field in options.__annotations__})
            return function(vault, **grouped)

        description = " ".join((function.__doc__ or "").split())
        return Tool(function.__name__, description, parameters, run, hints, reads or read_only, described or {})

    return decorate


def _read_signature(function: Callable[..., Reply]) -> tuple[dict[str, Parameter], dict[str, type[Options]]]:
    """Return a tool's parameters with each group of options expanded in its place, and the groups by name."""
    parameters = {}
    groups = {}
    _vault, *declared = inspect.signature(function).parameters.values()
    for one in declared:
        if Options in getattr(one.annotation, "__bases__", ()):
            groups[one.name] = one.annotation
            for field in dataclasses.fields(one.annotation):
                parameters[field.name] = Parameter(field.type, field.default)
        else:
            parameters[one.name] = Parameter(one.annotation, ... if one.default is one.empty else one.default)
    return parameters, groups


def _slim_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Drop from a schema what costs tokens and tells an agent nothing: titles, null and empty defaults."""
    slim = {name: value for name, value in schema.items() if name not in ("title", "additionalProperties", "anyOf")}
    if slim.get("default") is None or slim["default"] is False:
        slim.pop("default", None)
    if "items" in slim:
        slim["items"] = _slim_schema(slim["items"])
    options = [_slim_schema(option) for option in schema.get("anyOf", ()) if option.get("type") != "null"]
    if len(options) == 1:
        return slim | options[0]
    if options:
        slim["anyOf"] = options
    return slim
