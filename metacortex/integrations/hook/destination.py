"""Which store a hook uses, found without the cost of loading the settings.

The working folder's `.env` is never read: a hook runs in strangers' repositories.
"""

import os
import re
import time
from pathlib import Path

from metacortex.domain.encoding import decode_text
from metacortex.integrations import local_server
from metacortex.integrations.hook.failures import Failure
from metacortex.integrations.hook.server import Server

# `connect --hooks --url` writes it, for the hooks alone.
SERVER_FILE = "hook.env"
_HEALTH_SECONDS = 1.0
_NAMES = ("METACORTEX_URL", "METACORTEX_TOKEN", "MCP_ADMIN_TOKEN")
_LINE = (
    rf"""(?im)^[ \t]*(?:export[ \t]+)?({"|".join(_NAMES)})[ \t]*=[ \t]*(?:"(.*?)"|'(.*?)'|(\S*))"""
)


def data_folder(chosen: str | None) -> Path:
    if chosen := chosen or os.environ.get("METACORTEX_HOME", "").strip():
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("metacortex", appauthor=False)


def find_server(home: Path, deadline: float) -> Server | None:
    """The configured server; or else a `serve` on this folder; or else none."""
    given = {name: value for name in _NAMES if (value := os.environ.get(name, "").strip())}
    variables = read_names(home / ".env") | given
    if "METACORTEX_URL" not in given:
        variables |= read_names(home / SERVER_FILE)
    if url := variables.get("METACORTEX_URL"):
        if not (token := variables.get("METACORTEX_TOKEN")):
            raise Failure("METACORTEX_URL is set, so METACORTEX_TOKEN must be set too.")
        return Server(url, token)
    url = local_server.local_url(home)
    token = variables.get("MCP_ADMIN_TOKEN") or local_server.local_token(home)
    if not url or not token:
        return None
    server = Server(url, token, is_local=True)
    # A killed server leaves its address behind, and another program may have the port by now.
    return server if server.is_healthy(min(deadline, time.monotonic() + _HEALTH_SECONDS)) else None


def read_names(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    lines = re.findall(_LINE, decode_text(path.read_bytes()))
    return {name.upper(): value for name, *forms in lines if (value := "".join(forms).strip())}
