"""The public interfaces as one fact a line. A release may add lines, and never loses one."""

import ast
import asyncio
import dataclasses
import inspect
import json
from pathlib import Path

import click

import okf
from okf.cli import main
from okf.describe import describe
from okf.server.app import Server

PINNED = Path(__file__).with_name("interfaces.txt")
FUNCTION = type(lambda: None)
PARTS = ("attachments", "captures", "checkpoint", "drafts", "exchange", "graph", "session")
RESULTS = {
    *filter(dataclasses.is_dataclass, describe.registry),
    *(okf.Memory, okf.Hit, okf.Indexed, okf.AttachmentContent, okf.Node, okf.Gap, okf.Item),
    *(okf.Report, okf.Finding, okf.Changes),
}


def _members(label, kind):
    for name, member in vars(kind).items():
        if name == "__init__" and kind is okf.Vault:
            yield from _parameters(label, member)
        elif not name.startswith("_"):
            yield f"{label}.{name}"
            if callable(member):
                yield from _parameters(f"{label}.{name}", member)


def _parameters(label, function):
    _, *parameters = inspect.signature(function).parameters.values()
    named = [parameter for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD]
    yield f"{label} requires {[parameter.name for parameter in named if parameter.default is parameter.empty]}"
    for place, parameter in enumerate(named):
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        yield f"{label}({'*' if parameter.kind == parameter.KEYWORD_ONLY else place}: {parameter.name}{default})"


def python():
    yield from (f"okf.{name}" for name in okf.__all__)
    yield from _members("Vault", okf.Vault)
    for name in PARTS:
        yield from _members(f"Vault.{name}", type(getattr(okf.Vault("."), name)))
    for kind in (okf.Filters, okf.Fields, okf.Details, okf.Learnt):
        yield from (f"**{kind.__name__} {name}" for name in kind.__annotations__)
    for kind in RESULTS:
        inherited = {name for base in kind.__bases__ for name in getattr(base, "__dataclass_fields__", ())}
        names = (field.name for field in dataclasses.fields(kind) if field.repr and field.name not in inherited)
        yield from (f"{kind.__name__}.{name}" for name in names)


def exported():
    """The properties and methods of every exported class, and the attributes of the lists."""
    for name in okf.__all__:
        kind = getattr(okf, name)
        if dataclasses.is_dataclass(kind):
            yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind) if field.repr)
        if dataclasses.is_dataclass(kind) or name in ("Results", "Hits"):
            members = (member for member in vars(kind) if not member.startswith("_"))
            yield from (f"{name}.{member}" for member in members if isinstance(vars(kind)[member], property | FUNCTION))
    yield from (f"Results.{name}" for name in vars(okf.Results()))
    yield from (f"Hits.{name}" for name in vars(okf.Hits([], [], mode="keyword")))


_STRING = '{"type": "string"}'
_STRING_OR_OBJECT = '{"anyOf": [{"type": "string"}, {"type": "object"}]}'


def is_kept(line, present):
    """Whether a pinned fact still holds. An argument may gain a default or a type, and a call may require fewer."""
    label, requires, names = line.partition(" requires ")
    if requires:
        now = (other.partition(requires) for other in present if requires in other)
        return any(
            name == label and set(ast.literal_eval(some)) <= set(ast.literal_eval(names)) for name, _, some in now
        )
    if line.startswith("mcp: ") and line.replace(_STRING, _STRING_OR_OBJECT) in present:
        return True
    if f"{line}, repeatable" in present:
        return True
    had_no_default = line.endswith(")") and "=" not in line
    return line in present or (had_no_default and any(other.startswith(f"{line[:-1]}=") for other in present))


def command_line():
    commands = {name: main.get_command(None, name) for name in main.list_commands(None)}
    for name, command in {"okf": main, **commands}.items():
        required = [parameter.opts[-1] for parameter in command.params if parameter.required]
        yield f"{name} requires {required}"
        arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
        for parameter in command.params:
            flags = (
                [arguments.index(parameter)] if parameter in arguments else parameter.opts + parameter.secondary_opts
            )
            values = "flag" if getattr(parameter, "is_flag", False) else f"takes {parameter.nargs}"
            yield from (f"{name} {flag} {values}{', repeatable' * parameter.multiple}" for flag in flags)
            yield from (f"{name} {flags[0]} = {choice}" for choice in getattr(parameter.type, "choices", ()))


def server():
    offered = Server(None, vault=None, tools="all", read_only=False)
    for tool in asyncio.run(offered.list_tools()):
        yield f"{tool.name} requires {tool.input_schema.get('required', [])}"
        for name, schema in tool.input_schema["properties"].items():
            shape = {key: value for key, value in schema.items() if key not in ("description", "enum")}
            yield f"{tool.name} {name} {json.dumps(shape, sort_keys=True)}"
            yield from (f"{tool.name} {name} = {choice}" for choice in schema.get("enum", ()))
    yield from (f"prompt {prompt.name}" for prompt in asyncio.run(offered.list_prompts()))
    yield from (f"resource {item.uri_template}" for item in asyncio.run(offered.list_resource_templates()))


def present():
    faces = {"python": [*python(), *exported()], "cli": command_line(), "mcp": server()}
    return {f"{face}: {line}" for face, lines in faces.items() for line in lines}


def pinned():
    return set(PINNED.read_text(encoding="utf-8").splitlines())
