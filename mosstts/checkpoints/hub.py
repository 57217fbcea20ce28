"""Asks the Hugging Face hub for a file's size, hash and bytes, and tells its answers from those of a proxy."""

import os
import re
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import urljoin

from ..core.retry_after import retry_after_seconds
from . import session
from .repository import Repository
from .session import HubFailure, Outage, Response, origin

DEFAULT_ENDPOINT = "https://huggingface.co"
MAX_REDIRECTS = 10
REDIRECT_STATUSES = (301, 302, 303, 307, 308)
SIGN_IN_STATUS = 511  # a captive portal's


class NotFound(HubFailure):
    """The hub has no such repository, revision or file."""


@dataclass(frozen=True)
class RemoteFile:
    name: str  # its path in the repository
    size: int
    etag: str  # the SHA-256 of a large file, or the Git hash of a small one


def endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or DEFAULT_ENDPOINT).rstrip("/")


class HubClient:
    """Makes single tries. `on_answer` is called whenever an answer shows that the hub can be reached."""

    def __init__(self, repository: Repository, on_answer: Callable[[], None]) -> None:
        self._repository = repository
        self._on_answer = on_answer
        self._endpoint = endpoint()

    def describe(self, name: str) -> RemoteFile:
        """Ask for a file's size and hash.

        The library's `get_hf_file_metadata` is not used, because some of its versions sleep and retry by themselves.
        """
        commit = ""
        etag = ""
        size = ""
        with closing(self._responses("HEAD", name, {})) as responses:
            for response in responses:
                headers = response.headers
                commit = commit or headers.get("X-Repo-Commit", "")
                etag = etag or headers.get("X-Linked-Etag", "")
                # The redirect to a large file describes it. A small file describes itself, after any redirects.
                size = headers.get("X-Linked-Size", "")
                if size:
                    break
        etag = etag or headers.get("ETag", "")
        size = size or headers.get("Content-Length", "")
        # The library refuses an answer without the commit too, so every mirror sends it.
        if not commit or not re.fullmatch("[0-9]{1,15}", size):
            raise self._not_the_hub()
        self._on_answer()
        return RemoteFile(name, int(size), etag.removeprefix("W/").strip('"').lower())

    def read(self, file: RemoteFile, offset: int) -> Generator[bytes, None, None]:
        """Yield the file's bytes from `offset` on. Each try starts at the hub, because a CDN's addresses expire."""
        headers = {"Range": f"bytes={offset}-"} if offset else {}
        with closing(self._responses("GET", file.name, headers)) as responses:
            for response in responses:
                if response.status not in REDIRECT_STATUSES:
                    yield from self._body(response, file, offset)

    def _body(self, response: Response, file: RemoteFile, offset: int) -> Iterator[bytes]:
        if response.status == 206:
            if not response.headers.get("Content-Range", "").startswith(f"bytes {offset}-"):
                raise self._not_the_hub()
            return response.blocks
        if not _may_be_whole_file(response.headers, file):
            raise self._not_the_hub()
        # The server ignored the range. What is on disk stays, in case this answer is a proxy's page after all.
        return _skip(response.blocks, offset)

    def _responses(self, method: str, name: str, headers: Mapping[str, str]) -> Generator[Response, None, None]:
        """Yield each redirect on the way to a file, and then the final response. A refusal raises."""
        from huggingface_hub import hf_hub_url

        url = hf_hub_url(self._repository.id, name, revision=self._repository.revision, endpoint=self._endpoint)
        for _ in range(MAX_REDIRECTS):
            with session.request(method, url, {**self._headers_for(url), **headers}) as response:
                self._check_status(response, url)
                yield response
            if response.status not in REDIRECT_STATUSES:
                return
            try:
                url = urljoin(url, response.headers.get("Location", ""))
            except ValueError:
                break
        raise self._not_the_hub()

    def _headers_for(self, url: str) -> dict[str, str]:
        from huggingface_hub.utils import get_token_to_send

        # Compression would change the sizes and offsets that we count in.
        headers = {"User-Agent": "mosstts", "Accept-Encoding": "identity"}
        if origin(url) != origin(self._endpoint):
            return headers  # the token is for the hub alone
        token = get_token_to_send(None)
        if token:
            headers["Authorization"] = f"Bearer {token}"
        return headers

    def _check_status(self, response: Response, url: str) -> None:
        status = response.status
        if status < 400:
            return
        if status == SIGN_IN_STATUS:
            raise self._not_the_hub()
        self._on_answer()
        server = "the hub" if origin(url) == origin(self._endpoint) else origin(url)
        if status in (408, 429) or status >= 500:
            wait_seconds = retry_after_seconds(response.headers.get("Retry-After", ""))
            raise Outage(f"{server} answered HTTP {status}. Run again later", wait_seconds)
        if status == 404:
            raise NotFound(f"{server} does not have it (HTTP 404). Check the name and HF_ENDPOINT")
        raise HubFailure(
            f"{server} refused it (HTTP {status}). Check the name, any proxy, and that HF_TOKEN is valid or not set"
        )

    def _not_the_hub(self) -> Outage:
        return Outage(
            f"{origin(self._endpoint)} does not answer like a Hugging Face hub. Sign in to the network if it has a "
            "login page, and check HF_ENDPOINT and any proxy"
        )


def _may_be_whole_file(headers: Mapping[str, str], file: RemoteFile) -> bool:
    """Whether a response could hold the file, judged before any of it is written."""
    if "Content-Length" in headers and "Content-Encoding" not in headers:
        return headers["Content-Length"] == str(file.size)
    return not headers.get("Content-Type", "").startswith("text/html")


def _skip(blocks: Iterator[bytes], count: int) -> Iterator[bytes]:
    """Yield what follows the first `count` bytes."""
    for block in blocks:
        if len(block) > count:
            yield block[count:]
        count = max(0, count - len(block))
