"""A model's place on the hub, and which of its files the engine reads."""

from dataclasses import dataclass
from pathlib import Path

from .shards import shard_paths


@dataclass(frozen=True)
class Repository:
    id: str  # owner/name
    revision: str
    files: tuple[str, ...]  # a .safetensors name also stands for an index and its shards
    unused: tuple[str, ...] = ()  # prefixes of tensors that are stored but never read
    alternatives: tuple[tuple[str, str], ...] = ()  # one of `files`, and a file that serves where that is missing

    @property
    def name(self) -> str:
        return self.id.partition("/")[2]

    @property
    def folder_name(self) -> str:
        return self.id.replace("/", "--")

    def path(self, folder: Path, name: str) -> Path:
        """Where a copy in `folder` has one of `files`, or its alternative."""
        choices = [name, *(other for wanted, other in self.alternatives if wanted == name)]
        return next((folder / choice for choice in choices if (folder / choice).is_file()), folder / name)

    def needed_files(self, folder: Path) -> list[Path]:
        """Return the files that a copy in `folder` needs. Shards are known only once their index is there."""
        needed: list[Path] = []
        for name in self.files:
            needed += shard_paths(self.path(folder, name), self.unused)
        return needed

    def missing_files(self, folder: Path) -> list[Path]:
        return [path for path in self.needed_files(folder) if not path.is_file()]
