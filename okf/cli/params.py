"""What the commands share on the way in: opening the vault, common options and arguments, and reading content."""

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

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def together(*decorators: Decorator) -> Decorator:
    """Combine decorators into one, as if they were written above each other in this order."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def named_root(root: str | None) -> str | None:
    """Return the project that the user named: after the command, else before it, else in `OKF_ROOT`."""
    return root or click.get_current_context().find_root().params.get("root") or os.environ.get("OKF_ROOT")


def shield_bullets(arguments: list[str]) -> list[str]:
    """Put a NUL before each argument such as "- done", which click would otherwise read as an option.

    No real argument holds a NUL, so `_unshielded` can safely take it off again.
    """
    return ["\0" + argument if re.match(r"-+\s", argument) else argument for argument in arguments]


def _unshielded(value: Any) -> Any:
    """Remove the NUL that `shield_bullets` put before a value, or before each value of a list."""
    if isinstance(value, list | tuple):
        return type(value)(map(_unshielded, value))
    return value.removeprefix("\0") if isinstance(value, str) else value


place_options = together(click.option("--root", hidden=True), click.option("--vault", "vault_name", hidden=True))
_secrets_option = click.option("--allow-secrets", is_flag=True, help="Store even a credential or a git-ignored file.")


def named_vault(name: str | None) -> str | None:
    """Return the vault that `--vault` names, after the command or else before it."""
    return name or click.get_current_context().find_root().params.get("vault")


def with_vault(*, writes: bool = False, guarded: bool = True) -> Decorator:
    """Decorate a command to get the open vault as its first argument, and to take `--root` and `--vault`.

    A command that `writes` has an actor, and takes `--allow-secrets`. Set `guarded` to False if it writes no text that
    could hold a secret.
    """

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def run(root: str | None, vault_name: str | None, allow_secrets: bool = False, **arguments: Any) -> Any:
            project = places.resolve_project(named_root(root), anywhere=bool(named_vault(vault_name)))
            if not writes and not project.is_dir():
                raise InvalidInput(f"The project root {project} does not exist. Check --root and OKF_ROOT.")
            vault = open_vault(project, actor=_actor(project) if writes else None, name=vault_name)
            if not _is_typed_by_person():
                vault = vault._unattended()
            if allow_secrets:
                vault = vault.allowing_secrets()
            return command(vault, **{name: _unshielded(value) for name, value in arguments.items()})

        if writes and guarded:
            return place_options(_secrets_option(run))
        return place_options(run)

    return decorate


def open_vault(root: str | Path | None, *, actor: str | None = None, name: str | None = None) -> Vault:
    """Open a vault that shows progress, and close it when the command ends.

    All commands share one session. Agents that run them side by side each set `OKF_ACTOR` to get their own.
    """
    progress = ProgressBar()
    click.get_current_context().call_on_close(progress.close)
    vault = Vault(root, actor=actor, progress=progress, session=f"cli {os.environ.get('OKF_ACTOR', '')}")
    click.get_current_context().call_on_close(vault.close)
    chosen = named_vault(name)
    return vault.using(chosen) if chosen else vault


def at_terminal() -> bool:
    """Tell whether both standard input and standard output are a terminal."""
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))


def _is_typed_by_person() -> bool:
    """Tell whether a person runs this command. Some clients give their agent's shell a terminal too."""
    if not at_terminal():
        return False
    from okf.clients import SHELL_VARIABLES

    return not any(map(os.environ.get, SHELL_VARIABLES))


def _actor(project: Path) -> str:
    """Return whom to record as the author: `OKF_ACTOR`, else the git user at a terminal, else the command itself."""
    return os.environ.get("OKF_ACTOR") or (git.person(project) if at_terminal() else "process:okf-cli")


# Keys, and the callbacks that convert the values of options


def _complete_key(ctx: click.Context, _: click.Parameter, start: str) -> list[str]:
    """Return the keys that begin with `start`, for the shell's completion."""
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
    word_number = int(os.environ.get("COMP_CWORD", 0))
    typed = words[word_number] if word_number < len(words) else ""
    completions = [escape.bash_completion(key, typed) for key in matching]
    return [completion for completion in completions if completion]


def key_argument(name: str = "key", **settings: Any) -> Decorator:
    """Declare an argument that is a memory's key, which the shell can complete."""
    return click.argument(name, shell_complete=_complete_key, **settings)


