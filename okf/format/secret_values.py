"""The search for passwords and keys that have no shape of their own, and are known by where they stand."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

# A password may hold `/` or `@`. An `@` before a digest ends an image's tag.
_URL = (
    r"://(?P<user>[^\s/:?#\[\"]{0,100}+):"
    r"(?P<value>(?:(?!://)[^\s\"@]){0,4000}(?:@[^\s\"@/]{0,100}){0,5})@(?!sha\d{3}:)[\w\[$<{]"
)
_PORT = r"\d{1,5}(?:[/?#,;)\]'`>|\\]|[^\x00-\x7f])|(?i:\w*port)[/?#;]"
_PARAMETER = r"(?i)(?:password|pwd) ?= ?"
# A quotation mark before a space or an operator closes a string in source code.
_QUOTED = r"(?P<quote>[\"'])(?![\s+,;.)&])(?P<value>[^\"'\n]{1,200})(?P=quote)"
_CONNECTION_KEYS = (
    "jdbc:",
    "server=",
    "source=",
    "driver=",
    "dsn=",
    "host=",
    "database=",
    "catalog=",
    "uid=",
    "userid=",
)
# Vendors with keys that are plain hexadecimal or base64.
_VENDORS = "algolia cloudflare cohere datadog heroku mailgun mistral netlify okta pagerduty snyk twilio vercel"
_VENDOR_PREFIXES = (*_VENDORS.split(), "cf_api", "dd_api", "dd_app")

# Between a name and its value: in a shell, YAML, JSON, Markdown, a Dockerfile, or a Kubernetes `env` list.
_ASSIGN = r"(?:[\"'*`]{0,2} ?[:=][*`]{0,2} ?|[\"']?\s{1,40}value: | )[\"'`]?"
_CREDENTIAL = r"(?:pass(?:wd|word|phrase)?|pwd?|secret|token|key|pat)"
_PLACEHOLDERS = [
    r"\\?\$[A-Za-z_][\w:.]*|\\?[$#][{(].*|%\w+%|%[sv]|%\(.*|[<{\[(].*",  # variables and templates
    r"[A-Za-z_.]+[(\[](?:\w*[)\]])?",  # a call or a look-up in source code
    r"[*xX.…•_?#-]*",
    r"(?i:.*(?:example|placeholder|redacted|change_?me).*|your.*|postgres|guest|user|tiger|from|in|see|null|none|true|false)",
    rf"(?i:(?:my|db|the|api|access|auth|app|user)?{_CREDENTIAL}(?:[_-]?here)?)",
    rf"(?:[a-z]+[_.-])+{_CREDENTIAL}(?:[_-]here)?",  # personal-access-token
    rf"[A-Z]+(?:_[A-Z]+)+|[A-Z0-9_-]+[_-](?=[A-Z]+$)(?i:{_CREDENTIAL})",  # ACCESS_TOKEN, S3_KEY
]


# What examples, tests and default installations use.
_DUMMY = (
    r"(?i:(?:test|dummy|fake|sample|demo|local|dev)[_-]?(?:pass|password|pw|secret)?\d{0,4}|(?:password|secret|pass)\d*|admin|root"
    r"|required|optional|always|enabled|disabled)"
    r"|my(?:secret|password)[a-z]*\d*"
)
# Where a password is: a path, an address, a variable, or an expression in code.
_REFERENCE = (
    r"(?:~|\.{0,2})/[\w./-]*|\w+://.*|[A-Za-z_][\w.:]*[(\[].*|(?:[a-z_]\w*\.)+[A-Za-z_]+|@[\w./-]+"
    r"|#[a-z][a-z\d-]*|(?:\d+:)+\d+(?:/\w+)?|\w+(?:\|\w+)*\|None"  # a selector, Docker's ports, a type
)
_TECHNICAL_TERM = (
    r"(?i:(?:sha|aes|md|base|utf|pbkdf|o?auth|rsa|ec|s|v|u?int)\d+|argon2i?d?|1password|k8s|i18n|\d+chars?|\dfa)"
)
_LONGEST_WORD = 15  # letters


def _is_placeholder(value: str) -> bool:
    return re.fullmatch("|".join(_PLACEHOLDERS), value) is not None


def _is_url_password(match: re.Match[str]) -> bool:
    """Whether it reads as user:password@host, and not as host:port or host:path with an `@` further on."""
    user = match["user"]
    value = match["value"]
    if re.match(_PORT, value) or (value == user and value.isalpha()):  # root:root is a default, and no secret.
        return False
    if len(user) == 1 and value.startswith(("/", "\\")):  # a drive
        return False
    if "/" not in value:
        return True
    if user.endswith((".com", ".org", ".net", ".io")):  # git's host:path
        return False
    port = value.partition("/")[0]
    return not re.fullmatch(r"\$[A-Za-z_]+|%\w+%|%[sd]", port)


def _is_in_query(match: re.Match[str]) -> bool:
    return re.search(r"[?&][\w.]*\Z", _line_before(match)) is not None


def _is_in_connection_string(match: re.Match[str]) -> bool:
    """Whether it is one of the `key=value;` pairs of JDBC, ODBC or ADO.NET."""
    before = _line_before(match)
    after = match.string[match.end() : match.end() + 300].partition("\n")[0]
    if _has_connection_key(before) and re.search(r"; ?\w*\Z", before):
        return True
    return after.startswith(";") and _has_connection_key(after)


def _has_connection_key(text: str) -> bool:
    compact = text.lower().replace(" ", "")
    return any(key in compact for key in _CONNECTION_KEYS)


def _is_in_conninfo(match: re.Match[str]) -> bool:
    """Whether it is one of libpq's pairs, which spaces separate. A comma would make it an argument in code."""
    return re.search(r"\b(?:host|port|dbname|user)=[^\s,]+ \Z", _line_before(match)) is not None


