"""Delete a memory, and say what that leaves hidden."""

from okf import call
from okf.core import edges
from okf.core.change import revise
from okf.core.context import Context
from okf.errors import OkfError
from okf.store.keys import Ref
from okf.types import Stored


def delete(context: Context, ref: Ref, if_revision: str | None) -> Stored:
    deleted = revise(context, ref, if_revision, lambda change: change.remove(ref))
    warn_of_superseded(context, ref)
    return deleted


def warn_of_superseded(context: Context, ref: Ref) -> None:
    """A superseded memory is found only through its replacement."""
    try:
        hidden = edges.superseded_by(context, ref, may_lag=True)
    except OkfError as error:
        call.warn(f"Whether it had superseded other memories is not known. {error}")
        return
    for old in hidden:
        call.warn(
            f"{old} was superseded by it, and stays deprecated and out of search. "
            "To bring it back, remove its status and superseded_by."
        )
