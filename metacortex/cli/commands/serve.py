import click

from metacortex.process import loading


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=8080, show_default=True)
def command(host: str, port: int) -> None:
    """Run the server in the foreground."""
    with loading():
        from metacortex.cli.serving import serve

    serve(host, port)
