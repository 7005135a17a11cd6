"""Commands that write memories, their links and their attachments."""

import base64
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from okf.cli import params
from okf.cli.output import emit, notice, show, show_json, warn
from okf.cli.params import at_terminal, optional_content, read_content
from okf.cli.read import show_memory
from okf.errors import InvalidInput, OkfError
from okf.format import media
from okf.format.document import MAX_FILE
from okf.format.note import revision_of
from okf.store import files
from okf.types import DIRECTIONS, VIEWS, Stored
from okf.vault import Vault

# Memories


@click.command()
@params.key_argument()
@click.argument("text", required=False)
@params.store_options
@params.revision_guard
@click.option("--create-only", is_flag=True, help="Refuse if the key exists.")
@params.with_vault(writes=True)
def put(vault: Vault, text: str | None, file: str | None, as_dict: bool, as_json: bool, **arguments: Any) -> None:
    """Create a memory, or replace its content and keep its other fields.

    Without TEXT or --file, read standard input.

    \b
    Example:
      okf put db/engine "We use Postgres 16." -t infra --title Database
    """
    content = optional_content(text, file, as_dict=as_dict, attached=arguments["attachments"])
    emit(vault.put(content=content, **arguments), as_json)


@click.command()
@click.argument("text", required=False)
@params.store_options
@params.with_vault(writes=True)
def remember(vault: Vault, text: str | None, file: str | None, as_dict: bool, as_json: bool, **details: Any) -> None:
    """Store a fact under a key made from its text. A repeat is only counted.

    \b
    Example:
      okf remember "Staging uses port 5433." --importance 7 --about config/staging.toml
    """
    content = optional_content(text, file, as_dict=as_dict, attached=details["attachments"])
    emit(vault.remember(content, **details), as_json)


@click.command()
@params.key_argument()
@params.namespace_option
@click.option("--append", metavar="TEXT", help="Add a line at the end.")
@click.option("--replace", nargs=2, multiple=True, metavar="OLD NEW", help="Replace text that occurs once.")
@click.option("--replace-all", is_flag=True, help="Replace every occurrence.")
@click.option("-t", "--tag", "--add-tag", "add_tags", multiple=True, metavar="TAG", help="Add a tag.")
@click.option("--remove-tag", "remove_tags", multiple=True, metavar="TAG", help="Remove a tag.")
@params.field_options
@click.option("--detach", multiple=True, metavar="NAME", help="Remove an attachment.")
@click.option("--unset", multiple=True, metavar="NAME", help="Remove a field.")
@params.revision_guard
@params.json_option
@params.with_vault(writes=True)
def edit(
    vault: Vault,
    key: str,
    namespace: str | None,
    if_revision: str | None,
    unset: tuple[str, ...],
    as_json: bool,
    **changes: Any,
) -> None:
    """Change part of a memory; with no option, open it in $EDITOR.

    All the changes apply, or none.

    \b
    Example:
      okf edit db/engine --replace "Postgres 16" "Postgres 17" --tag upgraded
    """
    changes["fields"] |= dict.fromkeys(unset)
    if any(map(_is_given, changes.values())):
        stored = vault.edit(key, namespace=namespace, if_revision=if_revision, **changes)
    else:
        stored = _edit_in_editor(vault, key, namespace, if_revision)
    emit(stored, as_json)


def _edit_in_editor(vault: Vault, key: str, namespace: str | None, if_revision: str | None) -> Stored:
    """Open a copy of the memory's file in the user's editor, and store the result if it is valid.

    If it is refused, the copy stays on disk and the error names it, so that no typing is lost.
    """
    path = vault.get(key, namespace=namespace).path
    if not (at_terminal() or os.environ.get("VISUAL") or os.environ.get("EDITOR")):
        raise click.UsageError("Name a change such as --append, or set $EDITOR.")
    original = files.read(path)[0]
    revision = if_revision or revision_of(original)
    copy = Path(tempfile.mkdtemp(prefix="okf-")) / path.name
    copy.write_bytes(original)
    while True:
        try:
            click.edit(filename=str(copy))
            stored = vault.rewrite(key, copy.read_bytes(), namespace=namespace, if_revision=revision)
            break
        except (OkfError, click.ClickException) as error:
            if isinstance(error, InvalidInput) and at_terminal():
                notice(str(error), "red")
                if click.confirm("Edit it again?", default=True, err=True):
                    continue
            raise OkfError(f"{str(error).rstrip('.')}. Nothing was saved; your text is in {copy}") from None
    shutil.rmtree(copy.parent, ignore_errors=True)
    return stored


