"""torch's ModuleList, with the type of its items kept for the type checker."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Generic, TypeVar

from torch import nn

Item = TypeVar("Item", bound=nn.Module)


class ModuleList(nn.ModuleList, Generic[Item]):
    if TYPE_CHECKING:

        def __init__(self, items: Iterable[Item]) -> None: ...
        def __iter__(self) -> Iterator[Item]: ...
        def __getitem__(self, index: int) -> Item: ...  # type: ignore[override]
