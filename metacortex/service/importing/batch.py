"""What importing and restoring share: many memories, one call to the model, one commit."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal, TypeVar

from metacortex.domain.errors import TooLarge
from metacortex.domain.memory import Memory
from metacortex.recall.records import Passage
from metacortex.service.context import Context
from metacortex.service.indexing import index_text, passages_for
from metacortex.service.records import creation, retrying
from metacortex.stores.base import Change, Expect, Put, Version
from metacortex.stores.tables.jobs import JOBS

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Outcome:
    status: Literal["created", "changed", "unchanged", "skipped"]
    reason: str | None = None  # why it was skipped, or how what was stored differs
    characters: int = 0  # that go to the embedding model
    is_masked: bool = False


UNCHANGED = Outcome("unchanged")
FORGOTTEN = Outcome("skipped", "it was imported before and forgotten since; see --bring-back")


def lacks(tool: str) -> Outcome:
    return Outcome("skipped", f"storing it takes {tool}, which this client may not use")


def hidden(memory: Memory) -> Outcome:
    return Outcome("skipped", f"this client may not write `{memory.state}` memories")


@dataclass(slots=True)
class Embeddings:
    """Keeps the model's answers, so that a retry does not pay again."""

    ctx: Context
    _known: dict[Hashable, list[Passage]] = field(default_factory=dict)

    def prepare(self, memories: Sequence[Memory]) -> None:
        wanted = {key: each for each in memories if (key := index_text(each)) not in self._known}
        if wanted:
            passages = passages_for(self.ctx.engine.embedder, list(wanted.values()))
            self._known.update(zip(wanted, passages, strict=True))

    def of(self, memory: Memory) -> list[Passage]:
        return self._known[index_text(memory)]

    def creation(self, memory: Memory, guard: Version | Expect = Expect.ANYTHING) -> list[Change]:
        """Without enrichment: nobody was told what a chat model would charge for all of these."""
        changes = creation(self.ctx, self.ctx.home, memory, self.of(memory), guard)
        return [change for change in changes if not _enriches(change)]


def in_commits(
    entries: Sequence[T], attempt: Callable[[Sequence[T]], list[Outcome]]
) -> list[Outcome]:
    """One commit if the store takes it. What a batch replaces can make it larger than it looks."""
    try:
        return retrying(partial(attempt, entries))
    except TooLarge as error:
        if len(entries) == 1:
            return [Outcome("skipped", str(error))]
    half = len(entries) // 2
    return in_commits(entries[:half], attempt) + in_commits(entries[half:], attempt)


def _enriches(change: Change) -> bool:
    return isinstance(change, Put) and change.table is JOBS and change.data["kind"] == "enrich"
