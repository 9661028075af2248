from pathlib import Path

import click

from metacortex.cli.output import json_option


@click.command()
@click.option("--project", help="Migrate the Firestore of this Google Cloud project.")
@click.option("--to-collection", metavar="NAME", help="Re-embed into this Firestore collection.")
@click.option(
    "--to-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Re-embed into this SQLite file.",
)
@json_option
def command(
    project: str | None, to_collection: str | None, to_file: Path | None, as_json: bool
) -> None:
    """Add keyword search to old memories, or re-embed a store.

    Alone, it completes the earlier MetaCortex's collection in place. With a target, it copies the
    store there under the embedding model that your settings name, and only reads the source.

    Run it again to resume, or to pick up later writes.
    """
    if to_collection is not None and to_file is not None:
        raise click.UsageError("Give --to-collection or --to-file, not both.")
    from metacortex.cli.migrating import migrate

    migrate(project, to_collection, to_file, as_json=as_json)
