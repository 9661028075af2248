"""What an agent should know as it starts: rules, open tasks and where the last one stopped."""

from dataclasses import dataclass, replace
from itertools import chain, islice

from metacortex.domain.memory import GLOBAL_TOPIC, Memory, Severity, facet
from metacortex.domain.scope import Scope
from metacortex.service.browse import newest_first
from metacortex.service.context import Context
from metacortex.service.records import retrying
from metacortex.service.sessions.rows import Session, opened, sees_sessions, stored_or_new
from metacortex.service.sessions.summaries import summarised_sessions
from metacortex.stores.shapes import Query, Range
from metacortex.stores.tables.sessions import SESSIONS

# What is left out is counted by reading it, so the count stops here.
MOST_COUNTED = 500


@dataclass(frozen=True, slots=True)
class Handoff:
    # The last note, or failing any, the latest session's summary.
    text: str | None = None
    # The summary of a session that came after the note and left none of its own.
    since: str | None = None


def start(ctx: Context, session_id: str, topic: str | None) -> Session:
    """Starting one that exists, or has ended, takes it up again."""

    def attempt() -> Session:
        session = stored_or_new(ctx, session_id)
        if topic and not session.turns and not session.handoff:
            session = replace(session, has_topic=False)
        session, changes = opened(ctx, session.about(topic))
        ctx.commit(ctx.home, [session.put(), *changes])
        return session

    return retrying(attempt)


def rules(ctx: Context, topic: str, severity: Severity) -> list[Memory]:
    return _in_force(ctx, topic, [(facet("severity", severity),)])


def open_tasks(ctx: Context, topic: str) -> list[Memory]:
    task = facet("kind", "task")
    return _in_force(ctx, topic, [(facet("status", name), task) for name in ("open", "blocked")])


def handoff(ctx: Context, topic: str) -> Handoff:
    if not sees_sessions(ctx):
        return Handoff()
    last = Query(SESSIONS, {"topic": topic}, order=Range("handoff_at"), descending=True, limit=1)
    noted = next(map(Session.of, ctx.home.find(last)), None)
    latest = next(iter(summarised_sessions(ctx.home, topic, 1)), None)
    if noted is None:
        return Handoff(latest.summary if latest else None)
    is_later = latest is not None and latest.last_at > (noted.handoff_at or 0)
    return Handoff(noted.handoff, latest.summary if latest and is_later else None)


def _in_force(ctx: Context, topic: str, choices: list[tuple[str, ...]]) -> list[Memory]:
    """The topic's own, newest first, and then those of `global`."""
    if "active" not in ctx.caller.profile.states:
        return []
    now = ctx.now()
    streams = (
        newest_first(ctx, Scope(now=now, topic=name, facets=facets, valid_at=now))
        for name in dict.fromkeys((topic, GLOBAL_TOPIC))
        for facets in choices
    )
    return [held.memory for held in islice(chain.from_iterable(streams), MOST_COUNTED)]
