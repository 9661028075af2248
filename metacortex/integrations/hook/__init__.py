"""Claude Code's hooks. One runs before every prompt, so this package imports almost nothing."""

import os
import sys
import threading
import time
from contextlib import suppress

# The promise is 3 seconds, and 1 at a session's end. Starting Python takes some of that.
HOOK_SECONDS = 2.5
SESSION_END_SECONDS = 0.7
_LEAVING_SECONDS = 0.1
EVENT_BYTES = 32 * 1024 * 1024


class Run:
    """One event's time limit and output. Whatever is unfinished when time is up is left behind."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self.seconds = HOOK_SECONDS
        self.output = b""

    @property
    def deadline(self) -> float:
        return self._started + self.seconds - _LEAVING_SECONDS

    def wait_for(self, thread: threading.Thread) -> None:
        # The limit is known only once the event has been read.
        thread.join(SESSION_END_SECONDS)
        thread.join(self._started + self.seconds - time.monotonic())


def run_hook(argv: list[str]) -> int:
    """Ends the process, always with status 0: any other would disturb the person's session."""
    try:
        run = Run()
        thread = threading.Thread(target=_work, args=(argv, run), daemon=True)
        thread.start()
        run.wait_for(thread)
        if run.output:
            sys.stdout.buffer.write(run.output)
            sys.stdout.buffer.flush()
    finally:
        os._exit(0)


def _work(argv: list[str], run: Run) -> None:
    import json

    from metacortex.integrations.hook.destination import data_folder
    from metacortex.integrations.hook.events import Hook
    from metacortex.integrations.hook.failures import Failure, note

    words = argv[0].split("=", 1) if len(argv) == 1 else argv
    is_valid = not words or (len(words) == 2 and words[0] == "--home")
    with suppress(Exception):
        home = data_folder(words[1] if words and is_valid else None)
        try:
            if not is_valid:
                raise Failure("`metacortex hook` takes no option but --home FOLDER.")
            if sys.stdin.isatty():
                raise Failure(
                    "`metacortex hook` reads a Claude Code event from a pipe. See --help."
                )
            data = sys.stdin.buffer.read(EVENT_BYTES + 1)
            if len(data) > EVENT_BYTES:
                raise Failure(f"The event is larger than the limit of {EVENT_BYTES:,} bytes.")
            event = json.loads(data.decode(json.detect_encoding(data), "replace"))
            if event["hook_event_name"] == "SessionEnd":
                run.seconds = SESSION_END_SECONDS
            Hook(home, event, run).handle()
        except Exception as error:
            note(home, error)
