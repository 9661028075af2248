"""`search` and `fetch` for ChatGPT's research modes."""

import json

import jsonschema
import pytest

from metacortex.domain import limits
from metacortex.domain.errors import Forbidden, NotFound
from tests.support.world import caller

PROFILE = {"id": "research", "token": "for-research", "allowedTools": ["search", "fetch"]}
ENDPOINT = {"path": "/clients/research/mcp", "token": PROFILE["token"]}


@pytest.fixture
def server(laptop):
    laptop.restart(
        MCP_CLIENT_PROFILES_JSON=json.dumps([PROFILE]),
        METACORTEX_PUBLIC_URL="https://memory.example/base/",
    )
    return laptop


def tools(server, **endpoint):
    return {t["name"]: t for t in server.rpc("tools/list", **endpoint).json["result"]["tools"]}


def call(server, name, **arguments):
    params = {"name": name, "arguments": arguments}
    result = server.rpc("tools/call", params, **ENDPOINT).json["result"]
    assert [json.loads(block["text"]) for block in result["content"]] == [
        result["structuredContent"]
    ]
    jsonschema.validate(
        result["structuredContent"], tools(server, **ENDPOINT)[name]["outputSchema"]
    )
    return result["structuredContent"]


def test_they_are_listed_only_where_a_profile_names_them(server):
    listed = tools(server, **ENDPOINT)
    assert list(listed) == ["search", "fetch"]
    assert all(each["annotations"]["readOnlyHint"] for each in listed.values())
    assert not listed.keys() & tools(server).keys()


def test_a_result_is_cited_by_its_page_in_the_console(server):
    id = server.remember("The boiler was serviced in October.", headline="Boiler service")
    server.remember("Lentils need no soaking.")
    cited = {
        "id": id,
        "title": "Boiler service",
        "text": "The boiler was serviced in October.",
        "url": f"https://memory.example/base/console/memories/{id}",
    }
    assert call(server, "search", query="when was the heating checked")["results"][0] == cited
    fetched = call(server, "fetch", id=id)
    assert fetched.pop("metadata")["topic"] == "general" and fetched == cited


def test_a_citation_has_a_url_even_with_no_server(laptop):
    id = laptop.remember("The boiler was serviced in October.")
    assert laptop.call("fetch", id=id)["url"] == f"memory://memories/{id}"


def test_a_long_text_goes_on_at_the_next_id(laptop, monkeypatch):
    monkeypatch.setattr(limits, "REPLY_CHARS", 5_000)
    text = "\n".join(f"Radiator {n} was bled." for n in range(220))
    id, pages = laptop.remember(text), []
    while id:
        page = laptop.call("fetch", id=id)
        pages.append(page["text"])
        id = page["metadata"].get("next_id")
    assert len(pages) > 1 and "".join(pages) == text


def test_they_keep_to_the_profiles_states_and_tools(laptop):
    old = laptop.remember("The boiler burns oil.")
    new = laptop.remember("The boiler burns gas.", supersedes=old)
    assert laptop.call("fetch", id=old)["metadata"]["current_id"] == new
    reader = caller(tools=["search", "fetch"], states=["active"])
    assert [r["id"] for r in laptop.call("search", by=reader, query="oil")["results"]] == [new]
    with pytest.raises(NotFound):
        laptop.call("fetch", by=reader, id=old)
    with pytest.raises(Forbidden):
        laptop.call("fetch", by=caller(tools=["search_context"]), id=new)
