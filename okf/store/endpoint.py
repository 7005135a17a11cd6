"""Send requests to an OpenAI-compatible endpoint that the user's config names: Ollama, llama.cpp, Azure or another.

Requests go through urllib, which is imported only when one is made. With httpx2, `okf search` against an endpoint on
loopback took 370 ms in place of 300, and the rules on proxies needed more code. httpx2 only encodes uploads.
"""

import base64
import ipaddress
import json
import os
import re
import time
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import parse_qs, unquote, urlsplit

from okf.debug import suppress
from okf.format import meta, secrets
from okf.version import __version__

if TYPE_CHECKING:
    from urllib.error import HTTPError
    from urllib.request import OpenerDirector

USER_AGENT = f"okf/{__version__}"  # Hosts behind Cloudflare refuse urllib's own.
_MAX_ERROR_TEXT = 200  # characters of an error's body
_LARGEST_REPLY = 256 * 2**20  # bytes
# A cut reply lacks the closing tag. Some servers put the opening tag into the prompt, and the reply lacks that one.
_THINKING = re.compile(r"(?s)\A\s*<think>.*?(?:</think>|\Z)|\A.*?(?<![^\n])</think>")
_TOO_LONG = re.compile(r"too (?:long|large|many tokens)|context (?:length|size|window)|maximum.{0,30}tokens", re.I)


class Settings(Protocol):
    """The settings of an endpoint, which several tables of the config have in common."""

    @property
    def url(self) -> str: ...
    @property
    def model(self) -> str: ...
    @property
    def api_key_env(self) -> str: ...
    @property
    def timeout(self) -> float: ...


class Fault(Exception):
    """A request failed.

    `may_pass` means that a later try may work, and `is_of_input` that the endpoint refused what it was sent.
    """

    def __init__(
        self, cause: str, *, may_pass: bool = False, is_of_input: bool = False, retry_after: float = 0
    ) -> None:
        super().__init__(cause)
        self.may_pass = may_pass
        self.is_of_input = is_of_input
        self.retry_after = retry_after  # seconds


class Timeout(Fault):
    """No answer came in time. The endpoint may hang, or this request may have been too much for it."""


class TooLong(Fault):
    """The endpoint refused a text as too long for its model."""


class CutOff(Fault):
    """The model ran out of tokens. One that thinks first can do so before it has begun to answer."""


