import base64
import json
import random
import re
import string
from urllib.parse import quote

import pytest

import okf
from okf.format import secrets
from tests.support import DATA, connect, needs_data, note, tree

ALNUM = string.ascii_letters + string.digits
ALPHABETS = {
    "a": ALNUM,
    "b": ALNUM + "+/",
    "c": string.ascii_uppercase + string.digits,
    "d": string.digits,
    "h": "0123456789abcdef",
    "l": string.ascii_lowercase + string.digits,
    "u": ALNUM + "_-",
}


def generate(template, seed=0):
    """`<h8>` becomes eight random hexadecimal digits. So this file holds nothing that a scanner takes for a leak."""
    rng = random.Random(f"{template} {seed}")
    return re.sub(r"<([a-z])(\d+)>", lambda part: "".join(rng.choices(ALPHABETS[part[1]], k=int(part[2]))), template)


UUID = "<h8>-<h4>-<h4>-<h4>-<h12>"
TEMPLATES = {
    "1Password secret key": "A3-<c6>-<c6>-<c5>-<c5>-<c5>-<c5> A3-<c6>-<c11>-<c5>-<c5>-<c5>",
    "1Password token": "ops_eyJ<a600>",
    "age key": "AGE-SECRET-KEY-1<c58>",
    "Airtable token": "pat<a14>.<h64>",
    "Alibaba Cloud key": "LTAI<a20>",
    "Anthropic key": "sk-ant-api03-<u93>AA sk-ant-oat01-<u95>",
    "Atlassian token": "ATATT3xFfGF0<u171>=<c8> ATCTT3xFfGN0<u171>=<c8>",
    "AWS access key": "AKIA<d1><c15> ASIA<c15><d1>",
    "AWS Bedrock key": "ABSKQmVkcm9ja0FQSUtleS<b109>= bedrock-api-key-YmVkcm9jay<b900>",
    "Azure client secret": "<a3>8Q~<u34>",
    "Azure key": "<a52>JQQJ99BC<a12>AAAAACOG<a4>",
    "Bitbucket token": "ATBB<a32> BBDC-<b44>",
    "Brevo key": "xkeysib-<h64>-<a16>",
    "Buildkite token": "bkua_<h40> bkct_<u73>",
    "Cerebras key": "csk-<l48>",
    "CircleCI token": "CCIPAT_<a22>_<h40> CCIPRJ_<a22>_<h40>",
    "Clojars token": "CLOJARS_<h60>",
    "Cloudflare token": "cfut_<a40><h8> cfat_<a40><h8> v1.0-<h24>-<h146>",
    "CockroachDB key": "CCDB1_<a22>_<a40>",
    "Contentful token": "CFPAT-<u43>",
    "crates.io token": "cio<a32>",
    "Databricks token": "dapi<h32> dapi<h32>-2",
    "Deno token": "ddp_<a36>",
    "DigitalOcean token": "dop_v1_<h64>",
    "Discord token": "MT<a24>.G<u5>.<u38> Nz<a22>.X<u5>.<u27>",
    "Discord webhook": "discord.com/api/webhooks/<d19>/<u68>",
    "Docker token": "dckr_pat_<u27> dckr_oat_<u32> SWMTKN-1-<l50>-<l25>",
    "Doppler token": "dp.pt.<a43> dp.st.dev_ci.<a43>",
    "Dropbox token": "sl.<u136> sl.u.<u1200>",
    "Dynatrace token": "dt0c01.<c24>.<c64>",
    "Elastic Cloud key": "essu_<a98>==",
    "Figma token": "figd_<u40>",
    "Fly.io token": "fo1_<u43> fm2_<b500>==",
    "GitHub token": "ghp_<a36> ghs_<a36> github_pat_<a22>_<a59>",
    "GitLab token": "glpat-<u20> glpat-<u36>.01.<l9> glrt-t1_<u20> glptt-<h40> glcbt-64_<u20> GR1348941<u20>",
    "Google API key": "AIza<u35> AQ.Ab8<u47>",
    "Google OAuth secret": "GOCSPX-<u28>",
    "Google OAuth token": "ya29.<u200> ya29.c.<u900> 1//0<u99>",
    "Grafana token": "glsa_<a32>_<h8> glc_eyJ<b120>= eyJrIjoi<a90>==",
    "Groq key": "gsk_<a52>",
    "HashiCorp Vault token": "hvs.<a24> hvs.CAES<u91> hvb.<u140>",
    "Heroku key": f"HRKU-AA<u58> HRKU-{UUID}",
    "HubSpot token": f"pat-na1-{UUID}",
    "Hugging Face token": "hf_<a34>",
    "JFrog token": "AKCp<a69> cmVmdGtu<a56>",
    "Jina key": "jina_<h32><u28>",
    "JSON Web Token": "eyJ<u33>.eyJ<u120>.<u43>",
    "Langfuse key": f"sk-lf-{UUID}",
    "LangSmith key": "lsv2_pt_<h32>_<h10>",
    "Linear key": "lin_api_<a40>",
    "LlamaCloud key": "llx-<a48>",
    "Mailchimp key": "<h32>-us6 <h32>-us21",
    "Mailgun key": "key-<h32>",
    "Mapbox token": "sk.eyJ<a80>.<u22>",
    "MongoDB Atlas secret": "mdb_sa_sk_<u40>",
    "Neon key": "napi_<l64>",
    "Netlify token": "nfp_<a36>",
    "New Relic key": "NRAK-<c27> NRII-<u32> <h32>FFFFNRAL eu01xx<h26>FFFFNRAL",
    "Notion token": "ntn_<d11><a35> secret_<a43>",
    "npm token": "npm_<a36>",
    "NuGet key": "oy2<l43>",
    "NVIDIA key": "nvapi-<u64>",
    "OpenAI key": "sk-<a48> sk-proj-<u156> sk-svcacct-<u156>",
    "OpenRouter key": "sk-or-v1-<h64>",
    "OpenShift token": "sha256~<u43>",
    "Perplexity key": "pplx-<a48>",
    "Pinecone key": "pcsk_<a6>_<a63>",
    "PlanetScale token": "pscale_tkn_<u43> pscale_pw_<u43>",
    "PostHog key": "phx_<a47>",
    "Postman key": "PMAK-<h24>-<h34>",
    "Prefect key": "pnu_<a36>",
    "Pulumi token": "pul-<h40>",
    "PyPI token": "pypi-AgEIcHlwaS5vcmc<u160>",
    "Render key": "rnd_<a28>",
    "Replicate token": "r8_<a37>",
    "Resend key": "re_<a8>_<a24>",
    "RubyGems key": "rubygems_<h48>",
    "RunPod key": "rpa_<c40><l6>",
    "SendGrid key": "SG.<u22>.<u43>",
    "Sentry token": "sntrys_eyJ<b140>=_<b43> sntryu_<h64>",
    "Shopify token": "shpat_<h32> shpss_<h32>",
    "Slack token": "xoxb-<d12>-<d13>-<a24> xapp-1-<c11>-<d13>-<h64>",
    "Slack webhook": "hooks.slack.com/services/T<c10>/B<c10>/<a24> hooks.slack.com/triggers/T<c10>/<d13>/<h32>",
    "SonarQube token": "squ_<h40>",
    "Sourcegraph token": "sgp_<h16>_<h40>",
    "Square token": "sq0atp-<u22> sq0csp-<u43> EAAAl<u59>",
    "Stripe key": "sk_live_<a24> rk_test_<a99> whsec_<a32>",
    "Supabase key": "sbp_<h40> sb_secret_<u22>_<u8>",
    "Tailscale key": "tskey-auth-k<a11>CNTRL-<a33> tskey-k<a6>CNTRL-<a22>",
    "Tavily key": "tvly-<a32> tvly-dev-<a32>",
    "Teams webhook": f"webhook.office.com/webhookb2/{UUID}@{UUID}/IncomingWebhook/<h32>/{UUID}",
    "Telegram token": "<d10>:AA<u33> bot<d9>:AA<u33>",
    "Terraform token": "<a14>.atlasv1.<a67>",
    "Together AI key": "tgp_v1_<u43>",
    "Twilio key": "SK<h32>",
    "Vercel token": "vcp_<a56>",
    "xAI key": "xai-<a80>",
}
TOKEN = generate("ghp_<a36>")

