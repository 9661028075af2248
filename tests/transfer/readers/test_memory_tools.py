import gzip

import pytest

from metacortex.domain.times import HOUR, parse_time
from tests.transfer.samples import MARCH_14, lines, read, refusal, zipped

MEM0 = {
    "id": "a1",
    "memory": "Buys clay in spring.",
    "user_id": "potter",
    "created_at": "2025-03-13T17:00:00-07:00",
    "categories": ["supplies"],
    "metadata": {"tags": ["clay"]},
    "role": "user",
}
ENTITY = {"name": "Kiln", "entityType": "tool", "observations": ["Runs on gas", "The kiln leaks"]}
RELATION = {"from": "Kiln", "to": "Shed", "relationType": "stands_in"}


@pytest.mark.parametrize("content", [[MEM0], {"results": [MEM0]}, lines(MEM0)])
def test_mem0_keeps_time_tags_and_owner(content):
    (item,) = read("dump.json", content).items
    assert (item["text"], item["occurred_at"]) == ("Buys clay in spring.", MARCH_14)
    assert (item["tags"], item["refs"]) == (["clay", "supplies"], ["mem0 user_id: potter"])


def test_one_page_of_a_longer_list_is_pointed_out():
    found = read("dump.json", {"count": 90, "next": "https://example.com/2", "results": [MEM0]})
    assert "other pages" in found.report.notices[0]


def test_openmemory_states_are_respected_and_its_two_files_count_once():
    rows = [
        {"id": state, "content": f"Was {state}.", "state": state, "app_id": "1"}
        for state in ("active", "paused", "archived", "deleted")
    ]
    files = {
        "memories.json": {"apps": [], "memories": rows},
        "memories.jsonl.gz": gzip.compress(lines(*rows).encode()),
    }
    assert read("backup.zip", zipped(files)).each("state") == ["active", "wip", "deprecated"]


def test_the_mem0_plugins_file_holds_many_memories():
    block = (
        "---\nid: {0}\ncreated_at: 2025-03-14\ntype: decision\nconfidence: 0.9\n---\nFact {0}.\n\n"
    )
    found = read("out.md", block.format(1) + block.format(2))
    assert found.texts == ["Fact 1.", "Fact 2."]
    assert (found.items[0]["tags"], found.items[0]["confidence"]) == (["decision"], 0.9)


@pytest.mark.parametrize(
    "content",
    [
        lines({"type": "entity", **ENTITY}, {"type": "relation", **RELATION}).rstrip(),
        lines({"type": "entity", **ENTITY}, {"type": "relation", **RELATION}).replace("\n", ""),
        {"entities": [ENTITY], "relations": [RELATION]},
    ],
)
def test_each_observation_of_a_graph_names_its_subject(content):
    found = read("memory.json", content)
    assert found.texts == ["Kiln: Runs on gas", "The kiln leaks", "Kiln stands in Shed"]
    assert found.items[2]["entities"] == ["Kiln", "Shed"]


def test_memory_service_times_are_seconds():
    row = {"content": "Wedge first.", "content_hash": "ab", "tags": ["untagged"]}
    row |= {"memory_type": "decision", "created_at": (MARCH_14 + HOUR) / 1000}
    (item,) = read("out.json", {"export_metadata": {}, "memories": [row]}).items
    assert (item["occurred_at"], item["tags"]) == (MARCH_14 + HOUR, ["decision"])


def test_basic_memory_observations_keep_their_validity():
    note = (
        "---\ntitle: Kiln\npermalink: tools/kiln\n---\nBought used.\n"
        "- [fact] @effective[2025-03-14,2025-06-01) Fires to cone 6 #heat\n- [ ] Not one\n"
    )
    fact, prose = read("kiln.md", note).items
    assert (fact["text"], fact["tags"]) == ("Kiln: Fires to cone 6", ["fact", "heat"])
    assert (fact["valid_from"], fact["valid_until"]) == (MARCH_14, parse_time("2025-06-01"))
    assert prose["text"] == "Kiln: Bought used.\n- [ ] Not one"


@pytest.mark.parametrize(
    "pasted",
    [
        "[2025-03-14] Owns a kiln.\nSells mugs.\n[unknown] - Rents a shed.",
        "Sure!\n```\n## Facts\n[2025-03-14] – Owns a kiln.\n[date] - Sells mugs.\n"
        "[n/a] — Rents a shed.\n```\nIs that all?",
        "1. [March 14, 2025]. Owns a kiln.\n2. Sells mugs.\n3) Rents a\n   shed.",
        "• 14/03/2025: Owns a kiln.\n\n• Sells mugs.\n\n• Rents a shed.",
    ],
)
def test_a_pasted_list_gives_a_memory_a_line(pasted):
    found = read("pasted.txt", pasted)
    assert found.texts == ["Owns a kiln.", "Sells mugs.", "Rents a shed."]
    assert found.each("occurred_at") == [MARCH_14, None, None]


def test_plain_paragraphs_are_a_list_unless_told_otherwise():
    text = "Owns a kiln.\n\nSells mugs."
    assert len(read("copied.txt", text).items) == 2
    assert read("copied.txt", text, layout="document").texts == [text]


def test_a_pasted_date_that_reads_both_ways_names_the_flag():
    assert "--date-order" in refusal("pasted.txt", "[03/04/2025] - Owns a kiln.")
