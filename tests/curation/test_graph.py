import pytest

import okf
from okf.describe import describe
from tests.support import keys, note, tree


@pytest.fixture
def linked(vault, write, project):
    (project / "README.md").write_text("x")
    write("db/engine", note("See [the pool](pool.md#size), [us](engine.md), [readme](../../../README.md).", title="DB"))
    write("db/pool", note("Pool.", sources="\n  - resource: db/engine.md # why", **{"x-okf-entities": "[PgBouncer]"}))
    write("api", note("Uses [it](/db/engine.md), [[engine|the DB]] and `[not](db/engine.md)`.\n\n[ref]: db/engine.md"))
    write("guide", note("Read [this](../default/db/engine.md)."), "team")
    write("index", "# All\n\n* [DB](db/engine.md)\n")
    write("alone", note("Nothing."))
    return vault


def edges(found):
    return describe(found).splitlines()


def test_edges_come_from_links_wikilinks_and_path_fields(linked):
    assert edges(linked.graph.backlinks("db/engine")) == [
        "db/pool --derived_from--> db/engine (0.7)",
        "api --links_to--> db/engine (0.5)",
        "guide (in team) --links_to--> db/engine (0.5)",
    ]
    assert [(near.key, near.depth) for near in linked.graph.neighbours("api", depth=2)] == [
        ("db/engine", 1),
        ("db/pool", 2),
        ("guide", 2),
    ]
    assert len(linked.graph.relations(type="derived_from")) == len(linked.graph.relations("db/engine", direction="out"))


def test_an_entity_has_its_mentions_and_their_relations(linked):
    entity = linked.graph.entity("pgbouncer")
    assert entity.memory is None
    assert keys(entity.mentions) == ["db/pool"]
    assert len(entity.relations) == 2


def test_the_graph_comes_in_pages_with_its_totals(linked):
    first = linked.graph.page(limit=3)
    second = linked.graph.page(offset=3, limit=3)
    assert first.next_offset == 3
    assert second.next_offset is None
    assert len(first.relations + second.relations) == 4
    assert first.total_nodes == 5
    assert first.orphans == 1
    assert first.components == 2
    assert first.largest_component == 4


def test_a_search_lists_strongly_linked_memories(linked):
    hits = linked.search("pgbouncer", related=True)
    assert keys(hits) == ["db/pool"]
    assert keys(hits.related) == ["db/engine"]


def test_typed_links_are_added_reweighted_and_removed(linked):
    graph = linked.graph
    made = linked.get("db/pool").updated
    assert graph.link("db/pool", "db/engine", type="fronts").updated == made
    assert graph.link("db/pool", "db/engine", type="fronts").outcome == "unchanged"
    graph.reweight("db/engine", "db/pool", 0.2)
    assert [relation.strength for relation in graph.relations("db/pool")] == [0.2] * 3
    graph.unlink("db/pool", "db/engine", type="fronts")
    assert len(graph.relations("db/pool")) == 2
    for attempt in (
        lambda: graph.link("api", "api"),
        lambda: graph.link("api", "absent"),
        lambda: graph.link("api", "alone", strength=2),
        lambda: graph.unlink("api", "db/engine"),
        lambda: graph.reweight("api", "alone", 1),
    ):
        with pytest.raises(okf.OkfError):
            attempt()


def test_a_move_repairs_every_link_and_keeps_reviews(linked):
    linked.put("db/engine", attachments=[{"data": b"zebra", "name": "a b.txt"}])
    for key in ("db/engine", "api"):
        linked.verify(key)
    moved = linked.move("db/engine", "the store")
    assert moved.content == "See [the pool](db/pool.md#size), [us](the%20store.md), [readme](../../README.md)."
    assert linked.get("api").content == (
        "Uses [it](/the%20store.md), [[the store|the DB]] and `[not](db/engine.md)`.\n\n[ref]: the%20store.md"
    )
    assert "- resource: ../the%20store.md # why" in linked.get("db/pool").path.read_text("utf-8")
    assert moved.outcome == "moved"
    assert moved.changed_since_review is False
    assert linked.get("api").changed_since_review is False
    assert len(linked.history("the store")) == 2
    assert keys(linked.search("zebra")) == ["the store"]
    linked.move("the store", "team:store")
    assert len(linked.graph.backlinks("store", namespace="team")) == 3
    assert linked.validate().findings == []