SURROUNDINGS = [
    ("", ""),
    ("Use ", "."),
    ("`", "`"),
    ("**", "**"),
    ('{"a": "', '"}'),
    ("https://host/a?b=", "&c=d"),
    ("令牌是", "请保密"),
    ("トークンは", "です"),
    ("키는", "입니다"),
    ("ключ", "да"),
    ("المفتاح", "هنا"),
    ("clé", "é"),
    ("\x1b[1;32m", "\x1b[0m"),
    ("value\x1b[01;31m\x1b[K", "\x1b[m\x1b[K"),
    ("\x1b(B", ""),
    (r"\u001b[32m", r"\u001b[0m"),
    (r"\033[38;5;208m", r"\033[0m"),
    ("^[[1m", "^[[0m"),
    ("[32m", "[0m"),
    (r"line\n", r"\nline"),
    (r"line\\t", r"\\n"),
    (r"\u662f", r"\u3002"),
    (r"\x1f", r"\x1f"),
    ("a%3D", "%26b"),
    ("a%253D", "%2526b"),
    ("%E6%98%AF", "%E3%80%82"),
    ("a=3D", " "),
    ("&quot;", "&quot;"),
]


def kinds(text):
    return [secret.kind for secret in secrets.find(text)]


def test_every_kind_of_token_has_a_template():
    assert {shape.kind for shape in secrets.SHAPES} == {*TEMPLATES, "private key"}


