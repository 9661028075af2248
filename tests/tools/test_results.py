from pydantic import TypeAdapter

from metacortex.tools.results import RESULTS


def test_merges_and_sessions_have_every_declared_field_and_no_other(laptop):
    def call(tool, **arguments):
        result = laptop.call(tool, **arguments)
        assert TypeAdapter(RESULTS[tool]).validate_python(result, strict=True) == result

    ids = [laptop.remember(f"Shut gate {n}.", kind="rule", topic="global") for n in range(7)]
    laptop.remember("Oil the hinge.", kind="task")
    call("start_session", session_id="s")
    call("record_turn", session_id="s", turn_id=1, messages=[{"role": "user", "content": "Hi."}])
    call("end_session", session_id="s", handoff_note="Use DB_PASSWORD=plum7otter")
    for preview in (True, False):
        call("consolidate_context", source_ids=ids, preview=preview)
