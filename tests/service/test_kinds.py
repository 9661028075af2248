import pytest

from metacortex.domain.errors import InvalidInput
from tests.support.world import race


def words(count):
    return " ".join(["word"] * count)


def test_a_kind_brings_its_defaults_and_a_headline(laptop):
    rule, task, free = (
        laptop.fetch(laptop.remember(f"Never force-push. {words(30)}", **kind))["metadata"]
        for kind in ({"kind": "rule"}, {"kind": "task"}, {})
    )
    assert (rule["severity"], task["status"]) == ("pattern", "open")
    assert rule["headline"].startswith("Never force-push")
    assert "headline" not in free


@pytest.mark.parametrize(
    ("setting", "limit", "write"),
    [
        ("BODY", 400, lambda n: {"content": words(n), "kind": "fact"}),
        ("HEADLINE", 15, lambda n: {"content": "x", "kind": "fact", "headline": words(n)}),
    ],
)
def test_a_refusal_gives_the_count_and_the_limit_which_is_a_setting(laptop, setting, limit, write):
    laptop.call("remember_context", **write(limit))
    with pytest.raises(InvalidInput, match=f"{limit + 1} words, and the limit is {limit}. Shorten"):
        laptop.call("remember_context", **write(limit + 1))
    laptop.restart(**{f"METACORTEX_{setting}_WORDS": limit + 1})
    laptop.call("remember_context", **write(limit + 1))


def test_a_document_has_its_own_limit_and_no_kind_has_none(laptop):
    laptop.restart(METACORTEX_DOCUMENT_WORDS=450)
    laptop.remember(words(450), kind="document")
    laptop.remember(words(451))
    with pytest.raises(InvalidInput, match="451 words, and the limit is 450"):
        laptop.remember(words(451), kind="document")


def test_text_without_spaces_is_counted_too(laptop):
    laptop.remember("今天天气很好。" * 20, kind="fact")
    with pytest.raises(InvalidInput, match="limit is 400"):
        laptop.remember("今天天气很好。" * 400, kind="fact")


def test_racing_documents_cannot_pass_the_cap_of_a_topic(world):
    world.restart(METACORTEX_DOCUMENTS_PER_TOPIC=2)
    first = world.remember("Manual 0.", kind="document")
    writes = [lambda n=n: world.remember(f"Manual {n}.", kind="document") for n in (1, 2, 3)]
    refused = [result for result in race(*writes) if isinstance(result, InvalidInput)]
    assert len(refused) == 2
    assert "already has 2 active documents, and the limit is 2" in str(refused[0])
    world.remember("Manual 0, second edition.", supersedes=first)
    world.remember("Manual 4.", kind="document", topic="another")
    assert len(world.list(filter_kind="document", filter_topic="general")) == 2


def test_no_other_door_leads_past_the_cap(laptop):
    laptop.restart(METACORTEX_DOCUMENTS_PER_TOPIC=1)
    retired = laptop.remember("Old manual.", kind="document")
    laptop.call("deprecate_context", id=retired)
    laptop.remember("Manual.", kind="document")
    note, elsewhere = laptop.remember("Note."), laptop.remember("B.", kind="document", topic="b")
    for tool, arguments in [
        ("update_context", {"id": note, "kind": "document"}),
        ("update_context", {"id": elsewhere, "topic": "general"}),
        ("rename_topic", {"topic": "b", "new_topic": "general", "merge": True}),
        ("restore_context", {"id": retired}),
    ]:
        with pytest.raises(InvalidInput, match="limit is 1"):
            laptop.call(tool, **arguments)


def test_a_rule_changes_only_by_being_superseded_and_keeps_its_severity(world):
    rule = world.remember("Never deploy on Friday.", kind="rule", severity="blocker", topic="ops")
    with pytest.raises(InvalidInput, match="supersedes"):
        world.call("update_context", id=rule, content="Deploy whenever.")
    second = world.remember("Never deploy after Thursday noon.", supersedes=rule)
    third = world.remember("Never deploy without a rollback plan.", topic="ops")
    world.call("deprecate_context", id=second, superseding_id=third)
    for id in (second, third):
        about = world.fetch(id)["metadata"]
        assert (about["kind"], about["severity"], about["topic"]) == ("rule", "blocker", "ops")


def test_tasks_and_incidents_are_listed_by_status(world):
    task, other = (world.remember(text, kind="task") for text in ("Mend it.", "Paint it."))
    incident = world.remember("The pump failed.", kind="incident")
    world.call("update_context", id=task, status="done")
    world.call("update_context", id=incident, status="archived")
    assert world.list(filter_status="open") == [other]
    assert world.list(filter_kind="task", filter_status="done") == [task]
    assert world.list(filter_status="archived") == [incident]


def test_a_fact_counts_its_fetches_without_becoming_a_revision(world):
    id = world.remember("Water boils sooner up here.", kind="fact")
    world.fetch(id)
    about = world.fetch(id)["metadata"]
    assert (about["fetch_count"], about["revision"]) == (2, 1)
