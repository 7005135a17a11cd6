"""Verify the access tokens of the team's own identity provider. okf issues no tokens."""

import json
import logging
import threading
import time
import urllib.request
from http.client import HTTPException
from typing import Any
from urllib.parse import urlsplit

import jwt
from anyio import to_thread
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from starlette.requests import Request

from okf.core.accounts import ROLES, SCOPES, Account
from okf.debug import suppress
from okf.errors import InvalidInput
from okf.store import config
from okf.store.keys import PROJECT

_log = logging.getLogger("okf")
_ALGORITHMS = {  # by the type of the key
    "RSA": ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"],
    "EC": ["ES256", "ES384", "ES512"],
    "OKP": ["EdDSA"],
}
_KEYS_LIFESPAN = 300  # seconds
_PAUSE = 2  # seconds between two requests for keys, so that made-up tokens cannot flood the provider
_TIMEOUT = 5
_CLOCK_SKEW = 30  # seconds by which the provider's clock may be ahead


class Verifier:
    """The MCP SDK's token verifier, for JWTs of one issuer. `vault` names the vault that calls use by default."""

    def __init__(self, issuer: str, audience: str, vault: str | None) -> None:
        _require_secure("--issuer", issuer)
        _require_secure("--audience", audience)
        self._required_vaults = {PROJECT, vault or PROJECT}
        self._issuer = issuer
        self._audience = audience
        self._access = config.load().access
        self._keys: jwt.PyJWKClient | None = None
        self._lock = threading.Lock()
        self._failed_at = float("-inf")
        self.settings = AuthSettings.model_validate(
            {
                "issuer_url": issuer,
                "resource_server_url": audience,
                "required_scopes": SCOPES[:1],
                "scopes_supported": SCOPES,
                "validate_token_resource": False,  # PyJWT checks the audience.
            }
        )

    async def verify_token(self, token: str) -> AccessToken | None:
        """Return what a token grants, or None if it is invalid. An account without the default vaults gets no scope."""
        try:
            claims = await to_thread.run_sync(self._verified_claims, token)
        except jwt.PyJWTError as error:
            _log.warning("A token was refused: %r", str(error)[:200])
            return None
        account = Account.of(claims, self._access)
        roles = filter(account.has, ROLES) if all(map(account.may_use, self._required_vaults)) else ()
        return AccessToken(
            token=token,
            client_id=str(claims.get("client_id") or claims.get("azp") or ""),
            scopes=[f"okf:{role}" for role in roles],
            expires_at=int(claims["exp"]),
            subject=account.subject,
            claims=claims,
        )

    def account(self, request: Request) -> Account:
        """Return the account of a request whose token has been verified."""
        return Account.of(request.user.access_token.claims, self._access)

    def _verified_claims(self, token: str) -> dict[str, Any]:
        """Check a token's signature, issuer, audience and expiry, and return its claims."""
        key = self._signing_key(token)
        claims: dict[str, Any] = jwt.decode(
            token,
            key.key,
            _ALGORITHMS.get(key.key_type or "", []),
            options={"require": ["exp", "sub"], "enforce_minimum_key_length": True},
            issuer=self._issuer,
            audience=self._audience,
            leeway=_CLOCK_SKEW,  # The SDK still checks the expiry to the second.
        )
        if not claims["sub"]:
            raise jwt.InvalidTokenError("Its subject is empty")
        return claims

    def _signing_key(self, token: str) -> jwt.PyJWK:
        """Return the provider's key that signed a token.

        An unknown key makes PyJWT fetch the keys again, as after a rotation.
        """
        with self._lock:
            cache = self._keys and self._keys.jwk_set_cache
            if time.monotonic() - self._failed_at < _PAUSE and not (cache and cache.get()):
                raise jwt.PyJWKClientError("The identity provider did not answer a moment ago")
            try:
                self._keys = self._keys or jwt.PyJWKClient(
                    self._discover_keys_url(), lifespan=_KEYS_LIFESPAN, timeout=_TIMEOUT, cooldown_duration=_PAUSE
                )
                return self._keys.get_signing_key_from_jwt(token)
            except (jwt.PyJWKClientConnectionError, HTTPException, OSError, ValueError) as error:
                self._failed_at = time.monotonic()
                raise jwt.PyJWKClientError(f"The identity provider's keys cannot be read: {error}") from None

    def _discover_keys_url(self) -> str:
        """Look up the URL of the provider's keys in OpenID Connect's metadata, or else in that of RFC 8414.

        This uses urllib, as PyJWT does for the keys, so that both requests take the same proxy and certificates. httpx2
        would also refuse to start if `ALL_PROXY` named a SOCKS proxy.
        """
        parts = urlsplit(self._issuer.rstrip("/"))
        for address in (
            f"{parts.geturl()}/.well-known/openid-configuration",
            parts._replace(path=f"/.well-known/oauth-authorization-server{parts.path}").geturl(),
        ):
            with suppress(OSError, ValueError, KeyError, TypeError, InvalidInput):
                with urllib.request.urlopen(address, timeout=_TIMEOUT) as response:
                    metadata = json.load(response)
                if metadata["issuer"] == self._issuer:
                    _require_secure("jwks_uri", metadata["jwks_uri"])
                    return str(metadata["jwks_uri"])
        raise OSError(f"no metadata at {self._issuer} names exactly that issuer, and keys over https")


def _require_secure(name: str, url: str) -> None:
    """Refuse a URL that is not https, unless it is http on loopback."""
    with suppress(ValueError):
        parts = urlsplit(url)
        is_local = parts.scheme == "http" and parts.hostname in ("localhost", "127.0.0.1", "::1")
        if parts.hostname and parts.port != 0 and (parts.scheme == "https" or is_local):
            return
    raise InvalidInput(f"{name} {url!r:.80} is not an https address. Only one on loopback may be http.")
