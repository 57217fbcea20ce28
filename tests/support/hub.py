"""A model hub on loopback, with the real one's addresses, headers, redirects and ranges, and a proxy in front of it."""

import hashlib
import os
import re
import select
import socket
import socketserver
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ADDRESS = re.compile(r"(?P<step>/cdn|/cache)?/(?P<repository>[^/]+/[^/]+)/resolve/(?P<revision>[^/]+)/(?P<name>.+)")
COMMIT = {"X-Repo-Commit": "0" * 40}
HANG_UP = "hang up"


class QuietServer(ThreadingHTTPServer):
    def handle_error(self, *_):
        """A client that hangs up is part of the tests."""


def start(server):
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()


def stop(server):
    server.shutdown()
    server.server_close()


class Hub:
    """Small files come after a redirect within the hub. Large ones come from a second port, as from a CDN."""

    def __init__(self, tls=None):
        self.files = {}  # by (repository, revision, name)
        self.requests = []  # (method, path, headers)
        self.refusal = None  # a status for everything
        # Gets each request's method and path. It returns None, HANG_UP, or (status, headers, body) to send instead.
        self.interfere = lambda method, path: None
        self.cut_after = None  # bytes of a large file that each connection gives
        self.stall = None  # an Event that a cut connection waits for
        self.honours_ranges = True
        self.gives_hashes = True
        self.tls = tls  # a server's SSLContext; a cut connection then ends in a broken TLS record
        self._servers = [QuietServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        self.ports = [server.server_port for server in self._servers]
        scheme = "https" if tls else "http"
        self.url, self.cdn_url = (f"{scheme}://127.0.0.1:{port}" for port in self.ports)

    def __enter__(self):
        for server in self._servers:
            server.hub = self
            if self.tls:
                server.socket = self.tls.wrap_socket(server.socket, server_side=True)
            start(server)
        return self

    def __exit__(self, *_):
        for server in self._servers:
            stop(server)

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
        interference = hub.interfere(self.command, self.path)
        address = ADDRESS.fullmatch(self.path)
        data = address and hub.files.get(address.group("repository", "revision", "name"))
        if interference == HANG_UP:
            return
        if interference:
            self.answer(*interference)
        elif hub.refusal or data is None:
            self.answer(hub.refusal or 404, {"X-Error-Code": "GatedRepo" if hub.refusal == 403 else "EntryNotFound"})
        elif address["step"] == "/cdn":
            self.send_large(hub, data)
        elif self.path.endswith(".json"):
            self.send_small(hub, data, is_redirected=bool(address["step"]))
        else:
            etag = hashlib.sha256(data).hexdigest() if hub.gives_hashes else "opaque"
            linked = {"X-Linked-Etag": f'"{etag}"', "X-Linked-Size": len(data)}
            self.answer(302, {"Location": f"{hub.cdn_url}/cdn{self.path}", **COMMIT, **linked})

    do_HEAD = do_GET

    def send_small(self, hub, data, is_redirected):
        etag = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest() if hub.gives_hashes else "opaque"
        if is_redirected:
            self.answer(200, {"ETag": f'W/"{etag}"', **COMMIT}, data)
        else:
            self.answer(307, {"Location": f"/cache{self.path}", **COMMIT}, b"Redirecting")

    def send_large(self, hub, data):
        stall = hub.stall
        asked = re.fullmatch(r"bytes=(\d+)-", self.headers.get("Range", ""))
        if asked and hub.honours_ranges:
            offset = int(asked[1])
            content_range = f"bytes {offset}-{len(data) - 1}/{len(data)}"
            self.answer(206, {"Content-Range": content_range}, data[offset:], hub.cut_after)
        else:
            self.answer(200, {}, data, hub.cut_after)
        if hub.tls and hub.cut_after:
            with socket.socket(fileno=socket.dup(self.connection.fileno())) as unencrypted:
                unencrypted.sendall(b"\x17\x03\x03\x00\x40" + os.urandom(64))
        if stall:
            stall.wait(30)

    def answer(self, status, headers, body=b"", cut_after=None):
        """A header whose value is None is left out."""
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut_after])


class Proxy:
    """Tunnels by HTTP CONNECT or SOCKS5, to the ports of one hub alone."""

    def __init__(self, hub):
        self.hub = hub
        self.tunnels = []  # the port of each
        self._server = QuietServer(("127.0.0.1", 0), Tunnel)
        self._server.proxy = self
        self.address = f"127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        start(self._server)
        return self

    def __exit__(self, *_):
        stop(self._server)


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        is_socks = self.rfile.peek(1).startswith(b"\x05")
        port = self.greet_socks() if is_socks else self.greet_http()
        assert port in self.server.proxy.hub.ports
        self.server.proxy.tunnels.append(port)
        with socket.create_connection(("127.0.0.1", port)) as upstream, suppress(OSError):
            other_end = {self.connection: upstream, upstream: self.connection}
            while True:
                source = select.select(list(other_end), [], [])[0][0]
                data = source.recv(1 << 16)
                if not data:
                    return
                other_end[source].sendall(data)

    def greet_socks(self):
        method_count = self.rfile.read(2)[1]
        self.rfile.read(method_count)
        self.wfile.write(b"\x05\x00")
        connect_to_ipv4 = self.rfile.read(10)
        self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
        return int.from_bytes(connect_to_ipv4[-2:], "big")

    def greet_http(self):
        target = self.rfile.readline().split()[1]
        while self.rfile.readline().strip():
            pass
        self.wfile.write(b"HTTP/1.1 200 Connected\r\n\r\n")
        return int(target.rpartition(b":")[2])
