import base64
import email
import io
import json
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import okf
from okf.core import media_text
from tests.core.test_attachments import PNG
from tests.support import commit, connect, git, keys, tree

TOKEN = "ghp_" + "Zq7Lm2Xc9Vb4Nn8Kd3Js6Hf1Gt5Rw0Ye2UaP"
SOUND = {"name": "standup.wav", "data": b"RIFF\0\r\n\xff one"}
OTHER_SOUND = {"name": "standup.wav", "data": b"RIFF\0\r\n\xff two"}
PICTURE = {"name": "chart.png", "data": PNG}


class Models(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.requests.append((self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
        server.meanwhile()
        is_chat = self.path.endswith("/chat/completions")
        reply = {"choices": [{"message": {"content": server.text}}]} if is_chat else {"text": server.text}
        self.send_response(server.status)
        self.end_headers()
        self.wfile.write(server.body or json.dumps(reply).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def no_ocr(monkeypatch):
    monkeypatch.setattr(media_text, "is_installed", lambda: False)


@pytest.fixture
def models(tmp_path, no_ocr):
    with ThreadingHTTPServer(("127.0.0.1", 0), Models) as server:
        server.requests = []
        server.status = 200
        server.text = "The zebra rollout is on Friday."
        server.body = b""
        server.meanwhile = lambda: None
        url = f"http://127.0.0.1:{server.server_port}/v1"
        (tmp_path / "config.toml").write_text(
            f'[vision]\nurl = "{url}"\nmodel = "eye"\n[transcription]\nurl = "{url}"\nmodel = "ear"\n'
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def screenshot():
    """Draws a terminal. A tab leaves a wide gap."""
    pytest.importorskip("rapidocr", reason="the `ocr` extra is not installed")
    from PIL import Image, ImageDraw, ImageFont

    def draw(*lines, mode="RGB"):
        image = Image.new("RGB", (900, 40 + 30 * len(lines)), "#1e1e1e")
        font = ImageFont.load_default(18)
        for row, line in enumerate(lines):
            for column, text in enumerate(line.split("\t")):
                ImageDraw.Draw(image).text((20 + 300 * column, 20 + 30 * row), text, "#e0e0e0", font)
        file = io.BytesIO()
        image.convert(mode, palette=Image.Palette.ADAPTIVE).save(file, "PNG")
        return {"name": "error.png", "data": file.getvalue()}

    return draw


def files(vault, key="a"):
    return sorted(path.name for path in (vault.root / f".memory/default/{key}.files").iterdir())


@pytest.mark.parametrize("mode", ["RGB", "P"])
def test_a_screenshot_alone_is_found_by_its_words_with_no_network(vault, screenshot, monkeypatch, mode):
    monkeypatch.setattr(socket.socket, "connect", lambda *arguments: pytest.fail("OCR used the network"))
    vault.put("other", "The cache is Redis.")
    image = screenshot("OperationalError: could not connect to server", "FATAL: too many clients already", mode=mode)
    stored = vault.remember(attachments=[image])
    assert stored.warnings == []
    hits = vault.search("too many clients")
    assert keys(hits) == [stored.key]
    assert hits[0].heading == "error.png (machine-made)"
    assert keys(vault.search("OperationalError")) == [stored.key]
    assert vault.attachments.read(stored.key, "error.png").text.startswith("[Machine-made OCR by rapidocr ")


def test_a_password_beside_its_label_is_redacted(vault, screenshot):
    image = screenshot("User:\tadmin", "Password:\tmarmalade42")
    with pytest.raises(okf.InvalidInput, match=r"error\.png seems to hold a secret"):
        vault.put("a", attachments=[image])
    vault.allowing_secrets().put("a", attachments=[image])
    assert vault.attachments.read("a", "error.png").text.endswith("User: admin\nPassword: [redacted password]")


def test_a_blank_image_gets_no_text_and_a_damaged_one_is_stored(vault, screenshot):
    assert vault.put("a", attachments=[screenshot(), PICTURE]).warnings == []
    assert files(vault) == ["chart.png", "error.png"]
    for data in (b"\x89PNG\0", screenshot("Cut short")["data"][:200]):
        assert "is stored, but has no OCR" in vault.put("b", attachments=[{"name": "x.png", "data": data}]).warnings[0]
        assert vault.attachments.read("b", "x.png").data == data


def test_an_image_is_described(vault, models):
    vault.put("a", attachments=[PICTURE])
    [(path, _, body)] = models.requests
    request = json.loads(body)
    assert path == "/v1/chat/completions"
    assert request["model"] == "eye"
    assert request["messages"][0]["content"][1]["image_url"]["url"].endswith(base64.b64encode(PNG).decode())
    assert keys(vault.search("zebra")) == ["a"]
    assert [item.machine_made for item in vault.attachments.list("a")] == [("description by eye",)]


@pytest.mark.parametrize("suffix", ["wav", "m4a", "mp4"])
def test_a_recording_is_transcribed(vault, models, suffix):
    vault.put("a", attachments=[SOUND | {"name": f"réunion.{suffix}"}])
    [(path, headers, body)] = models.requests
    form = email.message_from_bytes(f"Content-Type: {headers['Content-Type']}\r\n\r\n".encode() + body)
    parts = {part.get_param("name", header="Content-Disposition"): part for part in form.get_payload()}
    assert path == "/v1/audio/transcriptions"
    assert parts["file"].get_payload(decode=True) == SOUND["data"]
    assert parts["file"].get_filename() == f"recording.{suffix}"
    assert parts["model"].get_payload() == "ear"
    for name in files(vault):
        assert vault.attachments.read("a", name).text == f"[Machine-made transcript by ear]\n{models.text}"
    assert vault.validate().errors == 0


def test_a_teammate_needs_no_model(vault, models, tmp_path):
    vault.put("a", attachments=[SOUND])
    (tmp_path / "config.toml").unlink()
    clone = okf.Vault(shutil.copytree(vault.root, tmp_path / "clone"))
    assert keys(clone.search("zebra")) == ["a"]
    assert clone.put("a", attachments=[SOUND]).outcome == "unchanged"


def test_the_same_file_is_not_sent_again(vault, models):
    vault.put("a", attachments=[SOUND])
    assert vault.put("a", attachments=[SOUND]).outcome == "unchanged"
    assert vault.attachments.extract("a").outcome == "unchanged"
    assert len(models.requests) == 1


def test_the_text_is_redacted(vault, models):
    models.text = f"Log in with {TOKEN}. The password is marmalade42 on postgres://app:Xk29dLq7zP@db/app\ud800"
    with pytest.raises(okf.InvalidInput, match="seems to hold a secret"):
        vault.put("a", attachments=[SOUND])
    assert "seems to hold a secret" in vault.allowing_secrets().put("a", attachments=[SOUND]).warnings[0]
    stored = b"".join(filter(None, tree(vault.root).values()))
    assert b"Log in with [redacted" in stored
    for secret in (TOKEN, "marmalade42", "Xk29dLq7zP"):
        assert secret.encode() not in stored
    assert vault.validate().errors == 0
    vault.merge("b", ["a"], "Merged.", revisions={"a": vault.get("a").revision})


@pytest.mark.parametrize(("status", "body"), [(503, b"Loading"), (400, b"Bad format"), (200, b"<html>"), (200, b"[]")])
@pytest.mark.parametrize("item", [SOUND, PICTURE])
def test_a_failure_warns_and_is_retried(vault, models, cli, status, body, item):
    models.status = status
    models.body = body
    stored = vault.put("a", attachments=[item])
    assert stored.outcome == "created"
    assert "--extract" in stored.warnings[0]
    assert vault.attachments.read("a", item["name"]).text is None
    assert cli.json("attachments", "a", "--extract")["outcome"] == "unchanged"
    models.status = 200
    models.body = b""
    assert cli.json("attachments", "a", item["name"], "--extract")["outcome"] == "updated"
    assert keys(vault.search("zebra")) == ["a"]
    assert "machine-made" in cli("attachments", "a").stdout
    assert cli("attachments", "a", item["name"], "--format", "text").stdout.startswith("[Machine-made")


def test_an_endpoint_that_is_down_is_asked_once_in_a_call(vault, models):
    models.status = 503
    records = [{"key": "a", "attachments": [SOUND]}, {"key": "b", "attachments": [OTHER_SOUND]}]
    assert len(vault.put_many(records).warnings) == 2
    assert len(models.requests) == 1
    models.status = 200
    assert [stored.outcome for stored in vault.put_many(records)] == ["updated", "updated"]


def test_a_faulty_config_does_not_fail_the_write(vault, tmp_path):
    (tmp_path / "config.toml").write_text("[transcription]\nurl = 1\n")
    assert "transcription.url" in vault.put("a", attachments=[SOUND]).warnings[0]


def test_the_text_goes_when_the_file_is_replaced_or_detached(vault, models):
    vault.put("a", attachments=[SOUND])
    models.status = 500
    vault.edit("a", attachments=[OTHER_SOUND])
    assert vault.search("zebra") == []
    assert files(vault) == ["standup.wav"]
    vault.restore("a")
    assert keys(vault.search("zebra")) == ["a"]
    vault.edit("a", append="More.", detach=["standup.wav"])
    assert not (vault.root / ".memory/default/a.files").exists()


@pytest.mark.parametrize(
    "change",
    [
        lambda vault: vault.delete("a"),
        lambda vault: vault.edit("a", append="More."),
        lambda vault: vault.edit("a", detach=["standup.wav"]),
        lambda vault: vault.edit("a", attachments=[OTHER_SOUND]),
    ],
    ids=["delete", "append", "detach", "replace"],
)
def test_a_text_that_was_corrected_by_hand_is_restored_with_its_correction(project, models, change):
    vault = okf.Vault(project)  # Its clock runs, as a user's does.
    vault.put("a", "The standup.", attachments=[SOUND])
    (vault.root / ".memory/default/a.files/standup.wav.transcription.txt").write_text("The okapi is on Monday.")
    before = tree(vault.root)
    change(vault)
    vault.restore("a")
    assert tree(vault.root) == before


def test_a_correction_that_a_commit_replaces_is_named_and_can_be_brought_back(repo, models):
    vault = okf.Vault(repo)
    vault.put("a", "The standup.", attachments=[SOUND])
    commit(repo)
    vault.edit("a", append="More.")
    (repo / ".memory/default/a.files/standup.wav.transcription.txt").write_text("The okapi is on Monday.")
    assert "changed by hand" in vault.restore("a", git(repo, "rev-parse", "HEAD").strip()).warnings[0]
    assert keys(vault.search("zebra")) == ["a"]
    vault.restore("a")
    assert keys(vault.search("okapi")) == ["a"]


def test_a_commit_is_restored_with_its_own_files(repo, vault, models):
    vault.put("a", "The standup.", attachments=[SOUND])
    (repo / ".memory/default/a.files/standup.wav.transcription.txt").write_text("The okapi is on Monday.")
    commit(repo)
    first, before = git(repo, "rev-parse", "HEAD").strip(), tree(repo / ".memory")
    vault.edit("a", attachments=[OTHER_SOUND])
    commit(repo)
    vault.restore("a", first)
    assert tree(repo / ".memory") == before


def test_a_correction_outlasts_a_move_and_then_a_restore(project, models):
    vault = okf.Vault(project)
    vault.put("b", "The standup.", attachments=[SOUND])
    (vault.root / ".memory/default/b.files/standup.wav.transcription.txt").write_text("The okapi is on Monday.")
    vault.move("b", "a")
    vault.edit("a", append="More.")
    vault.restore("a")
    vault.delete("a")
    vault.restore("a")
    assert keys(vault.search("okapi")) == ["a"]


def test_an_older_version_gets_its_own_file_and_not_a_later_correction(vault, models):
    first = vault.put("a", attachments=[SOUND])
    before = tree(vault.root)
    models.text = "An okapi."
    vault.edit("a", attachments=[OTHER_SOUND])
    (vault.root / ".memory/default/a.files/standup.wav.transcription.txt").write_text("A giraffe.")
    vault.delete("a")
    vault.restore("a", first.revision)
    assert tree(vault.root) == before


def test_a_file_that_another_program_removed_is_restored_and_not_an_earlier_one(vault, no_ocr):
    vault.put("a", "The standup.", attachments=[SOUND])
    vault.edit("a", detach=["standup.wav"])
    vault.edit("a", attachments=[OTHER_SOUND])
    before = tree(vault.root)
    shutil.rmtree(vault.root / ".memory/default")
    vault.restore("a")
    assert tree(vault.root) == before


def test_a_description_that_was_cut_off_is_not_stored(vault, models):
    models.body = json.dumps(
        {"choices": [{"message": {"content": "It shows the"}, "finish_reason": "length"}]}
    ).encode()
    assert "ran out of tokens" in vault.put("a", attachments=[PICTURE]).warnings[0]
    assert files(vault) == ["chart.png"]


def test_a_recording_with_no_text_says_how_to_get_one(vault, cli, no_ocr):
    vault.put("a", attachments=[SOUND])
    assert "--extract" in cli("attachments", "a", "standup.wav", "--format", "text", code=1).stderr


def test_the_text_of_a_file_replaced_by_hand_is_not_used(vault, models):
    vault.put("a", attachments=[SOUND])
    (vault.root / ".memory/default/a.files/standup.wav").write_bytes(OTHER_SOUND["data"])
    assert vault.search("zebra") == []
    assert vault.attachments.read("a", "standup.wav").text is None
    assert vault.attachments.list("a")[0].machine_made == ()
    models.text = "An okapi."
    vault.attachments.extract("a")
    assert keys(vault.search("okapi")) == ["a"]
    assert files(vault) == ["standup.wav", "standup.wav.transcription.txt"]


def test_the_text_follows_a_move_and_a_merge_and_is_purged(vault, models):
    vault.put("a", attachments=[SOUND])
    models.text = "An okapi."
    vault.put("b", attachments=[OTHER_SOUND])
    vault.move("a", "c")
    revisions = {key: vault.get(key).revision for key in "bc"}
    vault.merge("b", ["c"], "Merged.", revisions=revisions, delete_sources=True)
    assert "okapi" in vault.attachments.read("b", "standup.wav").text
    assert "zebra" in vault.attachments.read("b", "c-standup.wav").text
    assert len(models.requests) == 2
    vault.delete("b", purge=True)
    assert not (vault.root / ".memory/default/b.files").exists()


def test_the_text_replaces_no_file_of_the_user(vault, models):
    vault.put("a", attachments=[SOUND, {"name": "standup.wav.transcription.txt", "data": b"Mine."}])
    assert vault.attachments.read("a", "standup.wav.transcription.txt").text == "Mine."
    assert "zebra" in vault.attachments.read("a", "standup.wav").text


def test_others_write_while_a_model_works(vault, models):
    vault.put("a", "First.")
    models.meanwhile = lambda: okf.Vault(vault.root).edit("a", append="Second.")
    stored = vault.edit("a", attachments=[SOUND])
    assert stored.warnings == []
    assert "Second." in stored.content
    assert len(models.requests) == 1
    assert keys(vault.search("zebra")) == ["a"]


def test_a_file_replaced_during_a_retry_does_not_get_the_old_text(vault, models):
    models.status = 503
    vault.put("a", attachments=[SOUND])
    models.status = 200
    models.meanwhile = lambda: (vault.root / ".memory/default/a.files/standup.wav").write_bytes(OTHER_SOUND["data"])
    assert "changed meanwhile" in vault.attachments.extract("a").warnings[0]
    assert files(vault) == ["standup.wav"]


def test_a_dry_run_or_a_refused_write_sends_nothing(vault, models, tmp_path):
    record = {"key": "a", "attachments": [{"name": "chart.png", "base64": base64.b64encode(PNG).decode()}]}
    (tmp_path / "puts.jsonl").write_text(json.dumps(record))
    assert vault.exchange.import_from(tmp_path / "puts.jsonl", dry_run=True).created == 1
    with pytest.raises(okf.InvalidInput):
        vault.put("a", TOKEN, attachments=[PICTURE])
    assert models.requests == []


def test_with_no_model_a_write_is_silent_and_a_retry_says_what_is_needed(vault, no_ocr):
    assert vault.put("a", attachments=[PICTURE, SOUND]).warnings == []
    image, sound = vault.attachments.extract("a").warnings
    assert "`ocr` extra" in image
    assert "transcription.url" in sound


def test_other_attachments_load_nothing_for_media(project):
    script = (
        "import okf, sys; vault = okf.Vault('.'); vault.put('a', attachments=[{'name': 'a.txt', 'data': b'x'}]);"
        "vault.search('x'); print([name for name in sys.modules if 'machine_text' in name or 'rapidocr' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=project, text=True).strip() == "[]"


@pytest.mark.anyio
async def test_through_mcp(project, models):
    async with connect(project) as agent:
        sound = {"name": "standup.wav", "base64": base64.b64encode(SOUND["data"]).decode()}
        key = (await agent("memory_store", attachments=[sound]))["key"]
        assert await agent.found("zebra") == [key]
        await agent("memory_retrieve", key=key, attachment="standup.wav")
        assert "Machine-made transcript by ear" in agent.text
        assert models.text in agent.text
