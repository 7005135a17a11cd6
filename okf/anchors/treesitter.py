"""Find the symbols of source code with tree-sitter, and hash each without its layout.

A hash covers tokens and not the tree's shape, so that a newer grammar gives the same hash. To add a language, add it to
`GRAMMARS`.
"""

import re
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from okf.anchors.outline import PREVIEW, Outline, Symbol, Unreadable, digest
from okf.format.text import lazy_pattern

if TYPE_CHECKING:
    from ast_grep_py import SgNode


# Grammars


def _set_of(text: str) -> frozenset[str]:
    """Split a list of names at its spaces, into a set."""
    return frozenset(text.split())


class Grammar(NamedTuple):
    """The suffixes of a language's files, and the kinds of tree-sitter node that define a name in it."""

    suffixes: frozenset[str]
    functions: frozenset[str]
    types: frozenset[str]  # and whatever else has members, such as a module
    values: frozenset[str]  # They count outside functions only.
    family: str = ""
    has_optional_semicolons: bool = False


_JAVASCRIPT = Grammar(
    suffixes=_set_of(".js .jsx .mjs .cjs"),
    functions=_set_of(
        "function_declaration generator_function_declaration method_definition function_signature method_signature "
        "abstract_method_signature"
    ),
    types=_set_of(
        "class_declaration abstract_class_declaration interface_declaration type_alias_declaration enum_declaration "
        "internal_module"
    ),
    values=_set_of("variable_declarator field_definition public_field_definition assignment_expression pair"),
    family="javascript",
    has_optional_semicolons=True,
)
_C = Grammar(
    suffixes=_set_of(".c"),
    functions=_set_of("function_definition"),
    types=_set_of("struct_specifier union_specifier enum_specifier class_specifier namespace_definition"),
    values=_set_of("type_definition alias_declaration declaration field_declaration preproc_def preproc_function_def"),
    family="c",
)

# The keys are ast-grep's names for the languages.
GRAMMARS = {
    "python": Grammar(
        suffixes=_set_of(".py .pyi"),
        functions=_set_of("function_definition"),
        types=_set_of("class_definition"),
        values=_set_of("assignment augmented_assignment type_alias_statement"),
        has_optional_semicolons=True,
    ),
    "javascript": _JAVASCRIPT,
    "typescript": _JAVASCRIPT._replace(suffixes=_set_of(".ts .mts .cts")),
    "tsx": _JAVASCRIPT._replace(suffixes=_set_of(".tsx")),
    "go": Grammar(
        suffixes=_set_of(".go"),
        functions=_set_of("function_declaration method_declaration method_elem"),
        types=_set_of("type_spec type_alias"),
        values=_set_of("const_spec var_spec field_declaration"),
        has_optional_semicolons=True,
    ),
    "rust": Grammar(
        suffixes=_set_of(".rs"),
        functions=_set_of("function_item function_signature_item macro_definition"),
        types=_set_of("struct_item enum_item union_item trait_item mod_item impl_item"),
        values=_set_of("const_item static_item type_item field_declaration enum_variant"),
    ),
    "java": Grammar(
        suffixes=_set_of(".java"),
        functions=_set_of("method_declaration constructor_declaration compact_constructor_declaration"),
        types=_set_of(
            "class_declaration interface_declaration enum_declaration record_declaration annotation_type_declaration"
        ),
        values=_set_of("field_declaration constant_declaration enum_constant"),
    ),
    "c": _C,
    "cpp": _C._replace(suffixes=_set_of(".h .cc .cpp .cxx .c++ .hh .hpp .hxx")),
    "csharp": Grammar(
        suffixes=_set_of(".cs"),
        functions=_set_of("method_declaration constructor_declaration property_declaration local_function_statement"),
        types=_set_of(
            "class_declaration struct_declaration interface_declaration enum_declaration record_declaration "
            "delegate_declaration"
        ),
        values=_set_of("field_declaration event_field_declaration enum_member_declaration"),
    ),
    "ruby": Grammar(
        suffixes=_set_of(".rb .rake"),
        functions=_set_of("method singleton_method"),
        types=_set_of("class module"),
        values=_set_of("assignment operator_assignment"),
        has_optional_semicolons=True,
    ),
}


