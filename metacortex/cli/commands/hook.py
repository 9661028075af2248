import click


@click.command()
@click.option("--home", metavar="FOLDER", help="The data folder. Default: METACORTEX_HOME.")
def command(home: str | None) -> None:
    """Handle one Claude Code hook event, read from standard input.

    It boots a session, recalls memories for a prompt, records a turn, or closes the session. It
    always exits 0, and notes what went wrong in hook.log in the data folder. Install it with
    `metacortex connect claude-code --hooks`.
    """
    from metacortex.integrations.hook import run_hook

    run_hook(["--home", home] if home else [])
