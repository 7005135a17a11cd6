"""Put the style, the script and any data in one file that can load nothing else."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping
from importlib import resources
from typing import Any

# Modules, each after those that it imports. They are joined, since a page from a file may load no other.
_FIRST = ("dom", "state", "layout")
_LAST = ("commands", "writes", "forms", "actions", "files", "detail", "graph", "list", "keys", "page")
_SOURCES = {"static": ("search", "static"), "live": ("live",)}
_IMPORT_OR_EXPORT = re.compile(r"(?m)^import .*;\n|^export ")


def assemble(kind: str, data: Mapping[str, Any]) -> str:
    """`kind` is `static` or `live`. Each item of `data` is an element that the script parses when it needs it."""
    style = _asset("page.css")
    script = _IMPORT_OR_EXPORT.sub(
        "", "\n".join(_asset(f"scripts/{name}.js") for name in (*_FIRST, *_SOURCES[kind], *_LAST))
    )
    script += "\nstart(source);\n"
    connections = "'self'" if kind == "live" else "'none'"
    policy = (
        f"default-src 'none'; script-src {_hashed(script)}; style-src {_hashed(style)}; img-src data:; "
        f"connect-src {connections}; base-uri 'none'; form-action 'none'"
    )
    elements = "\n".join(
        f'<script id="{name}" type="application/json">{_inert(value)}</script>' for name, value in data.items()
    )
    return _asset("page.html").format(policy=policy, style=style, script=script, data=elements)


def _inert(value: Any) -> str:
    """It can neither close its element nor open a comment."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode(errors="backslashreplace").decode()
    return text.replace("</", "<\\/").replace("<!--", "\\u003c!--")


def _asset(name: str) -> str:
    return resources.files("okf.features.view").joinpath(name).read_text(encoding="utf-8")


def _hashed(text: str) -> str:
    digest = hashlib.sha256(text.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"