def test_a_move_never_overwrites(linked):
    before = tree(linked.root)
    for to in ("api", "API", "db/Engine", "../x"):
        with pytest.raises(okf.OkfError):
            linked.move("db/engine", to)
    assert tree(linked.root) == before


def test_a_merge_gathers_everything_on_the_target(linked):
    linked.put(
        "db/engine", "Engine.", tags=["a"], links=["db/pool", "alone"], attachments=[{"data": b"1", "name": "n.txt"}]
    )
    linked.put(
        "db/pool", "See [api](../api.md).", tags=["b"], importance=9, attachments=[{"data": b"2", "name": "n.txt"}]
    )
    revisions = {key: linked.get(key).revision for key in ("db/engine", "db/pool")}
    before = tree(linked.root)
    for bad in ({"db/engine": revisions["db/engine"]}, revisions | {"db/pool": "old"}):
        with pytest.raises(okf.OkfError):
            linked.merge("storage", list(revisions), "x", revisions=bad)
    assert tree(linked.root) == before
    merged = linked.merge("storage", list(revisions), "All of [the pool](db/pool.md).", revisions=revisions)
    assert merged.content == "All of the pool."
    assert merged.tags == ["a", "b"]
    assert merged.importance == 9
    assert [item.name for item in linked.attachments.list("storage")] == ["n.txt", "pool-n.txt"]
    assert sorted(edges(linked.graph.relations("storage"))) == [
        "api --links_to--> storage (0.5)",
        "db/engine --superseded_by--> storage (1)",
        "db/pool --superseded_by--> storage (1)",
        "guide (in team) --links_to--> storage (0.5)",
        "storage --links_to--> api (0.5)",
        "storage --related_to--> alone (0.7)",
    ]
    assert linked.validate().findings == []


def test_a_link_added_while_a_move_is_planned_is_repaired_too(linked, monkeypatch):
    lock = linked._store._lock
    real = lock.held

    def held(*arguments):
        monkeypatch.setattr(lock, "held", real)
        okf.Vault(linked.root).put("late", "See [it](alone.md).")
        return real(*arguments)

    monkeypatch.setattr(lock, "held", held)
    linked.move("alone", "lonely")
    assert linked.get("late").content == "See [it](lonely.md)."


def test_a_move_handles_odd_links_and_leaves_project_paths(linked, write):
    linked.put("a", "[api](api.md)", resource="README.md", attachments=[{"data": b"1", "name": "x.png"}])
    linked.edit("a", append="More.")
    write("b", note("![x](a.files/x.png)"))
    write("c", note("| [[a\\|alias]] |", **{"x-okf-links": '\n  - to: "a.md" # first\n  - odd'}))
    assert linked.move("a", "C#/a").frontmatter["resource"] == "README.md"
    assert linked.get("b").content == "![x](C%23/a.files/x.png)"
    assert linked.get("c").content == "| [alias](C%23/a.md) |"
    assert '  - to: "C%23/a.md" # first\n  - odd\n' in linked.get("c").path.read_text("utf-8")
    assert linked.restore("C#/a").content == "[api](../api.md)"


def test_the_weight_of_a_link_in_the_text_goes_with_the_link(linked):
    linked.graph.reweight("api", "db/engine", 0.9)
    linked.put("api", "No links now.")
    assert linked.graph.relations("api") == []


def test_a_merge_keeps_the_targets_weights_and_the_sources_files(vault):
    vault.put("x", "x")
    target = vault.put("t", "t", tags=["DB"], links=[{"to": "x", "strength": 1}])
    picture = {"data": b"1", "name": "p.png"}
    source = vault.put(
        "s", "s", tags=["db"], resource="https://r", links=[{"to": "x", "strength": 0}], attachments=[picture]
    )
    revisions = {"t": target.revision, "s": source.revision}
    merged = vault.merge("t", ["s"], "![p](s.files/p.png)", revisions=revisions, delete_sources=True)
    assert merged.content == "![p](t.files/p.png)"
    assert merged.tags == ["DB"]
    assert vault.graph.relations("t")[0].strength == 1
    assert merged.frontmatter["sources"] == [{"resource": "https://r", "author": "test/1"}]
    assert vault.validate().findings == []
