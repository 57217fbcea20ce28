"""A model hub on loopback, with the real one's addresses, headers, redirects and ranges."""

import hashlib
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Hub:
    """Large files come from a second port, as they come from a CDN."""

    def __init__(self):
        self.files = {}  # by (repository, revision, name)
        self.requests = []  # (method, path, headers)
        self.refusal = None  # a status for everything
        self.cut_after = None  # bytes of a large file that each connection gives
        self.connections_left = None  # large transfers until the CDN gives nothing
        self.stall = None  # an Event that a cut connection waits for
        self.honours_ranges = True
        self.corrupts = False
        self._servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        self.url, self.cdn_url = (f"http://127.0.0.1:{server.server_port}" for server in self._servers)

    def __enter__(self):
        for server in self._servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def publish(self, repository, folder):
        for path in folder.rglob("*"):
            if path.is_file():
                self.files[repository.id, repository.revision, path.relative_to(folder).as_posix()] = path.read_bytes()

    def fetched(self):
        return {path.rpartition("/")[2] for method, path, _ in self.requests if method == "GET"}


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        hub = self.server.hub
        hub.requests.append((self.command, self.path, dict(self.headers)))
        address = re.fullmatch(r"(/cdn)?/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", self.path)
        data = address and hub.files.get(address.groups()[1:])
        if hub.refusal or data is None:
            return self.answer(
                hub.refusal or 404, {"X-Error-Code": "GatedRepo" if hub.refusal == 403 else "EntryNotFound"}
            )
        if address[1]:
            return self.send_large(hub, data)
        if self.path.endswith(".json"):
            return self.answer(200, {"ETag": f'"{hashlib.sha1(data).hexdigest()}"'}, data)
        linked = {"X-Linked-Etag": f'"{hashlib.sha256(data).hexdigest()}"', "X-Linked-Size": len(data)}
        return self.answer(302, {"Location": f"{hub.cdn_url}/cdn{self.path}", **linked})

    do_HEAD = do_GET

    def send_large(self, hub, data):
        if self.command == "GET" and hub.connections_left is not None:
            if not hub.connections_left:
                return self.answer(503, {})
            hub.connections_left -= 1
        asked = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", "")) if hub.honours_ranges else None
        body = data[int(asked[1]) if asked else 0 :]
        self.answer(206 if asked else 200, {}, body[::-1] if hub.corrupts else body, hub.cut_after)
        return hub.stall and hub.stall.wait(30)

    def answer(self, status, headers, body=b"", cut_after=None):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut_after])
