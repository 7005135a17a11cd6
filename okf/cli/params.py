"""The options and arguments that commands share."""

import functools
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from okf.cli.output import ProgressBar
from okf.errors import InvalidInput, OkfError
from okf.format import anchors, content, escape, yaml12
from okf.format.document import MAX_FILE
from okf.format.meta import STATUSES, TRUST_TIERS
from okf.store import files, git, places
from okf.store.files import scan
from okf.store.keys import DEFAULT_NAMESPACE, Ref, is_memory
from okf.types import Content
from okf.vault import Vault

# Arguments and options that mean the same in every command.

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def together(*decorators: Decorator) -> Decorator:
    """Several decorators as one, as if they were written above each other in this order."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def named_root(root: str | None) -> str | None:
    return root or click.get_current_context().find_root().params.get("root") or os.environ.get("OKF_ROOT")


def shield_bullets(arguments: list[str]) -> list[str]:
    """Keep click from reading text such as "- done" as an option. No real argument holds a NUL."""
    return ["\0" + argument if re.match(r"-+\s", argument) else argument for argument in arguments]


def _unshielded(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_unshielded, value))
    return value.removeprefix("\0") if isinstance(value, str) else value


place_options = together(click.option("--root", hidden=True), click.option("--vault", "vault_name", hidden=True))
_secrets_option = click.option("--allow-secrets", is_flag=True, help="Store even a credential or a git-ignored file.")


def named_vault(name: str | None) -> str | None:
    return name or click.get_current_context().find_root().params.get("vault")


def with_vault(*, writes: bool = False, guarded: bool = True) -> Decorator:
    """Pass the vault as the first argument. `--root` and `--vault` may also follow the command's name.

    A command that `writes` has an actor; one that is not `guarded` writes no text that could hold a secret.
    """

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def run(root: str | None, vault_name: str | None, allow_secrets: bool = False, **arguments: Any) -> Any:
            project = places.resolve_project(named_root(root), anywhere=bool(named_vault(vault_name)))
            if not writes and not project.is_dir():
                raise InvalidInput(f"The project root {project} does not exist. Check --root and OKF_ROOT.")
            vault = open_vault(project, actor=_actor(project) if writes else None, name=vault_name)
            if allow_secrets:
                vault = vault.allowing_secrets()
            return command(vault, **{name: _unshielded(value) for name, value in arguments.items()})

        if writes and guarded:
            return place_options(_secrets_option(run))
        return place_options(run)

    return decorate


def open_vault(root: str | Path | None, *, actor: str | None = None, name: str | None = None) -> Vault:
    """Commands share one session; agents that run them side by side each set `OKF_ACTOR`."""
    progress = ProgressBar()
    click.get_current_context().call_on_close(progress.close)
    vault = Vault(root, actor=actor, progress=progress, session=f"cli {os.environ.get('OKF_ACTOR', '')}")
    click.get_current_context().call_on_close(vault.close)
    chosen = named_vault(name)
    return vault.using(chosen) if chosen else vault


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
    keys = (Ref.of(path).key for path in paths if is_memory(path))
    matching = sorted(key for key in keys if key.startswith(start) and key.isprintable())
    if os.environ.get("_OKF_COMPLETE") != "bash_complete":  # Zsh and fish quote what they are given.
        return matching
    words = os.environ.get("COMP_WORDS", "").split("\n")
    place = int(os.environ.get("COMP_CWORD", 0))
    typed = words[place] if place < len(words) else ""
    completions = [escape.bash_completion(key, typed) for key in matching]
    return [completion for completion in completions if completion]


def key_argument(name: str = "key", **settings: Any) -> Decorator:
    return click.argument(name, shell_complete=_complete_key, **settings)


def assignments(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[tuple[str, str]]:
    pairs = []
    for value in values:
        name, equals, text = value.partition("=")
        if not equals or not name.strip():
            raise click.BadParameter(f"write NAME=VALUE, not {value!r}")
        pairs.append((name.strip(), text))
    return pairs


def _yaml_fields(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, Any]:
    return {name: yaml12.parse_value(name, text) for name, text in assignments(ctx, param, values)}


def _field_filters(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, list[str]]:
    filters: dict[str, list[str]] = {}
    for name, text in assignments(ctx, param, values):
        filters.setdefault(name, []).append(text)
    return filters


def _given(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    return list(values) or None


def project_paths(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    """A path is from the working directory if it exists there, else from the project's root."""
    return [os.path.abspath(value) if os.path.lexists(value) else value for value in values] or None


