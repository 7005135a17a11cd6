"""`okf drift` names the lines of instruction files and lessons that cite what the project has lost."""

import pytest

import okf
from okf.drift import references
from okf.format.project_documents import EXPORT_MARK
from tests.support import commit, git, plant, symlink, tree

CART = """\
import json


class Cart:
    def add_item(self, item):
        self.items.append(item)

    def total_price(self):
        return sum(self.items)


def load_cart(user):
    local_copy = json.loads(user)
    return local_copy
"""


@pytest.fixture
def shop(repo):
    """A project with some code. The function that is returned replaces a text in src/cart.py."""
    plant(repo, {"src/cart.py": CART, "src/jobs/mail.py": "PORT = 25\n", "tools/deploy.sh": "echo deploy\n"})
    commit(repo, "Start")

    def replace(old, new):
        plant(repo, {"src/cart.py": (repo / "src/cart.py").read_text().replace(old, new)})

    return replace


def causes(found):
    return [f"{one.key}:{one.line}: {one.cause}" for one in found if one.kind == "stale_reference"]


def test_it_needs_no_vault_and_leaves_none(repo, cli, shop):
    plant(repo, {"CLAUDE.md": "---\nname: x\n---\nShip with `tools/deploy.sh`.\n"})
    assert "No stale references" in cli("drift").output
    git(repo, "mv", "tools/deploy.sh", "tools/ship.sh")
    commit(repo, "Call it shipping")
    git(repo, "mv", "tools", "bin")
    commit(repo)
    before = tree(repo)
    text = cli("drift", "--check").stdout
    assert "CLAUDE.md:4: tools/deploy.sh is now bin/ship.sh\n> Ship with" in text
    assert "Call it shipping" in text
    assert "### Stale references (1)\n\n- `CLAUDE.md:4`" in cli("drift", "--markdown").stdout
    assert '"new_name": "bin/ship.sh"' in cli("drift", "--json").stdout
    assert tree(repo) == before
    assert not (repo / ".memory").exists()


def test_paths_count_from_the_root_or_from_their_own_folder(repo, vault, shop):
    files = {
        "src/AGENTS.md": "See [the mailer](jobs/mail.py).\n\nAnd ../tools/deploy.sh too.\n",
        ".cursor/rules/jobs.mdc": "Jobs go in src/jobs/.\n\nOr in `src/jobs`, beside mail.py.\n",
        "README.md": "See src/jobs/mail.py.\n",
    }
    plant(repo, files)
    symlink(repo / "src/CLAUDE.md", "AGENTS.md")
    git(repo, "mv", "src/jobs", "src/tasks")
    git(repo, "rm", "-q", "tools/deploy.sh")
    commit(repo)
    assert causes(vault.drift()) == [
        ".cursor/rules/jobs.mdc:1: src/jobs/ is now src/tasks/",
        ".cursor/rules/jobs.mdc:3: src/jobs/ is now src/tasks/",
        "src/AGENTS.md:1: src/jobs/mail.py is now src/tasks/mail.py",
        "src/AGENTS.md:3: tools/deploy.sh is gone",
    ]


def test_a_symbol_is_reported_with_its_commit_and_its_new_name(repo, vault, shop):
    plant(repo, {"AGENTS.md": "Use `cart.add_item`.\n\nCall load_cart().\n\nSee `Cart.total_price`.\n"})
    shop("add_item", "add_line")
    commit(repo, "Speak of lines")
    shop("    def total_price(self):\n        return sum(self.items)\n", "    # total_price was slow\n")
    commit(repo, "Drop the total")
    shop("def load_cart(user):\n", "def read_cart(user):\n    assert user\n")
    found = vault.drift()
    assert causes(found) == [
        "AGENTS.md:1: Cart.add_item is now Cart.add_line, in src/cart.py",
        "AGENTS.md:3: load_cart is now read_cart, in src/cart.py",
        "AGENTS.md:5: Cart.total_price is gone from src/cart.py",
    ]
    assert "Speak of lines" in found[0].commit
    assert found[1].commit == "not yet committed"
    assert "Drop the total" in found[2].commit


