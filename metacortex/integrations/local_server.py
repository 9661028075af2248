"""What `serve` leaves in the data folder for others to find. Hooks need this to load quickly."""

import os
from pathlib import Path

from metacortex.integrations.files import write_draft, write_whole

DEFAULT_URL = "http://127.0.0.1:8080"
TOKEN_FILE = "admin-token"
URL_FILE = "server-url"


def local_url(home: Path) -> str | None:
    """Where the last server on this folder listened. A killed server leaves it behind."""
    return _read(home / URL_FILE)


def local_token(home: Path) -> str | None:
    return _read(home / TOKEN_FILE)


def keep_token(home: Path) -> str:
    """The generated admin token. Racing first starts agree on one, and none sees half of it."""
    if token := local_token(home):
        return token
    import secrets

    draft = write_draft(home / TOKEN_FILE, f"mcx_{secrets.token_urlsafe(32)}\n".encode())
    try:
        os.link(draft, home / TOKEN_FILE)
    except OSError:
        # Either another start won, or this file system has no links.
        if not local_token(home):
            draft.replace(home / TOKEN_FILE)
    draft.unlink(missing_ok=True)
    return local_token(home) or ""


def announce(home: Path, url: str) -> None:
    write_whole(home / URL_FILE, f"{url}\n".encode())


def withdraw(home: Path, url: str) -> None:
    if local_url(home) == url:
        (home / URL_FILE).unlink(missing_ok=True)


def _read(path: Path) -> str | None:
    try:
        return path.read_text(encoding="utf-8").strip() or None
    except (OSError, UnicodeDecodeError):
        return None