def _line_before(match: re.Match[str]) -> str:
    return match.string[max(0, match.start() - 300) : match.start()].rpartition("\n")[2]


def _has_digit(match: re.Match[str]) -> bool:
    return any(character.isdigit() for character in match["value"])


def _looks_random(match: re.Match[str]) -> bool:
    """Whether letters, digits and cases change as often as in generated text. In a name they seldom do."""
    value = match["value"]
    if re.fullmatch(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", value):  # an id more often than a key
        return False
    runs = re.findall(r"[A-Z][a-z]{2,}|[a-z]+|[A-Z]+|[0-9]+", value)
    return _has_digit(match) and len(runs) * 3 >= len(value)


def _is_password(match: re.Match[str]) -> bool:
    """Tell a password from the words, names and paths by which a sentence says something about one."""
    value = match["value"].strip("*")
    if not value.isascii() or re.fullmatch(_DUMMY, value) or re.fullmatch(_REFERENCE, value):
        return False
    parts = [part for part in re.split(r"[-_./:@']+", value) if part]
    return not all(_is_word(part) or (part.isdigit() and len(parts) > 1) for part in parts)


def _is_strong(match: re.Match[str]) -> bool:
    """For a value that only stands near the word: it must mix both cases with digits, as no word or name does."""
    value = match["value"]
    is_mixed = all(re.search(kind, value) for kind in ("[a-z]", "[A-Z]", r"\d"))
    return is_mixed and _is_password(match) and not re.fullmatch(r"(?:[A-Za-z][a-z]+){2,}V?\d", value)


def _is_word(part: str) -> bool:
    if re.fullmatch(_TECHNICAL_TERM, part):
        return True
    runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", part)  # as in camelCase
    if not part.isalpha() or (len(part) < len(runs) * 3 and len(runs) > 2):
        return False
    return not any(len(run) > _LONGEST_WORD or re.search("(?i)[^aeiouy]{6}", run) for run in runs)


def _is_literal(match: re.Match[str]) -> bool:
    """For a place where even a plain word is the password itself."""
    return not re.fullmatch(f"{_DUMMY}|{_REFERENCE}", match["value"])


def _is_argument(match: re.Match[str]) -> bool:
    """Tell an option's value from the next word of a sentence, as in "sshpass -p exposes it"."""
    after = match.string[match.end() : match.end() + 20]
    goes_on_as_command = re.match(r"[\"'`]| +(?:-|ssh\b|scp\b|sftp\b|rsync\b|ping\b|[A-Z]{3})", after)
    return _is_literal(match) if goes_on_as_command else _is_password(match)


class Rule(NamedTuple):
    """The pattern is tried if the text holds one of the `marks`, in any case. Its group `value` is the secret."""

    kind: str
    marks: tuple[str, ...]
    pattern: str
    confirm: Callable[[re.Match[str]], bool] = bool


_IN_CONNECTION_STRING = "password in a connection string"
_NAMES = ("password=", "password =", "pwd=", "pwd =")
_PASSWORD = r"(?:pass(?:w(?:or)?d|phrase|code)|(?<![a-z])pw|_pass|_pwd)"
_PASSWORD_MARKS = ("pass", "pw")
_PASSWORD_WORDS = (
    "password",
    "passwort",
    "mot de passe",
    "contraseña",
    "senha",
    "пароль",
    "密码",
    "密碼",
    "パスワード",
)
# "The password of the staging database is now", or "password:".
_SAYS = (
    r"[\"'*`]{0,2}(?:(?: (?:for|of|to|on)(?: [^\s,;]{1,40}){1,5}?)?"
    r"(?: (?:is|was)(?: now| still| (?:re)?set to| changed to)?(?::|(?= ))| changed to|'s(?= )|:)| ?=>?)[*]{0,2} ?"
)
# A value ends before the punctuation of its sentence, and the next pair of a query, or an escape of JSON.
_CHARACTER = r"(?:(?!&\w+=|;\w[\w ]{0,30}=|\\[nrt\"])[^\s\"'`])"
_ENDING = r"(?<![.,;:)}|])(?=[.,;:)}|]*+(?:[\s\"'`]|\\[nrt\"]|\Z)|[&;]\w[\w ]{0,30}=)"
_VALUE = rf"[\"'`]?(?P<value>{_CHARACTER}{{6,200}}?){_ENDING}"
_ARGUMENT = rf"[\"']?(?!-)(?P<value>{_CHARACTER}{{3,200}}?){_ENDING}"
_OPTIONS = r"(?: +[^\s|;&`]{1,200}){0,12}? +"  # between a program and the option that gives its password
_IN_COMMAND = "password in a command"
_RULES = [
    Rule("password in a URL", ("://",), _URL, _is_url_password),
    Rule("password in a URL", ("password=",), r"(?i)password=(?P<value>[^\s&;\"'`]{1,200})", _is_in_query),
    Rule(_IN_CONNECTION_STRING, _NAMES, _PARAMETER + r"(?P<value>[^\s;\"'`]{1,200})", _is_in_connection_string),
    Rule(_IN_CONNECTION_STRING, _NAMES, _PARAMETER + _QUOTED, _is_in_connection_string),
    # ODBC puts braces around a password with special characters. A plain name in braces is a template's.
    Rule(
        _IN_CONNECTION_STRING,
        _NAMES,
        _PARAMETER + r"\{(?![a-z_. ]*[}\[(]|\d\}|\{)(?P<value>[^\n}]{1,200})\}",
        _is_in_connection_string,
    ),
    Rule(_IN_CONNECTION_STRING, (" password=",), r"password='?(?P<value>[^\s,\"'`]{1,200})", _is_in_conninfo),
    Rule(_IN_CONNECTION_STRING, ("jdbc:oracle:",), r"jdbc:oracle:\w{3,4}:\w{1,100}/(?P<value>[^\s@]{1,200})@"),
    Rule(_IN_CONNECTION_STRING, ("@tcp(",), r"\w:(?P<value>[^\s:\"]{1,200})@tcp\("),
    Rule(
        "AWS secret key",
        ("secret_access_key", "secretaccesskey", "secret access key", "aws_secret_key"),
        r"(?i)(?:secret[_ ]?access[_ ]?key|aws_secret_key)(?:[^\w/+]{1,6}|\W{1,40}value: [\"']?)"
        r"(?P<value>[a-z0-9/+]{40})(?![a-z0-9/+])",
    ),
    Rule("Azure storage key", ("accountkey=",), r"AccountKey=(?P<value>[A-Za-z0-9/+]{80,90})"),
    Rule("Azure access key", ("sharedaccesskey=",), r"SharedAccessKey=(?P<value>[A-Za-z0-9/+]{40,90})"),
    Rule(
        "API key",
        _VENDOR_PREFIXES,
        rf"(?ai)(?:{'|'.join(_VENDOR_PREFIXES)})\w{{0,20}}(?:key|token|secret){_ASSIGN}"
        r"(?P<value>[\w-]{24,200})",
        _has_digit,
    ),
    Rule(
        "password or key",
        ("password", "secret", "api_key", "apikey", "api-key", "token"),
        rf"(?ai)(?:password|secret|(?:api|secret)[_-]?key|(?:api|auth|access)[_-]?token){_ASSIGN}(?<!\w )"
        r"(?P<value>[\w+/=!@#%^*~-]{16,200})(?![\w(.])",
        _looks_random,
    ),
    Rule(
        "bearer token", ("bearer ",), r"(?ai)authorization\W{1,4}bearer (?P<value>[\w+/=~.-]{20,2000})", _looks_random
    ),
    Rule(_IN_COMMAND, ("curl ",), r" (?:-u|--user) [\"']?[A-Za-z][\w.@-]{0,100}:" + _ARGUMENT, _is_password),
    Rule(_IN_COMMAND, ("sshpass",), rf"\bsshpass{_OPTIONS}-p ?{_ARGUMENT}", _is_argument),
    Rule(_IN_COMMAND, ("mysql", "mariadb"), rf"\b(?:mysql|mariadb)[a-z-]{{0,9}}{_OPTIONS}-p{_ARGUMENT}", _is_literal),
    Rule(_IN_COMMAND, ("-cli",), rf"\b(?:redis|valkey)-cli{_OPTIONS}(?:-a|--pass) +{_ARGUMENT}", _is_argument),
    Rule(
        _IN_COMMAND,
        ("mongo", " login"),
        rf"\b(?:mongo[a-z]{{0,7}}|(?:docker|podman|az) login){_OPTIONS}-p +{_ARGUMENT}",
        _is_argument,
    ),
    Rule(_IN_COMMAND, ("sqlcmd",), rf"\bsqlcmd{_OPTIONS}-P ?{_ARGUMENT}", _is_argument),
    Rule(_IN_COMMAND, ("password",), rf"(?<!\S)--(?:[a-z]{{1,20}}-)?password[ =]{_ARGUMENT}", _is_argument),
    Rule(
        _IN_COMMAND,
        ("identified by", "password '"),
        r"(?:IDENTIFIED BY|PASSWORD) '(?P<value>[^'\s]{3,200})'",
        _is_literal,
    ),
    Rule("password", _PASSWORD_MARKS, rf"(?:PASSWORD|PASSWD|PASSPHRASE|_PASS|_PWD)={_VALUE}", _is_literal),
    Rule("password", _PASSWORD_MARKS, rf"(?i:{_PASSWORD}{_SAYS}){_VALUE}", _is_password),
    Rule(
        "password",
        _PASSWORD_WORDS,
        rf"(?i:{'|'.join(_PASSWORD_WORDS)})(?: [^\W\d]{{1,8}} |[是为は:：] ?| ){_VALUE}",
        _is_strong,
    ),
    Rule(
        "password",
        ("password",),
        rf"(?<![^\s\"'`]){_VALUE}[\"'`]? (?:is|as) (?:the|our|my) (?:\w+ )?password",
        _is_strong,
    ),
    Rule("password", ("login",), rf"(?i:login:) [\w.@-]{{1,60}} ?/ ?{_VALUE}", _is_strong),
    Rule(
        "password or key",
        ("secret", "key", "token"),
        r"(?i:secret|(?:api|secret|access) key|token) is:? [\"'`]?(?P<value>[\w+/=!@#%^*~-]{16,200})(?![\w(]|\.\w)",
        _looks_random,
    ),
]


def find(text: str) -> Iterator[tuple[str, int, int]]:
    """The kind, start and end of each value that is no placeholder."""
    lowered = text.lower()
    for rule in _RULES:
        if not any(mark in lowered for mark in rule.marks):
            continue
        for match in re.finditer(rule.pattern, text):
            if rule.confirm(match) and not _is_placeholder(match["value"]):
                yield rule.kind, *match.span("value")
