"""Find credentials in text, to refuse a write or to redact a capture.

There are three searches: for private keys, for vendors' tokens (`SHAPES`), and for passwords by the text around them
(`_RULES`). Each runs on the text as it is, and again with its escapes decoded.
"""

import html
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from okf import call
from okf.errors import InvalidInput

# Escapes and colour codes, as they come in text pasted from logs, URLs, JSON, HTML and Markdown.

_HEX = "[0-9a-fA-F]"
# What follows the escape character: a control sequence, or the choice of a character set that `tput sgr0` sends.
_CONTROL = r"(?:\[[0-9;:?]{0,40}[A-Za-z]|\(B)"
# Each layer of quoting doubles them.
_BACKSLASHES = r"\\\\{0,3}"
# The escape character, and the ways in which programs write it.
_ESC = ["\x1b", rf"{_BACKSLASHES}(?:e|0?33|x1[bB]|u001[bB]|u\{{1[bB]\}})", "%1[bB]", r"\^\[", "ESC", "␛"]
# Each alternative starts with a literal, so that `re` skips plain text quickly.
_ESCAPE = "|".join(
    [
        *(esc + _CONTROL for esc in _ESC),
        rf"%(?:25)?(?P<percent>[0-7]{_HEX})",
        rf"{_BACKSLASHES}(?:(?:x|u00)(?P<code>[0-7]{_HEX})|(?P<space>[nrt])|(?P<literal>[/\"'_.~-]))",
        rf"&(?P<entity>amp|quot|apos|lt|gt|#[0-9]{{2,3}}|#x{_HEX}{{2}});",
    ]
)
# Logs often keep a colour code but drop its escape character.
_LAST_ESCAPE = (
    rf"(?:\[[0-9;:?]{{0,40}}[mKJHG]|\(B|%(?:25)?{_HEX}{{2}}|=[0-9A-F]{{2}}"
    rf"|\\(?:[A-Za-z0]|[0-7]{{3}}|x{_HEX}{{2}}|u{_HEX}{{4}}|U{_HEX}{{8}}))\Z"
)


class Unescaped:
    """A text without its colour codes and with its ASCII escapes decoded, and the way back to the original."""

    def __init__(self, original: str) -> None:
        # Each escape's start and end, in the original and here. Between escapes the two texts run in step.
        self._original_edges = [0]
        self._edges = [0]
        pieces = []
        for match in re.finditer(_ESCAPE, original):
            plain = original[self._original_edges[-1] : match.start()]
            decoded = _decode_escape(match)
            start = self._edges[-1] + len(plain)
            pieces += [plain, decoded]
            self._original_edges += match.span()
            self._edges += [start, start + len(decoded)]
        self.text = "".join(pieces) + original[self._original_edges[-1] :]

    def original_span(self, start: int, end: int) -> tuple[int, int]:
        """Return the span in the original from which `text[start:end]` came, without colour codes at either side."""
        first = bisect_right(self._edges, start) - 1
        last = bisect_left(self._edges, end)
        if last == len(self._edges) or self._edges[last] > end:
            last -= 1
        return self._original_position(first, start), self._original_position(last, end)

    def _original_position(self, edge: int, position: int) -> int:
        """Convert a position in `text` to one in the original. `edge` is the index of the last edge before it."""
        return self._original_edges[edge] + position - self._edges[edge]


def ends_with_escape(text: str) -> bool:
    """Tell whether a text ends in an escape, such as `%3D`, a colour code, or a backslash and a letter."""
    return re.search(_LAST_ESCAPE, text) is not None


def _decode_escape(match: re.Match[str]) -> str:
    """Return the character that an escape stands for, or "" for a colour code."""
    code = match["percent"] or match["code"]
    if code:
        return chr(int(code, 16))
    if match["entity"]:
        return html.unescape(match[0])
    if match["space"]:
        return "\n"
    # A colour code has no group.
    return match["literal"] or ""


# Private keys, whatever comment sign, quotation mark or log prefix comes before their lines

# The headers of PEM, PGP and SSH2, and of PuTTY.
_KEY_HEADER = r"----[- ]BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)? ?-{4,5}|Private-Lines: \d"
# A key stops at its footer, or at the next header.
_KEY_END = r"----[- ](?:(?P<footer>END [A-Z0-9 ]{0,40}-{0,5})|BEGIN )|Private-Lines: "
# The first 32 characters are much the same in every key, and manuals quote them.
_FULL_LINE = r"[A-Za-z0-9+/]{33,}"
_ANY_LINE = r"[A-Za-z0-9+/=]{16,}"
# Room for the fields of an encrypted or PGP key, and for a prefix on each line.
_MAX_GAP = 500