@pytest.mark.parametrize("kind", TEMPLATES)
def test_a_token_is_found_and_redacted_whole_in_any_surroundings(kind):
    for template in TEMPLATES[kind].split():
        for seed, (before, after) in enumerate(SURROUNDINGS):
            text = before + generate(template, seed) + after
            assert kinds(text) == [kind], text
            assert secrets.redact(text) == f"{before}[redacted {kind}]{after}"


@pytest.mark.parametrize("kind", TEMPLATES)
def test_a_percent_encoded_token_is_redacted_whole(kind):
    for template in TEMPLATES[kind].split():
        assert secrets.redact(quote(f"a={generate(template)}&b", safe="")) == f"a%3D[redacted {kind}]%26b"


@pytest.mark.parametrize("prefix", ["ghp\\_", "ghp%5F", "ghp&#95;", "ghp_\x1b[m\x1b[K", r"ghp\u005f"])
def test_an_escape_inside_a_token_does_not_hide_it(prefix):
    assert secrets.redact(f"a {prefix}{generate('<a36>')} b") == "a [redacted GitHub token] b"


def test_a_secret_is_refused_by_kind_and_line_without_its_value(vault):
    with pytest.raises(okf.InvalidInput, match=r"Line 2 of the text holds a secret \(GitHub token\)") as raised:
        vault.put("a", f"First.\n令牌是{TOKEN}")
    assert TOKEN[4:12] not in str(raised.value)
    assert tree(vault.root) == {}


def pem(label="RSA PRIVATE KEY", fields=()):
    body = [generate("<b64>", seed) for seed in range(12)]
    return [f"-----BEGIN {label}-----", *fields, *body, generate("<b6>=="), f"-----END {label}-----"]


