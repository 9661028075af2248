"""What each of Claude Code's events does."""

import json
import os
import threading
import time
from pathlib import Path

from metacortex.domain.relevance import RELEVANT
from metacortex.integrations.hook import Run, texts
from metacortex.integrations.hook.courier import Courier
from metacortex.integrations.hook.failures import Failure, note
from metacortex.integrations.hook.notes import Notes, take_abandoned
from metacortex.integrations.hook.spool import Spool
from metacortex.integrations.hook.topic import topic_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from metacortex.domain.documents import Document

RECALLED_MEMORIES = 3
# More are asked for, because this session's own turns are passed over.
_SEARCHED_MEMORIES = 10
_TOOL_CALLS = 200
# A prompt waits no longer than this for earlier turns to be delivered.
_BACKLOG_SECONDS = 0.3


class Hook:
    def __init__(self, home: Path, event: "Document", run: Run) -> None:
        self._home, self._event, self._run = home, event, run
        self._session = str(event["session_id"])
        self._notes, self._spool = Notes(home, self._session), Spool(home)

    def handle(self) -> None:
        handlers = {
            "SessionStart": self._start,
            "UserPromptSubmit": self._prompt,
            "Stop": self._stop,
            "SessionEnd": self._end,
        }
        if handler := handlers.get(self._event["hook_event_name"]):
            handler()

    def _start(self) -> None:
        topic, courier = self._topic(), self._courier()
        try:
            for notes in take_abandoned(self._home):
                self._keep_unanswered(notes)
            if self._event.get("source") == "compact":
                self._notes.write(self._notes.read() | {"is_compacted": True})
            courier.catch_up()
        except (Failure, OSError) as error:
            note(self._home, error)
        boot = courier.ask("start_session", {"session_id": self._session, "topic": topic})
        self._add_context(texts.boot_context(boot, topic))

    def _prompt(self) -> None:
        prompt = texts.spoken(self._event["prompt"])
        notes = self._notes.read()
        # Masking is slow to load, so it happens while the store searches.
        keeping = threading.Thread(target=self._keep_prompt, args=(prompt, notes), daemon=True)
        recalled: list[str] = []
        try:
            courier = self._courier()
            keeping.start()
            if any(map(str.isalnum, prompt)):
                recalled = self._recall(courier, prompt, notes.get("is_compacted", False))
        finally:
            keeping.join() if keeping.ident else keeping.run()
        # An answer that cites what was recalled is not mined for the same facts again.
        if recalled and (turn := (notes := self._notes.read()).get("waiting")):
            self._notes.write(notes | {"waiting": turn | {"cited_ids": recalled}})
        courier.deliver(seconds=_BACKLOG_SECONDS)

    def _recall(self, courier: Courier, prompt: str, is_compacted: bool) -> list[str]:
        query = texts.abridged(prompt, texts.PROMPT_QUERY_CHARS)
        search = {"query": query, "limit": _SEARCHED_MEMORIES, "min_score": RELEVANT}
        matches = [
            match
            for match in courier.ask("search_context", search).get("matches", [])
            if is_compacted or not self._is_own_turn(match["metadata"])
        ][:RECALLED_MEMORIES]
        self._add_context(texts.recall_context(matches))
        return [match["id"] for match in matches]

    def _is_own_turn(self, about: "Document") -> bool:
        session = about.get("provenance", {}).get("source_session")
        return bool(about.get("is_turn")) and session == self._session

    def _keep_prompt(self, prompt: str, notes: "Document") -> None:
        try:
            self._keep_unanswered(notes)
            turn = self._turn(os.urandom(12).hex(), texts.storable(prompt), "")
            self._notes.write(notes | {"waiting": turn})
        except OSError as error:
            note(self._home, error)

    def _keep_unanswered(self, notes: "Document") -> None:
        """No Stop follows a turn that the person interrupted."""
        if (turn := notes.get("waiting")) and turn["messages"]:
            self._spool.add("record_turn", turn)

    def _stop(self) -> None:
        from metacortex.domain.ids import is_id, key_id
        from metacortex.integrations.hook.transcript import last_exchange

        notes = self._notes.read()
        seen = last_exchange(Path(self._event.get("transcript_path") or "").expanduser())
        prompt, calls = texts.storable(seen.prompt), seen.tool_calls
        is_current = True
        if waiting := notes.pop("waiting", None):
            asked = "".join(message["content"] for message in waiting["messages"])
            # The transcript may lag. It shows a slash command only by its arguments.
            is_current = asked.endswith(prompt)
            prompt, calls = asked, calls if is_current else []
        elif seen.line_id == notes.get("line_id"):
            prompt, calls = "", []  # Another hook has made the agent carry on.
        reply = self._event.get("last_assistant_message") or (seen.reply if is_current else "")
        reply = texts.storable(reply)
        said = key_id(reply)
        if waiting or prompt or said != notes.get("said"):
            anchor = waiting["turn_id"] if waiting else seen.line_id
            turn = self._turn(key_id(anchor, prompt, reply), prompt, reply)
            turn["tool_calls"] = list(map(texts.storable, calls[:_TOOL_CALLS]))
            fetched = [call.split()[-1] for call in calls if "__fetch_context " in call]
            cited = dict.fromkeys([*(waiting or {}).get("cited_ids", ()), *fetched])
            turn["cited_ids"] = list(filter(is_id, cited))[:_SEARCHED_MEMORIES]
            # A request to forget something names it, and so does the answer.
            if turn["messages"] and not any("__forget_context" in call for call in calls):
                self._spool.add("record_turn", turn)
            self._notes.write(notes | {"line_id": seen.line_id, "said": said})
        self._courier().deliver()

    def _end(self) -> None:
        self._keep_unanswered(self._notes.read())
        self._notes.clear()
        self._spool.add("end_session", {"session_id": self._session, "topic": self._topic()})
        self._courier().deliver()

    def _turn(self, turn_id: str, prompt: str, reply: str) -> "Document":
        said = {"user": prompt, "assistant": reply}
        return {
            "session_id": self._session,
            "turn_id": turn_id,
            "topic": self._topic(),
            "occurred_at": time.time_ns() // 1_000_000,
            "messages": [{"role": role, "content": text} for role, text in said.items() if text],
        }

    def _topic(self) -> str:
        return topic_of(Path(self._event.get("cwd") or "."))

    def _courier(self) -> Courier:
        return Courier(self._home, self._run.deadline)

    def _add_context(self, text: str) -> None:
        if text:
            output = {"hookEventName": self._event["hook_event_name"], "additionalContext": text}
            line = json.dumps({"hookSpecificOutput": output}, ensure_ascii=False)
            self._run.output = line.encode(errors="replace") + b"\n"
