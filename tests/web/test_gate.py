import io
import json

import pytest

from metacortex.domain.limits import BODY_BYTES
from tests.support.world import ADMIN_TOKEN, MCP_HEADERS, bearer

READER, WRITER = "token-of-the-reader", "token-of-the-writer"
PROFILES = [
    {
        "id": "reader",
        "token": READER,
        "allowedTools": ["search_context"],
        "allowedOrigins": ["https://App.example/"],
    },
    {
        "id": "writer",
        "token": WRITER,
        "allowedTools": ["remember_context", "list_context"],
        "allowedFilterStates": ["wip"],
    },
]
PATH = "/clients/reader/mcp"
GOOD, BAD = {"Origin": "https://app.example"}, {"Origin": "https://elsewhere.example"}


@pytest.fixture
def gated(laptop):
    laptop.restart(MCP_CLIENT_PROFILES_JSON=json.dumps(PROFILES))
    return laptop


def tool_names(response):
    return [tool["name"] for tool in response.json["result"]["tools"]]


@pytest.mark.parametrize("path", ["/health", "/healthz"])
def test_health_needs_no_token(laptop, path):
    laptop.restart(SERVICE_NAME="ours", SERVICE_VERSION="7")
    assert laptop.http.get(path).json == {"ok": True, "service": "ours", "version": "7"}


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("OPTIONS", "/clients/nobody/mcp", BAD, 404),
        ("POST", "/clients/default/mcp", bearer(), 404),
        ("OPTIONS", PATH, BAD, 403),
        ("POST", PATH, BAD | bearer(READER), 403),
        ("POST", "/mcp", GOOD | bearer(), 403),
        ("OPTIONS", PATH, GOOD, 204),
        ("OPTIONS", PATH, {}, 204),
        ("GET", PATH, GOOD, 401),
        ("POST", PATH, bearer("wrong"), 401),
        ("POST", PATH, bearer("é"), 401),
        ("POST", PATH, bearer(WRITER), 401),
        ("POST", PATH, bearer(ADMIN_TOKEN), 401),
        ("POST", "/mcp", bearer(READER), 401),
        ("POST", "/clients/chat/mcp", bearer(ADMIN_TOKEN), 401),
        ("GET", PATH, bearer(READER), 405),
        ("DELETE", PATH, bearer(READER), 405),
        ("POST", PATH, bearer(READER), 413),
    ],
)
def test_the_gate_refuses_in_its_order(gated, method, path, headers, status):
    too_large = {"CONTENT_LENGTH": str(BODY_BYTES + 1)}
    response = gated.http.open(path, method=method, headers=headers, environ_overrides=too_large)
    assert response.status_code == status
    assert response.headers.get("WWW-Authenticate", "").startswith("Bearer") == (status == 401)


def test_a_body_of_unstated_length_is_limited_too(laptop):
    chunked = {"wsgi.input_terminated": True, "CONTENT_LENGTH": ""}
    body = io.BytesIO(b" " * (BODY_BYTES + 1))
    sent = laptop.http.post("/mcp", input_stream=body, headers=bearer(), environ_overrides=chunked)
    assert sent.status_code == 413


def test_an_allowed_origin_can_read_the_answer_even_a_refusal(gated):
    for token in (READER, "wrong"):
        response = gated.rpc("ping", path=PATH, token=token, headers=GOOD)
        assert response.headers["Access-Control-Allow-Origin"] == GOOD["Origin"]
    assert "Access-Control-Allow-Origin" not in gated.rpc("ping", path=PATH, headers=BAD).headers


def test_the_admins_origins_are_its_own(gated):
    gated.restart(MCP_ALLOWED_ORIGINS="*")
    assert gated.rpc("ping", headers=BAD).status_code == 200
    assert gated.rpc("ping", path=PATH, token=READER, headers=BAD).status_code == 403


def test_a_token_in_the_url_needs_its_setting_and_never_opens_the_admin_endpoint(gated):
    def ping(url):
        message = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        return gated.http.post(url, json=message, headers=MCP_HEADERS)

    refused = ping(f"{PATH}?auth_token={READER}")
    assert (refused.status_code, "METACORTEX_ALLOW_QUERY_TOKEN" in refused.text) == (401, True)
    gated.restart(METACORTEX_ALLOW_QUERY_TOKEN="true")
    assert ping(f"{PATH}?auth_token={READER}").status_code == 200
    assert ping(f"{PATH}?key={READER}").status_code == 200
    assert ping(f"/mcp?auth_token={ADMIN_TOKEN}").status_code == 401


def test_a_profile_lists_and_calls_only_its_tools(gated):
    assert tool_names(gated.rpc("tools/list", path=PATH, token=READER)) == ["search_context"]
    call = {"name": "remember_context", "arguments": {"content": "x"}}
    assert "error" in gated.rpc("tools/call", call, path=PATH, token=READER).json
    assert gated.total() == 0


def test_a_profile_that_may_not_see_the_default_state_uses_its_first(gated):
    draft = gated.remember("A draft.", draft=True)
    gated.remember("Settled.")
    reply = gated.rpc(
        "tools/call", {"name": "list_context"}, path="/clients/writer/mcp", token=WRITER
    )
    assert [item["id"] for item in reply.json["result"]["structuredContent"]["items"]] == [draft]


def test_the_admin_endpoint_has_allowlists_too(laptop):
    laptop.restart(MCP_ALLOWED_TOOLS="list_context, fetch_context", MCP_ALLOWED_FILTER_STATES="wip")
    assert tool_names(laptop.rpc("tools/list")) == ["fetch_context", "list_context"]
    call = {"name": "list_context", "arguments": {"filter_state": "active"}}
    assert laptop.rpc("tools/call", call).json["result"]["isError"]
