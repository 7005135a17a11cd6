"""The MCP server: which tools it offers, which vault and caller each request has, and in what form it replies."""

import asyncio
import gc
import json
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from mcp import MCPError, types
from mcp.server import MCPServer, ServerRequestContext
from mcp.server.context import CallNext, HandlerResult
from mcp.server.lowlevel.helper_types import ReadResourceContents
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ResourceError, ResourceNotFoundError, ToolError
from mcp.server.stdio import stdio_server

from okf import call
from okf.clients import registry
from okf.clients.edits import Edits
from okf.clients.instructions import reaches
from okf.core.accounts import Account, MissingRole
from okf.core.context import Session
from okf.debug import suppress
from okf.errors import InvalidInput, NotFound, OkfError, Paused, suggest
from okf.format import meta
from okf.server import callers, everyday, handshake, mcp_memory, replies, resources, stdio
from okf.server.callers import Projects, Sessions
from okf.server.resources import PROMPTS
from okf.server.toolkit import Opened, Reply, one_line
from okf.server.tools import CORE_TOOLS, CURATION_TOOLS, SESSION_TOOLS, memory_edit
from okf.store.keys import PERSONAL
from okf.vault import Vault
from okf.version import __version__

if TYPE_CHECKING:
    from okf.server.oauth import Verifier


# Running the library's blocking calls in threads

T = TypeVar("T")

# The event loop blocks this long for a call before it awaits it. Being woken would add a tenth to most calls.
_BLOCKING_SECONDS = 0.02
_threads = ThreadPoolExecutor(40, thread_name_prefix="okf-call")


async def run_in_worker(function: Callable[[], T]) -> T:
    """Run a blocking function in a thread, and return its result.

    If the request is cancelled, a write that has not begun never does, and long reading stops.
    """
    abandoned = threading.Event()

    def work() -> T:
        try:
            with call.cancelled_by(abandoned):
                call.stop_if_cancelled()
                return function()
        except call.Cancelled:
            raise OkfError("The call was cancelled. Nothing was written.") from None

    future = _threads.submit(work)
    try:
        with suppress(TimeoutError):
            return future.result(_BLOCKING_SECONDS)
        return await asyncio.wrap_future(future)
    finally:
        abandoned.set()


# The server

TOOL_SETS = {
    "all": [*CORE_TOOLS, memory_edit, *CURATION_TOOLS, *SESSION_TOOLS],
    "everyday": everyday.TOOLS,
    "core": mcp_memory.TOOLS,
}
_Request = ServerRequestContext[Any, Any]
_SHARED_PAUSE = (
    "Nothing was written: a client of your name and address has paused memory, and without a session or a cookie "
    "okf cannot tell whether that was you. Resume it with memory_session, or connect under another name."
)


class _Caller(NamedTuple):
    """Who sent a request. Only a server with an identity provider knows an account."""

    actor: str
    session: Session
    account: Account | None


