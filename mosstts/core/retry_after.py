"""Reads the Retry-After header, which the hub and speech servers send with a 429 or a 503."""

import time
from email.utils import parsedate_to_datetime


def retry_after_seconds(header: str) -> float:
    """Return the wait that the header asks for. It holds seconds or a date, and anything else asks for no wait."""
    if header.strip().isdecimal():
        return float(header)
    try:
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    except (TypeError, ValueError, OverflowError):
        return 0.0
