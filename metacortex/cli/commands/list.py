from typing import Any

import click

from metacortex.cli import options
from metacortex.cli.connection import call_tool
from metacortex.cli.output import json_option, print_json, print_memories, say


@click.command()
@options.filters
@click.option("--turns", is_flag=True, help="List raw conversation turns instead.")
@click.option("--cursor", help="Go on from an earlier page.")
@json_option
def command(as_json: bool, **filters: Any) -> None:
    """List memories, newest first."""
    result = call_tool("list_context", **filters)
    if as_json:
        print_json(result)
        return
    print_memories(result["items"])
    if not result["items"]:
        hint = "" if filters["turns"] else " For the turns of conversations, add --turns."
        say(f"No memories here.{hint}", err=True)
    if result["next_cursor"]:
        say(f"There are more: add --cursor {result['next_cursor']}", err=True)
