import json

import pytest

from metacortex.domain.errors import Misconfigured, TooLarge
from tests.support._talk import sessions, turn
from tests.support.world import caller

NOTE = " ".join(f"Step {number} of the lambing plan is done." for number in range(100))[:4000]


def boot(world, **arguments):
    return world.call("start_session", **{"topic": "farm"} | arguments)


def headlines(lines):
    return [line["headline"] for line in lines]


def fill(world, blockers, patterns, tasks):
    for number in range(max(blockers, patterns, tasks)):
        text = f"Gate {number} of the lower paddock is checked twice before the flock moves"
        for most, fields in (
            (blockers, {"kind": "rule", "severity": "blocker"}),
            (patterns, {"kind": "rule"}),
            (tasks, {"kind": "task"}),
        ):
            if number < most:
                world.remember(text, topic="farm", **fields)


def test_boot_has_the_headlines_in_force_for_the_topic_and_for_global(world):
    world.remember("Shut the gate. A long reason follows.", topic="farm", kind="rule")
    world.remember("Never share keys.", topic="global", kind="rule", severity="blocker")
    world.remember("Wear a tie.", topic="office", kind="rule")
    world.remember("Feed at dawn.", topic="farm", kind="rule", valid_until="2020-01-01")
    world.remember("Try goats.", topic="farm", kind="rule", draft=True)
    world.remember("The barn flooded.", topic="farm", kind="incident")
    for text, status in (("Mend it.", "open"), ("Shear.", "done"), ("Sell wool.", "blocked")):
        world.remember(text, topic="farm", kind="task", status=status)
    world.call("end_session", session_id="never-started", topic="farm", handoff_note="Ewes next.")
    world.call("end_session", session_id="other", topic="office", handoff_note="Filing.")

    result = boot(world, by=caller())

    assert headlines(result["rules"]) == ["Never share keys.", "Shut the gate."]
    assert headlines(result["tasks"]) == ["Mend it.", "Sell wool."]
    assert (result["handoff"], result["omitted"]) == ("Ewes next.", {})
    assert boot(world, by=caller("acme", "ana"))["handoff"] is None


def test_boot_is_cut_to_its_cap_with_blockers_last(world):
    fill(world, 6, 7, 21)
    world.call("end_session", session_id="s", topic="farm", handoff_note=NOTE)
    results = {}
    for tokens in (5000, 1500, 600, 300, 200):
        world.restart(METACORTEX_BOOT_TOKENS=tokens)
        result = results[tokens] = boot(world)
        assert len(json.dumps(result)) <= 4 * tokens + len("\\u2026")
        blockers = sum(rule["severity"] == "blocker" for rule in result["rules"])
        assert blockers + result["omitted"]["blocker_rules"] == 6
        assert len(result["tasks"]) + result["omitted"]["tasks"] == 21
        if blockers < 5:
            assert (len(result["rules"]), result["handoff"]) == (blockers, None)

    assert (len(results[5000]["rules"]), len(results[5000]["tasks"])) == (10, 20)
    assert results[5000]["handoff"] == NOTE.strip()
    assert results[1500]["handoff"].endswith("[…]")
    assert results[1500]["omitted"]["handoff"] == "shortened"
    assert results[200]["rules"]
    assert results[200]["omitted"]["handoff"] == "dropped"


def test_omitted_says_how_to_get_the_rest_of_a_handoff(laptop):
    laptop.restart(METACORTEX_BOOT_TOKENS=200)
    laptop.call("end_session", session_id="s", topic="farm", handoff_note="羊が逃げた。" * 100)
    result, whole = boot(laptop), ""
    while result["omitted"]:
        whole += result["handoff"].removesuffix(" […]")
        result = boot(laptop, handoff_from=int(result["omitted"]["how"].split()[-1].rstrip(".")))
    assert whole
    assert whole + result["handoff"] == "羊が逃げた。" * 100