# The names of definitions

_NAME_FIELDS = ("name", "declarator", "left", "property", "key")
_WRAPPERS = ("variable_declaration", "variable_declarator", "reference_declarator", "parenthesized_declarator")
_GENERICS = lazy_pattern(r"<[^<>]*>|\[[^\[\]]*\]")
_OWNERS = lazy_pattern(r"^(?:module\.)?exports\.|^this\.|\.prototype(?=\.)")
_NAME = lazy_pattern(r"[\w$#@~.]+[?!=]?|(?:\w+\.)*operator\S+|[-+*/%<=>!\[\]&|^]+")


def _defined_name(node: "SgNode", kind: str) -> str | None:
    """Return the name that a node defines, or None if it only mentions a type or binds a pattern."""
    if kind.endswith("_specifier") and not node.field("body"):
        return None
    if kind == "impl_item":
        return _type_name(node.field("type"))
    found = _name_node(node)
    name = _OWNERS.sub("", _without_generics(found.text()).replace("::", ".").strip("'\"")) if found else ""
    if not _NAME.fullmatch(name):
        return None
    receiver = node.field("receiver") if kind == "method_declaration" else None
    return f"{_type_name(receiver)}.{name}" if receiver else name


def _name_node(node: "SgNode") -> "SgNode | None":
    """Find the node that holds a definition's name.

    C puts a name inside its declarators, and Java and C# put a field's inside a list of them.
    """
    inner = next(filter(None, map(node.field, _NAME_FIELDS)), None)
    if inner is None and node.kind() in (*_WRAPPERS, "field_declaration", "event_field_declaration"):
        children = node.named_children()
        inner = next((child for child in children if child.kind() in _WRAPPERS), children[-1] if children else None)
    if inner is not None and inner.kind().endswith(("declarator", "variable_declaration")):
        return _name_node(inner)
    return inner


def _without_generics(text: str) -> str:
    """Remove white space and type parameters from a name: `Map<K, V>` becomes `Map`."""
    text = "".join(text[:300].split())
    for _ in range(4):
        text = _GENERICS.sub("", text) or text
    return text


def _type_name(node: "SgNode | None") -> str | None:
    """Return the bare name of a type: `Client` for `(c *Client[T])` and for `&'a crate::Client<T>`."""
    words = re.findall(r"\w+", _GENERICS.sub("", _GENERICS.sub("", node.text()[:300]))) if node else []
    return words[-1] if words else None


# Evening out what a formatter may change, so that a symbol's hash does not depend on it

_COMMENTS = frozenset({"comment", "line_comment", "block_comment", "html_comment", "line_continuation"})
# One of these inside another is always written in parentheses, whether the source has them or not.
_OPERATIONS = frozenset({"binary_expression", "binary_operator", "boolean_operator", "comparison_operator", "binary"})
_NUMBERS = frozenset(
    {"number", "integer", "float", "int_literal", "integer_literal", "float_literal", "number_literal"}
)

_GROUPS = frozenset({"parenthesized_expression", "tuple", "tuple_pattern", "with_clause", "import_from_statement"})
# Under these, parentheses group nothing that is not grouped anyway.
_NEEDS_NO_GROUPING = lazy_pattern(
    r".*_statement|.*_clause|.*assignment.*|block|module|yield|variable_declarator|arrow_function|with_item"
)
_HOLDS_WHOLE_VALUES = frozenset({"argument_list", "arguments", "keyword_argument", "pair", "list", "array"})
_QUOTED = lazy_pattern(r"""(\w*)('''|\"\"\"|['"])(.*)\2""", re.DOTALL)
_QUOTED_OR_SPACE = lazy_pattern(r"""'[^']*'|"[^"]*"|\s+""")
_TYPESCRIPT_ANNOTATIONS = frozenset({"type_annotation", "type_parameters", "type_arguments"})
_DECIMAL = lazy_pattern(r"(\d*)\.(\d*)")


