"""The check that a form came from one of our own pages."""

import hmac
from urllib.parse import urlsplit

from flask import request

from metacortex.web.state import public_url


def is_own_form(expected: str) -> bool:
    """Every port of a host shares its cookies, so the origin is checked too."""
    origin = request.headers.get("Origin")
    hosts = (request.host.lower(), urlsplit(public_url()).netloc.lower())
    offered = request.form.get("csrf", "").encode(errors="replace")
    is_near = origin is None or origin.partition("://")[2] in hosts
    return is_near and bool(expected) and hmac.compare_digest(offered, expected.encode())