class Connection:
    """A client for one route of an endpoint, such as `/embeddings`. `table` names its settings in the config."""

    def __init__(self, settings: Settings, route: str, table: str) -> None:
        self._settings = settings
        self._table = table
        self._address = urlsplit(settings.url)
        self.host = self._address.netloc.rpartition("@")[2]  # without any password
        path = self._address.path.rstrip("/").removesuffix(route) + route
        self.url = self._address._replace(netloc=self.host, path=path, fragment="").geturl()
        self._opener: OpenerDirector | None = None

    def post(self, body: dict[str, Any]) -> bytes:
        """Send a JSON body, with the configured model added, and return the reply. Raise `Fault` on failure."""
        if self._settings.model:
            body = body | {"model": self._settings.model}
        return self._send(json.dumps(body).encode(), "application/json")

    def upload(self, name: str, data: bytes, media_type: str, fields: dict[str, str]) -> bytes:
        """Send a form with a file and the configured model, and return the reply. Raise `Fault` on failure."""
        import httpx2

        if self._settings.model:
            fields = fields | {"model": self._settings.model}
        form = httpx2.Request("POST", "/", data=fields, files={"file": (name, data, media_type)})
        return self._send(form.read(), form.headers["Content-Type"])

    def _send(self, data: bytes, content_type: str) -> bytes:
        """POST the data and return the body of the reply. Raise `Fault` on failure."""
        from http.client import HTTPException
        from urllib.error import HTTPError
        from urllib.request import Request

        self._opener = self._opener or _build_opener(self._address.hostname or "")
        headers = {"Content-Type": content_type, "User-Agent": USER_AGENT, **self._auth_headers()}
        request = Request(self.url, data, headers)
        try:
            with self._opener.open(request, timeout=self._settings.timeout) as reply:
                answer: bytes = reply.read(_LARGEST_REPLY)
                return answer
        except HTTPError as error:
            with error:
                raise self._http_fault(error) from None
        except (OSError, HTTPException) as error:
            reason = getattr(error, "reason", error)
            if isinstance(reason, TimeoutError):
                raise Timeout(
                    f"no answer in {self._settings.timeout:g} s; `{self._table}.timeout` allows more"
                ) from None
            raise Fault(str(reason), may_pass=True) from None

    def _basic_login(self) -> str:
        """Encode the user and password in the address for basic authentication. Return "" if it has none."""
        if not self._address.username:
            return ""
        login = f"{unquote(self._address.username)}:{unquote(self._address.password or '')}"
        return base64.b64encode(login.encode()).decode()

    def _auth_headers(self) -> dict[str, str]:
        """Return the headers that carry the login or the API key. Azure takes its key in a header of its own."""
        headers = {"Authorization": f"Basic {self._basic_login()}"} if self._basic_login() else {}
        variable = self._settings.api_key_env
        if not variable:
            return headers
        key = os.environ.get(variable, "").strip()
        if not key or not key.isprintable():
            raise Fault(f"the environment variable {variable} holds no key")
        is_azure = "api-version" in parse_qs(self._address.query)
        return headers | ({"api-key": key} if is_azure else {"Authorization": f"Bearer {key}"})

    def _http_fault(self, error: "HTTPError") -> Fault:
        """Turn an HTTP error into a `Fault`, with a hint at the setting that may be wrong."""
        message = self._without_secrets(_error_message(error))[:_MAX_ERROR_TEXT]
        cause = f"HTTP {error.code} {error.reason}: {message}" if message else f"HTTP {error.code} {error.reason}"
        if error.code == 404 and not self._address.path.strip("/"):
            cause += f". Most servers, Ollama too, need /v1 at the end of `{self._table}.url`"
        elif not self._settings.model:
            cause += f". Name the endpoint's model in `{self._table}.model`"
        # llama.cpp and Ollama answer a text that is too long with 500.
        if error.code == 413 or (error.code in (400, 422, 500) and _TOO_LONG.search(message)):
            return TooLong(cause, is_of_input=True)
        if error.code in (400, 422):
            return Fault(cause, is_of_input=True)
        may_pass = error.code in (408, 429) or error.code >= 500
        return Fault(cause, may_pass=may_pass, retry_after=_retry_after_seconds(error.headers.get("Retry-After", "")))

    def _without_secrets(self, text: str) -> str:
        """Remove credentials from an error's text, since some endpoints repeat the key that they reject."""
        key = os.environ.get(self._settings.api_key_env, "").strip()
        for secret in filter(None, (key, self._basic_login(), unquote(self._address.password or ""))):
            text = text.replace(secret, "…")
        return secrets.redact(text)


def _build_opener(host: str) -> "OpenerDirector":
    """Build an HTTP client that follows no redirect, and that reaches loopback without a proxy."""
    from urllib.request import HTTPRedirectHandler, ProxyHandler, build_opener

    class NoRedirects(HTTPRedirectHandler):
        """A redirect would carry the key and the notes to an address that the user never named."""

        def redirect_request(self, *arguments: Any) -> None:
            return None

    proxies: dict[str, str] | None = {} if _is_loopback(host) else None  # None takes those of the environment.
    return build_opener(NoRedirects, ProxyHandler(proxies))


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost" or host.endswith(".localhost")


def _error_message(error: "HTTPError") -> str:
    """Return the body of an error reply on one line, or only its `error` if the body is JSON."""
    from http.client import HTTPException

    text = ""
    with suppress(OSError, HTTPException, ValueError):
        text = error.read(10_000).decode(errors="replace")
        inner = meta.mapping(json.loads(text)).get("error")
        text = meta.text(meta.mapping(inner).get("message") or inner) or text
    return " ".join(text.split())


def _retry_after_seconds(retry_after: str) -> float:
    """Convert a Retry-After header, which holds a number of seconds or a date, to seconds from now."""
    from email.utils import parsedate_to_datetime

    if retry_after.strip().isdecimal():
        return float(retry_after)
    with suppress(ValueError):
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0)
    return 0.0


def chat(connection: Connection, request: dict[str, Any], *, whole: bool = False) -> str:
    """Ask for a chat completion, and return the text of its first choice without the model's thinking.

    Raise `CutOff` if the model ran out of tokens before its answer began, or with `whole` before its answer ended.
    """
    reply = connection.post(request)
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        choice = json.loads(reply)["choices"][0]
        message = choice["message"]
        text = _THINKING.sub("", message.get("content") or "").strip()
        if choice.get("finish_reason") == "length" and (whole or not text):
            raise CutOff(
                "the model ran out of tokens before it had answered. Give it a larger context, or turn its thinking off"
            )
        if not text and (message.get("refusal") or choice.get("finish_reason") == "content_filter"):
            raise Fault("the model refused to answer", is_of_input=True)
        return text
    raise Fault("its reply is not a chat completion")
