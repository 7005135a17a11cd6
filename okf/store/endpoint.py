"""Requests to an OpenAI-compatible endpoint that the user's config names: Ollama, llama.cpp, Azure or another."""

import base64
import ipaddress
import json
import os
import re
import time
import urllib.request
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from typing import Any, Protocol
from urllib.error import HTTPError
from urllib.parse import parse_qs, unquote, urlsplit

from okf.debug import suppress
from okf.format import meta, secrets

_SHOWN = 200  # characters of an error's body
_LARGEST_REPLY = 256 * 2**20
_TOO_LONG = re.compile(r"too (?:long|large|many tokens)|context (?:length|size|window)|maximum.{0,30}tokens", re.I)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would carry the key and the notes to an address that the user never named."""

    def redirect_request(self, *arguments: Any) -> None:
        return None


class Settings(Protocol):
    @property
    def url(self) -> str: ...
    @property
    def model(self) -> str: ...
    @property
    def api_key_env(self) -> str: ...
    @property
    def timeout(self) -> float: ...


class Fault(Exception):
    """`may_pass` if a later try may work, and `is_of_input` if the endpoint refused what it was sent."""

    def __init__(
        self, cause: str, *, may_pass: bool = False, is_of_input: bool = False, retry_after: float = 0
    ) -> None:
        super().__init__(cause)
        self.may_pass = may_pass
        self.is_of_input = is_of_input
        self.retry_after = retry_after  # seconds


class Timeout(Fault):
    """The endpoint may hang, or this request may have been too much for it."""


class Connection:
    """To one route, such as `/embeddings`. `table` is the name of its settings in the config."""

    def __init__(self, settings: Settings, route: str, table: str) -> None:
        self._settings = settings
        self._table = table
        self._address = urlsplit(settings.url)
        self.host = self._address.netloc.rpartition("@")[2]  # without any password
        path = self._address.path.rstrip("/").removesuffix(route) + route
        self.url = self._address._replace(netloc=self.host, path=path, fragment="").geturl()
        proxies: dict[str, str] | None = {} if _is_loopback(self._address.hostname or "") else None
        self._opener = urllib.request.build_opener(_NoRedirects, urllib.request.ProxyHandler(proxies))

    def post(self, body: dict[str, Any]) -> bytes:
        if self._settings.model:
            body = body | {"model": self._settings.model}
        return self.send(json.dumps(body).encode(), "application/json")

    def send(self, data: bytes, content_type: str) -> bytes:
        request = urllib.request.Request(self.url, data, {"Content-Type": content_type, **self._credentials()})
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

    def _login(self) -> str:
        """The address's user and password, if it has them, as basic authentication sends them."""
        if not self._address.username:
            return ""
        login = f"{unquote(self._address.username)}:{unquote(self._address.password or '')}"
        return base64.b64encode(login.encode()).decode()

    def _credentials(self) -> dict[str, str]:
        headers = {"Authorization": f"Basic {self._login()}"} if self._login() else {}
        variable = self._settings.api_key_env
        if not variable:
            return headers
        key = os.environ.get(variable, "").strip()
        if not key or not key.isprintable():
            raise Fault(f"the environment variable {variable} holds no key")
        is_azure = "api-version" in parse_qs(self._address.query)
        return headers | ({"api-key": key} if is_azure else {"Authorization": f"Bearer {key}"})

    def _http_fault(self, error: HTTPError) -> Fault:
        said = self._without_secrets(_message(error))[:_SHOWN]
        cause = f"HTTP {error.code} {error.reason}: {said}" if said else f"HTTP {error.code} {error.reason}"
        if error.code == 404 and not self._address.path.strip("/"):
            cause += f". Most servers, Ollama too, need /v1 at the end of `{self._table}.url`"
        elif not self._settings.model:
            cause += f". Name the endpoint's model in `{self._table}.model`"
        # llama.cpp and Ollama answer a text that is too long with 500.
        if error.code in (400, 413, 422) or (error.code == 500 and _TOO_LONG.search(said)):
            return Fault(cause, is_of_input=True)
        may_pass = error.code in (408, 429) or error.code >= 500
        return Fault(cause, may_pass=may_pass, retry_after=_seconds(error.headers.get("Retry-After", "")))

    def _without_secrets(self, text: str) -> str:
        """Some endpoints repeat the key that they reject."""
        key = os.environ.get(self._settings.api_key_env, "").strip()
        for secret in filter(None, (key, self._login(), unquote(self._address.password or ""))):
            text = text.replace(secret, "…")
        return secrets.redact(text)


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost" or host.endswith(".localhost")


def _message(error: HTTPError) -> str:
    """The body on one line, or its `error` if it is JSON."""
    text = ""
    with suppress(OSError, HTTPException, ValueError):
        text = error.read(10_000).decode(errors="replace")
        inner = meta.mapping(json.loads(text)).get("error")
        text = meta.text(meta.mapping(inner).get("message") or inner) or text
    return " ".join(text.split())


def _seconds(retry_after: str) -> float:
    """The header has a number of seconds, or a date."""
    if retry_after.strip().isdecimal():
        return float(retry_after)
    with suppress(ValueError):
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0)
    return 0.0


def chat(connection: Connection, request: dict[str, Any]) -> str:
    """The text of the first choice of a chat completion."""
    reply = connection.post(request)
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        text = json.loads(reply)["choices"][0]["message"]["content"] or ""  # A model that refuses gives null.
        if isinstance(text, str):
            return re.sub(r"(?s)\A\s*<think>.*?</think>", "", text).strip()
    raise Fault("its reply is not a chat completion")