def assignments(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[tuple[str, str]]:
    """Split each `NAME=VALUE` of an option into a pair."""
    pairs = []
    for value in values:
        name, equals, text = value.partition("=")
        if not equals or not name.strip():
            raise click.BadParameter(f"write NAME=VALUE, not {value!r}")
        pairs.append((name.strip(), text))
    return pairs


def _parse_yaml_fields(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, Any]:
    """Turn each `--set NAME=VALUE` into a field, reading the value as YAML."""
    return {name: yaml12.parse_value(name, text) for name, text in assignments(ctx, param, values)}


def _parse_field_filters(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, list[str]]:
    """Group the values of each `--field NAME=VALUE` by name."""
    filters: dict[str, list[str]] = {}
    for name, text in assignments(ctx, param, values):
        filters.setdefault(name, []).append(text)
    return filters


def _list_or_none(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    """Return the values of a repeatable option as a list, or None if there are none."""
    return list(values) or None


def project_paths(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    """Make absolute each path that exists in the working directory. Any other is from the project's root."""
    return [os.path.abspath(value) if os.path.lexists(value) else value for value in values] or None


def _anchor_from_cwd(value: str) -> str:
    """Make an anchor absolute if its file is in the working directory. A symbol or lines may follow the path."""
    is_here = os.path.lexists(value) or os.path.isfile(anchors.parse(value).path)
    return os.path.join(os.getcwd(), value) if is_here else value


def _parse_anchors(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    """Return the anchors given to `--about`, or None if there are none."""
    return list(map(_anchor_from_cwd, values)) or None


def _collect_checks(ctx: click.Context, param: click.Parameter, pairs: tuple[tuple[str, str], ...]) -> None:
    """Add the pairs of `--contains` or `--lacks` to the command's one `checks` argument.

    A pair with an empty path adds no check but still sets the argument, so that all checks can be removed.
    """
    ctx.params.setdefault("checks", None)
    if pairs:
        checks = [{"path": _anchor_from_cwd(path), str(param.name): _unshielded(text)} for path, text in pairs if path]
        ctx.params["checks"] = (ctx.params["checks"] or []) + checks


def _check_option(name: str, meaning: str) -> Decorator:
    """Declare `--contains` or `--lacks`."""
    settings: dict[str, Any] = {"nargs": 2, "multiple": True, "expose_value": False, "callback": _collect_checks}
    return click.option(name, metavar="PATH TEXT", help=meaning, **settings)


def _collect_guards(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> None:
    """Add the values of `--guard-command` or `--guard-edit` to the command's one `guards` argument.

    An empty value adds no guard but still sets the argument, so that all guards can be removed.
    """
    ctx.params.setdefault("guards", None)
    if values:
        kind = str(param.name).removeprefix("guard_")
        guards = [{kind: _anchor_from_cwd(value) if kind == "edit" else value} for value in values if value]
        ctx.params["guards"] = (ctx.params["guards"] or []) + guards


def _guard_option(name: str, metavar: str, meaning: str) -> Decorator:
    """Declare `--guard-command` or `--guard-edit`."""
    settings: dict[str, Any] = {"multiple": True, "expose_value": False, "callback": _collect_guards}
    return click.option(name, metavar=metavar, help=meaning, **settings)


def _parse_links(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[dict[str, str | None]]:
    """Turn each `--link [TYPE=]KEY` into a link."""
    links = []
    for value in values:
        kind, _equals, key = value.rpartition("=")
        links.append({"to": key, "type": kind or None})
    return links


# The shared options


def many(*names: str, **settings: Any) -> Decorator:
    """Declare a repeatable option whose value is None when it is absent."""
    return click.option(*names, multiple=True, callback=_list_or_none, **settings)


def namespace_for(meaning: str) -> Decorator:
    """Declare `--namespace` with this help text."""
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
        callback=_parse_anchors,
        metavar="PATH",
        help="What it is about: FILE#SYMBOL, FILE:10-20, a file, a folder or a glob.",
    ),
    _check_option("--contains", "It holds while this file, or one of this glob, has the text."),
    _check_option("--lacks", "It holds while no file of this glob has the text."),
    _guard_option("--guard-command", "PATTERN", "Stop an agent before it runs this command; * is any arguments."),
    _guard_option("--guard-edit", "ANCHOR", "Stop an agent before it edits this FILE#SYMBOL, file, folder or glob."),
    click.option(
        "--attach", "attachments", multiple=True, callback=project_paths, metavar="PATH", help="A file to attach."
    ),
    click.option("--stale-after", metavar="DATE", help="When it needs checking again."),
    click.option(
        "--set", "fields", metavar="NAME=VALUE", multiple=True, callback=_parse_yaml_fields, help="Any field, as YAML."
    ),
)
store_options = together(
    content_options,
    namespace_option,
    many("-t", "--tag", "tags", metavar="TAG", help="Its tags, in place of any that it has."),
    field_options,
    click.option(
        "--link", "links", multiple=True, callback=_parse_links, metavar="[TYPE=]KEY", help="A memory to link to."
    ),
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
    click.option("--about", multiple=True, callback=_parse_anchors, metavar="PATH", help="About this file or folder."),
    many("--entity", metavar="NAME", help="Mentioning this entity."),
    click.option("--since", metavar="DATE", help="Last changed on or after this date."),
    click.option("--until", metavar="DATE", help="Last changed on or before this date."),
    click.option(
        "--field", "fields", metavar="NAME=VALUE", multiple=True, callback=_parse_field_filters, help="With this field."
    ),
)


# Reading the content to store


def read_content(text: str | None, file: str | None, *, as_dict: bool) -> Content:
    """Return the content to store, from the argument, a file or standard input. `as_dict` reads it as JSON."""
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


def content_if_any(text: str | None, file: str | None, *, as_dict: bool) -> Content | None:
    """Read the content as `read_content` does, but return None if none is given or piped in."""
    if text is None and not file:
        piped = b"" if not sys.stdin or sys.stdin.isatty() else sys.stdin.buffer.read(MAX_FILE + 1)
        if not piped:
            return None
        text = content.from_input(piped, "Standard input")
    return read_content(text, file, as_dict=as_dict)


def optional_content(text: str | None, file: str | None, *, as_dict: bool, attached: object) -> Content | None:
    """Read the content as `read_content` does, but allow a memory that has attachments to have none."""
    if attached and text is None and not file:
        return None
    return read_content(text, file, as_dict=as_dict)
