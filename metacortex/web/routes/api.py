"""The REST API: every tool of the registry, behind the same allowlists as over MCP."""

from flask import Blueprint, Response, jsonify, request

from metacortex.web import openapi
from metacortex.web.gate import admit, allow_cors, preflight, read_json
from metacortex.web.state import public_url, runtime

_WITH_BEARER = ("api", "tokens", "assistant")

blueprint = Blueprint("api", __name__)


@blueprint.before_app_request
def answer_preflight() -> Response | None:
    is_ours = request.blueprint in _WITH_BEARER and request.path != openapi.DOCUMENT
    return preflight() if is_ours and request.method == "OPTIONS" else None


@blueprint.get(openapi.DOCUMENT)
def describe() -> Response:
    """It needs no token: it says nothing that the source code does not."""
    allow_cors("*", "GET")
    return jsonify(openapi.document(runtime(), public_url()))


@blueprint.post(f"{openapi.TOOLS}/<name>")
def call(name: str) -> Response:
    caller = admit()
    return jsonify(runtime().call(caller, name, read_json(caller)))


for path, tool in openapi.ALIASES.items():
    blueprint.add_url_rule(path, tool, call, methods=["POST"], defaults={"name": tool})