@pytest.mark.parametrize(
    "text",
    [
        "See `src/never.py` and `never_defined()`.",
        "Parse with `json.loads`, into `local_copy`.",
        "Call `shoplib.load_cart`.",
        "`Cart.add_item` has only changed its file.",
        "The build writes `src/jobs/mail.py`.",
        "We had `tools/deploy.sh`, but it\nwas removed.",
        "## Deleted files\n\n- `tools/deploy.sh`",
        "These were renamed:\n\n- `load_cart`",
        "`src/cart.py` -> `src/basket.py`",
        "```python\nload_cart(user)\n```",
        "<!-- okf:begin -->\nRun `tools/deploy.sh`.\n<!-- okf:end -->",
        f"{EXPORT_MARK}\n\nRun `tools/deploy.sh`.",
    ],
)
def test_what_is_no_stale_reference(repo, vault, shop, text):
    shop(CART[CART.index("def load_cart") :], "")
    git(repo, "mv", "src/cart.py", "src/basket.py")
    git(repo, "rm", "-q", "src/jobs/mail.py", "tools/deploy.sh")
    plant(repo, {"AGENTS.md": text + "\n", "GEMINI.md": "Call `load_cart`.\n", ".gitignore": "mail.py\n"})
    commit(repo)
    assert causes(vault.drift()) == ["GEMINI.md:1: load_cart is gone from src/cart.py"]


def test_an_adopted_lesson_counts_unless_it_was_written_after_the_deletion(repo, vault, shop):
    lesson = "# Deploys\n\nRun `tools/deploy.sh` twice.\n"
    plant(repo, {"docs/solutions/early.md": lesson, "docs/plans/plan.md": lesson})
    commit(repo)
    git(repo, "rm", "-q", "tools/deploy.sh")
    plant(repo, {"docs/solutions/late one.md": lesson})
    commit(repo)
    assert causes(vault.drift()) == []
    vault.adopt("docs/")
    assert causes(vault.drift()) == ["docs/solutions/early.md:3: tools/deploy.sh is gone"]


def test_a_change_lists_only_what_it_removed(repo, vault, cli, shop):
    plant(repo, {"AGENTS.md": "- `tools/deploy.sh`\n- `add_item`\n- `src/jobs/mail.py`\n- `load_cart`\n"})
    git(repo, "rm", "-q", "tools/deploy.sh")
    shop("add_item", "add_line")
    commit(repo)
    git(repo, "switch", "-qc", "topic")
    shop("load_cart", "read_cart")
    commit(repo)
    (repo / "src/jobs/mail.py").rename(repo / "src/mail.py")
    assert [(one.line, one.new_name) for one in vault.drift("main")] == [(3, "src/mail.py"), (4, "read_cart")]
    assert [one.line for one in vault.drift("HEAD")] == [3]
    cli("drift", "--since", "main", "--check")


def test_a_project_in_a_folder_of_its_repository(repo, shop):
    plant(repo, {"src/AGENTS.md": "- `jobs/mail.py`\n- `load_cart`\n"})
    git(repo, "rm", "-q", "src/jobs/mail.py")
    shop("load_cart", "read_cart")
    commit(repo)
    with okf.Vault(repo / "src") as inner:
        assert [one.anchor for one in inner.drift()] == ["jobs/mail.py", "cart.py#load_cart"]


def test_a_limit_is_named_when_it_is_reached(repo, vault, shop, monkeypatch):
    monkeypatch.setattr(references, "_COMMITS_FOR_SYMBOLS", 1)
    shop("load_cart", "read_cart")
    commit(repo)
    plant(repo, {"AGENTS.md": "Call `load_cart`.\n"})
    commit(repo)
    found = vault.drift()
    assert causes(found) == []
    assert "Only the last 1 commits were searched for lost symbols." in found.warnings
