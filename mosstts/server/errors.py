"""Refusals and failures, in the shape of OpenAI's errors."""

import logging
from typing import Any

from aiohttp import web

from ..core.errors import InputError, MossError, TooLargeError

# How messages spell the engine's inputs for a client.
FIELD_NAMES = {"text": "input", "ambient_sound": "input", "instruction": "instructions", "reference_audio": "voice"}
RETRY_AFTER_SECONDS = 1

log = logging.getLogger("mosstts.server")


class ApiError(Exception):
    def __init__(self, status: int, message: str, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.param = param
        self.code = code

    @classmethod
    def of(cls, error: Exception) -> "ApiError":
        """Any error as a client may see it. One that we did not expect goes to the log, with its traceback."""
        if isinstance(error, ApiError):
            return error
        if not isinstance(error, MossError):
            log.error("A request failed.", exc_info=error)
            return cls(500, "The server failed. Its log has the cause.")
        message = error.message.spelled(FIELD_NAMES)
        if isinstance(error, InputError) and not isinstance(error, TooLargeError):
            return cls(400, message, FIELD_NAMES.get(error.field or "", error.field))
        log.error("A request failed: %s", message)
        return cls(500, message)

    @property
    def body(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        if self.status == 429:
            kind = "rate_limit_error"
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}

    def response(self) -> web.Response:
        response = web.json_response(self.body, status=self.status)
        if self.status == 429:
            response.headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
        if self.status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response
