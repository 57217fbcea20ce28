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

    @property
    def name(self) -> str:
        return self.id.partition("/")[2]

    @property
    def folder_name(self) -> str:
        return self.id.replace("/", "--")

    def needed_files(self, folder: Path) -> list[Path]:
        """Return the files that a copy in `folder` needs. Shards are known only once their index is there."""
        needed: list[Path] = []
        for name in self.files:
            needed += shard_paths(folder / name, self.unused)
        return needed

    def missing_files(self, folder: Path) -> list[Path]:
        return [path for path in self.needed_files(folder) if not path.is_file()]
