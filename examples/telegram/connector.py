"""Connects a Telegram bot to the MetaCortex assistant. It needs only the standard library.

    TELEGRAM_BOT_TOKEN=... METACORTEX_URL=http://127.0.0.1:8080 \
    TELEGRAM_CHATS='CHAT_ID=METACORTEX_TOKEN,...' python connector.py

Only the named chats are served, each with the memory and rights of its own token. The id of any
other chat that writes to the bot is logged, so that you can add it.
"""

import json
import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

MESSAGE_UNITS = 4096
LONG_POLL_SECONDS = 30
# In the cloud function, a poll lasts as long as the answer that it is waiting for.
TIMEOUT_SECONDS = 120
IDLE_SECONDS = 1.0
RETRY_SECONDS = 5.0

logger = logging.getLogger("telegram")


class Failed(Exception):
    """Never holds a URL, since Telegram's have the bot's token in them."""

    def __init__(self, status: int, reason: str, wait: float = RETRY_SECONDS) -> None:
        super().__init__(f"HTTP {status}: {reason}" if status else reason)
        self.status, self.wait = status, wait


def post(url: str, body: Mapping[str, Any], token: str | None = None) -> Any:
    request = Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    if token:
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    try:
        with urlopen(request, timeout=TIMEOUT_SECONDS) as response:
            return json.load(response)
    except HTTPError as error:
        with error:
            raise _refusal(error) from None
    except (OSError, HTTPException, ValueError) as error:
        raise Failed(0, f"no usable answer ({type(error).__name__})") from None


def _refusal(error: HTTPError) -> Failed:
    try:
        said = json.load(error)
        wait = said.get("parameters", {}).get("retry_after", RETRY_SECONDS)
        return Failed(error.code, said.get("description") or said["error"]["message"], wait)
    except (OSError, HTTPException, ValueError, LookupError, AttributeError, TypeError):
        return Failed(error.code, error.reason)


def pieces(text: str) -> Iterator[str]:
    """Telegram counts in UTF-16, where an emoji is two units."""
    while text := text.strip():
        piece = text[:MESSAGE_UNITS].encode("utf-16-le")[: 2 * MESSAGE_UNITS]
        fitting = piece.decode("utf-16-le", "ignore")
        gap = max(fitting.rfind("\n"), fitting.rfind(" "))
        end = gap if fitting != text and gap > len(fitting) // 2 else len(fitting)
        yield text[:end]
        text = text[end:]


class Connector:
    def __init__(self, telegram: str, bot_token: str, url: str, chats: Mapping[int, str]) -> None:
        self._bot = f"{telegram.rstrip('/')}/bot{bot_token}"
        self._bot_id = bot_token.partition(":")[0]
        self._url, self._chats = url.rstrip("/"), chats
        self._offset = 0

    def receive(self, wait: int = LONG_POLL_SECONDS) -> bool:
        """Telegram sends an update again until the offset passes it, so none is lost."""
        asked = {"offset": self._offset, "timeout": wait, "allowed_updates": ["message"]}
        updates = post(f"{self._bot}/getUpdates", asked)["result"]
        for update in updates:
            if message := update.get("message"):
                self._ingest(message)
            self._offset = update["update_id"] + 1
        return bool(updates)

    def deliver(self, chat: int) -> bool:
        """One at a time, acknowledged once sent. After a crash a reply may be sent twice."""
        token, asked = self._chats[chat], {"source": self._source(chat), "max": 1}
        replies = post(f"{self._url}/outbox/poll", asked, token)["messages"]
        for reply in replies:
            try:
                for piece in pieces(reply["text"]):
                    # With no parse_mode, the text stays text.
                    post(f"{self._bot}/sendMessage", {"chat_id": chat, "text": piece})
            except Failed as error:
                if error.status not in (400, 403):
                    raise
                logger.warning("Chat %s cannot be reached, so a reply is dropped: %s", chat, error)
            done = {"messageId": reply["id"], "leaseToken": reply["lease_token"]}
            post(f"{self._url}/outbox/ack", done, token)
        return bool(replies)

    def run(self, stop: threading.Event) -> None:
        """A thread for each chat, so that none waits for another's answer."""
        for chat in self._chats:
            step = partial(self.deliver, chat)
            threading.Thread(target=_repeat, args=(step, stop), daemon=True).start()
        _repeat(self.receive, stop)

    def _source(self, chat: int) -> str:
        return f"telegram:{self._bot_id}:{chat}"

    def _ingest(self, message: Mapping[str, Any]) -> None:
        chat, text = message["chat"]["id"], message.get("text") or message.get("caption")
        if chat not in self._chats:
            logger.warning("Chat %s is not in TELEGRAM_CHATS, so its message is ignored.", chat)
            return
        if not text:
            return
        body = {
            "source": self._source(chat),
            "externalMessageId": str(message["message_id"]),
            "idempotencyKey": f"{self._source(chat)}:{message['message_id']}",
            "topicKey": f"telegram:{chat}",
            "userId": str(message.get("from", {}).get("id", chat)),
            "text": text,
            "occurredAt": message["date"] * 1000,
        }
        try:
            post(f"{self._url}/ingest", body, self._chats[chat])
        except Failed as error:
            # These will never be accepted, and would hold up every other chat.
            if error.status not in (400, 401, 403, 413):
                raise
            logger.warning("A message of chat %s was refused: %s", chat, error)


def _repeat(step: Callable[[], bool], stop: threading.Event) -> None:
    while not stop.is_set():
        try:
            if not step():
                stop.wait(IDLE_SECONDS)
        except Failed as error:
            logger.warning("Trying again in %s seconds: %s", error.wait, error)
            stop.wait(error.wait)


def from_variables(variables: Mapping[str, str]) -> Connector:
    for name in ("TELEGRAM_BOT_TOKEN", "METACORTEX_URL"):
        if not variables.get(name):
            sys.exit(f"Set {name}.")
    entries = filter(str.strip, variables.get("TELEGRAM_CHATS", "").split(","))
    try:
        chats = {int(chat): token.strip() for chat, token in (e.split("=", 1) for e in entries)}
    except ValueError:
        sys.exit("Write TELEGRAM_CHATS as CHAT_ID=METACORTEX_TOKEN, with commas between chats.")
    if not chats:
        logger.warning("TELEGRAM_CHATS is empty. Write to the bot to see your chat's id here.")
    telegram = variables.get("TELEGRAM_API_URL", "https://api.telegram.org")
    return Connector(telegram, variables["TELEGRAM_BOT_TOKEN"], variables["METACORTEX_URL"], chats)


if __name__ == "__main__":
    try:
        from_variables(os.environ).run(threading.Event())
    except KeyboardInterrupt:
        sys.exit(0)
