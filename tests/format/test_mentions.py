"""The words of a text that may name a file or a symbol."""

import pytest

from okf.format import mentions


@pytest.mark.parametrize(
    ("text", "symbols"),
    [
        ("Call send(), `close` and max_size on Client::open.", ["send", "close", "max_size", "Client.open"]),
        ("See src/cli.py#main and cli.py::run.", ["main", "run"]),
        ("See src/cli.py#L12 and cli.py#L3.", []),
        ("Plain words, e.g. file(s), issue #twelve and https://example.com/a_b.", []),
    ],
)
def test_only_words_that_are_written_as_code_are_symbols(text, symbols):
    assert mentions.find(text).symbols == symbols


def test_a_path_loses_its_punctuation_and_its_location():
    assert mentions.find("See (src/a.py:12), `./b.py#main` and Makefile.").paths == ["src/a.py", "b.py", "Makefile"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Wait a while. Then go on.", False),
        ("See https://example.com/a_b.py", False),
        ("We use Redis.", True),
        ("Read setup.cfg first.", True),
        ("Run `make all`.", True),
    ],
)
def test_whether_a_text_names_anything(text, expected):
    assert mentions.has_any(text) == bool(mentions.code_words(text) or mentions.find(text).paths) == expected
