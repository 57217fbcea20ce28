"""Servers' addresses as users type them, and who may be shown the key."""

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from ...core.errors import InputError

KEY, KEY_HOSTS = "MOSSTTS_API_KEY", "MOSSTTS_API_KEY_HOSTS"
EXAMPLE = "Write it as in http://127.0.0.1:8000, with commas between several."


@dataclass(eq=False)
class Server:
    url: str
    busy: int = 0
    failures: int = 0  # in a row
    rests_until: float = 0.0

    @property
    def is_trusted(self) -> bool:
        """Workflows get shared, so the URL in one never decides this. A scheme or a port in an entry must match too."""
        parts = urlsplit(self.url)
        host = f"[{parts.hostname}]" if ":" in str(parts.hostname) else str(parts.hostname)
        places = (host, f"{host}:{parts.port or (443 if parts.scheme == 'https' else 80)}")
        named = {entry.rstrip("/") for entry in re.split(r"[,;\s]+", os.environ.get(KEY_HOSTS, "").lower())}
        return any({place, f"{parts.scheme}://{place}"} & named for place in places)

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {_key()}"} if _key() and self.is_trusted else {}


def parse_servers(typed: str) -> list[Server]:
    urls = [url.strip("\"'") for url in re.split(r"[,;\s]+", typed) if url]
    if not urls:
        raise InputError(f"url is empty. Name your own server. {EXAMPLE}")
    if re.search("[^!-~]", _key()):
        raise InputError(f"{KEY} has a space or a character that a key cannot have. Set it again.")
    return [Server(url) for url in dict.fromkeys(map(_base_url, urls))]


def without_key(text: str) -> str:
    """A server may quote the key in its message."""
    return text.replace(_key(), "[the key]") if _key() else text


def _base_url(url: str) -> str:
    if re.search("[@?#]", url):  # not quoted, because it may hold a secret
        raise InputError(f"url has a user name, a password or a query. Remove it, and put a key in {KEY}.")
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and "\\" not in url
    except ValueError:
        is_usable = False
    if not is_usable:
        raise InputError(f"url: {url!r} is not a web address. {EXAMPLE}")
    path = re.sub(r"(?:/v1(?:/audio/speech)?)?/*$", "", parts.path, count=1)
    return f"{parts.scheme}://{parts.netloc.lower()}{path}"


def _key() -> str:
    return os.environ.get(KEY, "").strip()
