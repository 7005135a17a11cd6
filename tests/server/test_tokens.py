"""Which signatures and claims are accepted, with keys from a provider on loopback."""

import base64
import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed448, ed25519, rsa
from jwt.algorithms import ECAlgorithm, OKPAlgorithm, RSAAlgorithm

from okf.server import tokens
from tests.provider import Provider

AUDIENCE = "https://okf.example/mcp"
SECRET = b"s" * 32
KEYS = {
    "rsa": rsa.generate_private_key(65_537, 2_048),
    "short": rsa.generate_private_key(65_537, 1_024),
    "ed25519": ed25519.Ed25519PrivateKey.generate(),
    "ed448": ed448.Ed448PrivateKey.generate(),
    "unnamed": ec.generate_private_key(ec.SECP384R1()),
    "encryption": ec.generate_private_key(ec.SECP256R1()),
    "foreign": ed25519.Ed25519PrivateKey.generate(),
    "secret": SECRET,
    "none": None,
}


@pytest.fixture
def provider():
    def published(name, kind, **fields):
        return kind.to_jwk(KEYS[name].public_key(), as_dict=True) | fields

    with Provider() as running:
        running.audience = AUDIENCE
        running.other_keys = [
            {"kty": "RSA", "kid": "broken"},
            {"kty": "oct", "kid": "secret", "k": base64.urlsafe_b64encode(SECRET).decode()},
            published("short", RSAAlgorithm, kid="short"),
            published("rsa", RSAAlgorithm, kid="rsa"),
            published("ed25519", OKPAlgorithm, kid="ed25519", alg="Ed25519"),
            published("ed448", OKPAlgorithm, kid="ed448", alg="EdDSA"),
            published("unnamed", ECAlgorithm),
            published("encryption", ECAlgorithm, kid="encryption", use="enc"),
        ]
        yield running
        running.shutdown()


def sign(provider, key, algorithm, key_id=None, **changes):
    claims = {name: value for name, value in provider.claims("ana", "read", **changes).items() if value is not None}
    return jwt.api_jws.encode(json.dumps(claims).encode(), KEYS[key], algorithm, {"kid": key_id} if key_id else None)


def accepts(issuer, token):
    try:
        return issuer.verified_claims(token, [AUDIENCE])["sub"] == "ana"
    except jwt.PyJWTError:
        return False


def test_claims_are_checked_for_every_kind_of_key_with_or_without_its_id(provider):
    issuer = tokens.Issuer(provider.url)
    wrong_claims = [{"iss": "https://other.example"}, {"aud": "other"}, {"exp": time.time() - 60}]
    wrong_claims += [{"nbf": time.time() + 600}, {"iss": None}, {"aud": None}, {"exp": None}]
    for signing in [
        ("rsa", "RS256", "rsa"),
        ("rsa", "PS256"),
        ("ed25519", "Ed25519", "ed25519"),
        ("ed25519", "Ed25519"),
        ("ed25519", "EdDSA", "ed25519"),
        ("ed448", "EdDSA"),
        ("unnamed", "ES384"),
    ]:
        assert accepts(issuer, sign(provider, *signing)), signing
        for changes in wrong_claims:
            assert not accepts(issuer, sign(provider, *signing, **changes)), (signing, changes)
    assert provider.key_requests == 1


@pytest.mark.filterwarnings("ignore::jwt.warnings.InsecureKeyLengthWarning")
def test_other_signatures_are_refused_with_or_without_an_id(provider):
    issuer = tokens.Issuer(provider.url)
    for key, algorithm, key_id in [
        ("foreign", "Ed25519", "ed25519"),
        ("ed448", "Ed25519", "ed448"),
        ("short", "RS256", "short"),
        ("encryption", "ES256", "encryption"),
        ("secret", "HS256", "secret"),
        ("none", "none", "rsa"),
    ]:
        assert not accepts(issuer, sign(provider, key, algorithm, key_id)), key
        assert not accepts(issuer, sign(provider, key, algorithm)), key
    assert not accepts(issuer, sign(provider, "rsa", "RS256", "ed25519"))


def test_keys_are_fetched_again_after_a_pause_and_expire(provider, monkeypatch):
    issuer = tokens.Issuer(provider.url)
    old, new = sign(provider, "rsa", "RS256"), sign(provider, "foreign", "EdDSA")
    monkeypatch.setattr(time, "monotonic", lambda: 0)
    assert accepts(issuer, old)
    provider.other_keys = [OKPAlgorithm.to_jwk(KEYS["foreign"].public_key(), as_dict=True)]
    assert (accepts(issuer, new), provider.key_requests) == (False, 1)
    monkeypatch.setattr(time, "monotonic", lambda: 10)
    assert (accepts(issuer, new), accepts(issuer, old)) == (True, False)
    provider.is_down = True
    monkeypatch.setattr(time, "monotonic", lambda: 20)
    assert (accepts(issuer, old), accepts(issuer, new)) == (False, True)
    monkeypatch.setattr(time, "monotonic", lambda: 400)
    assert not accepts(issuer, new)
