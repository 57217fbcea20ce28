"""Progress on one line of a terminal, and messages below it."""

import re
import shutil
import sys

from ...core.types import Progress

BAR_WIDTH = 20
NOTABLE_BYTES = 10_000_000
# The engine's messages use the nodes' names for these.
FLAGS = {
    "local_model_path": "--model",
    "codec_local_path": "--codec",
    "model_variant": "--variant",
    "kv_cache": "--kv-cache",
    "max_new_tokens": "--max-new-tokens",
    "duration_seconds": "--seconds",
    "n_vq_for_inference": "--codebooks",
    "negative_prompt": "--negative-prompt",
    "prefix_text": "--prefix-text",
    "prefix_audio": "--prefix",
    "server_kind": "--server-kind",
    "dialogue_text": "the text",
    "ambient_sound": "the text",
    "url": "--server",
}
NODE_NAME = re.compile(rf"(?<![\w/\\.-])({'|'.join(FLAGS)})(?![\w/\\-]|\.\w)")


class StatusLine:
    def __init__(self) -> None:
        self._shown = ""
        self._announced: set[str] = set()

    def __call__(self, progress: Progress) -> None:
        is_large_download = progress.stage == "downloading" and progress.total > NOTABLE_BYTES
        if is_large_download and progress.subject not in self._announced:
            self._announced.add(progress.subject)
            self.say(
                f"Downloading {progress.subject}: {progress.total / 1e9:.2f} GB. Ctrl+C stops it; it can go on later."
            )
        if sys.stderr.isatty():
            bar = "#" * (BAR_WIDTH * progress.done // max(progress.total, 1))
            self._show(f"[{bar:{BAR_WIDTH}}] {progress}"[: shutil.get_terminal_size().columns - 1])

    def clear(self) -> None:
        self._show("")

    def say(self, message: str) -> None:
        self.clear()
        print(NODE_NAME.sub(lambda name: FLAGS[name[0]], message), file=sys.stderr)

    def _show(self, text: str) -> None:
        if text != self._shown:
            print(f"\r{text:{len(self._shown)}}\r", end="", file=sys.stderr, flush=True)
            self._shown = text


def show(text: str) -> None:
    """To standard output, which on Windows may not hold every character."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding), flush=True)