def _essential_children(node: "SgNode", kind: str, parent: str) -> list["SgNode"]:
    """Return a node's children, without the brackets and separators that a formatter adds or takes away."""
    children = node.children()
    if kind in _GROUPS or (kind == "formal_parameters" and parent == "arrow_function"):
        return _without_parentheses(children, kind, parent)
    if kind in _OPERATIONS:
        return [_unwrap_operation(child) for child in children]
    if kind in ("interface_body", "object_type"):
        return [child for child in children if child.kind() != ","]
    if kind in ("union_type", "intersection_type") and children[0].kind() in ("|", "&"):
        return children[1:]
    if kind == "new_expression" and children[-1].text() == "()":
        return children[:-1]
    if kind == "match_arm":
        return [_unwrap_block(child) for child in children if child.kind() != ","]
    return children


def _without_annotations(children: list["SgNode"], kind: str, family: str) -> list["SgNode"]:
    """Drop the types from a node's children, in the languages that run the same without them."""
    if family == "python" and kind in ("typed_parameter", "typed_default_parameter", "assignment"):
        return [child for child in children if child.kind() not in (":", "type")]
    if family == "python" and kind == "function_definition":
        return [child for child in children if child.kind() not in ("->", "type", "type_parameter")]
    if family == "javascript" and kind in ("as_expression", "satisfies_expression", "non_null_expression"):
        return children[:1]
    if family == "javascript" and kind != "property_signature":  # An interface is nothing but its types.
        return [child for child in children if child.kind() not in _TYPESCRIPT_ANNOTATIONS]
    return children


def _children_without_comments(node: "SgNode") -> list["SgNode"]:
    """Return a node's named children, without comments."""
    return [child for child in node.named_children() if child.kind() not in _COMMENTS]


def _without_parentheses(children: list["SgNode"], kind: str, parent: str) -> list["SgNode"]:
    """Drop the parentheses and the trailing comma from a group's children, where they have no meaning."""
    is_single_value = kind == "parenthesized_expression" and parent in _HOLDS_WHOLE_VALUES
    if not is_single_value and not _NEEDS_NO_GROUPING.fullmatch(parent):
        return children
    if kind == "tuple" and parent == "assert_statement":  # `assert (a, b)` asserts a tuple.
        return children
    inner = [child for child in children if child.kind() not in ("(", ")") and child.kind() not in _COMMENTS]
    if inner and inner[-1].kind() == ",":
        inner.pop()
    return inner or children


def _unwrap_operation(node: "SgNode") -> "SgNode":
    """Return the operation inside a pair of parentheses, or else the node itself."""
    inner = _children_without_comments(node) if node.kind() == "parenthesized_expression" else []
    return inner[0] if len(inner) == 1 and inner[0].kind() in _OPERATIONS else node


def _unwrap_block(node: "SgNode") -> "SgNode":
    """Return the only item inside a block's braces, or else the node itself."""
    inner = _children_without_comments(node) if node.kind() == "block" else []
    return inner[0] if len(inner) == 1 else node


def _normalise_number(text: str, family: str) -> str:
    """Return one spelling for a number, whatever its case and the zeros around its decimal point."""
    decimal = _DECIMAL.fullmatch(text)
    if not decimal:
        return text.lower()
    plain = f"{decimal[1] or 0}.{decimal[2].rstrip('0')}"
    return plain.removesuffix(".") if family == "javascript" else plain  # It has one type of number.


def _normalise_string(node: "SgNode", kind: str, parent: str, family: str) -> str:
    """Return one spelling for a string, whatever its quotation marks and wherever Python's adjacent strings are cut."""
    parts = [part for part in node.named_children() if part.kind() == "string"] if kind != "string" else [node]
    prefixes: set[str] = set()
    content = ""
    for part in parts:
        match = _QUOTED.fullmatch(part.text())
        if not match:
            return node.text()
        prefixes.update(match[1].lower())
        text = _normalise_f_string(part, match[3]) if "f" in match[1].lower() else match[3]
        content += text.replace("\\'", "'").replace('\\"', '"')
        if family == "ruby" and match[2] == "'" and re.search(r"\\|#\{", content):  # Its quotes differ here.
            prefixes.add("r")
    if family == "javascript" and parent == "pair" and content.isidentifier() and not node.prev():
        return content  # A key may go without quotation marks.
    if family == "python" and "\\" not in content:
        prefixes.discard("r")
    return f'{"".join(sorted(prefixes - {"u"}))}"{content}"'