class Server(MCPServer[None]):
    """okf's MCP server, for standard input and output or for HTTP. Run it inside `running()`."""

    def __init__(
        self,
        root: str | None,
        *,
        vault: str | None,
        tools: str,
        read_only: bool,
        structured: bool | None = None,
        verifier: "Verifier | None" = None,
    ) -> None:
        """Serve the project at `root`, or with None whichever each call means. `tools` is a key of `TOOL_SETS`.

        With `structured` None, structured content goes to every client but those that would show it to their model.
        """
        self._instructions = partial(resources.instructions, read_only=read_only, tools=tools)
        super().__init__(
            "okf",
            instructions=self._instructions(with_advice=True),
            version=__version__,
            log_level="WARNING",
            subscriptions=False,
            middleware=[self._drop_repeated_advice],
            auth=verifier.settings if verifier else None,
            token_verifier=verifier,
        )
        self.verifier = verifier
        self._is_shared = False
        self.sessions = Sessions()
        self._projects = Projects(root, read_only=read_only)
        self._vault = vault
        self._read_only = read_only
        self._structured = structured
        self._tools = {tool.name: tool for tool in TOOL_SETS[tools]}
        self._listed = {name: tool for name, tool in self._tools.items() if tool.reads or not read_only}
        self._prompts = {
            name: prompt
            for name, prompt in PROMPTS.items()
            if prompt.tools <= self._listed.keys() and not (read_only and prompt.writes)
        }

    @contextmanager
    def running(self) -> Iterator[None]:
        """Prepare the process for serving. On leaving, end all sessions and close all vaults."""
        gc.freeze()  # The SDK's many classes would lengthen every collection.
        try:
            yield
        finally:
            self.sessions.close()
            self._projects.close()

    async def run_stdio_async(self) -> None:
        """Serve on standard input and output, through the faster streams of `stdio` where they can be used."""
        async with stdio.streams() as pipes, stdio_server(*pipes) as (incoming, outgoing):
            await handshake.serve(self._lowlevel_server, incoming, outgoing)

    def share(self) -> None:
        """Treat callers from now on as possibly other people, who must not reach the user's personal vault."""
        if self._vault == PERSONAL:
            raise InvalidInput("The personal vault is never served to other people. Choose another --vault.")
        self._is_shared = True

    async def _drop_repeated_advice(self, ctx: _Request, call_next: CallNext) -> HandlerResult:
        """Leave the advice out of the handshake's instructions, if the client reads it from the project's files."""
        result = await call_next(ctx)
        if ctx.method not in ("initialize", "server/discover") or not isinstance(result, dict):
            return result
        introduction = meta.mapping((ctx.params or {}).get("clientInfo"))
        client = registry.introduced_as(meta.text(introduction.get("name")) or _client_info(ctx).name)
        with suppress(OkfError):
            # A client over HTTP may be on another machine, with other files.
            files = Edits(self._projects.default)
            if client and not ctx.request and reaches(files, client, Path.cwd()):
                return result | {"instructions": self._instructions(with_advice=False)}
        return result

    def _open(self, caller: _Caller, folder: Path | None, root: str | None = None, name: str | None = None) -> Opened:
        """Open the vault for a call. `folder` is where the client is; `root` and `name` are what the call asks for."""
        project, warnings = self._projects.choose(root, folder)
        vault = self._projects.vault(project).for_agent(caller.actor, caller.session)
        if self._is_shared:
            vault = vault._shared(caller.account)
        chosen = name or self._vault
        return Opened(vault.using(chosen) if chosen else vault, warnings)

    def _caller(self, request: _Request) -> _Caller:
        """Identify the actor, the session and the account of a request."""
        client = _client_info(request)
        actor = _actor(client)
        account = self._account(request)
        session = self.sessions.of_person(account.subject) if account else self.sessions.of(request.request, actor)
        session.has_hooks = not request.request and registry.introduced_as(client.name) is not None
        return _Caller(actor, session, account)

    def _account(self, request: _Request) -> Account | None:
        """Return the account that the request's access token names, if the server takes such tokens."""
        return self.verifier.account(request.request) if self.verifier and request.request else None

    # Tools

    async def list_tools(self) -> list[types.Tool]:
        asyncio.get_running_loop().call_later(0.05, self._warm_up)
        return [tool.definition(read_only=self._read_only) for tool in self._listed.values()]

    def _warm_up(self) -> None:
        """Start indexing, once the client has the list of tools that it waits for. The first call reports any fault."""
        with suppress(OkfError):
            self._projects.vault(self._projects.default)

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[None, Any] | None = None
    ) -> types.CallToolResult | types.InputRequiredResult:
        assert context, "The SDK gives one with every request."
        tool = self._tools.get(name)
        if tool is None:
            raise MCPError(types.INVALID_PARAMS, f"Unknown tool {name!r:.80}.{suggest(name[:80], self._listed)}")
        folder = None
        if callers.can_change(context) and self._projects.has_other_checkouts():
            if callers.must_ask(context):
                return callers.ROOTS_QUESTION
            folder = await callers.first_root(context)
        caller = self._caller(context.request_context)
        try:
            reply = await run_in_worker(partial(tool.call, arguments, partial(self._open, caller, folder)))
        except Paused as paused:
            if caller.session.is_shared:  # It was paused by memory_session, so this server offers that tool.
                raise ToolError(_SHARED_PAUSE) from None
            reply = Reply(str(paused), {"outcome": "paused", "warnings": [str(paused)]})
        except (OkfError, OSError) as error:
            if isinstance(error, MissingRole) and self.verifier and context.request_context.request:
                self.verifier.challenge(context.request_context.request, error)
            warnings = [f"Warning: {note}" for note in getattr(error, "__notes__", ())]
            raise ToolError("\n".join(map(one_line, [str(error), *warnings]))) from None
        return _tool_result(reply, structured=self._wants_structured(context.request_context))

    def _wants_structured(self, request: _Request) -> bool:
        """Tell whether a reply to this request should carry structured content beside its text."""
        if self._structured is not None:
            return self._structured
        client = registry.introduced_as(_client_info(request).name)
        return not (client and client.shows_structured)

    # Prompts

    async def list_prompts(self) -> list[types.Prompt]:
        return [types.Prompt(name=name, description=prompt.description) for name, prompt in self._prompts.items()]

    async def get_prompt(
        self, name: str, arguments: dict[str, Any] | None = None, context: Context[None, Any] | None = None
    ) -> types.GetPromptResult:
        if name not in self._prompts:
            raise MCPError(types.INVALID_PARAMS, f"Unknown prompt {name!r:.80}. Use one of {', '.join(self._prompts)}.")
        prompt = self._prompts[name]
        message = types.PromptMessage(role="user", content=types.TextContent(text=prompt.text))
        return types.GetPromptResult(description=prompt.description, messages=[message])

    # Resources

    async def list_resource_templates(self) -> list[types.ResourceTemplate]:
        return [resources.TEMPLATE]

    async def _handle_list_resources(
        self, ctx: _Request, params: types.PaginatedRequestParams | None
    ) -> types.ListResourcesResult:
        """List a page of resources. This overrides a private method, since the SDK's public one is given no cursor."""
        offset = resources.offset_of(params.cursor if params else None)
        caller = _Caller(_actor(_client_info(ctx)), Session(), self._account(ctx))
        try:
            return await run_in_worker(lambda: resources.page(self._vault_for(caller), offset))
        except OkfError:
            return types.ListResourcesResult(resources=[])  # No project around the working directory; the tools say so.

    async def read_resource(
        self, uri: Any, context: Context[None, Any] | None = None
    ) -> Iterable[ReadResourceContents]:
        assert context, "The SDK gives one with every request."
        if not str(uri).startswith(resources.SCHEME):
            raise ResourceNotFoundError(f"Unknown resource. A memory's URI is {resources.SCHEME}<namespace>/<key>.")
        namespace, key = resources.parse(str(uri))
        caller = self._caller(context.request_context)
        try:
            memory = await run_in_worker(lambda: self._vault_for(caller).get(key, namespace=namespace))
        except NotFound as error:
            raise ResourceNotFoundError(_encodable(str(error))) from None
        except InvalidInput as error:
            raise MCPError(types.INVALID_PARAMS, _encodable(str(error))) from None
        except OkfError as error:
            raise ResourceError(_encodable(str(error))) from None
        return [ReadResourceContents(_encodable(replies.whole(memory)), "text/markdown")]

    def _vault_for(self, caller: _Caller) -> Vault:
        """Open the vault for a request about resources, in the folder where the client was at its last tool call."""
        return self._open(caller, self._projects.last_folder).vault


