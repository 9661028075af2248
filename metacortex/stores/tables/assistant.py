"""The assistant's inbox and outbox. A message and its one reply have the same id."""

from metacortex.stores.shapes import Table, shape

_NEWEST_FIRST = shape(order="created_at", descending=True)

INBOX = Table("inbox", shapes=(_NEWEST_FIRST, shape("status")), ttl="expires_at")

OUTBOX = Table(
    "outbox",
    shapes=(_NEWEST_FIRST, shape("status"), shape("source", "status", order="created_at")),
    ttl="expires_at",
)

# For each topic with unanswered messages, their ids in order. Only the first has a job.
QUEUES = Table("queues")

TABLES = (INBOX, OUTBOX, QUEUES)
