"""The REST API: every tool of the registry, behind the same allowlists as over MCP."""

from flask import Blueprint, Response, jsonify

from metacortex.web.gate import admit, read_json
from metacortex.web.state import runtime

ALIASES = {
    "/api/v1/memory/store": "remember_context",
    "/api/v1/memory/search": "search_context",
    "/api/v1/memory/forget": "forget_context",
    "/api/v1/session/message": "record_turn",
    "/api/v1/session/end": "end_session",
}

blueprint = Blueprint("api", __name__)


@blueprint.post("/api/v1/tools/<name>")
def call(name: str) -> Response:
    caller = admit()
    return jsonify(runtime().call(caller, name, read_json(caller)))


for path, tool in ALIASES.items():
    blueprint.add_url_rule(path, tool, call, methods=["POST"], defaults={"name": tool})
