import click

from metacortex.cli.assistant import show_box
from metacortex.cli.output import json_option


@click.command()
@click.option("--limit", type=int, default=20, show_default=True)
@json_option
def command(limit: int, as_json: bool) -> None:
    """Show the latest messages to the assistant, and why any failed."""
    show_box("inbox", limit, as_json)
