"""Parses the servers' addresses as users type them, and decides which servers are sent the API key."""

import os
import re
from dataclasses import dataclass
from urllib.parse import SplitResult, urlsplit

from ...core.errors import InputError
from ...core.messages import Message

KEY_VARIABLE = "MOSSTTS_API_KEY"
KEY_HOSTS_VARIABLE = "MOSSTTS_API_KEY_HOSTS"
DEFAULT_PORTS = {"http": 80, "https": 443}
ROUTE_ENDINGS = ("/v1/audio/speech", "/v1")  # people paste these with the address
EXAMPLE = "Write it as in http://127.0.0.1:8000, with commas between several."


@dataclass(eq=False)
class Server:
    """A server's address, and how it has been doing."""

    url: str
    open_requests: int = 0
    failures_in_a_row: int = 0
    rests_until: float = 0.0  # by time.monotonic; it gets no request before then
    serves: str | None = None  # what it said that it serves. None: it has not been heard since it last failed

    @property
    def is_trusted(self) -> bool:
        """Whether the user's environment names this server. Workflows get shared, so their address never decides.

        An entry is a host. If it also has a scheme or a port, those must match too.
        """
        parts = urlsplit(self.url)
        host = str(parts.hostname)
        if ":" in host:  # an IPv6 address
            host = f"[{host}]"
        port = parts.port or DEFAULT_PORTS[parts.scheme]
        spellings = {host, f"{host}:{port}", f"{parts.scheme}://{host}", f"{parts.scheme}://{host}:{port}"}
        entries = _split_list(os.environ.get(KEY_HOSTS_VARIABLE, "").lower())
        return any(entry.rstrip("/") in spellings for entry in entries)

    @property
    def headers(self) -> dict[str, str]:
        if _key() and self.is_trusted:
            return {"Authorization": f"Bearer {_key()}"}
        return {}


def parse_servers(typed: str) -> list[Server]:
    """Return each server that `typed` lists, once."""
    urls = [_base_url(url.strip("\"'")) for url in _split_list(typed)]
    if not urls:
        raise InputError(Message("{url} is empty. Name your own server. {example}", example=EXAMPLE))
    if re.search("[^!-~]", _key()):
        raise InputError(f"{KEY_VARIABLE} has a space or a character that a key cannot have. Set it again.")
    return [Server(url) for url in dict.fromkeys(urls)]


def without_key(text: str) -> str:
    """Hide the key in a server's own text, which may quote it."""
    if not _key():
        return text
    return text.replace(_key(), "[the key]")


def _split_list(text: str) -> list[str]:
    return re.findall(r"[^,;\s]+", text)


def _base_url(typed: str) -> str:
    """Return the address to which the API's routes are appended."""
    if re.search("[@?#]", typed):
        # The message does not quote the address, because it may hold a secret.
        raise InputError(
            Message(
                "{url} has a user name, a password or a query. Remove it, and put a key in {key}.", key=KEY_VARIABLE
            )
        )
    parts = _web_address(typed)
    if parts is None:
        raise InputError(Message("{url}: {typed!r} is not a web address. {example}", typed=typed, example=EXAMPLE))
    path = parts.path.rstrip("/")
    for ending in ROUTE_ENDINGS:
        if path.endswith(ending):
            path = path.removesuffix(ending)
            break
    return f"{parts.scheme}://{parts.netloc.lower()}{path}"


def _web_address(typed: str) -> SplitResult | None:
    """Split an HTTP address, whose scheme may be left out. Return None for anything else."""
    if "\\" in typed:  # parsers disagree on where the host ends in such an address
        return None
    if not typed.isprintable():
        return None
    if "://" not in typed:
        typed = f"http://{typed}"
    try:
        parts = urlsplit(typed)
        port = parts.port
    except ValueError:
        return None
    if parts.scheme not in DEFAULT_PORTS or not parts.hostname or port == 0:
        return None
    return parts


def _key() -> str:
    return os.environ.get(KEY_VARIABLE, "").strip()
