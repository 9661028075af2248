"""Every setting, read from the environment and `.env` files and validated once."""

import io
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from dotenv.parser import parse_stream
from pydantic import ValidationError

from metacortex.domain.encoding import decode_text
from metacortex.domain.errors import Misconfigured
from metacortex.settings.access import AccessSettings
from metacortex.settings.assistant import AssistantSettings
from metacortex.settings.cloud import CloudSettings
from metacortex.settings.models import ModelSettings
from metacortex.settings.oauth import OAuthSettings
from metacortex.settings.profiles import ProfileSettings
from metacortex.settings.search import SearchSettings
from metacortex.settings.server import ServerSettings
from metacortex.settings.sessions import SessionSettings
from metacortex.settings.writing import WritingSettings

FUNCTION_DEFAULTS = {
    "METACORTEX_STORE": "firestore",
    "METACORTEX_EMBEDDER": "gemini",
    "METACORTEX_CHAT": "gemini",
}

# What a web page, a word processor or a join of two files leaves in a copied line.
_INVISIBLE = re.compile("[\ufeff\u200b\u2060\x1a]")
_CURLY_QUOTED = re.compile(r"^([^=\n]*=[ \t]*)[“”„‘’]([^'\n]*)[“”‘’][ \t]*$", re.MULTILINE)
# Between double quotes, the `\t` of `C:\temp` would be read as a tab.
_WINDOWS_PATH = re.compile(r'^([^=\n]*=[ \t]*)"([A-Za-z]:\\(?!\\)[^"\n]*)"', re.MULTILINE)


class Settings(
    ServerSettings,
    ProfileSettings,
    ModelSettings,
    SearchSettings,
    WritingSettings,
    SessionSettings,
    AccessSettings,
    OAuthSettings,
    AssistantSettings,
    CloudSettings,
):
    def is_explicit(self, name: str) -> bool:
        """Whether somebody chose this value, as opposed to leaving the default."""
        return name in self.model_fields_set


def parse_settings(variables: Mapping[str, str]) -> Settings:
    """Validate variables by name. An empty one counts as unset."""
    given = {name: variables.get(name.upper(), "").strip() for name in Settings.model_fields}
    try:
        settings = Settings.model_validate({name: value for name, value in given.items() if value})
    except ValidationError as error:
        # Pydantic's own text quotes the values, and some of them are secrets.
        faults = [_describe(fault["loc"], fault["msg"]) for fault in error.errors()]
        raise Misconfigured("Invalid settings. " + "; ".join(faults)) from None
    if settings.metacortex_store == "sqlite" and variables.get("K_SERVICE"):
        raise Misconfigured(
            "METACORTEX_STORE=sqlite would lose every memory on Cloud Run, whose disk does not "
            "last. Set METACORTEX_STORE=firestore."
        )
    return settings


def read_variables(*, working_folder: bool = True) -> dict[str, str]:
    """The environment, over `./.env`, over the `.env` in `METACORTEX_HOME`.

    A command that a client starts inside any repository passes `working_folder=False`, so that
    a stranger's `.env` cannot send memories elsewhere.
    """
    variables = read_env_file(Path(".env")) if working_folder else {}
    variables.update({name: value for name, value in os.environ.items() if value})
    home = parse_settings({"METACORTEX_HOME": variables.get("METACORTEX_HOME", "")}).metacortex_home
    return read_env_file(home / ".env") | variables


def load_settings(
    defaults: Mapping[str, str] | None = None, *, working_folder: bool = True
) -> Settings:
    return parse_settings({**(defaults or {}), **read_variables(working_folder=working_folder)})


def _describe(location: tuple[int | str, ...], message: str) -> str:
    message = message.removeprefix("Value error, ")
    if not location:
        return message
    return f"{'.'.join([str(location[0]).upper(), *map(str, location[1:])])}: {message}"


def read_env_file(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    try:
        text = decode_text(path.read_bytes())
    except (OSError, UnicodeDecodeError) as error:
        raise Misconfigured(f"Cannot read {path}: {error}") from None
    text = _CURLY_QUOTED.sub(r"\1'\2'", _INVISIBLE.sub("", text))
    text = _WINDOWS_PATH.sub(
        lambda found: found[1] + json.dumps(found[2], ensure_ascii=False), text
    )
    variables = {}
    for line in parse_stream(io.StringIO(text)):
        name, written = (line.key or "").upper().removeprefix("$ENV:"), line.original.string
        if line.value in ("[", "[{") and name.lower() in Settings.model_fields:
            raise Misconfigured(f"{path}: put {name} on one line, or between single quotes.")
        if line.value:
            variables[name] = line.value
        # The file may serve other programs too, so only a broken line of ours stops anything.
        elif line.error or line.value is None:
            first, *swallowed = written.strip().split("\n")
            if ours := _setting_in(first):
                raise Misconfigured(
                    f"{path}: cannot read the line of {ours}. Write it as {ours}=value, with "
                    "single quotes around a value that holds double ones."
                )
            if ours := next(filter(None, map(_setting_in, swallowed)), None):
                raise Misconfigured(f"{path}: a quote that opens above {ours} is not closed.")
    return variables


def _setting_in(line: str) -> str | None:
    start = line.strip().lower().removeprefix("export ").removeprefix("set ").removeprefix("$env:")
    names = [name for name in Settings.model_fields if start.startswith(name)]
    return max(names, key=len).upper() if names else None
