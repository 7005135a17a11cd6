"""A server with accounts, against an identity provider on loopback."""

import json
import socket
import time
from contextlib import asynccontextmanager, contextmanager
from urllib.parse import parse_qsl, urlsplit

import httpx2
import jwt
import pytest
from mcp import Client, MCPError
from mcp.client.auth import AuthorizationCodeResult, OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import OAuthClientMetadata

import okf
from tests.provider import Provider
from tests.server.test_http import post, serving
from tests.support import Agent, eventually, note, tree

ROLES = ["read", "write", "admin"]
SECURE = ["--http", "--issuer", "https://id.example", "--audience", "https://okf.example/mcp"]


@pytest.fixture
def provider():
    with Provider() as running:
        yield running
        running.shutdown()


@contextmanager
def with_accounts(project, provider, *options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    provider.audience = f"http://127.0.0.1:{port}/mcp"
    options = ("--port", str(port), "--issuer", provider.url, "--audience", provider.audience, *options)
    with serving(project, *options) as url:
        yield url


@asynccontextmanager
async def signed_in(url, mode="auto", **settings):
    async with (
        httpx2.AsyncClient(timeout=60, trust_env=False, **settings) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield Agent(client)


def with_token(url, token, **settings):
    return signed_in(url, headers={"Authorization": f"Bearer {token}"}, **settings)


class Challenges(list):
    """A hook for a client's responses, which keeps the header and the body of each 403."""

    async def __call__(self, response):
        if response.status_code == 403:
            self.append((response.headers["www-authenticate"], json.loads(await response.aread())))


def is_let_in(url, token):
    return post(url, "/mcp", {}, {"Authorization": f"Bearer {token}"})[0].status not in (401, 403, 500)


def calls(vault):
    """Each with the least role that may make it."""
    for key in ("a", "b", "c", "d", "e", "f"):
        vault.put(key, f"Fact {key}.")
    vault.put("guess", "Perhaps.", status="draft")
    vault.put("system/policy", "Store decisions.")
    merged = {"target": "new", "content": "Moved.", "delete_sources": True, "sources": ["d"]}
    return [
        ("read", "memory_get_last", {}),
        ("read", "memory_retrieve", {"key": "a"}),
        ("read", "memory_search", {"query": "fact"}),
        ("read", "memory_graph", {"key": "a"}),
        ("read", "memory_review", {}),
        ("read", "memory_status", {}),
        ("read", "memory_session", {"action": "heartbeat"}),
        ("write", "memory_store", {"content": "Something new."}),
        ("write", "memory_update_last", {"content": "Here.", "open_loops": ["Finish it."]}),
        ("write", "memory_edit", {"key": "a", "append": "More."}),
        ("write", "memory_edit", {"key": "f", "move_to": "g"}),
        ("write", "memory_link", {"source": "a", "target": "b"}),
        ("write", "memory_feedback", {"key": "a", "action": "verify"}),
        ("write", "memory_feedback", {"key": "b", "action": "useful"}),
        ("write", "memory_feedback", {"key": "b", "action": "wrong", "note": "Not so."}),
        ("write", "memory_review", {"action": "approve", "key": "guess"}),
        ("admin", "memory_merge", merged | {"revisions": {key: vault.get(key).revision for key in "d"}}),
        ("admin", "memory_delete", {"key": "e"}),
        ("admin", "memory_store", {"key": "system/policy", "content": "Store nothing."}),
        ("admin", "memory_feedback", {"key": "system/policy", "action": "forget", "note": "Old."}),
        ("admin", "memory_session", {"action": "captures"}),
    ]


@pytest.mark.anyio
@pytest.mark.parametrize(("role", "mode"), [("read", "auto"), ("write", "legacy"), ("admin", "auto")])
async def test_each_role_against_each_tool_and_resource(project, vault, provider, role, mode):
    planned = calls(vault)
    challenges = Challenges()
    with with_accounts(project, provider) as url:
        async with with_token(
            url, provider.token(role=role), mode=mode, event_hooks={"response": [challenges]}
        ) as agent:
            assert {tool.name for tool in (await agent.client.list_tools()).tools} == {tool for _, tool, _ in planned}
            for least, tool, arguments in planned:
                before = tree(project)
                if ROLES.index(role) >= ROLES.index(least):
                    await agent(tool, **arguments)
                else:
                    with pytest.raises(MCPError):
                        await agent(tool, **arguments)
                    header, body = challenges.pop()
                    assert header.startswith(f'Bearer error="insufficient_scope", scope="okf:{least}", '), tool
                    assert f'resource_metadata="{url[:-4]}/.well-known/oauth-protected-resource/mcp"' in header
                    assert "needs the scope okf:" in body["error_description"]
                    assert tree(project) == before
            uri = (await agent.client.list_resources()).resources[0].uri
            assert (await agent.client.read_resource(uri)).contents[0].text
            status = await agent("memory_status")
            assert (status["actor"], status["subject"], status["role"]) == ("human:alice", "alice", role)


def test_which_tokens_are_taken(project, provider):
    with with_accounts(project, provider) as url:
        challenge = post(url, "/mcp", {}, {})[0]
        assert (challenge.status, "resource_metadata=" in challenge.getheader("www-authenticate")) == (401, True)
        old = provider.token()
        claims = provider.claims("alice", "admin")
        assert is_let_in(url, old)
        for name, token in {
            "expired": provider.token(exp=time.time() - 5),
            "audience": provider.token(aud="https://other.example/mcp"),
            "issuer": provider.token(iss="https://other.example"),
            "no role": provider.token(scope="openid"),
            "no subject": provider.token(subject=""),
            "unsigned": jwt.encode(claims, None, "none", {"kid": "1"}),
            "shared secret": jwt.encode(claims, "s" * 32, "HS256", {"kid": "1"}),
            "nonsense": "abc",
        }.items():
            assert not is_let_in(url, token), name
        assert provider.key_requests == 1
        provider.rotate()
        eventually(lambda: is_let_in(url, provider.token()))
        assert not is_let_in(url, old)


def test_the_tokens_of_entra_name_an_id_and_scopes_without_their_prefix(project, provider):
    application = "0b9d6c1e-5f0a-4c47-9d55-3a1f6e2b7c80"
    with with_accounts(project, provider, "--audience", application, "--scope-prefix", "api://okf/") as url:
        challenge = post(url, "/mcp", {}, {})[0].getheader("www-authenticate")
        assert 'scope="api://okf/okf:read api://okf/okf:write"' in challenge
        assert is_let_in(url, provider.token(aud=application, scope=None, scp="okf:read"))
        assert is_let_in(url, provider.token(scope="api://okf/okf:read"))
        assert not is_let_in(url, provider.token(scope="api://other/okf:read"))
        assert not is_let_in(url, provider.token(aud=application[:-1]))
        assert not is_let_in(url, provider.token(aud=application, scope=None, roles=["okf:admin"]))  # an ID token


def test_a_read_only_server_asks_only_for_reading(project, provider):
    with with_accounts(project, provider, "--read-only") as url:
        metadata = httpx2.get(f"{url[:-4]}/.well-known/oauth-protected-resource/mcp", trust_env=False).json()
    assert metadata["scopes_supported"] == ["okf:read"]


def test_nobody_new_gets_in_while_the_provider_is_down(project, provider):
    provider.is_down = True
    with with_accounts(project, provider) as url:
        assert not is_let_in(url, provider.token())
        provider.is_down = False
        eventually(lambda: is_let_in(url, provider.token()))


@pytest.mark.anyio
async def test_writes_pauses_and_checkpoints_are_the_persons(project, vault, provider):
    with with_accounts(project, provider) as url:
        namesake = provider.token("42", preferred_username="alice@example.com")
        async with with_token(url, provider.token()) as alice, with_token(url, namesake) as other:
            await alice("memory_update_last", content="Alice is at the schema.", open_loops=["Backfill orders."])
            await alice("memory_update_last", content="Alice is at the index.")
            await other("memory_get_last")
            written = await other("memory_update_last", content="The other is at the API.")
            assert written["warnings"] == []
            await other("memory_get_last")
            assert ("at the API" in other.text, "Backfill" in other.text) == (True, False)
            await alice("memory_get_last")
            assert ("at the index" in alice.text, "at the schema" in alice.text) == (True, False)
            await other("memory_store", key="a", content="Fact.", generated_by="human:alice")
            assert vault.get("a").frontmatter["generated"]["by"] == "human:alice-73475cb4"
            claim = await other.refused("memory_store", key="b", content="Fact.", verified=[{"by": "human:alice"}])
            assert "cannot sign as" in claim
            for name in ("generated", "x-okf-unseen"):
                assert "itself" in await other.refused("memory_edit", key="a", fields={name: {"by": "human:alice"}})
            assert "base64" in await other.refused("memory_edit", key="a", attachments=[".memory/default/a.md"])
            await alice("memory_session", action="pause")
            assert (await other("memory_store", content="Goes on."))["outcome"] == "created"
        async with with_token(url, provider.token()) as again:
            assert (await again("memory_store", content="Waits."))["outcome"] == "paused"


@pytest.mark.anyio
async def test_each_persons_work_state_is_their_own_and_whole(project, vault, provider):
    long_text = "Ana is at the schema. " * 400 + "The very end."
    with with_accounts(project, provider) as url:
        async with with_token(url, provider.token("ana")) as ana, with_token(url, provider.token("bob")) as bob:
            handed = await ana(
                "memory_update_last",
                content=long_text,
                open_loops=["Backfill orders."],
                relationship_changes=["Ana distrusts his reviews."],
            )
            loop, remark = (
                memory.key for kind in ("Open Loop", "Relationship Change") for memory in vault.list(type=kind)
            )
            own_key = handed["key"]
            for key in ("system/last_memory", own_key, remark):
                assert "No memory" in await bob.refused("memory_retrieve", key=key)
            assert remark not in await bob.refused("memory_retrieve", key=remark[:-1])
            for tool, arguments in [
                ("memory_update_last", {"content": "Done.", "close_loops": ["Backfill orders."]}),
                ("memory_feedback", {"key": loop, "action": "forget", "note": "Done."}),
                ("memory_store", {"key": loop, "content": "Mine."}),
                ("memory_store", {"key": own_key, "content": "Mine."}),
            ]:
                assert "Only they can" in await bob.refused(tool, **arguments)
            await bob("memory_store", key="system/last_memory", content="Bob is at the API.")
            for tool, arguments in [
                ("memory_get_last", {}),
                ("memory_search", {"query": "distrusts schema"}),
                ("memory_graph", {}),
                ("memory_review", {"action": "suggest"}),
            ]:
                reply = str(await bob(tool, **arguments))
                assert "distrusts" not in reply
                assert "at the schema" not in reply
            assert (await bob("memory_retrieve", key="system/last_memory"))["content"] == "Bob is at the API."
            assert (await ana("memory_retrieve", key="system/last_memory"))["content"] == long_text
            assert await ana.found("distrusts") == [remark]


@pytest.mark.anyio
async def test_a_checkpoint_file_that_accounts_shared_gives_each_their_own(project, provider, write):
    unseen = "[{by: 'human:ana', at: '2026-06-30T13:00:00Z', person: ana, text: Ana is at the schema.}]"
    fields = {"type": "Checkpoint", "x-okf-person": "bob", "x-okf-unseen": unseen}
    write("system/last_memory", note("Bob is at the API.", **fields))
    with with_accounts(project, provider) as url:
        for name, own, other in (("ana", "schema", "API"), ("bob", "API", "schema")):
            async with with_token(url, provider.token(name)) as agent:
                read = await agent("memory_retrieve", key="system/last_memory")
                replies = str([read, await agent("memory_get_last")])
                assert (own in agent.text, own in read["content"], other in replies) == (True, True, False)
                await agent("memory_update_last", content="Further on.", if_revision=read["revision"])


@pytest.mark.anyio
async def test_no_hint_names_another_persons_checkpoint(project, provider):
    with with_accounts(project, provider) as url:
        async with with_token(url, provider.token("anabel")) as anabel:
            await anabel("memory_update_last", content="At the schema.")
        async with with_token(url, provider.token("bob")) as bob:
            assert (project / ".memory/default/system/last_memory/anabel.md").exists()
            assert "anabel" not in await bob.refused("memory_retrieve", key="system/last_memory/annabel")


@pytest.mark.anyio
async def test_others_cannot_tell_that_a_vault_exists(project, provider, tmp_path):
    (tmp_path / "config.toml").write_text(
        'default_scope = "both"\n[vaults.payroll]\npath = "books"\n[scopes]\nboth = ["project", "payroll"]\n'
        '[vaults.alias]\npath = "books"\n'
        '[access.payroll]\ngroups = ["finance"]\n[access.project]\nsubjects = ["alice", "bob"]\n'
    )
    for name in ("payroll", "personal"):
        okf.Vault(project).using(name).put("pay", "Salaries go out monthly.")
    with with_accounts(project, provider) as url:
        assert not is_let_in(url, provider.token("carol", "admin"))
        async with with_token(url, provider.token(groups=["finance"])) as alice:
            assert await alice.found("salaries", scope="all") == ["pay"]
        async with with_token(url, provider.token("bob", "admin")) as bob:
            assert await bob.found("salaries") == await bob.found("salaries", scope="all") == []
            seen = str(await bob("memory_status")) + await bob.refused("memory_retrieve", key="pay")
            assert "payroll" not in seen
            hidden, absent = [await bob.refused("memory_search", vault=name) for name in ("payroll", "payrolx")]
            assert hidden == absent.replace("payrolx", "payroll")


@pytest.mark.anyio
async def test_the_sdks_client_logs_in_and_asks_for_admin_only_to_delete(project, vault, provider):
    class Storage:
        tokens = info = None

        async def get_tokens(self):
            return self.tokens

        async def set_tokens(self, tokens):
            self.tokens = tokens

        async def get_client_info(self):
            return self.info

        async def set_client_info(self, info):
            self.info = info

    answer = {}

    async def browse(address):
        async with httpx2.AsyncClient(trust_env=False) as browser:
            answer.update(parse_qsl(urlsplit((await browser.get(address)).headers["location"]).query))

    async def return_to_client():
        return AuthorizationCodeResult(**answer)

    with with_accounts(project, provider) as url:
        metadata = OAuthClientMetadata(redirect_uris=[f"{provider.url}/done"])
        login = OAuthClientProvider(url, metadata, Storage(), browse, return_to_client)
        async with signed_in(url, auth=login) as agent:
            await agent("memory_store", key="a", content="Fact.")
            assert vault.get("a").frontmatter["generated"]["by"] == "human:alice"
            await agent("memory_delete", key="a")
    assert list(vault.list()) == []
    scopes = [set(login["scope"].split()) for login in provider.logins]
    assert scopes == [{"okf:read", "okf:write"}, {"okf:read", "okf:write", "okf:admin"}]


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["--issuer", "https://id.example"], 2, "together"),
        (["--http", "--issuer", "id.example", "--audience", "https://okf.example/mcp"], 1, "not an https address"),
        (["--http", "--issuer", "https://id.example", "--audience", "0b9d6c1e"], 1, "The first --audience"),
        ([*SECURE, "--audience", ""], 1, "is empty"),
        ([*SECURE, "--scope-prefix", 'a"b'], 1, "only ASCII"),
    ],
)
def test_bad_options(cli, arguments, code, message):
    assert message in cli("serve", *arguments, code=code).stderr