@pytest.mark.parametrize("prefix", ["", "# ", "// ", " * ", "-- ", "; ", "REM ", "> > ", "+", "12:00:01 INFO web-1 | "])
@pytest.mark.parametrize(
    "lines",
    [
        pem(),
        pem("OPENSSH PRIVATE KEY"),
        pem(fields=["Proc-Type: 4,ENCRYPTED", generate("DEK-Info: AES-128-CBC,<h32>"), ""]),
        pem("PGP PRIVATE KEY BLOCK", ["Version: GnuPG v2", ""]),
        pem()[:5],
        ["Private-Lines: 12", *pem()[1:-2]],
    ],
    ids=["RSA", "OpenSSH", "encrypted", "PGP", "cut", "PuTTY"],
)
def test_a_private_key_is_redacted_behind_any_prefix(prefix, lines):
    text = "".join(f"{prefix}{line}\n" for line in lines) + "Then prose."
    assert secrets.redact(text) == f"{prefix}[redacted private key]\nThen prose."


@pytest.mark.parametrize("separator", [" ", "", r"\n", r"\\r\\n", '\\n" +\n    "', "<br>", "%0A", "', '"])
def test_a_private_key_is_redacted_with_any_line_separator(separator):
    assert secrets.redact(f"a {separator.join(pem())} b") == "a [redacted private key] b"


@pytest.mark.parametrize("label", ["PRIVATE KEY", "RSA PRIVATE KEY", "EC PRIVATE KEY", "OPENSSH PRIVATE KEY"])
def test_a_private_key_in_base64_is_redacted(label):
    encoded = base64.b64encode("\n".join(pem(label)).encode()).decode()
    assert secrets.redact(f"tls.key: {encoded}") == "tls.key: [redacted private key]"


@pytest.mark.parametrize(
    ("place", "template"),
    [
        *[
            ("postgres://app:VALUE@db.internal/shop", template)
            for template in ["<a9>", "a<a4>/<a9>", "/<b20>", "<a4>@<a4>", "a<a4>:<a4>", "%40<a8>", "$3<a8>", "<a1500>"]
        ],
        ("mysql://app:VALUE@db", "abc(<a8>"),
        ("redis://:VALUE@cache:6379", "<a12>"),
        ("smtp://me@corp.com:VALUE@mail.corp.com", "<a12>"),
        ("https://ci:VALUE@git.corp/a.git@v1", "<a12>"),
        ("mysql://app:VALUE@${HOST}/shop", "<a12>"),
        (r"https:\/\/ci:VALUE@git.corp\/a", "<a12>"),
        ("next=https%3A%2F%2Fci%3AVALUE%40git.corp", "<a12>"),
        ("jdbc:postgresql://db/shop?user=app&password=VALUE&ssl=true", "<a12>"),
        ("jdbc:mysql://db/shop?user=app&amp;password=VALUE", "<a12>"),
        ("jdbc:mysql://db/shop?trustStorePassword=VALUE", "<a12>"),
        ("jdbc:sqlserver://db:1433;user=app@corp;password=VALUE;encrypt=true", "<a6>&<a6>"),
        ("jdbc:oracle:thin:app/VALUE@db:1521:shop", "<a12>"),
        ("Server=db;Database=shop;User Id=sa;Password=VALUE;", "<a12>!"),
        ('"Data Source=db; User ID=sa; Password = VALUE"', "<a12>"),
        ("Password=VALUE;Data Source=db", "<a12>"),
        ("Server=db;Password='VALUE';", "<a5>; <a5>"),
        ("Driver={ODBC Driver 18};UID=sa;PWD=VALUE", "<a12>"),
        ("DSN=shop;PWD={VALUE};", "<a5>;<a5>"),
        ("host=db user=app password=VALUE dbname=shop", "<a12>"),
        ("app:VALUE@tcp(db:3306)/shop", "<a12>"),
        ("aws_secret_access_key = VALUE", "/<b39>"),
        ("AccountName=a;AccountKey=VALUE==;", "<b86>"),
        ("SharedAccessKeyName=a;SharedAccessKey=VALUE=", "<b43>"),
        ("TWILIO_AUTH_TOKEN=VALUE", "<h32>"),
        ('"CLOUDFLARE_API_TOKEN": "VALUE"', "<d1><u39>"),
        ("heroku_api_key: VALUE", UUID),
    ],
)
def test_a_value_is_known_by_its_place(place, template):
    value = generate(template)
    text = place.replace("VALUE", value)
    assert [text[secret.start : secret.end] for secret in secrets.find(text)] == [value]
    assert value not in secrets.redact(text)


