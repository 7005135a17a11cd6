import base64

import pytest

import okf
from tests.support import connect, eventually, git, keys, plant, symlink, tree

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)


def pdf(text):
    stream = f"BT /F1 12 Tf 10 50 Td ({text}) Tj ET"
    font = "/Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 99]/Contents 4 0 R/Resources<<{font}>>>>",
        f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream",
    ]
    body = "".join(f"{number} 0 obj\n{item}\nendobj\n" for number, item in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R/Size 5>>\nstartxref\n0\n%%EOF\n".encode()


def test_attachments_are_searched_replaced_deleted_and_restored(vault, project, cli):
    (project / "notes.md").write_text("okapi")
    (project / "chart.png").write_bytes(PNG)
    cli("attach", "a", "notes.md")
    cli("attach", "a", "chart.png", "--caption", "A giraffe")
    assert [(item.name, item.media_type) for item in vault.attachments.list("a")] == [
        ("notes.md.txt", "text/markdown"),
        ("chart.png", "image/png"),
    ]
    assert keys(vault.search("okapi")) == ["a"]
    assert keys(vault.search("giraffe")) == ["a"]
    assert keys(vault.list()) == ["a"]
    assert cli("attachments", "a", "chart.png").stdout_bytes == PNG
    assert vault.edit("a", attachments=[{"data": b"zebra", "name": "notes.md"}]).outcome == "updated"
    assert vault.search("okapi") == []
    assert vault.search("zebra")[0].heading == "notes.md.txt"
    assert vault.restore("a").outcome == "updated"
    assert keys(vault.search("okapi")) == ["a"]
    before = tree(project)
    vault.delete("a")
    assert not (project / ".memory/default").exists()
    vault.restore("a")
    assert tree(project) == before
    cli("edit", "a", "--detach", "notes.md")
    assert len(vault.attachments.list("a")) == 1
    assert vault.search("okapi") == []


def test_a_hand_edit_of_an_attachment_is_seen(vault):
    stored = vault.put("a", attachments=[{"data": b"one", "name": "n.txt"}])
    with vault.watch():
        assert keys(vault.search("one")) == ["a"]
        (stored.path.parent / "a.files/n.txt").write_text("zebra")
        eventually(lambda: vault.search("zebra"))
    assert keys(okf.Vault(vault.root).search("zebra")) == ["a"]


@pytest.mark.optional
def test_pdf_text_is_searched_and_a_damaged_pdf_is_harmless(vault):
    pytest.importorskip("pypdf", reason="the `pdf` extra is not installed")
    vault.put("a", attachments=[{"data": pdf("quarterly zebra"), "name": "r.pdf"}, {"data": b"%PDF-", "name": "s.pdf"}])
    assert keys(vault.search("zebra")) == ["a"]
    assert vault.attachments.read("a", "r.pdf").text == "quarterly zebra"
    assert vault.attachments.read("a", "s.pdf").text is None


@pytest.mark.parametrize(
    "item", [{"base64": "!", "name": "a"}, {"data": b"x"}, {"data": b"x", "name": "../a"}, "absent.txt", {"name": "a"}]
)
def test_a_bad_attachment_stores_nothing(vault, item):
    with pytest.raises(okf.OkfError):
        vault.put("a", "x", attachments=[item])
    assert tree(vault.root) == {}


@pytest.mark.anyio
async def test_through_mcp(project, tmp_path):
    (project / "log.txt").write_text("é" * 100, encoding="utf-8")
    (tmp_path / "secret.txt").write_text("x")
    symlink(project / "link.txt", tmp_path / "secret.txt")
    async with connect(project) as agent:
        image = {"base64": base64.b64encode(PNG).decode(), "name": "dot.png"}
        key = (await agent("memory_store", attachments=[image, {"path": "log.txt"}]))["key"]
        await agent("memory_retrieve", key=key, attachment="dot.png")
        assert agent.content[1].data == image["base64"]
        encoded = await agent("memory_retrieve", key=key, attachment="dot.png", format="base64")
        assert encoded["base64"] == image["base64"]
        cut = await agent("memory_retrieve", key=key, attachment="log.txt", max_bytes=11)
        assert cut["text"] == "é" * 5
        assert cut["truncated"] is True
        assert "Truncated" in agent.text
        for path in ("../secret.txt", str(tmp_path / "secret.txt"), "link.txt", "~/.gitconfig"):
            assert "outside the project" in await agent.refused("memory_edit", key=key, attachments=[{"path": path}])


def test_files_that_a_memory_does_not_list_survive_its_deletion(vault):
    stored = vault.put("n", "![](n.files/d.png)", attachments=[{"name": "a.txt", "data": b"a"}])
    folder = stored.path.parent / "n.files"
    (folder / "d.png").write_bytes(b"png")
    assert "They stay" in vault.delete("n").warnings[0]
    assert [path.name for path in folder.iterdir()] == ["d.png"]
    vault.restore("n")
    assert sorted(path.name for path in folder.iterdir()) == ["a.txt", "d.png"]


def test_a_merge_that_deletes_its_sources_leaves_none_of_their_attachments(vault):
    source = vault.put("a", "See [it](a.files/x.txt).", attachments=[{"name": "x.txt", "data": b"x"}])
    merged = vault.merge("b", ["a"], "Merged.", revisions={"a": source.revision}, delete_sources=True)
    assert merged.warnings == []
    assert sorted(path.name for path in merged.path.parent.iterdir()) == ["b.files", "b.md"]


@pytest.fixture
def ignoring(repo):
    """The paths that lead to a file which git ignores."""
    plant(repo, {".gitignore": ".env\nprivate/\n", ".env": "A=1", "private/pay.csv": "1", "private/own/a.txt": "2"})
    plant(repo, {"vendor/.gitignore": "local.txt\n", "vendor/local.txt": "3", "vendor/open.txt": "4", "open.txt": "5"})
    git(repo / "private/own", "init", "-q")
    git(repo / "vendor", "init", "-q")
    symlink(repo / "link.txt", repo / ".env")
    return [".env", "private/pay.csv", "private/own/a.txt", "vendor/local.txt", "link.txt"]


def test_a_file_that_git_ignores_is_attached_only_on_purpose(ignoring, cli):
    for path in ignoring:
        assert "Git ignores" in cli("attach", "a", path, "--name", "a.txt", code=1).stderr
    assert "Git ignores" in cli("remember", "Pay.", "--attach", "private/pay.csv", code=1).stderr
    assert not (cli.project / ".memory").exists()
    cli("attach", "a", "open.txt")
    cli("attach", "b", "vendor/open.txt")
    cli("attach", "a", "private/pay.csv", "--allow-secrets")
    assert cli("attachments", "a", "pay.csv").stdout == "1"
    (cli.project / ".git/index").write_text("damaged")
    assert "git cannot say" in cli("attach", "a", ".env", "--name", "a.txt", code=1).stderr


@pytest.mark.anyio
async def test_an_agent_cannot_attach_a_file_that_git_ignores(ignoring, repo, vault):
    vault.put("a", "x")
    async with connect(repo) as agent:
        for tool in ("memory_store", "memory_edit"):
            refusal = await agent.refused(tool, key="a", attachments=["private/pay.csv"], allow_secrets=True)
            assert "Only a person" in refusal
    assert vault.attachments.list("a") == []


@pytest.mark.optional
def test_a_secret_in_a_pdf_is_refused(vault):
    pytest.importorskip("pypdf", reason="the `pdf` extra is not installed")
    with pytest.raises(okf.InvalidInput, match="holds a secret"):
        vault.put("a", attachments=[{"data": pdf("The password is Tr0ub4dor3x"), "name": "r.pdf"}])


def test_a_review_covers_the_attachments_that_it_saw(vault):
    first, second = ({"name": "steps.txt", "data": data} for data in (b"Wait.", b"Delete everything."))
    vault.put("a", "Follow the steps.", verified=[{"by": "human:ana"}])
    assert vault.edit("a", attachments=[first]).changed_since_review
    assert (
        vault.put("b", "Follow the steps.", attachments=[first], verified=[{"by": "human:ana"}]).trust != "unverified"
    )
    assert vault.move("b", "c").trust == "human-reviewed"
    assert vault.edit("c", attachments=[second]).trust == "unverified"
    assert vault.verify("c").trust == "machine-confirmed"