def _find_private_keys(text: str) -> Iterator[tuple[str, int, int]]:
    """Yield the kind, start and end of each private key. A header with no key data after it does not count."""
    if "PRIVATE KEY" not in text and "Private-Lines" not in text:
        return
    for header in re.finditer(_KEY_HEADER, text):
        limit = re.compile(_KEY_END).search(text, header.end())
        body = text[header.end() : limit.start() if limit else len(text)]
        if not any(_looks_like_key_data(line) for line in re.findall(_FULL_LINE, body[:_MAX_GAP])):
            continue
        end = limit.end() if limit and limit["footer"] else header.end() + _length_of_cut_key(body)
        yield "private key", header.start(), end


def _looks_like_key_data(line: str) -> bool:
    """Tell whether a line looks like random base64, of which two fifths are capitals.

    Paths, names and hashes have far fewer capitals, or no small letters.
    """
    capitals = sum(character.isupper() for character in line)
    return capitals >= len(line) / 5 and not line.isupper()


def _length_of_cut_key(body: str) -> int:
    """Return how far the key data runs in the text after a header, for a key whose footer is missing."""
    end = 0
    for line in re.finditer(_ANY_LINE, body):
        if line.start() - end > _MAX_GAP:
            break
        if _looks_like_key_data(line[0]):
            end = line.end()
    return end


# Vendors' tokens


class Shape(NamedTuple):
    """The form of a vendor's token: `before`, one of the `literals` (which spaces separate), and then `after`."""

    kind: str
    literals: str
    after: str
    before: str = ""


_ALNUM = "[A-Za-z0-9]"
_LOWER = "[a-z0-9]"
_UPPER = "[A-Z0-9]"
_BASE64 = "[A-Za-z0-9+/=]"
_URLSAFE = "[A-Za-z0-9_-]"
_PADDED = "[A-Za-z0-9_=-]"
_UUID = f"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}"
_END = f"(?!{_ALNUM})"