@pytest.mark.parametrize(
    "template",
    [
        f"commit <h40>, id {UUID}, sha512-<b86>==, cache-key-<h32>",
        "docker://alpine:3.19@sha256:<h64>",
        "oci://registry.corp:5000/team/app:v1@sha256:<h64>",
        "docker-pullable://nginx:stable@sha256:<h64>",
        "AKIAIOSFODNN7EXAMPLE",
        "ghp_" + "x" * 36,
        "sk-ant-your-key-goes-here-and-is-quite-long",
        "glpat-" + "rotation-runbook-for-the-team",
        "The task-<a40> is done.",
        "data:image/png;base64,<b400>/cio<a32>+<b400>",
        *[
            f"https://oauth2:{placeholder}@host/a.git@v1"
            for placeholder in [
                "ACCESS_TOKEN",
                "S3_KEY",
                "personal-access-token",
                "accessToken",
                "password",
                "$TOKEN",
                "${DB_PASSWORD}",
                "$env:TOKEN",
                "%TOKEN%",
                "#{token}",
                "<pw>",
                "****",
                "",
            ]
        ],
        "https://h:8080/a@b",
        "http://localhost:3000?email=a@b.com",
        "http://localhost:3000，联系a@b.com",
        "http://localhost:$PORT/@me",
        "http://host:port/users/a@b.com",
        "http://[::1]:8080/@vite/client",
        "file://C:/Users/me/node_modules/@types",
        "git+ssh://git@github.com:org/repo.git@v1",
        "jdbc:mysql://db/shop?user=app&password=${DB_PASSWORD}",
        "jdbc:mysql://db/shop?password=&user=app",
        "Server=db;User Id=sa;Password=myPassword;",
        "DSN=shop;UID={user};PWD={password};",
        "DSN=shop;PWD={0}",
        '"Server=" + host + ";Password=" + password + ";Database=" + name',
        "connect(host=host, user=user, password=hashed)",
        "host = config.host; password = read_line();",
        "PWD=/home/me; make",
        "VERCEL_TOKEN=the_name_of_another_variable",
        "It starts with -----BEGIN PRIVATE KEY----- since <h40>; see src/main/java/com/corp/keys/PemLoader.",
        "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC...\n-----END PRIVATE KEY-----",
        "-----BEGIN PRIVATE KEY-----\n...\n-----BEGIN CERTIFICATE-----\n<b64>",
    ],
)
def test_hashes_placeholders_and_lookalikes_are_stored(vault, template):
    text = generate(template)
    assert vault.put("a", text).content == text


def test_a_secret_that_two_rules_know_is_reported_once():
    assert secrets.located(f"https://ci:{TOKEN}@host") == [(1, "GitHub token")]


def test_only_the_same_secret_counts_as_known():
    password = generate("<a12>")
    text = f"{TOKEN}\ndb://app:{password}@host"
    assert secrets.located(text, known=f"{TOKEN} {password}") == [(2, "password in a URL")]


def strings(value):
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return [text for item in value for text in strings(item)]
    return [value] if isinstance(value, str) else []


@needs_data
def test_no_false_alarm_on_the_sample_files():
    paths = [path for path in DATA.rglob("*") if path.is_file()]
    assert len(paths) > 80
    assert [path for path in paths if secrets.find(path.read_text(encoding="utf-8"))] == []


@needs_data
def test_no_false_alarm_on_the_strings_in_the_sample_data():
    texts = {text for path in DATA.rglob("*.json") for text in strings(json.loads(path.read_bytes()))}
    assert texts
    assert [text for text in texts if secrets.find(text)] == []


