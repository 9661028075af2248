"""Where a data command's tools are: in this process, or on a server."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from metacortex.client.choice import remote_tools as remote_tools
from metacortex.client.choice import tools_for

Call = Callable[[str, dict[str, Any]], dict[str, Any]]


@contextmanager
def open_tools() -> Iterator[Call]:
    from metacortex.settings import load_settings

    with closing(tools_for(load_settings())) as tools:
        yield tools.call


def call_tool(name: str, **arguments: Any) -> dict[str, Any]:
    """Call one tool with the options that were given."""
    with open_tools() as call:
        return call(name, given(arguments))


def manage_tokens(name: str, **arguments: Any) -> dict[str, Any]:
    from metacortex.settings import load_settings

    with closing(tools_for(load_settings())) as tools:
        return tools.manage(name, given(arguments))


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in options.items()
        if value is not None and value is not False and value != ()
    }