# Vendors lengthen their tokens, so most lengths are minimums. Where ordinary text has the literal too, they are exact.
# Only the last repeat of a pattern may be unbounded, which keeps a search linear.
SHAPES = [
    # Clouds and hosting
    Shape("AWS access key", "AKIA ASIA ABIA ACCA", f"{_UPPER}{{16}}{_END}"),
    Shape("AWS Bedrock key", "ABSKQmVkcm9ja0FQSUtleS bedrock-api-key-YmVkcm9jay", f"{_BASE64}{{60,}}"),
    Shape("Alibaba Cloud key", "LTAI", f"{_ALNUM}{{20}}{_END}"),
    Shape("Azure key", "JQQJ99", f"{_ALNUM}{{18,}}", before=f"{_ALNUM}{{52}}"),
    Shape("Azure client secret", "7Q~ 8Q~", "[A-Za-z0-9_.~-]{31,34}", before="[A-Za-z0-9_.~-]{3}"),
    Shape("Cloudflare token", "cfut_ cfat_ cfk_", f"{_ALNUM}{{40,}}"),
    Shape("Cloudflare token", "v1.0-", f"{_HEX}{{24}}-{_HEX}{{100,}}"),
    Shape("Deno token", "ddp_ ddo_", f"{_ALNUM}{{36}}{_END}"),
    Shape("DigitalOcean token", "dop_v1_ doo_v1_ dor_v1_", f"{_HEX}{{64,}}"),
    Shape("Fly.io token", "fo1_", f"{_URLSAFE}{{43,}}"),
    Shape("Fly.io token", "fm1a_ fm1r_ fm2_", f"{_BASE64}{{100,}}"),
    Shape("Google API key", "AIza", f"{_URLSAFE}{{35,}}"),
    Shape("Google API key", "AQ.Ab8", f"{_URLSAFE}{{40,}}"),
    Shape("Google OAuth secret", "GOCSPX-", f"{_URLSAFE}{{24,}}"),
    Shape("Google OAuth token", "ya29.", "[A-Za-z0-9_.-]{49,}[A-Za-z0-9_-]"),
    Shape("Google OAuth token", "1//0", f"{_URLSAFE}{{40,}}"),
    Shape("Heroku key", "HRKU-", f"{_URLSAFE}{{36,}}"),
    Shape("Netlify token", "nfp_ nfc_ nfo_ nfu_ nfb_", f"{_ALNUM}{{36,}}"),
    Shape("OpenShift token", "sha256~", f"{_URLSAFE}{{43,}}"),
    Shape("Render key", "rnd_", f"{_ALNUM}{{28}}{_END}"),
    Shape("Tailscale key", "tskey-", f"(?:[a-z]{{3,10}}-)?{_ALNUM}{{6,24}}-{_ALNUM}{{20,}}"),
    Shape("Vercel token", "vcp_ vci_ vca_ vcr_ vck_", f"{_ALNUM}{{32,}}"),
    # Secret stores and infrastructure
    Shape("1Password token", "ops_eyJ", "[A-Za-z0-9+/=_-]{100,}"),
    Shape("1Password secret key", "A3-", f"{_UPPER}{{6}}-{_UPPER}{{6}}-?{_UPPER}{{5}}(?:-{_UPPER}{{5}}){{3}}"),
    Shape("age key", "AGE-SECRET-KEY-1 AGE-SECRET-KEY-PQ-1", f"{_UPPER}{{58,}}"),
    Shape("Doppler token", "dp.pt. dp.ct. dp.sa. dp.st. dp.scim. dp.audit.", rf"(?:[\w-]{{2,35}}\.)?{_ALNUM}{{40,}}"),
    Shape("HashiCorp Vault token", "hvs. hvb. hvr.", f"{_URLSAFE}{{24,}}"),
    Shape("Pulumi token", "pul-", f"{_HEX}{{40}}{_END}"),
    Shape("Terraform token", ".atlasv1.", f"{_PADDED}{{60,}}", before=f"{_ALNUM}{{14}}"),
    # Code, builds and packages
    Shape("Atlassian token", "ATATT3 ATCTT3", f"{_PADDED}{{100,}}"),
    Shape("Bitbucket token", "ATBB", f"{_ALNUM}{{32}}{_END}"),
    Shape("Bitbucket token", "BBDC-", f"{_BASE64}{{32,}}"),
    Shape("Buildkite token", "bkua_ bkaa_ bkaj_ bkar_ bkct_ bkpt_ bkpat_ bkps_", f"{_URLSAFE}{{40,}}"),
    Shape("CircleCI token", "CCIPAT_ CCIPRJ_", f"{_ALNUM}{{20,30}}_{_HEX}{{40,}}"),
    Shape("Clojars token", "CLOJARS_", f"{_HEX}{{60,}}"),
    Shape("crates.io token", "cio", f"{_ALNUM}{{32}}{_END}"),
    Shape("Docker token", "dckr_pat_ dckr_oat_", f"{_URLSAFE}{{27,}}"),
    Shape("Docker token", "SWMTKN-1-", f"{_LOWER}{{40,60}}-{_LOWER}{{20,}}"),
    Shape("GitHub token", "ghp_ gho_ ghu_ ghs_ ghr_", f"{_ALNUM}{{30,}}"),
    Shape("GitHub token", "github_pat_", r"\w{40,}"),
    Shape(
        "GitLab token",
        "glpat- glrt- glrtr- gldt- glptt- glcbt- glft- glffct- glimt- glagent- gloas- glsoat- glwt- GR1348941",
        rf"{_URLSAFE}{{20,}}(?:(?:\.{_LOWER}{{2}})?\.{_LOWER}{{9}}{_END})?",
    ),
    Shape("JFrog token", "AKCp", f"{_ALNUM}{{68,70}}{_END}"),
    Shape("JFrog token", "cmVmdGtu", f"{_ALNUM}{{56,}}"),
    Shape("npm token", "npm_", f"{_ALNUM}{{36,}}"),
    Shape("NuGet key", "oy2", f"{_LOWER}{{43}}{_END}"),
    Shape("PyPI token", "pypi-AgE", f"{_URLSAFE}{{40,}}"),
    Shape("RubyGems key", "rubygems_", f"{_HEX}{{48,}}"),
    Shape("SonarQube token", "squ_ sqp_ sqa_", f"{_HEX}{{40}}{_END}"),
    Shape("Sourcegraph token", "sgp_", f"(?:{_HEX}{{16}}_|local_)?{_HEX}{{40,}}"),
    # Models
    Shape("Anthropic key", "sk-ant-", f"{_URLSAFE}{{30,}}"),
    Shape("Cerebras key", "csk-", f"{_LOWER}{{48,}}"),
    Shape("Groq key", "gsk_", f"{_ALNUM}{{48,}}"),
    Shape("Hugging Face token", "hf_ api_org_", f"{_ALNUM}{{30,}}"),
    Shape("Jina key", "jina_", f"{_HEX}{{32}}{_URLSAFE}{{28,}}"),
    Shape("Langfuse key", "sk-lf-", _UUID),
    Shape("LangSmith key", "lsv2_pt_ lsv2_sk_", f"{_HEX}{{32}}_{_HEX}{{10,}}"),
    Shape("LlamaCloud key", "llx-", f"{_ALNUM}{{44,}}"),
    Shape("NVIDIA key", "nvapi-", f"{_URLSAFE}{{60,}}"),
    Shape("OpenAI key", "sk-proj- sk-svcacct- sk-admin-", f"{_URLSAFE}{{30,}}"),
    Shape("OpenAI key", "sk-", f"{_ALNUM}{{32,}}"),
    Shape("OpenRouter key", "sk-or-", f"{_URLSAFE}{{30,}}"),
    Shape("Perplexity key", "pplx-", f"{_ALNUM}{{40,}}"),
    Shape("Pinecone key", "pcsk_", r"\w{50,}"),
    Shape("Replicate token", "r8_", f"{_ALNUM}{{37,}}"),
    Shape("RunPod key", "rpa_", f"{_ALNUM}{{46,}}"),
    Shape("Tavily key", "tvly-", f"(?:dev-|prod-)?{_ALNUM}{{32,}}"),
    Shape("Together AI key", "tgp_v1_", f"{_URLSAFE}{{43,}}"),
    Shape("xAI key", "xai-", f"{_ALNUM}{{60,}}"),
    # Data
    Shape("Airtable token", "pat", rf"{_ALNUM}{{14}}\.{_HEX}{{64}}{_END}"),
    Shape("CockroachDB key", "CCDB1_", f"{_ALNUM}{{22}}_{_ALNUM}{{40,}}"),
    Shape("Databricks token", "dapi dose", rf"{_HEX}{{32}}(?:-\d)?{_END}"),
    Shape("Elastic Cloud key", "essu_", f"{_PADDED}{{60,}}"),
    Shape("MongoDB Atlas secret", "mdb_sa_sk_", f"{_URLSAFE}{{40,}}"),
    Shape("Neon key", "napi_", f"{_ALNUM}{{64,}}"),
    Shape("PlanetScale token", "pscale_tkn_ pscale_pw_ pscale_oauth_", f"{_PADDED}{{32,}}"),
    Shape("Prefect key", "pnu_ pnb_", f"{_ALNUM}{{36,}}"),
    Shape("Supabase key", "sbp_ sbp_oauth_ sbp_v0_", f"{_HEX}{{40,}}"),
    Shape("Supabase key", "sb_secret_", f"{_URLSAFE}{{30,}}"),
    # Monitoring
    Shape("Dynatrace token", "dt0c01.", rf"{_ALNUM}{{24}}\.{_ALNUM}{{64,}}"),
    Shape("Grafana token", "glc_eyJ eyJrIjoi", f"{_BASE64}{{40,}}"),
    Shape("Grafana token", "glsa_", f"{_ALNUM}{{32}}_{_HEX}{{8,}}"),
    Shape("New Relic key", "NRAK- NRAA- NRII- NRIQ-", f"{_URLSAFE}{{27,}}"),
    Shape("New Relic key", "NRAL", _END, before=f"{_ALNUM}{{6}}{_HEX}{{30}}"),
    Shape("PostHog key", "phx_", f"{_ALNUM}{{40,}}"),
    Shape("Sentry token", "sntrys_eyJ", "[A-Za-z0-9+/=_]{60,}"),
    Shape("Sentry token", "sntryu_ sntrya_ sntryi_", f"{_HEX}{{64,}}"),
    # Messages
    Shape("Brevo key", "xkeysib- xsmtpsib-", f"{_HEX}{{64}}-{_ALNUM}{{16,}}"),
    # A Discord token begins with a number in base64.
    Shape(
        "Discord token", ".G .H .X .Y", rf"{_URLSAFE}{{5}}\.{_URLSAFE}{{27,}}", before=f"[MNO][DTjz]{_ALNUM}{{21,25}}"
    ),
    Shape("Discord webhook", "discord.com/api/webhooks/ discordapp.com/api/webhooks/", r"\d{17,20}/[\w-]{60,}"),
    Shape("Mailchimp key", "-us", rf"\d{{1,2}}{_END}", before=f"{_HEX}{{32}}"),
    # Not the end of a longer name, such as cache-key-<digest>.
    Shape("Mailgun key", "key-", f"(?<![_-]key-){_HEX}{{32}}{_END}"),
    Shape("Resend key", "re_", f"{_ALNUM}{{8}}_{_ALNUM}{{24}}{_END}"),
    Shape("SendGrid key", "SG.", rf"{_URLSAFE}{{20,24}}\.{_URLSAFE}{{39,}}"),
    Shape("Slack token", "xoxa- xoxb- xoxc- xoxe- xoxp- xoxr- xoxs- xapp-", rf"\d{_URLSAFE}{{10,}}"),
    Shape("Slack webhook", "hooks.slack.com/", f"[a-z]{{8,9}}/T{_ALNUM}{{6,20}}/{_ALNUM}{{6,20}}/[A-Za-z0-9/]{{20,}}"),
    Shape("Teams webhook", "webhook.office.com/webhookb2/", f"{_UUID}@{_UUID}/IncomingWebhook/[A-Za-z0-9/_-]{{60,}}"),
    Shape("Telegram token", ":AA", f"{_URLSAFE}{{32,}}", before=r"(?:bot)?\d{6,12}"),
    Shape("Twilio key", "SK", f"{_HEX}{{32}}{_END}"),
    # Payments and shops
    Shape("Shopify token", "shpat_ shpca_ shppa_ shpss_", f"{_HEX}{{32,}}"),
    Shape("Square token", "sq0atp- sq0csp-", f"{_URLSAFE}{{22,}}"),
    # Zero bytes in base64 look much the same, but go on with more As.
    Shape("Square token", "EAAAE EAAAl", f"(?!.{{0,56}}AAA){_URLSAFE}{{59}}(?![A-Za-z0-9+/_-])"),
    Shape("Stripe key", "sk_live_ sk_test_ rk_live_ rk_test_", f"{_ALNUM}{{20,}}"),
    Shape("Stripe key", "whsec_", f"{_BASE64}{{30,}}"),
    # Other tools
    Shape("Contentful token", "CFPAT-", f"{_URLSAFE}{{40,}}"),
    Shape("Dropbox token", "sl.", rf"(?:u\.)?{_URLSAFE}{{130,}}"),
    Shape("Figma token", "figd_ figu_", f"{_URLSAFE}{{38,}}"),
    Shape("HubSpot token", "pat-na1- pat-na2- pat-eu1-", _UUID),
    Shape("Linear key", "lin_api_ lin_oauth_", f"{_ALNUM}{{40,}}"),
    Shape("Mapbox token", "sk.eyJ", rf"{_URLSAFE}{{20,400}}+\.{_URLSAFE}{{20,}}"),
    Shape("Notion token", "ntn_", f"{_ALNUM}{{40,}}"),
    Shape("Notion token", "secret_", f"{_ALNUM}{{43}}{_END}"),
    Shape("Postman key", "PMAK-", f"{_HEX}{{24}}-{_HEX}{{34,}}"),
    # No one vendor's
    Shape("JSON Web Token", "eyJ", rf"{_URLSAFE}{{10,1000}}+\.eyJ{_URLSAFE}{{10,20000}}+\.{_URLSAFE}{{16,}}"),
    # The first line of a PEM key in base64, as Kubernetes keeps it: plain, RSA, EC and OpenSSH.
    Shape(
        "private key",
        "LS0tLS1CRUdJTi",
        f"(?:BQUklWQVRF|BSU0EgUFJJVkFURS|BFQyBQUklWQVRF|BPUEVOU1NIIFBSSVZBVEU){_BASE64}{{80,}}",
    ),
]

