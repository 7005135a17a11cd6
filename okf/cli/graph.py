"""Commands for links between memories."""

from typing import Any

import click

from okf.cli import params
from okf.cli.output import emit
from okf.types import DIRECTIONS, VIEWS
from okf.vault import Vault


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
