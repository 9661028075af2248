"""A small life, as each format version stored it, with the answers that it gave then.

`python -m tests.release.sample HOST:PORT` writes the folder of the current format, with the
Firestore emulator at that address. A released folder is never written again.
"""

import gzip
import json
import shutil
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2

from metacortex.domain.access import OWNER
from metacortex.models.local import LocalEmbedder
from metacortex.stores.firestore import FirestoreDatabase
from metacortex.stores.sqlite import SqliteDatabase
from metacortex.stores.sqlite.migrations import MIGRATIONS
from metacortex.transfer.exporter import export_to
from metacortex.transfer.importer import run_import
from tests.support.world import World, bearer

FORMATS = Path(__file__).with_name("formats")
CURRENT = FORMATS / str(len(MIGRATIONS))
THEN = 1_798_000_000_000
SHELVES = "text,date\nShelf one holds bisque ware.,2025-01-02\nShelf two is empty.,2025-01-03\n"
SEARCHES = {
    "what heats the kiln": "The kiln is electric.",
    "轮胎": "把轮胎放进车库",
    "frost on the pipes": "# Studio manual",
    "which clay did we order": "We ordered the speckled stoneware.",
}


def world_then(database, embedder, home):
    world = World(database, embedder, home)
    world.clock.now = THEN
    return world


def import_shelves(world, folder):
    (path := folder / "shelves.csv").write_text(SHELVES)
    return run_import(path, partial(world.runtime.call, OWNER))


def documents_url(emulator, project):
    return f"http://{emulator}/v1/projects/{project}/databases/(default)/documents"


def post(url, body):
    reply = httpx2.post(url, json=body, headers=bearer("owner"), trust_env=False, timeout=60)
    return reply.raise_for_status().json()


def _live(world, folder):
    old = world.remember("The kiln is gas.", tags=["kiln"], valid_from="2020-01-01")
    new = world.remember("The kiln is electric.", supersedes=old, speaker="potter", confidence=0.9)
    world.call("update_context", id=new, tags=["kiln", "power"], entities=["Kiln"])
    world.remember("把轮胎放进车库", topic="家", occurred_at="2024-03-01T10:00:00Z")
    world.remember("Never open a hot kiln.", kind="rule", severity="blocker", topic="studio")
    world.remember("Mend the wheel.", kind="task", topic="studio", ttl_seconds=86_400)
    filler = "Wipe the benches and sweep the floor at the end of each day. " * 20
    manual = f"# Studio manual\n\n{filler}\n\n## Winter\n\nDrain the hose before it freezes."
    world.remember(manual, kind="document", topic="studio")
    for text in ("Glaze test one crazed.", "Glaze test two held."):
        world.remember(text, draft=True, topic="glaze")
    world.call("consolidate_context", topic="glaze", content="Only the second glaze test held.")
    world.remember("An idea for a teapot.", draft=True)
    lines = [("user", "Which clay is coming?"), ("assistant", "We ordered the speckled stoneware.")]
    messages = [{"role": role, "content": text} for role, text in lines]
    world.call("record_turn", session_id="s", turn_id="1", topic="studio", messages=messages)
    world.call("end_session", session_id="s", handoff_note="The clay is due on Friday.")
    import_shelves(world, folder)
    world.call("forget_context", id=world.search("Shelf two is empty")[0])
    world.drain()

    person = {"tenant": "studio", "user": "potter"}
    token = world.http.post("/admin/v1/tokens", json=person, headers=bearer()).json["token"]
    for body in ({"content": "My apron is blue."}, {"content": "We shut at six.", "shared": True}):
        world.http.post("/api/v1/memory/store", json=body, headers=bearer(token))
    return {"token": token, "calls": list(_answers(world))}


def _answers(world):
    lists = [{"filter_state": state} for state in ("active", "wip", "merged", "deprecated")]
    lists.append({"turns": True})
    ids = [id for arguments in lists for id in world.list(**arguments)]
    calls = [("list_context", arguments) for arguments in lists]
    calls += [(tool, {"id": id}) for id in ids for tool in ("memory_history", "fetch_context")]
    calls.append(("list_sessions", {}))
    return ([tool, arguments, world.call(tool, **arguments)] for tool, arguments in calls)


def _save(path, value):
    text = json.dumps(value, ensure_ascii=False)
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


def write(emulator, scratch):
    CURRENT.mkdir(parents=True)
    embedder = LocalEmbedder()
    with closing(SqliteDatabase(scratch / "memory.db")) as database:
        world = world_then(database, embedder, scratch)
        _save(CURRENT / "sqlite-answers.json.gz", _live(world, scratch))
        export_to(CURRENT / "backup.jsonl", partial(world.runtime.call, OWNER), "jsonl")
    shutil.copy(scratch / "memory.db", CURRENT)

    project = f"sample-{scratch.name.lower().replace('_', '')}"
    with closing(FirestoreDatabase(project, emulator_host=emulator)) as database:
        answers = _live(world_then(database, embedder, scratch), scratch)
        _save(CURRENT / "firestore-answers.json.gz", answers)
    everything = {"structuredQuery": {"from": [{"allDescendants": True}]}}
    found = post(f"{documents_url(emulator, project)}:runQuery", everything)
    documents = [each["document"] for each in found if "document" in each]
    by_path = {each["name"].partition("/documents/")[2]: each["fields"] for each in documents}
    _save(CURRENT / "firestore.json.gz", by_path)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        write(sys.argv[1], Path(folder))
