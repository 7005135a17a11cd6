"""An identity provider on loopback. Whoever logs in is `alice`."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt
from cryptography.hazmat.primitives.asymmetric import ec


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.audience = None
        self.is_down = False
        self.key_requests = 0
        self.generation = 0
        self.logins = []
        self.other_keys = []
        self.rotate()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def rotate(self):
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.generation += 1

    def claims(self, subject, role, **more):
        usual = {"iss": self.url, "aud": self.audience, "exp": time.time() + 600}
        return usual | {"sub": subject, "scope": f"openid okf:{role}"} | more

    def token(self, subject="alice", role="write", **more):
        return jwt.encode(self.claims(subject, role, **more), self.key, "ES256", {"kid": str(self.generation)})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        provider = self.server
        address = urlsplit(self.path)
        if provider.is_down:
            self.send_error(503)
        elif self.headers["User-Agent"].startswith("Python-urllib"):  # as hosts behind Cloudflare do
            self.send_error(403)
        elif address.path == "/.well-known/oauth-authorization-server":
            routes = {
                f"{name}_endpoint": f"{provider.url}/{name}" for name in ("authorization", "token", "registration")
            }
            self.reply(
                {"issuer": provider.url, "jwks_uri": f"{provider.url}/keys", "response_types_supported": ["code"]}
                | {"code_challenge_methods_supported": ["S256"], **routes}
            )
        elif address.path == "/keys":
            provider.key_requests += 1
            key = jwt.algorithms.ECAlgorithm.to_jwk(provider.key.public_key(), as_dict=True)
            self.reply({"keys": [*provider.other_keys, key | {"kid": str(provider.generation)}]})
        elif address.path == "/authorization":
            login = dict(parse_qsl(address.query))
            provider.logins.append(login)
            self.send_response(302)
            self.send_header("Location", f"{login['redirect_uri']}?{urlencode({'code': 'c', 'state': login['state']})}")
            self.end_headers()
        else:
            self.send_error(404)

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.path == "/registration":
            self.reply(json.loads(body) | {"client_id": "test"}, 201)
        else:
            login = self.server.logins[-1]
            token = self.server.token(scope=login["scope"], aud=login["resource"])
            self.reply({"access_token": token, "token_type": "Bearer"})

    def reply(self, value, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *arguments):
        pass
