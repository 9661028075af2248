from typing import Any

import click

from metacortex.cli.connection import call_tool
from metacortex.cli.output import json_option, print_json, print_memories, say


@click.command()
@click.argument("id", required=False)
@click.option("--cascade", is_flag=True, help="Also erase the memories that may hold its text.")
@click.option("--query", help="Only list candidates to forget.")
@json_option
def command(as_json: bool, **wanted: Any) -> None:
    """Erase a memory and its history for good."""
    result = call_tool("forget_context", **wanted)
    if as_json:
        print_json(result)
    elif "candidates" in result:
        print_memories(result["candidates"])
        say("Nothing was erased. Erase one with: metacortex forget ID", err=True)
    else:
        say(f"Erased {', '.join(result['erased_ids'])}")
        if left := [id for id in result["affected_ids"] if id not in result["erased_ids"]]:
            say(f"These may still hold its text: {', '.join(left)}")
