"""The paths of the REST API, and its OpenAPI document, made from the registry."""

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from metacortex.domain.documents import Document
from metacortex.runtime import Runtime
from metacortex.tools.accounts import ACCOUNTS
from metacortex.tools.registry import Tool
from metacortex.tools.results import RESULTS

DOCUMENT = "/api/v1/openapi.json"
TOOLS = "/api/v1/tools"
ME = "/api/v1/auth/me"
TOKENS = "/admin/v1/tokens"
ALIASES = {
    "/api/v1/memory/store": "remember_context",
    "/api/v1/memory/search": "search_context",
    "/api/v1/memory/forget": "forget_context",
    "/api/v1/session/message": "record_turn",
    "/api/v1/session/end": "end_session",
}

_FAILURES = {
    "400": ("InvalidInput", "The arguments are wrong, and nothing was changed."),
    "401": ("Unauthorized", "The token is missing, wrong, expired or revoked."),
    "403": ("Forbidden", "The token's profile does not allow this, or this origin."),
    "404": ("NotFound", "There is no such thing, or the token may not see it."),
    "409": ("Conflict", "It has changed since it was read."),
    "413": ("TooLarge", "The body is over the limit."),
    "429": ("RateLimited", "The token is over its rate. Wait for `Retry-After` seconds."),
    "500": ("InternalError", "A fault in the server."),
    "503": ("Unavailable", "The store or a model failed, or a setting is missing."),
}
# What an argument takes beyond its plain type, by the validator that reads it first.
_WIDENED: dict[str, Document] = {
    "_time": {"type": ["string", "number"], "description": "ISO 8601, or epoch milliseconds."},
    "_as_text": {"type": ["string", "integer"]},
    "_as_line": {"type": ["string", "object"]},
}
_TEXT = {"type": "string"}
_ERROR = {
    "type": "object",
    "required": ["error"],
    "properties": {
        "error": {
            "type": "object",
            "required": ["code", "message"],
            "properties": {"code": _TEXT, "message": _TEXT},
        }
    },
}


class _Exact(GenerateJsonSchema):
    """MCP's schemas are flattened for models. A program is told all that is accepted."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate_inner(self, schema: Any) -> Document:
        found = super().generate_inner(schema)
        if schema["type"] == "function-before":
            return found | _WIDENED.get(schema["function"]["function"].__name__, {})
        return found


def document(runtime: Runtime, url: str) -> Document:
    tools, accounts = runtime.registry.tools, ACCOUNTS.tools
    bodies, results, schemas = _schemas([*tools.values(), *accounts.values()])

    def operation(tool: Tool, tag: str, id: str | None = None, status: str = "200") -> Document:
        failures = {
            code: {"$ref": f"#/components/responses/{name}"}
            for code, (name, _) in _FAILURES.items()
        }
        done = {"description": "Done.", "content": _json(results[tool.name])}
        return {
            "operationId": id or tool.name,
            "tags": [tag],
            "description": tool.description + " Only for the admin token." * tool.admin_only,
            "responses": {status: done, **failures},
        }

    def post(tool: Tool, tag: str, id: str | None = None, status: str = "200") -> Document:
        body = {"required": "required" in bodies[tool.name], "content": _json(bodies[tool.name])}
        return {"post": operation(tool, tag, id, status) | {"requestBody": body}}

    def with_parameters(tool: Tool, place: str, id: str | None = None) -> Document:
        body = bodies[tool.name]
        needed = body.get("required", ())
        parameters = [
            {"name": name, "in": place, "required": name in needed, "schema": schema}
            for name, either in body["properties"].items()
            for schema in either.get("anyOf", [either])[:1]
        ]
        return operation(tool, "tokens", id) | {"parameters": parameters}

    paths = {
        path: post(tools[name], path.split("/")[3], "_".join(path.split("/")[3:]))
        for path, name in ALIASES.items()
        if name in tools
    }
    paths |= {f"{TOOLS}/{name}": post(tool, "tools") for name, tool in tools.items()}
    paths[ME] = {"get": operation(accounts["who_am_i"], "tokens")}
    paths[TOKENS] = {
        "get": with_parameters(accounts["list_tokens"], "query"),
        **post(accounts["create_token"], "tokens", status="201"),
        "delete": with_parameters(accounts["revoke_token"], "query", "revoke_token_by_query"),
    }
    paths[f"{TOKENS}/{{prefix}}"] = {"delete": with_parameters(accounts["revoke_token"], "path")}
    error = _json({"$ref": "#/components/schemas/Error"})
    return {
        "openapi": "3.1.0",
        "info": {
            "title": runtime.settings.service_name,
            "version": runtime.settings.service_version,
        },
        "servers": [{"url": url}],
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
            "schemas": {**schemas, "Error": _ERROR},
            "responses": {
                name: {"description": text, "content": error} for name, text in _FAILURES.values()
            },
        },
    }


def _schemas(tools: list[Tool]) -> tuple[Document, Document, Document]:
    """Each tool's body and result, by its name, and the named schemas that they refer to."""
    kinds = [(("body", tool.name), tool.arguments) for tool in tools]
    typed: list[Any] = [(("result", name), kind) for name, kind in RESULTS.items()]
    found, shared = TypeAdapter.json_schemas(
        [(key, "validation", TypeAdapter(kind)) for key, kind in kinds + typed],
        ref_template="#/components/schemas/{model}",
        schema_generator=_Exact,
    )
    named: Document = shared["$defs"]
    bodies, results, inlined = {}, {}, set()
    for tool in tools:
        name = found[("body", tool.name), "validation"]["$ref"].rpartition("/")[2]
        inlined.add(name)
        bodies[tool.name] = _body(named[name])
        result = found.get((("result", tool.name), "validation"))
        results[tool.name] = result or tool.output_schema or {"type": "object"}
    return bodies, results, {name: each for name, each in named.items() if name not in inlined}


def _body(schema: Document) -> Document:
    """An argument that is null counts as left out, whatever its name."""
    needed = schema.get("required", ())
    properties = {
        name: each if name in needed else _or_null(each)
        for name, each in schema["properties"].items()
    }
    body = {"type": "object", "properties": properties, "additionalProperties": {"type": "null"}}
    return body | ({"required": needed} if needed else {})


def _or_null(schema: Document) -> Document:
    if {"type": "null"} in schema.get("anyOf", ()):
        return schema
    outer: Document = {name: schema[name] for name in ("description", "default") if name in schema}
    inner = {name: value for name, value in schema.items() if name not in outer}
    return {"anyOf": [inner, {"type": "null"}], **outer}


def _json(schema: object) -> Document:
    return {"application/json": {"schema": schema}}