def _normalise_f_string(string: "SgNode", content: str) -> str:
    """Rewrite the expressions in an f-string without spaces, and with one kind of quotation mark."""

    def tightened(match: re.Match[str]) -> str:
        return "" if match[0].isspace() else f"'{match[0][1:-1]}'"

    pieces = []
    done = 0
    for field in string.named_children():
        expression = field.field("expression") if field.kind() == "interpolation" else None
        start = content.find(field.text(), done) if expression else -1
        if expression and start >= 0:
            tight = _QUOTED_OR_SPACE.sub(tightened, expression.text())
            pieces += [content[done:start], field.text().replace(expression.text(), tight, 1)]
            done = start + len(field.text())
    return "".join([*pieces, content[done:]])


def _is_tuple_of_one(node: "SgNode", kind: str) -> bool:
    """Tell whether a Python node is a tuple only because of its trailing comma, as `(a,)` is."""
    if kind not in ("tuple", "subscript", "expression_list"):
        return False
    kinds = [child.kind() for child in node.children() if child.kind() not in (*_COMMENTS, ")", "]")]
    return kinds.count(",") == 1 and kinds[-1] == ","


def _is_docstring(statement: "SgNode") -> bool:
    """Tell whether a Python statement is only a plain string."""
    first = statement.child(0)
    return (
        first is not None and first.kind() in ("string", "concatenated_string") and not first.find(kind="interpolation")
    )


# Reading a file's definitions

# In most grammars these have text that is in none of their children.
_VERBATIM = frozenset({"string_literal", "raw_string_literal", "interpreted_string_literal", "char_literal", "regex"})
_PREAMBLES = frozenset({"decorator", "attribute_item", "template", "template_parameter_list"})
_FUNCTION_VALUES = frozenset({"arrow_function", "function_expression", "generator_function", "func_literal"})
_PROTOTYPES = frozenset({"declaration", "field_declaration", "function_signature", "impl_item"})
_DECLARATIONS = frozenset({"lexical_declaration", "variable_declaration", "export_statement"})
_KEYWORDS = frozenset({"export", "default", "const", "let", "var"})
_CLOSERS = frozenset(")]}>")
_STATEMENT_ENDINGS = ("statement", "declaration", "definition", "_item")  # of the kinds of node
STATEMENT_END = "\0"  # a token, among those without annotations


class _Definition(NamedTuple):
    """One definition of a name: its tokens, and its first and last line."""

    tokens: str
    first: int
    last: int
    is_prototype: bool  # It counts only where nothing else has its name.
    is_value: bool


def outline(text: str, language: str, only: str) -> Outline:
    """Build the outline of source code. If `only` names a symbol, the others are left out."""
    reader = _Reader(language, only)
    reader.read(text)
    lines = text.split("\n")
    symbols = {
        name: _combine_definitions(definitions, lines)
        for name, definitions in reader.definitions.items()
        if only in ("", name)
    }
    return Outline(symbols, " ".join(reader.unparsed))


def tokens(text: str, language: str, name: str, *, with_annotations: bool) -> str:
    """Return the normalised tokens of one symbol, with a space between each two."""
    reader = _Reader(language, name, with_annotations=with_annotations)
    reader.read(text)
    return " ".join(one.tokens for one in reader.definitions.get(name, []) if with_annotations or not one.is_prototype)


