import json
import os
import shutil
import threading
import time
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import anyio
import pytest

import okf
from okf.search.embeddings import PROBES
from okf.search.onnx import ModelFiles
from tests.support import connect, eventually, keys, plant

FACTS = {
    "db": "We keep customer records in PostgreSQL.",
    "deploy": "Releases go out every Tuesday through the blue-green pipeline.",
    "editor": "The team formats Python with ruff.",
}


def fill(vault):
    for key, text in FACTS.items():
        vault.put(key, text)


def test_the_local_model_finds_a_paraphrase_and_nothing_unrelated(vault, semantic):
    fill(vault)
    assert vault.search("which database?", mode="keyword") == []
    for mode in (None, "semantic"):
        hits = vault.search("which database?", mode=mode, explain=True)
        assert hits[0].key == "db"
        assert hits.mode == (mode or "hybrid")
        assert hits.warnings == []
        assert hits[0].explanation["semantic"] > 0
        assert vault.search("how long should I roast a chicken?", mode=mode) == []
    assert "db" not in keys(vault.search("which database?", prefix="de"))


def test_an_identifier_beats_a_paraphrase(vault, semantic):
    vault.put("a", "Lorem ipsum dolor sit amet. " * 30 + "See retry_limit.")
    vault.put("b", "The limit on retries: how often we retry a failed call.", title="Retry limit")
    assert keys(vault.search("retry_limit")) == ["a", "b"]


def test_a_fetched_model_needs_no_network_and_a_folder_can_be_named(vault, cli, semantic, tmp_path):
    fill(vault)
    vault.search("database")
    done = cli.process("search", "which database?", "--json", env={"HF_ENDPOINT": "http://127.0.0.1:1"})
    assert json.loads(done.stdout)["mode"] == "hybrid"
    assert done.stderr == ""
    from huggingface_hub import try_to_load_from_cache

    folder = os.path.dirname(try_to_load_from_cache("Xenova/all-MiniLM-L6-v2", "tokenizer.json"))
    shutil.copytree(folder, tmp_path / "model")
    (tmp_path / "config.toml").write_text('[embedding]\nmodel = "./model"\n')
    assert okf.Vault(vault.root).search("which database?")[0].key == "db"


@pytest.mark.anyio
async def test_a_server_embeds_in_the_background(project, vault, semantic):
    fill(vault)
    async with connect(project) as agent:
        with anyio.fail_after(120):
            while (await agent("memory_search", query="customer"))["mode"] != "hybrid":
                assert "keyword only" in agent.text
                await anyio.sleep(0.1)
        await agent("memory_store", key="pet", content="The office dog is a beagle.")
        assert await agent.found("what breed is our puppy?") == ["pet"]


class Request(NamedTuple):
    path: str
    headers: dict
    model: str | None
    texts: list[str]


