import click

from metacortex.cli.assistant import show_box
from metacortex.cli.output import json_option


@click.command()
@click.option("--limit", type=int, default=20, show_default=True)
@json_option
def command(limit: int, as_json: bool) -> None:
    """Show the assistant's latest replies, without collecting them."""
    show_box("outbox", limit, as_json)
