"""A plain, valid `tools/call`, answered without the MCP SDK.

Importing the SDK takes longer than all else that a new instance does, and most requests that start
one are tool calls. Whatever is in any way unusual is left to the SDK, which words every refusal.
"""

from typing import Any

import pydantic_core
from flask import Response, request

from metacortex.domain.access import Caller
from metacortex.domain.documents import Document
from metacortex.domain.errors import MetaCortexError
from metacortex.runtime import Runtime
from metacortex.tools.views import to_json

HANDSHAKE_REVISIONS = (None, "2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
STATELESS_REVISION = "2026-07-28"

_MCP = "io.modelcontextprotocol/"


def answer_plain_call(runtime: Runtime, caller: Caller, body: bytes) -> Response | None:
    message = _plain_call(body)
    if message is None:
        return None
    name, arguments = message["params"]["name"], message["params"].get("arguments", {})
    tool = runtime.registry.tools.get(name)
    if tool is None or not tool.is_listed(caller):
        return None
    result: Document
    try:
        value = runtime.call(caller, name, arguments, from_model=True)
        result = _result(to_json(value), is_error=False) | {"structuredContent": value}
    except MetaCortexError as error:
        result = _result(str(error), is_error=True)
    if request.headers.get("MCP-Protocol-Version") == STATELESS_REVISION:
        server = {
            "name": runtime.settings.service_name,
            "version": runtime.settings.service_version,
        }
        result |= {"resultType": "complete", "_meta": {f"{_MCP}serverInfo": server}}
    reply = to_json({"jsonrpc": "2.0", "id": message["id"], "result": result})
    return Response(reply.encode(errors="backslashreplace"), mimetype="application/json")


def _result(text: str, *, is_error: bool) -> Document:
    return {"content": [{"type": "text", "text": text}], "isError": is_error}


def _plain_call(body: bytes) -> Document | None:
    if request.mimetype != "application/json":
        return None
    try:
        message: Document = pydantic_core.from_json(body)
    except ValueError:
        return None
    match message:
        case {"jsonrpc": "2.0", "method": "tools/call", "id": id, "params": {"name": str(name)}}:
            params = message["params"]
            is_plain = (
                len(message) == 4
                and type(id) in (int, str)
                and params.keys() <= {"name", "arguments", "_meta"}
                and isinstance(params.get("arguments", {}), dict)
                and _fits_its_revision(name, params.get("_meta", {}))
            )
            return message if is_plain else None
    return None


def _fits_its_revision(name: str, meta: Any) -> bool:
    if not isinstance(meta, dict) or type(meta.get("progressToken", 0)) not in (int, str):
        return False
    revision, reserved = request.headers.get("MCP-Protocol-Version"), _reserved(meta)
    if revision in HANDSHAKE_REVISIONS:
        return not reserved
    routing = (request.headers.get("Mcp-Method"), request.headers.get("Mcp-Name"))
    return (
        revision == STATELESS_REVISION == reserved.get("protocolVersion")
        and reserved.keys() <= {"protocolVersion", "clientCapabilities", "clientInfo"}
        and isinstance(reserved.get("clientCapabilities"), dict)
        and isinstance(reserved.get("clientInfo", {}), dict)
        and routing == ("tools/call", name)
    )


def _reserved(meta: Document) -> Document:
    return {key.removeprefix(_MCP): value for key, value in meta.items() if key.startswith(_MCP)}