class Endpoint(BaseHTTPRequestHandler):
    """Embeds a text as the bag of its words, with `car` and `automobile` as one."""

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        texts = body["input"]
        server.requests.append(Request(self.path, self.headers, body.get("model"), texts))
        server.gate.wait(30)
        rows = [[0.0] * 512 for _ in texts]
        for row, text in zip(rows, texts, strict=True):
            for word in text.replace("automobile", "car").split():
                row[zlib.crc32(word.encode(), server.seed) % 512] += 1
        data = [{"index": number, "embedding": row} for number, row in enumerate(rows)]
        status = server.statuses.pop(0) if server.statuses else 200
        if any(map(server.refuses, texts)):
            status = 400
        self.send_response(status)
        for name, value in server.headers.items():
            self.send_header(name, value)
        self.end_headers()
        error = {"error": {"message": f"No luck with {self.headers['Authorization']}"}}
        self.wfile.write(json.dumps({"data": data[::-1]} if status == 200 else error).encode())  # `index` orders them.

    def do_GET(self):
        self.server.requests.append(Request(self.path, self.headers, None, []))
        self.server.gate.wait(30)
        self.send_error(503)

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def endpoint(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.requests = []
        server.statuses = []  # for the next replies
        server.headers = {}
        server.seed = 0  # Another makes it another model.
        server.refuses = lambda text: False
        server.gate = threading.Event()  # Replies wait while it is clear.
        server.gate.set()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        settings = f'url = "{url}"\nmodel = "bag"\napi_key_env = "BAG_KEY"\nbatch_size = 4'
        (tmp_path / "config.toml").write_text(f"[embedding]\n{settings}\n")
        monkeypatch.setenv("BAG_KEY", "opensesame")
        monkeypatch.delenv("OKF_SEMANTIC", raising=False)
        yield server
        server.gate.set()
        server.shutdown()


def test_an_endpoint_is_asked_in_batches_and_never_twice_for_a_text(vault, endpoint, tmp_path):
    for number in range(10):
        vault.put(f"n{number}", f"note{number}")
    vault.put("a", "red car")
    assert endpoint.requests == []
    endpoint.statuses = [503, 429]
    assert keys(vault.search("automobile")) == ["a"]
    assert {request.path for request in endpoint.requests} == {"/v1/embeddings"}
    assert {request.headers["Authorization"] for request in endpoint.requests} == {"Bearer opensesame"}
    assert max(len(request.texts) for request in endpoint.requests) == 4
    endpoint.requests.clear()
    worktree = shutil.copytree(vault.root, tmp_path / "worktree")
    (worktree / ".memory/default/a.md").rename(worktree / ".memory/default/renamed.md")
    assert keys(okf.Vault(worktree).search("automobile")) == ["renamed"]
    assert [request.texts for request in endpoint.requests] == [PROBES[:1], ["automobile", PROBES[0]]]


@pytest.mark.parametrize(("status", "attempts"), [(500, 3), (401, 1), (302, 1), (307, 1)])
def test_a_failing_endpoint_leaves_keyword_search_and_says_so(vault, endpoint, status, attempts):
    vault.put("a", "red car")
    endpoint.statuses = [status] * 9
    endpoint.headers = {"Location": "/elsewhere"}
    for _ in range(2):
        hits = vault.search("car")
        assert keys(hits) == ["a"]
        assert hits.mode == "keyword"
        assert f"HTTP {status}" in hits.warnings[0]
        assert "No luck with Bearer …" in hits.warnings[0]
    assert len(endpoint.requests) == attempts


def configure(tmp_path, **settings):
    lines = [f"{name} = {json.dumps(value)}" for name, value in settings.items()]
    (tmp_path / "config.toml").write_text("\n".join(["[embedding]", *lines]))


def test_a_refused_passage_is_cut_or_left_out_and_named(vault, endpoint):
    endpoint.refuses = lambda text: len(text) > 200 or "poison" in text
    vault.put_many([{"key": "long", "content": "car " * 100}, {"key": "odd", "content": "poison"}])
    vault.put("a", "red car")
    hits = vault.search("automobile")
    assert sorted(keys(hits)) == ["a", "long"]
    assert len(hits.warnings) == 2
    assert "default/long.md is too long" in " ".join(hits.warnings)
    assert "refuses a passage of default/odd.md" in " ".join(hits.warnings)
    long_query = vault.search("automobile " * 50)
    assert long_query.mode == "hybrid"
    assert "only its start" in long_query.warnings[0]


def test_retry_after_is_honoured(vault, endpoint, monkeypatch):
    vault.put("a", "red car")
    endpoint.statuses = [429]
    endpoint.headers = {"Retry-After": "3"}
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    assert keys(vault.search("automobile")) == ["a"]
    assert 3 in slept
    endpoint.statuses = [429]
    endpoint.headers = {"Retry-After": "20"}
    assert vault.search("car").mode == "keyword"
    assert 20 not in slept
    endpoint.statuses = [429]
    assert vault.reindex().warnings == []
    assert 20 in slept


def test_the_timeout_is_obeyed_for_a_query_and_named(vault, endpoint, tmp_path):
    configure(tmp_path, url=f"http://127.0.0.1:{endpoint.server_port}/v1", model="bag", timeout=2)
    vault.put("a", "red car")
    assert vault.search("car").mode == "hybrid"
    endpoint.gate.clear()
    endpoint.requests.clear()
    assert "no answer in 2 s" in vault.search("car").warnings[0]
    assert len(endpoint.requests) == 1


def test_an_azure_address_keeps_its_query_and_gets_its_header(vault, endpoint, tmp_path):
    url = f"http://127.0.0.1:{endpoint.server_port}/deployments/x?api-version=1"
    configure(tmp_path, url=url, model="bag", api_key_env="BAG_KEY")
    vault.put("a", "red car")
    assert keys(vault.search("automobile")) == ["a"]
    assert endpoint.requests[0].path == "/deployments/x/embeddings?api-version=1"
    assert endpoint.requests[0].headers["api-key"] == "opensesame"


def test_a_password_in_the_address_is_sent_as_one_and_never_shown(vault, endpoint, tmp_path):
    configure(tmp_path, url=f"http://me:s%40fe@127.0.0.1:{endpoint.server_port}", model="bag")
    vault.put("a", "red car")
    endpoint.statuses = [404]
    (warning,) = vault.search("car").warnings
    assert endpoint.requests[0].headers["Authorization"] == "Basic bWU6c0BmZQ=="
    assert "/v1" in warning
    assert "bWU6c0BmZQ" not in warning
    assert "s%40fe" not in warning


def test_an_endpoint_without_a_model_is_asked_for_one(vault, endpoint, tmp_path, cli):
    url = f"http://127.0.0.1:{endpoint.server_port}/v1"
    configure(tmp_path)
    assert "embedding.model" in cli("config", "set", "embedding.url", url, code=1).stderr
    configure(tmp_path, url=url)
    vault.put("a", "red car")
    hits = vault.search("automobile")
    assert keys(hits) == ["a"]
    assert "embedding.model" in hits.warnings[0]
    assert {request.model for request in endpoint.requests} == {None}


def test_an_endpoint_on_loopback_is_never_reached_through_a_proxy(vault, endpoint, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{endpoint.server_port}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    vault.put("a", "red car")
    vault.search("car")
    assert {request.path for request in endpoint.requests} == {"/v1/embeddings"}  # A proxy gets the whole address.


@pytest.mark.parametrize("noticed_by", ["the same process", "another process", "reindex"])
def test_another_model_under_the_same_name_is_noticed(vault, endpoint, noticed_by):
    vault.put("a", "red car")
    assert keys(vault.search("automobile")) == ["a"]
    endpoint.seed = 1
    if noticed_by == "the same process":
        assert "model has changed" in vault.search("automobile").warnings[0]
    elif noticed_by == "reindex":
        assert "model has changed" in vault.reindex().warnings[0]
    else:
        vault = okf.Vault(vault.root)
    assert keys(vault.search("automobile")) == ["a"]


@pytest.mark.parametrize("hangs", [False, True])
def test_a_model_hub_that_is_down_is_asked_once(vault, endpoint, cli, semantic, tmp_path, hangs):
    configure(tmp_path, model="some/model", revision="v2")
    vault.put("a", "red car")
    if hangs:
        endpoint.gate.clear()
    hub = {"HF_ENDPOINT": f"http://127.0.0.1:{endpoint.server_port}", "NO_PROXY": "127.0.0.1"}
    for _ in range(2):
        hits = json.loads(cli.process("search", "car", "--json", env=hub).stdout)
        assert [hit["key"] for hit in hits["results"]] == ["a"]
        assert "By keyword only" in hits["warnings"][0]
    asked = [request.path for request in endpoint.requests if "some" in request.path]
    if hangs:
        assert len(endpoint.requests) == 1
    else:
        assert asked == ["/some/model/resolve/v2/tokenizer.json"]


def test_a_models_own_files_give_its_pooling_and_length(tmp_path):
    found = ModelFiles(tmp_path, tmp_path / "model.onnx")
    assert found.pooling() == "mean"
    assert found.max_tokens() == 256
    plant(tmp_path, {"1_Pooling/config.json": '{"pooling_mode_cls_token": true}'})
    plant(
        tmp_path,
        {"tokenizer_config.json": '{"model_max_length": 1e30}', "config.json": '{"max_position_embeddings": 512}'},
    )
    assert found.pooling() == "cls"
    assert found.max_tokens() == 512
    plant(tmp_path, {"sentence_bert_config.json": '{"max_seq_length": 128}'})
    assert found.max_tokens() == 128


def test_an_english_model_has_no_vote_on_other_languages(vault, semantic):
    fill(vault)
    vault.put("ru", "Нашли утечку памяти в воркере.")
    vault.put("ru2", "Выпуск новой версии по вторникам.")
    vault.put("de", "Die Sicherung läuft jede Nacht auf dem zweiten Rechner.")
    for query, expected in (("где у нас была утечка памяти?", "ru"), ("wann läuft bei uns die Sicherung?", "de")):
        (hit,) = vault.search(query, explain=True)
        assert hit.key == expected
        assert hit.explanation["semantic"] == 0
    assert vault.search("Rechner", explain=True)[0].explanation["semantic"] == 0
    assert vault.search("which database?")[0].key == "db"


def test_nothing_waits_for_a_slow_model_while_watching(vault, endpoint):
    endpoint.gate.clear()
    vault.put("a", "red car")
    with vault.watch():
        eventually(lambda: endpoint.requests)
        vault.put("b", "blue car")
        hits = vault.search("car")
        assert len(hits) == 2
        assert "still loading" in hits.warnings[0]
        endpoint.gate.set()
        eventually(lambda: len(vault.search("automobile")) == 2)


def test_a_long_memory_is_compared_without_waiting_for_its_vector(vault, endpoint):
    text = " ".join(f"Step {number} of the release is checked by the pipeline." for number in range(9))
    vault.put("a", text)
    assert vault.search("release").mode == "hybrid"
    endpoint.requests.clear()
    assert [other.key for other in vault.put("b", f"{text} Then it ships.").similar] == ["a"]
    assert endpoint.requests == []


def test_a_damaged_vector_cache_is_rebuilt(vault, endpoint, cli, tmp_path):
    vault.put("a", "red car")
    cli.process("reindex")
    (path,) = (tmp_path / "cache").rglob("*.sqlite")
    path.write_bytes(b"rubbish" * 1000)
    assert keys(vault.search("automobile")) == ["a"]


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("[embedding\n", "line 1"),
        ('[embedding]\nmodle = "x"', "Did you mean 'model'"),
        ('[embedding]\nbatch_size = "4"', "should be a number"),
        ('[embedding]\nmodel = "./absent"', "absent"),
    ],
)
def test_a_bad_config_leaves_keyword_search_and_names_the_cause(vault, semantic, tmp_path, config, cause):
    (tmp_path / "config.toml").write_text(config)
    vault.put("a", "red car")
    hits = vault.search("car")
    assert keys(hits) == ["a"]
    assert cause in hits.warnings[0]


def test_turned_off_it_says_so_only_when_asked(vault):
    vault.put("a", "red car")
    assert vault.search("car").warnings == []
    assert "is off" in vault.search("car", mode="hybrid").warnings[0]