def test_every_way_of_writing_is_guarded(vault):
    revisions = {key: vault.put(key, "x", status="draft").revision for key in "ab"}
    before = tree(vault.root)
    for attempt in (
        lambda: vault.put("c", {"token": TOKEN}),
        lambda: vault.put("c", "x", title=TOKEN),
        lambda: vault.put(TOKEN, "x"),
        lambda: vault.put("c", attachments=[{"data": TOKEN.encode(), "name": "env.txt"}]),
        lambda: vault.remember(TOKEN),
        lambda: vault.edit("a", append=TOKEN),
        lambda: vault.rewrite("a", note(TOKEN).encode()),
        lambda: vault.forget("a", TOKEN),
        lambda: vault.feedback("a", "wrong", note=TOKEN),
        lambda: vault.move("a", TOKEN),
        lambda: vault.merge("a", ["b"], TOKEN, revisions=revisions),
        lambda: vault.drafts.approve("a", TOKEN),
        lambda: vault.checkpoint.update(TOKEN),
        lambda: vault.handoff("x", decisions=[TOKEN]),
    ):
        with pytest.raises(okf.InvalidInput, match="GitHub token"):
            attempt()
    assert tree(vault.root) == before


def test_the_override_and_validate(cli):
    cli("put", "a,b", TOKEN, "--allow-secrets")
    cli("edit", "a,b", "--append", "An old secret does not block other edits.")
    assert cli("validate", "--format", "github", code=1).stdout == (
        "::error file=.memory/default/a%2Cb.md,line=8::.memory/default/a,b.md:8: a secret (GitHub token); "
        "revoke and remove it, or give the memory `x-okf-allow-secrets: true`\n"
    )
    cli("edit", "a,b", "--set", "x-okf-allow-secrets=true")
    cli("validate")


@pytest.mark.anyio
async def test_through_mcp(project):
    async with connect(project) as agent:
        assert TOKEN not in await agent.refused("memory_store", content=TOKEN)
        assert (await agent("memory_store", key="a", content=TOKEN, allow_secrets=True))["outcome"] == "created"


@pytest.mark.parametrize(
    "text",
    [
        "db://a:$3cr3tXq9@h",
        "db://a:%40Xq9@h",
        "db://a:p@Xq9@h",
        "DB_PASS=Xq9Xq9",
        "--password Xq9Xq9",
        'password: "a b Xq9Xq9"',
    ],
)
def test_redaction_takes_the_whole_value(text):
    assert "Xq9" not in secrets.redact(text)


@pytest.mark.parametrize(
    "template",
    [
        "**TWILIO_AUTH_TOKEN**: <h32>",
        "ENV TWILIO_AUTH_TOKEN <h32>",
        "- name: AWS_SECRET_ACCESS_KEY\n  value: <a40>",
        "export PGPASSWORD=<a19>7",
        "SECRET_KEY = '<a39>7'",
        "client_secret: <h32>",
        "Authorization: Bearer <a39>7",
        "curl -u admin:<a19>7 https://db.internal",
    ],
)
def test_a_random_value_is_known_by_its_name(template):
    assert len(secrets.find(generate(template))) == 1


@pytest.mark.parametrize(
    "text",
    [
        "mysql://root:root@127.0.0.1/test and postgresql://scott:tiger@localhost/test",
        "Server=db;User Id=sa;Password=from Key Vault;",
        "secret: prod/payments/stripe-key-2026, password: getPasswordFromVault2(), API_KEY=ProductionApiKeyV2",
    ],
)
def test_defaults_and_names_are_no_secrets(text):
    assert secrets.find(text) == []