def _is_given(option: object) -> bool:
    """Tell whether an option was given. Empty text and 0 count as given, so a test of truth would not do."""
    return option is not False and option not in (None, (), {})


@click.command()
@params.key_argument()
@params.namespace_option
@params.revision_guard
@click.option("--purge", is_flag=True, help="Also remove its history, and every other trace on this machine.")
@click.option("-y", "--yes", is_flag=True, help="With --purge: do not ask first.")
@params.json_option
@params.with_vault(writes=True, guarded=False)
def delete(vault: Vault, key: str, purge: bool, yes: bool, as_json: bool, **arguments: Any) -> None:
    """Delete a memory. `okf restore` brings it back, unless it was purged.

    --purge also works on one that is deleted already, and names the commits and captures that still hold its text.

    \b
    Example:
      okf delete db/engine
    """
    if purge and not yes and sys.stdin and sys.stdin.isatty():
        click.confirm(
            f"Purge {key!r} and all that this key has held, on any branch? Nothing undoes this.", abort=True, err=True
        )
    emit(vault.delete(key, purge=purge, **arguments), as_json)


@click.command()
@params.key_argument()
@click.argument("revision", required=False)
@params.namespace_option
@params.revision_guard
@params.json_option
@params.with_vault(writes=True)
def restore(vault: Vault, as_json: bool, **arguments: Any) -> None:
    """Bring back an earlier or deleted version, by default the newest.

    \b
    Example:
      okf restore db/engine
    """
    emit(vault.restore(**arguments), as_json)


@click.command()
@click.argument("text", required=False)
@params.content_options
@params.namespace_option
@click.option("--summary", help="One line about it.")
@params.revision_guard
@params.json_option
@params.with_vault(writes=True)
def checkpoint(
    vault: Vault, text: str | None, file: str | None, as_dict: bool, as_json: bool, **arguments: Any
) -> None:
    """Show where work stopped; with TEXT, record it.

    TEXT may be - for standard input.

    \b
    Example:
      okf checkpoint "Schema moved. Next: backfill the orders table."
    """
    if text is not None or file:
        content = read_content(text, file, as_dict=as_dict)
        emit(vault.checkpoint.update(content, **arguments), as_json)
        return
    if arguments["summary"] or arguments["if_revision"] or as_dict:
        raise click.UsageError("Give the checkpoint's text too.")
    memory = vault.checkpoint.get(namespace=arguments["namespace"])
    if as_json:
        show_json(memory)
    elif memory:
        show_memory(memory)
    else:
        notice("No checkpoint yet.")


# Attachments


@click.command()
@params.key_argument()
@click.argument("paths", nargs=-1, required=True, callback=params.project_paths)
@click.option("--caption", help="What it shows; searchable.")
@click.option("--name", help="Its name in the vault. Default: the file's.")
@params.namespace_option
@params.json_option
@params.with_vault(writes=True)
def attach(vault: Vault, key: str, paths: list[str], namespace: str | None, as_json: bool, **details: Any) -> None:
    """Attach files to a memory, new or not. One of the same name is replaced.

    \b
    Example:
      okf attach db/schema docs/er.png --caption "Tables and their keys"
    """
    if details["name"] and len(paths) > 1:
        raise click.UsageError("--name goes with one file.")
    uploads = [{"path": path, **details} for path in paths]
    emit(vault.put(key, namespace=namespace, attachments=uploads), as_json)


