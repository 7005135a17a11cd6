import io
import json
import shutil
import tarfile
import zipfile

import pytest

import okf
from okf.describe import describe
from tests.format.test_secrets import TOKEN
from tests.support import CHECKOUT, DATA, keys, needs_data, note, plant, posix_only, tree


def imported_twice(vault, source, **options):
    dry = vault.exchange.import_from(source, dry_run=True, **options)
    assert tree(vault.root) == {}
    first = vault.exchange.import_from(source, **options)
    before = tree(vault.root)
    second = vault.exchange.import_from(source, **options)
    assert dry.created == first.created
    assert second.created == 0
    assert second.unchanged == first.created
    assert tree(vault.root) == before
    return first


@needs_data
@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
def test_a_bundle_comes_in_byte_for_byte(vault, tmp_path, packing):
    bundle = DATA / "okf-bundles" / "acme_retail"
    source = shutil.make_archive(tmp_path / "b", packing, bundle.parent, bundle.name) if packing else bundle
    done = imported_twice(vault, source, namespace="acme")
    assert done.format == "okf"
    assert done.created == 9
    assert done.skipped == {}
    assert tree(vault.root / ".memory/acme") == tree(bundle)


@needs_data
def test_an_mcp_memory_store(vault):
    assert imported_twice(vault, DATA / "mcp-memory-store").created == 4
    assert vault.get("project/db").content == {"engine": "postgres", "version": 16, "replicas": ["eu-1", "eu-2"]}
    assert "key" not in vault.get("oncall/rota", namespace="team").frontmatter
    assert keys(vault.graph.neighbours("system/last_memory")) == ["project/db"]
    assert vault.validate().findings == []


@posix_only  # Windows cannot hold a name with ?
def test_a_markdown_folder_keeps_its_links(vault, tmp_path):
    files = {
        "index.md": "Home: [[Why?]], [log](work/log.md), ![[a.png]], [[Coffee Brewing]]",
        "work/log.md": "Back [home](../index.md), or [[index|up]]. ![](../a.png)",
        "Why?.md": "---\ntags: x # mine\n---\nBecause.",
        "coffee.md": "---\ntitle: Coffee Brewing\ntype: note\npermalink: coffee\n---\nHot.",
        "a.png": b"\x89PNG\0",
        ".obsidian/app.md": "x",
        "old.md": "café".encode("cp1252"),
        "prod.env": "x",
        "keys.md": f"\n{TOKEN}",
    }
    done = imported_twice(vault, plant(tmp_path / "notes", files))
    assert done.format == "markdown"
    assert keys(vault.list()) == ["Why-", "coffee", "index-note", "work/log-note"]
    assert done.files == 1
    assert sorted(keys(vault.graph.neighbours("index-note"))) == ["Why-", "coffee", "work/log-note"]
    assert vault.get("work/log-note").content == "Back [home](../index-note.md), or [[index-note|up]]. ![](../a.png)"
    assert vault.validate().findings == []
    assert TOKEN not in describe(done)
    assert done.skipped.keys() == {"default/keys.md", "prod.env", "old.md"}
    assert done.skipped["default/keys.md"].startswith("it holds a secret")
    assert done.skipped["prod.env"] == "no note links to it"
    assert done.skipped["old.md"].startswith("not UTF-8")


def test_what_exists_is_kept_unless_overwritten(vault, tmp_path):
    vault.put("a", "mine")
    vault.put("b", "mine")
    source = plant(tmp_path / "notes", {"a.md": note("theirs"), "B.md": note("theirs")})
    assert len(vault.exchange.import_from(source).skipped) == 2
    assert vault.get("a").content == "mine"
    assert vault.exchange.import_from(source, overwrite=True).updated == 1
    assert vault.restore("a").content == "mine"


def test_the_reference_servers_graph(vault, tmp_path):
    records = [
        {"type": "entity", "name": name, "entityType": "tool", "observations": [f"Is {name}", "Two\nlines"]}
        for name in ("C++", "C#", "Index")
    ]
    records += [{"type": "relation", "from": "C#", "to": to, "relationType": "follows"} for to in ("C++", "Absent")]
    path = tmp_path / "memory.jsonl"
    path.write_text("\r\n".join(map(json.dumps, records)) + "\n\n{broken", "utf-8-sig")
    done = imported_twice(vault, path)
    (relation,) = vault.graph.entity("C#").relations
    assert done.created == 3
    assert sorted(done.skipped) == ["line 5", "line 7"]
    assert relation.type == "follows"
    assert vault.get(relation.target).content == "- Is C++\n- Two\n  lines"


def test_an_archive_cannot_write_outside(vault, tmp_path):
    link = tarfile.TarInfo("link.md")
    link.type = tarfile.SYMTYPE
    link.linkname = "../config.toml"
    with tarfile.open(tmp_path / "bad.tar", "w") as archive:
        archive.addfile(link)
        for name in ("../escape.md", f"{tmp_path}/escape.md", "C:\\escape.md", "good.md"):
            archive.addfile(tarfile.TarInfo(name), io.BytesIO())
    done = vault.exchange.import_from(tmp_path / "bad.tar")
    assert len(done.skipped) == 4
    assert keys(vault.list()) == ["good"]
    assert list(tmp_path.rglob("escape.md")) == []