def _client_info(request: _Request) -> types.Implementation:
    """Return the name and version that the client gave, which are empty if it gave none."""
    params = request.session.client_params
    return params.client_info if params else types.Implementation(name="", version="")


def _actor(client: types.Implementation) -> str:
    """Return the `name/version` that is recorded as the author of a client's writes."""
    name = client.name.replace(":", " ").replace("/", " ")  # A client cannot name itself `human:...`.
    name = "-".join(name.split()) or "mcp-client"
    version = "-".join(client.version.split()) or "unknown"
    return f"{name}/{version}"


def _encodable(text: str) -> str:
    """Replace any lone surrogate in the text, since one would end the stdio connection."""
    return text.encode(errors="replace").decode()


def _tool_result(reply: Reply, *, structured: bool) -> types.CallToolResult:
    """Convert a tool's reply to the SDK's result, with structured content if that is wanted."""
    content: list[types.ContentBlock] = [types.TextContent(text=_encodable(reply.text))]
    if reply.image:
        content.append(types.ImageContent(data=reply.image.base64, mime_type=reply.image.media_type))
    if not structured:
        return types.CallToolResult(content=content)
    text = json.dumps(reply.data, ensure_ascii=False)
    clean = _encodable(text)
    return types.CallToolResult(content=content, structured_content=reply.data if clean == text else json.loads(clean))