_LITERALS = [(literal, shape) for shape in SHAPES for literal in shape.literals.split()]
_SHORTEST_TOKEN = 20
_TOKEN_PLACEHOLDER = r"(?i)example|placeholder|redacted|your[_-]|x{6}|0{10}"
# Words, as in a branch's name or a constant's. Random text mixes cases and digits.
_NAME = r"[a-z_.-]+|[A-Z_.-]+"


def _find_tokens(text: str) -> Iterator[tuple[str, int, int]]:
    """Yield the kind, start and end of each vendor's token."""
    # Compiling every pattern would slow each command, so only those whose literal is there are tried.
    words = " ".join(word for word in text.split() if len(word) >= _SHORTEST_TOKEN)
    if not words:
        return
    for literal, shape in _LITERALS:
        if literal not in words:
            continue
        for match in re.finditer(shape.before + re.escape(literal) + shape.after, text, re.ASCII):
            if _stands_alone(match) and not _is_placeholder_token(match[0], literal):
                yield shape.kind, match.start(), match.end()


def _stands_alone(match: re.Match[str]) -> bool:
    """Tell whether a match is no part of a longer word, or of base64 data. Letters of other scripts do not join it."""
    before = match.string[max(0, match.start() - 64) : match.start()]
    if ends_with_escape(before):
        return True
    if re.fullmatch(_ALNUM, before[-1:]):
        return False
    follows_base64 = re.fullmatch("[A-Za-z0-9+/]{64}", before)
    return not (follows_base64 and re.fullmatch(f"{_BASE64}+", match[0]))


