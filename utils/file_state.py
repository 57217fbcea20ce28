"""Values for `IS_CHANGED`, which make ComfyUI run a node again when a file that it depends on has changed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..mosstts.text.names import name_key
from .folders import voice_library


def file_state(path: Path | None) -> str:
    """A file's name, size and time of change. It is empty where there is no file."""
    if path is None:
        return ""
    status = path.stat()
    return f"{path.name} {status.st_size} {status.st_mtime_ns}"


def library_state(text: str | None, *implied_names: str) -> str:
    """The state of the saved voices that a text names, and of those that it may use without naming them.

    ComfyUI passes None for a text that comes over a link, and every voice then counts.
    """
    library = voice_library()
    names = library.names() if text is None else [*library.named_in(text), *implied_names]
    return "\n".join(file_state(library.path(name)) for name in names)


class SavedVoices:
    """Counts how often a voice that Save Voice wrote has been deleted or replaced.

    The file's own state would not do for that node. Saving changes it, so the next run would render everything
    downstream again; and deleting the file brings back a state whose result ComfyUI still has in its cache.
    """

    def __init__(self) -> None:
        self._written_states: dict[str, str] = {}
        self._losses: Counter[str] = Counter()

    def record(self, name: str) -> None:
        """Notes that the voice has just been saved. Where that replaced an earlier save, the earlier one is lost."""
        self._count_losses()
        self._written_states[name_key(name)] = file_state(voice_library().path(name))

    def losses(self, name: str | None) -> int:
        """The count for one name, or for all names where the name comes over a link."""
        self._count_losses()
        return self._losses.total() if name is None else self._losses[name_key(name)]

    def _count_losses(self) -> None:
        library = voice_library()
        for name, written_state in list(self._written_states.items()):
            if file_state(library.path(name)) != written_state:
                del self._written_states[name]
                self._losses[name] += 1


class WrittenFiles:
    """Counts how often the files that a node wrote with some settings have been deleted or replaced.

    ComfyUI may keep the results of many settings, but the folder holds only the last. Going back to an earlier take
    must therefore run the node again, while a second run of the same graph must not.
    """

    def __init__(self) -> None:
        self._asked: dict[str | None, str] = {}  # by node: the settings of the run that is about to start
        self._states: dict[str, dict[Path, str]] = {}  # this and the next are by settings
        self._losses: Counter[str] = Counter()

    def losses(self, node_id: str | None, settings: Mapping[str, object]) -> int:
        """`settings` are what `IS_CHANGED` was given, which lacks all that comes over links."""
        key = self._asked[node_id] = repr(sorted(settings.items()))
        written = self._states.get(key, {})
        if any(not path.exists() or file_state(path) != state for path, state in written.items()):
            self._lose(key)
        return self._losses[key]

    def record(self, node_id: str | None, paths: Sequence[Path]) -> None:
        key = self._asked.get(node_id, "")
        if key in self._states:
            # The settings were the same, so a linked input has changed, and the cache may hold a result for each.
            self._lose(key)
        else:
            self._states[key] = {path: file_state(path) for path in paths}

    def _lose(self, key: str) -> None:
        del self._states[key]
        self._losses[key] += 1
