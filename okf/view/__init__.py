"""One self-contained HTML page of a vault, for people to read."""

from okf.view.page import build

__all__ = ["build"]
