"""Short ways to hold a conversation with a world, as an agent and as a connector."""

import json
from itertools import count

from metacortex.domain.access import OWNER
from tests.support.models import ScriptedChat
from tests.support.world import ADMIN_TOKEN, bearer

_numbers = count(1)


def turn(world, asked, answered=None, *, session="s1", by=OWNER, **arguments):
    """Gives the ids of its messages."""
    lines = [("user", asked), ("assistant", answered)]
    messages = [{"role": role, "content": text} for role, text in lines if text]
    arguments = {"turn_id": f"t{next(_numbers)}", "topic": "farm", **arguments}
    return world.call("record_turn", by, session_id=session, messages=messages, **arguments)["ids"]


def sessions(world, **arguments):
    listed = world.call("list_sessions", **arguments)["sessions"]
    return {each["session_id"]: each for each in listed}


def topic_summary(world, topic="farm"):
    return world.call("list_sessions", topic=topic)["topic_summary"]


def shown(prompt):
    return "\n".join([prompt.system, *(message.text for message in prompt.messages)])


def data_in(prompt):
    return json.loads(prompt.messages[-1].text.removeprefix("<data>").removesuffix("</data>"))


def is_extraction(prompt):
    return "facts" in prompt.schema["properties"]


def background(extracting):
    """A model that summarises by repeating, and gives this for facts: a list, or any reply."""

    def reply(prompt):
        if not is_extraction(prompt):
            return json.dumps({"summary": " ".join(data_in(prompt))})
        facts = extracting(prompt) if callable(extracting) else extracting
        return json.dumps({"facts": facts}) if isinstance(facts, list) else facts

    return ScriptedChat(reply)


def assistant(world, *replies, **variables):
    """Give the world an assistant's model with these replies, and no background model."""
    from metacortex.runtime import Runtime

    chat = ScriptedChat(*replies)
    world.restart(**variables)
    world.runtime = Runtime(
        world.runtime.settings,
        database=world.database,
        embedder=world.embedder,
        chat=lambda role: chat if role == "assistant" else None,
        clock=world.clock,
    )
    # As on a laptop, so that no request runs a job and the test says when they run.
    world.runtime.has_workers = True
    return chat


def post(world, path, token=ADMIN_TOKEN, **body):
    return world.http.post(path, json=body, headers=bearer(token))


def ingest(world, text, topic="farm", token=ADMIN_TOKEN, **more):
    body = {"source": "chat", "externalMessageId": f"m{next(_numbers)}", "topicKey": topic}
    return post(world, "/ingest", token, **body | {"text": text} | more)


def poll(world, token=ADMIN_TOKEN, **more):
    return post(world, "/outbox/poll", token, **{"source": "chat"} | more).json["messages"]


def ask(world, text, token=ADMIN_TOKEN, **more):
    assert ingest(world, text, token=token, **more).json["status"] == "queued"
    world.drain()
    (reply,) = poll(world, token)
    post(world, "/outbox/ack", token, messageId=reply["id"], leaseToken=reply["lease_token"])
    return reply["text"]