def _is_placeholder_token(token: str, literal: str) -> bool:
    """Tell whether a token is only an example, or is made of words as a name is."""
    return bool(re.search(_TOKEN_PLACEHOLDER, token) or re.fullmatch(_NAME, token.removeprefix(literal)))


# Passwords and keys that have no shape of their own, and are recognised by the text around them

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
    """Tell whether a value only stands for a secret, as a variable, a template or `changeme` does."""
    return re.fullmatch("|".join(_PLACEHOLDERS), value) is not None


def _is_url_password(match: re.Match[str]) -> bool:
    """Tell whether a match reads as user:password@host, and not as host:port or host:path with an `@` further on."""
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
    """Tell whether a match is a parameter in a URL's query."""
    return re.search(r"[?&][\w.]*\Z", _line_before(match)) is not None


def _is_in_connection_string(match: re.Match[str]) -> bool:
    """Tell whether a match is one of the `key=value;` pairs of JDBC, ODBC or ADO.NET."""
    before = _line_before(match)
    after = match.string[match.end() : match.end() + 300].partition("\n")[0]
    if _has_connection_key(before) and re.search(r"; ?\w*\Z", before):
        return True
    return after.startswith(";") and _has_connection_key(after)


def _has_connection_key(text: str) -> bool:
    """Tell whether a text has a key that is typical of a connection string, such as `server=`."""
    compact = text.lower().replace(" ", "")
    return any(key in compact for key in _CONNECTION_KEYS)


