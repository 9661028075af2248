import json
import socket

from PIL import Image

from tests.support.models import ScriptedChat
from tests.support.servers import listening
from tests.support.world import ADMIN_TOKEN


def test_a_first_run_needs_no_setting_and_its_token_and_memories_last(serve, shell, home):
    first = serve()
    remote = {"METACORTEX_URL": first.url, "METACORTEX_TOKEN": first.token}
    assert shell("remember", "The tent is in the loft.", **remote).exit_code == 0
    assert "is running" in shell("health").stdout
    assert "passed" in shell("smoke").stdout
    first.terminate()
    assert first.wait() == 0
    assert {path.stat().st_mode & 0o077 for path in (home, *home.iterdir())} == {0}

    second = serve()
    assert second.token == first.token
    remote["METACORTEX_URL"] = second.url
    assert "The tent is in the loft." in shell("search", "camping", **remote).stdout


def test_another_embedding_model_stops_start_up(shell, model_server):
    shell("remember", "Stored under the local model.")
    refused = shell("serve", "--port", 0, **model_server.variables("openai"))
    assert refused.exit_code == 1
    assert all(part in refused.stderr for part in ("all-MiniLM-L6-v2", "openai", "migrate"))


def test_a_port_that_is_taken_is_named(shell):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = shell("serve", "--port", taken.getsockname()[1])
    assert (refused.exit_code, "--port" in refused.stderr) == (1, True)


def test_smoke_stores_an_image_retires_it_and_reports_a_refusal(laptop, shell, tmp_path):
    laptop.chat = ScriptedChat("A green square.")
    Image.new("RGB", (8, 8), "green").save(tmp_path / "square.png")
    with listening(laptop) as url:
        target = ("smoke", "--url", f"{url}/mcp", "--token")
        assert shell(*target, ADMIN_TOKEN, "--mode", "search-only").exit_code == 0
        assert laptop.total() == 0
        steps = json.loads(shell(*target, ADMIN_TOKEN, "--image", "square.png", "--json").stdout)
        refused = shell(*target, "wrong")
    assert any("(mixed)" in step for step in steps["steps"])
    assert (laptop.list(), len(laptop.list(filter_state="deprecated"))) == ([], 1)
    assert (refused.exit_code, "401" in refused.stderr) == (1, True)
