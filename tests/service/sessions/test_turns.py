import pytest

from metacortex.domain.errors import NotFound, TooLarge, Unavailable
from metacortex.domain.marks import wrap_recalled
from tests.support._talk import background, sessions, topic_summary, turn
from tests.support.models import ScriptedChat
from tests.support.world import race

DAY_SECONDS = 86_400


def test_a_turn_is_found_at_once_and_is_in_no_list(world):
    asked, _ = turn(world, "The vet comes on Thursday.", "I will pen the ewes.")
    assert world.search("when does the vet come")[0] == asked
    assert world.list() == []
    assert sessions(world)["s1"]["turn_count"] == 1


def test_racing_repeats_store_a_turn_once_and_other_turns_all_land(world):
    same = [lambda: turn(world, "Count the hens.", turn_id="same")] * 3
    results = race(*same, lambda: turn(world, "Count the ducks."))
    assert results[0] == results[1] == results[2] != results[3]
    assert (world.total(), sessions(world)["s1"]["turn_count"]) == (2, 2)


def test_recalled_private_and_secret_text_is_not_stored(world):
    recalled = wrap_recalled("The shed key is under the pot.")
    (id,) = turn(world, f"{recalled}\nBuy string.<private>walnut</private>")
    assert world.fetch(id)["content"] == "Buy string."
    (id,) = turn(world, "The test box has DB_PASSWORD=fig9badger")
    assert world.fetch(id)["content"].startswith("The test box has DB_PASSWORD=")
    assert turn(world, "<private>walnut") == []
    assert not [word for word in ("shed key", "walnut", "fig9badger") if word in world.dump()]


def test_tool_calls_are_kept_in_brief_with_the_cited_ids(laptop):
    fact = laptop.remember("The pump is in the cellar.")
    calls = [{"name": "Bash", "input": {"command": "DB_PASSWORD=fig9badger run " + "x " * 900}}]
    _, answer = turn(
        laptop, "Where?", "Cellar.", tool_calls=calls + ["Read"] * 30, cited_ids=[fact]
    )
    about = laptop.fetch(answer)["metadata"]
    assert about["cited_ids"] == [fact]
    assert about["tool_calls"][0].startswith("Bash command=")
    assert (len(about["tool_calls"][0]) <= 200, about["tool_calls"][-1]) == (True, "and 11 more")
    assert "fig9badger" not in laptop.dump()


def test_a_turn_past_the_limit_is_refused(laptop):
    with pytest.raises(TooLarge, match="400,000"):
        turn(laptop, "a" * 250_000, "b" * 250_000)
    assert sessions(laptop) == {}


def test_a_turn_that_arrives_after_the_end_joins_its_session(laptop):
    laptop.call("end_session", session_id="s1", handoff_note="Lambing starts.")
    turn(laptop, "The heat lamp is in the loft.")
    laptop.drain()
    session = sessions(laptop)["s1"]
    assert (session["state"], session["topic"]) == ("ended", "farm")
    assert session["summary"] == topic_summary(laptop) == "The heat lamp is in the loft."


def test_a_turn_expires_only_once_its_summary_is_stored(world):
    (id,) = turn(world, "The orchard was limed in May.")
    world.clock.advance(31 * DAY_SECONDS * 1000)
    assert world.search("orchard") == [id]
    world.drain()
    with pytest.raises(NotFound):
        world.fetch(id)
    assert world.total() == 0
    assert sessions(world)["s1"]["summary"] == "The orchard was limed in May."
    assert topic_summary(world) == "The orchard was limed in May."


@pytest.mark.parametrize(("days", "left"), [(2, 0), (4, 1), (0, 1)])
def test_how_long_turns_stay_is_a_setting(laptop, days, left):
    laptop.restart(METACORTEX_TURN_DAYS=days)
    turn(laptop, "The orchard was limed in May.", occurred_at="2019-05-01")
    laptop.drain(after_seconds=3 * DAY_SECONDS)
    assert laptop.total() == left


def test_an_extractive_summary_stays_short_and_keeps_up(laptop):
    for number in range(30):
        turn(laptop, f"Pen {number} holds {number + 3} ewes, and their water trough was scrubbed.")
    for _ in range(3):
        turn(laptop, "Finally the tractor broke down near the ford.")
        laptop.drain()
    summary = topic_summary(laptop)
    assert len(summary) <= 1200
    assert "ewes" in summary
    assert summary.count("tractor broke down") == 1


def test_a_model_writes_the_summary_and_a_turn_meanwhile_does_not_waste_it(laptop):
    laptop.restart(METACORTEX_EXTRACT_EVERY=0)

    def summarise(prompt):
        turn(laptop, "One more thing about hay.")
        return '{"summary": "Hay was ordered."}'

    laptop.chat = ScriptedChat(summarise)
    for _ in range(3):
        turn(laptop, "Order the hay today.")
    laptop.drain()
    assert (topic_summary(laptop), len(laptop.chat.prompts)) == ("Hay was ordered.", 1)


@pytest.mark.parametrize("reply", [Unavailable("down"), '{"summary": "Bananas ripen quickly."}'])
def test_a_model_that_keeps_failing_leaves_an_extractive_summary(laptop, reply):
    laptop.restart(METACORTEX_EXTRACT_EVERY=0)
    laptop.chat = ScriptedChat(reply)
    (id,) = turn(laptop, "Order the hay today.")
    laptop.call("end_session", session_id="s1")
    laptop.drain()
    assert "expires_at" not in laptop.fetch(id)["metadata"]
    for _ in range(5):
        laptop.drain(after_seconds=3600)
    assert topic_summary(laptop) == "Order the hay today."
    assert "expires_at" in laptop.fetch(id)["metadata"]


def test_a_topics_summary_rolls_over_its_sessions_within_its_limit(laptop):
    laptop.chat = background([])
    for name in ("barley", "turnips", "clover"):
        turn(laptop, " ".join(f"Row {n} of the {name} is sown." for n in range(35)), session=name)
        laptop.call("end_session", session_id=name)
        laptop.drain()
    assert all(name in laptop.chat.prompts[-1].messages[0].text for name in ("barley", "clover"))
    assert 1200 < len(topic_summary(laptop)) <= 2000


def test_a_message_that_only_calls_a_tool_may_have_null_content(laptop):
    messages = [{"role": "user", "content": "Order twine."}, {"role": "assistant", "content": None}]
    assert len(laptop.call("record_turn", session_id="s", turn_id=1, messages=messages)["ids"]) == 1


def test_the_reply_says_when_a_credential_in_a_note_was_masked(laptop):
    ended = laptop.call("end_session", session_id="s", handoff_note="Use DB_PASSWORD=plum7otter")
    assert (ended["handoff"], ended["redacted"]) == ("Use DB_PASSWORD=[REDACTED]", ["password"])
