"""Sends one HTTP request through huggingface_hub's session, so that its proxies, certificates and offline mode apply.

The session comes from requests before huggingface_hub 1.0, from httpx in 1.x and from httpx2 in 2.x. This module
hides the differences.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any

CONNECT_TIMEOUT_SECONDS = 10
MIN_READ_TIMEOUT_SECONDS = 30
BLOCK_BYTES = 1 << 16
MAX_REASON_CHARS = 300


class HubFailure(Exception):
    """A failure that another try would meet again. Its text is a cause and a remedy, without a final full stop."""


class Outage(HubFailure):
    """A failure that may pass."""

    def __init__(self, text: str, retry_after_seconds: float = 0.0) -> None:
        super().__init__(text)
        self.retry_after_seconds = retry_after_seconds


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]  # their names match in any case
    blocks: Iterator[bytes]  # the body, as it arrives


@contextmanager
def request(method: str, url: str, headers: Mapping[str, str]) -> Iterator[Response]:
    """Send the request, and follow no redirect. The body can be read inside the block."""
    from huggingface_hub import constants, get_session

    timeout = (CONNECT_TIMEOUT_SECONDS, max(MIN_READ_TIMEOUT_SECONDS, constants.HF_HUB_DOWNLOAD_TIMEOUT))
    with _network_errors(url):
        session: Any = get_session()
        if hasattr(session, "build_request"):  # httpx and httpx2
            prepared = session.build_request(method, url, headers=headers, timeout=timeout)
            response = session.send(prepared, stream=True, follow_redirects=False)
            blocks = response.iter_bytes()
        else:
            response = session.request(
                method, url, headers=headers, timeout=timeout, stream=True, allow_redirects=False
            )
            blocks = response.iter_content(BLOCK_BYTES)
    with closing(response):
        yield Response(response.status_code, response.headers, _guarded(blocks, url))


def origin(url: str) -> str:
    """Return the scheme, host and port of `url`, without any user name or password."""
    scheme, _, rest = url.partition("://")
    authority = re.split(r"[/?#\\]", rest)[0]
    return f"{scheme}://{authority.rpartition('@')[2]}".lower()


def _guarded(blocks: Iterator[bytes], url: str) -> Iterator[bytes]:
    with _network_errors(url):
        yield from blocks


@contextmanager
def _network_errors(url: str) -> Iterator[None]:
    """Turn the errors of the HTTP, SSL and SOCKS libraries, which have no common base class, into ours."""
    from huggingface_hub.errors import OfflineModeIsEnabled

    try:
        yield
    except OfflineModeIsEnabled:
        raise HubFailure("offline mode is on. Unset HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE to download") from None
    except Exception as error:
        raise Outage(
            f"{origin(url)} cannot be reached ({_reason(error)}). Check the connection and any proxy, or name a "
            "mirror in HF_ENDPOINT"
        ) from None


def _reason(error: Exception) -> str:
    """Return the error as one short line, without a proxy's password or the signature of an address."""
    text = " ".join(str(error).split())
    text = re.sub(r"\?\S+|(?<=://)[^/\s]+@", "", text)
    return text[:MAX_REASON_CHARS] or type(error).__name__
