"""Progress and notices, on standard error so that standard output holds only results."""

import logging
import time
from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any, TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, ProgressColumn, Task, TextColumn, TimeRemainingColumn
from rich.text import Text

log = logging.getLogger("gateseg")
T = TypeVar("T")
LOG_SECONDS = 30  # between lines of progress, where there is no terminal to draw on


class _Rate(ProgressColumn):
    def render(self, task: Task) -> Text:
        speed = task.finished_speed or task.speed
        return Text(f"{speed:,.1f}/s" if speed else "")


class _Bars(Progress):
    """Progress bars that log a line now and then when there is no terminal, as in a batch job."""

    _logged = 0.0

    def start(self) -> None:
        self._logged = time.monotonic()
        super().start()

    def update(self, *args: Any, **kwargs: Any) -> None:
        super().update(*args, **kwargs)
        self._log()

    def advance(self, *args: Any, **kwargs: Any) -> None:
        super().advance(*args, **kwargs)
        self._log()

    def _log(self) -> None:
        if self.disable or time.monotonic() - self._logged < LOG_SECONDS or self.console.is_terminal:
            return
        self._logged = time.monotonic()
        for task in self.tasks:
            if not task.finished:
                parts = [f"{task.completed:,.0f}" + (f" of {task.total:,.0f}" if task.total else "")]
                parts += [_Rate().render(task).plain] * bool(task.speed)
                if task.time_remaining is not None:
                    parts.append(f"{timedelta(seconds=task.time_remaining)} left")
                log.info("%s: %s", task.description, ", ".join(parts))


def progress_bars() -> Progress:
    """Return a display with a count, a rate and the time left for each task."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), _Rate()
    return _Bars(
        *columns,
        TimeRemainingColumn(elapsed_when_finished=True),
        console=Console(stderr=True),
        refresh_per_second=2,
        speed_estimate_period=600,
        redirect_stdout=False,
        disable=not log.isEnabledFor(logging.INFO),
    )


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Show progress through items."""
    with progress_bars() as bars:
        yield from bars.track(items, total=total, description=description)
