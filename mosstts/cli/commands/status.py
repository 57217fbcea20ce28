"""What the command shows while it runs: a progress bar, and messages above it."""

import re
import sys
from collections.abc import Mapping
from typing import Any

from ...core.messages import Message
from ...core.types import Progress

BAR_FORMAT = "|{bar:20}| {desc}"  # `Progress` words the percentage and the time left itself
MIN_ANNOUNCED_BYTES = 10_000_000
# What a terminal would obey in place of showing it: every control character but the tab and the line feed.
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class StatusLine:
    """The command's progress callback, and its way to standard error. The bar is drawn only on a terminal."""

    def __init__(self) -> None:
        self.field_names: Mapping[str, str] = {}  # how messages spell the inputs that they name
        self._bar: Any = None
        self._announced_downloads: set[str] = set()
        self._shown_warnings: set[str] = set()

    def __call__(self, progress: Progress) -> None:
        self.warn(*progress.warnings)
        if progress.stage == "downloading":
            self._announce_download(progress)
        self._draw(progress)

    def say(self, message: str) -> None:
        """Prints a message on a line of its own. The next progress report brings the bar back."""
        self.clear()
        print(_printable(self.spell(message)), file=sys.stderr)

    def warn(self, *warnings: str) -> None:
        """Prints each warning that has not been printed yet."""
        for warning in warnings:
            if warning not in self._shown_warnings:
                self._shown_warnings.add(warning)
                self.say(Message("Warning: {warning}", warning=warning))

    def spell(self, message: str) -> str:
        """The message with the command's names for its fields. Any other text stays as it is."""
        return Message.of(message).spelled(self.field_names)

    def clear(self) -> None:
        """Takes the bar off the terminal."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _announce_download(self, progress: Progress) -> None:
        if progress.total <= MIN_ANNOUNCED_BYTES or progress.subject in self._announced_downloads:
            return
        self._announced_downloads.add(progress.subject)
        self.say(f"Downloading {progress.subject}: {progress.total / 1e9:.2f} GB. Ctrl+C stops it; it can go on later.")

    def _draw(self, progress: Progress) -> None:
        from tqdm import tqdm

        description = _printable(str(progress))
        share = min(progress.done / max(progress.total, 1), 1)
        if self._bar is None:
            self._bar = tqdm(
                desc=description,
                total=1,
                initial=share,
                bar_format=BAR_FORMAT,
                disable=None,  # off, unless standard error is a terminal
                leave=False,
                dynamic_ncols=True,
                miniters=0,  # redraw by time alone, also when only the words change
            )
        self._bar.set_description_str(description, refresh=False)
        self._bar.update(share - self._bar.n)


def show(text: str) -> None:
    """Prints a result to standard output, whose encoding on Windows may not hold every character."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"  # a closed standard output is None
    print(_printable(text).encode(encoding, "replace").decode(encoding), flush=True)


def _printable(text: str) -> str:
    """A title or a file's name may hold escape codes, with which it could rewrite the screen."""
    return CONTROL_CHARACTER.sub("", text)