def test_the_counts_are_settings_and_the_cap_has_a_floor(laptop):
    fill(laptop, 2, 3, 4)
    laptop.restart(METACORTEX_BOOT_BLOCKERS=1, METACORTEX_BOOT_PATTERNS=1, METACORTEX_BOOT_TASKS=1)
    omitted = boot(laptop)["omitted"]
    assert "list_context" in omitted.pop("how")
    assert omitted == {"blocker_rules": 1, "pattern_rules": 2, "tasks": 3}
    with pytest.raises(Misconfigured, match="METACORTEX_BOOT_TOKENS"):
        laptop.restart(METACORTEX_BOOT_TOKENS=199)


def test_a_client_that_may_not_see_active_memories_boots_empty(laptop):
    fill(laptop, 1, 1, 1)
    turn(laptop, "The ram is in the top field.")
    laptop.call("end_session", session_id="s1", handoff_note="Move the ram.")
    drafts_only = caller(states=["wip"])
    assert "ram" not in str(laptop.call("end_session", drafts_only, session_id="s1").values())
    assert sessions(laptop, by=drafts_only) == {}
    result = boot(laptop, by=drafts_only)
    assert [result[name] for name in ("rules", "tasks", "handoff", "omitted")] == [[], [], None, {}]


def test_a_session_without_a_note_hands_over_its_summary(world):
    turn(world, "The ram is in the top field.")
    world.call("end_session", session_id="s1")
    assert boot(world)["handoff"] == "The ram is in the top field."

    world.call("end_session", session_id="s2", topic="farm", handoff_note="Move the ram.")
    turn(world, "The ram was sold today.", session="s3")
    world.call("end_session", session_id="s3")
    result = boot(world)
    assert (result["handoff"], result["since_handoff"]) == (
        "Move the ram.",
        "The ram was sold today.",
    )


def test_ending_again_changes_nothing(laptop):
    first = laptop.call("end_session", session_id="a", topic="farm", handoff_note="Older.")
    laptop.call("end_session", session_id="b", topic="farm", handoff_note="Newer.")
    assert laptop.call("end_session", session_id="a", handoff_note="Older.") == first
    assert laptop.call("end_session", session_id="a") == first
    assert boot(laptop)["handoff"] == "Newer."


def test_a_note_is_limited_masked_and_without_private_text(laptop):
    with pytest.raises(TooLarge, match="4,000"):
        laptop.call("end_session", session_id="s", handoff_note="x" * 4001)
    note = "Use API_SECRET=fig9badger41 <private>walnut</private>"
    assert "Use" in laptop.call("end_session", session_id="s", handoff_note=note)["handoff"]
    assert "fig9badger41" not in laptop.dump()
    assert "walnut" not in laptop.dump()


def test_an_idle_session_is_closed_by_a_job(world):
    world.restart(METACORTEX_SESSION_IDLE_MINUTES=10)
    boot(world, session_id="s1")
    world.drain(after_seconds=400)
    turn(world, "The hay arrives on Monday.")
    world.drain(after_seconds=400)
    assert sessions(world)["s1"]["state"] == "open"
    world.drain(after_seconds=400)
    assert sessions(world)["s1"]["state"] == "ended"
    assert boot(world)["handoff"] == "The hay arrives on Monday."


def test_sessions_are_listed_in_pages_and_follow_a_renamed_topic(world):
    for name in "abc":
        turn(world, f"Field {name} needs lime this spring.", session=name)
    world.call("end_session", session_id="c", handoff_note="Order lime.")
    world.call("rename_topic", topic="farm", new_topic="estate")
    world.drain()
    first = world.call("list_sessions", topic="estate", limit=2)
    assert [each["session_id"] for each in first["sessions"]] == ["c", "b"]
    assert "lime" in first["topic_summary"]
    assert list(sessions(world, cursor=first["next_cursor"])) == ["a"]
    assert boot(world, topic="estate")["handoff"] == "Order lime."
    assert boot(world)["handoff"] is None