def _is_in_conninfo(match: re.Match[str]) -> bool:
    """Tell whether a match is one of libpq's pairs, which spaces separate.

    A comma would make it an argument in code.
    """
    return re.search(r"\b(?:host|port|dbname|user)=[^\s,]+ \Z", _line_before(match)) is not None


def _line_before(match: re.Match[str]) -> str:
    """Return up to 300 characters that come before a match on its line."""
    return match.string[max(0, match.start() - 300) : match.start()].rpartition("\n")[2]


def _has_digit(match: re.Match[str]) -> bool:
    return any(character.isdigit() for character in match["value"])


def _looks_random(match: re.Match[str]) -> bool:
    """Tell whether a value changes between letters, digits and cases as often as generated text does, unlike a name."""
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


def _is_strong_password(match: re.Match[str]) -> bool:
    """Tell whether a value looks like a password and mixes both cases with digits, as no word or name does.

    This stricter test is for a value that only stands near the word "password".
    """
    value = match["value"]
    is_mixed = all(re.search(kind, value) for kind in ("[a-z]", "[A-Z]", r"\d"))
    return is_mixed and _is_password(match) and not re.fullmatch(r"(?:[A-Za-z][a-z]+){2,}V?\d", value)


def _is_word(part: str) -> bool:
    """Tell whether a text is a technical term, or pronounceable words such as those of a name in camelCase."""
    if re.fullmatch(_TECHNICAL_TERM, part):
        return True
    runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", part)  # as in camelCase
    if not part.isalpha() or (len(part) < len(runs) * 3 and len(runs) > 2):
        return False
    return not any(len(run) > _LONGEST_WORD or re.search("(?i)[^aeiouy]{6}", run) for run in runs)


def _is_literal_password(match: re.Match[str]) -> bool:
    """Tell whether a value is neither a dummy nor a reference.

    This is for places where a plain word is the password.
    """
    return not re.fullmatch(f"{_DUMMY}|{_REFERENCE}", match["value"])


