"""Check a JWT against the keys that its issuer publishes."""

import json
import threading
import time
import urllib.request
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import jwt
from jwt.algorithms import OKPAlgorithm

from okf.debug import suppress
from okf.errors import InvalidInput
from okf.format import meta
from okf.store.endpoint import USER_AGENT

_ALGORITHMS = {  # by the curve of the key, or its type if it has none
    "RSA": ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"],
    "P-256": ["ES256"],
    "P-384": ["ES384"],
    "P-521": ["ES512"],
    "Ed25519": ["EdDSA", "Ed25519"],
    "Ed448": ["EdDSA", "Ed448"],
}
_KEYS_LIFESPAN = 300  # seconds
_PAUSE = 2  # seconds between two requests for keys, so that made-up tokens cannot flood the provider
_TIMEOUT = 5
_CLOCK_SKEW = 30  # seconds by which the provider's clock may be ahead
_HEADERS = {"User-Agent": USER_AGENT}

# RFC 9864 names EdDSA by its curve. PyJWT 2.15 knows only the older name, and refuses to register a name twice.
for _name in ("Ed25519", "Ed448"):
    with suppress(ValueError):
        jwt.register_algorithm(_name, OKPAlgorithm())


class _Key(NamedTuple):
    """One of an issuer's public keys, and the algorithms that suit it."""

    id: str | None
    public_key: Any
    algorithms: list[str]


class Issuer:
    """An identity provider, whose keys are fetched when a token needs them. It is safe to share between threads."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._keys_url: str | None = None
        self._keys: list[_Key] = []
        self._fetched_at = self._asked_at = float("-inf")
        self._lock = threading.Lock()

    def verified_claims(self, token: str, audiences: list[str]) -> dict[str, Any]:
        """Check a token's signature, issuer, audience and expiry, and return its claims. Raise `jwt.PyJWTError`."""
        key = self._signing_key(token)
        claims: dict[str, Any] = jwt.decode(
            token,
            key.public_key,
            key.algorithms,
            options={"require": ["exp", "sub"], "enforce_minimum_key_length": True},
            issuer=self._url,
            audience=audiences,
            leeway=_CLOCK_SKEW,  # The SDK still checks the expiry to the second.
        )
        if not claims["sub"]:
            raise jwt.InvalidTokenError("Its subject is empty")
        return claims

    def _signing_key(self, token: str) -> _Key:
        """Return the key that signed a token: the one that its `kid` names, or without a `kid` whichever fits.

        If no key is found, the keys are fetched again, since the provider may have rotated them.
        """
        key_id = jwt.get_unverified_header(token).get("kid")
        with self._lock:
            key = self._find_key(token, key_id)
            if key is None and time.monotonic() - self._asked_at >= _PAUSE:
                self._fetch_keys()
                key = self._find_key(token, key_id)
        if key is None:
            raise jwt.PyJWKClientError("No key that is known from the identity provider fits it")
        return key

    def _find_key(self, token: str, key_id: str | None) -> _Key | None:
        """Return a token's key from those that were last fetched, or None if it is absent or they have expired."""
        if time.monotonic() - self._fetched_at > _KEYS_LIFESPAN:
            return None
        if key_id:
            return next((key for key in self._keys if key.id == key_id), None)
        return next((key for key in self._keys if _is_signed_with(token, key)), None)

    def _fetch_keys(self) -> None:
        """Replace the keys with those that the provider now publishes. A failure leaves them as they are."""
        try:
            self._keys_url = self._keys_url or self._discover_keys_url()
            client = jwt.PyJWKClient(self._keys_url, cache_jwk_set=False, headers=_HEADERS, timeout=_TIMEOUT)
            self._keys = _signing_keys(client.fetch_data())
            self._fetched_at = time.monotonic()
        except (jwt.PyJWKClientError, HTTPException, OSError, ValueError) as error:
            raise jwt.PyJWKClientError(f"The identity provider's keys cannot be read: {error}") from None
        finally:
            self._asked_at = time.monotonic()

    def _discover_keys_url(self) -> str:
        """Look up the URL of the provider's keys in OpenID Connect's metadata, or else in that of RFC 8414.

        This uses urllib, as PyJWT does for the keys, so that both requests take the same proxy and certificates. httpx2
        would also refuse to start if `ALL_PROXY` named a SOCKS proxy.
        """
        parts = urlsplit(self._url.rstrip("/"))
        for address in (
            f"{parts.geturl()}/.well-known/openid-configuration",
            parts._replace(path=f"/.well-known/oauth-authorization-server{parts.path}").geturl(),
        ):
            with suppress(OSError, ValueError, KeyError, TypeError, InvalidInput):
                request = urllib.request.Request(address, headers=_HEADERS)
                with urllib.request.urlopen(request, timeout=_TIMEOUT) as response:
                    metadata = json.load(response)
                if metadata["issuer"] == self._url:
                    require_secure("jwks_uri", metadata["jwks_uri"])
                    return str(metadata["jwks_uri"])
        raise OSError(f"no metadata at {self._url} names exactly that issuer, and keys over https")


def _signing_keys(key_set: dict[str, Any]) -> list[_Key]:
    """Return the public signing keys of a JWK Set. Raise `ValueError` if it has none.

    PyJWT's own reader leaves out a key that has no `kid`, or whose `alg` is `Ed25519`.
    """
    keys = []
    for entry in meta.mappings(key_set.get("keys")):
        algorithms = _ALGORITHMS.get(meta.text(entry.get("crv") or entry.get("kty")), [])
        is_for_signing = entry.get("use") in ("sig", None) and entry.get("alg") in (*algorithms, None)
        if algorithms and is_for_signing:
            with suppress(jwt.PyJWTError):
                public_key = jwt.PyJWK(dict(entry), algorithms[0]).key
                keys.append(_Key(entry.get("kid"), public_key, algorithms))
    if not keys:
        raise ValueError("it publishes no RSA, elliptic-curve or EdDSA key for signatures")
    return keys


def _is_signed_with(token: str, key: _Key) -> bool:
    """Tell whether a key made a token's signature, with an algorithm that suits the key."""
    try:
        jwt.api_jws.decode(token, key.public_key, key.algorithms, {"enforce_minimum_key_length": True})
    except jwt.PyJWTError:
        return False
    return True


def require_secure(name: str, url: str) -> None:
    """Refuse a URL that is not https, unless it is http on loopback."""
    with suppress(ValueError):
        parts = urlsplit(url)
        is_local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
        if parts.hostname and parts.port != 0 and (parts.scheme == "https" or is_local):
            return
    raise InvalidInput(f"{name} {url!r:.80} is not an https address. Only one on loopback may be http.")
