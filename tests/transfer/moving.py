"""Importing into a test's world, and exporting from it."""

import json
from functools import partial
from pathlib import Path

from metacortex.domain.access import DEFAULT_SPACE, OWNER
from metacortex.domain.documents import from_document
from metacortex.stores.paging import scan
from metacortex.stores.shapes import Query
from metacortex.stores.tables.memories import MEMORIES
from metacortex.transfer.exporter import export_to
from metacortex.transfer.importer import run_import
from metacortex.transfer.items import Options
from tests.transfer.samples import save


def bring(world, name, content=None, *, by=OWNER, **options):
    path = Path(name) if content is None else save(name, content)
    return run_import(path, partial(world.runtime.call, by), Options(**options))


def take(world, name="backup.jsonl", format="jsonl", *, by=OWNER, **options):
    export_to(Path(name), partial(world.runtime.call, by), format, **options)
    return Path(name)


def counts(report):
    return report.created, report.unchanged, report.skipped


def stored(world, space=DEFAULT_SPACE):
    """Every memory, by its text."""
    rows = scan(world.database.store(space), Query(MEMORIES))
    return {row.data["content"]: from_document(row.id, row.data) for row in rows}


def edited(path, change):
    """Let `change` alter the data of a backup's memories, which it is given by their text."""
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    change(
        {line["data"]["content"]: line["data"] for line in lines if line.get("table") == "memories"}
    )
    return save("edited.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
