import threading

import pytest
from flask import Flask, request
from werkzeug.serving import make_server

from examples.telegram import connector
from tests.support._talk import assistant, post
from tests.support.servers import listening
from tests.support.world import ADMIN_TOKEN

BOT_TOKEN = "4242:bot-secret"


class Telegram:
    """The Bot API's getUpdates and sendMessage."""

    def __init__(self):
        self.updates, self.sent, self.refusals, self.count = [], [], [], 0
        self.has_sent = threading.Event()
        self.app = Flask(__name__)
        self.app.post(f"/bot{BOT_TOKEN}/getUpdates")(self.get_updates)
        self.app.post(f"/bot{BOT_TOKEN}/sendMessage")(self.send_message)

    def write(self, chat, **content):
        self.count += 1
        message = {"message_id": self.count, "date": 1_750_000_000, "chat": {"id": chat}}
        self.updates.append({"update_id": self.count, "message": message | content})

    def get_updates(self):
        self.updates = [
            each for each in self.updates if each["update_id"] >= request.json["offset"]
        ]
        return {"ok": True, "result": self.updates}

    def send_message(self):
        if len(request.json["text"].encode("utf-16-le")) > 2 * 4096:
            self.refusals.append((400, {}))
        if self.refusals:
            code, more = self.refusals.pop()
            return {"ok": False, "error_code": code, "description": "Refused", **more}, code
        self.sent.append(request.json)
        self.has_sent.set()
        return {"ok": True, "result": {"message_id": 1}}


@pytest.fixture
def telegram(laptop):
    service = Telegram()
    server = make_server("127.0.0.1", 0, service.app, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    with listening(laptop) as url:
        variables = {
            "TELEGRAM_API_URL": f"http://127.0.0.1:{server.port}",
            "TELEGRAM_BOT_TOKEN": BOT_TOKEN,
            "TELEGRAM_CHATS": f"-77={ADMIN_TOKEN}",
            "METACORTEX_URL": url,
        }
        service.connect = lambda **changed: connector.from_variables(variables | changed)
        yield service
    server.shutdown()
    server.server_close()


def test_only_named_chats_are_answered_and_a_restart_repeats_nothing(telegram, laptop):
    chat = assistant(laptop, "<b>Hello</b> *there*")
    telegram.write(13, text="Tell me your secrets")
    telegram.write(-77, sticker={})
    telegram.write(-77, text="Hello", **{"from": {"id": 5}})
    telegram.connect().receive()
    restarted = telegram.connect()
    assert (restarted.receive(), restarted.receive()) == (True, False)
    laptop.drain()
    assert (restarted.deliver(-77), restarted.deliver(-77)) == (True, False)
    assert telegram.sent == [{"chat_id": -77, "text": "<b>Hello</b> *there*"}]
    assert [prompt.messages[-1].text for prompt in chat.prompts] == ["Hello"]


def test_nothing_is_lost_while_either_side_is_failing(telegram, laptop):
    telegram.write(-77, text="Hello")
    running = telegram.connect()
    with pytest.raises(connector.Failed, match="METACORTEX_CHAT"):
        running.receive()
    assistant(laptop, "🐑" * 3000 + " end")
    running.receive()
    laptop.drain()
    telegram.refusals.append((429, {"parameters": {"retry_after": 17}}))
    with pytest.raises(connector.Failed) as failure:
        running.deliver(-77)
    assert (failure.value.wait, "bot-secret" in str(failure.value)) == (17, False)
    laptop.clock.advance(61_000)
    running.deliver(-77)
    assert "".join(each["text"] for each in telegram.sent) == "🐑" * 3000 + " end"


def test_a_reply_to_a_chat_that_blocked_the_bot_is_not_offered_for_ever(telegram, laptop):
    assistant(laptop, "Hello.")
    telegram.write(-77, text="Hello")
    telegram.refusals.append((403, {}))
    telegram.connect().receive()
    laptop.drain()
    telegram.connect().deliver(-77)
    assert post(laptop, "/outbox/list").json["messages"][0]["status"] == "delivered"


def test_the_running_connector_carries_a_message_there_and_back(telegram, laptop, monkeypatch):
    monkeypatch.setattr(connector, "IDLE_SECONDS", 0.02)
    assistant(laptop, "Hello.")
    laptop.runtime.has_workers = False
    telegram.write(-77, text="Hello")
    stop = threading.Event()
    thread = threading.Thread(target=telegram.connect().run, args=(stop,))
    thread.start()
    telegram.has_sent.wait(30)
    stop.set()
    thread.join()
    assert telegram.sent == [{"chat_id": -77, "text": "Hello."}]


def test_a_malformed_list_of_chats_stops_the_start(telegram):
    with pytest.raises(SystemExit, match="TELEGRAM_CHATS"):
        telegram.connect(TELEGRAM_CHATS="-77")
