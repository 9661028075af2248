from pathlib import Path

import pytest

from metacortex.domain.errors import Misconfigured
from metacortex.settings import load_settings, read_variables

CLEAN = "# Mine\nSERVICE_NAME=Café notes\nSEARCH_RESULT_LIMIT=7\n"


@pytest.mark.parametrize(
    "saved",
    [
        *(CLEAN.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252")),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        "export service_name = 'Café notes'  \n\nSEARCH_RESULT_LIMIT=7 # a few".encode(),
        "SERVICE_NAME=“Café notes”\n\ufeffSEARCH_RESULT_LIMIT=7\u200b".encode(),
        '$env:SERVICE_NAME="Café notes"\nnot ours at all\nSEARCH_RESULT_LIMIT=7'.encode(),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_settings(saved):
    Path(".env").write_bytes(saved)
    settings = load_settings()
    assert (settings.service_name, settings.search_result_limit) == ("Café notes", 7)


@pytest.mark.parametrize("written", [r"C:\temp\new", r'"C:\temp\new"', r'"C:\\temp\\new"'])
def test_a_windows_path_keeps_its_backslashes(written):
    Path(".env").write_text(f"METACORTEX_MODEL_CACHE={written}\n")
    assert read_variables()["METACORTEX_MODEL_CACHE"] == r"C:\temp\new"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("MCP_ADMIN_TOKEN: hunter2", "Write it as MCP_ADMIN_TOKEN=value"),
        ('OTHER="open\nMCP_ADMIN_TOKEN=hunter2\nLAST="x"', "above MCP_ADMIN_TOKEN is not closed"),
        ('MCP_CLIENT_PROFILES_JSON=[\n{"token": "hunter2"}\n]', "on one line"),
    ],
)
def test_a_broken_line_of_ours_is_named_without_its_value(text, cause):
    Path(".env").write_text(text)
    with pytest.raises(Misconfigured, match=cause) as caught:
        load_settings()
    assert "hunter2" not in str(caught.value)
