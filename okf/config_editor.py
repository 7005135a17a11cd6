"""Read and change the user's config, for `okf config`."""

import dataclasses
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from okf.errors import InvalidInput, NotFound, suggest
from okf.format import meta
from okf.search import service
from okf.store import config, files, places
from okf.store.config import Embedding, NamedVault


def get(name: str | None = None) -> Any:
    """Return a setting or a table by its dotted name, defaults included. With no name, return everything."""
    value: Any = dataclasses.asdict(config.load())
    steps = name.split(".") if name else []
    for step in steps:
        table = meta.mapping(value)
        if step not in table:
            hint = suggest(step, table) or " `okf config` lists them."
            raise NotFound(f"No setting {name!r}.{hint}")
        value = value[step]
    return value


def update(changes: Mapping[str, Any], *, check: bool = True) -> None:
    """Set values by dotted name; None removes one. Comments and other settings stay.

    With `check`, a changed embedding provider is tried first, and nothing is saved if it fails.
    """
    import tomlkit  # It is slow to load, and `okf --help` loads this module.

    if any(name.startswith("routes.") for name in changes):
        raise InvalidInput("""Set `routes` as one list, such as '[{vault="personal", tags=["personal"]}]'.""")
    path = Path(os.path.realpath(places.config_file()))
    try:
        before = config.read_text()
        document = tomlkit.parse(before)
        for name, value in changes.items():
            *tables, last = name.split(".")
            table: Any = document
            for step in tables:
                table = table.setdefault(step, tomlkit.table(is_super_table=step != tables[-1]))
            if value is not None:
                table[last] = value
            elif table.pop(last, None) is None:
                raise NotFound(f"{name} is not set in {path}.")
    except (ValueError, TypeError, AttributeError) as error:
        raise InvalidInput(f"Cannot change {path}: {error}. Mend the file, or check the setting's name.") from None
    text = tomlkit.dumps(document)
    embedding = config.parse(text).embedding
    sets_embedding = any(name.startswith("embedding.") and value is not None for name, value in changes.items())
    if check and sets_embedding and embedding.lacks_model:
        raise InvalidInput("Nothing was saved. An endpoint needs its model's name too: add `embedding.model NAME`.")
    if check and sets_embedding and embedding.provider != "off":
        fault = service.try_embedding(embedding)
        if fault:
            raise InvalidInput(f"Nothing was saved, because {fault}. Mend that, or skip the check.")
    if text != before:
        with files.explained("write", path):
            files.write(path, text.encode())


def parse_value(name: str, text: str) -> Any:
    """Convert a value as typed in a shell: to TOML if it reads as a number, a boolean, a list or a table, else text."""
    if name.endswith(".path") and not text.startswith("~"):
        return os.path.abspath(text)
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except ValueError:
        return text
    if _takes_text(name) or not isinstance(value, int | float | list | dict):
        return text
    return value


def _takes_text(name: str) -> bool:
    """Tell whether a setting is always text, as a model's name is even if it looks like a number."""
    setting = name.rpartition(".")[2]
    defaults = [getattr(table, setting, None) for table in (Embedding, NamedVault)]
    return any(isinstance(default, str) for default in defaults)
