"""Act as an OAuth resource server: turn access tokens into accounts, and ask for a scope that a call lacks.

okf issues no tokens.
"""

import logging
import re
from collections.abc import Mapping, Sequence
from typing import Any

import jwt
from anyio import to_thread
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.routes import build_resource_metadata_url
from mcp.server.auth.settings import AuthSettings
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from okf.core.accounts import ROLES, Account, MissingRole
from okf.errors import InvalidInput
from okf.server.tokens import Issuer, require_secure
from okf.store import config
from okf.store.keys import PROJECT

_log = logging.getLogger("okf")
_SCOPE_CHARACTERS = re.compile(r"[!#-\[\]-~]*")  # RFC 6749, section 3.3
_CHALLENGE = "okf.challenge"  # in a request's ASGI scope: the response to send in place of the tool's


class Verifier:
    """The MCP SDK's token verifier, for JWTs of one issuer."""

    def __init__(
        self, issuer: str, audiences: Sequence[str], *, scope_prefix: str, vault: str | None, read_only: bool
    ) -> None:
        """Take the tokens that `issuer` makes for any of `audiences`, the first of which is the server's address.

        `scope_prefix` stands before each scope that clients ask for. `vault` names the vault that calls use by default.
        """
        require_secure("--issuer", issuer)
        require_secure("The first --audience", audiences[0])
        if not all(map(str.strip, audiences)):
            raise InvalidInput("An --audience is empty. Give the value of the tokens' aud claim.")
        if not _SCOPE_CHARACTERS.fullmatch(scope_prefix):
            raise InvalidInput("--scope-prefix takes only ASCII, with no space, double quote or backslash.")
        self._required_vaults = {PROJECT, vault or PROJECT}
        self._issuer = Issuer(issuer)
        self._audiences = list(audiences)
        self._scope_prefix = scope_prefix
        self._access = config.load().access
        # A login asks for these. Storing is basic to a memory, and not every client can ask for more later.
        everyday_roles = ["read"] if read_only else ["read", "write"]
        self.settings = AuthSettings.model_validate(
            {
                "issuer_url": issuer,
                "resource_server_url": audiences[0],
                "required_scopes": [self._scope("read")],
                "scopes_supported": list(map(self._scope, everyday_roles)),
                "validate_token_resource": False,  # PyJWT checks the audience.
            }
        )

    async def verify_token(self, token: str) -> AccessToken | None:
        """Return what a token grants, or None if it is invalid. An account without the default vaults gets no scope."""
        try:
            claims = await to_thread.run_sync(self._issuer.verified_claims, token, self._audiences)
        except jwt.PyJWTError as error:
            _log.warning("A token was refused: %r", str(error)[:200])
            return None
        account = self._account_of(claims)
        roles = filter(account.has, ROLES) if all(map(account.may_use, self._required_vaults)) else ()
        return AccessToken(
            token=token,
            client_id=str(claims.get("client_id") or claims.get("azp") or ""),
            scopes=list(map(self._scope, roles)),
            expires_at=int(claims["exp"]),
            subject=account.subject,
            claims=claims,
        )

    def account(self, request: Request) -> Account:
        """Return the account of a request whose token has been verified."""
        return self._account_of(request.user.access_token.claims)

    def challenge(self, request: Request, missing: MissingRole) -> None:
        """Have `ScopeChallenges` answer a request with 403 and the scope that it lacks, so the client asks for that."""
        assert self.settings.resource_server_url
        scope = self._scope(missing.role)
        header = (
            f'Bearer error="insufficient_scope", scope="{scope}", '
            f'resource_metadata="{build_resource_metadata_url(self.settings.resource_server_url)}", '
            f'error_description="This call needs the scope {scope}."'
        )
        body = {"error": "insufficient_scope", "error_description": str(missing)}
        request.scope[_CHALLENGE] = JSONResponse(body, 403, {"WWW-Authenticate": header})

    def _account_of(self, claims: Mapping[str, Any]) -> Account:
        return Account.of(claims, self._access, self._scope_prefix)

    def _scope(self, role: str) -> str:
        """Return the scope that a client asks the provider for, to get a role."""
        return f"{self._scope_prefix}okf:{role}"


class ScopeChallenges:
    """Middleware that replaces the response to a call for which `Verifier.challenge` was called.

    A call's arguments decide which role it needs, so that is known only once the tool has run. The SDK starts its
    response before then, so the status is held back until the body begins.
    """

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST":
            await self._app(scope, receive, send)
            return
        held_start: Message | None = None
        is_replaced = False

        async def send_or_replace(message: Message) -> None:
            nonlocal held_start, is_replaced
            if message["type"] == "http.response.start":
                held_start = message
                return
            if held_start:
                start, held_start = held_start, None
                is_replaced = _CHALLENGE in scope
                if not is_replaced:
                    await send(start)
            if not is_replaced:
                await send(message)

        await self._app(scope, receive, send_or_replace)
        if is_replaced:
            await scope[_CHALLENGE](scope, receive, send)
        elif held_start:
            await send(held_start)