@click.command()
@params.key_argument()
@click.argument("name", required=False)
@click.option(
    "--format", "form", type=click.Choice(["raw", "text", "base64"]), help="Default: raw; text on a terminal."
)
@click.option("--max-bytes", type=click.IntRange(1), default=MAX_FILE, help="Cut it here.")
@click.option("--extract", is_flag=True, help="Make the text that images, audio and video lack.")
@params.namespace_option
@params.json_option
@params.with_vault()
def attachments(
    vault: Vault, name: str | None, form: str | None, max_bytes: int, extract: bool, as_json: bool, **memory: Any
) -> None:
    """List a memory's attachments; with NAME, print one. `okf edit --detach` removes one.

    \b
    Example:
      okf attachments db/schema er.png > er.png
    """
    if extract:
        emit(vault.attachments.extract(name=name, **memory), as_json)
        return
    if name is None:
        emit(vault.attachments.list(**memory), as_json, "No attachments.")
        return
    found = vault.attachments.read(name=name, max_bytes=max_bytes, **memory)
    if form is None:
        form = "text" if sys.stdout.isatty() else "raw"
    if as_json:
        emit(found, as_json)
    elif form == "raw":
        sys.stdout.buffer.write(found.data)
    elif form == "base64":
        show(base64.b64encode(found.data).decode())
    elif found.text is None:
        remedy = "Make some with --extract, or get" if media.is_for_models(found.media_type) else "Get"
        raise InvalidInput(f"{found.name} has no text that can be read. {remedy} its bytes with --format raw.")
    else:
        show(found.text)
    truncated = found.text_truncated if form == "text" else found.truncated
    if truncated:
        warn([f"Truncated at {max_bytes} bytes."])


# Links


@click.command()
@params.key_argument("source")
@params.key_argument("target")
@click.option("--type", help="Such as depends_on. Default: related_to.")
@click.option("--strength", type=float, metavar="0-1", help="Default: 0.7.")
@click.option("--reweight", type=float, metavar="0-1", help="Set every edge between the two, both ways.")
@click.option("--remove", is_flag=True, help="Remove the link.")
@params.namespace_option
@params.json_option
@params.with_vault(writes=True)
def link(
    vault: Vault,
    type: str | None,
    strength: float | None,
    reweight: float | None,
    remove: bool,
    as_json: bool,
    **pair: Any,
) -> None:
    """Add, re-weight or remove a typed link. TARGET may be NAMESPACE:KEY, and either end an entity.

    \b
    Example:
      okf link services/api db/engine --type depends_on --strength 0.9
    """
    given = [remove, reweight is not None, strength is not None]
    if given.count(True) > 1:
        raise click.UsageError("Give one of --strength, --reweight and --remove.")
    if remove:
        emit(vault.graph.unlink(type=type, **pair), as_json)
    elif reweight is not None:
        emit(vault.graph.reweight(strength=reweight, **pair), as_json)
    else:
        emit(vault.graph.link(type=type, strength=strength, **pair), as_json)


@click.command()
@params.key_argument(required=False)
@click.option("--view", type=click.Choice(VIEWS), help="Default: what the other options suggest.")
@click.option("--depth", type=click.IntRange(1), default=1, help="For neighbours.")
@click.option("--type", help="Only relations of this type.")
@click.option("--direction", type=click.Choice(DIRECTIONS), default="both", help="Of the relations, from KEY.")
@click.option("--offset", type=click.IntRange(0), default=0, help="Where the page starts.")
@click.option("--limit", type=click.IntRange(1), default=50, show_default=True, help="The most results.")
@params.namespace_for("Of KEY. Default: default; with no KEY, all.")
@params.scope_option
@params.json_option
@params.with_vault()
def graph(vault: Vault, scope: str | None, as_json: bool, **arguments: Any) -> None:
    """Show all about a memory or an entity; with no KEY, the whole graph.

    \b
    Example:
      okf graph db/engine --view backlinks
    """
    by_vault = vault.across(lambda one: one.graph.query(**arguments), scope=scope)
    emit(by_vault.single(scope), as_json)
