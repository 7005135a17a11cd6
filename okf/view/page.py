"""Put the data, the style and the script in one file that can load nothing else."""

import base64
import hashlib
import json
from importlib.resources import files

from okf.view.data import collect
from okf.writing import Writer

_SCRIPTS = ("dom.js", "layout.js", "graph.js", "detail.js", "page.js")


def build(writer: Writer, namespace: str | None) -> str:
    """The page for one namespace, or for all. Nothing is written, and no retrieval is counted."""
    style, script = _asset("page.css"), "\n".join(map(_asset, _SCRIPTS))
    policy = (
        f"default-src 'none'; script-src {_hashed(script)}; style-src {_hashed(style)}; "
        "base-uri 'none'; form-action 'none'"
    )
    # With no `<` in it, the data can neither close its element nor open a comment.
    data = json.dumps(collect(writer, namespace), separators=(",", ":")).replace("<", "\\u003c")
    return _asset("page.html").format(policy=policy, style=style, script=script, data=data)


def _asset(name: str) -> str:
    return files("okf.view").joinpath(name).read_text(encoding="utf-8")


def _hashed(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
