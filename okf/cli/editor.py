"""`okf edit KEY`: a copy of the file goes to the user's editor, and comes back only if it is valid."""

import os
import shutil
import tempfile
from pathlib import Path

import click

from okf.cli.output import notice
from okf.cli.params import at_terminal
from okf.errors import InvalidInput, OkfError
from okf.format.note import revision_of
from okf.store import files
from okf.types import Stored
from okf.vault import Vault


def edit_by_hand(vault: Vault, key: str, namespace: str | None, if_revision: str | None) -> Stored:
    path = vault.get(key, namespace=namespace).path
    if not (at_terminal() or os.environ.get("VISUAL") or os.environ.get("EDITOR")):
        raise click.UsageError("Name a change such as --append, or set $EDITOR.")
    original = files.read(path)[0]
    revision = if_revision or revision_of(original)
    draft = Path(tempfile.mkdtemp(prefix="okf-")) / path.name
    draft.write_bytes(original)
    while True:
        try:
            click.edit(filename=str(draft))
            stored = vault.rewrite(key, draft.read_bytes(), namespace=namespace, if_revision=revision)
            break
        except (OkfError, click.ClickException) as error:
            if isinstance(error, InvalidInput) and at_terminal():
                notice(str(error), "red")
                if click.confirm("Edit it again?", default=True, err=True):
                    continue
            raise OkfError(f"{str(error).rstrip('.')}. Nothing was saved; your text is in {draft}") from None
    shutil.rmtree(draft.parent, ignore_errors=True)
    return stored