def _from_here(value: str) -> str:
    """As `project_paths`, for a path that a symbol or a range of lines may follow."""
    is_here = os.path.lexists(value) or os.path.isfile(anchors.parse(value).path)
    return os.path.join(os.getcwd(), value) if is_here else value


def _anchors(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    return list(map(_from_here, values)) or None


def _checks(ctx: click.Context, param: click.Parameter, pairs: tuple[tuple[str, str], ...]) -> None:
    """Both options fill one argument. A check with an empty path stands for none, so that all can be removed."""
    ctx.params.setdefault("checks", None)
    if pairs:
        checks = [{"path": _from_here(path), str(param.name): _unshielded(text)} for path, text in pairs if path]
        ctx.params["checks"] = (ctx.params["checks"] or []) + checks


def _check_option(name: str, meaning: str) -> Decorator:
    settings: dict[str, Any] = {"nargs": 2, "multiple": True, "expose_value": False, "callback": _checks}
    return click.option(name, metavar="PATH TEXT", help=meaning, **settings)


def _links(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[dict[str, str | None]]:
    links = []
    for value in values:
        kind, _equals, key = value.rpartition("=")
        links.append({"to": key, "type": kind or None})
    return links


def many(*names: str, **settings: Any) -> Decorator:
    """A repeatable option, which is None when absent."""
    return click.option(*names, multiple=True, callback=_given, **settings)


def namespace_for(meaning: str) -> Decorator:
    return click.option("-n", "--namespace", metavar="NAME", help=meaning)


namespace_option = namespace_for("The namespace. Default: default.")
only_namespace_option = namespace_for("Only this namespace. Default: all.")
scope_option = click.option("--scope", help="project, routed, all, or names of vaults and scopes, with commas.")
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
    click.option("--importance", type=int, metavar="1-10", help="Default: 5."),
    many("--entity", "entities", metavar="NAME", help="A person, system or thing that it mentions."),
    many("--when", metavar="TEXT", help="Bring it up when a prompt, a command or its output has this text."),
    click.option(
        "--about",
        multiple=True,
        callback=_anchors,
        metavar="PATH",
        help="What it is about: FILE#SYMBOL, FILE:10-20, a file, a folder or a glob.",
    ),
    _check_option("--contains", "It holds while this file, or one of this glob, has the text."),
    _check_option("--lacks", "It holds while no file of this glob has the text."),
    click.option(
        "--attach", "attachments", multiple=True, callback=project_paths, metavar="PATH", help="A file to attach."
    ),
    click.option("--stale-after", metavar="DATE", help="When it needs checking again."),
    click.option(
        "--set", "fields", metavar="NAME=VALUE", multiple=True, callback=_yaml_fields, help="Any field, as YAML."
    ),
)
store_options = together(
    content_options,
    namespace_option,
    many("-t", "--tag", "tags", metavar="TAG", help="Its tags, in place of any that it has."),
    field_options,
    click.option("--link", "links", multiple=True, callback=_links, metavar="[TYPE=]KEY", help="A memory to link to."),
    many("--supersedes", metavar="KEY", help="A memory that it replaces."),
    json_option,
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
    click.option("--about", multiple=True, callback=_anchors, metavar="PATH", help="About this file or folder."),
    many("--entity", metavar="NAME", help="Mentioning this entity."),
    click.option("--since", metavar="DATE", help="Last changed on or after this date."),
    click.option("--until", metavar="DATE", help="Last changed on or before this date."),
    click.option(
        "--field", "fields", metavar="NAME=VALUE", multiple=True, callback=_field_filters, help="With this field."
    ),
)


# Content from an argument, a file or standard input.


def read_content(text: str | None, file: str | None, *, as_dict: bool) -> Content:
    if text is not None and file:
        raise click.UsageError("Give the text or --file, not both.")
    if file and file != "-":
        with files.explained("read", file), open(file, "rb") as stream:
            text = content.from_input(stream.read(MAX_FILE + 1), file)
    elif text in (None, "-"):
        asked_for_stdin = "-" in (text, file)
        if not sys.stdin or (sys.stdin.isatty() and not asked_for_stdin):
            raise click.UsageError("Give the text as an argument, with --file, or on standard input.")
        text = content.from_input(sys.stdin.buffer.read(MAX_FILE + 1), "Standard input")
    if not text:
        raise InvalidInput("The text is empty. Give the text to store.")
    return content.from_json(text) if as_dict else text


def optional_content(text: str | None, file: str | None, *, as_dict: bool, attached: object) -> Content | None:
    """A memory with attachments needs no text."""
    if attached and text is None and not file:
        return None
    return read_content(text, file, as_dict=as_dict)
