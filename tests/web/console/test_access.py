"""Who sees what, tokens and apps, and data in and out."""

import io
import json
import re
import zipfile

from metacortex.domain.access import Space
from metacortex.web.console import gate
from metacortex.web.credentials import identify
from tests.support._console import Console, text_of
from tests.support._oauth import App, issue_token
from tests.support.world import caller

PAGES = ("", "memories", "topics", "review", "review/drafts", "tasks", "sessions", "activity")


def test_a_user_sees_nothing_of_anothers_or_the_owners(world):
    other = caller("mill", "bo")
    ids = [world.remember("Hidden plans.", by=by, kind="task") for by in (other, caller())]
    world.call("end_session", by=other, session_id="s", handoff_note="Hidden note.")
    issue_token(world, user="bo", label="Hidden label")
    world.remember("Team lunch is at noon.", by=other, shared=True)
    ada = Console(world, issue_token(world)[0])
    for page in (*PAGES, "access"):
        reply = ada.get(page)
        assert reply.status_code == 200 and "Hidden" not in reply.text, page
    assert "Team lunch" in ada.get("memories").text
    assert "remember_context</code>" not in ada.get("activity").text
    for id in ids:
        assert text_of(ada.get(f"memories/{id}")) == text_of(ada.get("memories/absent"))
        assert ada.post(f"memories/{id}/forget", confirm="on").status_code == 404
    assert "Hidden" not in ada.post("export", format="jsonl").text
    assert ada.post("access/space", space=other.space.key).status_code == 403
    assert ada.post("access/tokens", tenant="mill", user="bo").status_code == 403


def test_a_profile_has_the_same_rights_as_over_mcp(laptop):
    ada = caller("mill", "ada")
    draft = laptop.remember("An unfinished thought.", by=ada, draft=True)
    id = laptop.remember("A settled one.", by=ada, derived_from=[draft])
    chat = Console(laptop, issue_token(laptop, "chat")[0])
    assert chat.welcome.request.path == "/console/memories"
    page = chat.get(f"memories/{id}").text
    assert "unfinished" not in page and draft not in page and "/forget" not in page
    assert chat.get(f"memories/{draft}").status_code == 404
    for address in ("activity", "review/drafts", f"memories/{id}/forget"):
        assert chat.get(address).status_code == 403
    assert chat.post(f"memories/{id}/forget", confirm="on").status_code == 403
    assert chat.post("access/tokens", profile="agent").status_code == 403


def test_the_admin_chooses_a_space_and_an_older_tab_cannot_write_into_it(world, console):
    world.remember("Ada keeps bees.", by=caller("mill", "ada"))
    assert "bees" not in console.get("memories").text
    assert console.post("access/space", space="no:body").status_code == 404
    console.post("access/space", space=Space("mill", "ada").key)
    page = text_of(console.get("memories"))
    assert "bees" in page and "You are in mill / ada" in page
    assert console.post("add", content="Meant for my own space.").status_code == 403
    console.reload()
    console.post("access/space", space="default")
    assert "bees" not in console.get("memories").text


def test_a_token_is_shown_once_and_can_be_revoked(world, console):
    made = console.post("access/tokens", label="Kiosk", tenant="mill", user="ada", profile="chat")
    secret, prefix = re.search(r"((mcx_[0-9a-f]+)_[0-9a-f]+)", made.text).groups()
    assert identify(world.runtime, secret).space == Space("mill", "ada")
    listing = console.get("access").text
    assert prefix in listing and secret not in listing + world.dump()
    console.post("access/tokens/revoke", prefix=prefix)
    assert identify(world.runtime, secret) is None


def test_a_connected_app_is_listed_and_can_be_disconnected(laptop, desk):
    app = App(laptop)
    held = app.connect()
    page = desk.get("access").text
    assert "Parlour" in page and app.is_connected(held)
    desk.post("access/apps/revoke", id=re.search(r'id="app-(\w+)"', page)[1])
    assert not app.is_connected(held)


def upload(console, data, name="notes.csv", **form):
    return console.post("import", file=(io.BytesIO(data), name), **form)


def test_an_upload_is_previewed_and_then_imported_once(world, console):
    sheet = "text;topic\r\nCafé opens at 8;town\r\n".encode("cp1252")
    assert "Café opens at 8" in upload(console, sheet).text and world.total() == 0
    upload(console, sheet, step="import")
    assert "0 new 1 already here" in text_of(upload(console, sheet, step="import"))
    assert world.total(topic="town") == 1


def test_a_bad_upload_is_refused_with_its_cause(laptop, desk, monkeypatch):
    assert "Choose a file" in text_of(desk.post("import"))
    assert "old.zip" in text_of(cut := upload(desk, b"PK\x03\x04 cut off", "old.zip"))
    monkeypatch.setattr(gate, "UPLOAD_BYTES", gate.MIB)
    large = upload(desk, b"x" * 2 * gate.MIB)
    assert (cut.status_code, large.status_code, laptop.total()) == (400, 413, 0)


def test_each_export_downloads_and_a_backup_uploads_again(laptop, desk):
    id = laptop.remember("The well is 12 metres deep.")
    backup, sheet, vault = (desk.post("export", format=f) for f in ("jsonl", "csv", "markdown"))
    assert backup.headers["Content-Disposition"].endswith('.jsonl"')
    assert all(json.loads(line) for line in backup.text.splitlines()) and "12 metres" in sheet.text
    with zipfile.ZipFile(io.BytesIO(vault.data)) as notes:
        assert any(b"12 metres" in notes.read(name) for name in notes.namelist())
    ada = Console(laptop, issue_token(laptop)[0])
    upload(ada, backup.data, "backup.jsonl", step="import")
    assert laptop.list(by=caller("mill", "ada")) == [id]