def test_json_lines_cannot_write_outside(vault, tmp_path):
    paths = ("../a.md", "a/../../b.md", ".gitignore")
    lines = [json.dumps({"format": "okf/1", "path": path, "file": "x"}) for path in paths]
    (tmp_path / "bad.jsonl").write_text("\n".join(lines))
    assert len(vault.exchange.import_from(tmp_path / "bad.jsonl").skipped) == 3


def test_an_archive_cannot_expand_without_end(vault, tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number in range(18):
            archive.writestr(f"{number}.md", bytes(30 * 2**20))
    with pytest.raises(okf.OkfError, match="more than 512 MB"):
        vault.exchange.import_from(tmp_path / "bomb.zip")


def test_a_source_that_cannot_be_read_is_refused(vault, tmp_path):
    (tmp_path / "rubbish.zip").write_text("x")
    with pytest.raises(okf.OkfError, match="Cannot read"):
        vault.exchange.import_from(tmp_path / "rubbish.zip")
    with pytest.raises(okf.OkfError, match="no such file"):
        vault.exchange.import_from(tmp_path / "absent")


def test_json_lines_come_back_equal(vault, cli, write, tmp_path):
    vault.put("a", {"é": 1}, namespace="n", attachments=[{"data": b"\xff\0", "name": "x.bin"}])
    write("odd", "---\r\na: b: c\r\n---\r\n\u2028".encode("utf-16"))
    assert cli.json("export", tmp_path / "all.jsonl")["memories"] == 2
    assert cli("export", "-").stdout == (tmp_path / "all.jsonl").read_text("utf-8")
    assert "exists already" in cli("export", tmp_path / "all.jsonl", code=1).stderr
    copy = okf.Vault(tmp_path / "copy")
    imported_twice(copy, tmp_path / "all.jsonl")
    assert tree(copy.root) == tree(vault.root)


@pytest.mark.parametrize("name", ["bundle", "bundle.zip"])
def test_an_exported_bundle_conforms(vault, tmp_path, write, name):
    vault.exchange.import_from(CHECKOUT / "examples" / "vault")
    write("bare", "No frontmatter.".encode("utf-16"))
    write("broken", "---\na: b: c\n---\n")
    done = vault.exchange.export(tmp_path / name)
    if name.endswith(".zip"):
        shutil.unpack_archive(tmp_path / name, tmp_path / "bundle")
    assert done.memories == 18
    assert len(done.warnings) == 2
    assert "links to ops/deploy.md" in done.warnings[1]
    assert vault.validate(tmp_path / "bundle").errors == 0
    assert (tmp_path / "bundle/index.md").read_text("utf-8").startswith("---\nokf_version: '0.2'\n---\n\n# Folders\n")
    assert "* **Update**: [Database](db/engine.md)" in (tmp_path / "bundle/log.md").read_text("utf-8")


def test_toc(vault, cli, write):
    vault.put("db/a b", "x", title="A [1]", description="First.")
    root = write("index", "---\nowner: me # kept\n---\n")
    mine = write("web/index", "My own words.")
    vault.put("web/a", "x")
    cli("toc", "--check", code=1)
    assert "looks like a note" in cli("toc").stderr
    cli("toc", "--check")
    assert (root.parent / "db/index.md").read_text("utf-8") == "# Memories\n\n* [A \\[1\\]](a%20b.md) - First.\n"
    assert "* [db](db/index.md)" in root.read_text("utf-8")
    assert "owner: me # kept" in root.read_text("utf-8")
    assert mine.read_text("utf-8") == "My own words."
    vault.delete("db/a b")
    assert cli("toc").stdout.split() == ["default/db/index.md", "default/index.md"]


def test_the_view_command_writes_outside_the_project(vault, cli):
    vault.put("a", "zebra")
    before = tree(vault.root)
    with open(cli("view").stdout.strip(), encoding="utf-8") as page:
        assert "zebra" in page.read()
        assert tree(vault.root) == before


@pytest.mark.parametrize("text", ["Other content.", "postgres://app:k9TqzW4m@db/shop"])
def test_the_attachments_of_a_skipped_note_are_skipped(vault, tmp_path, text):
    source = okf.Vault(tmp_path / "source").allowing_secrets()
    source.put("a", text, attachments=[{"name": "pic.png", "data": b"png"}])
    vault.put("a", "Ours.")
    assert vault.exchange.import_from(source.root).skipped["default/a.files/pic.png"] == "its memory was skipped"
    assert not (vault.root / ".memory/default/a.files").exists()


def test_what_an_export_leaves_out_is_said(vault, tmp_path):
    vault.put("a", "x")
    (vault.root / ".memory/README.md").write_text("postgres://app:k9TqzW4m@db/shop")
    assert "README.md" in vault.exchange.export(tmp_path / "all.jsonl").warnings[0]
    assert vault.validate().errors == 1