@pytest.mark.parametrize(
    "template",
    ["<a20>", "<b20>", "Tr0ub4dor&3x", "hunter2", "Summer2026!", "p@ssw0rd", "qwzxkvbnmrtplsdfghjk", "48151623"],
)
@pytest.mark.parametrize(
    "place",
    [
        "The admin password is VALUE",
        "The admin password is VALUE.",
        "The password for the staging database is now `VALUE`, says Ana.",
        "Wi-Fi passphrase: VALUE",
        "**Password:** VALUE",
        "DB_PASSWORD=VALUE",
        'export MYSQL_PWD="VALUE"',
        '{"password": "VALUE"}',
        "password = 'VALUE'",
        "Run sshpass -p VALUE ssh deploy@host",
        "sshpass -p'VALUE' scp a b:",
        "mysql -u root -pVALUE shop",
        "`mysqldump -h db -pVALUE`",
        "redis-cli -h cache -a VALUE",
        "docker login -u ci -p VALUE registry.corp",
        "mongosh --password VALUE",
        "curl -u admin:VALUE https://db.internal",
        "CREATE USER app IDENTIFIED BY 'VALUE';",
    ],
)
def test_a_plain_password_is_found(place, template):
    value = generate(template)
    text = place.replace("VALUE", value)
    assert [text[secret.start : secret.end] for secret in secrets.find(text)] == [value]


@pytest.mark.parametrize("template", ["Xk2<a17>", "devXk2<a14>", "Tr0ub4dor&3x"])
@pytest.mark.parametrize(
    "place",
    [
        "The admin password was changed to VALUE",
        "Log in as admin with password VALUE",
        "Use VALUE as the password.",
        "The admin password's VALUE",
        "Staging login: admin / VALUE",
        "Das Passwort ist VALUE",
        "管理员密码是VALUE",
    ],
)
def test_a_strong_password_is_found_beside_the_word(place, template):
    assert secrets.removed(place.replace("VALUE", generate(template))) == place.replace("VALUE", "")


@pytest.mark.parametrize("text", ["DB_PASSWORD=swordfish", "mysql -pswordfish", "sshpass -p swordfish ssh db"])
def test_a_plain_word_is_a_password_where_nothing_else_can_stand(text):
    assert secrets.removed(text) == text.replace("swordfish", "")


@pytest.mark.parametrize(
    "text",
    [
        "The password is in the vault",
        "The password is stored in 1Password, and the passphrase is rotated monthly.",
        "The password is bcrypt-hashed. The old password was SHA256-hashed, and the password is base64-encoded.",
        "The password for staging is `DB_PASSWORD`, and the password of the proxy is ~/.config/proxy.",
        "Password: op://prod/db/password. Password: **required**. Password: 12-character minimum.",
        "password = os.environ['DB_PASSWORD']; password=args.password, password: Optional[str]",
        "DB_PASSWORD=$SECRET POSTGRES_PASSWORD=postgres DB_PASSWORD=<yours> PASSWORD_MIN_LENGTH=123456",
        "sshpass -p exposes it to ps, and redis-cli -a prints a warning. Use --password instead.",
        'mysql -u root -p shop, or mysql -p"$PASSWORD" -P3306, or docker login --password-stdin registry.corp',
        "docker run -p 3306:3306 mysql, then curl -u user:password host",
        r'{"note": "The password is rotated\nmonthly"}',
        "docker run -d --name mysql -p3306:3306 mysql:8, with SKIP_PASS=always and ENABLE_PASSWORD=disabled",
        "password: str|None. The field for the password is #login-pw2. The minimum password is 12chars.",
        "The first pass is O(n^2). The token is refreshed hourly.",
    ],
)
def test_what_is_said_about_a_password_is_stored(vault, text):
    assert vault.remember(text).content == text


def test_a_password_never_becomes_a_files_name(vault):
    text = "The admin password is Tr0ub4dor3x"
    with pytest.raises(okf.InvalidInput, match=r"a secret \(password\)"):
        vault.remember(text)
    assert tree(vault.root) == {}
    assert vault.allowing_secrets().remember(text).key.startswith("admin-password-")
    assert "tr0ub" not in str(list(tree(vault.root)))
