"""Progress on standard error: one line that rewrites itself, or now and then a line for a log."""

import sys
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from metacortex.transfer.report import Progress

_TERMINAL_SECONDS = 0.2
_LOG_SECONDS = 5.0


class ProgressLine:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._is_terminal = sys.stderr.isatty()
        self._stage = ""
        self._started = self._shown = clock()
        self._width = 0

    def __call__(self, progress: "Progress") -> None:
        now = self._clock()
        if progress.stage != self._stage:
            self._stage, self._started = progress.stage, now
        if now - self._shown < (_TERMINAL_SECONDS if self._is_terminal else _LOG_SECONDS):
            return
        self._shown, line = now, _describe(progress, now - self._started)
        if self._is_terminal:
            click.echo(f"\r{line:<{self._width}}", nl=False, err=True)
            self._width = len(line)
        else:
            click.echo(line, err=True)

    def close(self) -> None:
        """Clear the line, for whatever is printed next."""
        if self._width:
            click.echo(f"\r{'':<{self._width}}\r", nl=False, err=True)
        self._width = 0


def _describe(progress: "Progress", seconds: float) -> str:
    stage, done, total = progress.stage.capitalize(), progress.done, progress.total
    if not total:
        return f"{stage}: {done:,}"
    if not done:
        return f"{stage}: 0%"
    return (
        f"{stage}: {done * 100 // total}%, about {_duration(seconds * (total - done) / done)} left"
    )


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"
