"""Sessions and summaries. What was said is in the memories table, as turns."""

from metacortex.stores.shapes import Table, shape

SESSIONS = Table(
    "sessions",
    shapes=(
        shape(order="last_at", descending=True),
        shape("topic", order="last_at", descending=True),
        shape("topic", order="handoff_at", descending=True),
    ),
)

# Ids only. A row outlives its memories, so that a turn delivered again stays forgotten.
TURNS = Table("turns", shapes=(shape("session", order="number"),))

# The rolling summary of each topic.
SUMMARIES = Table("summaries")

TABLES = (SESSIONS, TURNS, SUMMARIES)
