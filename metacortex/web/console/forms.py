"""Reading what a browser sent."""

from flask import request

from metacortex.domain.errors import InvalidInput


def field(name: str) -> str:
    """Browsers send every line break as CRLF."""
    return request.values.get(name, "").replace("\r\n", "\n").strip()


def optional(name: str) -> str | None:
    return field(name) or None


def number(name: str) -> int | None:
    text = field(name)
    if text and not (text.isascii() and text.isdigit() and len(text) <= 15):
        raise InvalidInput(f"`{name}` must be a whole number.")
    return int(text) if text else None


def commas(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def wants_part() -> bool:
    """The console's script asks for only the part of a page that it will replace."""
    return "X-Console-Part" in request.headers
