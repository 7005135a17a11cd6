# ruff: noqa: E501  A sample reads better on one line.
"""For each language: a symbol is found, keeps its hash through a formatter, and loses it when it changes."""

import pytest

from okf.anchors import symbols

pytest.importorskip("ast_grep_py", reason="the `symbols` extra is not installed")

# The file, its text, the same after a formatter, and all its names. In each, `send` has the number 3.
SAMPLES = {
    "a.py": (
        "LIMIT = 1\nclass Client:\n    @retry\n    def send(self, a, b):\n        x = 'one two'\n"
        "        return post(a, b) + 3\n",
        'class Client:\n    """Talks."""\n\n    # Why\n    @retry\n    def send(\n        self,\n        a,\n        b,\n'
        '    ):\n        """Send."""\n        x = ("one " "two")\n        return (\n            post(a, b) + 3  # ok\n'
        "        )\nLIMIT=1\n",
        "LIMIT Client Client.send",
    ),
    "a.js": (
        "const LIMIT = 1\nclass Client { send(a) { const x = 'y'; return a.map(b => b + 3) } }\nres.end = function () {}",
        'const LIMIT = 1;\nclass Client {\n  /** Send */\n  send(a) {\n    const x = "y";\n    return a.map(\n'
        "      (b) => b + 3,\n    );\n  }\n}\nres.end = function () {};",
        "LIMIT Client Client.send res.end",
    ),
    "a.ts": (
        "export interface Options { a: string }\nexport class Client<T> { n = 1; send(a: T): number { return 3 } }",
        "export interface Options {\n  a: string;\n}\nexport class Client<T> {\n  n = 1;\n  // Send\n"
        "  send(\n    a: T,\n  ): number {\n    return 3;\n  }\n}",
        "Options Client Client.n Client.send",
    ),
    "a.go": (
        "package a\nconst Limit = 1\ntype Client struct{ n int }\nfunc (c *Client) send(a int) int { x := a; return x + 3 }",
        "package a\n\nconst Limit = 1\n\ntype Client struct {\n\tn int\n}\n\n// send sends.\n"
        "func (c *Client) send(\n\ta int,\n) int {\n\tx := a\n\treturn x + 3\n}\n",
        "Limit Client Client.n Client.send",
    ),
    "a.rs": (
        "const LIMIT: u8 = 1;\nstruct Client<T>(T);\nimpl<T> Client<T> { #[inline] fn send(&self, a: u8) -> u8 { a + 3 } }",
        "const LIMIT: u8 = 1;\nstruct Client<T>(T);\nimpl<T> Client<T> {\n    /// Sends.\n    #[inline]\n"
        "    fn send(\n        &self,\n        a: u8,\n    ) -> u8 {\n        a + 3 /* ok */\n    }\n}",
        "LIMIT Client Client.send",
    ),
    "A.java": (
        "class Client { int n = 1; Client() {} int send() { return 3; } int send(int a) { int b = a; return b; } }",
        "class Client {\n  int n = 1;\n  Client() {}\n  int send(int a) {\n    int b = a;\n    return b;\n  }\n"
        "  /** Send. */\n  int send() {\n    return 3;\n  }\n}",
        "Client Client.n Client.Client Client.send",
    ),
    "a.c": (
        '#define LIMIT 1\ntypedef struct { int n; } client;\nchar *send(int a);\nchar *send(int a) { f("x"); return g(3); }',
        "#define LIMIT 1 /* most */\ntypedef struct {\n  int n;\n} client;\n\n// Send\nchar *\nsend (int a)\n{\n"
        '  f ("x");\n  return g (3);\n}',
        "LIMIT n client send",
    ),
    "a.cpp": (
        "namespace net { class Client { int send(); }; template <class T> int Client::send() { return 3; } }",
        "namespace net {\nclass Client {\n  int send();\n};\n// Send\ntemplate <class T>\nint Client::send() {\n"
        "  return 3;\n}\n}  // namespace net",
        "net net.Client net.Client.send",
    ),
    "A.cs": (
        "namespace Net { class Client { int n = 1; int Size { get; } int send() { return 3; } } }",
        "namespace Net;\nclass Client\n{\n  int n = 1;\n  int Size { get; }\n  /// <summary>Send</summary>\n"
        "  int send()\n  {\n    return 3;\n  }\n}",
        "Client Client.n Client.Size Client.send",
    ),
    "a.rb": (
        "module Net\n class Client\n  LIMIT = 1\n  def send(a); post('x', a + 3); end\n  def ok?; end\n end\nend",
        'module Net\n  class Client\n    LIMIT = 1\n\n    # Send\n    def send(a)\n      post("x",\n           a + 3)\n'
        "    end\n    def ok?; end\n  end\nend",
        "Net Net.Client Net.Client.LIMIT Net.Client.send Net.Client.ok?",
    ),
    "a.md": (
        "# Top\n## send\nTry 3 times.\n## Other\n",
        "# Top\n\n## Other\n\n## send\n\nTry 3\ntimes.\n",
        "Top send Other",
    ),
    "a.toml": ("a = {send = 3, b = 1}", "[a]\nb = 1\n# Tries\nsend   = 3\n", "a a.send a.b"),
    "a.json": ('{"a": {"send": 3}, "b": [1]}', '{\n// Mine\n"b": [1],\n "a": {"send": 3,}}', "a a.send b b.0"),
    "a.yaml": ("a: {send: 3}\non: !Ref x", "on: !Ref x\na:\n  send: 3  # tries\n", "a a.send on"),
}