def _combine_definitions(definitions: list[_Definition], lines: list[str]) -> Symbol:
    """Combine the definitions of one name into a symbol.

    The order of assignments counts, and that of overloads does not.
    """
    definitions = [one for one in definitions if not one.is_prototype] or definitions
    spans = [[one.first, one.last] for one in definitions]
    line = lines[spans[0][0] - 1].strip()
    is_one_line = len(spans) == 1 and spans[0][0] == spans[0][1] and len(line) <= PREVIEW
    values = [one.tokens for one in definitions if one.is_value]
    overloads = sorted(one.tokens for one in definitions if not one.is_value)
    return Symbol(digest("\n".join(overloads + values)), spans, line if is_one_line else "")


@lru_cache(maxsize=2)  # A change is judged by reading each of its two sides several times.
def _parse(text: str, language: str) -> "SgNode":
    """Parse source code, and return the root of its syntax tree."""
    try:
        from ast_grep_py import SgRoot
    except ImportError:
        raise Unreadable("the `symbols` extra, which parses code, is not installed") from None
    return SgRoot(text, language).root()


class _Reader:
    """Walks a syntax tree, and collects its normalised tokens and its definitions."""

    def __init__(self, language: str, only: str, *, with_annotations: bool = True) -> None:
        self._only = only
        self._with_annotations = with_annotations
        self._sought = only.rpartition(".")[2]  # Outside that definition, a node without this text is passed over.
        self._language = language
        self._grammar = GRAMMARS[language]
        self._family = self._grammar.family or language
        self._defining = self._grammar.functions | self._grammar.types | self._grammar.values
        self._tokens: list[str] = []
        self._iota: dict[int, int] = {}  # the place of each Go constant in its block, by its offset in the file
        self.definitions: dict[str, list[_Definition]] = {}
        self.unparsed: list[str] = []

    def read(self, text: str) -> None:
        """Parse a file's text, and read all of it."""
        self.read_children(_parse(text, self._language), "module", scope="", is_local=False)

    def read_children(self, node: "SgNode", kind: str, *, scope: str, is_local: bool, parent: str = "") -> None:
        """Read each child of a node. `scope` is the prefix of names, and `is_local` is true inside a function."""
        tokens = self._tokens
        children = _essential_children(node, kind, parent)
        if not self._with_annotations:
            children = _without_annotations(children, kind, self._family)
        if kind == "const_declaration" and node.find(kind="iota"):
            constants = (child for child in children if child.kind() == "const_spec")
            self._iota = {child.range().start.index: place for place, child in enumerate(constants)}
        preamble: tuple[int, SgNode] | None = None  # where the decorators before a definition began
        for child in children:
            child_kind = child.kind()
            if child_kind in _COMMENTS:
                continue
            if child_kind in _PREAMBLES:
                preamble = preamble or (len(tokens), child)
                self._read_preamble(child, child_kind, kind)
                continue
            start, preamble = preamble or (len(tokens), child), None
            if self._sought and self._sought not in child.text():
                continue
            if child.is_leaf() or child_kind in _VERBATIM:
                self._add_token(child.text(), child_kind, kind)
            elif child_kind in self._defining:
                self._read_definition(child, child_kind, start, scope, is_local, kind)
            else:
                self._read_node(child, child_kind, scope, is_local, kind)
            if not self._with_annotations and child_kind.endswith(_STATEMENT_ENDINGS):
                tokens.append(STATEMENT_END)

    def _read_preamble(self, node: "SgNode", kind: str, parent: str) -> None:
        """Add all the tokens of a decorator or a template header, even while only one symbol is sought."""
        sought, self._sought = self._sought, ""
        if node.is_leaf():
            self._add_token(node.text(), kind, parent)
        else:
            self.read_children(node, kind, scope="", is_local=True, parent=parent)
        self._sought = sought

    def _add_token(self, text: str, kind: str, parent: str) -> None:
        """Add a leaf's text to the tokens. Trailing commas and optional semicolons are dropped."""
        if text in _CLOSERS and self._tokens[-1:] == [","]:
            self._tokens.pop()
        if kind == ";" and self._grammar.has_optional_semicolons and not parent.startswith("for_"):
            return
        if kind in _NUMBERS:
            text = _normalise_number(text, self._family)
        if kind in ("jsx_text", "preproc_arg"):
            text = " ".join(re.sub(r"\\\n|\s//.*|/\*.*?\*/", " ", text).split())
        if text.strip() or kind.endswith(("content", "fragment")):
            self._tokens.append(text)

    def _read_node(self, node: "SgNode", kind: str, scope: str, is_local: bool, parent: str) -> None:
        """Read a node that defines no name, with the special rules for strings, blocks and nested operations."""
        if kind in ("string", "concatenated_string") and self._language not in ("c", "cpp"):
            self._tokens.append(_normalise_string(node, kind, parent, self._family))
        elif self._language == "python" and kind == "expression_statement" and _is_docstring(node):
            return
        elif self._language == "python" and kind == "block":  # Its indentation is syntax.
            self._tokens.append("{")
            self.read_children(node, kind, scope=scope, is_local=is_local, parent=parent)
            self._tokens.append("}")
        elif kind in _OPERATIONS and parent in _OPERATIONS:
            self._tokens.append("(")
            self.read_children(node, kind, scope=scope, is_local=is_local, parent=parent)
            self._tokens.append(")")
        else:
            if kind == "ERROR":
                self.unparsed.append(node.text())
            if self._language == "python" and _is_tuple_of_one(node, kind):  # Here the trailing comma is syntax.
                self._tokens.append("tuple")
            self.read_children(node, kind, scope=scope, is_local=is_local or kind in _FUNCTION_VALUES, parent=parent)

    def _read_definition(
        self, node: "SgNode", kind: str, start: tuple[int, "SgNode"], scope: str, is_local: bool, parent: str
    ) -> None:
        """Read a node that may define a name, and record the definition. `start` is where its decorators began."""
        is_hidden = is_local and kind in self._grammar.values and not _holds_function(node)
        name = None if is_hidden else _defined_name(node, kind)
        if name is None:
            self.read_children(node, kind, scope=scope, is_local=is_local, parent=parent)
            return
        # `module.exports = {...}` only hands on the names inside it, and so does `typedef struct {...} name`.
        is_transparent = name == "module.exports" or (self._grammar.family == "c" and kind in self._grammar.values)
        inner_scope = scope if is_transparent else f"{scope}{name}."
        is_function = kind in self._grammar.functions
        sought = self._sought
        if scope + name == self._only:
            self._sought = ""
        self.read_children(node, kind, scope=inner_scope, is_local=is_local or is_function, parent=parent)
        self._sought = sought
        first_token, first_node = start
        end = node.range().end
        last_line = end.line if end.column == 0 else end.line + 1  # A macro takes in its line end.
        definition = _Definition(
            tokens=" ".join([*self._outer_tokens(node, kind), *self._tokens[first_token:]]),
            first=first_node.range().start.line + 1,
            last=last_line,
            is_prototype=kind in _PROTOTYPES,
            is_value=kind in self._grammar.values and kind not in _PROTOTYPES,
        )
        self.definitions.setdefault(scope + name, []).append(definition)

    def _outer_tokens(self, node: "SgNode", kind: str) -> list[str]:
        """Return the tokens outside a definition's node that affect its meaning: `export`, or its `iota` value."""
        if self._family == "javascript":
            return _keywords_around(node)
        place = self._iota.get(node.range().start.index) if kind == "const_spec" else None
        return [] if place is None else [f"iota {place}"]


def _keywords_around(node: "SgNode") -> list[str]:
    """Return JavaScript's keywords before a definition, such as `export` and `const`, which are outside its node."""
    keywords = []
    outer = node.parent()
    while outer and outer.kind() in _DECLARATIONS:
        keywords += [child.kind() for child in (outer.child(0), outer.child(1)) if child and child.kind() in _KEYWORDS]
        outer = outer.parent()
    return keywords


def _holds_function(node: "SgNode") -> bool:
    """Tell whether a variable's value is a function."""
    value = node.field("value") or node.field("right")
    return value is not None and value.kind() in _FUNCTION_VALUES
