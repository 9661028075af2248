"""Putting a backup's rows back as they were. Only the passages are made anew."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from metacortex.domain.documents import Document, from_document, to_document
from metacortex.domain.errors import InvalidInput
from metacortex.domain.ids import key_id
from metacortex.domain.memory import Memory
from metacortex.service.context import Context, Held
from metacortex.service.gate import mask
from metacortex.service.importing.batch import (
    FORGOTTEN,
    UNCHANGED,
    Embeddings,
    Outcome,
    hidden,
    in_commits,
    lacks,
)
from metacortex.service.importing.checks import check_row
from metacortex.service.records import changed_fields
from metacortex.stores.base import Change, Expect, Put, Row, get_one, version_of
from metacortex.stores.shapes import Table
from metacortex.stores.tables.memories import MEMORIES, REVISIONS
from metacortex.stores.tables.transfer import RESTORED, SOURCES

_DIVERGED = Outcome("skipped", "it was changed both here and in the backup; this store's stays")


@dataclass(frozen=True, slots=True)
class Saved:
    id: str
    data: Document
    # Of a memory: when each of its revisions gave way to the next, by number.
    history: Mapping[int, int]
    is_masked: bool = False


def restore_rows(
    ctx: Context, table: Table, rows: Sequence[Saved], *, dry_run: bool, bring_back: bool
) -> list[Outcome]:
    for row in rows:
        try:
            check_row(table.name, row.id, row.data)
        except InvalidInput as error:
            raise InvalidInput(f"A row of {table.name} is not valid: {error}.") from None
    masked = [(row, _masked(ctx, row.data)) for row in rows]
    clean = [Saved(row.id, data, row.history, data != row.data) for row, data in masked]
    if table is MEMORIES:
        return in_commits(clean, partial(_memories, Embeddings(ctx), dry_run, bring_back))
    return in_commits(clean, partial(_others, ctx, table, dry_run))


def _masked(ctx: Context, value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _masked(ctx, each) for name, each in value.items()}
    if isinstance(value, list):
        return [_masked(ctx, each) for each in value]
    return mask(ctx, value)[0] if isinstance(value, str) else value


def _memories(
    embeddings: Embeddings, dry_run: bool, bring_back: bool, rows: Sequence[Saved]
) -> list[Outcome]:
    ctx, ids = embeddings.ctx, [row.id for row in rows]
    present, restored = ctx.home.get(MEMORIES, ids), ctx.home.get(RESTORED, ids)
    outcomes, wanted = [], []
    for row in rows:
        memory = from_document(row.id, row.data)
        held = Held.of(ctx.home, present[row.id]) if row.id in present else None
        if memory.state not in ctx.caller.profile.states:
            outcome: Outcome | None = hidden(memory)
        elif memory.has_expired(ctx.now()):
            outcome = Outcome("skipped", "it has expired")
        elif held:
            outcome = _why_keep(ctx, held, memory, row.history)
        else:
            outcome = FORGOTTEN if row.id in restored and not bring_back else None
        if outcome is None:
            outcome = Outcome(
                "changed" if held else "created", None, len(memory.text), row.is_masked
            )
            wanted.append((memory, held))
        outcomes.append(outcome)
    if wanted and not dry_run:
        embeddings.prepare([memory for memory, _ in wanted])
        changes: list[Change] = []
        for memory, held in wanted:
            put, *rest = embeddings.creation(memory)
            if held:
                put = Put(
                    MEMORIES, memory.id, to_document(memory), held.version, embeddings.of(memory)
                )
            changes += [put, *rest, Put(RESTORED, memory.id, {}, Expect.ANYTHING)]
        ctx.commit(ctx.home, changes)
    return outcomes


def _why_keep(
    ctx: Context, held: Held, saved: Memory, history: Mapping[int, int]
) -> Outcome | None:
    """The backup's version replaces ours only if it grew out of ours, so that no edit is lost."""
    ours = held.memory
    if not ctx.sees(ours):
        return Outcome("skipped", "its id is not free")
    if saved.revision > ours.revision:
        if ours.revision > 1 and history.get(ours.revision - 1) != ours.updated_at:
            return _DIVERGED
        tool = "deprecate_context" if saved.is_retired != ours.is_retired else "update_context"
        return None if ctx.caller.profile.allows(tool) else lacks(tool)
    if saved.revision == 1 or not changed_fields(saved, ours):
        return UNCHANGED
    change = get_one(held.store, REVISIONS, key_id(ours.id, saved.revision - 1))
    is_ancestor = change and change.data["timestamp"] == saved.updated_at
    return UNCHANGED if is_ancestor and saved.revision < ours.revision else _DIVERGED


def _others(ctx: Context, table: Table, dry_run: bool, rows: Sequence[Saved]) -> list[Outcome]:
    present = ctx.home.get(table, [row.id for row in rows])
    if table is REVISIONS:
        rows_to_put = _of_present_memories(ctx, [row for row in rows if row.id not in present])
    else:
        rows_to_put = [row for row in rows if _is_news(table, row, present.get(row.id))]
    puts = [Put(table, row.id, row.data, version_of(present.get(row.id))) for row in rows_to_put]
    if puts and not dry_run:
        ctx.commit(ctx.home, puts)
    written = {put.id for put in puts}
    return [Outcome("created") if row.id in written else UNCHANGED for row in rows]


def _of_present_memories(ctx: Context, revisions: Sequence[Saved]) -> list[Saved]:
    """Any other would keep the text of a memory that was forgotten, or never restored."""
    rows = ctx.home.get(MEMORIES, list({row.data["memory_id"] for row in revisions}))
    memories = (from_document(id, row.data) for id, row in rows.items())
    reached = {memory.id: memory.revision for memory in memories if ctx.sees(memory)}
    return [
        row for row in revisions if row.data["revision"] < reached.get(row.data["memory_id"], 0)
    ]


def _is_news(table: Table, saved: Saved, ours: Row | None) -> bool:
    if ours is None:
        return True
    return table is SOURCES and (saved.data["as_of"] or 0) > (ours.data["as_of"] or 0)
