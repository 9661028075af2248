"""One call of an import or a restore."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True, slots=True)
class Sent:
    """What the report needs to know of a memory that the call carries."""

    place: str
    text: str
    topic: str
    state: str


@dataclass(frozen=True, slots=True)
class Batch:
    tool: str
    arguments: dict[str, Any]
    sent: Sequence[Sent]
    size: int  # its share of the work


class Batches(Protocol):
    def size(self) -> int: ...

    def batches(self) -> Iterator[Batch]:
        """Can be gone through more than once."""