def _is_password_argument(match: re.Match[str]) -> bool:
    """Tell an option's value from the next word of a sentence, as in "sshpass -p exposes it"."""
    after = match.string[match.end() : match.end() + 20]
    goes_on_as_command = re.match(r"[\"'`]| +(?:-|ssh\b|scp\b|sftp\b|rsync\b|ping\b|[A-Z]{3})", after)
    return _is_literal_password(match) if goes_on_as_command else _is_password(match)


class Rule(NamedTuple):
    """A search for a secret by its surroundings.

    `pattern` is tried if the text holds one of the `keywords`, in any case. Its group `value` is the secret, if
    `confirm` accepts the match.
    """

    kind: str
    keywords: tuple[str, ...]
    pattern: str
    confirm: Callable[[re.Match[str]], bool] = bool


_IN_CONNECTION_STRING = "password in a connection string"
_PARAMETER_KEYWORDS = ("password=", "password =", "pwd=", "pwd =")
_PASSWORD = r"(?:pass(?:w(?:or)?d|phrase|code)|(?<![a-z])pw|_pass|_pwd)"
_PASSWORD_KEYWORDS = ("pass", "pw")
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
_BEFORE_VALUE = (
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
    Rule(
        _IN_CONNECTION_STRING,
        _PARAMETER_KEYWORDS,
        _PARAMETER + r"(?P<value>[^\s;\"'`]{1,200})",
        _is_in_connection_string,
    ),
    Rule(_IN_CONNECTION_STRING, _PARAMETER_KEYWORDS, _PARAMETER + _QUOTED, _is_in_connection_string),
    # ODBC puts braces around a password with special characters. A plain name in braces is a template's.
    Rule(
        _IN_CONNECTION_STRING,
        _PARAMETER_KEYWORDS,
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
    Rule(_IN_COMMAND, ("sshpass",), rf"\bsshpass{_OPTIONS}-p ?{_ARGUMENT}", _is_password_argument),
    Rule(
        _IN_COMMAND,
        ("mysql", "mariadb"),
        rf"\b(?:mysql|mariadb)[a-z-]{{0,9}}{_OPTIONS}-p{_ARGUMENT}",
        _is_literal_password,
    ),
    Rule(_IN_COMMAND, ("-cli",), rf"\b(?:redis|valkey)-cli{_OPTIONS}(?:-a|--pass) +{_ARGUMENT}", _is_password_argument),
    Rule(
        _IN_COMMAND,
        ("mongo", " login"),
        rf"\b(?:mongo[a-z]{{0,7}}|(?:docker|podman|az) login){_OPTIONS}-p +{_ARGUMENT}",
        _is_password_argument,
    ),
    Rule(_IN_COMMAND, ("sqlcmd",), rf"\bsqlcmd{_OPTIONS}-P ?{_ARGUMENT}", _is_password_argument),
    Rule(_IN_COMMAND, ("password",), rf"(?<!\S)--(?:[a-z]{{1,20}}-)?password[ =]{_ARGUMENT}", _is_password_argument),
    Rule(
        _IN_COMMAND,
        ("identified by", "password '"),
        r"(?:IDENTIFIED BY|PASSWORD) '(?P<value>[^'\s]{3,200})'",
        _is_literal_password,
    ),
    Rule("password", _PASSWORD_KEYWORDS, rf"(?:PASSWORD|PASSWD|PASSPHRASE|_PASS|_PWD)={_VALUE}", _is_literal_password),
    Rule("password", _PASSWORD_KEYWORDS, rf"(?i:{_PASSWORD}{_BEFORE_VALUE}){_VALUE}", _is_password),
    Rule(
        "password",
        _PASSWORD_WORDS,
        rf"(?i:{'|'.join(_PASSWORD_WORDS)})(?: [^\W\d]{{1,8}} |[是为は:：] ?| ){_VALUE}",
        _is_strong_password,
    ),
    Rule(
        "password",
        ("password",),
        rf"(?<![^\s\"'`]){_VALUE}[\"'`]? (?:is|as) (?:the|our|my) (?:\w+ )?password",
        _is_strong_password,
    ),
    Rule("password", ("login",), rf"(?i:login:) [\w.@-]{{1,60}} ?/ ?{_VALUE}", _is_strong_password),
    Rule(
        "password or key",
        ("secret", "key", "token"),
        r"(?i:secret|(?:api|secret|access) key|token) is:? [\"'`]?(?P<value>[\w+/=!@#%^*~-]{16,200})(?![\w(]|\.\w)",
        _looks_random,
    ),
]


def _find_values(text: str) -> Iterator[tuple[str, int, int]]:
    """Yield the kind, start and end of each value that a rule finds, unless it is a placeholder."""
    lowered = text.lower()
    for rule in _RULES:
        if not any(keyword in lowered for keyword in rule.keywords):
            continue
        for match in re.finditer(rule.pattern, text):
            if rule.confirm(match) and not _is_placeholder(match["value"]):
                yield rule.kind, *match.span("value")


# Finding, refusing and redacting

# Too loose to refuse a write for, but a capture loses little by a false alarm.
_LIKELY = (
    r"(?i)(?:pass(?:w(?:or)?d|phrase)?|secret\w{0,20}|token|api[_-]?key|access[_-]?key|authorization)"
    r"(?:[\"']?[ \t]{0,3}[:=][ \t]{0,3}|(?<!pass) is )(?:(?:bearer|basic) )?"
    r"(?P<value>\"[^\"\n]{6,200}\"|'[^'\n]{6,200}'|[^\s\"']{6,2000})"
    r"|--(?:password|token|api-key) (?P<option>[^\s-]\S{3,2000})"
    r"|bearer (?P<bearer>[\w.~+/=-]{16,2000})"
)

_Finder = Callable[[str], Iterator[tuple[str, int, int]]]
# Where two start at one place, the earlier finder names the kind.
_FINDERS: list[_Finder] = [_find_private_keys, _find_tokens, _find_values]


class Secret(NamedTuple):
    kind: str
    start: int
    end: int


def find(text: str) -> list[Secret]:
    """List the secrets in a text, in order and without overlaps. Placeholders, hashes and UUIDs are not secrets."""
    return _merge_overlaps(_search(text, _FINDERS))


def located(text: str, known: str = "") -> list[tuple[int, str]]:
    """List the line and the kind of each secret that the text `known` does not hold already."""
    secrets = find(text)
    if not secrets:
        return []
    old = {known[secret.start : secret.end] for secret in find(known)}
    found = []
    line = 1
    position = 0
    for kind, start, end in secrets:
        line += text.count("\n", position, start)
        position = start
        if text[start:end] not in old:
            found.append((line, kind))
    return found


def refuse(text: str, where: str, known: str = "") -> None:
    """Raise `InvalidInput` for the first secret that `known` does not hold already."""
    found = located(text, known)
    if found:
        line, kind = found[0]
        raise InvalidInput(
            f"Line {line} of {where} holds a secret ({kind}), and memories get committed. "
            f"Say where it is kept instead, or {how_to_override()}."
        )


def how_to_override() -> str:
    """Return the words that tell the caller how to store a secret all the same."""
    if call.is_offered("allow_secrets"):
        return "override with --allow-secrets (allow_secrets)"
    return "override with the `okf` command's --allow-secrets"


def redact(text: str) -> str:
    """Replace each secret, and each value that a name such as `token` announces, with its kind."""
    pieces = []
    position = 0
    for kind, start, end in _merge_overlaps(_search(text, [*_FINDERS, _find_likely])):
        pieces += [text[position:start], f"[redacted {kind}]"]
        position = end
    return "".join(pieces) + text[position:]


def removed(text: str) -> str:
    """Return the text without its secrets."""
    for secret in reversed(find(text)):
        text = text[: secret.start] + text[secret.end :]
    return text


def _find_likely(text: str) -> Iterator[tuple[str, int, int]]:
    """Yield the span of every value after a name such as `token`, whatever the value looks like."""
    for match in re.finditer(_LIKELY, text):
        yield "secret", *match.span(match.lastgroup or 0)


def _search(text: str, finders: list[_Finder]) -> Iterator[Secret]:
    """Search the text as it is and unescaped, since what looks like an escape may be a part of the secret."""
    unescaped = Unescaped(text)
    for finder in finders:
        for kind, start, end in finder(text):
            yield Secret(kind, start, end)
        if unescaped.text == text:
            continue
        for kind, start, end in finder(unescaped.text):
            yield Secret(kind, *unescaped.original_span(start, end))


def _merge_overlaps(secrets: Iterable[Secret]) -> list[Secret]:
    """Sort secrets by their place, and join those that overlap."""
    merged: list[Secret] = []
    for secret in sorted(secrets, key=lambda secret: secret.start):
        if not merged or secret.start >= merged[-1].end:
            merged.append(secret)
        elif secret.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=secret.end)
    return merged
