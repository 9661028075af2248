"""What a person sees when the file or its disk is bad. The store's side is in tests/stores."""

import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from benchmarks.faults.bench import Remembering
from benchmarks.faults.disk import PAGE, UNSHARE
from metacortex.domain.errors import Misconfigured
from metacortex.stores.sqlite import SqliteDatabase
from tests.support.world import World

DAMAGED_PAGES = 40


def test_a_full_disk_is_named_and_loses_nothing(local_embedder):
    mount = [*UNSHARE, "mount", "-t", "tmpfs", "tmpfs", "."]
    if not shutil.which("unshare") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs Linux, with `unshare` and user namespaces")
    command = [sys.executable, "-m", "benchmarks.faults.disk", "--levels=6", "--step=20"]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert "write: refused" in run.stdout and "write: done" in run.stdout


def test_damage_anywhere_gives_the_cure_or_the_right_answer(
    laptop, sqlite_path, local_embedder, home
):
    ids = [laptop.remember(f"Crate {n} holds pears.", tags=["fruit"]) for n in range(6)]
    laptop.database.close()
    sound, chance, embedder = (
        sqlite_path.read_bytes(),
        random.Random(1),
        Remembering(local_embedder),
    )
    pages = range(0, len(sound), PAGE)
    noticed = 0
    for start in chance.sample(pages, min(DAMAGED_PAGES, len(pages))):
        junk = chance.choice([bytes(PAGE), chance.randbytes(PAGE)])
        sqlite_path.write_bytes(sound[:start] + junk + sound[start + PAGE :])
        try:
            with closing(SqliteDatabase(sqlite_path)) as database:
                assert database.problems(), start
                world = World(database, embedder, home)
                assert world.list() == ids[::-1]
                assert sorted(world.search("pears", limit=9)) == sorted(ids)
                world.remember("Crate 9 holds plums.")
                world.call("forget_context", id=ids[0])
        except Misconfigured as error:
            assert "damaged" in str(error) and "backup" in str(error)
            noticed += 1
    assert noticed


def newer(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 999")


@pytest.mark.parametrize(
    ("harm", "cure"),
    [
        (newer, "Upgrade MetaCortex"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "Restore it from a backup"),
    ],
)
def test_each_command_says_the_cure_and_leaves_the_file_alone(shell, home, harm, cure):
    SqliteDatabase(path := home / "memory.db").close()
    harm(path)
    before = path.read_bytes()
    for words in ("remember pears", "search pears", "export all.jsonl", "doctor", "serve --port 0"):
        result = shell(*words.split())
        assert (result.exit_code, cure in " ".join(result.output.split())) == (1, True), words
    assert path.read_bytes() == before
    assert not Path("all.jsonl").exists()
