"""Arguments and options that mean the same in every command."""

import functools
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from okf import git, places
from okf.cli.output import ProgressBar
from okf.errors import InvalidInput, OkfError
from okf.format import content, yaml12
from okf.format.document import MAX_FILE
from okf.format.fields import STATUSES, TRUST_TIERS
from okf.store import files
from okf.store.keys import DEFAULT_NAMESPACE, Ref, is_memory
from okf.store.scan import scan
from okf.vault import Vault

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def together(*decorators: Decorator) -> Decorator:
    return lambda function: functools.reduce(lambda inner, outer: outer(inner), reversed(decorators), function)


def named_root(root: str | None) -> str | None:
    return root or click.get_current_context().find_root().params.get("root") or os.environ.get("OKF_ROOT")


def shield_bullets(arguments: list[str]) -> list[str]:
    """Keep click from reading text such as "- done" as an option. No real argument holds a NUL."""
    return ["\0" + argument if re.match(r"-+\s", argument) else argument for argument in arguments]


def _unshielded(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_unshielded, value))
    return value.removeprefix("\0") if isinstance(value, str) else value


root_option = click.option("--root", metavar="DIR", hidden=True)


def with_vault(*, writes: bool = False) -> Decorator:
    """Pass the vault as the first argument. `--root` may also follow the command's name."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def run(root: str | None, **arguments: Any) -> Any:
            vault = Vault(named_root(root))
            if not writes and not vault.root.is_dir():
                raise InvalidInput(f"The project root {vault.root} does not exist. Check --root and OKF_ROOT.")
            actor = _actor(vault.root) if writes else None
            arguments = {name: _unshielded(value) for name, value in arguments.items()}
            return command(Vault(vault.root, actor=actor, progress=ProgressBar()), **arguments)

        return root_option(run)

    return decorate


def at_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))


def _actor(project: Path) -> str:
    return os.environ.get("OKF_ACTOR") or (git.person(project) if at_terminal() else "process:okf-cli")


def _complete_key(ctx: click.Context, _: click.Parameter, start: str) -> list[str]:
    try:
        root = Vault(ctx.params.get("root") or ctx.find_root().params.get("root")).root
        paths = scan(places.vault_folder(root), ctx.params.get("namespace") or DEFAULT_NAMESPACE).files
    except OkfError:
        return []
    return sorted(key for path in paths if is_memory(path) and (key := Ref.of(path).key).startswith(start))


def key_argument(name: str = "key", **settings: Any) -> Decorator:
    return click.argument(name, shell_complete=_complete_key, **settings)


def _assignments(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[tuple[str, str]]:
    for value in values:
        if not value.partition("=")[0].strip() or "=" not in value:
            raise click.BadParameter(f"write NAME=VALUE, not {value!r}")
    return [(name.strip(), text) for name, _, text in (value.partition("=") for value in values)]


def _yaml_fields(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, Any]:
    return {name: yaml12.parse_value(name, text) for name, text in _assignments(ctx, param, values)}


def _field_filters(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, list[str]]:
    pairs = _assignments(ctx, param, values)
    return {name: [text for other, text in pairs if other == name] for name, _ in pairs}


def _given(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    return list(values) or None


def many(*names: str, **settings: Any) -> Decorator:
    """A repeatable option, which is None when absent."""
    return click.option(*names, multiple=True, callback=_given, **settings)


namespace_option = click.option("-n", "--namespace", metavar="NAME", help="The namespace. Default: default.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
revision_guard = click.option("--if-revision", metavar="REV", help="Refuse unless the memory is at this revision.")
content_options = together(
    click.option("-f", "--file", metavar="PATH", help="Read the text from a file; - is standard input."),
    click.option("--dict", "as_dict", is_flag=True, help="The text is JSON: store it as dict content."),
)
field_options = together(
    click.option("--title", help="The display name."),
    click.option("--description", help="One sentence."),
    click.option("--type", help="The kind of concept. Default: Agent Memory."),
    click.option("--resource", metavar="URI", help="What the memory describes."),
    click.option("--status", metavar="STATUS", help=f"One of {', '.join(STATUSES)}."),
    click.option("--stale-after", metavar="DATE", help="When it needs checking again."),
    click.option(
        "--set", "fields", metavar="NAME=VALUE", multiple=True, callback=_yaml_fields, help="Any field, as YAML."
    ),
)
filter_options = together(
    many("-n", "--namespace", metavar="NAME", help="Only this namespace, or glob pattern. Default: all."),
    many("-t", "--tag", "tags", metavar="TAG", help="With any of these tags."),
    click.option("--all-tags", is_flag=True, help="Require every --tag."),
    many("--type", help="Of this type."),
    many("--status", metavar="STATUS", help=f"One of {', '.join(STATUSES)}."),
    many("--trust", metavar="TIER", help=f"One of {', '.join(TRUST_TIERS)}."),
    click.option("--stale/--fresh", default=None, help="Only stale memories, or only fresh ones."),
    click.option("--prefix", help="With a key that starts so."),
    click.option("--since", metavar="DATE", help="Last changed on or after this date."),
    click.option("--until", metavar="DATE", help="Last changed on or before this date."),
    click.option(
        "--field", "fields", metavar="NAME=VALUE", multiple=True, callback=_field_filters, help="With this field."
    ),
)


def read_content(text: str | None, file: str | None, as_dict: bool) -> content.Content:
    """The content from the argument, a file or standard input."""
    if text is not None and file:
        raise click.UsageError("Give the text or --file, not both.")
    if file and file != "-":
        with files.explained("read", file), open(file, "rb") as stream:
            text = content.from_input(stream.read(MAX_FILE + 1), file)
    elif text in (None, "-"):
        if not sys.stdin or (sys.stdin.isatty() and "-" not in (text, file)):
            raise click.UsageError("Give the text as an argument, with --file, or on standard input.")
        text = content.from_input(sys.stdin.buffer.read(MAX_FILE + 1), "Standard input")
    if not text:
        raise InvalidInput("The text is empty. Give the text to store.")
    return content.from_json(text) if as_dict else text
