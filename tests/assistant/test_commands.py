import json

from tests.support._talk import assistant
from tests.support.models import Fault
from tests.support.servers import listening
from tests.support.world import ADMIN_TOKEN


def test_send_waits_for_the_answer_with_no_server_running(shell, model_server):
    variables = model_server.variables("openai")
    model_server.script("Good morning.", Fault(status=401))
    assert shell("send", "Hello", "--topic", "farm", **variables).output == "Good morning.\n"
    failed = shell("send", "Again", **variables)
    assert (failed.exit_code, "Sorry" in failed.stdout) == (1, True)

    inbox = shell("inbox", **variables).output
    assert all(part in inbox for part in ("answered  cli  farm", "Hello", "failed", "API_KEY"))
    newest, oldest = json.loads(shell("outbox", "--json", **variables).output)["messages"]
    assert (newest["status"], oldest["text"]) == ("delivered", "Good morning.")
    assert "--confirm" in shell("purge", **variables).output
    assert json.loads(shell("purge", "--confirm", "--json").output) == {"inbox": 2, "outbox": 2}
    assert "empty" in shell("inbox").output


def test_send_reaches_a_server_and_says_when_no_answer_came(shell, laptop):
    with listening(laptop) as url:
        assistant(laptop, "From the server.")
        remote = {"METACORTEX_URL": url, "METACORTEX_TOKEN": ADMIN_TOKEN}
        assert "No answer yet" in shell("send", "Hello", "--wait", 0, **remote).output
        laptop.runtime.has_workers = False
        assert shell("send", "Hello again", **remote).output == "From the server.\n"


def test_send_names_the_missing_setting(shell):
    result = shell("send", "Hello")
    assert (result.exit_code, "METACORTEX_CHAT" in result.output) == (1, True)
