"""Taking back a "keep both"."""

from metacortex.service.context import Context
from metacortex.service.review import pair_id
from metacortex.stores.base import Delete
from metacortex.stores.tables.memories import GUARDS


def reopen_pair(ctx: Context, id: str, other_id: str) -> None:
    """Let the caller's later reports pair these two again."""
    ctx.commit(ctx.home, [Delete(GUARDS, pair_id(id, other_id))])
