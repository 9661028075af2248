"""The shapes of what the assistant's routes answer, for the OpenAPI document."""

from typing import Literal

# Before Python 3.12, pydantic cannot read the standard library's.
from typing_extensions import TypedDict


class Ingested(TypedDict):
    eventId: str
    status: Literal["queued", "duplicate_ignored"]


class Mail(TypedDict):
    id: str
    source: str
    topic_key: str
    text: str | None


class LeasedReply(Mail):
    failed: bool
    lease_token: str
    lease_expires_at: int


class Leased(TypedDict):
    messages: list[LeasedReply]


class Acknowledged(TypedDict):
    ok: Literal[True]
    status: Literal["delivered"]


class ListedMail(Mail):
    status: Literal["queued", "answered", "failed", "pending", "delivered"]
    created_at: str


class Mailbox(TypedDict):
    messages: list[ListedMail]


class Purged(TypedDict):
    inbox: int
    outbox: int


ASSISTANT_RESULTS: dict[str, object] = {
    "/ingest": Ingested,
    "/outbox/poll": Leased,
    "/outbox/ack": Acknowledged,
    "/inbox/list": Mailbox,
    "/outbox/list": Mailbox,
    "/purge": Purged,
}
