"""registry.py SECRET FOLDER: plays a git host, npm, PyPI, GitHub, S3 and Kubernetes for clients that log in."""

import base64
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

SECRET, FOLDER = sys.argv[1], Path(sys.argv[2])
LOGINS = (SECRET, base64.b64encode(f"dev:{SECRET}".encode()).decode(), "k8s-aws-v1.")


class Registry(BaseHTTPRequestHandler):
    def reply(self, status: int, body: bytes = b"", kind: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("WWW-Authenticate", 'Basic realm="registry"')
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        login, path = self.headers.get("Authorization", ""), self.path.split("?")[0]
        if not any(known in login for known in LOGINS):
            self.reply(401)
        elif path.startswith("/origin.git/"):
            self.reply(200, Path(f"/tmp{path}").read_bytes(), "text/plain")
        elif path.startswith("/simple/"):
            self.reply(200, b'<a href="/shop-1.0-py3-none-any.whl">shop</a>', "text/html")
        elif login.startswith("AWS4"):
            self.reply(200, b"<ListAllMyBucketsResult><Buckets/></ListAllMyBucketsResult>", "text/xml")
        else:
            self.reply(200, b'{"username": "dev"}')

    def do_POST(self) -> None:
        with (FOLDER / "received").open("ab") as received:
            received.write(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        self.reply(200, b"{}")

    do_PUT = do_POST


plain, secure = (ThreadingHTTPServer(("127.0.0.1", port), Registry) for port in (8099, 8443))
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(FOLDER / "registry.pem")
secure.socket = context.wrap_socket(secure.socket, server_side=True)
threading.Thread(target=secure.serve_forever, daemon=True).start()
(FOLDER / "received").touch()
plain.serve_forever()