def hash_of(path, text, name="send"):
    known = symbols.outline(path, text).symbols
    (full,) = symbols.lookup(known, name)
    assert symbols.outline(path, text, only=full).symbols[full] == known[full]
    return known[full].syntax


@pytest.mark.parametrize("path", SAMPLES)
def test_a_symbol_changes_with_its_syntax_and_not_with_its_layout(path):
    text, formatted, names = SAMPLES[path]
    assert set(symbols.outline(path, text).symbols) == set(names.split())
    assert hash_of(path, formatted) == hash_of(path, text)
    assert hash_of(path, text.replace("3", "4")) != hash_of(path, text)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("return (a + b) * c", "return a + b * c"),
        ("return (a,)", "return (a)"),
        ("f((a, b))", "f(a, b)"),
        ("f((a,))", "f(a)"),
        ("return a[b,]", "return a[b]"),
        ("return 'a b'", "return 'a  b'"),
        ("return f'{a}'", "return '{a}'"),
        ("if a:\n        b()\n    c()", "if a:\n        b()\n        c()"),
    ],
)
def test_what_only_looks_like_layout_is_syntax(one, other):
    assert hash_of("a.py", f"def send():\n    {one}\n") != hash_of("a.py", f"def send():\n    {other}\n")


@pytest.mark.parametrize(
    ("path", "one", "other"),
    [
        ("a.ts", "interface send { a: string, b: number }", "interface send {\n  a: string;\n  b: number;\n}"),
        ("a.ts", "type send = 'a' | 'b'", 'type send =\n  | "a"\n  | "b";'),
        ("a.js", "const send = a && b || c % d * e", "const send = (a && b) || (c % d) * e;"),
        ("a.js", "const send = new Date", "const send = new Date();"),
        ("a.js", "const send = {'a': 1.0, b: 0XFF, c: .50}", "const send = { a: 1, b: 0xff, c: 0.5 };"),
        ("a.py", "send = [0XFF, 1., 1E5]", "send = [0xFF, 1.0, 1e5]"),
        ("a.py", "send = f'{a+b} {c[\"d\"]}'", "send = f\"{a + b} {c['d']}\""),
        ("a.rs", "fn send() { match a { 1 => { 2 } _ => { 3 } } }", "fn send() { match a { 1 => 2, _ => 3, } }"),
        ("a.md", "# send\n* Use *pip*\n\n|a|b|\n|-|-|\n", "# send\n\n- Use _pip_\n\n| a   | b   |\n| --- | --- |\n"),
    ],
)
def test_what_formatters_rewrite_is_layout(path, one, other):
    assert hash_of(path, one) == hash_of(path, other)


@pytest.mark.parametrize(
    ("path", "one", "other"),
    [
        ("a.py", "send = [1]\nsend += [2]", "send = [1]\nsend += [3]"),
        ("a.py", "send = 1\nsend = 2", "send = 2\nsend = 1"),
        ("a.py", "send = 1", "send = 1.0"),
        ("a.py", "send = f'{\", \".join(a)}'", "send = f'{\",\".join(a)}'"),
        ("a.py", "def send(): assert a, 'm'", "def send(): assert (a, 'm')"),
        ("a.js", "const send = a && (b || c)", "const send = a && b || c"),
        ("a.js", "const send = {a: 'b'}", "const send = {a: b}"),
        ("a.js", "export function send() {}", "function send() {}"),
        ("a.js", "export const send = 1", "export let send = 1"),
        ("a.go", "package a\nconst (\nA = iota\nsend\n)", "package a\nconst (\nA = iota\nZ\nsend\n)"),
        ("a.yaml", "send: !Ref a", "send: !Sub a"),
        ("a.yaml", "send: !And [a, b]", "send: !Or [a, b]"),
        ("a.md", "# send\nUse -f here.", "# send\nUse --f here."),
    ],
)
def test_a_small_change_of_meaning_counts(path, one, other):
    assert hash_of(path, one) != hash_of(path, other)


def test_a_decorator_and_the_text_of_a_string_belong_to_the_symbol():
    assert hash_of("a.py", "@a\ndef send(): pass") != hash_of("a.py", "@b\ndef send(): pass")
    for path, text in (("a.rs", 'fn send() { f("a"); }'), ("a.js", "function send() { f(`a ${b}`) }")):
        assert hash_of(path, text) != hash_of(path, text.replace('"a', '"z').replace("`a", "`z"))


def test_the_stored_hash_of_a_symbol_never_changes():
    assert hash_of("a.py", SAMPLES["a.py"][0]) == "sha256:6ad9ba95e91f2711"
