import csv
import io
import zipfile
from functools import partial
from pathlib import Path

import pytest
import yaml

from metacortex.domain.errors import InvalidInput
from metacortex.transfer import exporter
from tests.support.world import OWNER
from tests.transfer.moving import take
from tests.transfer.samples import read, save

FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@now", "＝A1", "'=A1", "fine;=HYPERLINK(A1)"]


def test_no_cell_can_become_a_formula_and_the_text_comes_back(laptop):
    for text in FORMULAS:
        laptop.remember(text, topic=text, tags=[text])
    text = take(laptop, "out.csv", "csv").read_text("utf-8-sig")
    for separator in ",;":
        cells = [c for row in csv.reader(io.StringIO(text), delimiter=separator) for c in row]
        assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@＝"))]
    assert read("out.csv").texts == FORMULAS


def test_a_vault_has_safe_names_properties_and_links_that_resolve(laptop):
    old = laptop.remember("Kiln: gas?", topic="../up", tags=["hot stuff"])
    laptop.remember("Kiln: gas", supersedes=old)
    laptop.remember("CON", topic="nul")
    vault = take(laptop, "vault", "markdown")
    notes = {path.relative_to(vault).as_posix(): path.read_text() for path in vault.rglob("*.md")}
    assert set(notes) == {"up/Kiln gas.md", "up/Kiln gas 2.md", "_nul/_CON.md"}
    properties = yaml.safe_load(notes["up/Kiln gas.md"].split("---\n")[1])
    assert (properties["id"], properties["tags"]) == (old, ["hot-stuff"])
    assert properties["superseded_by"] == "[[up/Kiln gas 2]]"
    assert sorted(read("vault").texts) == ["CON", "Kiln: gas", "Kiln: gas?"]


def test_a_download_of_a_vault_is_a_zip(laptop):
    laptop.remember("Buy clay")
    packed = b"".join(exporter.export_chunks(partial(laptop.runtime.call, OWNER), "markdown"))
    assert zipfile.ZipFile(io.BytesIO(packed)).namelist() == ["MetaCortex/general/Buy clay.md"]
    laptop.remember("Fire it")
    assert len(zipfile.ZipFile(take(laptop, save("vault.zip", packed), "markdown")).namelist()) == 2


def test_a_failed_export_leaves_the_last_one_as_it_was(laptop, monkeypatch):
    before = take(laptop, "out/backup.jsonl").read_bytes()
    laptop.remember("Buy clay")

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(exporter.os, "fsync", full)
    with pytest.raises(InvalidInput, match="No space left"):
        take(laptop, "out/backup.jsonl")
    assert [path.read_bytes() for path in Path("out").iterdir()] == [before]


def test_another_file_is_replaced_only_on_request(laptop):
    path = save("thesis.txt", "Chapter one")
    with pytest.raises(InvalidInput, match="--force"):
        take(laptop, path)
    assert "metacortex_backup" in take(laptop, path, replace=True).read_text()
