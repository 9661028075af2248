"""The last exchange in a Claude Code transcript. Tool output is never taken from it."""

import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

# A turn's tool output can be bulky. This much of the file's end is searched for its prompt.
TRANSCRIPT_TAIL_BYTES = 16 * 1024 * 1024
_NOT_SPEECH = ("isMeta", "isSidechain", "isCompactSummary", "isApiErrorMessage")
# What a call was about. Commands and edits stay out: they can hold anything.
_SUBJECTS = ("file_path", "notebook_path", "path", "id")


@dataclass(slots=True)
class Exchange:
    line_id: str = ""
    prompt: str = ""
    reply: str = ""
    tool_calls: list[str] = field(default_factory=list)


def last_exchange(path: Path) -> Exchange:
    exchange, replies, is_final = Exchange(), list[str](), True
    for raw in reversed(_tail(path).split(b"\n")):
        line = _parse(raw)
        if line.get("type") not in ("user", "assistant") or any(map(line.get, _NOT_SPEECH)):
            continue
        blocks = _blocks(line)
        texts = [str(block.get("text") or "") for block in blocks if block.get("type") == "text"]
        if line["type"] == "assistant":
            calls = [_brief(block) for block in blocks if block.get("type") == "tool_use"]
            exchange.tool_calls[:0] = calls
            # The answer is what follows the last tool call; the rest is commentary on the work.
            is_final = is_final and not (calls and replies)
            replies[:0] = texts if is_final else []
        elif texts and not any(block.get("type") == "tool_result" for block in blocks):
            exchange.prompt = "\n".join(texts)
            exchange.line_id = str(line.get("uuid") or line.get("timestamp") or "")
            break
    exchange.reply = "\n\n".join(replies)
    return exchange


def _tail(path: Path) -> bytes:
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - TRANSCRIPT_TAIL_BYTES))
            return file.read(TRANSCRIPT_TAIL_BYTES)
    except OSError:
        return b""


def _parse(raw: bytes) -> dict[str, Any]:
    try:
        line = json.loads(raw.decode("utf-8-sig", "replace"))
    except (ValueError, RecursionError):
        return {}  # The last line may be half written.
    return line if isinstance(line, dict) else {}


def _blocks(line: dict[str, Any]) -> list[dict[str, Any]]:
    message = line.get("message")
    content = message.get("content") if isinstance(message, dict) else None
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [each for each in content if isinstance(each, dict)] if isinstance(content, list) else []


def _brief(call: dict[str, Any]) -> str:
    given = call.get("input")
    subjects = [given.get(name) for name in _SUBJECTS] if isinstance(given, dict) else []
    subject = next((each for each in subjects if isinstance(each, str)), "")
    return re.sub(r"\s+", " ", f"{call.get('name')} {subject}").strip()
