"""A progress bar on standard error, for a terminal only."""

import os
import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from llmcontract.errors import LogError
from llmcontract.traces.files import files_in

if TYPE_CHECKING:
    from rich.progress import Progress

QUIET_SECONDS = 0.5  # a shorter run shows no bar
_REDRAW_SECONDS = 0.1


class ProgressBar:
    """Has no thread of its own, so that worker processes may be forked beside it."""

    def __init__(self, paths: Iterable[str], enabled: bool) -> None:
        self._paths, self._enabled = paths, enabled and sys.stderr.isatty()
        self._bytes = self._conversations = 0
        self._due = time.monotonic() + QUIET_SECONDS
        self._bar: Progress | None = None

    def advance(self, size: int, conversations: int) -> None:
        self._bytes += size
        self._conversations += conversations
        if self._enabled and time.monotonic() >= self._due:
            bar = self._bar = self._bar or _new_bar(_total_bytes(self._paths))
            bar.update(bar.task_ids[0], completed=self._bytes, description=f"{self._conversations:,} conversations")
            bar.start()
            bar.refresh()
            self._due = time.monotonic() + _REDRAW_SECONDS

    def clear(self) -> None:
        """Makes way for other output, until the next `advance`."""
        if self._bar and self._bar.live.is_started:
            self._bar.stop()


def _new_bar(total: int | None) -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    bar = Progress(
        "{task.description}",
        BarColumn(),
        DownloadColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("", total=total)
    return bar


def _total_bytes(paths: Iterable[str]) -> int | None:
    """None where it cannot be known beforehand: for a pipe, or a compressed file."""
    try:
        files = [file for path in paths for file in files_in(path)]
    except (LogError, ValueError):
        return None
    if all(os.path.isfile(file) and not file.lower().endswith((".gz", ".eval")) for file in files):
        return sum(map(os.path.getsize, files))
    return None
