"""Who may use the server: whoever has the key, or without one, the programs on this machine."""

import hmac
import ipaddress
import os
import re
import socket
from urllib.parse import urlsplit

from aiohttp import web

from ..core.errors import InputError
from ..models.remote.servers import KEY_VARIABLE
from .errors import ApiError

LOCAL_NAMES = ("localhost", "host.docker.internal")  # Docker Desktop leads the second to its host's loopback


def read_key() -> str:
    """The API key, or "" if none is set."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if re.search("[^!-~]", key):
        raise InputError(f"{KEY_VARIABLE} has a space or a character that a key cannot have. Set it again.")
    return key


def listen(host: str, port: int, key: str) -> socket.socket:
    """Opens the server's socket. Any address but loopback needs a key."""
    if not 0 <= port <= 65535:
        raise InputError(f"--port is {port}. Set it between 0 and 65535.")
    address = _address("127.0.0.1" if host == "localhost" else host)
    if address is None:
        raise InputError(f"--host is {host!r}. Give an IP address, such as 127.0.0.1, or 0.0.0.0 for every network.")
    if not address.is_loopback and not key:
        raise InputError(
            f"Other machines could reach {host}, so the server needs an API key. Put a long secret in the environment "
            f"variable {KEY_VARIABLE}, or leave out --host."
        )
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    try:
        return socket.create_server((str(address), port), family=family)
    except OSError as error:
        raise InputError(f"The server cannot listen: {error.strerror}. Choose another --port or --host.") from None


def require_access(request: web.Request, key: str) -> None:
    if key:
        _require_key(request, key)
    else:
        _require_local_program(request)


def _require_key(request: web.Request, key: str) -> None:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    matches = hmac.compare_digest(given.strip().encode(errors="replace"), key.encode())
    if scheme.lower() != "bearer" or not matches:
        message = "The API key is missing or wrong. Send the server's key as `Authorization: Bearer KEY`."
        raise ApiError(401, message, code="invalid_api_key")


def _require_local_program(request: web.Request) -> None:
    """Any web page can make its visitor's browser call loopback. `Origin` or `Host` then names that page's site."""
    urls = [f"http://{request.headers.get('Host', 'localhost')}"]
    origin = request.headers.get("Origin", "")
    if origin.startswith(("http:", "https:", "null")):  # the others are browser extensions and installed programs
        urls.append(origin)
    if not all(map(_is_local, urls)):
        message = f"Without a key the server answers only programs on its own machine. Start it with {KEY_VARIABLE}."
        raise ApiError(403, message)


def _is_local(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
    except ValueError:
        return False
    address = _address(host)
    return address.is_loopback if address else host in LOCAL_NAMES


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
