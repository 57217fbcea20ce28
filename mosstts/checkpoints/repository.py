"""A model's place on the hub, and which of its files the engine reads."""

from dataclasses import dataclass
from pathlib import Path

from .shards import index_path, read_index


@dataclass(frozen=True)
class Repository:
    id: str
    revision: str
    files: tuple[str, ...]  # a .safetensors name also stands for an index and its shards
    unused: tuple[str, ...] = ()  # prefixes of tensors that are stored but never read

    @property
    def name(self) -> str:
        return self.id.partition("/")[2]

    @property
    def folder_name(self) -> str:
        return self.id.replace("/", "--")

    def missing_files(self, folder: Path) -> list[Path]:
        wanted: list[Path] = []
        for path in (folder / name for name in self.files):
            wanted += read_index(path, self.unused) if index_path(path).is_file() else [path]
        return [path for path in wanted if not path.is_file()]
