"""Put the page's style, scripts and data together as one HTML file, for the static and the live page."""

import base64
import hashlib
import json
import posixpath
import re
from collections.abc import Mapping
from importlib import resources
from typing import Any

_IMPORT = re.compile(r'(?m)^import .* from "(.+)";\n')
_EXPORT = re.compile(r"(?m)^export ")


def assemble(kind: str, values: Mapping[str, Any]) -> str:
    """Return the page as one file, whose policy lets it load nothing else.

    `kind` is `static` or `live`. Each of `values` becomes an element of JSON, which the script parses when it needs it.
    """
    style = _read_asset("page.css")
    modules: dict[str, str] = {}
    for entry in (f"scripts/sources/{kind}.js", "scripts/page.js"):
        _collect_modules(entry, modules)
    script = "\n".join([*modules.values(), "start(source);\n"])
    connections = "'self'" if kind == "live" else "'none'"
    policy = (
        f"default-src 'none'; script-src {_policy_hash(script)}; style-src {_policy_hash(style)}; img-src data:; "
        f"connect-src {connections}; base-uri 'none'; form-action 'none'"
    )
    elements = "\n".join(
        f'<script id="{name}" type="application/json">{_json_for_html(value)}</script>'
        for name, value in values.items()
    )
    return _read_asset("page.html").format(policy=policy, style=style, script=script, data=elements)


def _collect_modules(name: str, modules: dict[str, str]) -> None:
    """Add a module's code to `modules`, after that of the modules which it imports.

    A page may load no other file, so all modules share one scope. No two may define the same name.
    """
    if name not in modules:
        code = _read_asset(name)
        for imported in _IMPORT.findall(code):
            _collect_modules(posixpath.normpath(posixpath.join(posixpath.dirname(name), imported)), modules)
        modules[name] = _EXPORT.sub("", _IMPORT.sub("", code))


def _json_for_html(value: Any) -> str:
    """Encode a value as JSON that can neither close its `<script>` element nor open a comment."""
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode(errors="backslashreplace").decode()
    return text.replace("</", "<\\/").replace("<!--", "\\u003c!--")


def _read_asset(name: str) -> str:
    return resources.files("okf.view").joinpath(name).read_text(encoding="utf-8")


def _policy_hash(text: str) -> str:
    """Return the hash by which a content security policy allows an inline script or style."""
    digest = hashlib.sha256(text.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"
